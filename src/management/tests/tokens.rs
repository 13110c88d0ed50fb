//! Tokens, and the sign-ins that stand for them.

use axum::http::{HeaderMap, HeaderName};

use crate::auth::{Transport, csrf_token_of};
use crate::model::{NewToken, Role, TokenRequest};
use crate::testing::*;

async fn admin_token(hotbed: &TestService) -> NewToken {
    let request = TokenRequest { role: Role::Admin, agent: None, note: String::new() };
    hotbed.changes.create_token(&hotbed.operator(), request).await.unwrap()
}

fn headers(pairs: &[(&'static str, &str)]) -> HeaderMap {
    pairs.iter().map(|(name, value)| (HeaderName::from_static(name), value.parse().unwrap())).collect()
}

/// The cookie's value, and the header that carries it.
async fn sign_in(hotbed: &TestService, token: &NewToken) -> (String, String) {
    let value = hotbed.auth.sign_ins.with_token(&token.token).await.unwrap();
    (value.clone(), format!("{}={value}", hotbed.auth.sign_ins.cookie_name()))
}

#[tokio::test]
async fn only_the_socket_needs_no_token() {
    let hotbed = TestService::new().await;
    assert_eq!(hotbed.auth.authenticate(Transport::Socket, &headers(&[])).await.unwrap().role, Role::Operator);
    assert!(hotbed.auth.authenticate(Transport::Tcp, &headers(&[])).await.is_err());
}

#[tokio::test]
async fn a_bad_token_on_the_socket_does_not_become_the_operator() {
    let hotbed = TestService::new().await;
    for value in ["Bearer hb_wrong", "Bearer ", "Basic abc", "Bearer hbr_made-up"] {
        assert!(hotbed.auth.authenticate(Transport::Socket, &headers(&[("authorization", value)])).await.is_err());
    }
}

#[tokio::test]
async fn an_admin_cannot_make_an_operators_token() {
    let hotbed = TestService::new().await;
    let request = TokenRequest { role: Role::Operator, agent: None, note: String::new() };
    let made = hotbed.changes.create_token(&hotbed.admin("default").await, request).await;
    assert_refused(made.map(drop), Code::Forbidden, "operator");
}

#[tokio::test]
async fn revoking_a_token_cancels_its_runs() {
    let hotbed = TestService::new().await;
    let admin = hotbed.admin("default").await;
    let id = hotbed.begin_as(&admin, r#"wait("never")"#).await;
    hotbed.auth.tokens.revoke(&hotbed.operator(), admin.token.as_ref().unwrap()).await.unwrap();
    assert_eq!(hotbed.follow(&id).await.summary.status, Status::Cancelled);
}

#[tokio::test]
async fn an_older_reading_of_the_tokens_never_replaces_a_newer_one() {
    let hotbed = TestService::new().await;
    let made = admin_token(&hotbed).await;
    hotbed.auth.tokens.reload(2).await.unwrap();
    hotbed.execute_sql("DELETE FROM tokens").await;
    for (revision, is_valid) in [(1, true), (3, false)] {
        hotbed.auth.tokens.reload(revision).await.unwrap();
        assert_eq!(hotbed.auth.holder_of(&made.token).is_ok(), is_valid);
    }
}

#[tokio::test]
async fn the_consoles_cookie_opens_the_api_only_with_its_csrf_token() {
    let hotbed = TestService::new().await;
    let (value, cookie) = sign_in(&hotbed, &admin_token(&hotbed).await).await;
    for (csrf, is_valid) in [(&*csrf_token_of(&value), true), ("other", false)] {
        let request = headers(&[("cookie", &cookie), ("x-csrf-token", csrf)]);
        assert_eq!(hotbed.auth.authenticate(Transport::Tcp, &request).await.is_ok(), is_valid);
    }
}

#[tokio::test]
async fn a_sign_in_lasts_twelve_hours() {
    let hotbed = TestService::new().await;
    let (_, cookie) = sign_in(&hotbed, &admin_token(&hotbed).await).await;
    for (hours, is_valid) in [(11, true), (1, false)] {
        hotbed.advance(hours * HOUR).await;
        hotbed.settle().await;
        assert_eq!(hotbed.auth.sign_ins.find(&headers(&[("cookie", &cookie)])).await.is_some(), is_valid);
    }
}

#[tokio::test]
async fn an_invitation_works_once_and_for_five_minutes() {
    let hotbed = TestService::new().await;
    let sign_ins = &hotbed.auth.sign_ins;
    let used = sign_ins.invite(&hotbed.operator()).await.unwrap();
    let late = sign_ins.invite(&hotbed.operator()).await.unwrap();
    sign_ins.with_invitation(&used).await.unwrap();
    assert_refused(sign_ins.with_invitation(&used).await, Code::Unauthorized, "has been used");
    hotbed.advance(5 * MINUTE).await;
    assert_refused(sign_ins.with_invitation(&late).await, Code::Unauthorized, "too old");
}
