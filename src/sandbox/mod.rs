//! Containers that serve runs: how one is started, spoken to and kept warm.

mod backend;
mod docker;
mod frame;
mod guest;
#[cfg(feature = "kubernetes")]
mod kubernetes;
pub mod link;
mod pool;
pub mod protocol;
mod tunnels;

use std::net::{Ipv4Addr, SocketAddrV4};
use std::path::PathBuf;
use std::time::Duration;

use backend::Enclosure;
pub use backend::{Backend, Fate, Obstacle, Scratch};
pub use docker::DockerBackend;
pub use guest::NODE;
#[cfg(feature = "kubernetes")]
pub use kubernetes::KubernetesBackend;
pub use pool::Pool;

use crate::egress::Rule;
use crate::engine::Pipes;
use crate::model::{Code, Environment, ImportPath, Limits, Name, Problem, RelativePath, Runtime, Size};
use link::{Incoming, Link, LinkError};
use protocol::FromGuest;
pub use tunnels::Desk;
use tunnels::Tunnels;

/// Preloading a large library from a cold disk can take minutes.
const START_TIMEOUT: Duration = Duration::from_secs(300);

/// A hook's home is mounted here, so that ordinary scripts' logs end up in it. The guest's `home.py` has the same path.
pub const HOOK_HOME: &str = "/var/log";
/// Where an action reaches the service.
pub const DESK: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::new(127, 61, 0, 2), 61080);

/// What a sandbox has for hooks or actions, and not for runs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Fittings {
    pub home: Option<Size>,
    pub has_desk: bool,
    /// Node.js waits for the job, in place of a fork of Python.
    pub starts_node: bool,
}

/// Two runs may use one sandbox, in turn, only if their specs are equal.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Spec {
    pub workspace: Name,
    pub environment: Name,
    pub image: String,
    preload: Vec<ImportPath>,
    runtime: Option<Runtime>,
    network: Rule,
    /// The timeout is not the sandbox's business, and is zero here.
    limits: Limits,
    pub fittings: Fittings,
    /// Stored inputs that it has without a copy.
    pub mounts: Vec<MountedInput>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct MountedInput {
    /// On the service's machine.
    pub file: PathBuf,
    pub name: RelativePath,
    pub size: u64,
}

impl MountedInput {
    /// The guest's `scratch.py` renames this folder to the run's input folder.
    fn mount_point(&self) -> String {
        format!("/tmp/.hotbed/input/{}", self.name)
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
        let limits = Limits { timeout: crate::model::Duration::seconds(0), ..limits };
        Self {
            workspace,
            environment: environment.name.clone(),
            image,
            preload,
            runtime: environment.runtime,
            network,
            limits,
            fittings: Fittings::default(),
            mounts: Vec::new(),
        }
    }

    pub fn preloads(&self, module: &ImportPath) -> bool {
        self.preload.contains(module)
    }

    pub fn preloading(&self, more: &[ImportPath]) -> Self {
        Self { preload: [&self.preload[..], more].concat(), ..self.clone() }
    }

    /// The inputs count towards the storage cap all the same.
    pub fn mounting(&self, inputs: &[MountedInput]) -> Self {
        let room = self.limits.storage.0.saturating_sub(inputs.iter().map(|input| input.size).sum());
        let limits = Limits { storage: Size(room).max(Size::megabytes(1)), ..self.limits };
        Self { limits, mounts: inputs.to_vec(), ..self.clone() }
    }
}

/// Dropping it destroys the container or pod.
pub struct Sandbox {
    pub link: Link,
    pub scratch: Scratch,
    pub spec: Spec,
    enclosure: Box<dyn Enclosure>,
    /// Whether the guest has said, since its last job, that it is clean.
    is_ready: bool,
    /// How many jobs have had to wait for its wipe.
    pub waits_in_a_row: u32,
}

impl Sandbox {
    fn new(spec: &Spec, scratch: Scratch, enclosure: impl Enclosure + 'static, pipes: Pipes) -> Self {
        let (link, enclosure) = (Link::new(pipes), Box::new(enclosure));
        Self { link, scratch, spec: spec.clone(), enclosure, is_ready: false, waits_in_a_row: 0 }
    }

    /// Closes the connections of earlier runs, and keeps all word of them from the next.
    fn renew_tunnels(&mut self) {
        self.link.tunnels = Tunnels::new(&self.spec.network);
    }

    async fn greet(&mut self, is_pod: bool) -> Result<(), Problem> {
        self.renew_tunnels();
        let greeted = async {
            self.link.send(&guest::hello(&self.spec, is_pod))?;
            self.await_ready(START_TIMEOUT).await
        };
        greeted.await.map_err(|error| {
            Problem::new(
                Code::SandboxFailed,
                format!("a sandbox of `{}` did not start: {}", self.spec.environment, self.explain(&error)),
                "The image needs Python 3.9 or later as `python3`. `hotbed doctor` checks the rest.",
            )
        })
    }

    async fn await_ready(&mut self, patience: Duration) -> Result<(), LinkError> {
        if !self.is_ready {
            let frame = tokio::time::timeout(patience, self.link.receive()).await;
            self.note_idle_frame(frame.map_err(|_| LinkError::Stalled)?)?;
        }
        Ok(())
    }

    /// Looks, without waiting, at what the guest has sent since its last job.
    pub fn is_alive(&mut self) -> bool {
        while let Some(frame) = futures_util::FutureExt::now_or_never(tokio::task::unconstrained(self.link.receive())) {
            if self.note_idle_frame(frame).is_err() {
                return false;
            }
        }
        !self.enclosure.has_ended()
    }

    fn note_idle_frame(&mut self, frame: Result<Incoming, LinkError>) -> Result<(), LinkError> {
        match frame? {
            Incoming::Message(FromGuest::Ready) if !self.is_ready => self.is_ready = true,
            _ => return Err(LinkError::Violation("it spoke out of turn")),
        }
        Ok(())
    }

    /// Adds the guest's last words to a broken link.
    pub fn explain(&self, error: &LinkError) -> String {
        match self.enclosure.stderr().lines().last() {
            Some(line) => format!("{error} ({line})"),
            None => error.to_string(),
        }
    }

    /// For one whose stream has ended.
    pub async fn fate(&mut self) -> Fate {
        self.enclosure.fate().await
    }
}
