//! Compiles and checks a `matcher`, the regular expression that selects the events for a hook or an action.

use std::sync::LazyLock;

use regex::{Regex, RegexBuilder};
use regex_syntax::hir::{Hir, HirKind, Look};

use crate::model::{Channel, EventName, Problem};

const MAX_COMPILED_BYTES: usize = 1 << 20;
const HINT: &str = "Write one such as ^(Bash|run_code)$, or leave `matcher` out to match all.";

/// Accepts a plain regular expression, or a JavaScript literal such as `/^bash$/i`.
pub fn compile(matcher: &str) -> Result<Regex, Problem> {
    static LITERAL: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\A/(?s)(.+)/([dgimsuvy]*)\z").expect("valid"));
    // The matcher is trimmed because a YAML block ends with a line break, which no name would match.
    let pattern = match LITERAL.captures(matcher.trim()).map(|literal| literal.extract()) {
        Some((_, [pattern, flags])) => {
            let modes: String =
                "ims".chars().filter(|&flag| flags.contains(flag)).map(|flag| format!("(?{flag})")).collect();
            if flags.contains('y') { format!(r"{modes}\A(?:{pattern})") } else { modes + pattern }
        }
        None => matcher.trim().to_owned(),
    };
    RegexBuilder::new(&pattern).size_limit(MAX_COMPILED_BYTES).build().map_err(|error| {
        let cause = error.to_string();
        let cause = cause.lines().last().unwrap_or_default().trim_start_matches("error: ");
        Problem::invalid(format!("{matcher:?} is not a regular expression: {cause}"), HINT)
    })
}

/// Rejects a matcher that can never match. Otherwise `apply` would accept a guard that is never called.
pub fn check(matcher: &str, event: EventName) -> Result<(), Problem> {
    let regex = compile(matcher)?;
    if regex_syntax::parse(regex.as_str()).is_ok_and(|tree| has_text_outside_anchors(&tree)) {
        return Err(Problem::invalid(
            format!("{matcher:?} can never match, since it has text before ^ or after $"),
            HINT,
        ));
    }
    let inbound = EventName::ALL.iter().filter(|name| name.channel() == Channel::Inbound);
    let inbound: Vec<_> = inbound.map(ToString::to_string).collect();
    if event == EventName::PreProcessor && !inbound.iter().any(|name| regex.is_match(name)) {
        let hint = format!("It is tried on the event's name: {}.", inbound.join(", "));
        return Err(Problem::invalid(format!("{matcher:?} matches no inbound event"), hint));
    }
    Ok(())
}

/// Whether the pattern needs text before `^` or after `$`, as `"^Bash$"` with its quotes and `^Read$, ^Write$` do.
fn has_text_outside_anchors(tree: &Hir) -> bool {
    let needs_text = |part: &Hir| part.properties().minimum_len().is_some_and(|length| length > 0);
    match tree.kind() {
        HirKind::Concat(parts) => parts.iter().enumerate().any(|(place, part)| match part.kind() {
            HirKind::Look(Look::Start) => parts[..place].iter().any(needs_text),
            HirKind::Look(Look::End) => parts[place..].iter().any(needs_text),
            _ => has_text_outside_anchors(part),
        }),
        HirKind::Alternation(branches) => branches.iter().any(has_text_outside_anchors),
        HirKind::Capture(group) => has_text_outside_anchors(&group.sub),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_matcher_reads_as_javascript_writes_it() {
        for (matcher, matches, misses) in [
            ("/^run_code$/", "run_code", "RUN_CODE"),
            ("/^RUN_code$/gi", "run_code", "rerun_code"),
            ("/code|run/y", "run_code", "rerun"),
            (r"/^mcp\/files$/u", "mcp/files", "files"),
            ("^run_code$\n", "run_code", "run"),
            ("/mcp/files", "a/mcp/files", "mcp"),
        ] {
            let regex = compile(matcher).unwrap();
            assert!(regex.is_match(matches) && !regex.is_match(misses), "{matcher}");
        }
    }

    #[test]
    fn a_matcher_that_can_never_match_is_refused() {
        for matcher in [r#""^Bash$""#, "r'^Bash$'", "^Read$, ^Write$", "/^Bash$/x", "(a|b^c)"] {
            assert!(check(matcher, EventName::PreToolUse).is_err(), "{matcher}");
        }
        for matcher in ["^Read$|^Write$", r"\s*^Bash$", "(^|_)code($|_)", "[$^]"] {
            assert!(check(matcher, EventName::PreToolUse).is_ok(), "{matcher}");
        }
        assert!(check("^mail$", EventName::PreProcessor).is_err() && check("mail", EventName::PreProcessor).is_ok());
    }
}
