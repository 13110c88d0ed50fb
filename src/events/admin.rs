//! What an admin does with a stored hook or action: testing it, and looking at its calls, its home and its key.

use std::sync::Arc;

use secrecy::ExposeSecret;
use serde_json::{Map, Value};
use tokio_util::sync::CancellationToken;

use super::calls::Invocation;
use super::dispatch::{Dispatcher, EventSource};
use super::event_delivery::EventDelivery;
use super::keys::HandlerKeys;
use super::turns::Turns;
use crate::auth::Admin;
use crate::context::Context;
use crate::definitions::Catalogs;
use crate::hooks::{self, LoadedHandler};
use crate::model::{
    Call, CallDetails, CallStatus, Channel, Code, Decision, Event, HandlerId, HandlerKey, Kind, Name, Page, Paging,
    Problem, Trial,
};
use crate::store::Slice;
use crate::updates::Updates;

pub struct HandlerAdmin {
    pub(super) context: Arc<Context>,
    pub(super) catalogs: Arc<Catalogs>,
    pub(super) dispatcher: Arc<Dispatcher>,
    pub(super) delivery: Arc<EventDelivery>,
    pub(super) turns: Arc<Turns>,
    pub(super) keys: Arc<HandlerKeys>,
}

impl HandlerAdmin {
    /// Calls the handler on a sample of its event, with the given fields in place of the sample's.
    pub async fn test(
        &self,
        admin: &Admin,
        (kind, name): (Kind, &Name),
        given: Map<String, Value>,
        updates: &Updates,
        cancel: &CancellationToken,
    ) -> Result<Trial, Problem> {
        let catalog = self.catalogs.get(&admin.workspace).await?;
        let handler = catalog.handler(kind, name)?;
        let mut event = sample_event(handler, given)?;
        let mut decision = handler.definition.is_blocking().then(Decision::unopposed);
        if !handler.is_for(&event) {
            let mut call = Call::queued(&event);
            call.end(CallStatus::Skipped, why_not_called(handler, &event));
            return Ok(Trial { call, decision });
        }
        let invocation = Invocation { catalog: &catalog, handler, event: &event, is_trial: true };
        let called = self.dispatcher.call_in_turn(invocation, EventSource::Reported(cancel), updates).await;
        let (call, answer) = called.ok_or_else(Problem::cut_off_while_waiting)?;
        if let Some(decision) = &mut decision {
            hooks::take_answer(decision, &mut event, handler, &call, answer);
        }
        Ok(Trial { call, decision })
    }

    async fn handler_id(&self, admin: &Admin, (kind, name): (Kind, &Name)) -> Result<HandlerId, Problem> {
        Ok(self.catalogs.get(&admin.workspace).await?.handler(kind, name)?.id.clone())
    }

    /// Newest first.
    pub async fn calls(&self, admin: &Admin, handler: (Kind, &Name), paging: &Paging) -> Result<Page<Call>, Problem> {
        let size = paging.size()?;
        let id = self.handler_id(admin, handler).await?;
        let calls = self.context.store.calls(&id, paging.cursor.as_deref(), size + 1).await?;
        Ok(Page::first_of(calls, size, |call| call.id.to_string()))
    }

    pub async fn call(&self, admin: &Admin, handler: (Kind, &Name), call: &Name) -> Result<CallDetails, Problem> {
        let id = self.handler_id(admin, handler).await?;
        let hint = format!("See `hotbed {} calls {}`.", id.kind, id.name);
        let missing = || Problem::new(Code::NotFound, format!("{id} has no call `{call}`"), hint);
        let (call, event) = self.context.store.call(&id, call).await?.ok_or_else(missing)?;
        Ok(CallDetails { call, input: event.map(|event| event.fields) })
    }

