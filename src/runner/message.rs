//! Tells the guest what to lay out, and what to run.

use std::collections::BTreeMap;

use secrecy::ExposeSecret;

use super::{Job, Program, Source};
use crate::model::{MAX_FILES, Run};
use crate::sandbox::HOOK_HOME;
use crate::sandbox::protocol::JobMessage;

/// In memory, so that no secret reaches the host's disk.
const SECRETS_FOLDER: &str = "/dev/shm/secrets";
const STDIN: &str = "stdin";

pub fn job_message<'a>(job: &'a Job, run: &'a Run) -> JobMessage<'a> {
    let folder = run.summary.folder();
    let earlier_runs = job.earlier.as_ref().map_or(0, |earlier| earlier.runs);
    let (name, command) = match &job.program {
        Program::Command(command) => (STDIN, Some(command.clone())),
        Program::Foreign { interpreter, file } => {
            (*file, Some(interpreter.iter().map(ToString::to_string).chain([format!("{folder}/{file}")]).collect()))
        }
        // Each of a session's scripts stays, so that a traceback can show a function from an earlier one.
        _ if earlier_runs > 0 => (&*format!("main-{}.py", earlier_runs + 1), None),
        Program::Script | Program::Function => ("main.py", None),
    };
    let held = job.inputs.iter().filter_map(|input| match &input.source {
        Source::Held(path) => Some((&*input.name, path.as_str())),
        _ => None,
    });
    let held_inputs: BTreeMap<_, _> = held.collect();
    // Beside the script, where Python looks first.
    let modules = job.modules.iter().map(|(name, code)| (&**name, code));
    let extras = &job.extras;
    let more =
        extras.files.iter().map(|(name, text)| (*name, text)).chain(extras.stdin.iter().map(|text| (STDIN, text)));
    let texts =
        modules.chain(more).chain([(name, &job.code)]).map(|(name, text)| (format!("{folder}/{name}"), text.as_str()));

    let folders = [("INPUT_DIR", &run.input_dir), ("OUTPUT_DIR", &run.output_dir), ("PWD", &run.output_dir)];
    let mut variables = BTreeMap::from(folders.map(|(name, path)| (name, path.clone())));
    if extras.home.is_some() {
        variables = BTreeMap::from(["HOME", "PWD"].map(|name| (name, HOOK_HOME.to_owned())));
    }
    variables.extend(extras.variables.iter().map(|(name, value)| (name.as_str(), value.clone())));
    let mut secret_files = BTreeMap::new();
    // A session has them from its first run, and could since have put a link in their place.
    for secret in job.secrets.iter().filter(|_| earlier_runs == 0) {
        let value = secret.value.expose_secret();
        let text = if secret.is_file {
            let path = format!("{SECRETS_FOLDER}/{}", secret.name);
            secret_files.insert(path.clone(), hex::encode(value));
            path
        } else {
            String::from_utf8_lossy(value).into_owned()
        };
        variables.insert(&secret.name, text);
    }
    JobMessage {
        path: format!("{folder}/{name}"),
        command,
        arguments: &extras.arguments,
        stdin: (name == STDIN || extras.stdin.is_some()).then(|| format!("{folder}/{STDIN}")),
        home: extras.home.as_ref(),
        may_return: job.program == Program::Function,
        keep_state: job.earlier.is_some(),
        modules: job.modules.iter().map(|(name, _)| name.import_name()).collect(),
        texts: texts.collect(),
        secret_files,
        variables,
        input_dir: &run.input_dir,
        output_dir: &run.output_dir,
        input_count: job
            .inputs
            .iter()
            .filter(|input| !matches!(input.source, Source::Held(_) | Source::Mounted))
            .count(),
        held_inputs,
        storage_bytes: run.limits.storage,
        max_output_files: MAX_FILES,
    }
}
