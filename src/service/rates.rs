//! Agents' rate limits, as sliding windows.

use std::collections::{HashMap, VecDeque};
use std::sync::Mutex;
use std::time::Instant;

use crate::model::{Agent, Code, Name, Problem};

/// When each agent's latest runs were accepted, by workspace and agent.
#[derive(Default)]
pub struct Rates(Mutex<HashMap<(Name, Name), VecDeque<Instant>>>);

impl Rates {
    pub fn count_run(&self, workspace: &Name, agent: &Agent, now: Instant) -> Result<(), Problem> {
        let Some(limit) = agent.rate_limit else { return Ok(()) };
        let mut all = self.0.lock().unwrap();
        let times = all.entry((workspace.clone(), agent.name.clone())).or_default();
        while times.len() > limit.runs || times.front().is_some_and(|&oldest| now - oldest >= limit.window.0) {
            times.pop_front();
        }
        if times.len() < limit.runs {
            times.push_back(now);
            return Ok(());
        }
        let message =
            format!("the agent `{}` has reached its rate limit of {} runs in {}", agent.name, limit.runs, limit.window);
        let wait = limit.window.0 - (now - times[0]);
        let hint = format!("Try again in {} s.", wait.as_secs_f64().ceil());
        Err(Problem::new(Code::RateLimited, message, hint).retry_after(wait))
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
            counted.err().and_then(|problem| problem.retry_after_seconds)
        };
        assert_eq!([0, 6, 7, 9, 10, 11, 16].map(wait_at), [None, None, Some(3), Some(1), None, Some(5), None]);
    }
}
