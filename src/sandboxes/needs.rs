//! What a job needs of its sandbox.

use std::sync::Arc;

use crate::definitions::ResolvedEnvironment;
use crate::egress::Rule;
use crate::guest::protocol::Imports;
use crate::guest::{Caps, HookOptions, MountedInput, Spec};
use crate::model::{Limits, Name, Size};
use crate::runner::{self, Job};

/// Fork servers take memory, which a smaller cap cannot spare.
const MIN_MEMORY_TO_PRELOAD: Size = Size::megabytes(512);

pub struct Needs {
    pub workspace: Name,
    pub environment: Arc<ResolvedEnvironment>,
    pub network: Rule,
    pub limits: Limits,
    pub hook_options: HookOptions,
    pub may_install: bool,
    pub is_for_session: bool,
    pub is_live: bool,
    /// A sandbox that has imported these already is preferred.
    pub imports: Imports,
    /// So is one that still has this version of a hook's home.
    pub home_version: Option<String>,
    /// Stored files that are quicker to mount than to copy.
    pub large_inputs: Vec<MountedInput>,
}

impl Needs {
    pub fn new(workspace: &Name, environment: &Arc<ResolvedEnvironment>, limits: Limits) -> Self {
        Self {
            workspace: workspace.clone(),
            environment: environment.clone(),
            network: environment.rule(),
            limits,
            hook_options: HookOptions::default(),
            may_install: false,
            is_for_session: false,
            is_live: false,
            imports: Imports::default(),
            home_version: None,
            large_inputs: Vec::new(),
        }
    }

    /// Works out what may be imported ahead of the job, and tells the job too.
    pub fn plan_imports(&mut self, job: &mut Job) {
        let ResolvedEnvironment { preload, preload_on_use, .. } = &*self.environment;
        let hints = runner::Hints { preload, preload_on_use };
        self.imports = runner::plan_imports(job, &hints, self.is_for_session, self.limits.timeout);
        job.imports = self.imports.clone();
    }

    /// For a job that wakes a session: its process begins with the session's imports, and not with the job's own.
    pub fn import_ahead(&mut self, job: &mut Job, libraries: &[String]) {
        if self.imports.uses_preloads {
            self.imports.libraries = libraries.to_vec();
            self.imports.standard.clear();
            job.imports = self.imports.clone();
        }
    }

    pub(super) fn caps(&self) -> Caps {
        Caps::of(self.limits)
    }

    /// The spec has room for the environment's usual limits, so that one sandbox serves runs with any lower caps.
    pub(super) fn spec(&self, image: String, ceiling: Limits) -> Spec {
        let ResolvedEnvironment { definition, preload, preload_on_use, .. } = &*self.environment;
        let usual = self.environment.limits(ceiling).usual;
        let largest = Limits {
            memory: self.limits.memory.max(usual.memory),
            storage: self.limits.storage.max(usual.storage),
            ..self.limits
        };
        Spec {
            preload: preload.clone(),
            preload_on_use: preload_on_use.clone(),
            may_preload: self.limits.memory >= MIN_MEMORY_TO_PRELOAD,
            may_install: self.may_install,
            is_live: self.is_live,
            hook_options: self.hook_options,
            ..Spec::new(definition, image, self.network.clone(), largest)
        }
    }
}
