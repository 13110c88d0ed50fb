//! The routes that show, select, build, verify and lock environments, and prune their images.

use axum::Json;
use axum::extract::State;
use schemars::JsonSchema;
use serde::Deserialize;

use super::answer::Answer;
use super::body::Sent;
use super::extract::{Named, Options, Shared};
use super::openapi::Routes;
use super::runs::Period;
use super::work::{Outcome, Work};
use crate::auth::{Actor, Admin, Operator};
use crate::model::{
    Addition, Build, EnvironmentInfo, LockRequest, Locked, Page, Paging, Pruned, Report, Selection, Task, WantedLibrary,
};

pub fn add_to(routes: &mut Routes) {
    routes.add("GET /v1/environments", "list_environments", "List environments, `default` first", list);
    routes.add("GET /v1/environments/{name}", "get_environment", "Show an environment", show);
    routes.add("POST /v1/select", "select", "Say which environment fits a task, and why", select);
    routes.add(
        "POST /v1/environments/{name}/build",
        "build",
        "Build an environment's image, unless it is cached",
        build,
    );
    routes.add(
        "POST /v1/environments/{name}/verify",
        "verify",
        "Import each package and prove the caps from inside",
        verify,
    );
    routes.add(
        "POST /v1/environments/{name}/add",
        "add_packages",
        "Add packages, build and verify, or change nothing",
        add,
    );
    routes.add("GET /v1/libraries", "list_libraries", "List what runs have lacked or installed", libraries);
    routes.add("POST /v1/locks", "lock", "Resolve every version and hash, and store nothing", lock);
    routes.add("POST /v1/prune", "prune", "Remove the images that no environment needs", prune);
}

async fn list(State(service): Shared, actor: Actor, Options(paging): Options<Paging>) -> Answer<Page<EnvironmentInfo>> {
    service.environments.list(&actor, &paging).await.map(Json)
}

async fn show(State(service): Shared, actor: Actor, Named(name): Named) -> Answer<EnvironmentInfo> {
    service.environments.show(&actor, &name).await.map(Json)
}

async fn select(actor: Actor, work: Work, Sent(task): Sent<Task>) -> Outcome<Selection> {
    work.answer(actor.lifetime().clone(), async move |service, updates, _| {
        service.selector.select(&actor, task, &updates).await
    })
    .await
}

async fn build(admin: Admin, work: Work, Named(name): Named) -> Outcome<Build> {
    work.answer(admin.lifetime().clone(), async move |service, updates, _| {
        service.environments.build(&admin, &name, &updates).await
    })
    .await
}

#[derive(Deserialize, JsonSchema)]
struct Depth {
    /// Test the limits at their real sizes. This takes as long as the environment's time limit.
    #[serde(default)]
    full: bool,
}

async fn verify(admin: Admin, work: Work, Named(name): Named, Options(depth): Options<Depth>) -> Outcome<Report> {
    let answer = work.answer(admin.lifetime().clone(), async move |service, updates, cancel| {
        service.verifier.verify(&admin, &name, depth.full, &updates, &cancel).await
    });
    answer.await
}

async fn add(admin: Admin, work: Work, Named(name): Named, Sent(addition): Sent<Addition>) -> Outcome<Report> {
    let answer = work.answer(admin.lifetime().clone(), async move |service, updates, cancel| {
        Box::pin(service.additions.add(&admin, &name, addition, &updates, &cancel)).await
    });
    answer.await
}

async fn libraries(
    State(service): Shared,
    admin: Admin,
    Options(period): Options<Period>,
) -> Answer<Vec<WantedLibrary>> {
    service.insights.libraries(&admin, period.since).await.map(Json)
}

async fn lock(admin: Admin, work: Work, Sent(request): Sent<LockRequest>) -> Outcome<Vec<Locked>> {
    work.answer(admin.lifetime().clone(), async move |service, updates, _| {
        service.environments.lock(&admin, request, &updates).await
    })
    .await
}

async fn prune(State(service): Shared, operator: Operator) -> Answer<Pruned> {
    service.environments.prune_images(&operator).await.map(Json)
}
