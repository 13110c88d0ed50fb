//! Which session goes to sleep, and when.

use super::saves::{MOMENT, rest};
use super::sessions::{close, in_chat};
use crate::auth::Actor;
use crate::model::{ForkRequest, Problem, Run};
use crate::testing::*;

async fn awake(hotbed: &TestService) -> Vec<String> {
    let listed = hotbed.runs.sessions.list(&hotbed.operator(), &Paging::default()).await.unwrap().items;
    listed.into_iter().filter(|session| session.is_awake).map(|session| session.info.key.chat.to_string()).collect()
}

async fn keep(hotbed: &TestService, actor: &Actor, chat: &str, text: &str) -> Result<Run, Problem> {
    hotbed.request_as(actor, in_chat(chat, json!({"code": format!("keep({text:?})\nrecall()")}))).await
}

#[tokio::test]
async fn a_session_sleeps_after_thirty_idle_minutes_and_its_next_run_wakes_it() {
    let hotbed = TestService::new().await;
    let last = hotbed.run_in_session(r#"keep("a")"#).await;
    rest(&hotbed, 29 * MINUTE).await;
    assert_eq!(awake(&hotbed).await, ["c"]);
    rest(&hotbed, MINUTE).await;
    assert_eq!((awake(&hotbed).await.len(), hotbed.runs.sessions.count()), (0, 0));
    let run = hotbed.run_in_session("recall()").await;
    assert_eq!((run.value, run.state_restored.unwrap().run, run.state_lost), (json!("a"), last.summary.id, None));
}

#[tokio::test]
async fn at_the_limit_the_longest_idle_session_makes_way() {
    let hotbed = TestService::with_config("sessions: 2").await;
    for chat in ["a", "b", "a", "c"] {
        keep(&hotbed, &hotbed.operator(), chat, chat).await.unwrap();
    }
    assert_eq!(awake(&hotbed).await, ["a", "c"]);
    assert_eq!(keep(&hotbed, &hotbed.operator(), "b", "!").await.unwrap().value, "b!");
}

#[tokio::test]
async fn many_chats_at_once_share_few_places_and_lose_nothing() {
    let hotbed = TestService::with_config("sessions: 3").await;
    let operator = hotbed.operator();
    let converse = async |chat: String| {
        for step in 1..=4 {
            assert_eq!(keep(&hotbed, &operator, &chat, &chat).await.unwrap().value, chat.repeat(step));
        }
    };
    futures_util::future::join_all((0..20).map(|number| converse(format!("chat-{number}")))).await;
    assert_eq!(awake(&hotbed).await.len(), 3);
}

#[tokio::test]
async fn a_session_that_cannot_be_saved_is_not_evicted() {
    let hotbed = TestService::with_config("sessions: 1").await;
    keep(&hotbed, &hotbed.operator(), "c", "unsavable").await.unwrap();
    assert_refused(keep(&hotbed, &hotbed.operator(), "d", "").await, Code::TooManySessions, "cannot be saved");
    rest(&hotbed, 2 * HOUR).await;
    let listed = hotbed.runs.sessions.list(&hotbed.operator(), &Paging::default()).await.unwrap().items;
    assert_mentions(&listed[0].save_failure, "\"bad\"");
    assert_eq!(*hotbed.world.saves.lock().unwrap(), 2);
    assert_eq!(hotbed.run_in_session("").await.state_restored, None);
}

#[tokio::test]
async fn a_session_that_does_not_fit_the_quota_is_not_evicted() {
    let hotbed = TestService::with_config("sessions: 1").await;
    hotbed.apply("{kind: Workspace, name: default, storage_quota: 1MB}").await;
    let run = hotbed.run_in_session(r#"write("large", 2000000)"#).await;
    assert_eq!((run.summary.status, run.state_kept), (Status::StorageExceeded, true));
    assert_refused(keep(&hotbed, &hotbed.operator(), "d", "").await, Code::TooManySessions, "cannot be saved");
    hotbed.apply("{kind: Workspace, name: default, storage_quota: 9MB}").await;
    rest(&hotbed, MINUTE).await;
    keep(&hotbed, &hotbed.operator(), "d", "").await.unwrap();
}

#[tokio::test]
async fn one_agent_cannot_crowd_out_another() {
    for text in ["", "unsavable"] {
        let hotbed = TestService::with_config("sessions: 3").await;
        hotbed.apply(&["quiet", "greedy", "late"].map(|name| agent(name, json!({}))).concat()).await;
        keep(&hotbed, &hotbed.agent("quiet").await, "quiet", "").await.unwrap();
        let greedy = hotbed.agent("greedy").await;
        for number in 0..5 {
            let _ = keep(&hotbed, &greedy, &format!("greedy-{number}"), text).await;
        }
        keep(&hotbed, &hotbed.agent("late").await, "late", "").await.unwrap();
        assert!(awake(&hotbed).await.contains(&"quiet".to_owned()));
    }
}

#[tokio::test]
async fn another_agents_idle_session_makes_way_rather_than_have_a_chat_refused() {
    let hotbed = TestService::with_config("sessions: 2").await;
    hotbed.apply(&agent("quiet", json!({}))).await;
    keep(&hotbed, &hotbed.agent("quiet").await, "quiet", "").await.unwrap();
    hotbed.request(in_chat("busy", json!({"code": r#"wait("never")"#, "wait": false}))).await.unwrap();
    until("it begins", async || hotbed.world.runs().len() == 2).await;
    keep(&hotbed, &hotbed.operator(), "new", "").await.unwrap();
    assert_eq!(awake(&hotbed).await, ["busy", "new"]);
}

#[tokio::test]
async fn sleeping_raises_no_event_and_a_fork_starts_with_its_first_run() {
    let hooks = ["SessionStart", "SessionEnd"].map(|event| hook(event, event, "pass", json!({})));
    let hotbed = TestService::with_definitions(&hooks.concat()).await;
    hotbed.run_in_session("").await;
    rest(&hotbed, HOUR).await;
    hotbed.run_in_session("").await;
    let hotbed = hotbed.restart().await;
    hotbed.runs.session_forks.fork(&hotbed.operator(), name("c"), None, ForkRequest { chat: name("d") }).await.unwrap();
    keep(&hotbed, &hotbed.operator(), "d", "").await.unwrap();
    rest(&hotbed, MOMENT).await;
    close(&hotbed).await;
    let events = hotbed.world.events();
    let seen = Vec::from_iter(events.iter().map(|event| json!([event["event"], event["session_id"]])));
    assert_eq!(seen, [json!(["session_start", "c"]), json!(["session_start", "d"]), json!(["session_end", "c"])]);
}
