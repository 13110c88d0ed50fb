//! Agents' rate limits, as sliding windows.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use serde_json::json;

use super::Service;
use super::around_runs::circumstances;
use super::catalog::Catalog;
use crate::model::{Agent, Code, EventName, Name, Problem, RunSummary};

/// By workspace and agent.
#[derive(Default)]
pub struct Rates(Mutex<HashMap<(Name, Name), Window>>);

#[derive(Default)]
struct Window {
    accepted: VecDeque<Instant>,
    refusals_since: u64,
}

impl Service {
    /// Actions hear of the first refusal in a row, so that a caller who keeps trying sets off no flood.
    pub(super) async fn count_against_rate(
        self: &Arc<Self>,
        catalog: &Catalog,
        agent: &Agent,
        run: &RunSummary,
        depth: u8,
    ) -> Result<(), Problem> {
        let Err((problem, refusals)) = self.rates.count_run(&catalog.workspace, agent, Instant::now()) else {
            return Ok(());
        };
        if refusals == 1 {
            let fields = || json!({"message": problem.message, "retry_after_seconds": problem.retry_after_seconds});
            self.raise(catalog, EventName::RateLimit, &circumstances(run, depth), fields).await;
        }
        Err(problem)
    }
}

impl Rates {
    /// A refusal comes with its place in the row.
    fn count_run(&self, workspace: &Name, agent: &Agent, now: Instant) -> Result<(), (Problem, u64)> {
        let Some(limit) = agent.rate_limit else { return Ok(()) };
        let mut all = self.0.lock().unwrap();
        let Window { accepted: times, refusals_since } =
            all.entry((workspace.clone(), agent.name.clone())).or_default();
        while times.len() > limit.runs || times.front().is_some_and(|&oldest| now - oldest >= limit.window.0) {
            times.pop_front();
        }
        if times.len() < limit.runs {
            times.push_back(now);
            *refusals_since = 0;
            return Ok(());
        }
        let message =
            format!("the agent `{}` has reached its rate limit of {} runs in {}", agent.name, limit.runs, limit.window);
        let wait = limit.window.0 - (now - times[0]);
        let hint = format!("Try again in {} s.", wait.as_secs_f64().ceil());
        *refusals_since += 1;
        Err((Problem::new(Code::RateLimited, message, hint).retry_after(wait), *refusals_since))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_window_holds_more_than_the_limit_and_a_refusal_does_not_count() {
        let agent: Agent = serde_yaml::from_str("{name: a, rate_limit: 2/10s}").unwrap();
        let (rates, start) = (Rates::default(), Instant::now());
        let wait_at = |second| {
            let counted = rates.count_run(&Name::default(), &agent, start + std::time::Duration::from_secs(second));
            counted.err().and_then(|(problem, _)| problem.retry_after_seconds)
        };
        assert_eq!([0, 6, 7, 9, 10, 11, 16].map(wait_at), [None, None, Some(3), Some(1), None, Some(5), None]);
    }
}
