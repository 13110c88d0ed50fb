//! Wires the parts of the service together. The API and the console reach every use case through [`Service`].

mod housekeeping;
mod lifecycle;
mod platform;

#[cfg(test)]
mod tests;

use std::sync::Arc;

use tokio::task::JoinHandle;

use housekeeping::Housekeeping;
use lifecycle::Lifecycle;
pub use platform::Platform;

use crate::auth::Auth;
use crate::cluster::{Forwarder, Membership};
use crate::config::{Config, StateFolder};
use crate::context::{Context, Metrics};
use crate::definitions::Definitions;
use crate::events::Events;
use crate::images::Images;
use crate::insights::Insights;
use crate::installs::Installs;
use crate::management::{Additions, Changes, Doctor, Environments, ReplicaSync, Storage, Verifier};
use crate::model::Problem;
use crate::runs::Runs;
use crate::sandboxes::Sandboxes;
use crate::selection::Selector;

pub struct Service {
    context: Arc<Context>,
    pub auth: Arc<Auth>,
    pub definitions: Arc<Definitions>,
    pub selector: Arc<Selector>,
    pub events: Arc<Events>,
    pub runs: Arc<Runs>,
    pub changes: Arc<Changes>,
    pub environments: Arc<Environments>,
    pub verifier: Arc<Verifier>,
    pub additions: Additions,
    pub insights: Insights,
    pub doctor: Doctor,
    pub storage: Arc<Storage>,
    pub sync: Arc<ReplicaSync>,
    pub housekeeping: Arc<Housekeeping>,
    pub lifecycle: Lifecycle,
}

impl Service {
    /// The caller holds the state folder's lock. `address` is where other replicas reach this one, if they can.
    pub async fn open(state_folder: &StateFolder, config: Config, address: Option<&str>) -> Result<Arc<Self>, Problem> {
        let context = Context::open(state_folder, config).await?;
        Self::start(&context, Platform::configured(&context), address.unwrap_or_default()).await
    }

    /// Each part is made after those that it calls.
    pub async fn start(context: &Arc<Context>, platform: Platform, address: &str) -> Result<Arc<Self>, Problem> {
        let Platform { engine, builder, delivery, backend, capacity } = platform;
        let auth = Auth::new(context);
        let forwarder = Forwarder::new(context)?;
        let definitions = Definitions::new(context);
        let catalogs = &definitions.catalogs;
        let images = Images::new(context, &definitions.secrets, builder.clone(), delivery);
        let sandboxes = Sandboxes::new(context, &images, backend, capacity);
        let events = Events::new(context, &definitions, &sandboxes);
        let selector = Selector::new(context, catalogs, &images);
        let installs = Installs::new(context, &images);
        let runs = Runs::new(context, &definitions, &selector, &sandboxes, &installs, &events, &forwarder);
        events.start_runs_with(Arc::downgrade(&runs.flow) as _);

        if let Err(problem) = sandboxes.backend().await {
            tracing::warn!(%problem, "starting without an engine");
        }
        let membership = Membership::join(context, address).await?;
        let sync = ReplicaSync::start(context, &auth.tokens, catalogs, &events.schedules).await?;

        let storage =
            Arc::new(Storage { context: context.clone(), catalogs: catalogs.clone(), sandboxes: sandboxes.clone() });
        let environments = Arc::new(Environments {
            context: context.clone(),
            catalogs: catalogs.clone(),
            images: images.clone(),
            sandboxes: sandboxes.clone(),
        });
        let verifier = Arc::new(Verifier {
            context: context.clone(),
            catalogs: catalogs.clone(),
            environments: environments.clone(),
            runs: runs.flow.clone(),
        });
        let doctor = Doctor { context: context.clone(), images: images.clone(), sandboxes: sandboxes.clone() };
        let changes = Arc::new(Changes {
            context: context.clone(),
            auth: auth.clone(),
            definitions: definitions.clone(),
            images,
            installs,
            sandboxes: sandboxes.clone(),
            schedules: events.schedules.clone(),
            runs: runs.clone(),
            storage: storage.clone(),
            sync: sync.clone(),
        });
        let additions = Additions { catalogs: catalogs.clone(), changes: changes.clone(), verifier: verifier.clone() };
        let insights = Insights { context: context.clone(), catalogs: catalogs.clone(), runs: runs.clone() };
        let housekeeping = Arc::new(Housekeeping {
            context: context.clone(),
            engine: engine.clone(),
            sandboxes: sandboxes.clone(),
            events: events.clone(),
            runs: runs.clone(),
            storage: storage.clone(),
            sync: sync.clone(),
            last_expiry: Arc::default(),
            indexing: Arc::default(),
        });
        let lifecycle = Lifecycle {
            last_readiness: Default::default(),
            context: context.clone(),
            membership,
            forwarder,
            engine,
            builder,
            sandboxes,
            events: events.clone(),
            runs: runs.clone(),
            housekeeping: housekeeping.clone(),
        };

        housekeeping.recover_abandoned_work().await?;
        tokio::spawn(context.stopping.clone().run_until_cancelled_owned(housekeeping.clone().watch_replicas()));
        Ok(Arc::new(Self {
            context: context.clone(),
            auth,
            definitions,
            selector,
            events,
            runs,
            changes,
            environments,
            verifier,
            additions,
            insights,
            doctor,
            storage,
            sync,
            housekeeping,
            lifecycle,
        }))
    }

    /// Starts work that goes on if its caller leaves. The service waits for it before it ends.
    pub fn spawn<T: Send + 'static>(&self, work: impl Future<Output = T> + Send + 'static) -> JoinHandle<T> {
        self.context.spawn(work)
    }

    /// Awaits work that must not be dropped halfway.
    pub async fn run_to_end<T: Send + 'static>(&self, work: impl Future<Output = T> + Send + 'static) -> T {
        self.context.run_to_end(work).await
    }

    pub fn metrics(&self) -> &Metrics {
        &self.context.metrics
    }
}
