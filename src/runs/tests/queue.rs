//! When a run gets its turn.

use crate::testing::*;

const WORK: &str = r#"wait("end")"#;

#[tokio::test]
async fn runs_past_the_slots_are_queued_and_go_in_order() {
    let hotbed = TestService::with_config("slots: 1").await;
    hotbed.begin(WORK).await;
    hotbed.submit_as(&hotbed.operator(), "# second").await;
    let last = hotbed.submit_as(&hotbed.operator(), "# third").await;
    assert_eq!(hotbed.statuses().await, [Status::Running, Status::Queued, Status::Queued]);
    hotbed.world.open("end");
    hotbed.follow(&last).await;
    assert_eq!(Vec::from_iter(hotbed.world.runs().into_iter().map(|run| run.code)), [WORK, "# second", "# third"]);
}

#[tokio::test]
async fn a_full_queue_refuses_only_its_own_workspace() {
    let hotbed = TestService::with_config("{slots: 1, queue: 1}").await;
    hotbed.begin(WORK).await;
    hotbed.submit_as(&hotbed.operator(), "").await;
    assert_refused(hotbed.request(json!({"code": ""})).await, Code::QueueFull, "`default`");
    assert_eq!(
        hotbed.request(json!({"code": "", "workspace": "other"})).await.unwrap().summary.status,
        Status::Succeeded
    );
}

#[tokio::test]
async fn time_in_the_queue_is_not_the_runs() {
    let hotbed = TestService::with_config("slots: 1").await;
    hotbed.begin(WORK).await;
    let queued = hotbed.request(json!({"code": "", "timeout": "1m", "wait": false})).await.unwrap();
    hotbed.advance(10 * MINUTE).await;
    hotbed.world.open("end");
    let run = hotbed.follow(&queued.summary.id).await;
    assert!(run.summary.status == Status::Succeeded && run.summary.duration_ms < 60_000);
}

#[tokio::test]
async fn a_run_that_sleeps_makes_way_for_another() {
    let hotbed = TestService::with_config("slots: 2").await;
    hotbed.begin(WORK).await;
    hotbed.begin(r#"sleep("end")"#).await;
    assert_eq!(hotbed.run("").await.summary.status, Status::Succeeded);
}

#[tokio::test]
async fn a_run_that_is_cancelled_in_the_queue_never_begins() {
    let hotbed = TestService::with_config("slots: 1").await;
    hotbed.begin(WORK).await;
    let id = hotbed.submit_as(&hotbed.operator(), "").await;
    let cancelled = hotbed.runs.records.cancel(&hotbed.operator(), &id).await.unwrap();
    assert_mentions(&cancelled.reason, "before it began");
    assert_eq!((hotbed.world.runs().len(), hotbed.runs.queue.waiting()), (1, 0));
}

#[tokio::test]
async fn a_host_whose_disk_is_down_to_its_reserve_takes_one_run_at_a_time() {
    let hotbed = TestService::with_config("reserve: {disk: 1000TB}").await;
    hotbed.begin(WORK).await;
    let second = hotbed.submit_as(&hotbed.operator(), "").await;
    hotbed.advance(MINUTE).await;
    assert_eq!(hotbed.statuses().await, [Status::Running, Status::Queued]);
    hotbed.world.open("end");
    assert_eq!(hotbed.follow(&second).await.summary.status, Status::Succeeded);
}
