//! What a record keeps so that an admin can tell afterwards why its run went as it did.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Run;
use crate::model::{EventName, Name, RelativePath, Size};

pub const MAX_RECORDED_INPUTS: usize = 100;
const HEADLINE_CHARACTERS: usize = 160;

/// Its content can be had again only if it was an upload or an output, and only while that is stored.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct RecordedInput {
    pub name: String,
    /// Null if it was named by its checksum, and the run never reached the session that has it.
    pub size: Option<u64>,
    /// The upload that it was.
    pub file: Option<Name>,
    /// The run whose output `path` it was.
    pub run: Option<Name>,
    pub path: Option<RelativePath>,
}

impl RecordedInput {
    pub fn shown_size(&self) -> String {
        self.size.map(|size| Size(size).to_string()).unwrap_or_default()
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct HookDecision {
    pub hook: Name,
    pub event: EventName,
    pub effect: HookEffect,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum HookEffect {
    Allowed,
    Rewrote,
    /// It asked for a person's approval, which denies a run.
    Asked,
    Denied,
    /// It did not work, and was ignored.
    Failed,
}

impl Run {
    /// The code must be masked.
    pub fn take_headline_from(&mut self, code: &str) {
        let first = code.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with('#'));
        self.summary.headline = first.filter(|_| self.summary.snippet.is_none()).map(shortened);
    }

    /// Call this once the hooks have had their say.
    pub fn sum_up(&mut self) {
        if let Some(exception) = &self.exception {
            let headline = format!("{}: {}", exception.kind, exception.message.lines().next().unwrap_or_default());
            self.summary.headline = Some(shortened(headline.trim_end_matches(": ")));
            self.summary.exception_type = Some(shortened(&exception.kind));
        }
        if self.summary.status == super::Status::Denied && self.denied_by.is_none() {
            let last_with = |effect| self.hooks.iter().rfind(|decision| decision.effect == effect);
            // A run is also denied if a hook's rewrite of it is not valid.
            let cause = [HookEffect::Denied, HookEffect::Asked, HookEffect::Rewrote].into_iter().find_map(last_with);
            self.denied_by = cause.map(|decision| decision.hook.clone());
        }
    }

    /// The last line of the run's own code through which its exception passed, counted from 1.
    pub fn failing_line(&self) -> Option<usize> {
        let traceback = self.exception.as_ref().map_or(&self.stderr, |exception| &exception.traceback);
        let frames = traceback.lines().filter_map(|line| {
            let (file, rest) = line.trim_start().strip_prefix("File \"")?.split_once("\", line ")?;
            Some((file, rest.split(',').next()?.parse().ok()?))
        });
        // The last traceback begins in the run's own script. A session's earlier runs have scripts of other names.
        let frames: Vec<(&str, usize)> = frames.collect();
        let own = traceback.rsplit("Traceback (most recent call last):").next()?.split('"').nth(1)?;
        frames
            .iter()
            .rfind(|(file, _)| *file == own)
            .map(|&(_, line)| line)
            .filter(|_| self.summary.status.is_failure())
    }
}

fn shortened(text: &str) -> String {
    format!("{text:.HEADLINE_CHARACTERS$}")
}
