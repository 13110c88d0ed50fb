//! The service as a whole: whether it is ready or busy, and how it ends.

use std::sync::Arc;
use std::time::Duration;
use std::time::Instant;

use tokio_util::sync::CancellationToken;

use super::housekeeping::Housekeeping;
use crate::auth::Operator;
use crate::cluster::{Forwarder, Membership};
use crate::context::Context;
use crate::engine::LazyEngine;
use crate::events::Events;
use crate::images::Builder;
use crate::model::{Code, Problem, ServiceStatus};
use crate::runs::Runs;
use crate::sandboxes::Sandboxes;

const CHECK_WHILE_DRAINING_EVERY: Duration = Duration::from_millis(50);

const READINESS_LASTS: std::time::Duration = std::time::Duration::from_secs(1);

pub struct Lifecycle {
    pub(super) context: Arc<Context>,
    pub(super) membership: Arc<Membership>,
    pub(super) forwarder: Arc<Forwarder>,
    pub(super) engine: Arc<LazyEngine>,
    pub(super) builder: Arc<Builder>,
    pub(super) sandboxes: Arc<Sandboxes>,
    pub(super) events: Arc<Events>,
    pub(super) runs: Arc<Runs>,
    pub(super) housekeeping: Arc<Housekeeping>,
    pub(super) last_readiness: tokio::sync::Mutex<Option<(Instant, bool)>>,
}

impl Lifecycle {
    pub fn status(&self, _: &Operator) -> ServiceStatus {
        ServiceStatus {
            pid: std::process::id(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            id: self.context.service_id.clone(),
            live_runs: self.runs.active.count(),
            queued_runs: self.runs.queue.waiting(),
            sessions: self.runs.sessions.count(),
            idle_sandboxes: self.sandboxes.count_warm(|_| true),
        }
    }

    /// Fails unless a run could be served now: the backend answers and can cap it, and the store can be written.
    pub async fn check_ready(&self) -> Result<(), Problem> {
        if self.context.draining.is_cancelled() {
            return Err(Problem::new(Code::ServiceStopping, "the service is stopping", "Use another replica."));
        }
        self.sandboxes.backend().await?.check().await?;
        Ok(self.context.store.check_writable().await?)
    }

    /// It gives no cause, and a flood of calls reaches the engine and the store only once a second.
    pub async fn check_ready_for_stranger(&self) -> Result<(), Problem> {
        let mut last = self.last_readiness.lock().await;
        let is_ready = match *last {
            Some((when, is_ready)) if when.elapsed() < READINESS_LASTS => is_ready,
            _ => {
                let is_ready = self.check_ready().await.is_ok();
                last.insert((Instant::now(), is_ready)).1
            }
        };
        match is_ready && !self.context.draining.is_cancelled() {
            true => Ok(()),
            false => Err(Problem::new(Code::ServiceUnavailable, "not ready", "Ask with a token to learn why.")),
        }
    }

    /// A background service neither exits nor restarts while it has a run, a build, an awake session or a queued event.
    pub fn is_busy(&self) -> bool {
        !self.context.tasks.is_empty() || self.runs.sessions.count() > 0 || self.builder.is_building()
    }

    /// A background service does not exit while it has a schedule. It may restart, since the new one takes that over.
    pub fn has_schedules(&self) -> bool {
        !self.events.schedules.is_empty()
    }

    /// Cancelled when the service is told to stop. Cancelling it stops the service.
    pub fn stopping(&self) -> &CancellationToken {
        &self.context.stopping
    }

    pub async fn stop(&self, operator: &Operator) -> ServiceStatus {
        let Context { store, service_id, stopping, .. } = &*self.context;
        // A failure is ignored, so that a full disk does not keep the service from stopping.
        let _ = store.add_to_audit(operator.audit_for_all("stop service", service_id)).await;
        stopping.cancel();
        self.status(operator)
    }

    /// Takes no more runs. Stops once the runs that it has have ended, or the `drain` time is up.
    pub async fn drain(&self) {
        self.context.draining.cancel();
        let drained = async {
            while self.has_work_in_flight() {
                self.runs.session_upkeep.tend_idle();
                tokio::time::sleep(CHECK_WHILE_DRAINING_EVERY).await;
            }
        };
        let _ = tokio::time::timeout(self.context.config.drain.0, drained).await;
        self.context.stopping.cancel();
    }

    fn has_work_in_flight(&self) -> bool {
        let mut queues = self.events.queues().into_iter().chain([&self.runs.queue]);
        self.runs.active.count() > 0 || !self.forwarder.is_idle() || queues.any(|queue| !queue.is_idle())
    }

    /// Cancels and records the live runs, saves the sessions, and then removes all of the service's containers or pods.
    ///
    /// Fails if the service is ending because this replica lost its lease.
    pub async fn shut_down(&self) -> Result<(), Problem> {
        self.membership.out_of_time.run_until_cancelled(self.end_all_work()).await;
        self.membership.check_lease_was_kept()
    }

    async fn end_all_work(&self) {
        let Context { stopping, tasks, store, .. } = &*self.context;
        stopping.cancel();
        tasks.close();
        tasks.wait().await;
        self.housekeeping.await_expiry().await;
        self.runs.live_sessions.suspend_all().await;
        self.runs.session_upkeep.save_and_end_all().await;
        self.runs.sessions.spawn_end_hooks();
        tasks.wait().await;
        self.sandboxes.destroy_all_warm();
        if let Some(engine) = self.engine.if_connected()
            && let Err(error) = engine.remove_own().await
        {
            tracing::warn!(problem = %Problem::from(error), "containers may be left until the next start");
        }
        if let Err(problem) = self.leave_cluster().await {
            tracing::warn!(%problem, "pods may be left for another replica to remove");
        }
        store.close().await;
    }

    /// Gives up this replica's lease, so that the others take over its queued events at once, and removes its pods.
    async fn leave_cluster(&self) -> Result<(), Problem> {
        let store = &self.context.store;
        store.leave().await?;
        let Some(backend) = self.sandboxes.backend_if_connected() else { return Ok(()) };
        let other_replicas = async {
            let mut living = store.living_replicas().await?;
            living.remove(&**store.replica());
            Ok(living)
        };
        backend.sweep(Box::pin(other_replicas)).await
    }
}
