//! Gets a sandbox for a job: a warm one from the pool if there is one, or else a new one from the backend.

mod backend;
mod docker;
mod host_capacity;
#[cfg(feature = "kubernetes")]
mod kubernetes;
mod pool;
mod queue;

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OnceCell, oneshot, watch};

pub use backend::{Backend, Connector, Enforcement, WaitReason};
pub use docker::DockerBackend;
pub use host_capacity::HostCapacity;
#[cfg(feature = "kubernetes")]
pub use kubernetes::KubernetesBackend;
use pool::Pool;
pub use queue::{Queue, Slot, Ticket};

use crate::context::Context;
use crate::definitions::ResolvedEnvironment;
use crate::egress::Rule;
use crate::guest::{HookOptions, MountedInput, Sandbox, Spec};
use crate::images::Images;
use crate::model::{Code, ImportPath, Limits, Name, Problem};
use crate::runner::Afterwards;
use crate::updates::Updates;

/// Once this many jobs in a row have waited for a wipe, a second sandbox is started, so that the two can alternate.
const WAITS_BEFORE_A_SPARE: u32 = 4;

pub struct Sandboxes {
    context: Arc<Context>,
    images: Arc<Images>,
    connector: Connector,
    backend: OnceCell<Box<dyn Backend>>,
    pool: Pool,
    pub capacity: Arc<HostCapacity>,
}

/// What a job needs of its sandbox. It becomes a [`Spec`] once the environment's image is known.
pub struct Needs {
    pub workspace: Name,
    pub environment: Arc<ResolvedEnvironment>,
    pub network: Rule,
    pub limits: Limits,
    pub hook_options: HookOptions,
    pub may_install: bool,
    pub skips_preloads: bool,
    /// Modules that the job imports. A warm sandbox that has preloaded them is preferred, but not waited for.
    pub more_preloads: Vec<ImportPath>,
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
            skips_preloads: false,
            more_preloads: Vec::new(),
            large_inputs: Vec::new(),
        }
    }

    fn spec_with(&self, image: String) -> Spec {
        let ResolvedEnvironment { definition, preload, .. } = &*self.environment;
        let network = self.network.clone();
        let spec = Spec::new(self.workspace.clone(), definition, image, preload.clone(), network, self.limits);
        Spec {
            hook_options: self.hook_options,
            may_install: self.may_install,
            skips_preloads: self.skips_preloads,
            ..spec
        }
    }
}

impl Sandboxes {
    pub fn new(
        context: &Arc<Context>,
        images: &Arc<Images>,
        connector: Connector,
        capacity: Arc<HostCapacity>,
    ) -> Arc<Self> {
        Arc::new(Self {
            context: context.clone(),
            images: images.clone(),
            connector,
            backend: OnceCell::new(),
            pool: Pool::new(2 * usize::from(context.config.slots.get())),
            capacity,
        })
    }

    /// Runs, hooks and actions each have their own queue. A run waits for hooks and an action waits for runs, so with
    /// shared slots they could wait for each other for ever.
    pub fn new_queue(&self, places_per_workspace: usize) -> Arc<Queue> {
        let capacity = self.capacity.clone();
        Queue::new(self.context.config.slots.get().into(), places_per_workspace, move || capacity.has_room())
    }

    /// Waits for the image, then for a slot, and then chooses the sandbox.
    pub async fn acquire(
        self: &Arc<Self>,
        needs: &Needs,
        ticket: Ticket,
        updates: &Updates,
    ) -> Result<(Sandbox, Slot), Problem> {
        // A build can take minutes, so it comes before the slot.
        let spec = self.prepare_images(needs, updates).await?;
        let slot = ticket.into_slot().await;
        let sandbox = match self.choose(spec, needs, updates).await {
            // Someone has removed the image meanwhile.
            Err(Problem { code: Code::NotFound, .. }) => {
                self.images.forget_serving(&needs.environment);
                self.choose(self.prepare_images(needs, updates).await?, needs, updates).await
            }
            chosen => chosen,
        };
        Ok((sandbox?, slot))
    }

    /// Puts a sandbox back into the pool after its job, if it can serve another.
    pub fn release(self: &Arc<Self>, afterwards: Afterwards, environment: &ResolvedEnvironment) {
        match afterwards {
            _ if environment.definition.reuse == Some(false) => {}
            Afterwards::Reusable(sandbox) => self.pool.put_after_run(*sandbox),
            Afterwards::WornOut(spec) => self.start_ahead(*spec),
            Afterwards::Destroyed => {}
        }
    }

    /// The spec that a new sandbox for these needs would have. Builds the image if none is known.
    pub async fn spec_for(&self, needs: &Needs, updates: &Updates) -> Result<Spec, Problem> {
        Ok(needs.spec_with(self.images.serving(&needs.workspace, &needs.environment, updates).await?.image))
    }

