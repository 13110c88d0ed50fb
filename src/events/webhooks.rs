//! Requests to a webhook action's own address. They come with the action's key, and not with a token.

use std::sync::Arc;

use secrecy::ExposeSecret;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::keys::HandlerKeys;
use super::reported::{ReportedEvents, Sender};
use crate::context::Context;
use crate::definitions::Catalogs;
use crate::hooks::Proof;
use crate::model::{Code, Event, EventContext, EventName, Kind, Name, Problem};
use crate::template;
use crate::updates::Updates;

pub struct Webhooks {
    pub(super) context: Arc<Context>,
    pub(super) catalogs: Arc<Catalogs>,
    pub(super) keys: Arc<HandlerKeys>,
    pub(super) reported: Arc<ReportedEvents>,
}

impl Webhooks {
    /// Returns false if a pre-processor dropped the event. A caller without the key learns nothing of what exists.
    pub async fn receive(
        &self,
        (workspace, name): (Name, Name),
        proofs: &[Proof],
        body: &[u8],
        cancel: &CancellationToken,
    ) -> Result<bool, Problem> {
        let hint = "`hotbed action key NAME` shows the path and the key. Send that as a bearer token, or as `?key=`.";
        let stranger = || Problem::new(Code::Unauthorized, "there is no webhook at this path with this key", hint);
        // The store is asked first, so that made-up workspace names leave no catalogs in memory.
        if proofs.is_empty() || !self.context.store.workspaces_with(Kind::Action).await?.contains(&workspace) {
            return Err(stranger());
        }
        let catalog = self.catalogs.get(&workspace).await?;
        let action =
            catalog.handlers(EventName::Webhook).iter().find(|action| action.id.name == name).ok_or_else(stranger)?;
        let key = self.keys.get(action).await.ok().flatten().ok_or_else(stranger)?;
        if !proofs.iter().any(|proof| proof.holds(key.expose_secret(), body)) {
            return Err(stranger());
        }

        let agent = action.definition.agent.as_ref().or(action.definition.agents.first()).cloned();
        let about = EventContext { agent, ..Default::default() };
        let event = Event::own(EventName::Webhook, &about, json!({"payload": payload_of(body)}));
        let sender = Sender { agent: None, updates: &Updates::default(), cancel };
        let decision = self.reported.dispatch_to_actions(&catalog, std::slice::from_ref(action), event, sender).await?;
        if decision.is_from_error {
            return Err(Problem::new(Code::ServiceUnavailable, "a pre-processor did not work", "Send it again later."));
        }
        Ok(decision.goes_on)
    }
}

/// A JSON object is the payload. Anything else goes under `body`.
fn payload_of(body: &[u8]) -> Value {
    let text = encoding_rs::UTF_8.decode(body).0;
    // A body with a very long integer is passed on as text, since parsing it would round the number.
    let parsed = template::check_integers(&text, "").ok().and_then(|()| serde_json::from_str(&text).ok());
    match parsed {
        Some(Value::Object(fields)) => fields.into(),
        other => json!({"body": other.unwrap_or_else(|| text.into())}),
    }
}
