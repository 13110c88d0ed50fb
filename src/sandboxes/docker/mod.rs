//! The backend that runs each sandbox as a Docker container.

mod instance;
mod loop_device;
mod request;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bollard::models::HostConfig;
use futures_util::TryFutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::OnceCell;

use super::backend::{Backend, Enforcement, WaitReason};
use crate::config::ScratchChoice;
use crate::context::Pending;
use crate::engine::{Engine, EngineError};
use crate::guest::{Caps, Confinement, Sandbox, Scratch, Spec};
use crate::images::Recipe;
use crate::model::{Code, Limits, Problem, Report, Size};
use instance::DockerInstance;
use loop_device::{LoopDevice, LoopDevices};

pub struct DockerBackend {
    engine: Arc<Engine>,
    choice: ScratchChoice,
    /// The helper that makes scratch disks runs in this image, which has Python and mkfs.ext4.
    helper_image: Arc<Recipe>,
    loop_devices: LoopDevices,
    scratch: OnceCell<Scratch>,
    has_refused_mount: AtomicBool,
}

impl DockerBackend {
    pub fn new(engine: Arc<Engine>, choice: ScratchChoice) -> Self {
        let helper_image = Recipe::base();
        Self {
            engine,
            choice,
            helper_image,
            loop_devices: LoopDevices::default(),
            scratch: OnceCell::new(),
            has_refused_mount: AtomicBool::new(false),
        }
    }

    async fn start_container(&self, spec: &Spec, caps: Caps) -> Result<Sandbox, Problem> {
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
        // The first sandbox finds out whether scratch disks work here. Later ones use the same kind of scratch space.
        let mut first = None;
        let probe = async {
            let sandbox = self.probe(spec, caps).await?;
            Ok::<_, Problem>(first.insert(sandbox).scratch.clone())
        };
        let scratch = self.scratch.get_or_try_init(|| probe).await?.clone();
        match first {
            Some(sandbox) => Ok(sandbox),
            None => self.create(spec, caps, scratch).await,
        }
    }

    async fn probe(&self, spec: &Spec, caps: Caps) -> Result<Sandbox, Problem> {
        let because = match self.choice {
            ScratchChoice::Loop => return self.create(spec, caps, Scratch::Disk).await,
            ScratchChoice::Tmpfs => "config.yaml says so".to_owned(),
            ScratchChoice::Auto if self.engine.is_podman => "Podman cannot mount one for a single container".to_owned(),
            ScratchChoice::Auto => {
                // Try twice, so that one dropped connection does not rule out scratch disks until the service restarts.
                let attempt = || self.create(spec, caps, Scratch::Disk);
                match attempt().or_else(|_| attempt()).await {
                    Ok(sandbox) => return Ok(sandbox),
                    Err(problem) => problem.message,
                }
            }
        };
        self.create(spec, caps, Scratch::Memory { because }).await
    }

    async fn create(&self, spec: &Spec, caps: Caps, scratch: Scratch) -> Result<Sandbox, Problem> {
        let image = self.engine.find_image(&spec.image).await?.ok_or_else(|| {
            Problem::new(Code::NotFound, format!("the image {} has been removed", spec.image), "Try again.")
        })?;
        let volumes = image.config.and_then(|config| config.volumes).unwrap_or_default();
        let device = match scratch {
            Scratch::Disk => {
                Some(self.loop_devices.make(&self.engine, self.helper_image.reference(), spec.limits.storage).await?)
            }
            Scratch::Memory { .. } => None,
        };
        let body = request::sandbox(&self.engine, spec, caps, device.as_ref().map(LoopDevice::path), &volumes);
        let started = self.engine.start("sandbox", body).await.inspect_err(|error| {
            self.has_refused_mount.fetch_or(!spec.mounts.is_empty() && error.is_bad_request(), Ordering::Relaxed);
        });
        if let Some(device) = device {
            device.release().await?;
        }
        let (container, pipes) = started?;
        let (inspector, confinement) = (container.inspector(), self.confinement(spec, caps, &scratch));
        let instance = DockerInstance { container, is_under_gvisor: !confinement.sees_cgroup };
        let mut sandbox = Sandbox::new(spec, caps, scratch, instance, pipes);
        if !confinement.sees_cgroup {
            let HostConfig { memory, memory_swap, nano_cpus, pids_limit, .. } = inspector.host_config().await?;
            let has_limits = memory == Some(caps.memory.0 as i64)
                && (memory_swap == memory || self.engine.info.swap_limit != Some(true))
                && nano_cpus == Some(i64::from(spec.limits.cpus) * 1_000_000_000)
                && pids_limit == Some(request::pids_limit(&self.engine, spec));
            if !has_limits {
                return Err(sandbox.refuse("its engine reports other limits than those that were asked for"));
            }
        }
        sandbox.greet(&confinement).await.map(|()| sandbox)
    }

