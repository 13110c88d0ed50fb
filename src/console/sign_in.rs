//! Signing in to the console, with a token or a one-time link, and signing out.

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::{Query, Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use serde_json::json;

use super::form::Form;
use super::templates::render;
use super::visit::Routes;
use crate::auth::{SIGN_IN_LASTS, SignIn, csrf_token_of};
use crate::model::{Name, Problem};
use crate::service::Service;

type Fields = Query<HashMap<String, String>>;

pub fn routes() -> Routes {
    Routes::new().route("/", get(enter)).route("/sign-in", get(by_link).post(by_token)).route("/sign-out", post(leave))
}

/// Redirects to the overview, or to the sign-in page. The operator switches workspace here, with `?workspace=`.
async fn enter(State(service): State<Arc<Service>>, Query(query): Fields, headers: HeaderMap) -> Redirect {
    let Some(SignIn { actor, .. }) = service.auth.sign_ins.find(&headers).await else {
        return Redirect::to("/sign-in");
    };
    let wanted = query.get("workspace").and_then(|name| name.trim().parse::<Name>().ok());
    Redirect::to(&format!("/w/{}/overview", wanted.as_ref().unwrap_or(&actor.workspace)))
}

async fn by_link(State(service): State<Arc<Service>>, Query(query): Fields, headers: HeaderMap) -> Response {
    match query.get("code") {
        Some(code) => answer(&service, &headers, service.auth.sign_ins.with_invitation(code).await),
        None => page(None).into_response(),
    }
}

async fn by_token(State(service): State<Arc<Service>>, headers: HeaderMap, request: Request) -> Response {
    let signed_in =
        async { service.auth.sign_ins.with_token(Form::unchecked(request).await?.get("token").trim()).await };
    answer(&service, &headers, signed_in.await)
}

async fn leave(State(service): State<Arc<Service>>, headers: HeaderMap, request: Request) -> Response {
    let form = Form::unchecked(request).await.unwrap_or_default();
    match service.auth.sign_ins.cookie(&headers) {
        Some(cookie) if form.get("csrf") != csrf_token_of(cookie) => Redirect::to("/").into_response(),
        cookie => {
            let signed_out = service.auth.sign_ins.sign_out(cookie.unwrap_or_default()).await;
            signed_out.map(|()| (set_cookie(&service, &headers, "", 0), Redirect::to("/sign-in"))).into_response()
        }
    }
}

fn answer(service: &Service, headers: &HeaderMap, signed_in: Result<String, Problem>) -> Response {
    match signed_in {
        // This is a page that refreshes, and not an HTTP redirect. After a link from another site, the browser would
        // not send the new `SameSite=Strict` cookie with the redirected request.
        Ok(value) => {
            let onward = Html(
                "<!doctype html><meta http-equiv=refresh content='0;url=/'><title>hotbed</title><a href=/>Go on</a>",
            );
            (set_cookie(service, headers, &value, SIGN_IN_LASTS.as_secs()), onward).into_response()
        }
        Err(problem) => (StatusCode::UNAUTHORIZED, page(Some(problem))).into_response(),
    }
}

fn page(problem: Option<Problem>) -> Html<String> {
    let body = render("sign_in", &json!({"problem": problem}));
    Html(render("layout", &json!({"title": "Sign in", "body": body, "identity": null, "done": null})))
}

fn set_cookie(service: &Service, headers: &HeaderMap, value: &str, seconds: u64) -> [(header::HeaderName, String); 1] {
    let is_https = |name| headers.get(name).is_some_and(|value| value.as_bytes().starts_with(b"https"));
    let secure = if is_https("x-forwarded-proto") || is_https("origin") { "; Secure" } else { "" };
    let attributes = format!("Path=/; Max-Age={seconds}; HttpOnly; SameSite=Strict{secure}");
    [(header::SET_COOKIE, format!("{}={value}; {attributes}", service.auth.sign_ins.cookie_name()))]
}
