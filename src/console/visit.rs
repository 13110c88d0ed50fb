//! The context of a signed-in request (its admin and its workspace), and the layout around the page that answers it.

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::{FromRequestParts, Path, Query, Request, State};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::middleware::Next;
use axum::response::{Html, IntoResponse, Redirect, Response};
use serde_json::{Value, json};

use super::templates::render;
use crate::auth::{Admin, SignIn};
use crate::model::{MAX_PAGE_ITEMS, Page, Paging, Problem};
use crate::service::Service;
use crate::web;

const SECTIONS: [&str; 15] = [
    "overview",
    "playground",
    "runs",
    "sessions",
    "refusals",
    "libraries",
    "environments",
    "snippets",
    "modules",
    "hooks",
    "actions",
    "agents",
    "tokens",
    "secrets",
    "audit",
];

#[derive(Clone)]
pub struct Visit {
    pub service: Arc<Service>,
    pub admin: Arc<Admin>,
    pub csrf: String,
    path: HashMap<String, String>,
    query: HashMap<String, String>,
    section: String,
}

/// An error from a page's handler, which `admit` renders as an error page.
pub struct Refused(Problem);

pub type Routes = axum::Router<Arc<Service>>;
pub type Shown = Result<Response, Refused>;

impl From<Problem> for Refused {
    fn from(problem: Problem) -> Self {
        Self(problem)
    }
}

impl From<crate::store::StoreError> for Refused {
    fn from(error: crate::store::StoreError) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for Refused {
    fn into_response(self) -> Response {
        (web::status_of(self.0.code), axum::Extension(self.0)).into_response()
    }
}

/// Middleware for every page that needs a sign-in. It provides the `Visit`, and renders errors as pages.
pub async fn admit(
    State(service): State<Arc<Service>>,
    Path(path): Path<HashMap<String, String>>,
    Query(query): Query<HashMap<String, String>>,
    mut request: Request,
    next: Next,
) -> Response {
    let found = service.auth.sign_ins.find(request.headers()).await;
    let Some(SignIn { actor, csrf_token: csrf }) = found else { return Redirect::to("/sign-in").into_response() };
    let section = request.uri().path().split('/').skip(3).find(|part| *part != "new").unwrap_or_default();
    let section = if section == "chats" { "runs" } else { section }.to_owned();
    let wanted = path.get("workspace").map(|name| name.parse()).transpose();
    let (actor, refusal) = match wanted.and_then(|workspace| actor.clone().in_workspace(workspace)) {
        Ok(actor) => (actor, None),
        Err(problem) => (actor, Some(Refused(problem))),
    };
    let admin = Arc::new(actor.clone().into_admin().expect("only admins sign in"));
    let visit = Visit { service, admin, csrf, path, query, section };
    request.extensions_mut().insert(visit.clone());
    let mut response = match refusal {
        Some(refusal) => refusal.into_response(),
        None => next.run(request).await,
    };
    if let Some(problem) = response.extensions_mut().remove::<Problem>() {
        response = (response.status(), visit.page("refusal", "That did not work", json!({"problem": problem})).await)
            .into_response();
    }
    response.extensions_mut().insert(actor);
    response
}

impl<S: Sync> FromRequestParts<S> for Visit {
    type Rejection = StatusCode;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, StatusCode> {
        parts.extensions.get().cloned().ok_or(StatusCode::UNAUTHORIZED)
    }
}

impl Visit {
    pub fn named<T: std::str::FromStr<Err = Problem>>(&self, part: &str) -> Result<T, Problem> {
        self.path[part].parse()
    }

    /// A query parameter's value. An empty one counts as absent.
    pub fn query(&self, name: &str) -> Option<&str> {
        self.query.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    pub fn paging(&self, limit: usize) -> Paging {
        Paging { limit: Some(limit), cursor: self.query("cursor").map(str::to_owned) }
    }

    /// The query string for the next page of a list, which keeps the current filters.
    pub fn next_page(&self, next: Option<String>) -> Option<String> {
        let mut query = url::form_urlencoded::Serializer::new(String::new());
        query.extend_pairs(self.query.iter().filter(|(name, _)| !["cursor", "done"].contains(&name.as_str())));
        Some(format!("?{}", query.append_pair("cursor", &next?).finish()))
    }

    pub fn link(&self, rest: impl std::fmt::Display) -> String {
        format!("/w/{}/{rest}", self.admin.workspace)
    }

    pub fn go_to(&self, rest: impl std::fmt::Display) -> Shown {
        Ok(Redirect::to(&self.link(rest)).into_response())
    }

    /// Renders a template without the layout.
    pub fn fragment(&self, template: &str, mut values: Value) -> String {
        values["base"] = self.link("").trim_end_matches('/').into();
        values["csrf"] = self.csrf.clone().into();
        render(template, &values)
    }

    pub async fn page(&self, template: &str, title: &str, mut values: Value) -> Response {
        let mut workspaces = Vec::new();
        if let Ok(operator) = (**self.admin).clone().into_operator() {
            let all = all_pages(async |paging| self.service.definitions.workspaces(&operator, &paging).await)
                .await
                .unwrap_or_default();
            workspaces.extend(all.iter().map(|workspace| workspace.key().1));
            // A workspace is listed only once something is stored in it.
            let current = self.admin.workspace.to_string();
            workspaces.extend((!workspaces.contains(&current)).then_some(current));
        }
        let sections = SECTIONS.map(|name| json!({"name": name, "is_current": name == self.section}));
        // The `done` parameter only selects one of these words, so that a crafted URL cannot put its own text on the
        // page.
        let done = ["saved", "deleted", "revoked", "cleared", "queued", "forked", "closed"]
            .into_iter()
            .find(|&word| self.query("done") == Some(word));
        values["title"] = title.into();
        let frame = json!({
            "title": title, "body": self.fragment(template, values), "sections": sections, "done": done,
            "identity": ***self.admin, "workspaces": workspaces,
        });
        Html(self.fragment("layout", frame)).into_response()
    }
}

/// Fetches every page of a paginated list, and returns all the items.
pub async fn all_pages<T, Listing: Future<Output = Result<Page<T>, Problem>>>(
    list: impl Fn(Paging) -> Listing,
) -> Result<Vec<T>, Problem> {
    let mut items = Vec::new();
    let mut cursor = None;
    loop {
        let page = list(Paging { limit: Some(MAX_PAGE_ITEMS), cursor }).await?;
        items.extend(page.items);
        let Some(next) = page.next else { return Ok(items) };
        cursor = Some(next);
    }
}
