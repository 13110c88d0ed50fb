//! Agents' rate limits.

use std::sync::Arc;

use serde_json::json;

use crate::context::Context;
use crate::definitions::Catalog;
use crate::events::Dispatcher;
use crate::model::{Agent, Code, EventContext, EventName, Problem};
use crate::store::Refused;

pub struct RateLimiter {
    pub context: Arc<Context>,
    pub dispatcher: Arc<Dispatcher>,
}

impl RateLimiter {
    /// Counts a run, or refuses it. Only the first refusal in a row raises `rate_limit`, so that a caller who keeps
    /// trying does not flood the actions.
    pub async fn count(&self, catalog: &Catalog, agent: &Agent, about: &EventContext) -> Result<(), Problem> {
        let Some(limit) = agent.rate_limit else { return Ok(()) };
        let Context { store, clock, .. } = &*self.context;
        let refused =
            store.count_run((&catalog.workspace, &agent.name), (limit.runs, limit.window.0), clock.now()).await?;
        let Some(Refused { wait, is_first_in_a_row }) = refused else { return Ok(()) };
        let message =
            format!("the agent `{}` has reached its rate limit of {} runs in {}", agent.name, limit.runs, limit.window);
        let hint = format!("Try again in {} s.", wait.as_secs_f64().ceil());
        let problem = Problem::new(Code::RateLimited, message, hint).retry_after(wait);
        if is_first_in_a_row {
            let fields = || json!({"message": problem.message, "retry_after_seconds": problem.retry_after_seconds});
            self.dispatcher.announce(catalog, EventName::RateLimit, about, fields).await;
        }
        Err(problem)
    }
}
