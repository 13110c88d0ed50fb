//! The kinds of event, and the fields that hooks and actions receive for each.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{Kind, Name, Problem, Size, Time, as_text, nearest};

pub const MAX_EVENT: Size = Size::megabytes(4);
/// A SessionStart event is also passed as a command-line argument, and Linux limits an argument to 128 KB.
const MAX_SESSION_START: Size = Size(100 << 10);
const COMMON_FIELDS: [&str; 8] =
    ["event", "timestamp", "session_id", "tool_call_id", "agent_id", "user_id", "source", "depth"];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Channel {
    Lifecycle,
    Verdicts,
    Conversation,
    Tools,
    Goals,
    Billing,
    Automation,
    Inbound,
}

macro_rules! events {
    ($($channel:ident { $($name:ident $sample:tt)* })*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
        pub enum EventName { $($($name,)*)* }

        impl EventName {
            pub const ALL: &[Self] = &[$($(Self::$name,)*)*];

            pub fn channel(self) -> Channel {
                match self { $($(Self::$name)|* => Channel::$channel,)* }
            }

            /// Returns the fields that are specific to this kind of event, with example values.
            pub fn sample(self) -> Map<String, Value> {
                serde_json::from_value(match self { $($(Self::$name => json!($sample),)*)* }).expect("an object")
            }
        }
    };
}

events! {
    Lifecycle {
        PreToolUse {"tool_name": "run_code", "parameters": {"code": "print(1)", "environment": "default"}}
        PostToolUse {
            "tool_name": "run_code", "parameters": {"code": "print(1)", "environment": "default"},
            "result": {"status": "succeeded", "exit_code": 0, "stdout": "1\n", "stderr": "", "value": null},
            "metadata": {"tokens": 1200, "duration_ms": 35}
        }
        SessionStart {}
        SessionEnd {"message": "The session was closed."}
        UserPromptSubmit {"message": "Chart last month's sales."}
        PermissionRequest {"tool_name": "Bash", "parameters": {"command": "ls"}}
        PermissionAsked {"tool_name": "Bash", "parameters": {"command": "ls"}}
        PermissionReplied {"tool_name": "Bash", "parameters": {"command": "ls"}, "result": "allow"}
        Stop {"message": "The chart is ready.", "metadata": {"tokens": 1200, "duration_ms": 5400}}
        SubagentStop {"message": "The search found three files.", "metadata": {"tokens": 800, "duration_ms": 3100}}
        Notification {"message": "The agent is waiting for input."}
        PreCompact {"metadata": {"tokens": 180000}}
        PostCompact {"message": "The user wants a sales chart.", "metadata": {"tokens": 9000}}
        SessionStateChange {"message": "idle"}
        BeforeShellExecution {"tool_name": "Bash", "parameters": {"command": "ls"}}
        AfterShellExecution {
            "tool_name": "Bash", "parameters": {"command": "ls"}, "result": {"exit_code": 0, "stdout": "sales.csv\n"},
            "metadata": {"duration_ms": 12}
        }
        BeforeFileWrite {"tool_name": "write", "parameters": {"path": "notes.txt", "content": "Call back on Monday."}}
    }
    Verdicts {
        PreProcessor {"inbound": "email", "payload": {"from": "orders@example.com", "subject": "Order 17"}}
        GoalCheck {"goal": "report-sent", "message": "The report has been sent."}
    }
    Conversation {
        UserMessage {"message": "Chart last month's sales."}
        BeforeQuery {"message": "Chart last month's sales."}
        AfterQuery {"message": "The chart is ready.", "metadata": {"tokens": 1200, "duration_ms": 5400}}
        Error {"tool_name": "run_code", "message": "The run reached its time cap of 30s."}
        Start {}
        End {"message": "The session was closed."}
    }
    Tools {
        BeforeCall {"tool_name": "run_code", "parameters": {"code": "print(1)", "environment": "default"}}
        AfterCall {
            "tool_name": "run_code", "parameters": {"code": "print(1)", "environment": "default"},
            "result": {"status": "succeeded", "exit_code": 0, "stdout": "1\n", "stderr": "", "value": null},
            "metadata": {"tokens": 0, "duration_ms": 35}
        }
    }
    Goals {
        GoalComplete {"goal": "report-sent", "message": "The report has been sent."}
        Handoff {"to": "support", "message": "The user asks for a refund."}
        HandoffResolved {"to": "support", "message": "Refunded."}
        Alert {"severity": "warning", "message": "The budget is nearly spent."}
    }
    Billing {
        Payment {"amount": 20.0, "currency": "EUR", "status": "paid"}
        RateLimit {"message": "the agent `analyst` has reached its rate limit of 60 runs in 1m", "retry_after_seconds": 12}
    }
    Automation {
        ScheduledRun {"schedule": "0 8 * * MON", "timezone": "UTC", "scheduled_at": "2027-01-04T08:00:00Z"}
    }
    Inbound {
        Email {"payload": {"from": "orders@example.com", "to": "agent@example.com", "subject": "Order 17", "body": "Shipped."}}
        Message {"payload": {"channel": "sales", "from": "7", "text": "How was May?"}}
        FeedItem {"payload": {"feed": "https://example.com/feed", "title": "Release 2", "link": "https://example.com/2"}}
        Webhook {"payload": {"status": "shipped"}}
        ConnectorEvent {"payload": {"connector": "crm", "type": "contact.created", "data": {"id": 7}}}
    }
}

