//! The job that calls a hook's or an action's code.

use std::sync::LazyLock;

use regex::Regex;

use super::MAX_ANSWER_BYTES;
use crate::model::{Event, EventName, Handler, Kind, Language};
use crate::runner::{Extras, Job, Program};
use crate::sandbox::DESK;

pub const HOME_ARCHIVE: &str = "home.tar";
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
    let shown = || SIGNS.iter().find(|(sign, needs_action, _)| (is_action || !needs_action) && sign.is_match(code));
    handler.language.or_else(|| shown().map(|(.., language)| *language))
}

/// Node.js 18 tells a module only by its file's name.
fn is_module(javascript: &str) -> bool {
    static SIGN: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"(?m)^(import\s*[\w{*"']|export\s|(\S[^{/\n]*\s)?await\s)"#));
    SIGN.is_match(javascript) && !javascript.contains("require(")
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
    let node = |file| Program::Foreign { interpreter: "node", file };
    let (program, code) = match (event.name.kind(), language(handler)) {
        (Kind::Hook, Some(Language::Python)) => (Program::Script, source),
        (Kind::Hook, Some(Language::Javascript)) => {
            (node(if is_module(&source) { "hook.mjs" } else { "hook.cjs" }), source)
        }
        (Kind::Hook, _) => (Program::Foreign { interpreter: "bash", file: "hook.sh" }, source),
        (_, Some(Language::Javascript)) => {
            let file = if is_module(&source) { "action.mjs" } else { "action.cjs" };
            (extras.files, extras.arguments) = (vec![(file, source + REVEAL_HANDLE)], vec![file.to_owned()]);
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
    matches!(job.program, Program::Foreign { interpreter: "node", .. }) && !names.any(|name| name.starts_with("NODE_"))
}
