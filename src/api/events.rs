//! The routes that list and report events, list goals and receive webhooks.

use axum::Json;
use axum::extract::{FromRequestParts, State};
use axum::http::request::Parts;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tokio::io::AsyncReadExt;

use super::answer::Answer;
use super::body::{JSON_TIMEOUT, Sent, Upload};
use super::caller::WEBHOOK;
use super::extract::{Named, Options, Shared, malformed};
use super::openapi::{Describe, Operation, Routes};
use super::work::{Outcome, Work};
use crate::auth::{Actor, bearer};
use crate::hooks::Proof;
use crate::model::{Code, Decision, EventInfo, EventName, Goal, MAX_EVENT, Name, Page, Paging, Problem};

pub fn add_to(routes: &mut Routes) {
    routes.add("GET /v1/events", "list_events", "List the events, with their fields", list);
    routes.add("POST /v1/events/{event}", "fire", "Report an event, and get its hooks' decision", fire);
    routes.add("GET /v1/goals", "list_goals", "List the verdicts on goals, the latest first", goals);
    routes.add(&format!("POST {WEBHOOK}"), "webhook", "Pass the body to a webhook action", webhook);
}

async fn list(_: Actor, Options(paging): Options<Paging>) -> Answer<Page<EventInfo>> {
    let Page { items, next } = paging.cut(EventName::ALL.iter().copied(), |&name| format!("{:03}", name as u8))?;
    Ok(Json(Page { items: items.into_iter().map(EventName::describe).collect(), next }))
}

async fn fire(
    actor: Actor,
    work: Work,
    Named(name): Named<EventName>,
    Sent(fields): Sent<Map<String, Value>>,
) -> Outcome<Decision> {
    let answer = work.answer(actor.lifetime().clone(), async move |service, updates, cancel| {
        service.events.reported.fire(&actor, name, fields, &updates, &cancel).await
    });
    answer.await
}

#[derive(Deserialize, JsonSchema)]
struct GoalFilter {
    session_id: Option<String>,
}

async fn goals(
    State(service): Shared,
    actor: Actor,
    Options(filter): Options<GoalFilter>,
    Options(paging): Options<Paging>,
) -> Answer<Page<Goal>> {
    service.events.reported.goals(&actor, filter.session_id.as_deref(), &paging).await.map(Json)
}

#[derive(Deserialize, JsonSchema)]
struct KeyInQuery {
    /// The webhook's key, for a sender that can be configured only with a URL.
    key: Option<String>,
}

struct Proofs(Vec<Proof>);

impl<S: Sync> FromRequestParts<S> for Proofs {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        let Options(KeyInQuery { key }) = Options::from_request_parts(parts, state).await?;
        let signature = parts.headers.get("x-hub-signature-256").and_then(|value| value.to_str().ok());
        let keys = key.into_iter().chain(bearer(&parts.headers).map(str::to_owned)).map(Proof::Key);
        Ok(Self(keys.chain(signature.map(|signature| Proof::Signature(signature.to_owned()))).collect()))
    }
}

impl Describe for Proofs {
    fn describe(operation: &mut Operation) {
        let ways =
            "Takes the webhook's own key: as the bearer token, as `key`, or as the signer of X-Hub-Signature-256.";
        operation.fields["description"] = ways.into();
        Options::<KeyInQuery>::describe(operation);
    }
}

#[derive(Serialize, JsonSchema)]
struct Receipt {
    /// False if a pre-processor hook dropped the event.
    accepted: bool,
}

async fn webhook(
    State(service): Shared,
    Named(path): Named<(Name, Name)>,
    Proofs(proofs): Proofs,
    body: Upload,
) -> Answer<Receipt> {
    let mut bytes = Vec::new();
    let mut body = body.bytes.take(MAX_EVENT.0 + 1);
    tokio::time::timeout(JSON_TIMEOUT, body.read_to_end(&mut bytes)).await.map_err(malformed)?.map_err(malformed)?;
    if bytes.len() as u64 > MAX_EVENT.0 {
        return Err(Problem::new(
            Code::TooLarge,
            format!("an event has at most {MAX_EVENT}"),
            "Send a link to the data.",
        ));
    }
    let cancel = service.lifecycle.stopping().child_token();
    let _sender_present = cancel.clone().drop_guard();
    let events = service.events.clone();
    let received = service.spawn(async move { events.webhooks.receive(path, &proofs, &bytes, &cancel).await }).await;
    received.map_err(malformed)?.map(|accepted| Json(Receipt { accepted }))
}
