//! The events that hotbed raises around its own runs and sessions, and what their decisions do.

use std::sync::Arc;

use serde_json::{Value, json};

use super::plan::Plan;
use super::{Actor, Service};
use crate::model::{Circumstances, Decision, Event, EventName, Permission, Problem, Run, RunSummary, Status};
use crate::updates::Updates;

pub fn circumstances(run: &RunSummary, depth: u8) -> Circumstances {
    let user = run.user_id.as_ref().map(ToString::to_string);
    Circumstances {
        session: Some(run.chat.clone()),
        tool_call: Some(run.id.clone()),
        agent: run.agent.clone(),
        user,
        depth,
    }
}

impl Plan {
    /// Whether a hook may yet change its output, which must then not be streamed.
    pub fn may_be_filtered(&self) -> bool {
        let run = &self.run.summary;
        self.depth.is_some()
            && self.catalog.listeners(EventName::PostToolUse).iter().any(|hook| {
                hook.handler.is_consulted()
                    && hook.handler.reads_output
                    && hook.is_for_agent(run.agent.as_deref())
                    && hook.is_for_subject(run.tool_name())
            })
    }

    fn call_fields(&self) -> Value {
        let (summary, job) = (&self.run.summary, &self.job);
        let parameters = match summary.snippet {
            Some(_) => self.parameters.clone().into(),
            None => {
                let inputs: Vec<_> = job.inputs.iter().map(|input| &input.name).collect();
                json!({"code": job.code, "environment": summary.environment, "inputs": inputs})
            }
        };
        json!({"tool_name": summary.tool_name(), "parameters": job.mask.value(parameters)})
    }

    fn result_fields(&self) -> Value {
        let (run, mut fields) = (&self.run, self.call_fields());
        fields["result"] = json!({
            "status": run.summary.status, "exit_code": run.summary.exit_code, "stdout": run.stdout, "stderr": run.stderr,
            "truncated": run.truncated, "value": run.value, "hint": run.hint, "outputs": run.outputs,
        });
        fields["metadata"] = json!({"tokens": 0, "duration_ms": run.summary.duration_ms});
        fields
    }
}

impl Service {
    /// Leaves the plan rewritten, or its run denied.
    pub(super) async fn before_run(self: &Arc<Self>, actor: &Actor, plan: &mut Plan, updates: &Updates) {
        let about = circumstances(&plan.run.summary, actor.instigation.depth);
        match self.seek_leave(actor, plan, &about, updates).await {
            Ok(()) => {
                plan.depth = Some(actor.instigation.depth);
                self.raise(&plan.catalog, EventName::BeforeCall, &about, || plan.call_fields()).await;
            }
            Err(reason) => deny(&mut plan.run, reason, "The code did not run. Do not try the same again."),
        }
    }

    async fn seek_leave(
        self: &Arc<Self>,
        actor: &Actor,
        plan: &mut Plan,
        about: &Circumstances,
        updates: &Updates,
    ) -> Result<(), String> {
        if let Some(seat) = &plan.seat {
            let start = async {
                let about = Circumstances { tool_call: None, ..about.clone() };
                let decision =
                    self.consult_on(&plan.catalog, EventName::SessionStart, &about, || json!({}), updates).await;
                heed(&mut plan.run, &decision)?;
                self.raise(&plan.catalog, EventName::Start, &about, || json!({})).await;
                Ok::<_, String>(about)
            };
            seat.started.get_or_try_init(|| start).await?;
        }
        let decision =
            self.consult_on(&plan.catalog, EventName::PreToolUse, about, || plan.call_fields(), updates).await;
        heed(&mut plan.run, &decision)?;
        if decision.permission_decision == Some(Permission::Ask) {
            let why = decision.reason.unwrap_or_default();
            return Err(format!("A hook asks for a person's approval, and hotbed has nobody to ask. {why}")
                .trim()
                .to_owned());
        }
        let Some(Value::Object(input)) = decision.updated_input else { return Ok(()) };
        let refused =
            |problem: Problem| format!("A hook's `updatedInput` was refused: {}. {}", problem.message, problem.hint);
        self.replan(actor, plan, input).await.map_err(refused)
    }

