//! The definition of an agent, and its rate limit.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::{Duration, Name, Problem, as_text};

const MAX_RUNS_PER_WINDOW: usize = 100_000;

/// A named caller, usually an AI agent, that may use only what is assigned to it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Agent {
    #[serde(default, skip_serializing)]
    #[schemars(skip)]
    pub kind: IgnoredAny,
    pub name: Name,
    /// The workspace to store this definition in. It overrides the command's workspace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workspace: Option<Name>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub description: String,
    /// With `false`, the agent can call its snippets but cannot run its own code.
    #[serde(default = "super::yes")]
    pub code: bool,
    /// The environments in which the agent may run its own code, in addition to `default`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub environments: Vec<Name>,
    /// The snippets that the agent may use. A snippet's environment is granted for that snippet only.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub snippets: Vec<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rate_limit: Option<RateLimit>,
}

/// Allows at most `runs` runs to start within any period of length `window`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct RateLimit {
    pub runs: usize,
    pub window: Duration,
}

as_text!(RateLimit, "The most runs within any window of time, such as 60/min or 10/30s.");

impl FromStr for RateLimit {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let read = || {
            let (runs, window) = text.split_once('/').or(text.split_once(" per "))?;
            let window = match window.trim().to_lowercase().as_str() {
                "d" | "day" => "24h".parse(),
                unit if unit.starts_with(char::is_alphabetic) => format!("1{unit}").parse(),
                window => window.parse::<Duration>(),
            };
            let runs = runs.trim().parse().ok().filter(|runs| (1..=MAX_RUNS_PER_WINDOW).contains(runs))?;
            Some(Self { runs, window: window.ok().filter(|window| (1..=366 * 86400).contains(&window.0.as_secs()))? })
        };
        read().ok_or_else(|| {
            let hint = format!("Write 1 to {MAX_RUNS_PER_WINDOW} runs and a time, as in 60/min, 1000/day or 10/30s.");
            Problem::invalid(format!("{text:?} is not a rate limit"), hint)
        })
    }
}

impl fmt::Display for RateLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.runs, self.window)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rate_limits_read_as_people_write_them() {
        for text in ["60/min", "60/m", "60 / Minute", "60 per minute", "60/60s", "60/1m"] {
            assert_eq!(text.parse::<RateLimit>().unwrap().to_string(), "60/1m", "{text}");
        }
        assert_eq!("5/day".parse::<RateLimit>().unwrap().window, Duration::seconds(86400));
        for text in ["", "60", "0/min", "-1/min", "60/0s", "60/soon", "1.5/min"] {
            assert!(text.parse::<RateLimit>().is_err(), "{text}");
        }
    }
}
