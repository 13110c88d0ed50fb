//! Which language a handler's code is written in.

use std::sync::LazyLock;

use regex::Regex;

use crate::model::{Handler, Kind, Language};

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("valid")
}

/// The `language` field if it is set. Otherwise the language that the code clearly indicates, if any.
pub fn language(handler: &Handler) -> Option<Language> {
    static SIGNS: LazyLock<[(Regex, bool, Language); 5]> = LazyLock::new(|| {
        [
            (pattern(r"\A\s*#!.*python"), false, Language::Python),
            (pattern(r"\A\s*#!.*node"), false, Language::Javascript),
            (pattern(r"\A\s*#!.*\b(ba)?sh\b"), false, Language::Bash),
            (pattern(r"(?m)^(async\s+)?def\s+handle\b"), true, Language::Python),
            (
                pattern(r"\bfunction\s+handle\b|\b(const|let|var)\s+handle\b|\bexports\b|(?m)^export\s"),
                true,
                Language::Javascript,
            ),
        ]
    });
    let code = handler.code.as_deref().unwrap_or_default();
    let is_action = handler.event.kind() == Kind::Action;
    let mut shown = SIGNS.iter().filter(|(sign, needs_action, _)| (is_action || !needs_action) && sign.is_match(code));
    handler.language.or_else(|| match shown.next()? {
        // The code defines `handle` in both languages. One may be inside a string, so the language is unknown.
        (_, true, Language::Python) if pattern(r"\bfunction\s+handle\b").is_match(code) => None,
        (.., language) => Some(*language),
    })
}