    /// Before the result is stored, so that nobody can read what a hook takes out.
    pub(super) async fn filter_result(self: &Arc<Self>, plan: &mut Plan, updates: &Updates) -> Result<(), Problem> {
        let Some(about) = plan.depth.map(|depth| circumstances(&plan.run.summary, depth)) else { return Ok(()) };
        if !plan.catalog.listeners(EventName::PostToolUse).iter().any(|hook| hook.handler.is_consulted()) {
            return Ok(());
        }
        let mut event = Event::own(EventName::PostToolUse, &about, plan.result_fields());
        let decision = Box::pin(self.decide(&plan.catalog, &mut event, updates)).await;
        let run = &mut plan.run;
        if let Err(reason) = heed(run, &decision) {
            replace_result(run, Value::Null);
            (run.outputs, run.skipped, run.truncated) = Default::default();
            deny(run, reason, "The code has run, and a hook withheld its result.");
            self.store.remove_pack(&run.summary.id).await?;
        } else if let Some(result) = decision.updated_tool_output {
            replace_result(run, plan.job.mask.value(result));
        }
        Ok(())
    }

    pub(super) async fn after_run(self: &Arc<Self>, plan: &Plan) {
        if let Some(about) = plan.depth.map(|depth| circumstances(&plan.run.summary, depth)) {
            let Run { summary, reason, stderr, .. } = &plan.run;
            // Async hooks are told only now, so that they get the result as it has been stored.
            if plan.catalog.listeners(EventName::PostToolUse).iter().any(|hook| !hook.handler.is_consulted()) {
                self.notify(&plan.catalog, &Event::own(EventName::PostToolUse, &about, plan.result_fields())).await;
            }
            self.raise(&plan.catalog, EventName::AfterCall, &about, || plan.result_fields()).await;
            if summary.status.is_failure() {
                let message = || reason.as_deref().or(stderr.lines().last()).unwrap_or("The code failed.");
                let fields = || json!({"tool_name": summary.tool_name(), "message": message()});
                self.raise(&plan.catalog, EventName::Error, &about, fields).await;
            }
        }
        self.tell_of_ended_sessions().await;
    }

    pub(super) async fn tell_of_ended_sessions(self: &Arc<Self>) {
        for (key, about) in self.sessions.take_ended() {
            let Ok(catalog) = self.catalog(&key.workspace).await else { continue };
            if [EventName::SessionEnd, EventName::End].iter().any(|&name| !catalog.listeners(name).is_empty()) {
                let fields = json!({"message": self.store.session_ending(&key).await.unwrap_or_default()});
                self.raise(&catalog, EventName::SessionEnd, &about, || fields.clone()).await;
                self.raise(&catalog, EventName::End, &about, || fields).await;
            }
        }
    }

    /// For an event whose decision nothing waits for.
    pub(super) async fn raise(
        self: &Arc<Self>,
        catalog: &super::Catalog,
        name: EventName,
        about: &Circumstances,
        fields: impl FnOnce() -> Value,
    ) {
        self.consult_on(catalog, name, about, fields, &Updates::default()).await;
    }

    /// With no listener, the event is not even made.
    async fn consult_on(
        self: &Arc<Self>,
        catalog: &super::Catalog,
        name: EventName,
        about: &Circumstances,
        fields: impl FnOnce() -> Value,
        updates: &Updates,
    ) -> Decision {
        if catalog.listeners(name).is_empty() {
            return Decision::unopposed();
        }
        let mut event = Event::own(name, about, fields());
        let decision = Box::pin(self.decide(catalog, &mut event, updates)).await;
        self.notify(catalog, &event).await;
        decision
    }
}

/// Fails with the reason to stop.
fn heed(run: &mut Run, decision: &Decision) -> Result<(), String> {
    let context: Vec<_> = run.additional_context.iter().chain(&decision.additional_context).cloned().collect();
    run.additional_context = (!context.is_empty()).then(|| context.join("\n"));
    if decision.goes_on { Ok(()) } else { Err(decision.stop_reason.clone().unwrap_or_default()) }
}

fn deny(run: &mut Run, reason: String, hint: &str) {
    (run.summary.status, run.reason, run.hint) = (Status::Denied, Some(reason), Some(hint.to_owned()));
}

/// What the new result leaves out is gone. Text stands for stdout, and anything else of another shape for the value.
fn replace_result(run: &mut Run, result: Value) {
    let mut result = match result {
        Value::String(_) => json!({"stdout": result}),
        _ if ["stdout", "stderr", "value"].iter().any(|key| result.get(key).is_some()) => result,
        _ => json!({"value": result}),
    };
    let text = |key: &str| match &result[key] {
        Value::Null => None,
        other => Some(other.as_str().map_or_else(|| other.to_string(), str::to_owned)),
    };
    (run.stdout, run.stderr, run.hint) =
        (text("stdout").unwrap_or_default(), text("stderr").unwrap_or_default(), text("hint"));
    run.value = result["value"].take();
    run.value_is_repr &= run.value.is_string();
}
