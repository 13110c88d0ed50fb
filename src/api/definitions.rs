//! The routes that apply, show and delete definitions, and render snippets.

use axum::Json;
use axum::extract::State;

use super::answer::Answer;
use super::body::Sent;
use super::extract::{Named, Options, Shared};
use super::openapi::Routes;
use crate::agent_text::SnippetTool;
use crate::auth::{Actor, Admin, Operator};
use crate::model::{Applied, ApplyRequest, Arguments, Definition, Kind, Page, Paging, Rendered};

pub fn add_to(routes: &mut Routes) {
    routes.add("POST /v1/apply", "apply", "Store definitions, all or none", apply);
    routes.add("GET /v1/snippets", "list_snippets", "List snippets", snippets);
    routes.add("GET /v1/snippets/{name}", "get_snippet", "Show a snippet", snippet);
    routes.add("POST /v1/snippets/{name}/render", "render", "Show the code that would run", render);
    routes.add("GET /v1/tools", "list_tools", "List the snippets that can be run, as tools for a model", tools);
    for kind in [Kind::Module, Kind::Agent, Kind::Hook, Kind::Action] {
        let list = async move |State(service): Shared, admin: Admin, Options(paging): Options<Paging>| {
            service.definitions.list(&admin, kind, &paging).await.map(Json)
        };
        let show = async move |State(service): Shared, admin: Admin, Named(name): Named| {
            service.definitions.get(&admin, kind, &name).await.map(Json)
        };
        routes.add(&format!("GET /v1/{kind}s"), &format!("list_{kind}s"), &format!("List {kind}s"), list);
        routes.add(&format!("GET /v1/{kind}s/{{name}}"), &format!("get_{kind}"), &format!("Show one {kind}"), show);
    }
    for kind in [Kind::Environment, Kind::Snippet, Kind::Module, Kind::Agent, Kind::Hook, Kind::Action] {
        let delete = async move |State(service): Shared, admin: Admin, Named(name): Named| {
            service.changes.delete_definition(&admin, kind, &name).await.map(Json)
        };
        let summary = format!("Delete one {kind}, unless something needs it");
        routes.add(&format!("DELETE /v1/{kind}s/{{name}}"), &format!("delete_{kind}"), &summary, delete);
    }
    routes.add("GET /v1/workspaces", "list_workspaces", "List workspaces", workspaces);
    routes.add("GET /v1/workspaces/{name}", "get_workspace", "Show a workspace's settings", workspace);
    routes.add(
        "DELETE /v1/workspaces/{name}",
        "delete_workspace",
        "Delete a workspace with all that it holds",
        delete_workspace,
    );
}

async fn apply(State(service): Shared, admin: Admin, Sent(request): Sent<ApplyRequest>) -> Answer<Applied> {
    service.changes.apply(&admin, request).await.map(Json)
}

async fn snippets(State(service): Shared, actor: Actor, Options(paging): Options<Paging>) -> Answer<Page<Definition>> {
    service.definitions.snippets(&actor, &paging).await.map(Json)
}

async fn tools(State(service): Shared, actor: Actor, Options(paging): Options<Paging>) -> Answer<Page<SnippetTool>> {
    service.definitions.tools(&actor, &paging).await.map(Json)
}

async fn snippet(State(service): Shared, actor: Actor, Named(name): Named) -> Answer<Definition> {
    service.definitions.snippet(&actor, &name).await.map(Json)
}

async fn render(
    State(service): Shared,
    actor: Actor,
    Named(name): Named,
    Sent(arguments): Sent<Arguments>,
) -> Answer<Rendered> {
    service.definitions.render(&actor, &name, arguments).await.map(Json)
}

async fn workspaces(
    State(service): Shared,
    operator: Operator,
    Options(paging): Options<Paging>,
) -> Answer<Page<Definition>> {
    service.definitions.workspaces(&operator, &paging).await.map(Json)
}

async fn workspace(State(service): Shared, operator: Operator, Named(name): Named) -> Answer<Definition> {
    service.definitions.workspace(&operator, &name).await.map(Json)
}

async fn delete_workspace(State(service): Shared, operator: Operator, Named(name): Named) -> Answer<Definition> {
    service.changes.delete_workspace(&operator, &name).await.map(Json)
}
