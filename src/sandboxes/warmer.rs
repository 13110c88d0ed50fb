//! Works ahead of demand while the processors have time: starts spares, and has idle sandboxes import and rehearse.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::Notify;

use super::backend::{Backend, WaitReason};
use super::demand::{Demand, SparesWanted};
use super::host_capacity::HostCapacity;
use super::pool::{FIRST_SPARES, Pool};
use super::queue::Queue;
use super::starter::Starter;
use crate::context::Context;
use crate::guest::Sandbox;

const LOOK_EVERY: Duration = Duration::from_millis(30);
/// Even under full load, a single look can find the processors free.
const CALM_LOOKS: u32 = 6;
/// A sandbox that has only just served a job is likely to get the next at once.
const REST_BEFORE_WARM_UP: Duration = Duration::from_millis(50);
/// About what a spare takes once it is warm.
const SPARE_BYTES: u64 = 200 << 20;
/// The share of the pool's memory that spares may take, and up to which popular modules are imported ahead.
const GENEROUS_SHARE: f64 = 0.5;

pub struct Warmer {
    context: Arc<Context>,
    starter: Arc<Starter>,
    pool: Arc<Pool>,
    demand: Arc<Demand>,
    capacity: Arc<HostCapacity>,
    queues: Mutex<Vec<Arc<Queue>>>,
    starting: AtomicUsize,
    wakes: Notify,
}

impl Warmer {
    pub fn spawn(
        context: &Arc<Context>,
        starter: &Arc<Starter>,
        pool: &Arc<Pool>,
        demand: &Arc<Demand>,
        capacity: &Arc<HostCapacity>,
    ) -> Arc<Self> {
        let warmer = Arc::new(Self {
            context: context.clone(),
            starter: starter.clone(),
            pool: pool.clone(),
            demand: demand.clone(),
            capacity: capacity.clone(),
            queues: Mutex::default(),
            starting: AtomicUsize::new(0),
            wakes: Notify::new(),
        });
        tokio::spawn(context.stopping.clone().run_until_cancelled_owned(warmer.clone().work()));
        warmer
    }

    /// No work begins while this queue's jobs, with those of the others, keep the processors busy.
    pub fn yield_to(&self, queue: &Arc<Queue>) {
        self.queues.lock().unwrap().push(queue.clone());
    }

    pub fn wake(&self) {
        self.wakes.notify_one();
    }

    async fn work(self: Arc<Self>) {
        let mut calm_looks = CALM_LOOKS;
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            if self.is_host_busy() {
                calm_looks = 0;
            } else if calm_looks < CALM_LOOKS {
                calm_looks += 1;
            } else if !self.look() {
                self.wakes.notified().await;
            }
        }
    }

    fn is_host_busy(&self) -> bool {
        self.queues.lock().unwrap().iter().map(|queue| queue.working()).sum::<usize>() >= self.context.config.cores()
    }

    /// Begins the most useful piece of work, if it may. Returns false if there is nothing to do or to wait for.
    fn look(self: &Arc<Self>) -> bool {
        let cores = self.context.config.cores();
        let is_settling = self.pool.has_changed_within(REST_BEFORE_WARM_UP);
        let under_way = self.starting.load(Ordering::Relaxed) + self.pool.count(Sandbox::is_warming_up);
        if under_way >= cores.div_ceil(2) {
            return true;
        }
        if !self.capacity.has_room() || self.context.draining.is_cancelled() {
            return false;
        }
        let fullness = self.pool.fullness();
        let spare_share = self.pool.share_of(SPARE_BYTES);
        let may_add_spare = fullness.by_spares + spare_share <= GENEROUS_SHARE;
        let is_roomy = fullness.in_all + spare_share <= GENEROUS_SHARE;

        let has_begun = self.warm_up(|sandbox| sandbox.is_cold().then(Vec::new))
            || (may_add_spare && self.start_spare(FIRST_SPARES))
            || (may_add_spare && self.import_popular(Sandbox::is_spare))
            || (is_roomy && self.import_popular(|sandbox| !sandbox.is_spare()))
            || (may_add_spare && fullness.in_all + spare_share <= 1.0 && self.start_spare(usize::MAX));
        has_begun || is_settling || self.pool.count(|sandbox| sandbox.is_cold() || !sandbox.is_ready()) > 0
    }

    fn warm_up(&self, choose: impl FnMut(&Sandbox) -> Option<Vec<String>>) -> bool {
        self.pool.warm_up_one(REST_BEFORE_WARM_UP, choose)
    }

    fn import_popular(&self, is_chosen: impl Fn(&Sandbox) -> bool) -> bool {
        self.warm_up(|sandbox| is_chosen(sandbox).then(|| self.demand.next_popular(sandbox)).flatten())
    }

    fn start_spare(self: &Arc<Self>, most: usize) -> bool {
        if self.starter.backend_if_connected().is_none_or(Backend::is_short_of_room) {
            return false;
        }
        let starting = self.starting.load(Ordering::Relaxed);
        let is_lacking = |wanted: &SparesWanted| {
            let is_one =
                |sandbox: &Sandbox| sandbox.is_spare() && sandbox.spec == wanted.spec && sandbox.can_take(wanted.caps);
            self.pool.count(is_one) + starting < wanted.count.min(most)
        };
        let Some(SparesWanted { spec, caps, .. }) = self.demand.spares_wanted().into_iter().find(is_lacking) else {
            return false;
        };
        self.demand.note_start(&spec, caps);
        self.starting.fetch_add(1, Ordering::Relaxed);
        let warmer = self.clone();
        self.context.spawn(async move {
            match warmer.starter.start(&spec, caps, &WaitReason::default()).await {
                Ok(spare) if warmer.demand.has(&spec) => warmer.pool.put(spare),
                Ok(_unwanted) => {}
                Err(_) => warmer.demand.note_failed_start(&spec),
            }
            warmer.starting.fetch_sub(1, Ordering::Relaxed);
            warmer.wake();
        });
        true
    }
}
