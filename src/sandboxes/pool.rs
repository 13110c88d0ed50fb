//! Idle sandboxes: those that a workspace has used, and spares, which have served nobody yet.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::Instant;

use super::needs::Needs;
use crate::guest::{Caps, Sandbox, Spec};
use crate::model::Size;
use crate::python::package_of;

/// A wipe that takes longer than this costs more than a new sandbox.
const WIPE_TIMEOUT: Duration = Duration::from_secs(10);
/// Once this many jobs in a row have waited for a wipe, a second sandbox is claimed, so that the two can alternate.
const WAITS_BEFORE_A_SECOND: u32 = 4;
/// Jobs come before a warm-up, until they have kept it from finishing this often. The next one waits for it.
const MAX_COLD_JOBS: u32 = 16;
const MAX_INTERRUPTIONS: u32 = 2;
const WARM_UP_PATIENCE: Duration = Duration::from_secs(2);

/// What the engine needs for a container, beside the memory that its guest reports.
const OVERHEAD_BYTES: u64 = 24 << 20;
const LEFT_TO_THE_HOST_BYTES: u64 = 1 << 30;
const BUDGET_WITHOUT_A_HOST: Size = Size::megabytes(4096);
const MAX_SANDBOXES: usize = 512;
/// This many spares of a spec come before the idle sandboxes of workspaces.
pub const FIRST_SPARES: usize = 2;

pub struct Wanted<'a> {
    pub spec: &'a Spec,
    pub caps: Caps,
    pub needs: &'a Needs,
}

pub struct Pool {
    budget: OnceLock<Size>,
    /// Longest idle first.
    idle: Mutex<VecDeque<(Sandbox, Instant)>>,
    offers: Notify,
}

/// How much of the pool's memory budget is in use, from 0 to 1.
pub struct Fullness {
    pub in_all: f64,
    pub by_spares: f64,
}

impl Wanted<'_> {
    fn is_met_by(&self, sandbox: &mut Sandbox) -> bool {
        let is_available = sandbox.workspace.as_ref().is_none_or(|owner| *owner == self.needs.workspace);
        is_available && sandbox.spec == *self.spec && sandbox.can_take(self.caps) && sandbox.is_alive()
    }

    /// Higher is better, and the earlier a part is, the more it matters.
    fn rank(&self, sandbox: &Sandbox) -> impl Ord + use<> {
        let needs = self.needs;
        let packages = needs.imports.libraries.iter().filter(|step| package_of(step) == *step);
        let is_overworked = !sandbox.is_ready() && sandbox.notes.waits_in_a_row >= WAITS_BEFORE_A_SECOND;
        // A session keeps its sandbox, so it leaves the workspace's own to the single runs.
        let is_of_preferred_kind = sandbox.workspace.is_none() == needs.is_for_session;
        (
            !(sandbox.is_warming_up() && is_overdue(sandbox)),
            packages.filter(|package| sandbox.has_imported(package)).count(),
            needs.home_version.as_ref().is_some_and(|version| sandbox.has_home(version)),
            !(needs.is_for_session && sandbox.is_cold()),
            is_of_preferred_kind && !is_overworked,
            sandbox.is_ready(),
            sandbox.caps == self.caps,
        )
    }
}

fn is_overdue(sandbox: &Sandbox) -> bool {
    sandbox.notes.cold_jobs >= MAX_COLD_JOBS || sandbox.notes.interruptions >= MAX_INTERRUPTIONS
}

fn weight(sandbox: &Sandbox) -> u64 {
    sandbox.memory_bytes() + OVERHEAD_BYTES
}

impl Pool {
    pub fn new(budget: Option<Size>) -> Self {
        Self {
            budget: budget.map_or_else(OnceLock::new, OnceLock::from),
            idle: Mutex::default(),
            offers: Notify::new(),
        }
    }

    /// Has no effect if the operator has set the budget.
    pub fn size_for_host(&self, memory: Size) {
        self.budget.get_or_init(|| Size(memory.0.saturating_sub(LEFT_TO_THE_HOST_BYTES) / 2));
    }

    fn budget(&self) -> u64 {
        self.budget.get().unwrap_or(&BUDGET_WITHOUT_A_HOST).0
    }

    pub fn has(&self, wanted: &Wanted) -> bool {
        self.idle.lock().unwrap().iter_mut().any(|(sandbox, _)| wanted.is_met_by(sandbox))
    }

    pub async fn await_offer(&self, wanted: &Wanted<'_>) {
        loop {
            let offered = self.offers.notified();
            if self.has(wanted) {
                return;
            }
            offered.await;
        }
    }

    /// Waits for a sandbox that is still being wiped, which is far quicker than starting another.
    pub async fn take(&self, wanted: &Wanted<'_>) -> Option<Sandbox> {
        while let Some(mut sandbox) = self.remove_best(wanted) {
            sandbox.notes.waits_in_a_row = if sandbox.is_ready() { 0 } else { sandbox.notes.waits_in_a_row + 1 };
            let patience = if is_overdue(&sandbox) { WARM_UP_PATIENCE } else { Duration::ZERO };
            sandbox.end_warm_up(patience).await;
            if sandbox.await_ready(WIPE_TIMEOUT).await.is_ok() {
                sandbox.workspace = Some(wanted.needs.workspace.clone());
                // If the engine cannot change one sandbox's caps, trying the others would only destroy them too.
                return sandbox.set_caps(wanted.caps).await.then_some(sandbox);
            }
        }
        None
    }

