//! Runs, failures and latency over time, for the console's first page.

use std::collections::BTreeMap;

use crate::auth::Admin;
use crate::context::Context;
use crate::model::{Problem, Status, Time};

/// The runs that began within one stretch of time.
#[derive(Default)]
pub struct Period {
    pub start: Time,
    pub runs: u64,
    pub failures: u64,
    /// How many ran for each number of milliseconds.
    durations: BTreeMap<u64, u64>,
}

impl Period {
    fn add(&mut self, status: Status, duration_ms: u64, count: u64) {
        self.runs += count;
        if status.is_failure() {
            self.failures += count;
        }
        if status.is_failure() || status == Status::Succeeded {
            *self.durations.entry(duration_ms).or_default() += count;
        }
    }

    /// The time within which this percentage of the runs ended.
    pub fn percentile_ms(&self, percent: u64) -> Option<u64> {
        let mut wanted = (self.durations.values().sum::<u64>() * percent).div_ceil(100);
        self.durations.iter().find_map(|(&duration, &count)| {
            wanted = wanted.saturating_sub(count);
            (wanted == 0).then_some(duration)
        })
    }
}

pub struct Overview {
    /// Oldest first. The last one is the current one.
    pub periods: Vec<Period>,
    /// All of them together.
    pub whole: Period,
}

/// For `count` periods of `seconds` each.
pub async fn overview(context: &Context, admin: &Admin, count: usize, seconds: i64) -> Result<Overview, Problem> {
    let start = (context.clock.now().0.as_second() / seconds + 1 - count as i64) * seconds;
    let starting_at =
        |second| Period { start: Time(jiff::Timestamp::from_second(second).unwrap_or_default()), ..Period::default() };
    let mut periods: Vec<_> = (0..count as i64).map(|number| starting_at(start + number * seconds)).collect();
    let mut whole = starting_at(start);
    for (number, status, duration_ms, runs) in context.store.count_runs(&admin.workspace, whole.start, seconds).await? {
        if let Some(period) = periods.get_mut(number) {
            period.add(status, duration_ms, runs);
            whole.add(status, duration_ms, runs);
        }
    }
    Ok(Overview { periods, whole })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_runs_that_ran_to_an_end_have_a_latency() {
        let mut period = Period::default();
        assert_eq!(period.percentile_ms(50), None);
        for (status, duration_ms, count) in
            [(Status::Succeeded, 10, 94), (Status::TimedOut, 900, 6), (Status::Denied, 0, 500)]
        {
            period.add(status, duration_ms, count);
        }
        assert_eq!((period.runs, period.failures), (600, 6));
        assert_eq!([50, 94, 95].map(|percent| period.percentile_ms(percent)), [Some(10), Some(10), Some(900)]);
    }
}
