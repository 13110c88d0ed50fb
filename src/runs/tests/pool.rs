//! Which sandbox a run gets.

use crate::model::Problem;
use crate::testing::*;

fn sandboxes_used(hotbed: &TestService) -> Vec<usize> {
    hotbed.world.runs().iter().map(|run| run.sandbox).collect()
}

fn idle_sandboxes(hotbed: &TestService) -> usize {
    hotbed.lifecycle.status(&hotbed.operator()).idle_sandboxes
}

#[tokio::test]
async fn a_run_gets_the_sandbox_of_the_last_even_if_that_failed() {
    let hotbed = TestService::new().await;
    for script in ["", "exit(1)", ""] {
        hotbed.run(script).await;
    }
    assert_eq!(sandboxes_used(&hotbed), [0, 0, 0]);
}

#[tokio::test]
async fn workspaces_never_share_a_sandbox() {
    let hotbed = TestService::new().await;
    for workspace in ["a", "b", "a"] {
        hotbed.request(json!({"code": "", "workspace": workspace})).await.unwrap();
    }
    assert_eq!(sandboxes_used(&hotbed), [0, 1, 0]);
}

#[tokio::test]
async fn other_limits_take_no_other_sandbox_unless_there_is_too_little_memory_to_preload() {
    let hotbed = TestService::new().await;
    for request in [
        json!({"code": ""}),
        json!({"code": "", "timeout": 5}),
        json!({"code": "", "memory": "1GB", "storage": "5MB"}),
        json!({"code": "", "memory": "256MB"}),
    ] {
        hotbed.request(request).await.unwrap();
    }
    assert_eq!(sandboxes_used(&hotbed), [0, 0, 0, 1]);
}

