//! A running service, with shorthands for what tests do most.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use sqlx::{AnyConnection, AssertSqlSafe, Connection};
use tempfile::TempDir;
use tokio::task::JoinHandle;

use super::fake_platform::fake_platform;
use super::fake_world::FakeWorld;
use crate::auth::{Actor, Admin, Operator};
use crate::config::{Config, StateFolder};
use crate::context::Context;
use crate::definitions::files;
use crate::model::{
    Applied, ApplyRequest, Call, CallStatus, Decision, EventName, Kind, Name, Paging, Problem, Role, Run, RunFilter,
    RunSummary, Status, TokenRequest,
};
use crate::runner::Caller;
use crate::service::Service;
use crate::testing::until;
use crate::updates::Updates;

/// Without a `_as`, a method acts as the operator in the workspace `default`.
pub struct TestService {
    pub service: Arc<Service>,
    pub context: Arc<Context>,
    pub world: Arc<FakeWorld>,
    folder: TempDir,
}

impl Deref for TestService {
    type Target = Service;

    fn deref(&self) -> &Service {
        &self.service
    }
}

impl TestService {
    pub async fn new() -> Self {
        Self::with_config("{}").await
    }

    pub async fn with_definitions(yaml: &str) -> Self {
        let hotbed = Self::new().await;
        hotbed.apply(yaml).await;
        hotbed
    }

    /// Unless the settings say otherwise, there are 4 slots, no spares and no reserve, so that the machine does not matter.
    pub async fn with_config(yaml: &str) -> Self {
        let mut settings = json!({"slots": 4, "spares": 0, "reserve": {"memory": 0, "disk": 0}});
        settings.as_object_mut().unwrap().extend(serde_yaml::from_str::<serde_json::Map<_, _>>(yaml).unwrap());
        Self::start(tempfile::tempdir().unwrap(), serde_json::from_value(settings).unwrap(), Arc::default()).await
    }

    async fn start(folder: TempDir, config: Config, world: Arc<FakeWorld>) -> Self {
        crate::client::install_tls_provider();
        let context = Context::open(&StateFolder::at(folder.path()), config).await.unwrap();
        let service = Service::start(&context, fake_platform(&context, &world), "").await.unwrap();
        Self { service, context, world, folder }
    }

    /// Stops the service, and starts another on the same state folder.
    pub async fn restart(self) -> Self {
        self.lifecycle.shut_down().await.unwrap();
        Self::start(self.folder, self.context.config.clone(), self.world).await
    }

    pub fn state_folder(&self) -> StateFolder {
        StateFolder::at(self.folder.path())
    }

    /// Moves both the time of day and all timers forward, and then does the housekeeping.
    pub async fn advance(&self, by: Duration) {
        // A query that is under way would see its timeout pass.
        self.housekeeping.await_expiry().await;
        self.context.clock.advance(by);
        tokio::time::pause();
        tokio::time::advance(by).await;
        tokio::time::resume();
        self.housekeeping.tick().await;
    }

    /// Waits until no background task is left, such as the delivery of an event.
    pub async fn settle(&self) {
        until("the background tasks end", async || self.context.tasks.is_empty()).await;
        self.housekeeping.await_expiry().await;
    }

    pub fn operator(&self) -> Operator {
        self.auth.socket_owner().into_operator().unwrap()
    }

    pub async fn admin(&self, workspace: &str) -> Admin {
        self.token_holder(workspace, Role::Admin, None).await.into_admin().unwrap()
    }

    pub async fn agent(&self, name: &str) -> Actor {
        self.token_holder("default", Role::Agent, Some(name.parse().unwrap())).await
    }

    async fn token_holder(&self, workspace: &str, role: Role, agent: Option<Name>) -> Actor {
        let operator = self.auth.socket_owner().in_workspace(workspace.parse().ok()).unwrap().into_admin().unwrap();
        let made = self.changes.create_token(&operator, TokenRequest { role, agent, note: String::new() }).await;
        self.auth.holder_of(&made.unwrap().token).unwrap()
    }

    pub async fn apply(&self, yaml: &str) -> Applied {
        self.apply_as(&self.operator(), yaml).await.unwrap()
    }

    pub async fn apply_as(&self, admin: &Admin, yaml: &str) -> Result<Applied, Problem> {
        self.changes.apply(admin, self.apply_request(yaml)?).await
    }

