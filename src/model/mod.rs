//! Plain data and its invariants. Nothing here does I/O.

mod access;
mod agent;
mod call;
mod definition;
mod environment;
mod event;
mod files;
mod handler;
mod limits;
mod live;
mod name;
mod network;
mod page;
mod problem;
mod quantity;
mod report;
mod requirement;
mod run;
mod secret;
mod selection;
mod session;
mod snippet;
mod storage;
mod time;
mod wire;

pub use access::{AuditEntry, Identity, Invitation, NewToken, Role, TokenInfo, TokenRequest};
pub use agent::{Agent, RateLimit};
pub use call::{Call, CallDetails, CallStatus, Decision, Goal, Note, Permission, Trial};
pub use definition::{
    Action, Applied, ApplyRequest, Change, Definition, Document, Key, Kind, LockRequest, Locked, Mistakes, Origin,
    Place, Workspace,
};
pub use environment::{Environment, ImageReference, ImportPath, Index, Install, Runtime, SystemPackage};
pub use event::{Channel, Event, EventContext, EventInfo, EventName, MAX_EVENT};
pub use files::{
    FileInfo, InputRequest, Link, LinkRequest, ListedOutput, MAX_FILES, Output, PathSet, RelativePath, Skipped,
    decode_base64,
};
pub use handler::{Handler, HandlerId, HandlerKey, HomeFolder, Language, OnError};
pub use limits::{LimitRequest, Limits};
pub use live::{
    AnyVariables, ChangeKind, DiskChange, DiskEntry, DiskRequest, EntryKind, InterpreterContext, LiveProcess,
    LiveRequest, LiveState, LiveTerms, MAX_LIFETIME, ProcessInput, ProcessOptions, Signal, TerminalSize, UsageSample,
    WhenTimeIsUp, check_any_variables,
};
use name::is_identifier;
pub use name::{Name, nearest};
pub use network::{Destination, Network, parse_host};
pub use page::{MAX_PAGE_ITEMS, Page, Paging};
pub use problem::{Code, Problem, Refusal};
pub use quantity::{Duration, Size};
pub use report::{Build, Check, EnvironmentInfo, Pruned, Report, ServiceStatus};
pub use requirement::{Lock, Requirement, logical_lines};
pub use run::{
    Addition, Displayed, Exception, Failures, Folders, HookDecision, HookEffect, IdempotencyKey, LOST_RUN_HINT,
    LibraryKind, MAX_CODE_BYTES, MAX_RECORDED_INPUTS, RUN_CODE, RecordedInput, RefusedRequest, Run, RunFilter,
    RunLanguage, RunRequest, RunSummary, RunWithCode, StateRestored, Status, Tally, UserId, WantedLibrary,
};
pub use secret::{SecretInfo, SecretName, SecretUse, Variables, check_variables};
pub use selection::{Candidate, Guide, Selection, Task};
pub use session::{ForkRequest, HeldInput, ListedSession, SessionFile, SessionInfo, SessionKey, SessionTerms};
pub use snippet::{Arguments, Mode, Module, ModuleName, Parameter, ParameterName, ParameterType, Rendered, Snippet};
pub use storage::{Shortage, Usage};
pub use time::{Time, TimeZoneName};
pub use wire::{EVENT_STREAM, KEY_HEADER, RUN_WITH_INPUTS};

fn yes() -> bool {
    true
}

/// Declares a string newtype whose parsing and deserialization both validate the text with `$check`.
macro_rules! checked_string {
    ($(#[$meta:meta])* $name:ident, $check:expr) => {
        #[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, schemars::JsonSchema)]
        $(#[$meta])*
        pub struct $name(String);

        impl std::str::FromStr for $name {
            type Err = $crate::model::Problem;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                $check(text).map(|()| Self(text.to_owned()))
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.deserialize_str($crate::model::Parsing(std::marker::PhantomData))
            }
        }

        impl std::ops::Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}
pub(crate) use checked_string;

/// Serializes a type as a string, using its `Display` and `FromStr`, and gives it a matching JSON schema.
macro_rules! as_text {
    ($name:ident, $description:literal) => {
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.deserialize_str($crate::model::Parsing(std::marker::PhantomData))
            }
        }

        impl schemars::JsonSchema for $name {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({"type": "string", "description": $description})
            }
        }
    };
}
use as_text;

/// Separates a problem's message from its hint when both must be carried in a deserializer's error string.
pub const HINT_SEPARATOR: &str = "\nhint: ";

/// A visitor that parses a string with `FromStr`.
/// Failing inside the visitor lets the YAML reader report the right line.
pub(crate) struct Parsing<T>(pub(crate) std::marker::PhantomData<T>);

impl<T: std::str::FromStr<Err = Problem>> serde::de::Visitor<'_> for Parsing<T> {
    type Value = T;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("text")
    }

    fn visit_str<E: serde::de::Error>(self, text: &str) -> Result<T, E> {
        text.parse()
            .map_err(|problem: Problem| E::custom(format_args!("{}{HINT_SEPARATOR}{}", problem.message, problem.hint)))
    }
}
