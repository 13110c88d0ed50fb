//! Tells the guest what to lay out, and what to run.

use std::collections::BTreeMap;

use secrecy::ExposeSecret;

use super::{Job, Program};
use crate::model::{MAX_FILES, Run};
use crate::sandbox::protocol::JobMessage;

/// In memory, so that no secret reaches the host's disk.
const SECRETS_FOLDER: &str = "/dev/shm/secrets";

pub fn job_message<'a>(job: &'a Job, run: &'a Run) -> JobMessage<'a> {
    let folder = run.summary.folder();
    let (name, command) = match &job.program {
        Program::Command(command) => ("stdin", Some(&command[..])),
        Program::Script | Program::Function => ("main.py", None),
    };
    // Beside the script, where Python looks first.
    let modules = job.modules.iter().map(|(name, code)| (&**name, code));
    let texts = modules.chain([(name, &job.code)]).map(|(name, text)| (format!("{folder}/{name}"), text.as_str()));

    let folders = [("INPUT_DIR", &run.input_dir), ("OUTPUT_DIR", &run.output_dir), ("PWD", &run.output_dir)];
    let mut variables = BTreeMap::from(folders.map(|(name, path)| (name, path.clone())));
    let mut secret_files = BTreeMap::new();
    for secret in &job.secrets {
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
        may_return: job.program == Program::Function,
        modules: job.modules.iter().map(|(name, _)| name.import_name()).collect(),
        texts: texts.collect(),
        secret_files,
        variables,
        input_dir: &run.input_dir,
        output_dir: &run.output_dir,
        input_count: job.inputs.len(),
        storage_bytes: run.limits.storage,
        max_output_files: MAX_FILES,
    }
}
