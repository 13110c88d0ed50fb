//! Which requests become runs.

use crate::auth::Actor;
use crate::model::Problem;
use crate::testing::*;

const SNIPPET: &str = "---\n{kind: Snippet, name: double, mode: function, environment: vault, \
                       parameters: {n: {type: integer}}, code: 'value(<<n>>)'}\n";

async fn with_agent(fields: Value) -> (TestService, Actor) {
    let hotbed =
        TestService::with_definitions(&(environment("vault", json!({})) + SNIPPET + &agent("a", fields))).await;
    let agent = hotbed.agent("a").await;
    (hotbed, agent)
}

#[tokio::test]
async fn an_agent_cannot_use_an_environment_that_is_not_assigned_to_it() {
    let (hotbed, agent) = with_agent(json!({})).await;
    let request = json!({"code": "", "environment": "vault"});
    assert_refused(hotbed.request_as(&agent, request).await, Code::NotFound, "no environment `vault` is assigned");
}

#[tokio::test]
async fn an_agent_cannot_call_a_snippet_that_is_not_assigned_to_it() {
    let (hotbed, agent) = with_agent(json!({})).await;
    assert_refused(hotbed.request_as(&agent, json!({"snippet": "double"})).await, Code::NotFound, "assigned");
}

#[tokio::test]
async fn a_snippet_brings_its_own_environment() {
    let (hotbed, agent) = with_agent(json!({"code": false, "snippets": ["double"]})).await;
    let run = hotbed.request_as(&agent, json!({"snippet": "double", "parameters": {"n": 7}})).await.unwrap();
    assert_eq!((&*run.summary.environment, run.value), ("vault", json!(7)));
}

#[tokio::test]
async fn an_agent_with_only_snippets_runs_no_code() {
    let (hotbed, agent) = with_agent(json!({"code": false})).await;
    assert_refused(hotbed.request_as(&agent, json!({"code": ""})).await, Code::Forbidden, "only call its snippets");
}

#[tokio::test]
async fn an_agent_cannot_run_in_another_workspace() {
    let (hotbed, agent) = with_agent(json!({})).await;
    assert_refused(hotbed.request_as(&agent, json!({"code": "", "workspace": "b"})).await, Code::Forbidden, "`b`");
}

#[tokio::test]
async fn a_rate_limit_refuses_until_its_window_has_passed() {
    let (hotbed, agent) = with_agent(json!({"rate_limit": "1/hour"})).await;
    let run = async || hotbed.request_as(&agent, json!({"code": ""})).await;
    run().await.unwrap();
    hotbed.advance(58 * MINUTE).await;
    assert_refused(run().await, Code::RateLimited, "1 runs in 1h");
    hotbed.advance(2 * MINUTE).await;
    run().await.unwrap();
}

#[tokio::test]
async fn a_run_gets_its_environments_caps_and_cannot_ask_for_more() {
    let hotbed = TestService::with_definitions("{kind: Environment, name: default, limits: {memory: 1GB}}").await;
    assert_eq!(hotbed.run("").await.limits.memory.0, 1 << 30);
    assert_refused(hotbed.request(json!({"code": "", "memory": "2GB"})).await, Code::LimitExceeded, "1 GB");
}

#[tokio::test]
async fn a_run_is_refused_if_a_secret_that_it_lists_is_not_set() {
    let hotbed = TestService::with_definitions("{kind: Environment, name: default, secrets: [KEY]}").await;
    assert_refused(hotbed.request(json!({"code": ""})).await, Code::NotFound, "`KEY` is not set");
}

#[tokio::test]
async fn a_run_that_gets_no_sandbox_is_refused_and_leaves_no_record() {
    let hotbed = TestService::new().await;
    *hotbed.world.start_failure.lock().unwrap() = Some(Problem::new(Code::SandboxFailed, "no room", "Wait."));
    assert_refused(hotbed.request(json!({"code": ""})).await, Code::SandboxFailed, "no room");
    assert_eq!(hotbed.statuses().await, []);
}

#[tokio::test]
async fn a_polled_run_that_gets_no_sandbox_is_lost() {
    let hotbed = TestService::new().await;
    *hotbed.world.start_failure.lock().unwrap() = Some(Problem::new(Code::SandboxFailed, "no room", "Wait."));
    let run = hotbed.follow(&hotbed.submit_as(&hotbed.operator(), "").await).await;
    assert_eq!(run.summary.status, Status::Lost);
    assert_mentions(&run.reason, "no room");
}

#[tokio::test]
async fn requests_with_one_key_make_one_run() {
    let hotbed = TestService::new().await;
    let requests = [(); 5].map(|()| hotbed.spawn_request(&hotbed.operator(), json!({"code": "value(1)"}), Some("k")));
    for request in requests {
        assert_eq!(request.await.unwrap().unwrap().value, 1);
    }
    assert_eq!(hotbed.world.runs().len(), 1);
}

#[tokio::test]
async fn a_key_cannot_be_used_for_another_request() {
    let hotbed = TestService::new().await;
    let run = async |code| hotbed.spawn_request(&hotbed.operator(), json!({"code": code}), Some("k")).await.unwrap();
    run("# one").await.unwrap();
    assert_refused(run("# two").await, Code::Conflict, "another request");
}

#[tokio::test]
async fn a_retry_that_comes_while_the_hooks_run_does_not_call_them_again() {
    let guard = hook("guard", "PreToolUse", r#"wait("decide")"#, json!({}));
    let hotbed = TestService::with_definitions(&guard).await;
    let request = || hotbed.spawn_request(&hotbed.operator(), json!({"code": ""}), Some("k"));
    let first = request();
    until("the hook is called", async || hotbed.world.events().len() == 1).await;
    let retry = request();
    assert_eq!(hotbed.statuses().await, [Status::Queued]);
    hotbed.world.open("decide");
    assert_eq!(first.await.unwrap().unwrap().summary.id, retry.await.unwrap().unwrap().summary.id);
    assert_eq!(hotbed.world.events().len(), 1);
}
