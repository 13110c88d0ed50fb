//! Turns a run, and a search, into the terms of the search index.
//!
//! A term is a short hash of a word and its workspace. So the index holds no text that could outlast its run, both
//! databases split text in the same way, and a search never meets the runs of other workspaces.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;
use sha2::{Digest, Sha256};

use crate::model::{Run, RunFilter};

const HASH_BYTES: usize = 5;
const MAX_WORDS_OF_A_RUN: usize = 20_000;
const MAX_SEARCHED_WORDS: usize = 32;
const STDERR_TAIL_BYTES: usize = 16 << 10;

/// In scripts that have no spaces, each character is a word.
static WORD: LazyLock<Regex> = LazyLock::new(|| {
    let unspaced = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}";
    Regex::new(&format!(r"[{unspaced}]|[\p{{Alphabetic}}\d--[{unspaced}]]+")).expect("valid")
});
/// Of a name such as `ZeroDivisionError` or `sales2026`.
static PART: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"[A-Z][a-z]+|[a-z]+|[A-Z]+|[0-9]+").expect("valid"));

fn term(workspace: &str, word: &str) -> String {
    hex::encode(&Sha256::digest(format!("{workspace}/{}", word.to_lowercase()))[..HASH_BYTES])
}

fn parts(word: &str) -> impl Iterator<Item = &str> {
    PART.find_iter(if word.is_ascii() { word } else { "" }).map(|part| part.as_str())
}

/// These are terms too, so that a filter narrows a search within the index.
fn labels(chat: Option<&str>, agent: Option<&str>, environment: Option<&str>, status: Option<String>) -> Vec<String> {
    let all = [("chat", chat), ("agent", agent), ("environment", environment), ("status", status.as_deref())];
    all.into_iter().filter_map(|(label, value)| Some(format!("{label}={}", value?))).collect()
}

/// Separated by spaces.
pub fn terms_of(run: &Run, code: &str) -> String {
    let summary = &run.summary;
    let stderr = &run.stderr[run.stderr.floor_char_boundary(run.stderr.len().saturating_sub(STDERR_TAIL_BYTES))..];
    let exception = run.exception.iter().flat_map(|exception| [&*exception.kind, &exception.message]);
    let others =
        [run.reason.as_deref(), summary.snippet.as_deref(), run.denied_by.as_deref(), Some(stderr), Some(code)];
    let mut words = BTreeSet::new();
    for word in exception.chain(others.into_iter().flatten()).flat_map(|text| WORD.find_iter(text)) {
        if words.len() >= MAX_WORDS_OF_A_RUN {
            break;
        }
        if words.insert(word.as_str()) {
            words.extend(parts(word.as_str()));
        }
    }
    let status = Some(summary.status.to_string());
    let labels = labels(Some(&summary.chat), summary.agent.as_deref(), Some(&summary.environment), status);
    let terms = words.into_iter().chain(labels.iter().map(String::as_str)).map(|word| term(&summary.workspace, word));
    Vec::from_iter(terms).join(" ")
}

/// With the database's own operators. A search that has no word finds nothing.
pub fn query_for(workspace: &str, search: &str, filter: &RunFilter, [and, or]: [&str; 2]) -> String {
    let either = |word: &str| match Vec::from_iter(parts(word).map(|part| term(workspace, part))) {
        parts if parts.len() > 1 => format!("({}{or}({}))", term(workspace, word), parts.join(and)),
        _ => term(workspace, word),
    };
    let mut all: Vec<_> = WORD.find_iter(search).take(MAX_SEARCHED_WORDS).map(|word| either(word.as_str())).collect();
    all.extend(all.is_empty().then(|| term(workspace, "")));
    let status = filter.status.map(|status| status.to_string());
    let labels = labels(filter.chat.as_deref(), filter.agent.as_deref(), filter.environment.as_deref(), status);
    all.extend(labels.iter().map(|label| term(workspace, label)));
    all.join(and)
}