    fn confinement(&self, spec: &Spec, caps: Caps, scratch: &Scratch) -> Confinement {
        let (kind, size) = match scratch {
            Scratch::Disk => ("ext4", loop_device::disk_size(spec.limits.storage)),
            Scratch::Memory { .. } => ("tmpfs", Size(caps.storage.0.next_multiple_of(1 << 20))),
        };
        let is_under_gvisor = request::is_under_gvisor(&self.engine, spec);
        Confinement {
            sees_cgroup: !is_under_gvisor,
            has_limited_parent: self.engine.is_podman,
            cores: spec.limits.cpus,
            limits_processes: true,
            scratch_kind: (!is_under_gvisor).then_some(kind),
            largest_scratch_bytes: size.0,
            is_unplugged: true,
        }
    }
}

impl Backend for DockerBackend {
    fn start<'a>(&'a self, spec: &'a Spec, caps: Caps, _: &'a WaitReason) -> Pending<'a, Sandbox> {
        Box::pin(self.start_container(spec, caps))
    }

    fn check(&self) -> Pending<'_, ()> {
        Box::pin(async {
            self.engine.docker.ping().await.map_err(EngineError::during("answer"))?;
            self.engine.check_caps()
        })
    }

    fn diagnose<'a>(&'a self, ceiling: Limits, report: &'a mut Report) -> BoxFuture<'a, Option<Enforcement>> {
        Box::pin(async move {
            report.add("engine", Ok(self.engine.describe()));
            if let Err(problem) = self.engine.check_caps() {
                report.add("caps", Err(problem.with_hint_below()));
                return None;
            }
            let cgroup = if self.engine.has_cgroup_v2() { "cgroup v2" } else { "cgroup v1" };
            Some(Enforcement {
                memory: format!("up to {}, held by {cgroup}{}", ceiling.memory, memory_notes(&self.engine, ceiling)),
                disk: "an ext4 disk on a loop device",
                cpu: format!("up to {} cores, held by {cgroup}", ceiling.cpus.min(self.engine.cpus())),
                processes: format!("up to {}, held by {cgroup}", ceiling.processes),
                network: None,
            })
        })
    }

    fn host_memory(&self) -> Option<Size> {
        self.engine.memory()
    }

    fn rest_if_idle_for(&self, limit: Duration) {
        self.loop_devices.stop_helper_if_idle_for(limit);
    }

    fn helper_image(&self) -> Option<Arc<Recipe>> {
        Some(self.helper_image.clone())
    }

    fn fit(&self, limits: Limits) -> Result<Limits, Problem> {
        self.engine.check_caps()?;
        let memory = limits.memory.min(usable_memory(&self.engine));
        Ok(Limits { cpus: limits.cpus.min(self.engine.cpus()), memory, ..limits })
    }

    /// Mounts need a local engine. If it has rejected one, because it cannot see the service's files, no more are
    /// tried. SELinux would deny a sandbox the files.
    fn may_mount(&self) -> bool {
        self.engine.address.starts_with("unix://")
            && !self.engine.has_security_option("selinux")
            && !self.has_refused_mount.load(Ordering::Relaxed)
    }
}

fn memory_notes(engine: &Engine, ceiling: Limits) -> String {
    let limits_swap = engine.info.swap_limit == Some(true) || engine.is_podman || !engine.has_cgroup_v2();
    let mut notes = String::from(match limits_swap {
        true => ", with no swap",
        false => ". This kernel does not account for swap, so any that the host has is not capped",
    });
    if usable_memory(engine) < ceiling.memory {
        notes += &format!(". The engine is small, so a run gets {} unless it asks for more", usable_memory(engine));
    }
    notes
}

/// Leaves some for the engine itself, so that runaway code meets its own cap before the engine's machine runs out.
fn usable_memory(engine: &Engine) -> Size {
    let total = engine.memory().map_or(u64::MAX, |total| total.0);
    let kept_back = (total / 8).max(512 << 20).min(total / 2);
    let step = 64 << 20;
    Size((total - kept_back) / step * step)
}
