//! Writes a chat as a Jupyter notebook. Of what a run produced, it holds only text and pictures, which are inert.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use html_escape::encode_text;
use serde_json::{Value, json};

use crate::auth::Actor;
use crate::model::{Code, Displayed, MAX_PAGE_ITEMS, Name, Paging, Problem, Run, RunFilter, RunLanguage, Size};
use crate::runs::Runs;
use crate::text;

const MAX_BYTES: Size = Size::megabytes(64);
const MAX_PICTURE_BYTES: u64 = 4 << 20;
const MAX_PICTURES_OF_A_STEP: usize = 20;

pub async fn write(runs: &Runs, actor: &Actor, chat: Name, agent: Option<Name>) -> Result<Vec<u8>, Problem> {
    let filter = RunFilter { chat: Some(chat.clone()), agent, ..RunFilter::default() };
    let steps = runs.records.list(actor, filter, &Paging { limit: Some(MAX_PAGE_ITEMS), cursor: None }).await?;
    if steps.items.is_empty() {
        return Err(Problem::new(
            Code::NotFound,
            format!("the chat `{chat}` has no runs"),
            "Check its id, and the workspace.",
        ));
    }
    // From the newest step backwards, so that it is the oldest that are left out.
    let (mut cells, mut bytes, mut is_cut) = (Vec::new(), 0, steps.next.is_some());
    for (place, step) in steps.items.iter().enumerate() {
        let (run, code) = runs.records.find_with_code(actor, &step.id).await?;
        let cell = cell_of(runs, actor, &run, code, steps.items.len() - place).await?;
        bytes += cell.to_string().len() as u64;
        is_cut |= bytes > MAX_BYTES.0;
        if bytes > MAX_BYTES.0 {
            break;
        }
        cells.push(cell);
    }
    let note = json!({"cell_type": "raw", "id": "cut", "metadata": {}, "source": "Earlier steps are left out."});
    cells.extend(is_cut.then_some(note));
    cells.reverse();
    let kernel = json!({"name": "python3", "display_name": "Python 3", "language": "python"});
    let notebook = json!({"nbformat": 4, "nbformat_minor": 5, "metadata": {"kernelspec": kernel}, "cells": cells});
    Ok(format!("{notebook:#}\n").into())
}

async fn cell_of(runs: &Runs, actor: &Actor, run: &Run, code: String, number: usize) -> Result<Value, Problem> {
    let summary = &run.summary;
    let stream = |name: &str, text: &str| {
        (!text.is_empty()).then(|| json!({"output_type": "stream", "name": name, "text": text}))
    };
    let display = |data: Value| json!({"output_type": "display_data", "data": data, "metadata": {}});
    let traceback = run.exception.as_ref().map_or("", |exception| &exception.traceback);
    let mut outputs = Vec::from_iter(stream("stdout", &run.stdout));
    outputs.extend(stream("stderr", run.stderr.strip_suffix(traceback).unwrap_or(&run.stderr)));
    for shown in &run.displays {
        if let Displayed::Table { columns, rows, text, .. } = shown {
            outputs.push(display(json!({"text/plain": text, "text/html": table_as_html(columns, rows)})));
        }
    }
    let pictures = run.outputs.iter().filter(|output| {
        ["image/png", "image/jpeg"].contains(&&*output.media_type) && output.size <= MAX_PICTURE_BYTES
    });
    for picture in Vec::from_iter(pictures.take(MAX_PICTURES_OF_A_STEP)) {
        let digits = BASE64_STANDARD.encode(runs.outputs.read(actor, &summary.id, &picture.path).await?);
        outputs.push(display(json!({&picture.media_type: digits, "text/plain": picture.path})));
    }
    let has_table = matches!(run.displays.last(), Some(Displayed::Table { .. }));
    if !(run.value.is_null() || run.value_is_repr && has_table) {
        let text =
            run.value.as_str().filter(|_| run.value_is_repr).map_or_else(|| run.value.to_string(), str::to_owned);
        let data = json!({"text/plain": text});
        outputs.push(json!({"output_type": "execute_result", "execution_count": number, "data": data, "metadata": {}}));
    }
    outputs.extend(run.exception.as_ref().map(|exception| {
        let lines: Vec<_> = traceback.lines().collect();
        json!({"output_type": "error", "ename": exception.kind, "evalue": exception.message, "traceback": lines})
    }));
    let hook = run.denied_by.as_ref().map(|hook| format!(" by {hook}")).unwrap_or_default();
    outputs.extend(
        run.reason.as_ref().and_then(|reason| stream("stderr", &format!("{}{hook}: {reason}\n", summary.status))),
    );
    let source = if run.language == RunLanguage::Bash { format!("%%bash\n{code}") } else { code };
    let files: Vec<_> = run.outputs.iter().map(|output| &output.path).collect();
    let facts =
        json!({"status": summary.status, "created_at": summary.created_at, "hooks": run.hooks, "outputs": files});
    Ok(json!({
        "cell_type": "code", "id": summary.id, "execution_count": number, "metadata": {"hotbed": facts},
        "source": source, "outputs": outputs,
    }))
}

fn table_as_html(columns: &[String], rows: &[Vec<Value>]) -> String {
    let head: String = columns.iter().map(|name| format!("<th>{}</th>", encode_text(name))).collect();
    let cell = |cell: &Value| format!("<td>{}</td>", encode_text(&text::of_value(cell)));
    let body: String = rows.iter().map(|row| format!("<tr>{}</tr>", String::from_iter(row.iter().map(cell)))).collect();
    format!("<table><tr>{head}</tr>{body}</table>")
}
