//! The description of a sandbox, from which a backend starts one.

use std::path::PathBuf;

use super::layout::MOUNTED_INPUTS;
use crate::egress::Rule;
use crate::model::{
    Duration, Environment, ImportPath, Limits, Name, RelativePath, Runtime, Size, TimeZoneName, Variables,
};

/// What a sandbox needs to call a hook or an action. A sandbox for runs has the default.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct HookOptions {
    /// The size of the home folder.
    pub home: Option<Size>,
    pub has_action_endpoint: bool,
    /// Whether a Node.js process waits for the job, instead of a forked Python process.
    pub starts_node: bool,
}

/// The limits that can change from one run to the next, where the backend allows it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Caps {
    pub memory: Size,
    pub storage: Size,
}

impl Caps {
    pub fn of(limits: Limits) -> Self {
        Self { memory: limits.memory, storage: limits.storage }
    }
}

/// All else that determines how a sandbox is started. A run may reuse a sandbox only if it needs an equal spec.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Spec {
    pub environment: Name,
    pub image: String,
    pub preload: Vec<ImportPath>,
    pub preload_on_use: Vec<ImportPath>,
    /// If false, each run imports its libraries itself.
    pub may_preload: bool,
    pub may_install: bool,
    pub is_reusable: bool,
    /// Whether it is for live sessions, and so for nothing else.
    pub is_live: bool,
    pub variables: Variables,
    pub timezone: Option<TimeZoneName>,
    pub runtime: Option<Runtime>,
    pub network: Rule,
    /// Memory and storage are the most that the sandbox's [`Caps`] can be. The timeout is always zero here, because
    /// the service enforces it.
    pub limits: Limits,
    pub hook_options: HookOptions,
    /// Stored inputs that are mounted into the sandbox instead of copied.
    pub mounts: Vec<MountedInput>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct MountedInput {
    /// The file's path on the service's machine.
    pub file: PathBuf,
    pub name: RelativePath,
    pub size: u64,
}

impl MountedInput {
    pub fn mount_point(&self) -> String {
        format!("{MOUNTED_INPUTS}/{}", self.name)
    }
}

impl Spec {
    pub fn new(environment: &Environment, image: String, network: Rule, limits: Limits) -> Self {
        Self {
            environment: environment.name.clone(),
            image,
            preload: Vec::new(),
            preload_on_use: Vec::new(),
            may_preload: false,
            may_install: false,
            is_live: false,
            is_reusable: environment.reuse != Some(false),
            variables: environment.variables.clone(),
            timezone: environment.timezone.clone(),
            runtime: environment.runtime,
            network,
            limits: Limits { timeout: Duration::seconds(0), ..limits },
            hook_options: HookOptions::default(),
            mounts: Vec::new(),
        }
    }

    /// Whether a session could go on in a sandbox of this spec, if a new sandbox would have the `other`.
    pub fn runs_code_like(&self, other: &Self) -> bool {
        let limits = Limits { memory: other.limits.memory, storage: other.limits.storage, ..self.limits };
        let preload_on_use = other.preload_on_use.clone();
        Self { limits, preload_on_use, is_reusable: other.is_reusable, ..self.clone() } == *other
    }

    /// Mounted inputs still count towards the storage cap, so the scratch disk is smaller by their size.
    pub fn mounting(&self, inputs: &[MountedInput], caps: Caps) -> (Self, Caps) {
        let room = caps.storage.0.saturating_sub(inputs.iter().map(|input| input.size).sum());
        let storage = Size(room).max(Size::megabytes(1));
        (Self { mounts: inputs.to_vec(), ..self.clone() }, Caps { storage, ..caps })
    }
}