    /// Of equal ones it takes the last used, so that any surplus stays idle and expires.
    fn remove_best(&self, wanted: &Wanted) -> Option<Sandbox> {
        let mut idle = self.idle.lock().unwrap();
        let ranked = idle
            .iter_mut()
            .enumerate()
            .filter_map(|(place, (sandbox, _))| wanted.is_met_by(sandbox).then(|| (wanted.rank(sandbox), place)));
        let (_, place) = ranked.max()?;
        let (best, _) = idle.remove(place)?;
        if best.workspace.is_none() {
            // The workspace has its second sandbox now.
            for (own, _) in idle.iter_mut().filter(|(own, _)| own.workspace.as_ref() == Some(&wanted.needs.workspace)) {
                own.notes.waits_in_a_row = 0;
            }
        }
        Some(best)
    }

    pub fn put(&self, mut sandbox: Sandbox) {
        if sandbox.is_cold() && sandbox.notes.cold_jobs == MAX_COLD_JOBS {
            sandbox.begin_warm_up(&[], true);
        }
        self.idle.lock().unwrap().push_back((sandbox, Instant::now()));
        self.fit_budget();
        self.offers.notify_waiters();
    }

    /// Offers each sandbox that has been idle for `rest` to `choose`, the last used first, until that returns what to
    /// import. Returns whether a warm-up has begun.
    pub fn warm_up_one(&self, rest: Duration, mut choose: impl FnMut(&Sandbox) -> Option<Vec<String>>) -> bool {
        let mut idle = self.idle.lock().unwrap();
        for (sandbox, since) in idle.iter_mut().rev() {
            if since.elapsed() >= rest
                && sandbox.is_ready()
                && let Some(popular) = choose(sandbox)
            {
                sandbox.begin_warm_up(&popular, false);
                return true;
            }
        }
        false
    }

    /// Destroys the sandboxes that have been idle for `limit`, and those whose guest has exited after a failed wipe.
    pub fn evict(&self, limit: Duration) {
        self.idle.lock().unwrap().retain_mut(|(sandbox, since)| since.elapsed() < limit && sandbox.is_alive());
        self.fit_budget();
    }

    /// One sandbox is kept however large it is.
    fn fit_budget(&self) {
        let is_over = |idle: &VecDeque<(Sandbox, Instant)>| {
            let bytes: u64 = idle.iter().map(|(sandbox, _)| weight(sandbox)).sum();
            idle.len() > MAX_SANDBOXES || (idle.len() > 1 && bytes > self.budget())
        };
        while is_over(&self.idle.lock().unwrap()) {
            self.evict_one(self.fullness().by_spares > 0.5);
        }
    }

    /// Destroys a spare that can be done without, or else the longest idle sandbox.
    pub fn evict_one(&self, may_take_any_spare: bool) {
        let mut idle = self.idle.lock().unwrap();
        let spares = |spec: &Spec| idle.iter().filter(|(other, _)| other.is_spare() && other.spec == *spec).count();
        let is_surplus = |spare: &Sandbox| may_take_any_spare || spares(&spare.spec) > FIRST_SPARES;
        let victim = idle.iter().enumerate().max_by_key(|(place, (sandbox, _))| {
            (sandbox.is_spare() && is_surplus(sandbox), !sandbox.is_spare(), Reverse(*place))
        });
        if let Some((place, _)) = victim {
            idle.remove(place);
        }
    }

    pub fn retain(&self, is_kept: impl Fn(&Sandbox) -> bool) {
        self.idle.lock().unwrap().retain(|(sandbox, _)| is_kept(sandbox));
    }

    /// Reads what the guests have sent first, so that `is_counted` sees their present state.
    pub fn count(&self, is_counted: impl Fn(&Sandbox) -> bool) -> usize {
        let mut idle = self.idle.lock().unwrap();
        idle.retain_mut(|(sandbox, _)| sandbox.is_ready() || sandbox.is_alive());
        idle.iter().filter(|(sandbox, _)| is_counted(sandbox)).count()
    }

    pub fn has_changed_within(&self, span: Duration) -> bool {
        self.idle.lock().unwrap().back().is_some_and(|(_, since)| since.elapsed() < span)
    }

    pub fn fullness(&self) -> Fullness {
        let idle = self.idle.lock().unwrap();
        let share = |only_spares: bool| {
            let counted = idle.iter().filter(|(sandbox, _)| sandbox.is_spare() || !only_spares);
            self.share_of(counted.map(|(sandbox, _)| weight(sandbox)).sum())
        };
        Fullness { in_all: share(false), by_spares: share(true) }
    }

    pub fn share_of(&self, bytes: u64) -> f64 {
        bytes as f64 / self.budget().max(1) as f64
    }
}
