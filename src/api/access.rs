//! The routes for the caller's identity, tokens and the audit log.

use axum::Json;
use axum::extract::State;

use super::answer::Answer;
use super::body::Sent;
use super::extract::{Named, Options, Shared};
use super::openapi::Routes;
use crate::auth::{Actor, Admin};
use crate::model::{AuditEntry, Identity, NewToken, Page, Paging, TokenInfo, TokenRequest};

pub fn add_to(routes: &mut Routes) {
    routes.add("GET /v1/whoami", "whoami", "Show the caller's role, workspace and agent", whoami);
    routes.add("POST /v1/tokens", "create_token", "Make a token, which is shown this once", create);
    routes.add("GET /v1/tokens", "list_tokens", "List tokens", list);
    routes.add("DELETE /v1/tokens/{id}", "revoke_token", "Revoke a token, and cancel the runs that it started", revoke);
    routes.add("GET /v1/audit", "list_audit", "List the changes of admins and the operator, newest first", audit);
}

async fn whoami(actor: Actor) -> Json<Identity> {
    Json((*actor).clone())
}

async fn create(State(service): Shared, admin: Admin, Sent(request): Sent<TokenRequest>) -> Answer<NewToken> {
    service.changes.create_token(&admin, request).await.map(Json)
}

async fn list(State(service): Shared, admin: Admin, Options(paging): Options<Paging>) -> Answer<Page<TokenInfo>> {
    service.auth.tokens.list(&admin, &paging).await.map(Json)
}

async fn revoke(State(service): Shared, admin: Admin, Named(id): Named) -> Answer<TokenInfo> {
    service.auth.tokens.revoke(&admin, &id).await.map(Json)
}

async fn audit(State(service): Shared, admin: Admin, Options(paging): Options<Paging>) -> Answer<Page<AuditEntry>> {
    service.auth.audit_log(&admin, &paging).await.map(Json)
}
