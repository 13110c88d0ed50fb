//! The panels beside a stored definition's form, which show its image, a way to test it, or its recent calls.

use axum::response::{Html, IntoResponse};
use axum::routing::{get, post};
use serde_json::{Map, Value, json};

use super::form::Form;
use super::visit::{Routes, Shown, Visit};
use super::widgets::plain;
use crate::model::{
    Call, CallStatus, Definition, Handler, Kind, Mode, Name, Paging, ParameterType, Problem, Size, Snippet,
};
use crate::updates::Updates;
use crate::web::Download;

const RECENT_CALLS: usize = 20;

pub fn routes() -> Routes {
    let routes = [Kind::Hook, Kind::Action].into_iter().fold(Routes::new(), |routes, kind| {
        let path = |end| format!("/w/{{workspace}}/{kind}s/{{name}}/{end}");
        routes
            .route(&path("test"), post(move |visit, form| test(visit, kind, form)))
            .route(&path("key"), post(move |visit, _: Form| key(visit, kind)))
            .route(&path("home"), get(move |visit| home(visit, kind)).post(move |visit, _: Form| clear(visit, kind)))
    });
    routes.route("/w/{workspace}/actions/{name}/retry", post(retry))
}

pub async fn of(visit: &Visit, kind: Kind, name: &Name, stored: Option<&Definition>) -> Result<String, Problem> {
    Ok(match stored {
        _ if kind == Kind::Environment => environment(visit, name).await?,
        Some(Definition::Snippet(snippet)) if snippet.mode != Mode::Guide => {
            visit.fragment("snippet_panel", trial(snippet))
        }
        Some(Definition::Agent(_)) => visit.fragment("agent_panel", json!({"name": name})),
        Some(Definition::Hook(handler) | Definition::Action(handler)) => calls(visit, kind, handler).await?,
        _ => String::new(),
    })
}

async fn environment(visit: &Visit, name: &Name) -> Result<String, Problem> {
    // This can fail for a stored environment that the workspace is no longer allowed to use.
    let info = match visit.service.environments.show(&visit.admin, name).await {
        Ok(info) => info,
        Err(problem) => return Ok(visit.fragment("problem", json!(problem))),
    };
    let limits =
        format!("{} of memory, {} of storage, {}", info.limits.memory, info.limits.storage, info.limits.timeout);
    let size = info.image_bytes.map(|bytes| Size(bytes).to_string());
    Ok(visit.fragment("environment_panel", json!({"info": info, "size": size, "limits": limits})))
}

fn trial(snippet: &Snippet) -> Value {
    let parameters = snippet.parameters.iter().map(|(name, parameter)| {
        let flags = (parameter.kind == Some(ParameterType::Boolean)).then(|| vec![true.into(), false.into()]);
        json!({
            "name": name, "type": parameter.kind, "description": parameter.description,
            "is_required": parameter.default.is_none(), "default": parameter.default.as_ref().map(plain),
            "choices": parameter.choices.clone().or(flags).map(|choices| choices.iter().map(plain).collect::<Vec<_>>()),
        })
    });
    json!({"name": snippet.name, "parameters": parameters.collect::<Vec<_>>()})
}

async fn calls(visit: &Visit, kind: Kind, handler: &Handler) -> Result<String, Problem> {
    let paging = Paging { limit: Some(RECENT_CALLS), cursor: None };
    let calls = visit.service.events.handlers.calls(&visit.admin, (kind, &handler.name), &paging).await?.items;
    let values = json!({
        "kind": kind.to_string(), "name": handler.name, "has_key": handler.has_key(), "keeps_home": handler.keeps_home(),
        "sample": format!("{:#}", Value::from(handler.event.sample())),
        "calls": calls.iter().map(|call| outcome(call, kind == Kind::Action)).collect::<Vec<_>>(),
    });
    Ok(visit.fragment("handler_panel", values))
}

fn outcome(call: &Call, is_stored_action: bool) -> Value {
    let has_failed = !matches!(call.status, CallStatus::Queued | CallStatus::Running | CallStatus::Succeeded);
    let notes: Vec<_> =
        call.notes.iter().map(|note| json!({"name": note.name, "data": note.data.to_string()})).collect();
    json!({"call": call, "notes": notes, "may_retry": is_stored_action && has_failed, "decision": null})
}

async fn test(visit: Visit, kind: Kind, form: Form) -> Shown {
    let name: Name = visit.named("name")?;
    let tried = async {
        let malformed = |error| Problem::invalid(format!("the event is not one JSON object: {error}"), "");
        let fields: Map<_, _> = serde_json::from_str(form.get("event")).map_err(malformed)?;
        let service = visit.service.clone();
        let admin = visit.admin.clone();
        // The call runs in its own task, so that it is not cut off halfway if the browser disconnects.
        let trial = visit.service.spawn(async move {
            service.events.handlers.test(&admin, (kind, &name), fields, &Updates::default(), admin.lifetime()).await
        });
        trial.await.expect("it is never aborted")
    };
    let page = match tried.await {
        Ok(trial) => {
            let mut values = outcome(&trial.call, false);
            values["decision"] = trial.decision.map(|decision| format!("{:#}", json!(decision))).into();
            visit.fragment("call", values)
        }
        Err(problem) => visit.fragment("problem", json!(problem)),
    };
    Ok(Html(page).into_response())
}

async fn key(visit: Visit, kind: Kind) -> Shown {
    let page = match visit.service.events.handlers.key(&visit.admin, (kind, &visit.named("name")?), false).await {
        Ok(key) => format!(
            "<pre>{}</pre>",
            handlebars::html_escape(&key.path.into_iter().chain([key.key]).collect::<Vec<_>>().join("\n"))
        ),
        Err(problem) => visit.fragment("problem", json!(problem)),
    };
    Ok(Html(page).into_response())
}

async fn home(visit: Visit, kind: Kind) -> Shown {
    let name: Name = visit.named("name")?;
    let archive = visit.service.events.handlers.home(&visit.admin, (kind, &name)).await?;
    Ok(Download::of(archive, &format!("{name}.tar"), "application/x-tar").await?.into_response())
}

async fn clear(visit: Visit, kind: Kind) -> Shown {
    let name: Name = visit.named("name")?;
    visit.service.events.handlers.clear_home(&visit.admin, (kind, &name)).await?;
    visit.go_to(format_args!("{kind}s/{name}?done=cleared"))
}

async fn retry(visit: Visit, form: Form) -> Shown {
    let name: Name = visit.named("name")?;
    visit.service.events.handlers.retry_call(&visit.admin, &name, &form.get("call").parse()?).await?;
    visit.go_to(format_args!("actions/{name}?done=queued"))
}
