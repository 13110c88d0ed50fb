//! What a session keeps, and how it ends.

use crate::testing::*;

pub(super) fn in_chat(chat: &str, more: Value) -> Value {
    let mut request = json!({"code": "", "chat": chat, "keep_state": true});
    request.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    request
}

pub(super) async fn close(hotbed: &TestService) {
    hotbed.runs.sessions.close(&hotbed.operator(), name("c"), None).await.unwrap();
}

#[tokio::test]
async fn a_session_keeps_one_sandbox_to_itself() {
    let hotbed = TestService::new().await;
    assert!(hotbed.run_in_session("").await.state_kept);
    hotbed.run("").await;
    assert_eq!(hotbed.run_in_session("").await.state_lost, None);
    assert_eq!(Vec::from_iter(hotbed.world.runs().iter().map(|run| run.sandbox)), [0, 1, 0]);
}

#[tokio::test]
async fn agents_in_one_chat_have_a_session_each() {
    let hotbed = TestService::with_definitions(&(agent("a", json!({})) + &agent("b", json!({})))).await;
    for agent in ["a", "b"] {
        hotbed.request_as(&hotbed.agent(agent).await, in_chat("c", json!({}))).await.unwrap();
    }
    assert_eq!((hotbed.runs.sessions.count(), hotbed.world.started_sandboxes()), (2, 2));
}

#[tokio::test]
async fn runs_that_come_at_once_take_turns_in_one_session() {
    let hotbed = TestService::new().await;
    let runs = [(); 8].map(|()| hotbed.spawn_request(&hotbed.operator(), in_chat("c", json!({})), None));
    for run in runs {
        assert!(run.await.unwrap().unwrap().state_kept);
    }
    assert_eq!(hotbed.world.started_sandboxes(), 1);
}

#[tokio::test]
async fn a_breach_loses_unsaved_state_and_only_the_next_run_is_told_why() {
    let hotbed = TestService::new().await;
    assert!(!hotbed.run_in_session(r#"ended({"breach": "memory"})"#).await.state_kept);
    assert_mentions(&hotbed.run_in_session("").await.state_lost, "memory_exceeded");
    assert_eq!(hotbed.run_in_session("").await.state_lost, None);
}

#[tokio::test]
async fn a_changed_secret_loses_the_state() {
    let hotbed = TestService::with_definitions("{kind: Environment, name: default, secrets: [KEY]}").await;
    hotbed.set_secret("KEY", "first-value").await;
    hotbed.run_in_session("").await;
    hotbed.set_secret("KEY", "second-value").await;
    assert_mentions(&hotbed.run_in_session("").await.state_lost, "secrets were changed");
}

#[tokio::test]
async fn a_session_keeps_its_terms_however_its_state_is_lost() {
    let hotbed = TestService::with_definitions(&environment("bare", json!({}))).await;
    hotbed.request(in_chat("c", json!({"code": "crash()", "environment": "bare", "memory": "128MB"}))).await.unwrap();
    let hotbed = hotbed.restart().await;
    assert_refused(hotbed.request(in_chat("c", json!({"environment": "default"}))).await, Code::Conflict, "in `bare`");
    let run = hotbed.run_in_session("").await;
    assert_eq!((&*run.summary.environment, run.limits.memory.0), ("bare", 128 << 20));
}

#[tokio::test]
async fn closing_a_session_frees_its_chat_of_the_terms() {
    let hotbed = TestService::with_definitions(&environment("bare", json!({}))).await;
    hotbed.request(in_chat("c", json!({"environment": "bare"}))).await.unwrap();
    close(&hotbed).await;
    assert_eq!(&*hotbed.run_in_session("").await.summary.environment, "default");
}

#[tokio::test]
async fn closing_a_session_cancels_its_live_run() {
    let hotbed = TestService::new().await;
    let run = hotbed.spawn_request(&hotbed.operator(), in_chat("c", json!({"code": "wait(\"never\")"})), None);
    until("it begins", async || hotbed.world.runs().len() == 1).await;
    close(&hotbed).await;
    assert_eq!(run.await.unwrap().unwrap().summary.status, Status::Cancelled);
}

#[tokio::test]
async fn a_session_starts_and_ends_once() {
    let hooks = ["SessionStart", "SessionEnd"].map(|event| hook(event, event, "pass", json!({})));
    let hotbed = TestService::with_definitions(&hooks.concat()).await;
    hotbed.run_in_session("").await;
    hotbed.run_in_session("").await;
    close(&hotbed).await;
    let events = hotbed.world.events();
    assert_eq!(Vec::from_iter(events.iter().map(|event| &event["event"])), ["session_start", "session_end"]);
    assert_eq!(events[1]["message"], "The session was closed.");
}

#[tokio::test]
async fn no_run_waits_for_another_workspaces_session_end_hook() {
    let hotbed = TestService::with_definitions(&hook("slow", "SessionEnd", r#"wait("never")"#, json!({}))).await;
    hotbed.run_in_session("").await;
    hotbed.world.kill_sandboxes();
    hotbed.runs.session_upkeep.save_and_end_all().await;
    hotbed.request(json!({"code": "", "workspace": "other"})).await.unwrap();
    assert_eq!(hotbed.world.events(), [] as [Value; 0]);
}

#[tokio::test]
async fn the_store_forgets_a_session_thirty_days_after_its_end() {
    let hotbed = TestService::new().await;
    hotbed.run_in_session("").await;
    close(&hotbed).await;
    for (days, rows) in [(29, 1), (2, 0)] {
        hotbed.advance(days * 24 * HOUR).await;
        hotbed.settle().await;
        assert_eq!(hotbed.count_rows("sessions").await, rows);
    }
}
