//! How the service as a whole starts, idles and ends.

use std::time::Duration;

use tokio::net::UnixListener;

use crate::api::{self, Lifetime, Listeners};
use crate::model::Problem;
use crate::testing::*;

const IDLE_LIMIT: Duration = Duration::from_secs(600);

/// Serves as the CLI's background service does, lets its idle limit pass, and says whether it has stopped.
async fn stops_when_idle(hotbed: &TestService) -> bool {
    let state_folder = hotbed.state_folder();
    let listeners = Listeners { socket: UnixListener::bind(state_folder.socket()).unwrap(), tcp: None, tls: None };
    let lifetime = Lifetime::WhileUseful { idle_limit: IDLE_LIMIT, fingerprint: String::new() };
    let service = hotbed.service.clone();
    tokio::spawn(async move { api::serve(service, &state_folder, listeners, lifetime).await });
    tokio::task::yield_now().await;
    // In steps, so that the clean-up that is due each minute runs in between.
    for _ in 0..2 * IDLE_LIMIT.as_secs() / 10 {
        hotbed.advance(10 * SECOND).await;
        hotbed.settle().await;
    }
    hotbed.lifecycle.stopping().is_cancelled()
}

#[tokio::test]
async fn an_idle_background_service_stops() {
    assert!(stops_when_idle(&TestService::new().await).await);
}

#[tokio::test]
async fn a_schedule_keeps_a_background_service() {
    let yearly = action("yearly", "scheduled_run", "", json!({"schedule": "0 0 1 1 *"}));
    assert!(!stops_when_idle(&TestService::with_definitions(&yearly).await).await);
}

#[tokio::test]
async fn a_session_keeps_a_background_service() {
    let hotbed = TestService::new().await;
    hotbed.run_in_session("").await;
    assert!(!stops_when_idle(&hotbed).await);
}

#[tokio::test]
async fn draining_lets_admitted_runs_end_and_takes_no_more() {
    let hotbed = TestService::with_config("slots: 1").await;
    hotbed.begin(r#"wait("end")"#).await;
    hotbed.submit_as(&hotbed.operator(), "").await;
    let meanwhile = async {
        assert_refused(hotbed.request(json!({"code": ""})).await, Code::ServiceStopping, "stopping");
        hotbed.world.open("end");
    };
    tokio::join!(biased; hotbed.lifecycle.drain(), meanwhile);
    assert_eq!(hotbed.statuses().await, [Status::Succeeded; 2]);
}

#[tokio::test]
async fn draining_gives_up_when_its_time_is_over() {
    let hotbed = TestService::with_config("drain: 1m").await;
    let id = hotbed.begin(r#"wait("never")"#).await;
    tokio::join!(biased; hotbed.lifecycle.drain(), hotbed.advance(MINUTE));
    assert_eq!(hotbed.follow(&id).await.summary.status, Status::Cancelled);
}

#[tokio::test]
async fn stopping_records_the_live_runs_and_destroys_every_sandbox() {
    let hotbed = TestService::new().await;
    hotbed.run_in_session("").await;
    hotbed.begin(r#"wait("never")"#).await;
    hotbed.run("").await;
    let hotbed = hotbed.restart().await;
    assert_eq!(hotbed.statuses().await, [Status::Succeeded, Status::Cancelled, Status::Succeeded]);
    until("all are gone", async || hotbed.world.living_sandboxes() == 0).await;
}

#[tokio::test]
async fn the_service_is_not_ready_while_its_backend_does_not_answer() {
    let hotbed = TestService::new().await;
    hotbed.lifecycle.check_ready().await.unwrap();
    *hotbed.world.start_failure.lock().unwrap() =
        Some(Problem::new(Code::EngineUnavailable, "it is down", "Start it."));
    assert_refused(hotbed.lifecycle.check_ready().await, Code::EngineUnavailable, "it is down");
}
