//! The definition of a hook or an action. Both use the same type, `Handler`.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::{
    Destination, Duration, EventName, Kind, Name, Network, RelativePath, SecretName, SecretUse, Size, parse_host,
};

const USUAL_HOME: Size = Size::megabytes(8);

/// Code that is called on an event. A hook can deny or rewrite the event. An action cannot delay or change it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Handler {
    #[serde(default, skip_serializing)]
    #[schemars(skip)]
    pub kind: IgnoredAny,
    pub name: Name,
    /// The workspace to store this definition in. It overrides the command's workspace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workspace: Option<Name>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub description: String,
    pub event: EventName,
    /// A regular expression that must match part of the name of the tool, the goal or the inbound event.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub matcher: Option<String>,
    /// Limits the calls to the events of these agents. By default, all events count.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub agents: Vec<Name>,
    /// Hooks are called in ascending `order`, and then by name. The default is 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub order: Option<i32>,
    /// With `true`, the hook is notified after the other hooks and cannot block.
    #[serde(default, rename = "async", skip_serializing_if = "std::ops::Not::not")]
    pub is_async: bool,
    /// The decision if the hook crashes or times out. The default is `deny` for a guard or a filter.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_error: Option<OnError>,
    /// Set this to `false` on a PostToolUse hook that does not need stdout or stderr.
    /// The run's output is then streamed live and in full.
    #[serde(default = "super::yes", skip_serializing_if = "is_true")]
    pub reads_output: bool,
    /// The agent whose permissions apply to an action's `ctx.tools`. The default is the event's agent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<Name>,
    /// For scheduled_run: a cron pattern such as "0 8 * * MON".
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schedule: Option<String>,
    /// The schedule's time zone, such as Europe/Paris. The default is UTC.
    #[serde(alias = "time_zone", skip_serializing_if = "Option::is_none")]
    pub timezone: Option<String>,
    /// The time limit of one call. The default is 10s for a hook and 5m for an action.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Duration>,
    /// The environment to run in, instead of the built-in image.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub environment: Option<Name>,
    /// Where the code may connect. This overrides its environment's `network`.
    #[serde(default, skip_serializing_if = "Network::is_none")]
    pub network: Network,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub variables: BTreeMap<SecretName, String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub secrets: Vec<SecretUse>,
    #[serde(default, skip_serializing_if = "HomeFolder::is_plain")]
    pub home: HomeFolder,
    /// With `true`, calls can run concurrently. Each then gets its own home folder, which is not kept.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub parallel: bool,
    /// For a hook: a URL to post the event to, instead of running code.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// The secret that signs requests to `url` or authenticates a webhook's callers.
    /// By default, hotbed generates a key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signing_secret: Option<SecretName>,
    /// By default, the language is detected from the file's extension, a `#!` line, or an action's `handle` function.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub language: Option<Language>,
    /// The path of a file that holds the code, relative to this file.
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

/// The working folder that a hook or an action keeps between calls, and its initial content.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HomeFolder {
    /// The folder's size limit. The default is 8MB, and the maximum is 64MB.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size: Option<Size>,
    /// The text of files to create, by path.
    /// A file is written when it is first listed here and whenever its text changes.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub files: BTreeMap<RelativePath, String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub folders: Vec<RelativePath>,
    /// The path of a folder of text files, relative to this file. Its content is added to `files` and `folders`.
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

    /// Whether the event waits for this handler's decision.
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

    /// Returns the handler's `network`. A `url` hook with neither `network` nor `environment` may
    /// reach that URL's host.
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

/// Identifies a hook or an action across all workspaces.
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

/// The key that signs a hook's requests or authenticates a webhook's callers.
// This does not derive `Debug`, so that the key cannot end up in a log.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct HandlerKey {
    pub key: String,
    /// For a webhook: the path to post to, on the address where `hotbed serve` listens.
    pub path: Option<String>,
}
