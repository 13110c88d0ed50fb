use axum::Json;
use axum::extract::State;

use super::Shared;
use super::extract::{Named, Sent, Workspace};
use crate::model::{Applied, ApplyRequest, Arguments, Definition, Kind, Problem};

pub async fn apply(
    State(service): Shared,
    Workspace(workspace): Workspace,
    Sent(request): Sent<ApplyRequest>,
) -> Result<Json<Applied>, Problem> {
    service.apply(&workspace, request).await.map(Json)
}

pub async fn list(
    State(service): Shared,
    Workspace(workspace): Workspace,
    Named(kind): Named<Kind>,
) -> Result<Json<Vec<Definition>>, Problem> {
    service.definitions(&workspace, kind).await.map(Json)
}

pub async fn show(
    State(service): Shared,
    Workspace(workspace): Workspace,
    Named((kind, name)): Named<(Kind, String)>,
) -> Result<Json<Definition>, Problem> {
    service.definition(&workspace, kind, &name).await.map(Json)
}

pub async fn delete(
    State(service): Shared,
    Workspace(workspace): Workspace,
    Named((kind, name)): Named<(Kind, String)>,
) -> Result<Json<Definition>, Problem> {
    match kind {
        Kind::Workspace => service.delete_workspace(&name.parse()?).await.map(Json),
        _ => service.delete_definition(&workspace, kind, &name).await.map(Json),
    }
}

pub async fn render(
    State(service): Shared,
    Workspace(workspace): Workspace,
    Named(name): Named,
    Sent(arguments): Sent<Arguments>,
) -> Result<Json<String>, Problem> {
    service.render(&workspace, &name, arguments).await.map(Json)
}
