//! The job that calls a hook's or an action's code.

use std::sync::LazyLock;

use regex::Regex;

use super::MAX_ANSWER_BYTES;
use crate::model::{Event, EventName, Handler, Kind, Language, RelativePath};
use crate::runner::{Extras, Job, Program};
use crate::sandbox::{DESK, NODE};

pub const HOME_ARCHIVE: &str = "home.tar";
const BASH: &[&str] = &["bash", "-c", include_str!("../../images/hooks/start.sh")];
const PYTHON_LAUNCHER: &str = include_str!("../../images/hooks/launch.py");
const JAVASCRIPT_LAUNCHER: &str = include_str!("../../images/hooks/launch.cjs");
/// After the code, so that its lines keep their numbers.
const REVEAL_HANDLE: &str = "\n;globalThis.hotbedHandle = typeof handle === \"function\" ? handle : undefined;\n";

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("valid")
}

/// As given, or else as the code shows beyond doubt.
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
    let (code, is_action) = (handler.code.as_deref().unwrap_or_default(), handler.event.kind() == Kind::Action);
    let mut shown = SIGNS.iter().filter(|(sign, needs_action, _)| (is_action || !needs_action) && sign.is_match(code));
    handler.language.or_else(|| match shown.next()? {
        // One language's code may stand in a string of the other's.
        (_, true, Language::Python) if pattern(r"\bfunction\s+handle\b").is_match(code) => None,
        (.., language) => Some(*language),
    })
}

/// The folders of its home that a script redirects output into, which it may take for granted.
pub fn folders_written_to(handler: &Handler) -> Vec<RelativePath> {
    static REDIRECT: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#">\s*"?(?:~|\$HOME|\$\{HOME\}|/var/log)"?/([\w./-]+)/[^/\s]+(?:\s|$)"#));
    let code = handler.code.as_deref().filter(|_| language(handler) == Some(Language::Bash)).unwrap_or_default();
    REDIRECT.captures_iter(code).filter_map(|found| found[1].parse().ok()).collect()
}

/// Without the secrets, modules and home, which the service adds.
pub fn job(handler: &Handler, event: &Event) -> Job {
    let (source, line) = (handler.code.clone().unwrap_or_default(), event.line());
    let mut extras = Extras {
        arguments: Vec::from_iter((event.name == EventName::SessionStart).then(|| line.clone())),
        stdin: Some(line + "\n"),
        variables: handler.variables.iter().map(|(name, value)| (name.to_string(), value.clone())).collect(),
        answer_bytes: handler.is_consulted().then_some(MAX_ANSWER_BYTES),
        ..Extras::default()
    };
    let node = |file| Program::Foreign { interpreter: NODE, file };
    let (program, code) = match (event.name.kind(), language(handler)) {
        (Kind::Hook, Some(Language::Python)) => (Program::Script, source),
        (Kind::Hook, Some(Language::Javascript)) => {
            extras.files.push(("hook.mjs", source.clone()));
            (node("hook.cjs"), source)
        }
        (Kind::Hook, _) => (Program::Foreign { interpreter: BASH, file: "hook.sh" }, source),
        (_, Some(Language::Javascript)) => {
            extras.files.extend(["action.cjs", "action.mjs"].map(|file| (file, format!("{source}{REVEAL_HANDLE}"))));
            extras.arguments.push("action.cjs".to_owned());
            (node("launch.cjs"), JAVASCRIPT_LAUNCHER.to_owned())
        }
        _ => {
            extras.files.push(("action.py", source));
            (Program::Script, PYTHON_LAUNCHER.to_owned())
        }
    };
    if event.name.kind() == Kind::Action {
        extras.variables.insert("HOTBED_DESK".to_owned(), DESK.to_string());
    }
    Job { code, program, extras, ..Job::default() }
}

/// Node.js reads its own variables only as it starts.
pub fn suits_waiting_node(job: &Job) -> bool {
    let mut names =
        job.extras.variables.keys().map(String::as_str).chain(job.secrets.iter().map(|secret| &*secret.name));
    matches!(job.program, Program::Foreign { interpreter: ["node", ..], .. })
        && !names.any(|name| name.starts_with("NODE_"))
}
