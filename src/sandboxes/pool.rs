//! Warm sandboxes: those that have finished a job, or were started ahead, and wait for the next.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::Duration;

use tokio::time::Instant;

use crate::guest::{Sandbox, Spec};

/// A wipe that takes longer than this costs more than a new sandbox.
const WIPE_TIMEOUT: Duration = Duration::from_secs(10);

const BETWEEN_STARTS_AHEAD: Duration = Duration::from_secs(30);

pub struct Pool {
    capacity: usize,
    /// Longest idle first.
    idle: Mutex<VecDeque<(Sandbox, Instant)>>,
    /// The specs that were recently started with no run waiting for them.
    started_ahead: Mutex<Vec<(Spec, Instant)>>,
}

impl Pool {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, idle: Mutex::default(), started_ahead: Mutex::default() }
    }

    pub fn has(&self, spec: &Spec) -> bool {
        self.idle.lock().unwrap().iter_mut().any(|(sandbox, _)| sandbox.spec == *spec && sandbox.is_alive())
    }

    /// Waits for a sandbox that is still being wiped, which is far quicker than starting another.
    pub async fn take(&self, spec: &Spec) -> Option<Sandbox> {
        loop {
            let (mut sandbox, _) = {
                let mut idle = self.idle.lock().unwrap();
                let is_ready =
                    |sandbox: &mut Sandbox| sandbox.spec == *spec && sandbox.is_alive() && sandbox.is_ready();
                let position = idle.iter_mut().position(|(sandbox, _)| is_ready(sandbox));
                let position = position.or_else(|| idle.iter().position(|(sandbox, _)| sandbox.spec == *spec))?;
                idle.remove(position)?
            };
            sandbox.waits_in_a_row = if sandbox.is_ready() { 0 } else { sandbox.waits_in_a_row + 1 };
            if sandbox.is_alive() && sandbox.await_ready(WIPE_TIMEOUT).await.is_ok() {
                return Some(sandbox);
            }
        }
    }

    /// True at most once in 30 seconds for one spec, and only while the pool has no sandbox of it.
    pub fn may_start_ahead(&self, spec: &Spec) -> bool {
        let mut recent = self.started_ahead.lock().unwrap();
        recent.retain(|(_, at)| at.elapsed() < BETWEEN_STARTS_AHEAD);
        let is_due = recent.iter().all(|(other, _)| other != spec) && !self.has(spec);
        if is_due {
            recent.push((spec.clone(), Instant::now()));
        }
        is_due
    }

    pub fn put_after_run(&self, mut sandbox: Sandbox) {
        sandbox.begin_wipe();
        self.put(sandbox);
    }

    pub fn put(&self, sandbox: Sandbox) {
        let mut idle = self.idle.lock().unwrap();
        idle.push_back((sandbox, Instant::now()));
        if idle.len() > self.capacity {
            idle.pop_front();
        }
    }

    /// Destroys the sandboxes that have been idle for `limit`, and those whose guest has exited after a failed wipe.
    pub fn evict(&self, limit: Duration) {
        self.idle.lock().unwrap().retain_mut(|(sandbox, since)| since.elapsed() < limit && sandbox.is_alive());
    }

    pub fn evict_longest_idle(&self) {
        self.idle.lock().unwrap().pop_front();
    }

    pub fn retain(&self, is_kept: impl Fn(&Spec) -> bool) {
        self.idle.lock().unwrap().retain(|(sandbox, _)| is_kept(&sandbox.spec));
    }

    pub fn count(&self, is_counted: impl Fn(&Spec) -> bool) -> usize {
        self.idle.lock().unwrap().iter().filter(|(sandbox, _)| is_counted(&sandbox.spec)).count()
    }
}
