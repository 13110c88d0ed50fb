//! Validated names and ids, and suggestions for mistyped names.

use super::{Problem, checked_string};

const MAX_LENGTH: usize = 128;

checked_string!(
    /// A name or an id. It is safe to use as one segment of a path or a URL.
    #[schemars(extend("pattern" = "^[A-Za-z0-9_-][A-Za-z0-9_.-]{0,127}$"))]
    Name,
    check
);

fn check(text: &str) -> Result<(), Problem> {
    let allowed = |character: char| character.is_ascii_alphanumeric() || "-_.".contains(character);
    let fault = match text.chars().find(|&character| !allowed(character)) {
        Some(character) => format!("it contains {character:?}"),
        None if text.is_empty() => "it is empty".to_owned(),
        None if text.len() > MAX_LENGTH => format!("it has {} characters", text.len()),
        None if text.starts_with('.') => "it starts with a dot".to_owned(),
        None => return Ok(()),
    };
    Err(Problem::invalid(
        format!("{text:?} cannot be a name or id: {fault}"),
        format!("Use 1 to {MAX_LENGTH} ASCII letters, digits, '-', '_' and '.', with no dot first."),
    ))
}

impl Name {
    /// Generates a unique id. Ids sort by the time at which they were generated.
    pub fn generate() -> Self {
        Self(uuid::Uuid::now_v7().simple().to_string())
    }

    /// Creates a name for hotbed's internal use. It starts with a dot, so it cannot clash with a user's name.
    pub fn reserved(name: &str) -> Self {
        Self(format!(".{name}"))
    }

    pub fn is_default(&self) -> bool {
        self.0 == "default"
    }
}

impl Default for Name {
    fn default() -> Self {
        Self("default".to_owned())
    }
}

pub(super) fn is_identifier(text: &str) -> bool {
    (1..=MAX_LENGTH).contains(&text.len())
        && !text.starts_with(|first: char| first.is_ascii_digit())
        && text.chars().all(|character| character.is_ascii_alphanumeric() || character == '_')
}

/// Returns the choice that a mistyped word most likely meant, if any is close enough.
pub fn nearest<'a>(word: &str, choices: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word: String = word.to_lowercase().chars().take(MAX_LENGTH).collect();
    let likeness = |choice: String| match strsim::osa_distance(&word, &choice) {
        // Jaro-Winkler alone misses two swapped letters in a short word.
        1 if word.len() > 2 => 0.99,
        _ => strsim::jaro_winkler(&word, &choice),
    };
    let scored = choices.into_iter().map(|choice| (likeness(choice.to_lowercase()), choice));
    scored.filter(|&(score, _)| score > 0.75).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, choice)| choice)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_that_could_leave_a_folder_is_a_name() {
        for text in ["", ".", "..", ".home", "a/b", "a\\b", "a b", "a\0", "é", &"a".repeat(129)] {
            assert!(text.parse::<Name>().is_err(), "{text:?}");
        }
        for text in ["a", "Chat_7", "1700000000.000100", "0b1c-77"] {
            assert_eq!(&*text.parse::<Name>().unwrap(), text);
        }
    }
}
