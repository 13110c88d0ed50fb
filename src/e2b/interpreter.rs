//! The code interpreter: cells and their contexts. The answer to a cell is one JSON object on each line.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, Path, State};
use axum::response::Response;
use axum::routing::{delete, post};
use axum::{Extension, Json, Router};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::caller::Shared;
use super::connect::{Access, MAX_MESSAGE_BYTES};
use super::errors::{Error, parse};
use super::streaming::{self, Followed, News, Sink, explanation};
use crate::model::{
    AnyVariables, Displayed, InterpreterContext, Name, Problem, ProcessOptions, RelativePath, Run, RunLanguage,
    RunRequest, Status, Time,
};
use crate::runs::LiveAccess;
use crate::service::Service;
use crate::text;
use crate::updates::Update;

const HOME: &str = "/home/user";
/// E2B's name for each media type.
const FORMATS: [(&str, &str); 10] = [
    ("text/plain", "text"),
    ("text/html", "html"),
    ("text/markdown", "markdown"),
    ("text/latex", "latex"),
    ("image/svg+xml", "svg"),
    ("application/pdf", "pdf"),
    ("application/json", "json"),
    ("application/javascript", "javascript"),
    ("application/vnd.hotbed.columns+json", "data"),
    ("application/vnd.hotbed.chart+json", "chart"),
];

pub fn routes() -> Router<Arc<Service>> {
    Router::new()
        .route("/execute", post(execute).layer(DefaultBodyLimit::max(MAX_MESSAGE_BYTES)))
        .route("/contexts", post(add_context).get(list_contexts))
        .route("/contexts/{id}", delete(remove_context))
        .route("/contexts/{id}/restart", post(restart_context))
}

fn language_of(name: Option<String>) -> Result<RunLanguage, Problem> {
    name.filter(|name| !name.is_empty()).map_or(Ok(RunLanguage::Python), |name| name.parse())
}

#[derive(Deserialize)]
struct Cell {
    code: String,
    context_id: Option<Name>,
    language: Option<String>,
    env_vars: Option<AnyVariables>,
}

async fn execute(State(service): Shared, Extension(access): Access, body: Bytes) -> Result<Response, Error> {
    let cell: Cell = parse(&body)?;
    let context = access.session.context(&cell.context_id.clone().unwrap_or_default())?;
    let request = RunRequest {
        code: Some(cell.code),
        language: if cell.context_id.is_some() { context.info.language } else { language_of(cell.language)? },
        process: Some(ProcessOptions {
            context: cell.context_id,
            variables: cell.env_vars.unwrap_or_default(),
            ..ProcessOptions::default()
        }),
        ..RunRequest::default()
    };
    let mut followed = Followed::start(&service, &access, request);
    // A client that leaves interrupts its cell.
    let client_present = followed.cancel.clone().drop_guard();
    // Until the cell has begun, a refusal can still have a status of its own.
    let mut news = loop {
        match followed.next().await {
            News::End(run) => break News::End(Box::new(Ok((*run)?))),
            News::Update((Update::Started(_), _)) => break News::Quiet,
            _ => {}
        }
    };
    let count = context.cells_begun();
    Ok(streaming::respond("application/x-ndjson", async move |sink| {
        let _client_present = client_present;
        send(&sink, json!({"type": "number_of_executions", "execution_count": count})).await;
        let run = loop {
            match news {
                News::Update((update, _receipt)) => {
                    if let Some(line) = line_for(update) {
                        send(&sink, line).await;
                    }
                }
                News::Quiet => send(&sink, json!({"type": "keepalive"})).await,
                News::End(run) => break *run,
            }
            news = followed.next().await;
        };
        match run {
            Ok(run) if access.session.is_running() && send_result(&service, &access, &run, &sink).await.is_ok() => {}
            _ => sink.abort().await,
        }
    }))
}

async fn send(sink: &Sink, line: Value) {
    sink.send(format!("{line}\n")).await;
}