    /// Like `spec_for`, but also makes sure that the images are still there, unless a warm sandbox makes that needless.
    async fn prepare_images(&self, needs: &Needs, updates: &Updates) -> Result<Spec, Problem> {
        loop {
            let serving = self.images.serving(&needs.workspace, &needs.environment, updates).await?;
            let spec = needs.spec_with(serving.image);
            let is_warm = self.pool.has(&spec) || self.pool.has(&spec.preloading(&needs.more_preloads));
            if !is_warm && !self.images.delivery.has(&spec.image).await? {
                self.images.forget_serving(&needs.environment);
                continue;
            }
            if serving.failure.is_some() {
                let name = &spec.environment;
                updates.step(format!(
                    "`{name}` did not build, so its last good image serves; see `hotbed env show {name}`"
                ));
            }
            if !is_warm && let Some(helper) = self.backend().await?.helper_image() {
                self.images.delivery.deliver(&helper, updates).await?;
            }
            return Ok(spec);
        }
    }

    /// In order of preference: one that mounts the large inputs, a warm one with the job's imports, a warm plain one,
    /// and a new plain one.
    async fn choose(self: &Arc<Self>, spec: Spec, needs: &Needs, updates: &Updates) -> Result<Sandbox, Problem> {
        let backend = self.backend().await?;
        if !needs.large_inputs.is_empty() && backend.may_mount() {
            match self.warm_or_new(spec.mounting(&needs.large_inputs), updates).await {
                // The engine cannot mount after all, so the inputs are copied.
                Err(_) if !backend.may_mount() => {}
                mounted => return mounted,
            }
        }
        if let Some(sandbox) = self.pool.take(&spec.preloading(&needs.more_preloads)).await {
            if sandbox.waits_in_a_row >= WAITS_BEFORE_A_SPARE {
                self.start_ahead(sandbox.spec.clone());
            }
            return Ok(sandbox);
        }
        self.warm_or_new(spec, updates).await
    }

    async fn warm_or_new(self: &Arc<Self>, spec: Spec, updates: &Updates) -> Result<Sandbox, Problem> {
        match self.pool.take(&spec).await {
            Some(sandbox) => Ok(sandbox),
            None => self.start(spec, updates).await,
        }
    }

    /// Starts a sandbox for the pool, for a job that is likely to come.
    pub fn start_ahead(self: &Arc<Self>, spec: Spec) {
        if self.pool.may_start_ahead(&spec) && self.capacity.has_room() {
            drop(self.spawn_start(spec, WaitReason::default()));
        }
    }

    pub async fn start(self: &Arc<Self>, spec: Spec, updates: &Updates) -> Result<Sandbox, Problem> {
        let (wait_reason, mut reasons) = watch::channel(String::new());
        let started = self.spawn_start(spec, wait_reason);
        while reasons.changed().await.is_ok() {
            updates.step(format!("Waiting for room: {}", *reasons.borrow_and_update()));
        }
        started.await.map_err(|_| Problem::new(Code::SandboxFailed, "a sandbox's start was abandoned", "Try again."))?
    }

    /// A start has its own task, because dropping one halfway would leave a container that nothing removes. If the
    /// receiver has gone by the end, the sandbox goes into the pool.
    fn spawn_start(
        self: &Arc<Self>,
        spec: Spec,
        wait_reason: WaitReason,
    ) -> oneshot::Receiver<Result<Sandbox, Problem>> {
        let (sender, receiver) = oneshot::channel();
        let sandboxes = self.clone();
        self.context.spawn(async move {
            if let Err(Ok(unwanted)) = sender.send(sandboxes.start_on_backend(&spec, &wait_reason).await) {
                sandboxes.pool.put(unwanted);
            }
        });
        receiver
    }

    async fn start_on_backend(&self, spec: &Spec, wait_reason: &WaitReason) -> Result<Sandbox, Problem> {
        let started = self.backend().await?.start(spec, wait_reason).await;
        if matches!(started, Err(Problem { code: Code::NotFound, .. })) {
            self.images.delivery.note_missing(&spec.image).await?;
        }
        started
    }

    pub async fn backend(&self) -> Result<&dyn Backend, Problem> {
        self.backend.get_or_try_init(&self.connector.connect).await.map(Box::as_ref)
    }

    pub fn backend_if_connected(&self) -> Option<&dyn Backend> {
        self.backend.get().map(Box::as_ref)
    }

    pub fn backend_name(&self) -> &'static str {
        self.connector.name
    }

    pub fn count_warm(&self, is_counted: impl Fn(&Spec) -> bool) -> usize {
        self.pool.count(is_counted)
    }

    pub fn destroy_warm(&self, is_destroyed: impl Fn(&Spec) -> bool) {
        self.pool.retain(|spec| !is_destroyed(spec));
    }

    /// For a deleted run or upload. A warm sandbox that has its file mounted would keep the disk space in use.
    pub fn unmount(&self, pack: &Name) {
        self.destroy_warm(|spec| spec.mounts.iter().any(|input| input.file.ends_with(&**pack)));
    }

    /// Destroys the warm sandboxes that have been idle for too long, and more of them if waiting runs need their room.
    pub fn evict(&self, has_waiting_runs: bool) {
        let needs_memory = has_waiting_runs && !self.capacity.has_memory();
        self.pool.evict(if needs_memory { Duration::ZERO } else { self.context.config.sandbox_idle.0 });
        if self.backend_if_connected().is_some_and(Backend::is_short_of_room) {
            self.pool.evict_longest_idle();
        }
    }
}
