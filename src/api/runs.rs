//! The routes that start, list, follow, cancel and delete runs.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::answer::{Answer, Download};
use super::body::SentRun;
use super::extract::{Key, Named, Options, Shared};
use super::openapi::Routes;
use super::sessions::Owner;
use super::work::{Outcome, Work};
use crate::agent_text;
use crate::auth::{Actor, Admin};
use crate::model::{Failures, Page, Paging, Problem, RefusedRequest, Run, RunFilter, RunSummary, Time};
use crate::runner::Caller;

pub fn add_to(routes: &mut Routes) {
    routes.add("POST /v1/runs", "run", "Run code or a snippet", start);
    routes.add("GET /v1/runs", "list_runs", "List runs, newest first", list);
    routes.add("GET /v1/runs/{id}", "get_run", "Show a run as it stands", show);
    routes.add(
        "GET /v1/runs/{id}/follow",
        "follow_run",
        "Wait for a run's end, or stream its output until then",
        follow,
    );
    routes.add(
        "POST /v1/runs/{id}/cancel",
        "cancel_run",
        "Stop a run, keeping what it has printed and written",
        cancel,
    );
    routes.add("DELETE /v1/runs/{id}", "delete_run", "Delete a run's record and outputs", delete);
    routes.add("GET /v1/chats/{chat}/notebook", "get_notebook", "Download a chat as a Jupyter notebook", notebook);
    routes.add("GET /v1/failures", "get_failures", "Break failed runs down by cause, agent and environment", failures);
    routes.add("GET /v1/refusals", "list_refusals", "List the latest refused requests, newest first", refusals);
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Run")]
struct RunAnswer {
    #[serde(flatten)]
    run: Run,
    /// With `?report=true`: the result as text for a model, with the start and end of each long field.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("type" = "string"))]
    report: Option<String>,
    /// Only when one run is shown by its id: the code as it ran, with its secrets masked.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("type" = "string"))]
    code: Option<String>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
struct Wanted {
    /// Add the result as text for a model.
    #[serde(default)]
    report: bool,
}

impl Wanted {
    fn answer(self, run: Run) -> RunAnswer {
        RunAnswer { report: self.report.then(|| agent_text::report(&run)), run, code: None }
    }
}

async fn start(
    actor: Actor,
    work: Work,
    Key(key): Key,
    Options(wanted): Options<Wanted>,
    SentRun(request, input_bytes): SentRun,
) -> Outcome<RunAnswer> {
    let status = if request.wait == Some(false) { StatusCode::ACCEPTED } else { StatusCode::OK };
    let answer = work.answer(actor.lifetime().clone(), async move |service, updates, cancel| {
        let run = service.runs.flow.run(actor, request, key, Caller { input_bytes, updates, cancel }).await?;
        Ok(wanted.answer(run))
    });
    Ok(answer.await?.with_status(status))
}

async fn list(
    State(service): Shared,
    actor: Actor,
    Options(filter): Options<RunFilter>,
    Options(paging): Options<Paging>,
) -> Answer<Page<RunSummary>> {
    service.runs.records.list(&actor, filter, &paging).await.map(Json)
}

async fn show(
    State(service): Shared,
    actor: Actor,
    Named(id): Named,
    Options(wanted): Options<Wanted>,
) -> Answer<RunAnswer> {
    let (run, code) = service.runs.records.find_with_code(&actor, &id).await?;
    Ok(Json(RunAnswer { code: Some(code), ..wanted.answer(run) }))
}

async fn follow(actor: Actor, work: Work, Named(id): Named, Options(wanted): Options<Wanted>) -> Outcome<RunAnswer> {
    let answer = work.answer(actor.lifetime().clone(), async move |service, updates, cancel| {
        let followed = cancel.run_until_cancelled(service.runs.records.follow(&actor, &id, &updates)).await;
        Ok(wanted.answer(followed.ok_or_else(Problem::cut_off_while_waiting)??))
    });
    answer.await
}

async fn cancel(
    State(service): Shared,
    actor: Actor,
    Named(id): Named,
    Options(wanted): Options<Wanted>,
) -> Answer<RunAnswer> {
    service.runs.records.cancel(&actor, &id).await.map(|run| Json(wanted.answer(run)))
}

async fn delete(State(service): Shared, admin: Admin, Named(id): Named) -> Answer<RunSummary> {
    service.runs.records.delete(&admin, &id).await.map(Json)
}

async fn notebook(
    State(service): Shared,
    actor: Actor,
    Named(chat): Named,
    Options(owner): Options<Owner>,
) -> Result<Download, Problem> {
    let name = format!("{chat}.ipynb");
    Ok(Download::of_path(service.insights.notebook(&actor, chat, owner.agent).await?.into(), &name))
}

#[derive(Deserialize, JsonSchema)]
pub struct Period {
    /// Only runs that were created at this time or later. By default, all.
    #[serde(default)]
    pub since: Time,
}

async fn failures(State(service): Shared, admin: Admin, Options(period): Options<Period>) -> Answer<Failures> {
    service.insights.failures(&admin, period.since).await.map(Json)
}

async fn refusals(
    State(service): Shared,
    admin: Admin,
    Options(paging): Options<Paging>,
) -> Answer<Page<RefusedRequest>> {
    service.insights.refusals(&admin, &paging).await.map(Json)
}
