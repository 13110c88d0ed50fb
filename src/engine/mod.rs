//! A connection to a Docker engine, and the containers that this service owns on it.

mod container;
mod discover;
mod lazy;
mod leftovers;

use std::collections::HashMap;
use std::sync::Arc;

use bollard::Docker;
use bollard::models::{ImageInspect, SystemInfo, SystemInfoCgroupVersionEnum};
use bollard::query_parameters::InspectImageOptions;

pub use container::{Container, Inspector, Pipes, Tail, locked_down};
pub use lazy::LazyEngine;

use crate::model::{Code, Problem, Size};

pub const OWNER_LABEL: &str = "hotbed.owner";

#[derive(Debug, thiserror::Error)]
#[error("the engine could not {step}")]
pub struct EngineError {
    step: &'static str,
    source: bollard::errors::Error,
}

impl EngineError {
    pub fn is_bad_request(&self) -> bool {
        has_status(&self.source, 400)
    }

    pub fn during(step: &'static str) -> impl Fn(bollard::errors::Error) -> Self {
        move |source| Self { step, source }
    }
}

impl From<EngineError> for Problem {
    fn from(error: EngineError) -> Self {
        Problem::caused_by(Code::EngineUnavailable, &error, "Check that Docker is running; `hotbed doctor` tells more.")
    }
}

pub struct Engine {
    pub docker: Docker,
    pub address: String,
    pub info: SystemInfo,
    pub is_podman: bool,
    /// As Go and Kubernetes name it, such as `amd64`.
    pub architecture: Option<String>,
    owner: String,
    ledger: Arc<leftovers::Ledger>,
}

impl Engine {
    pub async fn connect(owner: &str) -> Result<Self, Problem> {
        let (docker, address) = discover::connect().await?;
        let info = docker.info().await.map_err(EngineError::during("describe itself"))?;
        let version = docker.version().await.map_err(EngineError::during("describe itself"))?;
        let is_podman = version.components.iter().flatten().any(|part| part.name.starts_with("Podman"));
        let ledger = leftovers::Ledger::new(docker.clone());
        Ok(Self { ledger, docker, address, info, is_podman, architecture: version.arch, owner: owner.to_owned() })
    }

    pub fn describe(&self) -> String {
        let version = self.info.server_version.as_deref().unwrap_or("of unknown version");
        let name = if self.is_podman { "Podman" } else { "Docker" };
        format!("{name} {version}, API {}, at {}", self.docker.client_version(), self.address)
    }

    pub fn owner(&self) -> &str {
        &self.owner
    }

    pub fn labels(&self) -> HashMap<String, String> {
        HashMap::from([(OWNER_LABEL.to_owned(), self.owner.clone())])
    }

    pub fn cpus(&self) -> u32 {
        self.info.ncpu.unwrap_or(1).max(1) as u32
    }

    pub fn has_cgroup_v2(&self) -> bool {
        self.info.cgroup_version == Some(SystemInfoCgroupVersionEnum::_2)
    }

    pub fn memory(&self) -> Option<Size> {
        self.info.mem_total.map(|bytes| Size(bytes as u64))
    }

    /// The option is one such as `rootless` or `selinux`.
    pub fn has_security_option(&self, name: &str) -> bool {
        let name = format!("name={name}");
        self.info.security_options.iter().flatten().any(|option| option.split(',').any(|part| part == name))
    }

    /// Docker's classic image store gives a digest only to an image that has been pulled or pushed.
    pub fn gives_every_image_a_digest(&self) -> bool {
        let mut store_facts = self.info.driver_status.iter().flatten().flatten();
        self.is_podman || store_facts.any(|fact| fact.starts_with("io.containerd.snapshotter"))
    }

    /// Fails if the engine lacks a cgroup controller that limits need.
    /// Such an engine would accept a limit and only warn.
    pub fn check_caps(&self) -> Result<(), Problem> {
        // Podman denies that it has this one, and applies it all the same. Each sandbox checks its own limits.
        let has_cpu = self.is_podman.then_some(true).or(self.info.cpu_cfs_quota);
        let controllers = [("memory", self.info.memory_limit), ("cpu", has_cpu), ("pids", self.info.pids_limit)];
        match controllers.into_iter().find(|&(_, present)| present != Some(true)) {
            None => Ok(()),
            Some((name, _)) => Err(Problem::new(
                Code::CapUnenforceable,
                format!("the engine at {} has no {name} controller, so it cannot cap a run", self.address),
                format!("Enable the {name} cgroup controller. A rootless engine needs cgroup v2 with it delegated."),
            )),
        }
    }

    pub async fn find_image(&self, reference: &str) -> Result<Option<ImageInspect>, EngineError> {
        match self.docker.inspect_image(reference, None::<InspectImageOptions>).await {
            Err(error) if has_status(&error, 404) => Ok(None),
            found => found.map(Some).map_err(EngineError::during("inspect an image")),
        }
    }
}

pub fn has_status(error: &bollard::errors::Error, status: u16) -> bool {
    matches!(error, bollard::errors::Error::DockerResponseServerError { status_code, .. } if *status_code == status)
}
