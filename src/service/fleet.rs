//! One replica's life among the others: keeping its lease, seeing their changes, and settling what the dead have left.
//!
//! A service on SQLite is a fleet of one, which settles only what it had itself before it was last ended.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::time::{Duration, Instant};

use tokio::sync::{Mutex, MutexGuard};
use tokio_util::sync::CancellationToken;

use super::Service;
use crate::model::{Code, Problem};
use crate::store::Lease;

const RENEWALS_PER_LEASE: u32 = 5;
/// A database that has gone silent would hold the end up for ever.
const WIND_UP_WITHOUT_LEASE: Duration = Duration::from_secs(10);
const SETTLE_EVERY: Duration = Duration::from_secs(1);
const SWEEP_EVERY: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Fleet {
    /// The last revision that it has caught up with.
    revision: AtomicI64,
    catching_up: Mutex<()>,
    changing: Mutex<()>,
    has_lost_lease: AtomicBool,
    /// Cancelled a while after its lease has ended, however it did.
    pub out_of_time: CancellationToken,
}

impl Service {
    /// `address` is where the other replicas reach it.
    pub(super) async fn join_fleet(self: &Arc<Self>, address: &str) -> Result<(), Problem> {
        self.store.join(&self.id, address, self.config.lease.0).await?;
        if self.store.is_shared() {
            tokio::spawn(self.clone().keep_lease());
        }
        let latest = self.store.changes_since(0).await?.pop();
        self.fleet.revision.store(latest.map_or(0, |(revision, _)| revision), Ordering::Release);
        self.load_tokens().await?;
        self.settle_for_the_dead().await?;
        tokio::spawn(self.stopping.clone().run_until_cancelled_owned(self.clone().watch_fleet()));
        Ok(())
    }

    /// One that cannot renew stops before the others may take it for dead, so that nothing is done twice.
    async fn keep_lease(self: Arc<Self>) {
        let (lease, mut renewed) = (self.config.lease.0, tokio::time::Instant::now());
        let pause = lease / RENEWALS_PER_LEASE;
        loop {
            tokio::time::sleep(pause).await;
            let (asked, deadline) = (tokio::time::Instant::now(), renewed + lease - pause / 2);
            // After a long pause of this process, the database still has the last word.
            match tokio::time::timeout_at(deadline.max(asked + pause / 2), self.store.renew(lease)).await {
                Ok(Ok(true)) => renewed = asked,
                Ok(Err(error)) if asked + pause < deadline => tracing::warn!(%error, "the lease was not renewed"),
                _ => break,
            }
        }
        self.fleet.has_lost_lease.store(!self.stopping.is_cancelled(), Ordering::Relaxed);
        self.stopping.cancel();
        tokio::time::sleep(WIND_UP_WITHOUT_LEASE).await;
        self.fleet.out_of_time.cancel();
    }

    pub fn check_lease_was_kept(&self) -> Result<(), Problem> {
        let hint = "Check that the database can be reached, and start it again.";
        match self.fleet.has_lost_lease.load(Ordering::Relaxed) {
            true => {
                Err(Problem::new(Code::StoreFailed, "this replica could not renew its lease, and has stopped", hint))
            }
            false => Ok(()),
        }
    }

    async fn watch_fleet(self: Arc<Self>) {
        let (mut known, mut swept) = (BTreeSet::new(), None::<Instant>);
        loop {
            let looked = async {
                let living = self.store.living_replicas().await?;
                if self.store.is_shared() {
                    self.catch_up().await?;
                    self.settle_for_the_dead().await?;
                }
                if let Some(backend) = self.backend.get()
                    && (!known.is_subset(&living) || swept.is_none_or(|last| last.elapsed() > SWEEP_EVERY))
                {
                    swept = Some(Instant::now());
                    backend.sweep(Box::pin(async { Ok(self.store.living_replicas().await?) })).await?;
                }
                known = living;
                Ok::<_, Problem>(())
            };
            if let Err(problem) = looked.await {
                tracing::warn!(%problem, "what other replicas have changed or left was not dealt with");
            }
            tokio::time::sleep(SETTLE_EVERY).await;
        }
    }

    async fn settle_for_the_dead(self: &Arc<Self>) -> Result<(), Problem> {
        self.store.settle_abandoned_runs().await?;
        if !self.draining.is_cancelled() {
            let adopted = self.store.adopt_abandoned_calls().await?;
            adopted.into_iter().for_each(|(handler, call)| self.deliver_in_turn(handler, call));
        }
        if let Err(error) = self.store.delete_abandoned_files().await {
            tracing::warn!(problem = %Problem::from(error), "an unfinished upload is left");
        }
        Ok(())
    }

    /// Removes its sandboxes, and hands what it has queued to the others.
    pub(super) async fn leave_fleet(&self) -> Result<(), Problem> {
        self.store.leave().await?;
        let others = async {
            let mut living = self.store.living_replicas().await?;
            living.remove(&**self.store.replica());
            Ok(living)
        };
        match self.backend.get() {
            Some(backend) => backend.sweep(Box::pin(others)).await,
            None => Ok(()),
        }
    }

    /// Before each request, so that what one replica has confirmed holds on all: a revoked token, say.
    pub async fn catch_up(&self) -> Result<(), Problem> {
        let seen = || self.fleet.revision.load(Ordering::Acquire);
        let changes = self.store.changes_since(seen()).await?;
        let Some(&(latest, _)) = changes.last() else { return Ok(()) };
        let _alone = self.fleet.catching_up.lock().await;
        if latest > seen() {
            self.load_tokens().await?;
            for workspace in changes.into_iter().filter_map(|(_, workspace)| workspace).collect::<Vec<_>>() {
                self.catalogs.lock().await.remove(&workspace);
                self.load_schedules(&*self.catalog(&workspace).await?).await?;
            }
            self.fleet.revision.store(latest, Ordering::Release);
        }
        Ok(())
    }

    /// Held, among all replicas, while definitions are checked and stored.
    pub(super) async fn right_to_change(&self) -> Result<(Lease, MutexGuard<'_, ()>), Problem> {
        let here = self.fleet.changing.lock().await;
        let everywhere = self.store.lock("definitions").await?;
        self.catch_up().await.map(|()| (everywhere, here))
    }
}
