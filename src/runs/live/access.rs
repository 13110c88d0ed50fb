//! A caller's checked access to a running live session, for all that is not a run.

use std::sync::Arc;

use serde_json::{Value, json};

use super::session::LiveSession;
use crate::auth::Actor;
use crate::definitions::Catalog;
use crate::events::Dispatcher;
use crate::model::{Code, Decision, EventContext, Limits, Name, Problem, RUN_CODE};
use crate::runner::Job;
use crate::runs::guards::{Guards, NewResult};
use crate::updates::Updates;

pub struct LiveAccess {
    pub actor: Actor,
    pub session: Arc<LiveSession>,
    /// The session's caps, with the time cap of its runs.
    pub limits: Limits,
    pub(super) environment: Name,
    /// It has the session's secrets and their mask.
    pub(super) job: Job,
    pub(super) catalog: Arc<Catalog>,
    pub(super) dispatcher: Arc<Dispatcher>,
    pub(super) about: EventContext,
    pub(super) no_updates: Updates,
}

impl LiveAccess {
    pub(super) fn guards(&self) -> Guards<'_> {
        Guards { dispatcher: &self.dispatcher, catalog: &self.catalog, about: &self.about, updates: &self.no_updates }
    }

    /// The fields of an event for `run_code`, so that the hooks that guard runs are asked about this too.
    pub(super) fn as_run_code(&self, mut parameters: Value) -> Value {
        parameters["environment"] = json!(self.environment);
        parameters["inputs"] = json!([]);
        json!({"tool_name": RUN_CODE, "parameters": self.job.mask.value(parameters)})
    }

    /// Takes a masked text past the hooks that are offered results, and returns what they let through.
    pub(super) async fn pass_result(&self, call: &Value, is_shell: bool, text: String) -> Result<String, Problem> {
        let with_result = |text: &str| {
            let mut fields = call.clone();
            fields["result"] =
                json!({"status": "succeeded", "exit_code": 0, "stdout": text, "stderr": "", "value": null});
            fields["metadata"] = json!({"tokens": 0, "duration_ms": 0});
            fields
        };
        let decision = allowed(self.guards().filter(is_shell, || with_result(&text)).await)?;
        let text = match decision.updated_tool_output {
            Some(result) => NewResult::of(self.job.mask.value(result)).text("stdout").unwrap_or_default(),
            None => text,
        };
        self.guards().notify(is_shell, || with_result(&text)).await;
        Ok(text)
    }
}

pub(super) fn allowed(decision: Decision) -> Result<Decision, Problem> {
    match decision.goes_on {
        true => Ok(decision),
        false => Err(denied(format!("a hook has denied it: {}", decision.stop_reason.unwrap_or_default()))),
    }
}

pub(super) fn denied(message: impl Into<String>) -> Problem {
    Problem::new(Code::Forbidden, message, "Do not try the same again.")
}
