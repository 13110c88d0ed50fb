//! Scheduled actions, on a clock that the tests move.

use std::time::Duration;

use crate::testing::*;

/// Its next time is between one and two hours away, whenever the test runs.
fn daily(script: &str) -> String {
    let hour = (jiff::Timestamp::now().as_second() / 3600 + 2) % 24;
    action("daily", "scheduled_run", script, json!({"schedule": format!("0 {hour} * * *")}))
}

async fn calls_after(hotbed: &TestService, time: Duration) -> usize {
    hotbed.advance(time).await;
    hotbed.calls(Kind::Action, "daily").await.len()
}

#[tokio::test]
async fn each_time_is_served_once() {
    let hotbed = TestService::with_definitions(&daily("")).await;
    assert_eq!(calls_after(&hotbed, 50 * MINUTE).await, 0);
    assert_eq!(calls_after(&hotbed, 2 * HOUR).await, 1);
    assert_eq!(calls_after(&hotbed, HOUR).await, 1);
    assert_eq!(calls_after(&hotbed, 24 * HOUR).await, 2);
}

#[tokio::test]
async fn of_several_missed_times_only_the_last_is_made_up_for() {
    let hotbed = TestService::with_definitions(&daily("")).await;
    assert_eq!(calls_after(&hotbed, 75 * HOUR).await, 1);
    let time: jiff::Timestamp = hotbed.world.events()[0]["scheduled_at"].as_str().unwrap().parse().unwrap();
    assert!(time > hotbed.context.clock.now().0 - 24 * HOUR);
}

#[tokio::test]
async fn a_time_that_was_served_is_not_served_again_after_a_restart() {
    let hotbed = TestService::with_definitions(&daily("")).await;
    assert_eq!(calls_after(&hotbed, 3 * HOUR).await, 1);
    let hotbed = hotbed.restart().await;
    assert_eq!(calls_after(&hotbed, 3 * HOUR).await, 1);
    assert_eq!(calls_after(&hotbed, 24 * HOUR).await, 2);
}

#[tokio::test]
async fn a_deleted_action_leaves_no_schedule() {
    let hotbed = TestService::with_definitions(&daily("")).await;
    assert!(hotbed.lifecycle.has_schedules());
    hotbed.changes.delete_definition(&hotbed.operator(), Kind::Action, "daily").await.unwrap();
    assert!(!hotbed.lifecycle.has_schedules());
}

#[tokio::test]
async fn a_client_that_leaves_during_the_write_still_gets_its_schedule() {
    let hotbed = TestService::new().await;
    let operator = hotbed.operator();
    let mut apply = Box::pin(hotbed.changes.apply(&operator, hotbed.apply_request(&daily("")).unwrap()));
    until("the write begins", async || {
        futures_util::poll!(&mut apply).is_pending() && !hotbed.context.tasks.is_empty()
    })
    .await;
    drop(apply);
    hotbed.settle().await;
    assert_eq!(calls_after(&hotbed, 3 * HOUR).await, 1);
}
