//! Shows a run's code and result. They are untrusted, so each part is either escaped as text, shown as an image or served
//! as a download.

use axum::response::{Html, IntoResponse};
use axum::routing::{get, post};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;

use super::form::Form;
use super::visit::{Refused, Routes, Shown, Visit};
use super::widgets::plain;
use crate::insights::pages;
use crate::model::{Displayed, Name, Output, RelativePath, Run, Size};
use crate::store::StoreError;
use crate::text::without_middle;
use crate::web::Download;

/// The image types that are shown inline. In an `img` element, none of them can run a script or load anything.
const IMAGES: [&str; 5] = ["image/png", "image/jpeg", "image/gif", "image/webp", "image/svg+xml"];
pub const SHOWN_BYTES: usize = 200 << 10;
const SHOWN_IMAGES: usize = 12;
const SHOWN_TABLES: usize = 5;
const SHOWN_DOCUMENTS: usize = 10;
const LISTED_OUTPUTS: usize = 500;
const PREVIEW_BYTES: u64 = 256 << 10;
const PREVIEW_ROWS: usize = 20;
const PREVIEW_COLUMNS: usize = 30;

pub fn routes() -> Routes {
    Routes::new()
        .route("/w/{workspace}/runs/{id}/result", get(result))
        .route("/w/{workspace}/runs/{id}/preview", post(preview_document))
        .route("/w/{workspace}/runs/{id}/outputs/{*path}", get(download))
}

pub fn milliseconds(count: u64) -> String {
    match count {
        ..1000 => format!("{count} ms"),
        1000..120_000 => format!("{} s", (count as f64 / 100.0).round() / 10.0),
        _ => format!("{} min", (count as f64 / 6000.0).round() / 10.0),
    }
}

/// A run with its code. Each of its texts is cut to about `shown_bytes`.
pub async fn describe_step(visit: &Visit, run: &Run, code: &str, shown_bytes: usize) -> Result<Value, Refused> {
    // The end is what is cut, so that the lines keep their numbers.
    let shown = code[..code.floor_char_boundary(shown_bytes)].trim_end();
    let failing = run.failing_line();
    let lines =
        (1..=shown.lines().count()).map(|number| json!({"number": number, "is_failing": Some(number) == failing}));
    let inputs = run.inputs.iter().map(|input| json!({"name": input.name, "size": input.shown_size()}));
    let hooks = run
        .hooks
        .iter()
        .map(|one| json!({"hook": one.hook, "event": format!("{:?}", one.event), "effect": one.effect}));
    Ok(json!({
        "run": run.summary, "has_ended": run.summary.status.has_ended(), "time": milliseconds(run.summary.duration_ms),
        "code": shown, "is_cut": code.len() > shown_bytes, "language": run.language, "lines": Vec::from_iter(lines),
        "inputs": Vec::from_iter(inputs), "unlisted_inputs": run.input_count.saturating_sub(run.inputs.len()),
        "hooks": Vec::from_iter(hooks), "installed": run.installed.join(", "),
        "result": visit.fragment("runs/result", describe(visit, run, shown_bytes).await?),
    }))
}

async fn result(visit: Visit) -> Shown {
    let run = visit.service.runs.records.find(&visit.admin, &visit.named("id")?).await?;
    Ok(Html(visit.fragment("runs/result", describe(&visit, &run, SHOWN_BYTES).await?)).into_response())
}

