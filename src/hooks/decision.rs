//! From each hook's outcome to the event's decision.

use serde_json::Value;

use super::Listener;
use super::answer::{Answer, Verdict};
use crate::model::{Call, CallStatus, Decision, Event, EventName, Permission};

const DENIAL_EXIT_CODE: u8 = 2;
const RECORDED_BYTES: usize = 16 << 10;
const MAX_REASON_CHARACTERS: usize = 2000;

/// Settles a call that has ended, and returns its answer if it worked. The record keeps the start and end of the output.
pub fn judge(listener: &Listener, call: &mut Call) -> Option<Answer> {
    let has_exited = call.status == CallStatus::Failed && call.exit_code == Some(DENIAL_EXIT_CODE);
    let answer = match call.status {
        _ if !listener.handler.is_consulted() => None,
        CallStatus::Succeeded => {
            Answer::read(&call.stdout, call.event).map_err(|fault| call.end(CallStatus::Failed, fault)).ok()
        }
        _ if has_exited => Some(Answer::denying(&call.stderr)),
        _ => None,
    };
    if let Some(answer) = answer.as_ref().filter(|answer| answer.stops()) {
        let unexplained = || format!("Denied by {}.", listener.id);
        call.end(CallStatus::Denied, answer.why().map_or_else(unexplained, str::to_owned));
    }
    call.reason = call.reason.take().map(|reason| format!("{reason:.MAX_REASON_CHARACTERS$}"));
    for printed in [&mut call.stdout, &mut call.stderr] {
        *printed = crate::text::without_middle(printed, RECORDED_BYTES);
    }
    answer
}

/// A rewrite goes into the event too, for the next hook to see.
pub fn take_answer(
    decision: &mut Decision,
    event: &mut Event,
    listener: &Listener,
    call: &Call,
    answer: Option<Answer>,
) {
    let reason = call.reason.clone().unwrap_or_default();
    let Some(answer) = answer else {
        if listener.handler.denies_on_error() {
            decision.is_from_error = true;
            stop(decision, event.name, format!("Denied, since {} did not work: {reason}", listener.id));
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
    let payload = answer.payload.filter(|_| answer.verdict != Some(Verdict::Pass));
    for (field, new, kept) in [
        ("parameters", answer.updated_input.map(Value::from), &mut decision.updated_input),
        ("result", answer.updated_tool_output, &mut decision.updated_tool_output),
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
        (decision.met, decision.reason) = (Some(false), Some(reason.clone()));
    }
    decision.permission_decision = event.is_deciding().then_some(Permission::Deny);
    (decision.goes_on, decision.stop_reason) = (false, Some(reason));
}

fn append(all: &mut Option<String>, more: &Option<String>) {
    if let Some(more) = more.as_ref().filter(|more| !more.is_empty()) {
        *all = Some(all.take().map_or_else(|| more.clone(), |earlier| format!("{earlier}\n{more}")));
    }
}
