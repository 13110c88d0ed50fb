//! Sandboxes between two runs.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::{Sandbox, Spec};

/// A wipe that takes longer than this costs more than a new sandbox.
const WIPE_TIMEOUT: Duration = Duration::from_secs(10);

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
                let position = idle.iter().position(|(sandbox, _)| sandbox.spec == *spec)?;
                idle.remove(position)?
            };
            if sandbox.is_alive() && sandbox.await_ready(WIPE_TIMEOUT).await.is_ok() {
                return Some(sandbox);
            }
        }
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

    pub fn idle_count(&self) -> usize {
        self.idle.lock().unwrap().len()
    }
}
