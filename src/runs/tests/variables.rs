//! Who may give a run variables and stdin, and who sees them.

use crate::model::Code;
use crate::testing::*;

#[tokio::test]
async fn a_snippet_takes_neither_variables_nor_stdin() {
    let hotbed = TestService::with_definitions("{kind: Snippet, name: s, mode: script, code: 'print(1)'}").await;
    for request in [json!({"snippet": "s", "variables": {"PYTHONPATH": "."}}), json!({"snippet": "s", "stdin": ""})] {
        assert_refused(hotbed.request(request).await, Code::InvalidInput, "neither stdin nor variables");
    }
}

#[tokio::test]
async fn a_variable_that_no_process_could_hold_is_refused() {
    let hotbed = TestService::new().await;
    let many: serde_json::Map<_, _> = (0..9).map(|number| (format!("V{number}"), json!("x".repeat(60_000)))).collect();
    for (variables, part) in
        [(json!({"A": "\0"}), "NUL"), (json!({"A": "x".repeat(70_000)}), "64"), (many.into(), "in all")]
    {
        assert_refused(hotbed.request(json!({"code": "", "variables": variables})).await, Code::InvalidInput, part);
    }
}

#[tokio::test]
async fn a_runs_variable_does_not_override_a_secret() {
    let hotbed = TestService::new().await;
    hotbed.set_secret("KEY", "a-long-secret-value").await;
    hotbed.apply("{kind: Environment, name: default, secrets: [KEY]}").await;
    let run = hotbed.request(json!({"code": r#"print_variable("KEY")"#, "variables": {"KEY": "own"}})).await.unwrap();
    assert!(run.stdout.contains("KEY") && !run.stdout.contains("own"), "{}", run.stdout);
}

#[tokio::test]
async fn a_guard_sees_variables_and_stdin_and_can_rewrite_them() {
    let answer = json!({"updatedInput": {"variables": {"A": "rewritten"}}});
    let hotbed =
        TestService::with_definitions(&hook("guard", "PreToolUse", &format!("print({answer})"), json!({}))).await;
    let request = json!({"code": r#"print_variable("A")"#, "variables": {"A": "sent"}, "stdin": "typed"});
    assert_eq!(hotbed.request(request).await.unwrap().stdout.trim(), "rewritten");
    let seen = &hotbed.world.events()[0]["parameters"];
    assert_eq!([&seen["variables"]["A"], &seen["stdin"]], ["sent", "typed"]);
}
