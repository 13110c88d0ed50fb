//! Which sandbox a run gets.

use crate::model::Problem;
use crate::testing::*;

fn sandboxes_used(hotbed: &TestService) -> Vec<usize> {
    hotbed.world.runs().iter().map(|run| run.sandbox).collect()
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
async fn another_memory_cap_takes_another_sandbox_and_another_timeout_does_not() {
    let hotbed = TestService::new().await;
    for request in [json!({"code": ""}), json!({"code": "", "timeout": 5}), json!({"code": "", "memory": "1GB"})] {
        hotbed.request(request).await.unwrap();
    }
    assert_eq!(sandboxes_used(&hotbed), [0, 0, 1]);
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
async fn a_sandbox_that_is_slow_to_wipe_is_replaced_before_the_next_run() {
    let hotbed = TestService::new().await;
    hotbed.run(r#"done({"is_slow_to_wipe": true})"#).await;
    hotbed.settle().await;
    assert_eq!(hotbed.world.started_sandboxes(), 2);
    hotbed.run("").await;
    assert_eq!(sandboxes_used(&hotbed), [0, 1]);
}

#[tokio::test]
async fn a_full_pool_drops_the_sandbox_that_has_been_idle_longest() {
    let hotbed = TestService::with_config("slots: 1").await;
    for workspace in ["a", "b", "a", "c", "a", "b"] {
        hotbed.request(json!({"code": "", "workspace": workspace})).await.unwrap();
    }
    assert_eq!(sandboxes_used(&hotbed), [0, 1, 0, 2, 0, 3]);
}

#[tokio::test]
async fn a_warm_sandbox_is_destroyed_after_fifteen_idle_minutes() {
    let hotbed = TestService::new().await;
    hotbed.run("").await;
    let warm = || hotbed.lifecycle.status(&hotbed.operator()).idle_sandboxes;
    hotbed.advance(14 * MINUTE).await;
    assert_eq!(warm(), 1);
    hotbed.advance(MINUTE).await;
    assert_eq!(warm(), 0);
}

#[tokio::test]
async fn a_library_is_preloaded_only_for_later_code_that_imports_it() {
    let hotbed = TestService::new().await;
    for code in ["import seaborn", "import seaborn", "# import seaborn"] {
        hotbed.run(code).await;
        hotbed.settle().await;
    }
    assert_eq!(sandboxes_used(&hotbed), [0, 1, 0]);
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
