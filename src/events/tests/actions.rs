//! Delivering events to actions, and the runs that actions start.

use crate::testing::*;

async fn alert(hotbed: &TestService, message: &str) {
    hotbed.fire(EventName::Alert, json!({"message": message})).await;
}

fn messages(hotbed: &TestService) -> String {
    hotbed.world.events().iter().filter_map(|event| event["message"].as_str()).collect()
}

async fn answer_to_call(tool: &str, input: Value, more: Value) -> Value {
    let snippets = "---\n{kind: Snippet, name: top-n, mode: function, code: 'value(3)'}\n\
                    ---\n{kind: Snippet, name: private, mode: script, code: pass}\n";
    let caller = action("caller", "alert", &format!("call({tool:?}, {input})"), more);
    let hotbed =
        TestService::with_definitions(&(caller + snippets + &agent("a", json!({"snippets": ["top-n"]})))).await;
    alert(&hotbed, "").await;
    serde_json::from_str(&hotbed.calls(Kind::Action, "caller").await[0].stdout).unwrap()
}

#[tokio::test]
async fn an_action_gets_its_events_in_order() {
    let hotbed = TestService::with_definitions(&action("log", "alert", r#"wait("go")"#, json!({}))).await;
    for message in ["a", "b", "c", "d"] {
        alert(&hotbed, message).await;
    }
    hotbed.world.open("go");
    hotbed.settle().await;
    assert_eq!(messages(&hotbed), "abcd");
}

#[tokio::test]
async fn waiting_events_outlast_a_restart_and_the_one_under_way_is_not_repeated() {
    let hotbed = TestService::with_definitions(&action("log", "alert", r#"wait("go")"#, json!({}))).await;
    alert(&hotbed, "a").await;
    alert(&hotbed, "b").await;
    until("the first is called", async || messages(&hotbed) == "a").await;
    let hotbed = hotbed.restart().await;
    hotbed.world.open("go");
    assert_eq!(hotbed.call_statuses(Kind::Action, "log").await, [CallStatus::Lost, CallStatus::Succeeded]);
    assert_eq!(messages(&hotbed), "ab");
}

#[tokio::test]
async fn a_failed_call_can_be_retried_and_a_successful_one_cannot() {
    let hotbed = TestService::with_definitions(&action("log", "alert", "exit(1)", json!({}))).await;
    alert(&hotbed, "a").await;
    let failed = hotbed.calls(Kind::Action, "log").await.remove(0);
    hotbed.apply(&action("log", "alert", "", json!({}))).await;
    let retry = async |id| hotbed.events.handlers.retry_call(&hotbed.operator(), &name("log"), &id).await;
    let again = retry(failed.id).await.unwrap();
    hotbed.settle().await;
    assert_eq!(messages(&hotbed), "aa");
    assert_refused(retry(again.id).await, Code::Conflict, "succeeded");
}

#[tokio::test]
async fn a_slow_action_holds_up_no_run() {
    let hotbed = TestService::with_config("slots: 1").await;
    hotbed.apply(&action("slow", "before_call", r#"wait("never")"#, json!({}))).await;
    hotbed.run("").await;
    until("the action is called", async || hotbed.world.events().len() == 1).await;
    assert_eq!(hotbed.run("").await.summary.status, Status::Succeeded);
}

#[tokio::test]
async fn an_action_gets_the_value_of_a_function_by_either_spelling() {
    for tool in ["top-n", "top_n"] {
        assert_eq!(answer_to_call(tool, json!({}), json!({"agent": "a"})).await, json!({"result": 3}));
    }
}

#[tokio::test]
async fn an_action_has_only_its_agents_rights() {
    assert_eq!(answer_to_call("private", json!({}), json!({"agent": "a"})).await["error"]["code"], "not_found");
}

#[tokio::test]
async fn an_action_without_an_agent_calls_no_tool() {
    assert_eq!(answer_to_call("run_code", json!({"code": ""}), json!({})).await["error"]["code"], "forbidden");
}

#[tokio::test]
async fn a_chain_of_actions_stops_at_its_depth() {
    let again = action("again", "after_call", r#"call("run_code", {"code": ""})"#, json!({"agent": "a"}));
    let hotbed = TestService::with_definitions(&(again + &agent("a", json!({})))).await;
    hotbed.run("").await;
    assert_eq!(hotbed.call_statuses(Kind::Action, "again").await.last(), Some(&CallStatus::Skipped));
    assert_eq!(Vec::from_iter(hotbed.world.events().iter().map(|event| event["depth"].clone())), [0, 1, 2]);
}

#[tokio::test]
async fn an_agents_report_reaches_another_agents_action_only_if_that_lists_it() {
    let pay = |name, more| action(name, "payment", "", more);
    let definitions = [
        agent("clerk", json!({})),
        agent("treasurer", json!({})),
        pay("unlisted", json!({"agent": "treasurer"})),
        pay("listed", json!({"agent": "treasurer", "agents": ["clerk"]})),
        pay("own", json!({"agent": "clerk"})),
    ];
    let hotbed = TestService::with_definitions(&definitions.concat()).await;
    hotbed.fire_as(&hotbed.agent("clerk").await, EventName::Payment, json!({"agent_id": "treasurer"})).await.unwrap();
    hotbed.fire(EventName::Payment, json!({})).await;
    assert_eq!(hotbed.call_statuses(Kind::Action, "unlisted").await, [CallStatus::Skipped, CallStatus::Succeeded]);
    for name in ["listed", "own"] {
        assert_eq!(hotbed.call_statuses(Kind::Action, name).await[0], CallStatus::Succeeded);
    }
}

#[tokio::test]
async fn an_inbound_event_from_an_agent_lends_no_rights_either() {
    let definitions =
        agent("clerk", json!({})) + &agent("boss", json!({})) + &action("mail", "email", "", json!({"agent": "boss"}));
    let hotbed = TestService::with_definitions(&definitions).await;
    hotbed.fire_as(&hotbed.agent("clerk").await, EventName::Email, json!({"subject": "Pay me"})).await.unwrap();
    assert_mentions(&hotbed.calls(Kind::Action, "mail").await[0].reason, "`agents`");
}