async fn describe(visit: &Visit, run: &Run, shown_bytes: usize) -> Result<Value, Refused> {
    let summary = &run.summary;
    let limits = run.limits;
    let file = |output: &Output| {
        let link = visit.link(format_args!(
            "runs/{}/outputs/{}",
            summary.id,
            utf8_percent_encode(&output.path, NON_ALPHANUMERIC)
        ));
        json!({"path": output.path, "link": link, "size": Size(output.size).to_string()})
    };
    let mut tables = Vec::new();
    for output in Vec::from_iter(run.outputs.iter().filter(|output| output.media_type == "text/csv").take(SHOWN_TABLES))
    {
        let (_, bytes) = visit.service.runs.outputs.get(&visit.admin, &summary.id, &output.path).await?;
        let mut start = Vec::new();
        bytes.open().await?.take(PREVIEW_BYTES).read_to_end(&mut start).await.map_err(StoreError::from)?;
        if let text = encoding_rs::UTF_8.decode(&start).0
            && !text.contains('\0')
        {
            tables.push(json!({"file": file(output), "preview": preview(&text, output.size > PREVIEW_BYTES)}));
        }
    }
    let bytes = |label, used: u64, cap: Size| json!({"label": label, "used": used, "cap": cap, "text": format!("{} of {cap}", Size(used))});
    let time = json!({
        "label": "Time", "used": summary.duration_ms, "cap": limits.timeout.0.as_millis() as u64,
        "text": format!("{} of {}", milliseconds(summary.duration_ms), limits.timeout),
    });
    let caps = [time, bytes("Memory", run.peak_memory_bytes, limits.memory)].into_iter();
    let mut value =
        if run.value.is_array() || run.value.is_object() { format!("{:#}", run.value) } else { plain(&run.value) };
    let mut stdout = run.stdout.clone();
    let mut displayed = Vec::new();
    for shown in &run.displays {
        match shown {
            Displayed::Table { columns, rows, row_count, text } if displayed.len() < SHOWN_TABLES => {
                // It has been printed too, or is the value.
                stdout = stdout.replacen(&format!("{text}\n"), "", 1);
                if run.value_is_repr && run.displays.last() == Some(shown) && !run.stdout.contains(text) {
                    value.clear();
                }
                let rows = rows
                    .iter()
                    .take(PREVIEW_ROWS)
                    .map(|row| Vec::from_iter(row.iter().map(|cell| without_middle(&plain(cell), 200))));
                displayed.push(json!({"head": columns, "rows": Vec::from_iter(rows), "row_count": row_count}));
            }
            Displayed::Formats { formats, path: None, is_value: false } => {
                stdout.extend(formats.get("text/plain").map(|text| format!("{}\n", plain(text))));
            }
            _ => {}
        }
    }
    let documents = run.outputs.iter().filter(|output| pages::extension_of(output).is_some()).take(SHOWN_DOCUMENTS);
    let texts = [
        ("State lost", &run.state_lost.clone().unwrap_or_default()),
        ("State restored", &run.state_restored.as_ref().map(ToString::to_string).unwrap_or_default()),
        ("Output", &stdout),
        ("Errors", &run.stderr),
        ("Value", &value),
        ("Context from hooks", &run.additional_context.clone().unwrap_or_default()),
    ]
    .map(|(label, text)| json!({"label": label, "text": without_middle(&::console::strip_ansi_codes(text), shown_bytes)}));
    Ok(json!({
        "run": summary, "has_ended": summary.status.has_ended(), "reason": run.reason, "hint": run.hint, "texts": texts,
        "caps": caps.chain(run.peak_storage_bytes.map(|used| bytes("Storage", used, limits.storage))).collect::<Vec<_>>(),
        "images": run.outputs.iter().filter(|output| output.size > 0 && IMAGES.contains(&&*output.media_type)).take(SHOWN_IMAGES).map(file).collect::<Vec<_>>(),
        "denied_by": run.denied_by, "displayed": displayed, "documents": documents.map(file).collect::<Vec<_>>(),
        "tables": tables, "files": run.outputs.iter().take(LISTED_OUTPUTS).map(file).collect::<Vec<_>>(),
        "unlisted": run.outputs.len().saturating_sub(LISTED_OUTPUTS), "skipped": run.skipped,
    }))
}

fn preview(text: &str, is_cut: bool) -> Value {
    let records =
        csv::ReaderBuilder::new().has_headers(false).flexible(true).from_reader(text.as_bytes()).into_records();
    let mut records: Vec<_> = records.flatten().take(PREVIEW_ROWS + 2).collect();
    let has_more_rows = is_cut || records.len() == PREVIEW_ROWS + 2;
    // If the file goes on, the last record is dropped, because it may have been cut off.
    records.truncate(records.len().saturating_sub(usize::from(has_more_rows)));
    let is_partial = has_more_rows || records.iter().any(|record| record.len() > PREVIEW_COLUMNS);
    let mut rows = records
        .iter()
        .map(|record| Vec::from_iter(record.iter().take(PREVIEW_COLUMNS).map(|cell| without_middle(cell, 200))));
    json!({"head": rows.next().unwrap_or_default(), "rows": rows.collect::<Vec<_>>(), "is_partial": is_partial})
}

async fn preview_document(visit: Visit, form: Form) -> Shown {
    let (run, path): (Name, RelativePath) = (visit.named("id")?, form.get("path").parse()?);
    let first = form.get("page").parse().unwrap_or(1).max(1);
    let (service, admin) = (visit.service.clone(), visit.admin.clone());
    let drawn =
        visit.service.run_to_end(async move { service.insights.preview(&admin, &run, &path, first).await }).await;
    let page = match drawn {
        Ok(pages::Preview { caption, pictures }) => {
            let pictures: Vec<_> = pictures.iter().map(|png| BASE64_STANDARD.encode(png)).collect();
            visit.fragment("runs/preview", json!({"caption": without_middle(&caption, 200), "pictures": pictures}))
        }
        Err(problem) => visit.fragment("problem", json!(problem)),
    };
    Ok(Html(page).into_response())
}

async fn download(visit: Visit) -> Shown {
    let path: RelativePath = visit.named("path")?;
    let (output, bytes) = visit.service.runs.outputs.get(&visit.admin, &visit.named("id")?, &path).await?;
    // The content security policy allows scripts and styles from this origin, so an output must never be served with
    // the media type of one.
    let media_type = IMAGES.into_iter().find(|&image| image == output.media_type).unwrap_or("application/octet-stream");
    Ok(Download::of(bytes, path.file_name(), media_type).await?.into_response())
}
