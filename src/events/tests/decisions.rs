//! How the answers of an event's hooks become its decision.

use crate::model::{Decision, Permission};
use crate::testing::*;

fn answering(name: &str, event: &str, answer: Value, more: Value) -> String {
    hook(name, event, &format!("print({answer})"), more)
}

async fn decide(hooks: &[String], event: EventName) -> (TestService, Decision) {
    let hotbed = TestService::with_definitions(&hooks.concat()).await;
    let decision = hotbed.fire(event, json!({"tool_name": "Edit", "parameters": {"n": 0}})).await;
    (hotbed, decision)
}

#[tokio::test]
async fn hooks_go_by_their_order_and_each_sees_the_last_rewrite() {
    let rewrite =
        |name, n, order| answering(name, "PreToolUse", json!({"updatedInput": {"n": n}}), json!({"order": order}));
    let (hotbed, decision) = decide(&[rewrite("a", 2, 5), rewrite("b", 1, -5)], EventName::PreToolUse).await;
    assert_eq!(Vec::from_iter(hotbed.world.events().iter().map(|event| event["parameters"]["n"].clone())), [0, 1]);
    assert_eq!(decision.updated_input, Some(json!({"n": 2})));
}

#[tokio::test]
async fn no_hook_is_called_after_a_denial() {
    let hooks =
        [hook("a", "PreToolUse", "eprint(\"no\")\nexit(2)", json!({})), hook("b", "PreToolUse", "pass", json!({}))];
    let (hotbed, decision) = decide(&hooks, EventName::PreToolUse).await;
    assert_eq!(
        (decision.goes_on, decision.stop_reason.as_deref(), hotbed.world.events().len()),
        (false, Some("no"), 1)
    );
}

#[tokio::test]
async fn asking_outweighs_allowing() {
    let say = |name, permission| answering(name, "PreToolUse", json!({"permissionDecision": permission}), json!({}));
    let (_, decision) = decide(&[say("a", "ask"), say("b", "allow")], EventName::PreToolUse).await;
    assert_eq!(decision.permission_decision, Some(Permission::Ask));
}

#[tokio::test]
async fn a_hook_is_called_only_for_its_tools_and_its_agents() {
    let deny = |name, more| hook(name, "PreToolUse", "exit(2)", more);
    let hooks = [deny("a", json!({"matcher": "^Bash$"})), deny("b", json!({"agents": ["x"]})), agent("x", json!({}))];
    assert!(decide(&hooks, EventName::PreToolUse).await.1.goes_on);
}

#[tokio::test]
async fn a_guard_that_breaks_in_any_way_denies() {
    for script in ["exit(1)", "crash()", r#"print("{'continue': True}")"#, r#"ended({"breach": "memory"})"#] {
        let (_, decision) = decide(&[hook("guard", "PreToolUse", script, json!({}))], EventName::PreToolUse).await;
        assert_mentions(&decision.stop_reason, "did not work");
    }
}

#[tokio::test]
async fn a_broken_guard_allows_if_it_opts_out() {
    let guard = hook("guard", "PreToolUse", "exit(1)", json!({"on_error": "allow"}));
    assert!(decide(&[guard], EventName::PreToolUse).await.1.goes_on);
}

#[tokio::test]
async fn a_broken_hook_that_only_watches_stops_nothing() {
    assert!(decide(&[hook("log", "PostToolUse", "exit(1)", json!({}))], EventName::PostToolUse).await.1.goes_on);
}

#[tokio::test]
async fn a_guard_that_takes_too_long_denies() {
    let hotbed =
        TestService::with_definitions(&hook("guard", "PreToolUse", r#"wait("never")"#, json!({"timeout": "1m"}))).await;
    let pass_time = async {
        until("it is called", async || hotbed.world.events().len() == 1).await;
        hotbed.advance(MINUTE).await;
    };
    let (decision, ()) = tokio::join!(hotbed.fire(EventName::PreToolUse, json!({})), pass_time);
    assert_mentions(&decision.stop_reason, "timed out after 1m");
}

#[tokio::test]
async fn an_async_hook_is_called_and_cannot_deny() {
    let (hotbed, decision) =
        decide(&[hook("late", "PreToolUse", "exit(2)", json!({"async": true}))], EventName::PreToolUse).await;
    assert!(decision.goes_on);
    assert_eq!(hotbed.call_statuses(Kind::Hook, "late").await, [CallStatus::Failed]);
}

#[tokio::test]
async fn custom_instructions_are_joined_and_count_only_before_a_compaction() {
    let instruct = |name, event| answering(name, event, json!({"customInstructions": name}), json!({}));
    let hooks = [instruct("one", "PreCompact"), instruct("two", "PreCompact"), instruct("late", "PostCompact")];
    let (hotbed, decision) = decide(&hooks, EventName::PreCompact).await;
    assert_eq!(decision.custom_instructions.as_deref(), Some("one\ntwo"));
    assert_eq!(hotbed.fire(EventName::PostCompact, json!({})).await.custom_instructions, None);
}

#[tokio::test]
async fn what_a_later_hook_withholds_is_not_in_an_earlier_hooks_record() {
    let hooks =
        [hook("a", "PostToolUse", r#"print("private")"#, json!({})), hook("b", "PostToolUse", "exit(2)", json!({}))];
    let (hotbed, _) = decide(&hooks, EventName::PostToolUse).await;
    assert_eq!(
        (hotbed.count_rows("calls").await, hotbed.count_rows("calls WHERE record LIKE '%private%'").await),
        (2, 0)
    );
}

#[tokio::test]
async fn a_goal_completes_once_however_often_it_is_met() {
    let definitions = answering("check", "GoalCheck", json!({"met": true}), json!({}))
        + &action("cheer", "goal_complete", "", json!({}));
    let hotbed = TestService::with_definitions(&definitions).await;
    for _ in 0..2 {
        assert_eq!(hotbed.fire(EventName::GoalCheck, json!({"goal": "report"})).await.met, Some(true));
    }
    assert_eq!(hotbed.call_statuses(Kind::Action, "cheer").await, [CallStatus::Succeeded]);
}
