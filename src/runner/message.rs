//! Builds the message that tells the guest which files to create and what to run.

use std::collections::BTreeMap;

use secrecy::ExposeSecret;

use super::input::Source;
use super::job::{Job, Placement, Program};
use super::mask::Secret;
use crate::guest::HOOK_HOME;
use crate::guest::protocol::JobMessage;
use crate::model::MAX_FILES;
use crate::python;

/// This folder is in memory, so that no secret reaches the host's disk.
const SECRETS_FOLDER: &str = "/dev/shm/secrets";
const STDIN: &str = "stdin";

pub fn job_message<'a>(
    job: &'a Job,
    Placement { folders, limits, .. }: &'a Placement,
    is_host_busy: bool,
) -> JobMessage<'a> {
    let folder = &folders.root;
    let earlier_runs = job.history.as_ref().map_or(0, |history| history.runs);
    // Each script in a session gets its own name, so that a traceback can show a function from an earlier run.
    let stem = if earlier_runs > 0 { format!("main-{}", earlier_runs + 1) } else { "main".to_owned() };
    let script = format!("{stem}.{}", if job.program == Program::Shell { "sh" } else { "py" });
    let (name, command) = match &job.program {
        Program::Command(command) => (STDIN, Some(command.clone())),
        Program::Foreign { interpreter, file } => {
            (*file, Some(interpreter.iter().map(ToString::to_string).chain([format!("{folder}/{file}")]).collect()))
        }
        Program::Shell => (&*script, Some(vec!["bash".to_owned(), format!("{folder}/{script}")])),
        Program::Cell | Program::Script | Program::Function => (&*script, None),
    };
    let held = job.inputs.iter().filter_map(|input| match &input.source {
        Source::Held(path) => Some((&*input.name, path.as_str())),
        _ => None,
    });
    let held_inputs: BTreeMap<_, _> = held.collect();
    let mounted = job.inputs.iter().filter(|input| matches!(input.source, Source::Mounted));
    // Modules are put beside the script, where Python looks first.
    let modules = job.modules.iter().map(|(name, code)| (&**name, code));
    let extras = &job.extras;
    let more =
        extras.files.iter().map(|(name, text)| (*name, text)).chain(extras.stdin.iter().map(|text| (STDIN, text)));
    let texts =
        modules.chain(more).chain([(name, &job.code)]).map(|(name, text)| (format!("{folder}/{name}"), text.as_str()));

    let named_folders = [("INPUT_DIR", &folders.input), ("OUTPUT_DIR", &folders.output), ("PWD", &folders.output)];
    let mut variables = BTreeMap::from(named_folders.map(|(name, path)| (name, path.clone())));
    if extras.home.is_some() {
        variables = BTreeMap::from(["HOME", "PWD"].map(|name| (name, HOOK_HOME.to_owned())));
    }
    variables.extend(extras.variables.iter().map(|(name, value)| (name.as_str(), value.clone())));
    let mut secret_files = BTreeMap::new();
    // A session's process gets its secrets only at its start. Its code could since have replaced a secret's file with a
    // symlink, so writing them again would be unsafe.
    for secret in job.secrets.iter().filter(|_| !job.has_process()) {
        let text = variable_of(secret);
        if secret.is_file {
            secret_files.insert(text.clone(), hex::encode(secret.value.expose_secret()));
        }
        variables.insert(&secret.name, text);
    }
    JobMessage {
        path: format!("{folder}/{name}"),
        command,
        arguments: &extras.arguments,
        stdin: (name == STDIN || extras.stdin.is_some()).then(|| format!("{folder}/{STDIN}")),
        home: extras.home.as_ref(),
        is_cell: job.program.is_callers(),
        cells: if job.program == Program::Cell { python::translate_cells(&job.code) } else { Vec::new() },
        may_return: job.program == Program::Function,
        keep_state: job.history.is_some(),
        restores: false,
        modules: job.modules.iter().map(|(name, _)| name.import_name()).collect(),
        texts: texts.collect(),
        secret_files,
        variables,
        input_dir: &folders.input,
        output_dir: &folders.output,
        input_count: job
            .inputs
            .iter()
            .filter(|input| !matches!(input.source, Source::Held(_) | Source::Mounted))
            .count(),
        held_inputs,
        mounted_inputs: mounted.map(|input| &*input.name).collect(),
        storage_bytes: limits.storage,
        max_output_files: MAX_FILES,
        imports: &job.imports,
        is_host_busy,
    }
}

/// The secret's value, or the path of the file that holds it.
pub(super) fn variable_of(secret: &Secret) -> String {
    match secret.is_file {
        true => format!("{SECRETS_FOLDER}/{}", secret.name),
        false => String::from_utf8_lossy(secret.value.expose_secret()).into_owned(),
    }
}