    /// Delivers the event of a call that did not succeed once more, as a new call.
    pub async fn retry_call(&self, admin: &Admin, name: &Name, call: &Name) -> Result<Call, Problem> {
        let id = self.handler_id(admin, (Kind::Action, name)).await?;
        let CallDetails { call, input } = self.call(admin, (Kind::Action, name), call).await?;
        let Some(fields) = input.filter(|_| !matches!(call.status, CallStatus::Queued | CallStatus::Running)) else {
            let message = format!("the call `{}` is {}", call.id, call.status);
            return Err(Problem::new(
                Code::Conflict,
                message,
                "Only one that has ended without success is tried again.",
            ));
        };
        let event = Event::new(call.event, fields);
        let again = Call::queued(&event);
        self.context.store.add_to_audit(admin.audit("retry action", format!("{name} ({})", call.id))).await?;
        self.context.store.insert_calls(&[(&id, &again, Some(&event.line()))]).await?;
        self.delivery.deliver_stored(id, again.id.clone());
        Ok(again)
    }

    /// The home as a tar archive, which a sandbox made and so is untrusted. It is empty before the first call.
    pub async fn home(&self, admin: &Admin, handler: (Kind, &Name)) -> Result<Slice, Problem> {
        let id = self.handler_id(admin, handler).await?;
        Ok(self.context.store.home_archive(&id, &self.context.store.home(&id).await?))
    }

    /// The handler's next call finds only the seed files.
    pub async fn clear_home(&self, admin: &Admin, handler: (Kind, &Name)) -> Result<(), Problem> {
        let id = self.handler_id(admin, handler).await?;
        let _turn = self.turns.take(&id, true).await?;
        Ok(self.context.store.clear_home(&id, admin.audit(format!("clear {}'s home", id.kind), &id.name)).await?)
    }

    /// Shows only a key that hotbed has made, since a secret can never be read back.
    pub async fn key(&self, admin: &Admin, (kind, name): (Kind, &Name), renew: bool) -> Result<HandlerKey, Problem> {
        let catalog = self.catalogs.get(&admin.workspace).await?;
        let handler = catalog.handler(kind, name)?;
        let id = &handler.id;
        let path = (kind == Kind::Action).then(|| format!("/webhooks/{}/{name}", admin.workspace));
        if !handler.definition.has_key() {
            let hint = "Only a hook's `url` and a webhook action have one.";
            return Err(Problem::invalid(format!("{id} has no key"), hint));
        }
        if let Some(secret) = &handler.definition.signing_secret {
            let hint = match path {
                Some(path) => format!("Send that secret's value to {path}."),
                None => "Use that secret's value.".to_owned(),
            };
            return Err(Problem::new(Code::Conflict, format!("the key of {id} is the secret `{secret}`"), hint));
        }
        if renew {
            self.keys.renew(admin, id).await?;
        }
        Ok(HandlerKey { key: self.keys.get_or_create(handler).await?.expose_secret().to_owned(), path })
    }
}

fn sample_event(LoadedHandler { definition, .. }: &LoadedHandler, given: Map<String, Value>) -> Result<Event, Problem> {
    let mut fields = definition.event.sample();
    fields.insert("session_id".to_owned(), "sample".into());
    fields.insert("user_id".to_owned(), "sample".into());
    if let Some(agent) = definition.agents.first() {
        fields.insert("agent_id".to_owned(), agent.to_string().into());
    }
    if definition.event.channel() == Channel::Inbound && !given.is_empty() {
        fields.remove("payload");
    }
    fields.extend(given);
    Event::reported(definition.event, fields, None)
}

fn why_not_called(handler: &LoadedHandler, event: &Event) -> String {
    let (key, field) = match handler.is_for_agent(event.text("agent_id").as_deref()) {
        true => ("matcher", event.name.subject_field().unwrap_or_default()),
        false => ("agents", "agent_id"),
    };
    format!(
        "Its `{key}` does not match the event's `{field}`, {}. Give the event another to have it called.",
        event.fields[field]
    )
}
