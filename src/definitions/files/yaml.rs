//! Parses a YAML file into definitions, and reports each mistake with its line number.

use std::borrow::Cow;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;

use crate::model::{Definition, HINT_SEPARATOR, Kind, Mistakes, Origin, Problem, nearest};

static DOCUMENT_START: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?m)^---(\s|$)").expect("valid"));
static KEY: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#"^( *)["']?(\w+)["']?\s*:\s*(\|)?"#).expect("valid"));
static FENCE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?m)^```+[ \w]*$").expect("valid"));
static KIND: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"\b(?i-u:kind)(["']?\s*:\s*["']?)([A-Za-z]+)"#).expect("valid"));
static QUOTED_NUMBER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"invalid type: string "\s*-?[\d.]+\s*""#).expect("valid"));
static POSITION: LazyLock<Regex> = LazyLock::new(|| Regex::new(r" at line (\d+) column \d+").expect("valid"));

#[derive(Deserialize)]
#[serde(expecting = "a definition, with `kind` and `name`")]
struct Head {
    kind: Kind,
}

/// Documents are parsed one by one, so that a mistake in one does not hide those in the next.
pub fn parse(path: &Path, text: &str, mistakes: &mut Mistakes) -> Vec<(Definition, Origin)> {
    let text = &*without_fences(text);
    let starts: Vec<_> =
        [0].into_iter().chain(DOCUMENT_START.find_iter(text).map(|found| found.start())).chain([text.len()]).collect();
    let mut parsed = Vec::new();
    let mut lines_before = 0;
    for document in starts.windows(2).map(|bounds| &text[bounds[0]..bounds[1]]) {
        let origin = origin(path, document, lines_before);
        match definition(&with_usual_kind(document)) {
            Ok(definition) => parsed.extend(definition.map(|definition| (definition, origin))),
            Err(error) => {
                let line = error.location().map_or(origin.first_line, |location| lines_before + location.line());
                mistakes.add(format!("{}:{line}", origin.file), explain(&error, document, lines_before));
            }
        }
        lines_before += document.matches('\n').count();
    }
    parsed
}

/// If the file begins with a Markdown fence, each fence becomes the start of a document, so no line moves.
fn without_fences(text: &str) -> Cow<'_, str> {
    if text.trim_start().starts_with("```") { FENCE.replace_all(text, "---") } else { text.into() }
}

/// Corrects the letter case of `kind` and of its value.
fn with_usual_kind(document: &str) -> Cow<'_, str> {
    let has_kind = |text: &str| serde_yaml::from_str::<Head>(text).is_ok();
    if has_kind(document) {
        return document.into();
    }
    let mut corrections = KIND.captures_iter(document).map(|found| {
        let (first, rest) = found[2].split_at(1);
        let mut corrected = document.to_owned();
        let usual = format!("kind{}{}{}", &found[1], first.to_uppercase(), rest.to_lowercase());
        corrected.replace_range(found.get_match().range(), &usual);
        corrected
    });
    // The words may also stand in a comment or in code, where correcting them changes nothing.
    corrections.find(|corrected| has_kind(corrected)).map_or(document.into(), Cow::Owned)
}

fn definition(document: &str) -> Result<Option<Definition>, serde_yaml::Error> {
    let is_blank =
        |line: &str| line.trim().is_empty() || line.trim_start().starts_with(['#', '%']) || line.trim() == "---";
    // Parsing as an untyped value first also detects duplicate keys.
    if document.lines().all(is_blank) || serde_yaml::from_str::<serde_yaml::Value>(document)?.is_null() {
        return Ok(None);
    }
    // Deserializing `Definition` directly would lose the errors' line numbers, because it is a tagged enum.
    Ok(Some(match serde_yaml::from_str::<Head>(document)?.kind {
        Kind::Agent => Definition::Agent(serde_yaml::from_str(document)?),
        Kind::Environment => Definition::Environment(serde_yaml::from_str(document)?),
        Kind::Hook => Definition::Hook(serde_yaml::from_str(document)?),
        Kind::Action => Definition::Action(serde_yaml::from_str(document)?),
        Kind::Module => Definition::Module(serde_yaml::from_str(document)?),
        Kind::Snippet => Definition::Snippet(serde_yaml::from_str(document)?),
        Kind::Workspace => Definition::Workspace(serde_yaml::from_str(document)?),
    }))
}

fn origin(path: &Path, document: &str, lines_before: usize) -> Origin {
    let file = path.display().to_string();
    let full_path = std::path::absolute(path).unwrap_or_default();
    let mut origin = Origin { file, full_path, first_line: lines_before + 1, ..Origin::default() };
    let mut indent = None;
    for (line, number) in document.lines().zip(lines_before + 1..) {
        let Some(key) = KEY.captures(line).filter(|key| *indent.get_or_insert(key[1].len()) == key[1].len()) else {
            continue;
        };
        if &key[2] == "code" && key.get(3).is_some() {
            origin.code_start = Some((origin.file.clone(), number + 1));
        }
        origin.keys.insert(key[2].to_owned(), number);
    }
    origin.first_line = origin.keys.values().copied().min().unwrap_or(origin.first_line);
    origin
}

fn explain(error: &serde_yaml::Error, document: &str, lines_before: usize) -> Problem {
    let text = error.to_string();
    let text = POSITION.replace(&text, "");
    let text = POSITION.replace_all(&text, |other: &regex::Captures| {
        format!(" from line {}", lines_before + other[1].parse::<usize>().unwrap_or(0))
    });
    if let Some((fault, valid)) = text.split_once(", expected ").filter(|(fault, _)| fault.contains("unknown ")) {
        let written = fault.rsplit('`').nth(1).unwrap_or_default();
        let valid: Vec<_> = valid.split('`').skip(1).step_by(2).collect();
        let hint = match nearest(written, valid.iter().copied()) {
            Some(near) => format!("Did you mean `{near}`?"),
            None => format!("Use one of: {}.", valid.join(", ")),
        };
        return Problem::invalid(
            fault.replace("unknown field", "unknown key").replace("unknown variant", "unknown value"),
            hint,
        );
    }
    // The error from a validated type already contains a hint, after the separator.
    if let Some((fault, hint)) = text.rsplit_once(HINT_SEPARATOR) {
        return Problem::invalid(fault, hint);
    }
    let line = error.location().and_then(|location| document.lines().nth(location.line() - 1)).unwrap_or_default();
    let hint = if line.trim_start_matches(' ').starts_with('\t') {
        "Indent with spaces, not tabs."
    } else if FENCE.is_match(document) {
        "Remove the text around the Markdown fence, or the fence too."
    } else if QUOTED_NUMBER.is_match(&text) {
        "Write the number without quotes."
    } else if text.contains("missing field `kind`") {
        "Begin each definition with `kind:`. `hotbed schema` prints a JSON Schema for editors."
    } else if text.contains("expected a sequence") {
        "Write a list, such as [one, two]."
    } else if text.contains("expected a boolean") {
        "Write true or false."
    } else if text.contains("invalid type: map, expected text") {
        "Put text that has a colon in quotes, or leave no space after the colon."
    } else if text.contains("alias") {
        "Put text that starts with * in quotes."
    } else if text.contains("mapping values are not allowed") {
        "Check the indentation, and put text that has a colon in quotes."
    } else {
        "Compare it with docs/reference/definitions.md; `hotbed schema` prints a JSON Schema for editors."
    };
    Problem::invalid(text.replace("missing field", "missing key").replace("u32", "a whole number"), hint)
}
