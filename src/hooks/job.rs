//! The job that calls a hook's or an action's code.

use std::sync::LazyLock;

use regex::Regex;

use super::entry::Entry;
use super::{Listener, MAX_ANSWER_BYTES};
use crate::model::{Event, EventName, Handler, Kind, Language, Problem, RelativePath};
use crate::runner::{Extras, Job, Program};
use crate::sandbox::{DESK, NODE};

pub const HOME_ARCHIVE: &str = "home.tar";
const BASH: &[&str] = &["bash", "-c", include_str!("../../images/hooks/start.sh")];
const PYTHON_LAUNCHER: &str = include_str!("../../images/hooks/launch.py");
const JAVASCRIPT_LAUNCHER: &str = include_str!("../../images/hooks/launch.cjs");
const PYTHON_FIELDS: &str = include_str!("../../images/hooks/hotbed_fields.py");
const PYTHON_CALLER: &str = include_str!("../../images/hooks/hotbed_call.py");
const JAVASCRIPT_CALLER: &str = include_str!("../../images/hooks/call.cjs");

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
pub fn job(listener: &Listener, event: &Event) -> Result<Job, Problem> {
    let handler = &listener.handler;
    let source = handler.code.clone().unwrap_or_default();
    let line = listener.line_of(event);
    let mut extras = Extras {
        arguments: Vec::from_iter((event.name == EventName::SessionStart).then(|| line.clone())),
        stdin: Some(line + "\n"),
        variables: handler.variables.iter().map(|(name, value)| (name.to_string(), value.clone())).collect(),
        answer_bytes: handler.is_consulted().then_some(MAX_ANSWER_BYTES),
        ..Extras::default()
    };
    let language = language(handler).unwrap_or(Language::Bash);
    let (program, code) = match event.name.kind() {
        Kind::Hook => hook_program(language, listener.entry()?, source, &mut extras),
        _ => action_program(language, source, &mut extras),
    };
    Ok(Job { code, program, extras, ..Job::default() })
}

/// What calls a function comes after the hook's own code, so that its lines keep their numbers.
fn hook_program(language: Language, entry: &Entry, source: String, extras: &mut Extras) -> (Program, String) {
    let bash = Program::Foreign { interpreter: BASH, file: "hook.sh" };
    match (language, entry) {
        (Language::Bash, Entry::Function(name)) => (bash, format!("{source}\n{name} \"$(</dev/stdin)\"\n")),
        (Language::Bash, _) => (bash, source),
        (Language::Python, Entry::Function(name)) => {
            extras.files.push(("hotbed_fields.py", PYTHON_FIELDS.to_owned()));
            extras.files.push(("hotbed_call.py", PYTHON_CALLER.to_owned()));
            (Program::Script, format!("{source}\n__import__('hotbed_call').answer_with({name})\n"))
        }
        (Language::Python, _) => (Program::Script, source),
        (Language::Javascript, Entry::Script) => {
            extras.files.push(("hook.mjs", source.clone()));
            (node("hook.cjs"), source)
        }
        (Language::Javascript, entry) => {
            let source = if let Entry::Function(name) = entry { revealing(name, &source) } else { source };
            extras.files.extend(["hook.cjs", "hook.mjs"].map(|file| (file, source.clone())));
            extras.arguments.insert(0, "hook.cjs".to_owned());
            (node("call.cjs"), JAVASCRIPT_CALLER.to_owned())
        }
    }
}

fn action_program(language: Language, source: String, extras: &mut Extras) -> (Program, String) {
    extras.variables.insert("HOTBED_DESK".to_owned(), DESK.to_string());
    if language == Language::Javascript {
        extras.files.extend(["action.cjs", "action.mjs"].map(|file| (file, revealing("handle", &source))));
        extras.arguments.push("action.cjs".to_owned());
        return (node("launch.cjs"), JAVASCRIPT_LAUNCHER.to_owned());
    }
    extras.files.extend([("action.py", source), ("hotbed_fields.py", PYTHON_FIELDS.to_owned())]);
    (Program::Script, PYTHON_LAUNCHER.to_owned())
}

fn node(file: &'static str) -> Program {
    Program::Foreign { interpreter: NODE, file }
}

/// Lets a launcher reach a function that the module does not export.
fn revealing(function: &str, source: &str) -> String {
    format!("{source}\n;globalThis.hotbedHandle = typeof {function} === \"function\" ? {function} : undefined;\n")
}

/// Node.js reads its own variables only as it starts.
pub fn suits_waiting_node(job: &Job) -> bool {
    let mut names =
        job.extras.variables.keys().map(String::as_str).chain(job.secrets.iter().map(|secret| &*secret.name));
    matches!(job.program, Program::Foreign { interpreter: ["node", ..], .. })
        && !names.any(|name| name.starts_with("NODE_"))
}
