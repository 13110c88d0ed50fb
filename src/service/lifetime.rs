//! Housekeeping, and the service's end.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use super::queue::Queue;
use super::{Actor, Operator, Service};
use crate::model::{Code, Problem, ServiceStatus};

const EXPIRE_EVERY: Duration = Duration::from_secs(60);
const LOOK_WHILE_DRAINING: Duration = Duration::from_millis(50);

impl Service {
    pub fn is_busy(&self) -> bool {
        !self.tasks.is_empty() || self.sessions.count() > 0 || self.is_building()
    }

    /// A schedule keeps a service from leaving, but not from making way for another.
    pub fn has_schedules(&self) -> bool {
        !self.schedules.is_empty()
    }

    /// To be called every second or so.
    pub async fn keep_house(self: &Arc<Self>) {
        let needs_memory = self.queue.waiting() > 0 && !self.headroom.has_memory();
        self.pool.evict(if needs_memory { Duration::ZERO } else { self.config.sandbox_idle.0 });
        if self.backend.get().is_some_and(|backend| backend.is_short_of_room()) {
            self.pool.evict_longest_idle();
        }
        [&self.queue, &self.hook_queue, &self.action_queue].into_iter().for_each(Queue::give_out_slots);
        if let Err(problem) = self.close_idle_sessions().await {
            tracing::warn!(%problem, "an idle session's end was not recorded");
        }
        if self.sessions.has_ended_ones() {
            let service = self.clone();
            self.spawn(async move { service.tell_of_ended_sessions().await });
        }
        if let Err(problem) = self.start_due_actions().await {
            tracing::warn!(%problem, "a scheduled action was not started");
        }
        self.record_lost_runs().await;
        if let Some(engine) =
            self.connected.get().map(|connected| connected.engine.clone()).filter(|engine| engine.may_have_leftovers())
        {
            tokio::spawn(async move { engine.sweep().await });
        }
        if let Ok(mut last) = self.last_expiry.clone().try_lock_owned()
            && last.is_none_or(|last| last.elapsed() > EXPIRE_EVERY)
        {
            let service = self.clone();
            self.spawn(async move {
                let _ = service
                    .delete_what_has_expired()
                    .await
                    .inspect_err(|problem| tracing::warn!(%problem, "old runs are left"));
                *last = Some(Instant::now());
            });
        }
    }

    /// Takes no more runs, and stops once those that it has have ended, or the time for that is up.
    pub async fn drain(&self) {
        self.draining.cancel();
        let settled = async {
            while !self.live_runs.all().is_empty()
                || !self.peers.calls.is_empty()
                || [&self.queue, &self.hook_queue, &self.action_queue].iter().any(|queue| !queue.is_idle())
            {
                // They will get no more runs here, and another replica can open them anew.
                self.sessions.drop_all();
                tokio::time::sleep(LOOK_WHILE_DRAINING).await;
            }
        };
        let _ = tokio::time::timeout(self.config.drain.0, settled).await;
        self.stopping.cancel();
    }

    /// An action that is under way may still call its tools.
    pub(super) fn check_open_for_runs(&self, actor: &Actor) -> Result<(), Problem> {
        match self.draining.is_cancelled() && actor.instigation.depth == 0 {
            true => Err(Problem::new(
                Code::ServiceStopping,
                "the service is stopping",
                "Try again once its last runs have ended.",
            )
            .retry_after(Duration::from_secs(1))),
            false => Ok(()),
        }
    }

    pub async fn stop(&self, operator: &Operator) -> ServiceStatus {
        // A full disk must not keep it from stopping.
        let _ = self.store.add_to_audit(operator.audit_for_all("stop service", &self.id)).await;
        self.stopping.cancel();
        self.status(operator)
    }

    /// Cancelled when the service is told to stop. Every run's own token descends from it.
    pub fn stopping(&self) -> &CancellationToken {
        &self.stopping
    }

    /// Cancels and records the live runs, then removes all that the service has on the engine.
    pub async fn shut_down(self: &Arc<Self>) {
        self.fleet.out_of_time.run_until_cancelled(self.wind_up()).await;
    }

    async fn wind_up(self: &Arc<Self>) {
        self.stopping.cancel();
        self.tasks.close();
        self.tasks.wait().await;
        self.sessions.drop_all();
        self.tell_of_ended_sessions().await;
        self.tasks.wait().await;
        self.pool.evict(Duration::ZERO);
        if let Some(connected) = self.connected.get()
            && let Err(error) = connected.engine.remove_own().await
        {
            tracing::warn!(problem = %Problem::from(error), "containers may be left until the next start");
        }
        if let Err(problem) = self.leave_fleet().await {
            tracing::warn!(%problem, "pods may be left for another replica to remove");
        }
        self.store.close().await;
    }
}
