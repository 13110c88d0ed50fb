//! The one stored form of hooks and actions.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::{
    Destination, Duration, EventName, Kind, Name, Network, RelativePath, SecretName, SecretUse, Size, parse_host,
};

const USUAL_HOME: Size = Size::megabytes(8);

/// Code that is called on an event. A hook may deny or rewrite; an action never holds anything up.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Handler {
    #[serde(default, skip_serializing)]
    #[schemars(skip)]
    pub kind: IgnoredAny,
    pub name: Name,
    /// The workspace to store it in, in place of the command's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workspace: Option<Name>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub description: String,
    pub event: EventName,
    /// A regular expression, looked for in the name of the tool, the goal or the inbound event.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub matcher: Option<String>,
    /// Only the events of these agents. Without it, all events.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub agents: Vec<Name>,
    /// Hooks go by this, lowest first, and then by name. 0 unless given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub order: Option<i32>,
    /// A hook that is only told, afterwards.
    #[serde(default, rename = "async", skip_serializing_if = "std::ops::Not::not")]
    pub is_async: bool,
    /// What it means when a hook crashes or times out. For a guard or a filter that is `deny` unless given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_error: Option<OnError>,
    /// False for a PostToolUse hook that needs no stdout or stderr, so that the run streams live and whole.
    #[serde(default = "super::yes", skip_serializing_if = "is_true")]
    pub reads_output: bool,
    /// The agent whose rights an action's `ctx.tools` has. Without it, the event's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<Name>,
    /// For scheduled_run: a cron pattern such as "0 8 * * MON".
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schedule: Option<String>,
    /// The schedule's, such as Europe/Paris. UTC unless given.
    #[serde(alias = "time_zone", skip_serializing_if = "Option::is_none")]
    pub timezone: Option<String>,
    /// 10s for a hook and 5m for an action, unless given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Duration>,
    /// In place of the built-in image.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub environment: Option<Name>,
    /// Where it may connect, in place of its environment's rule.
    #[serde(default, skip_serializing_if = "Network::is_none")]
    pub network: Network,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub variables: BTreeMap<SecretName, String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub secrets: Vec<SecretUse>,
    #[serde(default, skip_serializing_if = "HomeFolder::is_plain")]
    pub home: HomeFolder,
    /// Lets its calls overlap. Each then gets a home of its own, which does not last.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub parallel: bool,
    /// A hook's address to post the event to, in place of code.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// The secret that signs a `url`'s requests or opens a webhook, in place of a key that hotbed makes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signing_secret: Option<SecretName>,
    /// Without it, the file's extension, a first line with #!, or an action's `handle` decides.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub language: Option<Language>,
    /// A file with the code, relative to this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Language {
    #[serde(alias = "sh", alias = "shell")]
    Bash,
    #[serde(alias = "py")]
    Python,
    #[serde(alias = "js", alias = "node", alias = "nodejs")]
    Javascript,
}

impl fmt::Display for Language {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnError {
    Allow,
    Deny,
}

/// The working folder that lasts between calls, and what it starts with.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HomeFolder {
    /// 8MB unless given, and at most 64MB.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size: Option<Size>,
    /// Texts by path. Each is written when it is new or has been changed here.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub files: BTreeMap<RelativePath, String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub folders: Vec<RelativePath>,
    /// A folder of text files, relative to this file, whose content joins `files` and `folders`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
}

impl HomeFolder {
    pub fn is_plain(&self) -> bool {
        *self == Self::default()
    }

    pub fn cap(&self) -> Size {
        self.size.unwrap_or(USUAL_HOME)
    }
}

impl Handler {
    pub fn time_cap(&self) -> Duration {
        self.timeout.unwrap_or(Duration::seconds(if self.event.kind() == Kind::Hook { 10 } else { 300 }))
    }

    /// Whether the event waits for it.
    pub fn is_blocking(&self) -> bool {
        self.event.kind() == Kind::Hook && !self.is_async
    }

    pub fn keeps_home(&self) -> bool {
        !self.parallel && self.url.is_none()
    }

    pub fn has_key(&self) -> bool {
        self.url.is_some() || self.event == EventName::Webhook
    }

    pub fn destination(&self) -> Option<Destination> {
        let url: url::Url = self.url.as_ref()?.parse().ok()?;
        let is_plain =
            matches!(url.scheme(), "http" | "https") && url.username().is_empty() && url.password().is_none();
        is_plain.then_some(Destination::Host(parse_host(url.host_str()?)?, url.port_or_known_default()))
    }

    /// Where nothing else sets a rule, a `url` allows its own host.
    pub fn own_network(&self) -> Network {
        match self.destination().filter(|_| self.network.is_none() && self.environment.is_none()) {
            Some(destination) => Network(vec![destination]),
            None => self.network.clone(),
        }
    }
}

fn is_true(flag: &bool) -> bool {
    *flag
}

/// Names a hook or an action in the whole service.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct HandlerId {
    pub workspace: Name,
    pub kind: Kind,
    pub name: Name,
}

impl fmt::Display for HandlerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the {} `{}`", self.kind, self.name)
    }
}

/// Not `Debug`, since it holds the key.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct HandlerKey {
    pub key: String,
    /// Of a webhook, on the address of `hotbed serve`.
    pub path: Option<String>,
}