as_text!(EventName, "An event such as PreToolUse or scheduled_run. `hotbed event list` shows them all.");

impl EventName {
    pub fn kind(self) -> Kind {
        if matches!(self.channel(), Channel::Lifecycle | Channel::Verdicts) { Kind::Hook } else { Kind::Action }
    }

    /// Returns the name as it is spelled in an event's `event` field.
    pub fn in_snake_case(self) -> String {
        let name = format!("{self:?}");
        let parts = name.chars().flat_map(|letter| [letter.is_uppercase().then_some('_'), Some(letter)]);
        parts.flatten().skip(1).collect::<String>().to_lowercase()
    }

    /// Whether this event asks for permission, so that what it announces waits for the hooks to allow it.
    pub fn is_deciding(self) -> bool {
        use EventName::*;
        matches!(self, PreToolUse | UserPromptSubmit | PermissionRequest | BeforeShellExecution | BeforeFileWrite)
    }

    /// Whether its hooks can withhold or rewrite a tool's `result`.
    pub fn offers_result(self) -> bool {
        matches!(self, Self::PostToolUse | Self::AfterShellExecution)
    }

    /// The field that a `matcher` is tested against.
    pub fn subject_field(self) -> Option<&'static str> {
        match self {
            Self::PreProcessor => Some("inbound"),
            Self::GoalCheck | Self::GoalComplete => Some("goal"),
            Self::PreToolUse | Self::PostToolUse | Self::BeforeCall | Self::AfterCall => Some("tool_name"),
            Self::PermissionRequest | Self::PermissionAsked | Self::PermissionReplied => Some("tool_name"),
            Self::BeforeShellExecution | Self::AfterShellExecution | Self::BeforeFileWrite => Some("tool_name"),
            _ => None,
        }
    }

    /// The keys of a hook's response that have an effect, besides `continue`, `stopReason` and `additionalContext`.
    pub fn honours(self) -> &'static [&'static str] {
        match self {
            Self::PreToolUse | Self::PermissionRequest | Self::BeforeShellExecution => {
                &["permissionDecision", "updatedInput"]
            }
            Self::BeforeFileWrite => &["permissionDecision"],
            Self::UserPromptSubmit => &["permissionDecision", "message"],
            Self::PostToolUse | Self::AfterShellExecution => &["updatedToolOutput"],
            Self::PreCompact => &["customInstructions"],
            Self::PreProcessor => &["verdict", "payload"],
            Self::GoalCheck => &["met"],
            _ => &[],
        }
    }

    pub fn is_raised_by_hotbed(self) -> bool {
        use EventName::*;
        let around_runs = [PreToolUse, PostToolUse, BeforeCall, AfterCall, Error, RateLimit];
        let others = [SessionStart, SessionEnd, Start, End, PreProcessor, GoalComplete, ScheduledRun, Webhook];
        let around_shells = [BeforeShellExecution, AfterShellExecution, BeforeFileWrite];
        around_runs.contains(&self) || around_shells.contains(&self) || others.contains(&self)
    }

    pub fn describe(self) -> EventInfo {
        let sample = self.sample();
        let own = sample.iter().flat_map(|(name, value)| match value.as_object() {
            Some(inner) if name == "metadata" || (name == "payload" && self.is_shaped_inbound()) => {
                inner.keys().map(|key| format!("{name}.{key}")).collect()
            }
            _ => vec![name.clone()],
        });
        let always = ["continue", "stopReason", "additionalContext"].iter().filter(|_| self.kind() == Kind::Hook);
        EventInfo {
            name: self,
            kind: self.kind(),
            channel: self.channel(),
            raised_by_hotbed: self.is_raised_by_hotbed(),
            fields: COMMON_FIELDS.map(str::to_owned).into_iter().chain(own).collect(),
            honours: always.chain(self.honours()).map(ToString::to_string).collect(),
            sample,
        }
    }

    fn is_shaped_inbound(self) -> bool {
        self.channel() == Channel::Inbound && self != Self::Webhook
    }
}

/// Ignores case, and any underscores, hyphens or spaces.
impl FromStr for EventName {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let letters = text.replace(['_', '-', ' '], "");
        Self::ALL.iter().copied().find(|name| format!("{name:?}").eq_ignore_ascii_case(&letters)).ok_or_else(|| {
            let known: Vec<_> = Self::ALL.iter().map(ToString::to_string).collect();
            let hint = match nearest(text, known.iter().map(String::as_str)) {
                Some(near) => format!("Did you mean `{near}`? `hotbed event list` shows them all."),
                None => "`hotbed event list` shows them all.".to_owned(),
            };
            Problem::invalid(format!("there is no event {text:?}"), hint)
        })
    }
}

