//! The time of day, which tests can move forward.
//!
//! Timeouts and idle times use `tokio::time` instead, which tests move forward in the same step.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use crate::model::Time;

#[derive(Default)]
pub struct Clock {
    seconds_ahead: AtomicU64,
}

impl Clock {
    pub fn now(&self) -> Time {
        Time(Time::now().0 + Duration::from_secs(self.seconds_ahead.load(Ordering::Relaxed)))
    }

    #[cfg(test)]
    pub fn advance(&self, by: Duration) {
        self.seconds_ahead.fetch_add(by.as_secs(), Ordering::Relaxed);
    }
}
