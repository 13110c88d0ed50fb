//! The list of runs, and the page of one run. A run's output is untrusted, so it is either escaped as text, shown as an
//! image or served as a download.

use axum::response::{Html, IntoResponse};
use axum::routing::{get, post};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;

use super::form::Form;
use super::lists;
use super::visit::{Refused, Routes, Shown, Visit};
use super::widgets::plain;
use crate::model::{Kind, Name, Output, Page, RelativePath, Run, RunFilter, Size};
use crate::store::StoreError;
use crate::text::without_middle;
use crate::web::Download;

const STATUSES: [&str; 9] = [
    "running",
    "succeeded",
    "failed",
    "timed_out",
    "memory_exceeded",
    "storage_exceeded",
    "cancelled",
    "denied",
    "lost",
];
/// The image types that are shown inline. In an `img` element, none of them can run a script or load anything.
const IMAGES: [&str; 5] = ["image/png", "image/jpeg", "image/gif", "image/webp", "image/svg+xml"];
const ROWS: usize = 50;
const SHOWN_BYTES: usize = 200 << 10;
const SHOWN_IMAGES: usize = 12;
const SHOWN_TABLES: usize = 5;
const LISTED_OUTPUTS: usize = 500;
const PREVIEW_BYTES: u64 = 256 << 10;
const PREVIEW_ROWS: usize = 20;
const PREVIEW_COLUMNS: usize = 30;

pub fn routes() -> Routes {
    let run = |end| format!("/w/{{workspace}}/runs/{{id}}{end}");
    Routes::new()
        .route("/w/{workspace}/runs", get(list))
        .route(&run(""), get(show))
        .route(&run("/result"), get(result))
        .route(&run("/outputs/{*path}"), get(download))
        .route(&run("/cancel"), post(cancel))
        .route(&run("/delete"), post(delete))
}

pub fn milliseconds(count: u64) -> String {
    match count {
        ..1000 => format!("{count} ms"),
        1000..120_000 => format!("{} s", (count as f64 / 100.0).round() / 10.0),
        _ => format!("{} min", (count as f64 / 6000.0).round() / 10.0),
    }
}

async fn list(visit: Visit) -> Shown {
    let name = |field| visit.query(field).map(str::parse::<Name>).transpose();
    let (chat, problem) = name("chat").map_or_else(|problem| (None, Some(problem)), |chat| (chat, None));
    let status = visit.query("status").and_then(|status| status.parse().ok());
    let filter = RunFilter { chat, status, agent: name("agent")?, environment: name("environment")?, message: None };
    let Page { items, next } = match problem {
        None => visit.service.runs.records.list(&visit.admin, filter, &visit.paging(ROWS)).await?,
        Some(_) => Page { items: Vec::new(), next: None },
    };
    let choices = |field: &str, label: &str, mut all: Vec<String>| {
        all.extend(visit.query(field).map(str::to_owned).filter(|chosen| !all.contains(chosen)));
        let options: Vec<_> =
            all.iter().map(|value| json!({"value": value, "is_chosen": visit.query(field) == Some(value)})).collect();
        json!({"name": field, "label": label, "options": options})
    };
    let is_filtered = ["status", "agent", "environment", "chat"].iter().any(|field| visit.query(field).is_some());
    let values = json!({
        "filters": [
            choices("status", "Status", STATUSES.map(str::to_owned).into()),
            choices("agent", "Agent", lists::names(&visit, Kind::Agent).await?),
            choices("environment", "Environment", lists::names(&visit, Kind::Environment).await?),
        ],
        "chat": visit.query("chat"), "problem": problem, "next": visit.next_page(next),
        "is_filtered": is_filtered,
        "runs": items.iter().map(|run| json!({"run": run, "time": milliseconds(run.duration_ms)})).collect::<Vec<_>>(),
    });
    Ok(visit.page("runs", "Runs", values).await)
}

async fn show(visit: Visit) -> Shown {
    let (run, code) = visit.service.runs.records.find_with_code(&visit.admin, &visit.named("id")?).await?;
    let values = json!({
        "run": run.summary, "has_ended": run.summary.status.has_ended(), "code": without_middle(&code, SHOWN_BYTES),
        "result": visit.fragment("result", describe(&visit, &run).await?),
    });
    Ok(visit.page("run", &format!("Run of {}", run.summary.snippet.as_deref().unwrap_or("code")), values).await)
}

async fn result(visit: Visit) -> Shown {
    let run = visit.service.runs.records.find(&visit.admin, &visit.named("id")?).await?;
    Ok(Html(visit.fragment("result", describe(&visit, &run).await?)).into_response())
}

async fn describe(visit: &Visit, run: &Run) -> Result<Value, Refused> {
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
    let value =
        if run.value.is_array() || run.value.is_object() { format!("{:#}", run.value) } else { plain(&run.value) };
    let texts = [
        ("Output", &run.stdout),
        ("Errors", &run.stderr),
        ("Value", &value),
        ("Context from hooks", &run.additional_context.clone().unwrap_or_default()),
    ]
    .map(|(label, text)| json!({"label": label, "text": without_middle(&::console::strip_ansi_codes(text), SHOWN_BYTES)}));
    Ok(json!({
        "run": summary, "has_ended": summary.status.has_ended(), "reason": run.reason, "hint": run.hint, "texts": texts,
        "caps": caps.chain(run.peak_storage_bytes.map(|used| bytes("Storage", used, limits.storage))).collect::<Vec<_>>(),
        "images": run.outputs.iter().filter(|output| output.size > 0 && IMAGES.contains(&&*output.media_type)).take(SHOWN_IMAGES).map(file).collect::<Vec<_>>(),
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

async fn download(visit: Visit) -> Shown {
    let path: RelativePath = visit.named("path")?;
    let (output, bytes) = visit.service.runs.outputs.get(&visit.admin, &visit.named("id")?, &path).await?;
    // The content security policy allows scripts and styles from this origin, so an output must never be served with
    // the media type of one.
    let media_type = IMAGES.into_iter().find(|&image| image == output.media_type).unwrap_or("application/octet-stream");
    Ok(Download::of(bytes, path.file_name(), media_type).await?.into_response())
}

async fn cancel(visit: Visit, _: Form) -> Shown {
    let run = visit.service.runs.records.cancel(&visit.admin, &visit.named("id")?).await?;
    visit.go_to(format_args!("runs/{}", run.summary.id))
}

async fn delete(visit: Visit, _: Form) -> Shown {
    visit.service.runs.records.delete(&visit.admin, &visit.named("id")?).await?;
    visit.go_to("runs?done=deleted")
}