impl fmt::Display for EventName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&if self.kind() == Kind::Hook { format!("{self:?}") } else { self.in_snake_case() })
    }
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct EventInfo {
    pub name: EventName,
    /// Whether the event is delivered to hooks or to actions.
    pub kind: Kind,
    pub channel: Channel,
    /// Whether hotbed raises this event itself. Callers can also report any event except PreProcessor.
    pub raised_by_hotbed: bool,
    pub fields: Vec<String>,
    /// The keys of a hook's response that have an effect for this event.
    pub honours: Vec<String>,
    pub sample: Map<String, Value>,
}

/// The session, tool call, agent and user that an event is about.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct EventContext {
    pub session: Option<Name>,
    pub tool_call: Option<Name>,
    pub agent: Option<Name>,
    pub user: Option<String>,
    /// The length of the chain of actions that caused the event.
    pub depth: u8,
}

impl EventContext {
    pub fn of_run(run: &super::RunSummary, depth: u8) -> Self {
        Self {
            session: Some(run.chat.clone()),
            tool_call: Some(run.id.clone()),
            agent: run.agent.clone(),
            user: run.user_id.as_ref().map(ToString::to_string),
            depth,
        }
    }
}

#[derive(Debug, Clone)]
pub struct Event {
    pub name: EventName,
    /// The JSON object that a hook or an action receives.
    pub fields: Value,
    /// Whether an agent reported the event, in which case its content cannot be trusted.
    pub is_from_agent: bool,
}

impl Event {
    pub fn new(name: EventName, fields: Value) -> Self {
        Self { name, fields, is_from_agent: false }
    }

    /// Creates an event that hotbed raises itself. `more` holds the fields that are specific to its kind.
    pub fn own(name: EventName, about: &EventContext, more: Value) -> Self {
        let mut fields = json!({
            "event": name.in_snake_case(), "timestamp": Time::now(), "session_id": about.session,
            "tool_call_id": about.tool_call, "agent_id": about.agent, "user_id": about.user,
            "source": "hotbed", "depth": about.depth,
        });
        if let (Some(fields), Value::Object(more)) = (fields.as_object_mut(), more) {
            fields.extend(more);
        }
        Self::new(name, fields)
    }

    /// Creates an event that a caller reported. Unknown fields are kept.
    /// An agent cannot report under another agent's id.
    pub fn reported(name: EventName, mut given: Map<String, Value>, agent: Option<&Name>) -> Result<Self, Problem> {
        if name.channel() == Channel::Inbound && !given.contains_key("payload") {
            let (common, payload): (Map<_, _>, Map<_, _>) =
                given.into_iter().partition(|(key, _)| COMMON_FIELDS.contains(&key.as_str()));
            given = common;
            given.insert("payload".to_owned(), payload.into());
        }
        given.retain(|key, _| key != "event" && key != "depth");
        given.insert("source".to_owned(), "reported".into());
        given.extend(agent.map(|agent| ("agent_id".to_owned(), json!(agent))));
        let event = Self { is_from_agent: agent.is_some(), ..Self::own(name, &EventContext::default(), given.into()) };
        let most = if name == EventName::SessionStart { MAX_SESSION_START } else { MAX_EVENT };
        if event.line().len() as u64 > most.0 {
            let message = format!("a {name} event has at most {most}");
            return Err(Problem::new(super::Code::TooLarge, message, "Shorten its largest field."));
        }
        Ok(event)
    }

    /// Copies the event under another name, for the hooks or actions that subscribe to that name.
    pub fn renamed(&self, name: EventName) -> Self {
        let mut fields = self.fields.clone();
        fields["event"] = name.in_snake_case().into();
        Self { name, fields, ..*self }
    }

    /// Copies the event without what the run printed, displayed or raised, for a hook with `reads_output: false`.
    pub fn without_output(&self) -> Self {
        let mut event = self.clone();
        if let Some(result) = event.fields.get_mut("result").and_then(Value::as_object_mut) {
            result.retain(|key, _| !["stdout", "stderr", "displays", "exception"].contains(&&**key));
        }
        event
    }

    pub fn line(&self) -> String {
        self.fields.to_string()
    }

    /// Returns a field as text. Numbers are converted, because a caller may report an id as a number.
    pub fn text(&self, field: &str) -> Option<String> {
        match &self.fields[field] {
            Value::String(text) => Some(text.clone()),
            Value::Number(number) => Some(number.to_string()),
            _ => None,
        }
    }

    pub fn subject(&self) -> Option<String> {
        self.text(self.name.subject_field()?)
    }

    pub fn depth(&self) -> u8 {
        self.fields["depth"].as_u64().unwrap_or(0) as u8
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_event_reads_in_either_spelling_and_has_its_subject() {
        for &name in EventName::ALL {
            assert_eq!([name.to_string(), name.in_snake_case()].map(|text| text.parse().ok()), [Some(name); 2]);
            assert!(name.subject_field().is_none_or(|field| name.sample()[field].is_string()), "{name}");
        }
        assert_eq!(EventName::PreToolUse.in_snake_case(), "pre_tool_use");
    }
}
