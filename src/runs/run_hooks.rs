//! The events that hotbed raises around a run, and what the hooks' decisions do to it.

use std::sync::Arc;

use serde_json::{Value, json};

use super::guards::{Guards, NewResult, for_shell};
use super::plan::{Planner, RunPlan};
use crate::auth::Actor;
use crate::context::Context;
use crate::definitions::Catalog;
use crate::events::Dispatcher;
use crate::model::{Decision, EventContext, EventName, Problem, Run, Status};
use crate::updates::Updates;

pub struct RunHooks {
    pub context: Arc<Context>,
    pub dispatcher: Arc<Dispatcher>,
    pub planner: Arc<Planner>,
}

/// Whether a hook may still rewrite the run's code.
pub fn may_rewrite_input(plan: &RunPlan) -> bool {
    let has_blocking_hook = |event| plan.catalog.handlers(event).iter().any(|hook| hook.definition.is_blocking());
    has_blocking_hook(EventName::PreToolUse) || (plan.is_shell() && has_blocking_hook(EventName::BeforeShellExecution))
}

impl RunHooks {
    pub fn guards<'a>(&'a self, catalog: &'a Catalog, about: &'a EventContext, updates: &'a Updates) -> Guards<'a> {
        Guards { dispatcher: &self.dispatcher, catalog, about, updates }
    }

    /// Whether a hook may change what the run prints, which must then not be streamed.
    pub fn may_filter_output(&self, plan: &RunPlan, about: &EventContext) -> bool {
        self.guards(&plan.catalog, about, &Updates::default())
            .would_read_output(plan.run.summary.tool_name(), plan.is_shell())
    }

    /// Raises SessionStart if the run opens a session, then PreToolUse, and then `before_call`.
    ///
    /// If the run may go on, this returns the context for its closing events, and the plan may have been rewritten.
    /// Otherwise the run is left as `denied`.
    pub async fn run_pre_hooks(&self, actor: &Actor, plan: &mut RunPlan, updates: &Updates) -> Option<EventContext> {
        let about = EventContext::of_run(&plan.run.summary, actor.origin().depth);
        let allowed = async {
            self.start_session(plan, &about, updates).await?;
            self.check_input(actor, plan, &about, updates).await
        };
        if let Err(reason) = allowed.await {
            deny(&mut plan.run, reason, "The code did not run. Do not try the same again.");
            return None;
        }
        self.dispatcher.announce(&plan.catalog, EventName::BeforeCall, &about, || call_fields(plan)).await;
        Some(about)
    }

    /// Fails with the reason for the denial.
    async fn start_session(&self, plan: &mut RunPlan, about: &EventContext, updates: &Updates) -> Result<(), String> {
        let Some(session) = &plan.session else { return Ok(()) };
        let start = async || {
            let about = EventContext { tool_call: None, ..about.clone() };
            let decision =
                self.dispatcher.raise(&plan.catalog, EventName::SessionStart, &about, || json!({}), updates).await;
            apply_decision(&mut plan.run, &decision)?;
            self.dispatcher.announce(&plan.catalog, EventName::Start, &about, || json!({})).await;
            Ok(about)
        };
        session.started().get_or_try_init(start).await.map(drop)
    }

    /// Fails with the reason for the denial.
    async fn check_input(
        &self,
        actor: &Actor,
        plan: &mut RunPlan,
        about: &EventContext,
        updates: &Updates,
    ) -> Result<(), String> {
        let catalog = plan.catalog.clone();
        let guards = self.guards(&catalog, about, updates);
        if plan.process_options().is_some_and(|options| options.terminal.is_some())
            && let Some(hook) = guards.checker_of_commands()
        {
            plan.run.denied_by = Some(hook.id.name.clone());
            return Err("A hook must check each command, and it cannot see what is typed into a terminal.".to_owned());
        }
        let decision = guards.ask(EventName::PreToolUse, || call_fields(plan)).await;
        self.take_decision(actor, plan, decision).await?;
        if !plan.is_shell() {
            return Ok(());
        }
        let mut decision = guards.ask(EventName::BeforeShellExecution, || for_shell(call_fields(plan))).await;
        if let Some(Value::Object(input)) = &mut decision.updated_input
            && let Some(command) = input.remove("command")
        {
            input.insert("code".to_owned(), command);
        }
        self.take_decision(actor, plan, decision).await
    }

    async fn take_decision(&self, actor: &Actor, plan: &mut RunPlan, decision: Decision) -> Result<(), String> {
        apply_decision(&mut plan.run, &decision)?;
        let Some(Value::Object(input)) = decision.updated_input else { return Ok(()) };
        let rewritten = self.planner.rewrite(actor, plan, input).await;
        rewritten
            .map_err(|problem| format!("A hook's `updatedInput` was refused: {}. {}", problem.message, problem.hint))
    }

