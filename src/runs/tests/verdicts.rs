//! How a run ends, given what its guest says and does.

use crate::guest::EndCause;
use crate::testing::*;

#[tokio::test]
async fn a_run_has_what_its_code_printed_returned_and_wrote() {
    let hotbed = TestService::new().await;
    let run = hotbed.run("print(\"out\")\neprint(\"err\")\nvalue([1])\nwrite(\"a.csv\", 3)").await;
    assert_eq!((run.summary.status, &*run.stdout, &*run.stderr), (Status::Succeeded, "out\n", "err\n"));
    assert_eq!((&run.value, &*run.outputs[0].path, run.outputs[0].size), (&json!([1]), "a.csv", 3));
}

#[tokio::test]
async fn the_exit_code_of_a_killed_process_is_only_a_failure() {
    let run = TestService::new().await.run("exit(137)").await;
    assert_eq!((run.summary.status, run.summary.exit_code, run.reason), (Status::Failed, Some(137), None));
}

#[tokio::test]
async fn a_breached_cap_is_named_even_if_the_code_exits_with_zero() {
    let hotbed = TestService::new().await;
    for (breach, status) in
        [("memory", Status::MemoryExceeded), ("storage", Status::StorageExceeded), ("processes", Status::Failed)]
    {
        let run = hotbed.run(&format!(r#"ended({{"breach": "{breach}"}})"#)).await;
        assert_eq!(run.summary.status, status);
        assert_mentions(&run.reason, breach);
    }
}

#[tokio::test]
async fn a_host_that_runs_out_of_memory_is_not_the_codes_fault() {
    let run = TestService::new().await.run(r#"ended({"breach": "host_memory"})"#).await;
    assert_eq!(run.summary.status, Status::Lost);
}

#[tokio::test]
async fn an_uncaught_lack_of_space_is_the_storage_cap() {
    let ended = json!({"exit_code": 1, "causes": json!([{"kind": "OSError", "errno": 28}]).to_string()});
    let run = TestService::new().await.run(&format!("ended({ended})")).await;
    assert_eq!(run.summary.status, Status::StorageExceeded);
}

#[tokio::test]
async fn a_missing_module_gets_a_hint() {
    let causes = json!([{"kind": "ModuleNotFoundError", "subject": "torch"}]).to_string();
    let run = TestService::new().await.run(&format!("ended({})", json!({"exit_code": 1, "causes": causes}))).await;
    assert_mentions(&run.hint, "`default` has no module \"torch\"");
}

#[tokio::test]
async fn a_run_times_out_after_fifteen_minutes_and_keeps_what_it_made() {
    let hotbed = TestService::new().await;
    let id = hotbed.begin("print(\"began\")\nwrite(\"part\", 1)\nwait(\"never\")").await;
    hotbed.advance(14 * MINUTE).await;
    assert_eq!(hotbed.statuses().await, [Status::Running]);
    hotbed.advance(MINUTE).await;
    let run = hotbed.follow(&id).await;
    assert_eq!((run.summary.status, &*run.stdout, run.outputs.len()), (Status::TimedOut, "began\n", 1));
}

#[tokio::test]
async fn a_guest_that_ignores_the_stop_is_destroyed() {
    let hotbed = TestService::new().await;
    let id = hotbed.begin("hang()").await;
    hotbed.advance(15 * MINUTE).await;
    hotbed.advance(5 * SECOND).await;
    assert_eq!(hotbed.follow(&id).await.summary.status, Status::TimedOut);
    until("the sandbox is gone", async || hotbed.world.living_sandboxes() == 0).await;
}

#[tokio::test]
async fn a_sandbox_that_dies_loses_its_run() {
    let run = TestService::new().await.run("print(\"began\")\ncrash()").await;
    assert_eq!((run.summary.status, &*run.stdout), (Status::Lost, "began\n"));
}

#[tokio::test]
async fn a_sandbox_that_the_backend_killed_for_memory_exceeded_its_cap() {
    let hotbed = TestService::new().await;
    *hotbed.world.end_cause.lock().unwrap() = Some(EndCause::OutOfMemory);
    assert_eq!(hotbed.run("crash()").await.summary.status, Status::MemoryExceeded);
}

#[tokio::test]
async fn a_guest_that_sends_more_than_the_storage_cap_loses_its_run() {
    let hotbed = TestService::new().await;
    let run = hotbed.request(json!({"code": "write(\"a\", 2000000)", "storage": "1MB"})).await.unwrap();
    assert!(run.summary.status == Status::Lost && run.outputs.is_empty());
}

#[tokio::test]
async fn a_secret_is_masked_in_the_output_and_in_the_stored_code() {
    let hotbed = TestService::with_definitions("{kind: Environment, name: default, secrets: [KEY]}").await;
    hotbed.set_secret("KEY", "very-secret").await;
    let run = hotbed.run("print_variable(\"KEY\")\nvalue(\"very-secret\")").await;
    assert_eq!((&*run.stdout, run.value), ("[secret KEY]\n", json!("[secret KEY]")));
    assert_eq!(hotbed.count_rows("runs WHERE code LIKE '%very-secret%'").await, 0);
}
