//! A job's inputs, and those that a session has from its earlier runs.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::OnceLock;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::guest::{MountedInput, Spec};
use crate::model::{AnyVariables, Code, HeldInput, Problem, RelativePath, Run};
use crate::store::Slice;

/// The most output paths that a session remembers. They are used only for hints.
const MAX_REMEMBERED_OUTPUTS: usize = 1000;

pub struct Input {
    pub name: RelativePath,
    pub size: u64,
    /// If the checksum is not known in advance, a run in a session computes it while it sends the bytes.
    pub sha256: OnceLock<String>,
    pub source: Source,
}

pub enum Source {
    /// An empty folder.
    Folder,
    Given(Bytes),
    Stored(Slice),
    /// The next bytes of the caller's stream.
    Caller,
    /// The session already has the same bytes. The string is their full path, which `reuse_inputs` fills in.
    Held(String),
    /// The input is already mounted in the sandbox, read-only.
    Mounted,
}

impl Input {
    /// None unless the input is a whole stored file on this machine, since only those can be mounted.
    pub fn as_mount(&self) -> Option<MountedInput> {
        let Source::Stored(slice) = &self.source else { return None };
        Some(MountedInput { file: slice.whole_file()?, name: self.name.clone(), size: self.size })
    }

    pub fn look_for_mount_in(&mut self, sandbox: &Spec) {
        if sandbox.mounts.iter().any(|mounted| mounted.name == self.name) {
            self.source = Source::Mounted;
        }
    }
}

/// What earlier runs have left in a session's sandbox.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SessionHistory {
    pub runs: usize,
    #[serde(skip)]
    pub(super) has_process: bool,
    /// The inputs of earlier runs, by full path. They are read-only, so their checksums stay valid.
    inputs: BTreeMap<String, HeldInput>,
    outputs: BTreeSet<String>,
    /// For all of a live session's processes. They are here because a save is encrypted.
    #[serde(default)]
    pub variables: AnyVariables,
}

impl SessionHistory {
    /// Marks each input whose bytes the session already has, so that they are not sent again.
    pub fn reuse_inputs(&self, inputs: &mut [Input]) -> Result<(), Problem> {
        if inputs.is_empty() {
            return Ok(());
        }
        let by_checksum: HashMap<_, _> =
            self.inputs.iter().map(|(path, held)| (&held.sha256, (path, held.size))).collect();
        for input in inputs {
            match (input.sha256.get().and_then(|sha256| by_checksum.get(sha256)), &input.source) {
                (Some(&(path, size)), _) => {
                    input.source = Source::Held(path.clone());
                    input.size = size;
                }
                (None, Source::Held(_)) => {
                    let message = format!("the session has no input with the checksum of {:?}", &*input.name);
                    return Err(Problem::new(Code::Conflict, message, "Send its content instead."));
                }
                (None, _) => {}
            }
        }
        Ok(())
    }

    /// The names of the inputs that are in this folder already, with the same bytes.
    pub(super) fn unchanged<'a>(&self, folder: &str, inputs: &'a [Input]) -> Vec<&'a str> {
        let is_held = |input: &&Input| {
            self.inputs
                .get(&format!("{folder}/{}", input.name))
                .is_some_and(|held| input.sha256.get() == Some(&held.sha256))
        };
        inputs.iter().filter(is_held).map(|input| &*input.name).collect()
    }

    /// If the run `lacks_inputs`, any of them may be missing, and so may those that they were to replace.
    pub fn add(&mut self, run: &Run, inputs: &[Input], lacks_inputs: bool) {
        self.runs += 1;
        self.has_process = true;
        for input in inputs {
            // As in the guest, an input replaces any file or folder that is in its way.
            let path = format!("{}/{}", run.input_dir, input.name);
            self.inputs.extract_if(format!("{path}/")..format!("{path}0"), |_, _| true).count();
            for end in path.match_indices('/').map(|(end, _)| end).chain([path.len()]) {
                self.inputs.remove(&path[..end]);
            }
            if let Some(sha256) = input.sha256.get().filter(|_| !lacks_inputs) {
                self.inputs.insert(path, HeldInput { sha256: sha256.clone(), size: input.size });
            }
        }
        let outputs = run.outputs.iter().map(|output| format!("{}/{}", run.output_dir, output.path));
        self.outputs.extend(outputs.take(MAX_REMEMBERED_OUTPUTS - self.outputs.len()));
    }

    pub(super) fn change_paths(&mut self, change: impl Fn(&str) -> String) {
        self.inputs = self.inputs.iter().map(|(path, held)| (change(path), held.clone())).collect();
        self.outputs = self.outputs.iter().map(|path| change(path)).collect();
    }

    pub fn held(&self) -> BTreeSet<HeldInput> {
        self.inputs.values().cloned().collect()
    }

    pub(super) fn paths(&self) -> impl Iterator<Item = &str> {
        self.outputs.iter().rev().chain(self.inputs.keys()).map(String::as_str)
    }
}
