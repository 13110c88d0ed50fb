//! When a session is saved, what the save takes, and when it is deleted.

use std::time::Duration;

use super::sessions::{close, in_chat};
use crate::model::{ForkRequest, Problem};
use crate::testing::*;

pub(super) async fn rest(hotbed: &TestService, time: Duration) {
    hotbed.advance(time).await;
    hotbed.settle().await;
}

pub(super) const MOMENT: Duration = Duration::from_secs(20);

fn stored_packs(hotbed: &TestService) -> usize {
    let packs = hotbed.state_folder().path().join("outputs").read_dir().unwrap();
    packs.filter(|pack| pack.as_ref().unwrap().file_name().to_string_lossy().starts_with("save-")).count()
}

async fn fork(hotbed: &TestService, chat: &str) -> Result<(), Problem> {
    let request = ForkRequest { chat: name(chat) };
    hotbed.runs.session_forks.fork(&hotbed.operator(), name("c"), None, request).await.map(drop)
}

#[tokio::test]
async fn after_a_breach_the_state_is_as_of_the_last_save() {
    let hotbed = TestService::new().await;
    let saved = hotbed.run_in_session(r#"keep("a")"#).await;
    rest(&hotbed, MOMENT).await;
    hotbed.run_in_session(r#"keep("b")"#).await;
    assert!(!hotbed.run_in_session(r#"ended({"breach": "memory"})"#).await.state_kept);
    let run = hotbed.run_in_session("recall()").await;
    assert_eq!((run.value, run.state_restored.unwrap().run, run.state_lost), (json!("a"), saved.summary.id, None));
    assert_eq!(hotbed.run_in_session("").await.state_restored, None);
}

#[tokio::test]
async fn a_stop_saves_all_that_can_be_saved() {
    let hotbed = TestService::new().await;
    hotbed.run_in_session(r#"keep("unsavable")"#).await;
    assert_eq!(hotbed.restart().await.run_in_session("recall()").await.value, "unsavable");
}

#[tokio::test]
async fn an_unchanged_session_and_its_unchanged_files_are_not_saved_again() {
    let hotbed = TestService::new().await;
    for script in ["write(\"a\", 900)\nwrite(\"b\", 5)", r#"write("b", 6)"#, ""] {
        hotbed.run_in_session(script).await;
        rest(&hotbed, MOMENT).await;
        rest(&hotbed, MOMENT).await;
    }
    assert_eq!(*hotbed.world.saves.lock().unwrap(), 3);
    assert_eq!(*hotbed.world.fetched_files.lock().unwrap(), ["a", "b", "b"]);
}

#[tokio::test]
async fn replaced_files_give_their_space_back_and_small_packs_are_merged() {
    let hotbed = TestService::new().await;
    hotbed.run_in_session("write(\"large\", 100000)\nwrite(\"small\", 5)").await;
    for number in 0..40 {
        rest(&hotbed, MOMENT).await;
        hotbed.run_in_session(&format!("write(\"large\", 1)\nwrite(\"{number}\", 9)")).await;
    }
    let hotbed = hotbed.restart().await;
    let listed = hotbed.runs.sessions.list(&hotbed.operator(), &Paging::default()).await.unwrap().items;
    assert!(listed[0].saved_bytes < 20_000 && stored_packs(&hotbed) <= 17);
    let files = hotbed.runs.session_files.list(&hotbed.operator(), name("c"), None, Paging::default()).await;
    assert_eq!(files.unwrap().items.len(), 42);
    assert!(hotbed.run_in_session("").await.state_restored.is_some());
}

#[tokio::test]
async fn a_withheld_step_is_undone_and_is_never_saved() {
    let hotbed = TestService::new().await;
    hotbed.run_in_session(r#"keep("a")"#).await;
    rest(&hotbed, MOMENT).await;
    hotbed.apply(&hook("guard", "PostToolUse", "wait(\"verdict\")\nexit(2)", json!({}))).await;
    let withheld = hotbed.spawn_request(&hotbed.operator(), in_chat("c", json!({"code": r#"keep("b")"#})), None);
    until("the hook has it", async || hotbed.world.events().len() == 1).await;
    let forked = fork(&hotbed, "copy");
    let (forked, ()) = tokio::join!(forked, async { hotbed.world.open("verdict") });
    forked.unwrap();
    let withheld = withheld.await.unwrap().unwrap();
    assert_eq!((withheld.summary.status, withheld.state_kept), (Status::Denied, false));

    hotbed.changes.delete_definition(&hotbed.operator(), Kind::Hook, "guard").await.unwrap();
    for chat in ["c", "copy"] {
        assert_eq!(hotbed.request(in_chat(chat, json!({"code": "recall()"}))).await.unwrap().value, "a");
    }
}

#[tokio::test]
async fn a_save_survives_a_new_secret_but_not_a_changed_or_withdrawn_one() {
    for (secrets, value, is_kept) in
        [("KEY, MORE", "first-value", true), ("KEY", "changed", false), ("", "first-value", false)]
    {
        let mut hotbed = TestService::with_definitions("{kind: Environment, name: default, secrets: [KEY]}").await;
        hotbed.set_secret("KEY", "first-value").await;
        hotbed.set_secret("MORE", "more-value").await;
        hotbed.run_in_session(r#"keep("a")"#).await;
        if !is_kept {
            hotbed = hotbed.restart().await;
        }
        hotbed.set_secret("KEY", value).await;
        hotbed.apply(&format!("{{kind: Environment, name: default, secrets: [{secrets}]}}")).await;
        let run = hotbed.run_in_session("recall()").await;
        assert_eq!(
            (run.value == "a", run.state_lost.is_none(), stored_packs(&hotbed) > 0),
            (is_kept, is_kept, is_kept)
        );
    }
}

#[tokio::test]
async fn a_damaged_save_is_reported_as_lost() {
    for is_removed in [true, false] {
        let hotbed = TestService::new().await;
        hotbed.run_in_session("keep(\"a\")\nwrite(\"file\", 5000)").await;
        let hotbed = hotbed.restart().await;
        let packs = hotbed.state_folder().path().join("outputs").read_dir().unwrap().map(|pack| pack.unwrap().path());
        let of_files = packs.max_by_key(|pack| pack.metadata().unwrap().len()).unwrap();
        if is_removed { std::fs::remove_file(of_files) } else { std::fs::write(of_files, [0; 5016]) }.unwrap();
        let run = hotbed.run_in_session("recall()").await;
        assert_eq!((&run.value, &run.state_restored), (&json!(""), &None));
        assert_mentions(&run.state_lost, "damaged");
    }
}

#[tokio::test]
async fn a_fork_is_independent_and_takes_no_chat_that_is_in_use() {
    let hotbed = TestService::new().await;
    assert_refused(fork(&hotbed, "d").await, Code::NotFound, "no such session");
    hotbed.run_in_session(r#"keep("a")"#).await;
    fork(&hotbed, "d").await.unwrap();
    for taken in ["c", "d"] {
        assert_refused(fork(&hotbed, taken).await, Code::Conflict, "already");
    }
    assert_eq!(hotbed.run_in_session("keep(\"b\")\nrecall()").await.state_restored, None);
    close(&hotbed).await;
    assert_eq!(hotbed.request(in_chat("d", json!({"code": "recall()"}))).await.unwrap().value, "a");
}

#[tokio::test]
async fn a_save_counts_towards_the_quota_and_can_be_replaced_when_it_takes_most_of_it() {
    let hotbed = TestService::with_definitions("{kind: Workspace, name: default, storage_quota: 1MB}").await;
    hotbed.run_in_session(&format!("keep({:?})", "x".repeat(300_000))).await;
    rest(&hotbed, MOMENT).await;
    assert_refused(fork(&hotbed, "d").await.and(fork(&hotbed, "e").await), Code::TooLarge, "quota");
    let last = hotbed.run_in_session("").await.summary.id;
    assert_eq!(hotbed.restart().await.run_in_session("").await.state_restored.unwrap().run, last);
}

#[tokio::test]
async fn closing_expiry_retention_and_deletions_each_remove_a_save() {
    for cause in ["close", "expiry", "retention", "agent", "workspace"] {
        let definitions = agent("a", json!({})) + &hook("end", "SessionEnd", "pass", json!({}));
        let hotbed = TestService::with_definitions(&definitions).await;
        let owner = hotbed.agent("a").await;
        hotbed.request_as(&owner, in_chat("c", json!({"code": r#"write("a", 5)"#}))).await.unwrap();
        rest(&hotbed, 29 * 24 * HOUR).await;
        rest(&hotbed, 2 * MINUTE).await;
        assert_eq!((stored_packs(&hotbed), hotbed.runs.sessions.count(), hotbed.world.events().len()), (2, 0, 0));
        let operator = hotbed.operator();
        match cause {
            "close" => drop(hotbed.runs.sessions.close(&owner, name("c"), None).await.unwrap()),
            "expiry" => rest(&hotbed, 31 * 24 * HOUR).await,
            "retention" => drop(hotbed.apply("{kind: Workspace, name: default, retention: 1h}").await),
            "agent" => drop(hotbed.changes.delete_definition(&operator, Kind::Agent, "a").await.unwrap()),
            _ => drop(hotbed.changes.delete_workspace(&operator, &name("default")).await.unwrap()),
        }
        for _ in 0..2 {
            rest(&hotbed, HOUR).await;
        }
        let rows = hotbed.count_rows("saves").await + hotbed.count_rows("saved_packs").await;
        assert_eq!((stored_packs(&hotbed), rows, hotbed.world.events().len()), (0, 0, 1), "{cause}");
        if cause == "expiry" {
            assert_mentions(&hotbed.request_as(&owner, in_chat("c", json!({}))).await.unwrap().state_lost, "not used");
        }
    }
}
