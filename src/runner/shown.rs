//! Reads what a run's own process has reported: its value, displays and exception. All of it is untrusted JSON.

use std::collections::HashSet;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::mask::Mask;
use super::outcome::Outcome;
use crate::guest::protocol::{Ended, MAX_DISPLAYS};
use crate::model::{Displayed, Exception};

const MAX_TYPE_CHARACTERS: usize = 200;
const MAX_TEXT_CHARACTERS: usize = 10_000;
const MAX_TRACEBACK_CHARACTERS: usize = 30_000;

/// Call this once `outcome` has its outputs.
pub fn read_into(outcome: &mut Outcome, ended: &Ended, mask: &Mask) {
    let repr: Option<String> = read(ended.repr.as_ref(), mask);
    outcome.value_is_repr = repr.is_some();
    outcome.value = match repr {
        Some(repr) => shorten(&repr, MAX_TEXT_CHARACTERS).into(),
        None => read(ended.value.as_ref(), mask).unwrap_or_default(),
    };
    outcome.exception = read(ended.exception.as_ref(), mask).map(|Exception { kind, message, traceback }| Exception {
        kind: shorten(&kind, MAX_TYPE_CHARACTERS),
        message: shorten(&message, MAX_TEXT_CHARACTERS),
        traceback: shorten(&traceback, MAX_TRACEBACK_CHARACTERS),
    });
    if ended.displays.is_empty() {
        return;
    }
    // The code may have deleted an image, or it may have been withheld.
    let paths: HashSet<_> = outcome.outputs.iter().map(|output| &output.path).collect();
    let displays = ended.displays.iter().take(MAX_DISPLAYS).filter_map(|text| read(Some(text), mask));
    outcome.displays =
        displays.filter(|shown| !matches!(shown, Displayed::Image { path } if !paths.contains(path))).collect();
}

pub fn read<T: DeserializeOwned>(json: Option<&String>, mask: &Mask) -> Option<T> {
    serde_json::from_value(mask.value(serde_json::from_str::<Value>(json?).ok()?)).ok()
}

/// The service truncates a text after masking it. If the guest did so, it could cut a secret in two, and the rest would
/// not be masked.
fn shorten(text: &str, characters: usize) -> String {
    match text.char_indices().nth(characters) {
        Some(_) => text.chars().take(characters - 3).chain("...".chars()).collect(),
        None => text.to_owned(),
    }
}
