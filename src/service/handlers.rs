//! What an admin does with a stored hook or action: trying it, and looking at its calls and its home.

use std::sync::Arc;

use serde_json::{Map, Value};

use super::calls::Occasion;
use super::{Admin, Service};
use crate::hooks::{self, Listener};
use crate::model::{
    Call, CallDetails, CallStatus, Code, Decision, Event, HandlerId, Kind, Name, Page, Paging, Problem, Trial,
};
use crate::store::Slice;
use crate::updates::Updates;

impl Service {
    /// On the event's sample, with the given fields in place of its own.
    pub async fn try_handler(
        self: &Arc<Self>,
        admin: &Admin,
        (kind, name): (Kind, &Name),
        given: Map<String, Value>,
        updates: &Updates,
    ) -> Result<Trial, Problem> {
        let catalog = self.catalog(&admin.workspace).await?;
        let listener = catalog.listener(kind, name)?;
        let handler = &listener.handler;
        let mut fields = handler.event.sample();
        fields
            .extend([("session_id", "sample"), ("user_id", "sample")].map(|(field, id)| (field.to_owned(), id.into())));
        fields.extend(handler.agents.first().map(|agent| ("agent_id".to_owned(), agent.to_string().into())));
        if handler.event.channel() == crate::model::Channel::Inbound && !given.is_empty() {
            fields.remove("payload");
        }
        fields.extend(given);
        let mut event = Event::reported(handler.event, fields, None)?;
        let mut decision = handler.is_consulted().then(Decision::unopposed);
        if !listener.is_for(&event) {
            let mut call = Call::queued(&event);
            call.end(CallStatus::Skipped, why_not_called(listener, &event));
            return Ok(Trial { call, decision });
        }
        let (call, answer) = self.consult(&catalog, listener, &event, Occasion::Trial, updates).await;
        if let Some(decision) = &mut decision {
            hooks::take_answer(decision, &mut event, listener, &call, answer);
        }
        Ok(Trial { call, decision })
    }

    async fn handler_id(&self, admin: &Admin, (kind, name): (Kind, &Name)) -> Result<HandlerId, Problem> {
        Ok(self.catalog(&admin.workspace).await?.listener(kind, name)?.id.clone())
    }

    /// Newest first.
    pub async fn calls(&self, admin: &Admin, handler: (Kind, &Name), paging: &Paging) -> Result<Page<Call>, Problem> {
        let (size, id) = (paging.size()?, self.handler_id(admin, handler).await?);
        Ok(Page::first_of(self.store.calls(&id, paging.cursor.as_deref(), size + 1).await?, size, |call| {
            call.id.to_string()
        }))
    }

    pub async fn call(&self, admin: &Admin, handler: (Kind, &Name), call: &Name) -> Result<CallDetails, Problem> {
        let id = self.handler_id(admin, handler).await?;
        let hint = format!("See `hotbed {} calls {}`.", id.kind, id.name);
        let missing = || Problem::new(Code::NotFound, format!("{id} has no call `{call}`"), hint);
        let (call, event) = self.store.call(&id, call).await?.ok_or_else(missing)?;
        Ok(CallDetails { call, input: event.map(|event| event.fields) })
    }

    /// Delivers the event of a call that did not succeed once more, as a new call.
    pub async fn retry_call(self: &Arc<Self>, admin: &Admin, name: &Name, call: &Name) -> Result<Call, Problem> {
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
        self.store.add_to_audit(admin.audit("retry action", format!("{name} ({})", call.id))).await?;
        self.store.insert_calls(&[(&id, &again, Some(&event.line()))]).await?;
        self.deliver_in_turn(id, again.id.clone());
        Ok(again)
    }

    /// A tar archive that a sandbox made, or no bytes before the first call.
    pub async fn home(&self, admin: &Admin, handler: (Kind, &Name)) -> Result<Slice, Problem> {
        let id = self.handler_id(admin, handler).await?;
        Ok(self.store.home_archive(&id, &self.store.home(&id).await?))
    }

    /// Its next call finds only the seeds.
    pub async fn clear_home(&self, admin: &Admin, handler: (Kind, &Name)) -> Result<(), Problem> {
        let id = self.handler_id(admin, handler).await?;
        let _turn = self.await_turn(&id, true).await?;
        Ok(self.store.clear_home(&id, admin.audit(format!("clear {}'s home", id.kind), &id.name)).await?)
    }
}

fn why_not_called(listener: &Listener, event: &Event) -> String {
    let (key, field) = match listener.is_for_agent(event.text("agent_id").as_deref()) {
        true => ("matcher", event.name.subject_field().unwrap_or_default()),
        false => ("agents", "agent_id"),
    };
    format!(
        "Its `{key}` does not match the event's `{field}`, {}. Give the event another to have it called.",
        event.fields[field]
    )
}
