//! Agents' rate limits.

use std::sync::Arc;

use serde_json::json;

use super::Service;
use super::around_runs::circumstances;
use super::catalog::Catalog;
use crate::model::{Agent, Code, EventName, Problem, RunSummary, Time};
use crate::store::Refused;

impl Service {
    /// Actions hear of the first refusal in a row, so that a caller who keeps trying sets off no flood.
    pub(super) async fn count_against_rate(
        self: &Arc<Self>,
        catalog: &Catalog,
        agent: &Agent,
        run: &RunSummary,
        depth: u8,
    ) -> Result<(), Problem> {
        let Some(limit) = agent.rate_limit else { return Ok(()) };
        let counted =
            self.store.count_run((&catalog.workspace, &agent.name), (limit.runs, limit.window.0), Time::now());
        let Some(Refused { wait, is_first_in_a_row }) = counted.await? else { return Ok(()) };
        let message =
            format!("the agent `{}` has reached its rate limit of {} runs in {}", agent.name, limit.runs, limit.window);
        let hint = format!("Try again in {} s.", wait.as_secs_f64().ceil());
        let problem = Problem::new(Code::RateLimited, message, hint).retry_after(wait);
        if is_first_in_a_row {
            let fields = || json!({"message": problem.message, "retry_after_seconds": problem.retry_after_seconds});
            self.raise(catalog, EventName::RateLimit, &circumstances(run, depth), fields).await;
        }
        Err(problem)
    }
}
