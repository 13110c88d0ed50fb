//! Sandboxes between two runs.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::{Sandbox, Spec};

/// A wipe that takes longer than this costs more than a new sandbox.
const WIPE_TIMEOUT: Duration = Duration::from_secs(10);

const WAITS_BEFORE_A_SPARE: u32 = 4;
const BETWEEN_SPARES: Duration = Duration::from_secs(30);

/// How hard on each other's heels a sandbox's jobs come.
#[derive(Default)]
pub struct Haste {
    waits_in_a_row: u32,
    last_spare: Option<Instant>,
}

pub struct Pool {
    capacity: usize,
    /// Longest idle first.
    idle: Mutex<VecDeque<(Sandbox, Instant)>>,
}

impl Pool {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, idle: Mutex::default() }
    }

    pub fn has(&self, spec: &Spec) -> bool {
        self.idle.lock().unwrap().iter_mut().any(|(sandbox, _)| sandbox.spec == *spec && sandbox.is_alive())
    }

    /// Waits for a sandbox that is still being wiped, which is far quicker than starting another.
    pub async fn take(&self, spec: &Spec) -> Option<Sandbox> {
        loop {
            let (mut sandbox, _) = {
                let mut idle = self.idle.lock().unwrap();
                let is_ready = |sandbox: &mut Sandbox| sandbox.spec == *spec && sandbox.is_alive() && sandbox.is_ready;
                let position = idle.iter_mut().position(|(sandbox, _)| is_ready(sandbox));
                let position = position.or_else(|| idle.iter().position(|(sandbox, _)| sandbox.spec == *spec))?;
                idle.remove(position)?
            };
            sandbox.haste.waits_in_a_row = if sandbox.is_ready { 0 } else { sandbox.haste.waits_in_a_row + 1 };
            if sandbox.is_alive() && sandbox.await_ready(WIPE_TIMEOUT).await.is_ok() {
                return Some(sandbox);
            }
        }
    }

    /// Where jobs keep waiting for its wipe, a second sandbox can be wiped while this one works.
    pub fn wants_spare_for(&self, Sandbox { haste, spec, .. }: &mut Sandbox) -> bool {
        let is_wanted = haste.waits_in_a_row >= WAITS_BEFORE_A_SPARE
            && haste.last_spare.is_none_or(|last| last.elapsed() > BETWEEN_SPARES)
            && !self.has(spec);
        if is_wanted {
            haste.last_spare = Some(Instant::now());
        }
        is_wanted
    }

    pub fn put_after_run(&self, mut sandbox: Sandbox) {
        sandbox.is_ready = false;
        sandbox.renew_tunnels();
        self.put(sandbox);
    }

    pub fn put(&self, sandbox: Sandbox) {
        let mut idle = self.idle.lock().unwrap();
        idle.push_back((sandbox, Instant::now()));
        if idle.len() > self.capacity {
            idle.pop_front();
        }
    }

    /// Destroys those that have been idle for `limit`, or whose guest has gone, as it does after a failed wipe.
    pub fn evict(&self, limit: Duration) {
        self.idle.lock().unwrap().retain_mut(|(sandbox, since)| since.elapsed() < limit && sandbox.is_alive());
    }

    pub fn retain(&self, is_kept: impl Fn(&Spec) -> bool) {
        self.idle.lock().unwrap().retain(|(sandbox, _)| is_kept(&sandbox.spec));
    }

    pub fn count(&self, is_counted: impl Fn(&Spec) -> bool) -> usize {
        self.idle.lock().unwrap().iter().filter(|(sandbox, _)| is_counted(&sandbox.spec)).count()
    }
}
