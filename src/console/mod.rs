//! The admin console. Its pages are rendered on the server, and their scripts fetch live updates from the API.

mod access;
mod editor;
mod fields;
mod form;
mod libraries;
mod lists;
mod overview;
mod panels;
mod playground;
mod result;
mod runs;
mod sessions;
mod sign_in;
mod templates;
mod visit;
mod widgets;

use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, Request};
use axum::http::{HeaderName, HeaderValue, Method, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;

use visit::{Refused, Routes};

use crate::model::{Code, Problem};
use crate::service::Service;

const MAX_FORM_BYTES: usize = 16 << 20;
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; \
                      connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";
const ASSETS: [(&str, &str, &str); 5] = [
    ("style.css", "text/css", include_str!("assets/style.css")),
    ("page.js", "text/javascript", include_str!("assets/page.js")),
    ("colour.js", "text/javascript", include_str!("assets/colour.js")),
    ("live.js", "text/javascript", include_str!("assets/live.js")),
    ("icon.svg", "image/svg+xml", include_str!("assets/icon.svg")),
];

pub fn router(service: &Arc<Service>) -> Routes {
    let pages = [
        overview::routes,
        lists::routes,
        editor::routes,
        panels::routes,
        access::routes,
        playground::routes,
        runs::routes,
        result::routes,
        sessions::routes,
        libraries::routes,
    ];
    let missing =
        async || Refused::from(Problem::new(Code::NotFound, "there is no such page", "Choose one from the menu."));
    let others = Routes::new().route("/w/{workspace}/{*rest}", get(missing));
    let signed_in = pages.into_iter().fold(others, |all, routes| all.merge(routes()));
    let mut router =
        signed_in.route_layer(middleware::from_fn_with_state(service.clone(), visit::admit)).merge(sign_in::routes());
    for (name, media_type, content) in ASSETS {
        let asset = async move || ([(header::CONTENT_TYPE, format!("{media_type}; charset=utf-8"))], content);
        router = router.route(&format!("/assets/{name}"), get(asset));
    }
    router.route_layer(DefaultBodyLimit::max(MAX_FORM_BYTES)).route_layer(middleware::from_fn(guard))
}

/// Rejects forms from other origins, and adds the security headers. The `SameSite` cookie alone is not enough, because
/// a page on another port of the same host counts as the same site.
async fn guard(request: Request, next: Next) -> Response {
    let is_from_elsewhere = {
        let header = |name| request.headers().get(name).and_then(|value| value.to_str().ok());
        match (header("sec-fetch-site"), header("origin")) {
            (Some(site), _) => site != "same-origin",
            (None, Some(origin)) => origin.split_once("://").map(|(_, host)| host) != header("host"),
            (None, None) => false,
        }
    };
    let mut response = match request.method() != Method::GET && is_from_elsewhere {
        true => Problem::new(Code::Forbidden, "the form was sent from another site", "Use the console's own.")
            .into_response(),
        false => next.run(request).await,
    };
    for (name, value) in [
        ("content-security-policy", POLICY),
        ("x-content-type-options", "nosniff"),
        ("referrer-policy", "same-origin"),
        ("cross-origin-resource-policy", "same-origin"),
        ("cross-origin-opener-policy", "same-origin"),
        ("cache-control", "no-store"),
    ] {
        response.headers_mut().entry(HeaderName::from_static(name)).or_insert(HeaderValue::from_static(value));
    }
    response
}
