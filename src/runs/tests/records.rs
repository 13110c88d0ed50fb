//! What is stored of a run, and who may see it.

use crate::runner::Caller;
use crate::testing::*;

#[tokio::test]
async fn an_agent_sees_only_its_own_runs() {
    let hotbed = TestService::with_definitions(&(agent("a", json!({})) + &agent("b", json!({})))).await;
    let owner = hotbed.agent("a").await;
    let other = hotbed.agent("b").await;
    let id = hotbed.request_as(&owner, json!({"code": ""})).await.unwrap().summary.id;
    assert_eq!((hotbed.list_as(&owner).await.len(), hotbed.list_as(&other).await.len()), (1, 0));
    assert_refused(hotbed.runs.records.find(&other, &id).await, Code::NotFound, "has no run");
}

#[tokio::test]
async fn a_live_run_cannot_be_deleted() {
    let hotbed = TestService::new().await;
    let id = hotbed.begin(r#"wait("never")"#).await;
    assert_refused(hotbed.runs.records.delete(&hotbed.operator(), &id).await, Code::Conflict, "has not ended");
}

#[tokio::test]
async fn cancelling_a_run_keeps_what_it_has_printed() {
    let hotbed = TestService::new().await;
    let id = hotbed.begin("print(\"began\")\nwait(\"never\")").await;
    let run = hotbed.runs.records.cancel(&hotbed.operator(), &id).await.unwrap();
    assert_eq!((run.summary.status, &*run.stdout), (Status::Cancelled, "began\n"));
}

#[tokio::test]
async fn outputs_are_listed_page_by_page_with_the_newest_run_first() {
    let hotbed = TestService::new().await;
    hotbed.run("write(\"a\", 1)\nwrite(\"b\", 1)").await;
    hotbed.run("write(\"c\", 1)\nwrite(\"d\", 1)\nwrite(\"e\", 1)").await;
    let mut paging = Paging { limit: Some(2), cursor: None };
    let mut paths = Vec::new();
    for _ in 0..3 {
        let page = hotbed.runs.outputs.list(&hotbed.operator(), Default::default(), &paging).await.unwrap();
        paths.extend(page.items.iter().map(|listed| listed.output.path.to_string()));
        paging.cursor = page.next;
    }
    assert_eq!((paths.concat(), paging.cursor), ("cdeab".to_owned(), None));
}

#[tokio::test]
async fn an_output_that_does_not_fit_the_quota_is_skipped_and_the_others_are_kept() {
    let hotbed = TestService::with_definitions("{kind: Workspace, name: default, storage_quota: 100KB}").await;
    let run = hotbed.run("write(\"a\", 1000)\nwrite(\"b\", 200000)\nwrite(\"c\", 1000)").await;
    assert_eq!((run.summary.status, run.outputs.len(), &*run.skipped[0].path), (Status::StorageExceeded, 2, "b"));
}

#[tokio::test]
async fn an_upload_is_refused_when_the_disk_is_down_to_its_reserve() {
    let hotbed = TestService::with_config("reserve: {disk: 1000TB}").await;
    let uploaded = hotbed.runs.uploads.upload(&hotbed.operator(), Some(1), Caller::silent(Default::default())).await;
    assert_refused(uploaded, Code::TooLarge, "no room");
}

#[tokio::test]
async fn a_result_that_the_store_refuses_is_lost_and_recorded_so_later() {
    let hotbed = TestService::new().await;
    hotbed.execute_sql("CREATE TRIGGER broken BEFORE UPDATE ON runs BEGIN SELECT RAISE(FAIL, 'broken'); END").await;
    let run = hotbed.run("print(\"result\")").await;
    assert_eq!((run.summary.status, &*run.stdout), (Status::Lost, ""));
    assert_eq!(hotbed.statuses().await, [Status::Lost]);

    hotbed.execute_sql("DROP TRIGGER broken").await;
    hotbed.advance(SECOND).await;
    assert_eq!(hotbed.count_rows("runs WHERE status = 'lost'").await, 1);
}

#[tokio::test]
async fn only_what_is_older_than_its_workspaces_retention_is_deleted() {
    let hotbed = TestService::with_definitions("{kind: Workspace, name: default, retention: 1h}").await;
    for workspace in ["default", "other"] {
        hotbed.request(json!({"code": "write(\"a\", 1)", "workspace": workspace})).await.unwrap();
    }
    for (minutes, left) in [(55, 2), (10, 1)] {
        hotbed.advance(minutes * MINUTE).await;
        hotbed.settle().await;
        assert_eq!(hotbed.count_rows("runs").await, left);
        assert_eq!(hotbed.state_folder().path().join("outputs").read_dir().unwrap().count() as i64, left);
    }
    assert_eq!(hotbed.statuses().await, []);
}
