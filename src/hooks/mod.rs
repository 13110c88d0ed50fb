//! What is particular to hooks and actions: which ones an event concerns, their jobs, and what their answers mean.

mod answer;
mod decision;
mod job;
mod schedule;
mod signature;
mod url;

use regex::{Regex, RegexBuilder};

pub use answer::Answer;
pub use decision::{judge, take_answer};
pub use job::{HOME_ARCHIVE, folders_written_to, job, language, suits_waiting_node};
pub use schedule::Schedule;
pub use signature::{Proof, new_key};
pub use url::Endpoint;

use crate::egress::Rule;
use crate::model::{Event, Handler, HandlerId, Problem};

/// Room for a hook that echoes the largest event, with indentation.
pub const MAX_ANSWER_BYTES: usize = 32 << 20;
const MAX_MATCHER_BYTES: usize = 1 << 20;

/// A stored hook or action, ready for events.
pub struct Listener {
    pub id: HandlerId,
    pub handler: Handler,
    /// None where its environment's rule holds.
    pub rule: Option<Rule>,
    matcher: Option<Regex>,
    /// Made for a `url`'s first call, so that later ones find its connection open.
    pub endpoint: tokio::sync::OnceCell<Endpoint>,
}

impl Listener {
    pub fn new(id: HandlerId, handler: Handler, granted: Vec<crate::model::Destination>) -> Self {
        let network = handler.own_network();
        let rule = (!network.is_none()).then(|| Rule { network, granted, owner: id.to_string() });
        let matcher = handler.matcher.as_deref().and_then(|pattern| matcher(pattern).ok());
        Self { id, handler, rule, matcher, endpoint: Default::default() }
    }

    pub fn is_for_agent(&self, agent: Option<&str>) -> bool {
        self.handler.agents.is_empty() || self.handler.agents.iter().any(|name| Some(&**name) == agent)
    }

    pub fn is_for_subject(&self, subject: &str) -> bool {
        self.matcher.as_ref().is_none_or(|matcher| matcher.is_match(subject))
    }

    pub fn is_for(&self, event: &Event) -> bool {
        self.is_for_agent(event.text("agent_id").as_deref())
            && self.is_for_subject(&event.subject().unwrap_or_default())
    }
}

pub fn matcher(pattern: &str) -> Result<Regex, Problem> {
    RegexBuilder::new(pattern).size_limit(MAX_MATCHER_BYTES).build().map_err(|error| {
        let cause = error.to_string();
        let cause = cause.lines().last().unwrap_or_default().trim_start_matches("error: ");
        Problem::invalid(
            format!("{pattern:?} is not a regular expression: {cause}"),
            "Write one such as ^(Bash|run_code)$, or leave `matcher` out to match all.",
        )
    })
}