fn line_for(update: Update) -> Option<Value> {
    let (kind, text) = match update {
        Update::Stdout(text) => ("stdout", text),
        Update::Stderr(text) => ("stderr", text),
        Update::StdoutBase64(digits) => ("stdout", text::from_base64(&digits)),
        Update::StderrBase64(digits) => ("stderr", text::from_base64(&digits)),
        _ => return None,
    };
    Some(json!({"type": kind, "text": text, "timestamp": Time::now().0.as_nanosecond() as i64}))
}

async fn send_result(service: &Service, access: &LiveAccess, run: &Run, sink: &Sink) -> Result<(), Problem> {
    for display in &run.displays {
        let Displayed::Formats { formats, path, is_value } = display else { continue };
        let mut result = result_of(formats, *is_value);
        if let Some(path) = path {
            result[if path.ends_with(".png") { "png" } else { "jpeg" }] = picture(service, access, run, path).await?;
        }
        send(sink, result).await;
    }
    // A hook has replaced the result.
    if run.displays.is_empty() && !run.value.is_null() {
        let text = text::of_value(&run.value);
        send(sink, json!({"type": "result", "is_main_result": true, "text": text})).await;
    }
    if let Some(error) = error_of(run) {
        send(sink, error).await;
    }
    send(sink, json!({"type": "end_of_execution"})).await;
    Ok(())
}

fn result_of(formats: &Map<String, Value>, is_value: bool) -> Value {
    let mut result = json!({"type": "result", "is_main_result": is_value, "extra": {}});
    for (media_type, content) in formats {
        match FORMATS.iter().find(|(known, _)| known == media_type) {
            Some((_, name)) => result[name] = content.clone(),
            None => result["extra"][media_type] = content.clone(),
        }
    }
    // E2B gives a string without the quotes of its repr.
    let text = result["text"].as_str().unwrap_or_default();
    if let Some(inner) = ['\'', '"'].into_iter().find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote)) {
        result["text"] = inner.into();
    }
    result
}

async fn picture(service: &Service, access: &LiveAccess, run: &Run, path: &RelativePath) -> Result<Value, Problem> {
    Ok(BASE64_STANDARD.encode(service.runs.outputs.read(&access.actor, &run.summary.id, path).await?).into())
}

fn error_of(run: &Run) -> Option<Value> {
    let traceback = run.exception.as_ref().map_or("", |exception| &exception.traceback);
    let (name, value) = match (run.summary.status, &run.exception) {
        (Status::Succeeded, _) => return None,
        (Status::Failed, Some(exception)) => (&*exception.kind, exception.message.clone()),
        (Status::Failed, None) if run.reason.is_none() => match run.summary.exit_code {
            Some(code @ 2..) => ("SystemExit", code.to_string()),
            _ => {
                ("Error", "It ended with exit code 1. If it raised an exception, a hook has withheld that.".to_owned())
            }
        },
        (Status::TimedOut, _) => ("TimeoutError", explanation(run)),
        (Status::MemoryExceeded, _) => ("MemoryError", explanation(run)),
        (Status::Denied, _) => ("PermissionError", explanation(run)),
        _ => ("SandboxError", explanation(run)),
    };
    Some(json!({"type": "error", "name": name, "value": value, "traceback": traceback}))
}

#[derive(Deserialize)]
struct NewContext {
    language: Option<String>,
    cwd: Option<String>,
}

fn describe(InterpreterContext { id, language, folder }: InterpreterContext) -> Value {
    json!({"id": id, "language": language, "cwd": folder.as_deref().unwrap_or(HOME)})
}

async fn add_context(Extension(access): Access, body: Bytes) -> Result<Json<Value>, Error> {
    let NewContext { language, cwd } = parse(&body)?;
    let context = InterpreterContext { id: Name::generate(), language: language_of(language)?, folder: cwd };
    Ok(Json(describe(access.session.add_context(context)?)))
}

async fn list_contexts(Extension(access): Access) -> Json<Vec<Value>> {
    Json(access.session.contexts().into_iter().map(describe).collect())
}

async fn remove_context(Extension(access): Access, Path(id): Path<String>) -> Result<(), Error> {
    access.session.remove_context(&access.session.context(&id.parse()?)?);
    Ok(())
}

async fn restart_context(Extension(access): Access, Path(id): Path<String>) -> Result<(), Error> {
    access.session.restart_context(&access.session.context(&id.parse()?)?);
    Ok(())
}
