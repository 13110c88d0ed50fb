//! Interprets the result of each hook's call, and merges the answers into the decision on the event.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::answer::{Answer, Verdict};
use super::handler::LoadedHandler;
use super::language::language;
use crate::model::{Call, CallStatus, Decision, Event, EventName, HookDecision, HookEffect, Language, Permission};

const DENIAL_EXIT_CODE: u8 = 2;
const RECORDED_BYTES: usize = 16 << 10;
const MAX_REASON_CHARACTERS: usize = 2000;

/// Sets the final status of a call that has ended, and returns the hook's answer if it gave a valid one. Long output is
/// cut down to its start and end for the record.
pub fn judge(handler: &LoadedHandler, call: &mut Call) -> Option<Answer> {
    let has_exited = call.status == CallStatus::Failed && call.exit_code == Some(DENIAL_EXIT_CODE);
    let mut answer = match call.status {
        _ if !handler.definition.is_blocking() => None,
        CallStatus::Succeeded => {
            Answer::read(&call.stdout, call.event).map_err(|fault| call.end(CallStatus::Failed, fault)).ok()
        }
        _ if has_exited => Some(Answer::denying(&call.stderr)),
        _ => None,
    };
    // If the hook printed an objection, stderr is not searched for errors. It may quote the agent's own text, which
    // could otherwise turn the objection into an error, and `on_error` may allow those.
    if answer.as_ref().is_some_and(|answer| has_exited || !answer.objects())
        && let Some(error) = shell_error(handler, call)
    {
        call.end(CallStatus::Failed, format!("one of its commands could not run: {error}"));
        answer = None;
    }
    if let Some(answer) = answer.as_ref().filter(|answer| answer.stops()) {
        let unexplained = || format!("Denied by {}.", handler.id);
        call.end(CallStatus::Denied, answer.why().map_or_else(unexplained, str::to_owned));
    }
    call.reason = call.reason.take().map(|reason| format!("{reason:.MAX_REASON_CHARACTERS$}"));
    for printed in [&mut call.stdout, &mut call.stderr] {
        *printed = crate::text::without_middle(printed, RECORDED_BYTES);
    }
    answer
}

/// Searches a Bash hook's stderr for signs that one of its commands could not run. Bash carries on after a missing
/// script, and many programs exit with 2 when they cannot open a file. The first would look like an approval, and the
/// second like a denial.
fn shell_error(handler: &LoadedHandler, call: &Call) -> Option<String> {
    static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        let did_not_run = [
            r"\S+: (line )?\d+: .*: (command )?not found",
            r"\S+: line \d+: \S+\.(sh|bash|py|[cm]?js|pl|rb): (No such file|Permission denied|cannot execute).*",
            r"(\S*/)?(ba|da)?sh: (\d+: (cannot|Can't) open .*|\S+: No such file.*)",
            r"(\S*/)?python[\d.]*: (can't open file|No module named) .*",
            r"Error: Cannot find module .*",
            r"Can't open perl script .*",
            r"jq: (\d+ compile errors?|Could not open .*)",
        ];
        let failed = r"\S+: .*(No such file|Permission denied|cannot open|[Ss]yntax error).*|(jq|grep|awk|sed): .*";
        [&*did_not_run.join("|"), failed].map(|pattern| Regex::new(&format!("(?m)^({pattern})$")).expect("valid"))
    });
    let [did_not_run, failed] = &*PATTERNS;
    if language(&handler.definition) != Some(Language::Bash) {
        return None;
    }
    let last_line = call.stderr.lines().last().filter(|_| call.exit_code == Some(DENIAL_EXIT_CODE));
    let found = did_not_run.find(&call.stderr).or_else(|| failed.find(last_line?));
    found.map(|line| line.as_str().to_owned())
}

/// Merges one hook's answer into the decision. A rewrite is also applied to `event`, so that the next hook sees it.
pub fn take_answer(
    decision: &mut Decision,
    event: &mut Event,
    handler: &LoadedHandler,
    call: &Call,
    answer: Option<Answer>,
) {
    let reason = call.reason.clone().unwrap_or_default();
    let effect = match &answer {
        // Exit code 2 denies even if the call was recorded as an error.
        None if handler.denies_on_error() || call.exit_code == Some(DENIAL_EXIT_CODE) => HookEffect::Denied,
        None => HookEffect::Failed,
        Some(answer) if answer.stops() => HookEffect::Denied,
        Some(answer) if answer.permission_decision == Some(Permission::Ask) => HookEffect::Asked,
        Some(answer) if answer.updated_input.is_some() || answer.updated_tool_output.is_some() => HookEffect::Rewrote,
        Some(_) => HookEffect::Allowed,
    };
    decision.by_hook.push(HookDecision { hook: handler.id.name.clone(), event: event.name, effect });
    let Some(answer) = answer else {
        if effect == HookEffect::Denied {
            // The caller sees this reason. The hook's output is left out, because it may quote the withheld result.
            let cause = if event.name.offers_result() { call.bare_reason() } else { &reason };
            decision.is_from_error = true;
            stop(decision, event.name, format!("Denied, since {} did not work: {cause}", handler.id));
        }
        return;
    };
    append(&mut decision.additional_context, &answer.additional_context);
    if answer.stops() {
        return stop(decision, event.name, reason);
    }
    append(&mut decision.custom_instructions, &answer.custom_instructions);
    let outweighs = answer.permission_decision > decision.permission_decision;
    if outweighs || (answer.met.is_some() && decision.met != Some(false)) {
        decision.reason = answer.why().map(str::to_owned);
        decision.met = answer.met;
    }
    decision.permission_decision = decision.permission_decision.max(answer.permission_decision);
    let mut new_result = answer.updated_tool_output;
    if let Some(Value::Object(result)) = new_result.as_mut().filter(|_| !handler.definition.reads_output) {
        // The hook was not given stdout and stderr, so its rewritten result keeps the original ones by default.
        for key in ["stdout", "stderr"] {
            if let Some(printed) = event.fields["result"].get(key) {
                result.entry(key).or_insert_with(|| printed.clone());
            }
        }
    }
    let payload = answer.payload.filter(|_| answer.verdict != Some(Verdict::Pass));
    for (field, new, kept) in [
        ("parameters", answer.updated_input.map(Value::from), &mut decision.updated_input),
        ("result", new_result, &mut decision.updated_tool_output),
        ("payload", payload.map(Value::from), &mut decision.payload),
    ] {
        if let Some(new) = new {
            event.fields[field] = kept.insert(new).clone();
        }
    }
    if let Some(message) = answer.message {
        event.fields["message"] = decision.message.insert(message).clone().into();
    }
}

fn stop(decision: &mut Decision, event: EventName, reason: String) {
    if event == EventName::GoalCheck {
        decision.met = Some(false);
        decision.reason = Some(reason.clone());
    }
    decision.permission_decision = event.is_deciding().then_some(Permission::Deny);
    decision.goes_on = false;
    decision.stop_reason = Some(reason);
}

fn append(all: &mut Option<String>, more: &Option<String>) {
    if let Some(more) = more.as_ref().filter(|more| !more.is_empty()) {
        *all = Some(all.take().map_or_else(|| more.clone(), |earlier| format!("{earlier}\n{more}")));
    }
}
