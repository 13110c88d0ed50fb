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

/// Everything that determines how a sandbox is started. A run may reuse a sandbox only if it needs an equal spec.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Spec {
    pub workspace: Name,
    pub environment: Name,
    pub image: String,
    pub preload: Vec<ImportPath>,
    /// If true, a run imports the preloads itself, and only if it uses them.
    pub skips_preloads: bool,
    pub may_install: bool,
    pub variables: Variables,
    pub timezone: Option<TimeZoneName>,
    pub runtime: Option<Runtime>,
    pub network: Rule,
    /// The timeout is always zero here. The service enforces it, so runs with different timeouts share a sandbox.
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
    pub fn new(
        workspace: Name,
        environment: &Environment,
        image: String,
        preload: Vec<ImportPath>,
        network: Rule,
        limits: Limits,
    ) -> Self {
        let limits = Limits { timeout: Duration::seconds(0), ..limits };
        Self {
            workspace,
            environment: environment.name.clone(),
            image,
            preload,
            skips_preloads: false,
            may_install: false,
            variables: environment.variables.clone(),
            timezone: environment.timezone.clone(),
            runtime: environment.runtime,
            network,
            limits,
            hook_options: HookOptions::default(),
            mounts: Vec::new(),
        }
    }

    pub fn preloads(&self, module: &ImportPath) -> bool {
        self.preload.contains(module)
    }

    pub fn preloading(&self, more: &[ImportPath]) -> Self {
        Self { preload: [&self.preload[..], more].concat(), ..self.clone() }
    }

    /// Mounted inputs still count towards the storage cap, so the scratch disk is smaller by their size. The
    /// sandbox does not preload, because its first run is already waiting for it to start.
    pub fn mounting(&self, inputs: &[MountedInput]) -> Self {
        let room = self.limits.storage.0.saturating_sub(inputs.iter().map(|input| input.size).sum());
        let limits = Limits { storage: Size(room).max(Size::megabytes(1)), ..self.limits };
        Self { limits, mounts: inputs.to_vec(), skips_preloads: true, ..self.clone() }
    }
}
