//! The work that the service does on a timer.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::context::Context;
use crate::engine::LazyEngine;
use crate::events::Events;
use crate::management::{ReplicaSync, Storage};
use crate::model::Problem;
use crate::runs::Runs;
use crate::sandboxes::Sandboxes;

const EXPIRE_EVERY: Duration = Duration::from_secs(60);
const WATCH_REPLICAS_EVERY: Duration = Duration::from_secs(1);
const SWEEP_EVERY: Duration = Duration::from_secs(60);

pub struct Housekeeping {
    pub(super) context: Arc<Context>,
    pub(super) engine: Arc<LazyEngine>,
    pub(super) sandboxes: Arc<Sandboxes>,
    pub(super) events: Arc<Events>,
    pub(super) runs: Arc<Runs>,
    pub(super) storage: Arc<Storage>,
    pub(super) sync: Arc<ReplicaSync>,
    /// When expired data was last deleted. It is locked while that goes on.
    pub(super) last_expiry: Arc<Mutex<Option<Instant>>>,
    /// Locked while runs are being indexed.
    pub(super) indexing: Arc<Mutex<()>>,
}

impl Housekeeping {
    /// Call this about once a second. Whatever may take long gets a task of its own.
    pub async fn tick(self: &Arc<Self>) {
        self.sandboxes.evict(self.runs.queue.waiting() > 0);
        for queue in self.events.queues().into_iter().chain([&self.runs.queue]) {
            queue.give_out_slots();
        }
        self.runs.session_upkeep.tend_idle();
        self.runs.live_sessions.end_due();
        self.runs.sessions.spawn_end_hooks();
        if let Err(problem) = self.events.schedules.start_due().await {
            tracing::warn!(%problem, "a scheduled action was not started");
        }
        self.runs.recorder.retry_unrecorded().await;
        self.context.store.retry_clearing_wal().await;
        if let Some(engine) = self.engine.if_connected().filter(|engine| engine.may_have_leftovers()).cloned() {
            tokio::spawn(async move { engine.sweep().await });
        }
        self.spawn_expiry_if_due();
        self.spawn_indexing();
    }

    fn spawn_indexing(&self) {
        let Ok(turn) = self.indexing.clone().try_lock_owned() else { return };
        let context = self.context.clone();
        tokio::spawn(async move {
            let _turn = turn;
            // A failure is met again by whoever searches, and is reported to them.
            let _ = context.store.write_refusals().await;
            while !context.stopping.is_cancelled() && context.store.index_some_runs().await.unwrap_or(false) {}
        });
    }

    fn spawn_expiry_if_due(self: &Arc<Self>) {
        let Ok(mut last) = self.last_expiry.clone().try_lock_owned() else { return };
        if last.is_some_and(|last| last.elapsed() <= EXPIRE_EVERY) {
            return;
        }
        let housekeeping = self.clone();
        // Not one of the context's tasks, since those count as use and would keep an idle service from ever stopping.
        tokio::spawn(async move {
            let runs_deleted = housekeeping.storage.delete_expired().await;
            if let Err(problem) = runs_deleted.and(housekeeping.runs.session_upkeep.expire().await) {
                tracing::warn!(%problem, "old runs or sessions are left");
            }
            *last = Some(Instant::now());
        });
    }

    /// Returns once no expired data is being deleted.
    pub async fn await_expiry(&self) {
        drop(self.last_expiry.lock().await);
    }

    /// Deals with what a dead replica left, or this service when it last ended: runs, queued events, uploads, saves.
    pub(super) async fn recover_abandoned_work(&self) -> Result<(), Problem> {
        let Context { store, draining, .. } = &*self.context;
        store.settle_abandoned_runs().await?;
        if !draining.is_cancelled() {
            self.events.delivery.adopt_abandoned().await?;
        }
        if let Err(error) = store.delete_abandoned_files().await.and(store.remove_abandoned_saves().await) {
            tracing::warn!(problem = %Problem::from(error), "an unfinished upload or save is left");
        }
        Ok(())
    }

    /// Never returns. Follows the other replicas' changes, and cleans up after those that die.
    pub(super) async fn watch_replicas(self: Arc<Self>) {
        let store = &self.context.store;
        let mut known = BTreeSet::new();
        let mut last_sweep: Option<Instant> = None;
        loop {
            let watched = async {
                let living = store.living_replicas().await?;
                if store.is_shared() {
                    self.sync.catch_up().await?;
                    self.recover_abandoned_work().await?;
                }
                let has_one_died = !known.is_subset(&living);
                if let Some(backend) = self.sandboxes.backend_if_connected()
                    && (has_one_died || last_sweep.is_none_or(|last| last.elapsed() > SWEEP_EVERY))
                {
                    last_sweep = Some(Instant::now());
                    backend.sweep(Box::pin(async { Ok(store.living_replicas().await?) })).await?;
                }
                known = living;
                Ok::<_, Problem>(())
            };
            if let Err(problem) = watched.await {
                tracing::warn!(%problem, "what other replicas have changed or left was not dealt with");
            }
            tokio::time::sleep(WATCH_REPLICAS_EVERY).await;
        }
    }
}
