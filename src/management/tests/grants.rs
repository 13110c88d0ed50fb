//! What only the operator may set.

use crate::model::{Applied, LockRequest, Problem};
use crate::testing::*;

const NO_CUSTOM: &str = "{kind: Workspace, name: default, custom_environments: false}";

async fn as_admin(stored: &str, wanted: &str) -> Result<Applied, Problem> {
    let hotbed = TestService::with_definitions(stored).await;
    hotbed.apply_as(&hotbed.admin("default").await, wanted).await
}

fn with(field: &str) -> String {
    format!("{{kind: Environment, name: e, description: One., {field}}}")
}

#[tokio::test]
async fn an_admin_cannot_name_an_image() {
    for field in ["image", "base"] {
        assert_refused(as_admin("", &with(&format!("{field}: 'python:3'"))).await, Code::Forbidden, field);
    }
}

#[tokio::test]
async fn an_admin_cannot_list_a_private_host() {
    for (host, part) in [("10.0.0.1:5432", "10.0.0.1"), ("LOCALHOST", "localhost")] {
        assert_refused(as_admin("", &with(&format!("network: ['{host}']"))).await, Code::Forbidden, part);
    }
}

#[tokio::test]
async fn an_admin_cannot_point_a_hook_at_a_private_host() {
    let hook = "{kind: Hook, name: h, event: Stop, url: 'http://127.0.0.1:9/'}";
    assert_refused(as_admin("", hook).await, Code::Forbidden, "127.0.0.1");
}

#[tokio::test]
async fn an_admin_can_keep_what_the_operator_has_granted() {
    let granted = with("image: 'python:3', network: ['10.0.0.1:5432']");
    as_admin(&granted, &granted.replace("One", "Two")).await.unwrap();
}

#[tokio::test]
async fn a_grant_that_an_admin_gives_up_is_gone() {
    let granted = with("network: ['10.0.0.1:5432']");
    let hotbed = TestService::with_definitions(&granted).await;
    let admin = hotbed.admin("default").await;
    hotbed.apply_as(&admin, &with("network: none")).await.unwrap();
    assert_refused(hotbed.apply_as(&admin, &granted).await, Code::Forbidden, "10.0.0.1");
}

#[tokio::test]
async fn an_admin_cannot_reach_another_workspace() {
    assert_refused(as_admin("", &with("workspace: other")).await, Code::Forbidden, "`other`");
}

#[tokio::test]
async fn an_admin_can_lower_the_quota_and_not_raise_it() {
    let quota = |size| format!("{{kind: Workspace, name: default, storage_quota: {size}}}");
    as_admin(&quota("2GB"), &quota("1GB")).await.unwrap();
    assert_refused(as_admin(&quota("2GB"), &quota("3GB")).await, Code::Forbidden, "storage_quota");
}

#[tokio::test]
async fn an_admin_cannot_allow_custom_environments() {
    assert_refused(
        as_admin(NO_CUSTOM, "{kind: Workspace, name: default}").await,
        Code::Forbidden,
        "custom_environments",
    );
}

#[tokio::test]
async fn locking_takes_the_same_grants_as_applying() {
    let hotbed = TestService::new().await;
    let documents = hotbed.apply_request(&with("base: 'debian:12'")).unwrap().documents;
    let request = LockRequest { documents, only: None, upgrade: false };
    let locked = hotbed.environments.lock(&hotbed.admin("default").await, request, &Default::default()).await;
    assert_refused(locked, Code::Forbidden, "`base`");
}

#[tokio::test]
async fn without_custom_environments_only_some_fields_of_default_can_be_set() {
    let default = |field| format!("{{kind: Environment, name: default, {field}}}");
    for refused in [with("extends: default"), default("packages: [six]"), default("reuse: false")] {
        assert_refused(as_admin(NO_CUSTOM, &refused).await, Code::Forbidden, "may not have custom environments");
    }
    as_admin(NO_CUSTOM, &default("secrets: [KEY]")).await.unwrap();
}
