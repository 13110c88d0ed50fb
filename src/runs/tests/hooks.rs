//! What hooks do to a run, and which events a run raises.

use crate::model::Problem;
use crate::testing::*;

async fn answering(event: &str, answer: Value) -> TestService {
    TestService::with_definitions(&hook("guard", event, &format!("print({answer})"), json!({}))).await
}

/// With a handler on each event around a run.
async fn listening() -> TestService {
    let hooks = ["PreToolUse", "PostToolUse"].map(|event| hook(event, event, "pass", json!({})));
    let actions = ["before_call", "after_call", "error"].map(|event| action(event, event, "", json!({})));
    TestService::with_definitions(&(hooks.concat() + &actions.concat())).await
}

/// Sorted, since actions are called side by side.
async fn events_raised(hotbed: &TestService) -> Vec<String> {
    hotbed.settle().await;
    let mut names =
        Vec::from_iter(hotbed.world.events().iter().map(|event| event["event"].as_str().unwrap().to_owned()));
    names.sort();
    names
}

#[tokio::test]
async fn a_denied_run_is_recorded_and_its_code_never_begins() {
    let hotbed = answering("PreToolUse", json!({"continue": false, "stopReason": "not today"})).await;
    assert_mentions(&hotbed.run("").await.reason, "not today");
    assert_eq!((hotbed.statuses().await, hotbed.world.runs().len()), (vec![Status::Denied], 0));
}

#[tokio::test]
async fn asking_for_approval_denies_a_run() {
    let hotbed = answering("PreToolUse", json!({"permissionDecision": "ask"})).await;
    assert_mentions(&hotbed.run("").await.reason, "nobody to ask");
}

#[tokio::test]
async fn rewritten_code_is_what_runs_and_what_is_stored() {
    let hotbed = answering("PreToolUse", json!({"updatedInput": {"code": "value(2)"}})).await;
    let run = hotbed.run("value(1)").await;
    let (_, code) = hotbed.runs.records.find_with_code(&hotbed.operator(), &run.summary.id).await.unwrap();
    assert_eq!((run.value, &*code), (json!(2), "value(2)"));
}

#[tokio::test]
async fn code_is_not_stored_until_the_hooks_have_let_it_through() {
    let hotbed = TestService::with_definitions(&hook("guard", "PreToolUse", r#"wait("decide")"#, json!({}))).await;
    let _run = hotbed.spawn_request(&hotbed.operator(), json!({"code": "# private"}), None);
    until("the hook is called", async || hotbed.world.events().len() == 1).await;
    assert_eq!(hotbed.count_rows("runs WHERE code = ''").await, 1);
}

#[tokio::test]
async fn a_run_that_a_hook_moves_is_listed_under_its_new_environment() {
    let hotbed = answering("PreToolUse", json!({"updatedInput": {"environment": "other"}})).await;
    hotbed.apply(&environment("other", json!({}))).await;
    hotbed.run("").await;
    assert_eq!(hotbed.count_rows("runs WHERE environment = 'other'").await, 1);
}

#[tokio::test]
async fn a_rewrite_has_no_more_rights_than_the_caller() {
    let hotbed = answering("PreToolUse", json!({"updatedInput": {"environment": "vault"}})).await;
    hotbed.apply(&(environment("vault", json!({})) + &agent("a", json!({})))).await;
    let run = hotbed.request_as(&hotbed.agent("a").await, json!({"code": ""})).await.unwrap();
    assert_eq!(run.summary.status, Status::Denied);
    assert_mentions(&run.reason, "`vault`");
}

#[tokio::test]
async fn a_filtered_result_replaces_the_whole_of_the_real_one() {
    let hotbed = answering("PostToolUse", json!({"updatedToolOutput": "clean"})).await;
    // The code's first line is the record's headline.
    let run = hotbed.run("print(\"first\")\nprint(\"dirty\")\neprint(\"dirty\")\nvalue(\"dirty\")").await;
    assert_eq!((&*run.stdout, &*run.stderr, run.value), ("clean", "", Value::Null));
    assert_eq!(hotbed.count_rows("runs WHERE record LIKE '%dirty%'").await, 0);
}

#[tokio::test]
async fn a_withheld_result_takes_its_files_with_it() {
    let hotbed = answering("PostToolUse", json!({"continue": false})).await;
    let run = hotbed.run("write(\"a\", 5)").await;
    assert!(run.summary.status == Status::Denied && run.outputs.is_empty());
    assert!(!hotbed.state_folder().path().join("outputs").join(&*run.summary.id).exists());
}

#[tokio::test]
async fn a_run_that_succeeds_raises_no_error() {
    let hotbed = listening().await;
    hotbed.run("").await;
    assert_eq!(events_raised(&hotbed).await, ["after_call", "before_call", "post_tool_use", "pre_tool_use"]);
}

#[tokio::test]
async fn a_run_that_is_refused_after_its_hooks_gets_its_closing_events() {
    let hotbed = listening().await;
    let filter = hook("withhold", "PostToolUse", "exit(2)", json!({}));
    hotbed.apply(&(environment("broken", json!({})) + &filter)).await;
    // This run has the hooks' own image built, so that only the image of `broken` is missing.
    hotbed.run("").await;
    let earlier = events_raised(&hotbed).await.len();
    *hotbed.world.build_failure.lock().unwrap() = Some(Problem::new(Code::BuildFailed, "no such package", "Fix it."));

    assert_refused(hotbed.request(json!({"code": "", "environment": "broken"})).await, Code::BuildFailed, "package");
    hotbed.settle().await;
    let events = hotbed.world.events().split_off(earlier);
    for closing in ["post_tool_use", "after_call"] {
        let event = events.iter().find(|event| event["event"] == closing).expect(closing);
        assert_eq!(event["result"]["status"], "lost");
    }
    assert!(events.iter().any(|event| event["event"] == "error"));
    assert_eq!(hotbed.statuses().await, [Status::Denied]);
}

#[tokio::test]
async fn only_the_first_refusal_in_a_row_raises_rate_limit() {
    let definitions = agent("a", json!({"rate_limit": "1/hour"})) + &action("limited", "rate_limit", "", json!({}));
    let hotbed = TestService::with_definitions(&definitions).await;
    let agent = hotbed.agent("a").await;
    for _ in 0..4 {
        let _ = hotbed.request_as(&agent, json!({"code": ""})).await;
    }
    assert_eq!(events_raised(&hotbed).await, ["rate_limit"]);
}

#[tokio::test]
async fn hooks_see_displays_and_the_exception_which_go_with_a_replaced_result() {
    let display = json!({"type": "text", "text": "dirty"});
    let exception = json!({"type": "E", "message": "dirty", "traceback": ""});
    let script = format!("ended({})", json!({"displays": [display.to_string()], "exception": exception.to_string()}));
    for answer in [json!({"updatedToolOutput": {"stdout": "clean"}}), json!({"continue": false})] {
        let hotbed = answering("PostToolUse", answer).await;
        let run = hotbed.run(&script).await;
        assert!(run.displays.is_empty() && run.exception.is_none());
        let result = &hotbed.world.events()[0]["result"];
        assert_eq!([&result["displays"][0], &result["exception"]], [&display, &exception]);
    }
}