    /// Reads the text as the CLI reads a file named `definitions.yaml`.
    pub fn apply_request(&self, yaml: &str) -> Result<ApplyRequest, Problem> {
        let file = self.folder.path().join("definitions.yaml");
        std::fs::write(&file, yaml).unwrap();
        Ok(ApplyRequest { documents: files::load(&[file])?, dry_run: false, prune: false, locked: false })
    }

    pub async fn set_secret(&self, name: &str, value: &str) {
        let value = value.as_bytes().to_vec().into();
        self.changes.set_secret(&self.operator(), &name.parse().unwrap(), value).await.unwrap();
    }

    pub async fn run(&self, script: &str) -> Run {
        self.request(json!({"code": script})).await.unwrap()
    }

    /// In the session of the chat `c`.
    pub async fn run_in_session(&self, script: &str) -> Run {
        self.request(json!({"code": script, "chat": "c", "keep_state": true})).await.unwrap()
    }

    pub async fn request(&self, request: Value) -> Result<Run, Problem> {
        self.request_as(&self.operator(), request).await
    }

    pub async fn request_as(&self, actor: &Actor, request: Value) -> Result<Run, Problem> {
        self.spawn_request(actor, request, None).await.unwrap()
    }

    /// For a request that the test does not wait for yet.
    pub fn spawn_request(&self, actor: &Actor, request: Value, key: Option<&str>) -> JoinHandle<Result<Run, Problem>> {
        let flow = self.runs.flow.clone();
        let actor = actor.clone();
        let key = key.map(|key| key.parse().unwrap());
        let caller = Caller::silent(actor.lifetime().child_token());
        tokio::spawn(async move { flow.run(actor, serde_json::from_value(request).unwrap(), key, caller).await })
    }

    /// Returns the run's id as soon as it has been admitted.
    pub async fn submit_as(&self, actor: &Actor, script: &str) -> Name {
        self.request_as(actor, json!({"code": script, "wait": false})).await.unwrap().summary.id
    }

    /// Returns the run's id once its code has begun.
    pub async fn begin_as(&self, actor: &Actor, script: &str) -> Name {
        let before = self.world.runs().len();
        let id = self.submit_as(actor, script).await;
        until("the run begins", async || self.world.runs().len() > before).await;
        id
    }

    pub async fn begin(&self, script: &str) -> Name {
        self.begin_as(&self.operator(), script).await
    }

    pub async fn follow(&self, id: &Name) -> Run {
        self.runs.records.follow(&self.operator(), id, &Updates::default()).await.unwrap()
    }

    /// Oldest first.
    pub async fn list_as(&self, actor: &Actor) -> Vec<RunSummary> {
        let page = self.runs.records.list(actor, RunFilter::default(), &Paging::default()).await.unwrap();
        page.items.into_iter().rev().collect()
    }

    pub async fn statuses(&self) -> Vec<Status> {
        self.list_as(&self.operator()).await.iter().map(|run| run.status).collect()
    }

    pub async fn fire(&self, event: EventName, fields: Value) -> Decision {
        self.fire_as(&self.operator(), event, fields).await.unwrap()
    }

    pub async fn fire_as(&self, actor: &Actor, event: EventName, fields: Value) -> Result<Decision, Problem> {
        let fields = fields.as_object().unwrap().clone();
        self.events.reported.fire(actor, event, fields, &Updates::default(), actor.lifetime()).await
    }

    /// Oldest first, once all have ended.
    pub async fn calls(&self, kind: Kind, name: &str) -> Vec<Call> {
        self.settle().await;
        let name = name.parse().unwrap();
        let page = self.events.handlers.calls(&self.operator(), (kind, &name), &Paging::default()).await.unwrap();
        page.items.into_iter().rev().collect()
    }

    pub async fn call_statuses(&self, kind: Kind, name: &str) -> Vec<CallStatus> {
        self.calls(kind, name).await.iter().map(|call| call.status).collect()
    }

    /// Runs statements on a connection of the test's own, as an operator could.
    pub async fn execute_sql(&self, statements: &str) {
        sqlx::raw_sql(AssertSqlSafe(statements)).execute(&mut self.connect().await).await.unwrap();
    }

    pub async fn count_rows(&self, from: &str) -> i64 {
        let query = sqlx::query_scalar(AssertSqlSafe(format!("SELECT count(*) FROM {from}")));
        query.fetch_one(&mut self.connect().await).await.unwrap()
    }

    pub async fn connect(&self) -> AnyConnection {
        AnyConnection::connect(&format!("sqlite:{}/hotbed.db", self.folder.path().display())).await.unwrap()
    }
}