#[tokio::test]
async fn a_sandbox_is_not_used_again_after_a_breach() {
    let hotbed = TestService::new().await;
    hotbed.run(r#"ended({"breach": "memory"})"#).await;
    hotbed.run("").await;
    assert_eq!(sandboxes_used(&hotbed), [0, 1]);
}

#[tokio::test]
async fn an_environment_can_refuse_reuse() {
    let hotbed = TestService::with_definitions("{kind: Environment, name: default, reuse: false}").await;
    hotbed.run("").await;
    hotbed.run("").await;
    assert_eq!(sandboxes_used(&hotbed), [0, 1]);
}

#[tokio::test]
async fn a_warm_sandbox_that_has_died_is_passed_over() {
    let hotbed = TestService::new().await;
    hotbed.run("").await;
    hotbed.world.kill_sandboxes();
    until("it is dead", async || hotbed.world.living_sandboxes() == 0).await;
    assert_eq!(hotbed.run("").await.summary.status, Status::Succeeded);
}

#[tokio::test]
async fn a_sandbox_that_is_slow_to_wipe_is_replaced() {
    let hotbed = TestService::new().await;
    hotbed.run(r#"done({"is_slow_to_wipe": true})"#).await;
    hotbed.run("").await;
    assert_eq!(sandboxes_used(&hotbed), [0, 1]);
}

#[tokio::test]
async fn a_spare_serves_any_workspace_once_and_then_only_that_one() {
    let hotbed = TestService::with_config("spares: 1").await;
    for (workspace, idle) in [("a", 2), ("b", 3), ("c", 4), ("b", 4)] {
        hotbed.request(json!({"code": "", "workspace": workspace})).await.unwrap();
        until("there is a spare", async || idle_sandboxes(&hotbed) == idle).await;
    }
    assert_eq!(sandboxes_used(&hotbed), [0, 1, 2, 1]);
    assert_eq!(hotbed.world.started_sandboxes(), 4);
}

#[tokio::test]
async fn spares_that_keep_dying_are_not_replaced_for_ever() {
    let hotbed = TestService::with_config("spares: 1").await;
    hotbed.run("").await;
    for _ in 0..5 {
        tokio::time::sleep(SECOND / 5).await;
        hotbed.world.kill_sandboxes();
        until("they are dead", async || hotbed.world.living_sandboxes() == 0).await;
        hotbed.advance(SECOND).await;
    }
    assert!((2..=3).contains(&hotbed.world.started_sandboxes()), "{}", hotbed.world.started_sandboxes());
}

#[tokio::test]
async fn an_idle_service_keeps_no_spare() {
    let hotbed = TestService::with_config("spares: 4").await;
    hotbed.run("").await;
    until("there is a spare", async || idle_sandboxes(&hotbed) == 2).await;
    hotbed.advance(15 * MINUTE).await;
    hotbed.advance(MINUTE).await;
    until("all are gone", async || hotbed.world.living_sandboxes() == 0).await;
}

#[tokio::test]
async fn a_start_holds_no_slot_and_a_long_queue_starts_few_sandboxes() {
    let hotbed = TestService::with_config("slots: 2").await;
    let step = json!({"code": "", "chat": "open", "keep_state": true});
    hotbed.request(step.clone()).await.unwrap();
    *hotbed.world.start_gate.lock().unwrap() = Some("start".to_owned());
    let queued = futures_util::future::join_all((0..20).map(|_| hotbed.run("")));
    let meanwhile = async {
        until("all wait", async || hotbed.runs.queue.waiting() == 20).await;
        assert!(hotbed.request(step).await.unwrap().state_kept);
        hotbed.world.open("start");
    };
    tokio::join!(queued, meanwhile);
    assert!(hotbed.world.started_sandboxes() <= 6, "{}", hotbed.world.started_sandboxes());
}

#[tokio::test]
async fn a_full_pool_drops_the_sandbox_that_has_been_idle_longest() {
    let hotbed = TestService::with_config("pool_memory: 50MB").await;
    for workspace in ["a", "b", "a", "c", "a", "b"] {
        hotbed.request(json!({"code": "", "workspace": workspace})).await.unwrap();
    }
    assert_eq!(sandboxes_used(&hotbed), [0, 1, 0, 2, 0, 3]);
}

#[tokio::test]
async fn a_warm_sandbox_is_destroyed_after_fifteen_idle_minutes() {
    let hotbed = TestService::new().await;
    hotbed.run("").await;
    hotbed.advance(14 * MINUTE).await;
    assert_eq!(idle_sandboxes(&hotbed), 1);
    hotbed.advance(MINUTE).await;
    assert_eq!(idle_sandboxes(&hotbed), 0);
}

#[tokio::test]
async fn a_spare_imports_what_runs_have_begun_with_more_than_once() {
    let hotbed = TestService::with_config("spares: 1").await;
    for library in ["once", "twice", "twice"] {
        hotbed.run(&format!(r#"done({{"libraries": ["{library}"]}})"#)).await;
    }
    until("the spare has it", async || hotbed.world.warm_ups.lock().unwrap().contains(&(1, json!(["twice"])))).await;
    assert!(hotbed.world.warm_ups.lock().unwrap().iter().all(|(_, steps)| *steps == json!(["twice"])));
}

#[tokio::test]
async fn the_last_good_image_serves_when_a_build_fails() {
    let hotbed = TestService::new().await;
    hotbed.run("").await;
    *hotbed.world.build_failure.lock().unwrap() = Some(Problem::new(Code::BuildFailed, "no such package", "Fix it."));
    hotbed.apply("{kind: Environment, name: default, extends: default, system_packages: [nothing]}").await;
    assert_eq!(hotbed.run("").await.summary.status, Status::Succeeded);
    let shown = hotbed.environments.show(&hotbed.operator(), &name("default")).await.unwrap();
    assert_mentions(&shown.build_error, "no such package");
}

#[tokio::test]
async fn a_first_build_that_fails_refuses_the_run() {
    let hotbed = TestService::new().await;
    *hotbed.world.build_failure.lock().unwrap() = Some(Problem::new(Code::BuildFailed, "no such package", "Fix it."));
    assert_refused(hotbed.request(json!({"code": ""})).await, Code::BuildFailed, "`default`: no such package");
}
