//! The pages that list the definitions of each kind.

use axum::response::IntoResponse;
use axum::routing::{get, post};
use serde_json::{Value, json};

use super::form::Form;
use super::visit::{Routes, Shown, Visit, all_pages};
use crate::model::{ApplyRequest, Definition, Document, Kind, Module, Origin, Page, Problem};

/// The kinds of definition that have a list and an editor.
pub const KINDS: [Kind; 6] = [Kind::Environment, Kind::Snippet, Kind::Module, Kind::Agent, Kind::Hook, Kind::Action];

const ROWS: usize = 100;

pub fn routes() -> Routes {
    let list = |routes: Routes, kind| {
        routes.route(&format!("/w/{{workspace}}/{kind}s"), get(move |visit| list(visit, kind, None)))
    };
    KINDS.into_iter().fold(Routes::new(), list).route("/w/{workspace}/modules", post(upload_modules))
}

pub async fn names(visit: &Visit, kind: Kind) -> Result<Vec<String>, Problem> {
    let stored = all_pages(async |paging| visit.service.definitions.list(&visit.admin, kind, &paging).await).await?;
    let built_in = (kind == Kind::Environment).then(|| "default".to_owned());
    let others = stored.iter().map(|definition| definition.key().1).filter(|name| Some(name) != built_in.as_ref());
    Ok(built_in.clone().into_iter().chain(others).collect())
}

/// A sentence that explains the kind, and the column headings of its list.
fn about(kind: Kind) -> (&'static str, &'static [&'static str]) {
    match kind {
        Kind::Environment => (
            "An environment is an image with its libraries, limits and access.",
            &["Description", "Libraries", "Network", "Warm"],
        ),
        Kind::Snippet => {
            ("A snippet is stored code that an agent can call or learn from.", &["Description", "Mode", "Environment"])
        }
        Kind::Module => ("A module is a Python file that environments and snippets can import.", &["Lines"]),
        Kind::Agent => (
            "An agent is a caller, with the environments and snippets that it may use.",
            &["Description", "Environments", "Snippets", "Rate limit"],
        ),
        Kind::Hook => (
            "A hook is a script that can deny or rewrite what an agent is about to do.",
            &["Description", "Event", "Matcher"],
        ),
        _ => (
            "An action is a script that reacts to an event or a schedule, and holds nothing up.",
            &["Description", "Event", "Schedule or matcher"],
        ),
    }
}

fn row(definition: &Definition) -> Value {
    let joined = |names: &[crate::model::Name]| names.iter().map(|name| &**name).collect::<Vec<_>>().join(", ");
    let cells = match definition {
        Definition::Snippet(snippet) => json!([snippet.description, snippet.mode, snippet.environment]),
        Definition::Module(module) => json!([module.code.as_deref().unwrap_or_default().lines().count()]),
        Definition::Agent(agent) => {
            let environments = if agent.code {
                joined(&[&[Default::default()], &agent.environments[..]].concat())
            } else {
                "None".to_owned()
            };
            json!([agent.description, environments, joined(&agent.snippets), agent.rate_limit])
        }
        Definition::Hook(handler) | Definition::Action(handler) => {
            json!([handler.description, handler.event, handler.schedule.as_ref().or(handler.matcher.as_ref())])
        }
        Definition::Environment(_) | Definition::Workspace(_) => json!([]),
    };
    json!({"name": definition.key().1, "cells": cells})
}

async fn list(visit: Visit, kind: Kind, problem: Option<Problem>) -> Shown {
    let service = &visit.service;
    let paging = visit.paging(ROWS);
    let (rows, next): (Vec<_>, _) = if kind == Kind::Environment {
        let Page { items, next } = service.environments.list(&visit.admin, &paging).await?;
        let row = |info: &crate::model::EnvironmentInfo| json!({"name": info.name, "cells": [info.description, info.packages.len(), info.network.to_string(), info.warm_sandboxes]});
        (items.iter().map(row).collect(), next)
    } else {
        let Page { items, next } = service.definitions.list(&visit.admin, kind, &paging).await?;
        (items.iter().map(row).collect(), next)
    };
    let (purpose, headings) = about(kind);
    let values = json!({
        "kind": kind.to_string(), "purpose": purpose, "headings": headings, "rows": rows, "next": visit.next_page(next), "problem": problem,
    });
    let status = problem.map_or(Default::default(), |problem| crate::web::status_of(problem.code));
    Ok((status, visit.page("list", &format!("{kind:?}s"), values).await).into_response())
}

/// Stores all of the uploaded modules or none. It never replaces a module, because the uploader has not seen the stored
/// code.
async fn upload_modules(visit: Visit, form: Form) -> Shown {
    let uploaded = async {
        let taken = names(&visit, Kind::Module).await?;
        let mut documents = Vec::new();
        for (file, code) in form.uploads {
            if taken.contains(&file) {
                return Err(Problem::invalid(
                    format!("the module `{file}` exists already"),
                    "Open it, and upload its new code there.",
                ));
            }
            let module = Module {
                kind: Default::default(),
                name: file.parse()?,
                workspace: None,
                file: None,
                code: Some(code?),
            };
            let origin = Origin { code_start: Some((file.clone(), 1)), file, ..Origin::default() };
            documents.push(Document {
                definition: Definition::Module(module),
                lock: None,
                origin,
                granted: Vec::new(),
            });
        }
        visit
            .service
            .changes
            .apply(&visit.admin, ApplyRequest { documents, dry_run: false, prune: false, locked: false })
            .await
    };
    match uploaded.await {
        Ok(_) => visit.go_to("modules?done=saved"),
        Err(problem) => list(visit, Kind::Module, Some(problem)).await,
    }
}
