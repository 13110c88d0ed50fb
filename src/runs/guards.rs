//! Asks a workspace's hooks about one thing that a caller does or is to see.
//!
//! What concerns a shell raises two events: the usual one for `run_code`, and the one for shells.

use serde_json::{Value, json};

use crate::definitions::Catalog;
use crate::events::Dispatcher;
use crate::hooks::LoadedHandler;
use crate::model::{Decision, Event, EventContext, EventName, Permission, RUN_CODE};
use crate::text;
use crate::updates::Updates;

/// The tool name in the events for shells.
const SHELL_TOOL: &str = "Bash";

#[derive(Clone, Copy)]
pub struct Guards<'a> {
    pub dispatcher: &'a Dispatcher,
    pub catalog: &'a Catalog,
    pub about: &'a EventContext,
    pub updates: &'a Updates,
}

impl Guards<'_> {
    fn blocking(&self, event: EventName, tool: &str) -> impl Iterator<Item = &LoadedHandler> {
        self.catalog.handlers(event).iter().map(|hook| &**hook).filter(move |hook| {
            hook.definition.is_blocking() && hook.is_for_agent(self.about.agent.as_deref()) && hook.is_for_subject(tool)
        })
    }

    pub fn checker_of_commands(&self) -> Option<&LoadedHandler> {
        let for_shells = self.blocking(EventName::BeforeShellExecution, SHELL_TOOL);
        self.blocking(EventName::PreToolUse, RUN_CODE).chain(for_shells).next()
    }

    /// Whether a hook may withhold or change what is printed, which must then wait for it.
    pub fn would_read_output(&self, tool: &str, is_shell: bool) -> bool {
        let for_shells = self.blocking(EventName::AfterShellExecution, SHELL_TOOL).filter(|_| is_shell);
        self.blocking(EventName::PostToolUse, tool).chain(for_shells).any(|hook| hook.definition.reads_output)
    }

    /// Raises an event that asks for permission. The decision `goes_on` only if that is given.
    pub async fn ask(&self, event: EventName, fields: impl FnOnce() -> Value) -> Decision {
        let mut decision = self.dispatcher.raise(self.catalog, event, self.about, fields, self.updates).await;
        if decision.goes_on && decision.permission_decision == Some(Permission::Ask) {
            let why = decision.reason.as_deref().unwrap_or_default();
            let reason = format!("A hook asks for a person's approval, and hotbed has nobody to ask. {why}");
            decision.stop_reason = Some(reason.trim().to_owned());
            decision.goes_on = false;
        }
        decision
    }

    /// Calls the blocking hooks that are offered a result. `fields` are those of PostToolUse.
    pub async fn filter(&self, is_shell: bool, fields: impl Fn() -> Value) -> Decision {
        let mut events = self.result_events(is_shell, true, fields);
        if events.is_empty() {
            return Decision::unopposed();
        }
        self.dispatcher.decide_together(self.catalog, &mut events, self.updates).await
    }

    /// Tells the async hooks of a result that has been filtered.
    pub async fn notify(&self, is_shell: bool, fields: impl Fn() -> Value) {
        for event in self.result_events(is_shell, false, fields) {
            self.dispatcher.notify(self.catalog, &event).await;
        }
    }

    /// Only the events for which there is such a hook.
    fn result_events(&self, is_shell: bool, for_blocking: bool, fields: impl Fn() -> Value) -> Vec<Event> {
        let has_hook =
            |name| self.catalog.handlers(name).iter().any(|hook| hook.definition.is_blocking() == for_blocking);
        let mut events = Vec::new();
        if is_shell && has_hook(EventName::AfterShellExecution) {
            events.push(Event::own(EventName::AfterShellExecution, self.about, for_shell(fields())));
        }
        if has_hook(EventName::PostToolUse) {
            events.push(Event::own(EventName::PostToolUse, self.about, fields()));
        }
        events
    }
}

/// Turns the fields of an event for `run_code` into those of its twin for shells.
pub fn for_shell(mut fields: Value) -> Value {
    fields["tool_name"] = json!(SHELL_TOOL);
    if let Some(parameters) = fields["parameters"].as_object_mut() {
        let command = parameters.remove("code").unwrap_or_default();
        parameters.remove("language");
        parameters.insert("command".to_owned(), command);
    }
    fields
}

/// A hook's new result. A string is stdout. An object with `stdout`, `stderr` or `value` gives those. Anything else is
/// the value.
pub struct NewResult(Value);

impl NewResult {
    pub fn of(result: Value) -> Self {
        Self(match result {
            Value::String(_) => json!({"stdout": result}),
            _ if ["stdout", "stderr", "value"].iter().any(|key| result.get(key).is_some()) => result,
            _ => json!({"value": result}),
        })
    }

    pub fn text(&self, key: &str) -> Option<String> {
        match &self.0[key] {
            Value::Null => None,
            other => Some(text::of_value(other)),
        }
    }

    pub fn into_value(mut self) -> Value {
        self.0["value"].take()
    }
}
