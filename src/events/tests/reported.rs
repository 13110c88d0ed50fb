//! Events that callers report: who may send them, and how many may wait.

use serde_json::Map;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::auth::Actor;
use crate::model::{Decision, Problem};
use crate::testing::*;
use crate::updates::Updates;

/// A guard that keeps its home, so that its calls go one at a time.
async fn slow_guard() -> (TestService, Actor) {
    let guard = hook("guard", "PreToolUse", r#"wait("decide")"#, json!({}));
    let hotbed = TestService::with_definitions(&(guard + &agent("flood", json!({})))).await;
    let agent = hotbed.agent("flood").await;
    (hotbed, agent)
}

fn spawn_fire(
    hotbed: &TestService,
    actor: &Actor,
    bytes: usize,
    cancel: &CancellationToken,
) -> JoinHandle<Result<Decision, Problem>> {
    let reported = hotbed.events.reported.clone();
    let actor = actor.clone();
    let cancel = cancel.clone();
    let fields = Map::from_iter([("message".to_owned(), "x".repeat(bytes).into())]);
    tokio::spawn(
        async move { reported.fire(&actor, EventName::PreToolUse, fields, &Updates::default(), &cancel).await },
    )
}

#[tokio::test]
async fn an_agent_reports_only_as_itself() {
    let (hotbed, agent) = slow_guard().await;
    hotbed.world.open("decide");
    hotbed.fire_as(&agent, EventName::PreToolUse, json!({"agent_id": "other", "source": "hotbed"})).await.unwrap();
    let event = &hotbed.world.events()[0];
    assert_eq!([&event["agent_id"], &event["source"]], ["flood", "reported"]);
}

#[tokio::test]
async fn an_agent_cannot_pass_itself_off_as_the_clock() {
    let (hotbed, agent) = slow_guard().await;
    assert_refused(hotbed.fire_as(&agent, EventName::ScheduledRun, json!({})).await, Code::Forbidden, "admin");
}

#[tokio::test]
async fn one_senders_waiting_events_are_bounded_and_another_senders_are_not_refused() {
    let (hotbed, agent) = slow_guard().await;
    let present = CancellationToken::new();
    let _waiting = Vec::from_iter((0..256).map(|_| spawn_fire(&hotbed, &agent, 10, &present)));
    until("the first is called", async || hotbed.world.events().len() == 1).await;
    assert_refused(
        hotbed.fire_as(&agent, EventName::PreToolUse, json!({})).await,
        Code::QueueFull,
        "waiting for hooks",
    );

    let gone = CancellationToken::new();
    gone.cancel();
    let of_another = spawn_fire(&hotbed, &hotbed.operator(), 10, &gone).await.unwrap();
    assert_eq!(of_another.unwrap_err().code, Code::ServiceStopping);
}

#[tokio::test]
async fn a_large_event_counts_by_its_size() {
    let (hotbed, agent) = slow_guard().await;
    let present = CancellationToken::new();
    let _small = Vec::from_iter((0..250).map(|_| spawn_fire(&hotbed, &agent, 10, &present)));
    until("the first is called", async || hotbed.world.events().len() == 1).await;
    assert_refused(spawn_fire(&hotbed, &agent, 2 << 20, &present).await.unwrap(), Code::QueueFull, "waiting for hooks");
}

#[tokio::test]
async fn events_whose_sender_has_left_are_dropped_from_the_line() {
    let (hotbed, agent) = slow_guard().await;
    let present = CancellationToken::new();
    let fired = [(); 5].map(|()| spawn_fire(&hotbed, &agent, 10, &present));
    until("the first is called", async || hotbed.world.events().len() == 1).await;
    present.cancel();
    hotbed.world.open("decide");
    futures_util::future::join_all(fired).await;
    assert_eq!(hotbed.world.events().len(), 1);
}

#[tokio::test]
async fn a_real_run_does_not_wait_behind_a_line_of_reported_events() {
    let (hotbed, agent) = slow_guard().await;
    let present = CancellationToken::new();
    let fired = [(); 10].map(|()| spawn_fire(&hotbed, &agent, 10, &present));
    until("the first is called", async || hotbed.world.events().len() == 1).await;
    let run = hotbed.spawn_request(&hotbed.operator(), json!({"code": ""}), None);
    until("the run is admitted", async || hotbed.statuses().await.len() == 1).await;
    hotbed.world.open("decide");
    run.await.unwrap().unwrap();
    futures_util::future::join_all(fired).await;
    let position = hotbed.world.events().iter().position(|event| event["source"] == "hotbed");
    assert!(matches!(position, Some(1 | 2)), "{position:?}");
}
