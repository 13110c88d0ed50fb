//! A stored hook or action, and the events that it applies to.

use std::sync::{LazyLock, OnceLock};

use regex::Regex;

use super::entry::{self, Entry};
use super::language::language;
use super::matcher;
use super::url::Endpoint;
use crate::egress::Rule;
use crate::model::{Destination, Event, EventName, Handler, HandlerId, Language, Name, OnError, Problem};

/// A stored hook or action, ready for events.
pub struct LoadedHandler {
    pub id: HandlerId,
    pub definition: Handler,
    /// The handler's own network rule. None if it uses its environment's rule.
    pub rule: Option<Rule>,
    matcher: Option<Regex>,
    entry: OnceLock<Result<Entry, Problem>>,
    /// The HTTP client of a URL hook. It is created on the first call and kept, so that later calls reuse the
    /// connection.
    pub endpoint: tokio::sync::OnceCell<Endpoint>,
}

impl LoadedHandler {
    pub fn new(id: HandlerId, definition: Handler, granted: Vec<Destination>) -> Self {
        let network = definition.own_network();
        let rule = (!network.is_none()).then(|| Rule { network, granted, owner: id.to_string() });
        let matcher = definition.matcher.as_deref().and_then(|pattern| matcher::compile(pattern).ok());
        Self { id, definition, rule, matcher, entry: OnceLock::new(), endpoint: Default::default() }
    }

    pub fn is_for_agent(&self, agent: Option<&str>) -> bool {
        self.definition.agents.is_empty() || self.definition.agents.iter().any(|name| Some(&**name) == agent)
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
        let is_another = |agent: &Name| event.text("agent_id").as_deref() != Some(agent);
        event.is_from_agent
            && self.definition.agents.is_empty()
            && self.definition.agent.as_ref().is_some_and(is_another)
    }

    /// The line of JSON that this handler receives. It omits the tool's output unless the handler has `reads_output`.
    pub fn json_line_of(&self, event: &Event) -> String {
        if self.definition.reads_output { event.line() } else { event.without_output().line() }
    }

    /// Whether a failed call denies the event. Unless `on_error` is set, a broken guard or filter denies, and a hook
    /// that only observes does not.
    pub fn denies_on_error(&self) -> bool {
        let event = self.definition.event;
        match self.definition.on_error {
            Some(choice) => choice == OnError::Deny,
            None if event.offers_result() => self.definition.reads_output && self.can_withhold(),
            None => event.is_deciding() || matches!(event, EventName::PreProcessor | EventName::GoalCheck),
        }
    }

    /// Whether the hook's code, or one of its seed files, appears to contain a rewrite or a denial.
    fn can_withhold(&self) -> bool {
        static SIGN: LazyLock<Regex> = LazyLock::new(|| {
            let sign =
                r"(?i)updated_?tool_?output|exit(code)?\W{1,4}2\b|(continue|return)\W{1,5}false|\b(deny|block)\b";
            Regex::new(sign).expect("valid")
        });
        self.definition.code.iter().chain(self.definition.home.files.values()).any(|text| SIGN.is_match(text))
    }

    /// Fails for a stored hook that `apply` would now reject, so that it counts as broken instead of approving.
    pub(super) fn entry(&self) -> Result<&Entry, Problem> {
        let language = language(&self.definition).unwrap_or(Language::Bash);
        let find = || entry::find(language, self.definition.code.as_deref().unwrap_or_default());
        self.entry.get_or_init(find).as_ref().map_err(Problem::clone)
    }
}
