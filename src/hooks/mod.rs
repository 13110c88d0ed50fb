//! What is particular to hooks and actions: which ones an event concerns, their jobs, and what their answers mean.

mod answer;
mod decision;
pub mod entry;
mod job;
pub mod matcher;
mod schedule;
mod signature;
mod url;

use std::sync::{LazyLock, OnceLock};

use regex::Regex;

pub use answer::Answer;
pub use decision::{judge, take_answer};
pub use job::{HOME_ARCHIVE, folders_written_to, job, language, suits_waiting_node};
pub use schedule::Schedule;
pub use signature::{Proof, new_key};
pub use url::Endpoint;

use crate::egress::Rule;
use crate::model::{Event, EventName, Handler, HandlerId, Language, OnError, Problem};
use entry::Entry;

/// Room for a hook that echoes the largest event, with indentation.
pub const MAX_ANSWER_BYTES: usize = 32 << 20;

/// A stored hook or action, ready for events.
pub struct Listener {
    pub id: HandlerId,
    pub handler: Handler,
    /// None where its environment's rule holds.
    pub rule: Option<Rule>,
    matcher: Option<Regex>,
    entry: OnceLock<Result<Entry, Problem>>,
    /// Made for a `url`'s first call, so that later ones find its connection open.
    pub endpoint: tokio::sync::OnceCell<Endpoint>,
}

impl Listener {
    pub fn new(id: HandlerId, handler: Handler, granted: Vec<crate::model::Destination>) -> Self {
        let network = handler.own_network();
        let rule = (!network.is_none()).then(|| Rule { network, granted, owner: id.to_string() });
        let matcher = handler.matcher.as_deref().and_then(|pattern| matcher::compile(pattern).ok());
        Self { id, handler, rule, matcher, entry: OnceLock::new(), endpoint: Default::default() }
    }

    pub fn is_for_agent(&self, agent: Option<&str>) -> bool {
        self.handler.agents.is_empty() || self.handler.agents.iter().any(|name| Some(&**name) == agent)
    }

    /// An action calls the snippet `top-customers` as `top_customers`, so a matcher may spell it either way.
    pub fn is_for_subject(&self, subject: &str) -> bool {
        let matches =
            |matcher: &Regex| matcher.is_match(subject) || matcher.is_match(&subject.replace(['-', '.'], "_"));
        self.matcher.as_ref().is_none_or(matches)
    }

    pub fn is_for(&self, event: &Event) -> bool {
        self.is_for_agent(event.text("agent_id").as_deref())
            && self.is_for_subject(&event.subject().unwrap_or_default())
    }

    /// Whether the agent that reported the event could use this action to act with another agent's rights.
    pub fn would_lend_rights(&self, event: &Event) -> bool {
        let is_another = |agent: &crate::model::Name| event.text("agent_id").as_deref() != Some(agent);
        event.is_from_agent && self.handler.agents.is_empty() && self.handler.agent.as_ref().is_some_and(is_another)
    }

    /// The event as this one is given it.
    pub fn line_of(&self, event: &Event) -> String {
        if self.handler.reads_output { event.line() } else { event.without_output().line() }
    }

    /// A guard that is broken must not approve. One that only logs must not stop anything.
    pub fn denies_on_error(&self) -> bool {
        let event = self.handler.event;
        match self.handler.on_error {
            Some(choice) => choice == OnError::Deny,
            None if event.offers_result() => self.handler.reads_output && self.can_withhold(),
            None => event.is_deciding() || matches!(event, EventName::PreProcessor | EventName::GoalCheck),
        }
    }

    /// Whether its code, or a file of its home, names a rewrite or a denial.
    fn can_withhold(&self) -> bool {
        static SIGN: LazyLock<Regex> = LazyLock::new(|| {
            let sign =
                r"(?i)updated_?tool_?output|exit(code)?\W{1,4}2\b|(continue|return)\W{1,5}false|\b(deny|block)\b";
            Regex::new(sign).expect("valid")
        });
        self.handler.code.iter().chain(self.handler.home.files.values()).any(|text| SIGN.is_match(text))
    }

    /// Fails for a hook that `apply` would refuse today, so that it counts as broken and not as approving.
    fn entry(&self) -> Result<&Entry, Problem> {
        let language = language(&self.handler).unwrap_or(Language::Bash);
        let find = || entry::find(language, self.handler.code.as_deref().unwrap_or_default());
        self.entry.get_or_init(find).as_ref().map_err(Problem::clone)
    }
}