    /// Calls the blocking PostToolUse hooks. Do this before the result is stored, so that nobody can read what a hook
    /// takes out.
    pub async fn filter_result(
        &self,
        plan: &mut RunPlan,
        about: &EventContext,
        updates: &Updates,
    ) -> Result<(), Problem> {
        let decision = self.guards(&plan.catalog, about, updates).filter(plan.is_shell(), || result_fields(plan)).await;
        let run = &mut plan.run;
        if let Err(reason) = apply_decision(run, &decision) {
            replace_result(run, Value::Null);
            run.outputs.clear();
            run.skipped.clear();
            run.truncated = false;
            deny(run, reason, "The code has run, and a hook withheld its result.");
            self.context.store.remove_pack(&run.summary.id).await?;
        } else if let Some(result) = decision.updated_tool_output {
            replace_result(run, plan.job.mask.value(result));
        }
        Ok(())
    }

    /// Notifies the async PostToolUse hooks, `after_call` and `error`. They get the result as it has been stored.
    pub async fn announce_end(&self, plan: &RunPlan, about: &EventContext) {
        let catalog = &plan.catalog;
        self.guards(catalog, about, &Updates::default()).notify(plan.is_shell(), || result_fields(plan)).await;
        self.dispatcher.announce(catalog, EventName::AfterCall, about, || result_fields(plan)).await;
        let Run { summary, reason, stderr, .. } = &plan.run;
        if summary.status.is_failure() {
            let message = reason.as_deref().or(stderr.lines().last()).unwrap_or("The code failed.");
            let fields = || json!({"tool_name": summary.tool_name(), "message": message});
            self.dispatcher.announce(catalog, EventName::Error, about, fields).await;
        }
    }
}

pub fn call_fields(plan: &RunPlan) -> Value {
    let RunPlan { run, job, parameters, .. } = plan;
    let parameters = match run.summary.snippet {
        Some(_) => parameters.clone().into(),
        None => {
            let inputs: Vec<_> = job.inputs.iter().map(|input| &input.name).collect();
            let mut parameters = json!({"code": job.code, "environment": run.summary.environment, "inputs": inputs});
            if plan.is_shell() {
                parameters["language"] = json!(run.language);
            }
            if let Some(folder) = plan.process_options().and_then(|options| options.folder.as_ref()) {
                parameters["folder"] = json!(folder);
            }
            if let Some(stdin) = &job.extras.stdin {
                parameters["stdin"] = json!(stdin);
            }
            if !job.extras.variables.is_empty() {
                parameters["variables"] = json!(job.extras.variables);
            }
            parameters
        }
    };
    json!({"tool_name": run.summary.tool_name(), "parameters": job.mask.value(parameters)})
}

fn result_fields(plan: &RunPlan) -> Value {
    let run = &plan.run;
    let mut fields = call_fields(plan);
    fields["result"] = json!({
        "status": run.summary.status, "exit_code": run.summary.exit_code, "stdout": run.stdout, "stderr": run.stderr,
        "truncated": run.truncated, "value": run.value, "hint": run.hint, "outputs": run.outputs,
        "displays": run.displays, "exception": run.exception,
    });
    fields["metadata"] = json!({"tokens": 0, "duration_ms": run.summary.duration_ms});
    fields
}

/// Adds the hooks' context to the run. Fails with their reason if they stop it.
fn apply_decision(run: &mut Run, decision: &Decision) -> Result<(), String> {
    run.hooks.extend(decision.by_hook.iter().cloned());
    let context: Vec<_> = run.additional_context.iter().chain(&decision.additional_context).cloned().collect();
    run.additional_context = (!context.is_empty()).then(|| context.join("\n"));
    if decision.goes_on { Ok(()) } else { Err(decision.stop_reason.clone().unwrap_or_default()) }
}

fn deny(run: &mut Run, reason: String, hint: &str) {
    run.summary.status = Status::Denied;
    run.reason = Some(reason);
    run.hint = Some(hint.to_owned());
}

/// Whatever the new result leaves out is gone. So are the displays and the exception, of which a filter may know nothing.
fn replace_result(run: &mut Run, result: Value) {
    let result = NewResult::of(result);
    run.stdout = result.text("stdout").unwrap_or_default();
    run.stderr = result.text("stderr").unwrap_or_default();
    run.hint = result.text("hint");
    run.displays.clear();
    run.installed.clear();
    run.exception = None;
    run.value = result.into_value();
    run.value_is_repr &= run.value.is_string();
}
