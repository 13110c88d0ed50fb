//! Builds the job that runs a hook's or an action's code in a sandbox.

use std::sync::LazyLock;

use regex::Regex;

use super::answer::MAX_ANSWER_BYTES;
use super::entry::{CALLED_NAMES, Entry};
use super::handler::LoadedHandler;
use super::language::language;
use crate::guest::{NODE, SERVICE_ENDPOINT};
use crate::model::{Event, EventName, Handler, Kind, Language, Problem, RelativePath};
use crate::runner::{Extras, Job, Program};

const BASH: &[&str] = &["bash", "-c", include_str!("../../images/hooks/start.sh")];
const PYTHON_LAUNCHER: &str = include_str!("../../images/hooks/launch.py");
const JAVASCRIPT_LAUNCHER: &str = include_str!("../../images/hooks/launch.cjs");
const PYTHON_FIELDS: &str = include_str!("../../images/hooks/hotbed_fields.py");
const PYTHON_CALLER: &str = include_str!("../../images/hooks/hotbed_call.py");
const JAVASCRIPT_CALLER: &str = include_str!("../../images/hooks/call.cjs");

/// The folders in a Bash hook's home that it redirects output into. The script may assume that they exist.
pub fn folders_written_to(handler: &Handler) -> Vec<RelativePath> {
    static REDIRECT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#">\s*"?(?:~|\$HOME|\$\{HOME\}|/var/log)"?/([\w./-]+)/[^/\s]+(?:\s|$)"#).expect("valid")
    });
    let code = handler.code.as_deref().filter(|_| language(handler) == Some(Language::Bash)).unwrap_or_default();
    REDIRECT.captures_iter(code).filter_map(|found| found[1].parse().ok()).collect()
}

/// Builds the job for one call. The service adds the secrets, modules and home folder afterwards.
pub fn job(handler: &LoadedHandler, event: &Event) -> Result<Job, Problem> {
    let definition = &handler.definition;
    let source = definition.code.clone().unwrap_or_default();
    let line = handler.json_line_of(event);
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

/// If the hook is a function, the call to it is appended after the hook's code, so that line numbers do not change.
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
            let source = if let Entry::Function(name) = entry { exposing_function(name, &source) } else { source };
            extras.files.extend(["hook.cjs", "hook.mjs"].map(|file| (file, source.clone())));
            extras.variables.insert("HOTBED_CALLED_NAMES".to_owned(), CALLED_NAMES.join(" "));
            extras.arguments.insert(0, "hook.cjs".to_owned());
            (node("call.cjs"), JAVASCRIPT_CALLER.to_owned())
        }
    }
}

fn action_program(language: Language, source: String, extras: &mut Extras) -> (Program, String) {
    extras.variables.insert("HOTBED_ACTION_ENDPOINT".to_owned(), SERVICE_ENDPOINT.to_string());
    if language == Language::Javascript {
        extras.files.extend(["action.cjs", "action.mjs"].map(|file| (file, exposing_function("handle", &source))));
        extras.arguments.push("action.cjs".to_owned());
        return (node("launch.cjs"), JAVASCRIPT_LAUNCHER.to_owned());
    }
    extras.files.extend([("action.py", source), ("hotbed_fields.py", PYTHON_FIELDS.to_owned())]);
    (Program::Script, PYTHON_LAUNCHER.to_owned())
}

fn node(file: &'static str) -> Program {
    Program::Foreign { interpreter: NODE, file }
}

/// Appends code that stores the function in a global, so that the launcher can call it even if it is not exported.
fn exposing_function(function: &str, source: &str) -> String {
    format!("{source}\n;globalThis.hotbedHandle = typeof {function} === \"function\" ? {function} : undefined;\n")
}

/// Whether the job can run in a Node.js process that has already started. It cannot if it sets a `NODE_` variable,
/// because Node.js reads those only at start-up.
pub fn suits_waiting_node(job: &Job) -> bool {
    let mut names =
        job.extras.variables.keys().map(String::as_str).chain(job.secrets.iter().map(|secret| &*secret.name));
    matches!(job.program, Program::Foreign { interpreter: ["node", ..], .. })
        && !names.any(|name| name.starts_with("NODE_"))
}
