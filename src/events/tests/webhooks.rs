//! Requests to a webhook action's address.

use crate::hooks::Proof;
use crate::model::Problem;
use crate::testing::*;

async fn with_webhook(more: &str) -> (TestService, String) {
    let hotbed = TestService::with_definitions(&(action("orders", "webhook", "", json!({})) + more)).await;
    let key = hotbed.events.handlers.key(&hotbed.operator(), (Kind::Action, &name("orders")), false).await.unwrap().key;
    (hotbed, key)
}

async fn post(hotbed: &TestService, key: &str, body: &str) -> Result<bool, Problem> {
    let path = (name("default"), name("orders"));
    hotbed.events.webhooks.receive(path, &[Proof::Key(key.to_owned())], body.as_bytes(), &Default::default()).await
}

#[tokio::test]
async fn an_object_is_the_payload_and_anything_else_is_its_body() {
    let (hotbed, key) = with_webhook("").await;
    for body in [r#"{"id": 7}"#, "[7]", "a=1"] {
        assert!(post(&hotbed, &key, body).await.unwrap());
    }
    hotbed.settle().await;
    let payloads = Value::from_iter(hotbed.world.events().iter().map(|event| event["payload"].clone()));
    assert_eq!(payloads, json!([{"id": 7}, {"body": [7]}, {"body": "a=1"}]));
}

#[tokio::test]
async fn renewing_the_key_ends_the_old_one() {
    let (hotbed, old) = with_webhook("").await;
    hotbed.events.handlers.key(&hotbed.operator(), (Kind::Action, &name("orders")), true).await.unwrap();
    assert_refused(post(&hotbed, &old, "{}").await, Code::Unauthorized, "no webhook");
}

#[tokio::test]
async fn a_pre_processor_can_drop_the_event() {
    let (hotbed, key) = with_webhook(&hook("sort", "PreProcessor", r#"print({"verdict": "drop"})"#, json!({}))).await;
    assert!(!post(&hotbed, &key, "{}").await.unwrap());
    assert!(hotbed.calls(Kind::Action, "orders").await.is_empty());
}

#[tokio::test]
async fn a_broken_pre_processor_asks_the_sender_to_try_again() {
    let (hotbed, key) = with_webhook(&hook("sort", "PreProcessor", "exit(1)", json!({}))).await;
    assert_refused(post(&hotbed, &key, "{}").await, Code::ServiceUnavailable, "pre-processor");
}
