//! The pages for tokens, secrets and the audit log.
//!
//! A token is shown once, when it is created, and a secret's value is never shown.

use axum::response::IntoResponse;
use axum::routing::{get, post};
use serde_json::json;

use super::form::Form;
use super::lists;
use super::visit::{Routes, Shown, Visit, all_pages};
use crate::model::{Code, Kind, NewToken, Problem, Role, TokenRequest};
use crate::web::status_of;

const AUDIT_ROWS: usize = 100;

pub fn routes() -> Routes {
    Routes::new()
        .route("/w/{workspace}/audit", get(audit))
        .route("/w/{workspace}/tokens", get(|visit| tokens(visit, Form::default(), None)).post(create_token))
        .route("/w/{workspace}/tokens/{id}/revoke", post(revoke))
        .route("/w/{workspace}/secrets", get(|visit| secrets(visit, Form::default(), None)).post(set_secret))
        .route("/w/{workspace}/secrets/{name}/delete", post(delete_secret))
}

async fn tokens(visit: Visit, form: Form, made: Option<Result<NewToken, Problem>>) -> Shown {
    let agents = lists::names(&visit, Kind::Agent)
        .await?
        .into_iter()
        .map(|name| (format!("agent:{name}"), format!("The agent {name}")));
    let operator = (visit.admin.role == Role::Operator).then_some(("operator", "The operator of all workspaces"));
    let others = [("admin", "An admin of this workspace")]
        .into_iter()
        .chain(operator)
        .map(|(value, label)| (value.to_owned(), label.to_owned()));
    let chosen = visit.query("holder").unwrap_or(form.get("holder"));
    let holders: Vec<_> = agents
        .chain(others)
        .map(|(value, label)| json!({"is_chosen": value == chosen, "value": value, "label": label}))
        .collect();
    let (new, problem) = made
        .map_or((None, None), |made| made.map_or_else(|problem| (None, Some(problem)), |new| (Some(new.token), None)));
    let values = json!({
        "tokens": all_pages(async |paging| visit.service.auth.tokens.list(&visit.admin, &paging).await).await?, "holders": holders,
        "note": problem.as_ref().map(|_| form.get("note")), "new": new, "problem": problem, "own": visit.admin.token,
    });
    let status = problem.map_or(Default::default(), |problem| status_of(problem.code));
    Ok((status, visit.page("tokens", "Tokens", values).await).into_response())
}

async fn create_token(visit: Visit, form: Form) -> Shown {
    let (role, agent) = match form.get("holder").strip_prefix("agent:") {
        Some(name) => (Role::Agent, Some(name.parse()?)),
        None if form.get("holder") == "operator" => (Role::Operator, None),
        None if form.get("holder") == "admin" => (Role::Admin, None),
        None => return Err(Problem::invalid("the token has no holder", "Choose one from the list.").into()),
    };
    let made = visit
        .service
        .changes
        .create_token(&visit.admin, TokenRequest { role, agent, note: form.get("note").trim().to_owned() })
        .await;
    tokens(visit, form, Some(made)).await
}

async fn revoke(visit: Visit, _: Form) -> Shown {
    visit.service.auth.tokens.revoke(&visit.admin, &visit.named("id")?).await?;
    visit.go_to("tokens?done=revoked")
}

/// `refusal` is an error with the name of the field that caused it. The submitted value is never put back into the
/// page.
async fn secrets(visit: Visit, form: Form, refusal: Option<(&str, Problem)>) -> Shown {
    let of = |field| refusal.as_ref().filter(|(own, _)| *own == field).map(|(_, problem)| problem);
    let values = json!({
        "secrets": all_pages(async |paging| visit.service.definitions.secrets.list(&visit.admin, &paging).await).await?,
        "name": form.get("name"), "name_problem": of("name"), "value_problem": of("value"),
    });
    let status = refusal.as_ref().map_or(Default::default(), |(_, problem)| status_of(problem.code));
    Ok((status, visit.page("secrets", "Secrets", values).await).into_response())
}

async fn set_secret(visit: Visit, form: Form) -> Shown {
    let refusal = match form.get("name").trim().parse() {
        Ok(name) => {
            match visit
                .service
                .changes
                .set_secret(&visit.admin, &name, form.get("value").as_bytes().to_vec().into())
                .await
            {
                Ok(_) => return visit.go_to("secrets?done=saved"),
                Err(problem @ Problem { code: Code::InvalidInput, .. }) => {
                    ("value", Problem { hint: String::new(), ..problem })
                }
                Err(problem) => ("value", problem),
            }
        }
        Err(problem) => ("name", problem),
    };
    secrets(visit, form, Some(refusal)).await
}

async fn delete_secret(visit: Visit, _: Form) -> Shown {
    visit.service.definitions.secrets.delete(&visit.admin, &visit.named("name")?).await?;
    visit.go_to("secrets?done=deleted")
}

async fn audit(visit: Visit) -> Shown {
    let page = visit.service.auth.audit_log(&visit.admin, &visit.paging(AUDIT_ROWS)).await?;
    Ok(visit.page("audit", "Audit log", json!({"entries": page.items, "next": visit.next_page(page.next)})).await)
}
