//! Deleting agents and workspaces while they are in use.

use futures_util::FutureExt;
use sqlx::Executor;

use crate::auth::Actor;
use crate::testing::*;

/// The agent `a` has a token and a session.
async fn agent_in_session(more: &str) -> (TestService, Actor) {
    let hotbed = TestService::with_definitions(&(agent("a", json!({})) + more)).await;
    let agent = hotbed.agent("a").await;
    hotbed.request_as(&agent, json!({"code": "", "chat": "c", "keep_state": true})).await.unwrap();
    (hotbed, agent)
}

#[tokio::test]
async fn a_definition_that_another_needs_cannot_be_deleted() {
    let hotbed =
        TestService::with_definitions(&(environment("e", json!({})) + &agent("a", json!({"environments": ["e"]}))))
            .await;
    let deleted = hotbed.changes.delete_definition(&hotbed.operator(), Kind::Environment, "e").await;
    assert_refused(deleted, Code::Conflict, "the agent `a` needs it");
}

#[tokio::test]
async fn deleting_an_agent_ends_its_tokens_and_sessions() {
    let (hotbed, agent) = agent_in_session("").await;
    hotbed.changes.delete_definition(&hotbed.operator(), Kind::Agent, "a").await.unwrap();
    assert!(agent.lifetime().is_cancelled() && hotbed.runs.sessions.count() == 0);
}

#[tokio::test]
async fn a_deletion_that_the_store_refuses_leaves_the_tokens_and_sessions() {
    let (hotbed, agent) = agent_in_session("").await;
    hotbed.execute_sql("CREATE TRIGGER broken BEFORE DELETE ON definitions BEGIN SELECT RAISE(FAIL, 'no'); END").await;
    assert_refused(
        hotbed.changes.delete_definition(&hotbed.operator(), Kind::Agent, "a").await,
        Code::StoreFailed,
        "no",
    );
    let run = hotbed.request_as(&agent, json!({"code": "", "chat": "c", "keep_state": true})).await.unwrap();
    assert_eq!((run.summary.status, run.state_lost), (Status::Succeeded, None));
}

#[tokio::test]
async fn a_deleted_agents_session_end_hook_holds_up_no_apply() {
    let (hotbed, _) = agent_in_session(&hook("slow", "SessionEnd", r#"wait("end")"#, json!({}))).await;
    let operator = hotbed.operator();
    let meanwhile = async {
        until("the hook is called", async || hotbed.world.events().len() == 1).await;
        hotbed.apply(&agent("b", json!({}))).await;
        hotbed.world.open("end");
    };
    tokio::join!(hotbed.changes.delete_definition(&operator, Kind::Agent, "a"), meanwhile).0.unwrap();
    assert_eq!(hotbed.call_statuses(Kind::Hook, "slow").await, [CallStatus::Succeeded]);
}

#[tokio::test]
async fn a_workspace_cannot_be_deleted_while_a_runs_hooks_are_deciding() {
    let hotbed = TestService::with_definitions(&hook("guard", "PreToolUse", r#"wait("decide")"#, json!({}))).await;
    let _run = hotbed.spawn_request(&hotbed.operator(), json!({"code": ""}), None);
    until("the hook is called", async || hotbed.world.events().len() == 1).await;
    assert_refused(
        hotbed.changes.delete_workspace(&hotbed.operator(), &name("default")).await,
        Code::Conflict,
        "live runs",
    );
}

#[tokio::test]
async fn no_run_gets_into_a_workspace_while_it_is_being_deleted() {
    let (hotbed, agent) = agent_in_session(&hook("slow", "SessionEnd", r#"wait("end")"#, json!({}))).await;
    let meanwhile = async {
        until("the hook is called", async || hotbed.world.events().len() == 1).await;
        assert_refused(hotbed.request_as(&agent, json!({"code": ""})).await, Code::Conflict, "being deleted");
        hotbed.world.open("end");
    };
    let delete = async { hotbed.changes.delete_workspace(&hotbed.operator(), &name("default")).await };
    tokio::join!(delete, meanwhile).0.unwrap();
    assert_eq!(hotbed.count_rows("runs").await + hotbed.count_rows("sessions").await, 0);
}

#[tokio::test]
async fn a_request_from_before_the_deletion_does_not_bring_the_workspace_back() {
    let hotbed = TestService::new().await;
    let admin = hotbed.admin("gone").await;
    hotbed.changes.delete_workspace(&hotbed.operator(), &name("gone")).await.unwrap();
    assert!(hotbed.request_as(&admin, json!({"code": ""})).await.is_err());
    assert!(hotbed.apply_as(&admin, &agent("a", json!({}))).await.is_err());
    assert!(hotbed.changes.set_secret(&admin, &"KEY".parse().unwrap(), b"the-value".to_vec().into()).await.is_err());
    assert_eq!(hotbed.context.store.workspaces().await.unwrap(), [name("default")]);
}

#[tokio::test]
async fn other_workspaces_go_on_while_a_large_one_is_being_deleted() {
    let hotbed = TestService::new().await;
    let other = hotbed.admin("other").await;
    let many = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 30000)
                INSERT INTO files (id, workspace, agent, info, bytes, owner) SELECT 'f' || i, 'large', '', '{}', 1, '' FROM n";
    hotbed.execute_sql(many).await;
    let meanwhile = async {
        until("the deletion has begun", async || hotbed.count_rows("deletions").await == 1).await;
        hotbed.apply_as(&other, &agent("a", json!({}))).await.unwrap();
        hotbed.request_as(&other, json!({"code": ""})).await.unwrap();
        hotbed.count_rows("files").await
    };
    let delete = async { hotbed.changes.delete_workspace(&hotbed.operator(), &name("large")).await };
    tokio::select! {
        deleted = delete => panic!("the other workspace waited for the whole deletion: {:?}", deleted.err()),
        left = meanwhile => assert!(left > 0),
    }
}

#[tokio::test]
async fn a_client_that_leaves_during_a_workspaces_deletion_leaves_no_token_working() {
    let hotbed = TestService::new().await;
    let admin = hotbed.admin("gone").await;
    assert!(hotbed.changes.delete_workspace(&hotbed.operator(), &name("gone")).now_or_never().is_none());
    hotbed.settle().await;
    assert!(admin.lifetime().is_cancelled());
}

#[tokio::test]
async fn deleted_text_that_a_long_read_keeps_in_the_log_is_removed_after_the_read() {
    let hotbed = TestService::new().await;
    let id = hotbed.run(r#"print("private")"#).await.summary.id;
    let mut reader = hotbed.connect().await;
    reader.execute("BEGIN; SELECT count(*) FROM runs").await.unwrap();
    let is_in_files = || {
        let read = |file| std::fs::read(hotbed.state_folder().path().join(file)).unwrap();
        ["hotbed.db", "hotbed.db-wal"].iter().any(|file| String::from_utf8_lossy(&read(file)).contains("private"))
    };

    let records = hotbed.runs.records.clone();
    let operator = hotbed.operator();
    let delete = tokio::spawn(async move { records.delete(&operator, &id).await });
    while !delete.is_finished() {
        // This waits its turn for the connection, so the deletion gets on between two steps of the clock.
        hotbed.context.store.check_writable().await.unwrap();
        hotbed.advance(SECOND).await;
    }
    delete.await.unwrap().unwrap();
    assert!(is_in_files());
    reader.execute("COMMIT").await.unwrap();
    hotbed.advance(SECOND).await;
    assert!(!is_in_files());
}
