//! The job that calls a hook's or an action's code.

use std::sync::LazyLock;

use regex::Regex;

use super::answer::MAX_ANSWER_BYTES;
use super::entry::{CALLED_NAMES, Entry};
use super::handler::LoadedHandler;
use super::language::language;
use crate::guest::{ACTION_ENDPOINT, NODE};
use crate::model::{Event, EventName, Handler, Kind, Language, Problem, RelativePath};
use crate::runner::{Extras, Job, Program};

const BASH: &[&str] = &["bash", "-c", include_str!("../../images/hooks/start.sh")];
const PYTHON_LAUNCHER: &str = include_str!("../../images/hooks/launch.py");
const JAVASCRIPT_LAUNCHER: &str = include_str!("../../images/hooks/launch.cjs");
const PYTHON_FIELDS: &str = include_str!("../../images/hooks/hotbed_fields.py");
const PYTHON_CALLER: &str = include_str!("../../images/hooks/hotbed_call.py");
const JAVASCRIPT_CALLER: &str = include_str!("../../images/hooks/call.cjs");

/// The folders of its home that a script redirects output into, which it may take for granted.
pub fn folders_written_to(handler: &Handler) -> Vec<RelativePath> {
    static REDIRECT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#">\s*"?(?:~|\$HOME|\$\{HOME\}|/var/log)"?/([\w./-]+)/[^/\s]+(?:\s|$)"#).expect("valid")
    });
    let code = handler.code.as_deref().filter(|_| language(handler) == Some(Language::Bash)).unwrap_or_default();
    REDIRECT.captures_iter(code).filter_map(|found| found[1].parse().ok()).collect()
}

/// Without the secrets, modules and home, which the service adds.
pub fn job(handler: &LoadedHandler, event: &Event) -> Result<Job, Problem> {
    let definition = &handler.definition;
    let source = definition.code.clone().unwrap_or_default();
    let line = handler.line_of(event);
    let mut extras = Extras {
        arguments: Vec::from_iter((event.name == EventName::SessionStart).then(|| line.clone())),
        stdin: Some(line + "\n"),
        variables: definition.variables.iter().map(|(name, value)| (name.to_string(), value.clone())).collect(),
        answer_bytes: definition.is_blocking().then_some(MAX_ANSWER_BYTES),
        ..Extras::default()
    };
    let language = language(definition).unwrap_or(Language::Bash);
    let (program, code) = match event.name.kind() {
        Kind::Hook => hook_program(language, handler.entry()?, source, &mut extras),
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
            extras.variables.insert("HOTBED_CALLED_NAMES".to_owned(), CALLED_NAMES.join(" "));
            extras.arguments.insert(0, "hook.cjs".to_owned());
            (node("call.cjs"), JAVASCRIPT_CALLER.to_owned())
        }
    }
}

fn action_program(language: Language, source: String, extras: &mut Extras) -> (Program, String) {
    extras.variables.insert("HOTBED_ACTION_ENDPOINT".to_owned(), ACTION_ENDPOINT.to_string());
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
