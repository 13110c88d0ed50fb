//! The list of runs, the page of one run, the page of a chat, and the list of refusals.

use axum::response::IntoResponse;
use axum::routing::{get, post};
use serde_json::json;

use super::form::Form;
use super::lists;
use super::result::{self, milliseconds};
use super::visit::{Routes, Shown, Visit};
use crate::model::{Kind, Name, Page, Problem, RunFilter, Time};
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
const FILTERS: [&str; 7] = ["status", "agent", "environment", "chat", "search", "since", "until"];
const ROWS: usize = 50;
const STEPS: usize = 30;

pub fn routes() -> Routes {
    Routes::new()
        .route("/w/{workspace}/runs", get(list))
        .route("/w/{workspace}/runs/{id}", get(show))
        .route("/w/{workspace}/runs/{id}/cancel", post(cancel))
        .route("/w/{workspace}/runs/{id}/delete", post(delete))
        .route("/w/{workspace}/chats/{chat}", get(chat))
        .route("/w/{workspace}/chats/{chat}/notebook", get(notebook))
        .route("/w/{workspace}/refusals", get(refusals))
}

fn filter_of(visit: &Visit) -> Result<RunFilter, Problem> {
    let name = |field| visit.query(field).map(str::parse::<Name>).transpose();
    let time = |field| visit.query(field).map(str::parse::<Time>).transpose();
    Ok(RunFilter {
        chat: name("chat")?,
        message: None,
        agent: name("agent")?,
        environment: name("environment")?,
        status: visit.query("status").and_then(|status| status.parse().ok()),
        search: visit.query("search").map(str::to_owned),
        since: time("since")?,
        until: time("until")?,
    })
}

async fn list(visit: Visit) -> Shown {
    let filter = filter_of(&visit);
    let Page { items, next } = match &filter {
        Ok(filter) => visit.service.runs.records.list(&visit.admin, filter.clone(), &visit.paging(ROWS)).await?,
        Err(_) => Page { items: Vec::new(), next: None },
    };
    let choices = |field: &str, label: &str, mut all: Vec<String>| {
        all.extend(visit.query(field).map(str::to_owned).filter(|chosen| !all.contains(chosen)));
        let options: Vec<_> =
            all.iter().map(|value| json!({"value": value, "is_chosen": visit.query(field) == Some(value)})).collect();
        json!({"name": field, "label": label, "options": options})
    };
    let [since, until] = filter.as_ref().map_or([None; 2], |filter| [filter.since, filter.until]);
    let values = json!({
        "filters": [
            choices("status", "Status", STATUSES.map(str::to_owned).into()),
            choices("agent", "Agent", lists::names(&visit, Kind::Agent).await?),
            choices("environment", "Environment", lists::names(&visit, Kind::Environment).await?),
        ],
        "times": [{"name": "since", "label": "From", "value": since}, {"name": "until", "label": "Until", "value": until}],
        "chat": visit.query("chat"), "search": visit.query("search"), "problem": filter.err(), "next": visit.next_page(next),
        "is_filtered": FILTERS.iter().any(|field| visit.query(field).is_some()),
        "runs": items.iter().map(|run| json!({"run": run, "time": milliseconds(run.duration_ms)})).collect::<Vec<_>>(),
    });
    Ok(visit.page("runs/list", "Runs", values).await)
}

async fn show(visit: Visit) -> Shown {
    let (run, code) = visit.service.runs.records.find_with_code(&visit.admin, &visit.named("id")?).await?;
    let values = result::describe_step(&visit, &run, &code, result::SHOWN_BYTES).await?;
    let what = run.summary.snippet.as_deref().unwrap_or(if run.language.is_python() { "code" } else { "bash" });
    Ok(visit.page("runs/page", &format!("Run of {what}"), values).await)
}

async fn chat(visit: Visit) -> Shown {
    let (chat, records): (Name, _) = (visit.named("chat")?, &visit.service.runs.records);
    let filter = RunFilter { chat: Some(chat.clone()), ..RunFilter::default() };
    let Page { items, next } = records.list(&visit.admin, filter, &visit.paging(STEPS)).await?;
    let mut steps = Vec::new();
    for step in items.iter().rev() {
        let (run, code) = records.find_with_code(&visit.admin, &step.id).await?;
        steps.push(result::describe_step(&visit, &run, &code, result::SHOWN_BYTES / 10).await?);
    }
    let values = json!({"chat": chat, "steps": steps, "earlier": visit.next_page(next)});
    Ok(visit.page("runs/chat", &format!("Chat {chat}"), values).await)
}

async fn notebook(visit: Visit) -> Shown {
    let chat: Name = visit.named("chat")?;
    let name = format!("{chat}.ipynb");
    let notebook = visit.service.insights.notebook(&visit.admin, chat, None).await?;
    Ok(Download::streaming(notebook.into(), &name, "application/octet-stream").into_response())
}

async fn refusals(visit: Visit) -> Shown {
    let Page { items, next } = visit.service.insights.refusals(&visit.admin, &visit.paging(ROWS)).await?;
    Ok(visit.page("runs/refusals", "Refusals", json!({"refusals": items, "next": visit.next_page(next)})).await)
}

async fn cancel(visit: Visit, _: Form) -> Shown {
    let run = visit.service.runs.records.cancel(&visit.admin, &visit.named("id")?).await?;
    visit.go_to(format_args!("runs/{}", run.summary.id))
}

async fn delete(visit: Visit, _: Form) -> Shown {
    visit.service.runs.records.delete(&visit.admin, &visit.named("id")?).await?;
    visit.go_to("runs?done=deleted")
}
