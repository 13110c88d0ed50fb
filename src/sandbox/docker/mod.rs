//! Sandboxes as Docker containers.

mod loop_device;
mod request;

use std::sync::Arc;

use tokio::sync::OnceCell;

use super::link::Link;
use super::{Sandbox, Spec};
use crate::config::ScratchChoice;
use crate::engine::Engine;
use crate::model::{Code, Problem, Size};
use loop_device::LoopDevice;

/// What holds the storage cap.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Scratch {
    Disk,
    /// Files then count towards the memory cap too.
    Memory {
        because: String,
    },
}

pub struct DockerBackend {
    engine: Arc<Engine>,
    choice: ScratchChoice,
    /// Any image with Python and mkfs.ext4.
    helper_image: String,
    scratch: OnceCell<Scratch>,
}

/// A file takes an inode however empty it is. Small caps get more than their share, for jobs with many tiny files.
fn inodes(storage: Size) -> u64 {
    (storage.0 / (16 << 10)).max((storage.0 / (4 << 10)).min(1 << 16))
}

impl DockerBackend {
    pub fn new(engine: Arc<Engine>, choice: ScratchChoice, helper_image: String) -> Self {
        Self { engine, choice, helper_image, scratch: OnceCell::new() }
    }

    pub async fn start(&self, spec: &Spec) -> Result<Sandbox, Problem> {
        self.engine.check_caps()?;
        if spec.runtime.is_some()
            && !self.engine.info.runtimes.as_ref().is_some_and(|known| known.contains_key("runsc"))
        {
            let message = format!("`{}` asks for the runtime runsc, which the engine does not have", spec.environment);
            return Err(Problem::new(
                Code::SandboxFailed,
                message,
                "Install gVisor and register it, then `hotbed stop`.",
            ));
        }
        // The first sandbox is the probe: it tries a disk, and all later ones use what worked.
        let mut first = None;
        let probe = async {
            let sandbox = self.probe(spec).await?;
            Ok::<_, Problem>(first.insert(sandbox).scratch.clone())
        };
        let scratch = self.scratch.get_or_try_init(|| probe).await?.clone();
        let mut sandbox = match first {
            Some(sandbox) => sandbox,
            None => self.create(spec, scratch).await?,
        };
        sandbox.greet().await?;
        Ok(sandbox)
    }

    async fn probe(&self, spec: &Spec) -> Result<Sandbox, Problem> {
        let because = match self.choice {
            ScratchChoice::Tmpfs => "config.yaml says so".to_owned(),
            ScratchChoice::Loop => return self.create(spec, Scratch::Disk).await,
            ScratchChoice::Auto => match self.create(spec, Scratch::Disk).await {
                Ok(sandbox) => return Ok(sandbox),
                Err(problem) => problem.message,
            },
        };
        self.create(spec, Scratch::Memory { because }).await
    }

    async fn create(&self, spec: &Spec, scratch: Scratch) -> Result<Sandbox, Problem> {
        let image = self.engine.find_image(&spec.image).await?.ok_or_else(|| {
            Problem::new(Code::SandboxFailed, format!("the image {} has been removed", spec.image), "Try again.")
        })?;
        let volumes = image.config.and_then(|config| config.volumes).unwrap_or_default();
        let device = match scratch {
            Scratch::Disk => Some(LoopDevice::attach(&self.engine, &self.helper_image, spec.limits.storage).await?),
            Scratch::Memory { .. } => None,
        };
        let body = request::sandbox(&self.engine, spec, device.as_ref().map(LoopDevice::path), &volumes);
        let (container, pipes) = self.engine.start("sandbox", body).await?;
        if let Some(device) = device {
            device.hand_over().await?;
        }
        Ok(Sandbox {
            link: Link::new(pipes),
            scratch,
            spec: spec.clone(),
            container,
            is_ready: false,
            haste: Default::default(),
        })
    }
}
