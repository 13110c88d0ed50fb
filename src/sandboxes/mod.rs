//! Gets a sandbox for a job: a warm one from the pool if there is one, or else a new one from the backend.

mod backend;
mod demand;
mod docker;
mod host_capacity;
#[cfg(feature = "kubernetes")]
mod kubernetes;
mod needs;
mod pool;
mod queue;
mod starter;
mod warmer;

use std::sync::Arc;
use std::time::Duration;

pub use backend::{Backend, Connector, Enforcement, WaitReason};
use demand::Demand;
pub use docker::DockerBackend;
pub use host_capacity::HostCapacity;
#[cfg(feature = "kubernetes")]
pub use kubernetes::KubernetesBackend;
pub use needs::Needs;
use pool::{Pool, Wanted};
use queue::SlotCount;
pub use queue::{Queue, Slot, Ticket};
use starter::Starter;
use warmer::Warmer;

use crate::context::Context;
use crate::guest::{Sandbox, Spec};
use crate::images::Images;
use crate::model::{Code, Name, Problem};
use crate::updates::Updates;

pub struct Sandboxes {
    context: Arc<Context>,
    images: Arc<Images>,
    starter: Arc<Starter>,
    /// Paces the starts that jobs wait for, fairly between workspaces.
    starts: Arc<Queue>,
    pool: Arc<Pool>,
    demand: Arc<Demand>,
    warmer: Arc<Warmer>,
    pub capacity: Arc<HostCapacity>,
}

impl Sandboxes {
    pub fn new(
        context: &Arc<Context>,
        images: &Arc<Images>,
        connector: Connector,
        capacity: Arc<HostCapacity>,
    ) -> Arc<Self> {
        let config = &context.config;
        let at_once = if connector.is_elsewhere { config.slots.get().into() } else { config.cores() };
        let pool = Arc::new(Pool::new(config.pool_memory));
        let demand = Arc::new(Demand::new(config.spares.into(), config.sandbox_idle.0));
        let starter = Starter::new(context, images, connector, &pool);
        let warmer = Warmer::spawn(context, &starter, &pool, &demand, &capacity);
        let starts = Queue::new(SlotCount::new(at_once), u32::MAX as usize, || true);
        warmer.yield_to(&starts);
        Arc::new(Self {
            context: context.clone(),
            images: images.clone(),
            starter,
            starts,
            pool,
            demand,
            warmer,
            capacity,
        })
    }

    /// Runs, hooks and actions each have their own queue. A run waits for hooks and an action waits for runs, so with
    /// shared slots they could wait for each other for ever.
    pub fn new_queue(&self, places_per_workspace: usize) -> Arc<Queue> {
        let capacity = self.capacity.clone();
        let queue = Queue::new(self.capacity.slots.clone(), places_per_workspace, move || capacity.has_room());
        self.warmer.yield_to(&queue);
        queue
    }

    /// Waits for the image, and then for a slot and a sandbox.
    pub async fn acquire(&self, needs: &Needs, ticket: &Ticket, updates: &Updates) -> Result<(Sandbox, Slot), Problem> {
        let spec = self.prepare_images(needs, updates).await?;
        match self.choose(spec, needs, ticket, updates).await {
            // Someone has removed the image meanwhile.
            Err(Problem { code: Code::NotFound, .. }) => {
                self.images.forget_serving(&needs.environment);
                self.choose(self.prepare_images(needs, updates).await?, needs, ticket, updates).await
            }
            chosen => chosen,
        }
    }

    /// Puts a sandbox back into the pool after its job or its session.
    pub fn release(&self, mut sandbox: Sandbox) {
        if sandbox.spec.is_reusable {
            sandbox.begin_wipe();
            self.pool.put(sandbox);
        }
    }

    /// Notes what the sandbox's last job began by importing, so that other sandboxes can import that ahead.
    pub fn note_imports(&self, sandbox: &mut Sandbox) {
        self.demand.note_imports(&sandbox.spec, std::mem::take(&mut sandbox.last_libraries));
    }

    /// The spec that a new sandbox for these needs would have. Builds the image if none is known.
    pub async fn spec_for(&self, needs: &Needs, updates: &Updates) -> Result<Spec, Problem> {
        let serving = self.images.serving(&needs.workspace, &needs.environment, updates).await?;
        Ok(needs.spec(serving.image, self.context.config.ceiling()))
    }

    /// Like `spec_for`, but also makes sure that the images are still there, unless a warm sandbox makes that needless.
    async fn prepare_images(&self, needs: &Needs, updates: &Updates) -> Result<Spec, Problem> {
        loop {
            let serving = self.images.serving(&needs.workspace, &needs.environment, updates).await?;
            let spec = needs.spec(serving.image, self.context.config.ceiling());
            let is_warm = self.pool.has(&Wanted { spec: &spec, caps: needs.caps(), needs });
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

    /// Prefers a sandbox that mounts the large inputs.
    async fn choose(
        &self,
        spec: Spec,
        needs: &Needs,
        ticket: &Ticket,
        updates: &Updates,
    ) -> Result<(Sandbox, Slot), Problem> {
        let backend = self.backend().await?;
        if !needs.large_inputs.is_empty() && backend.may_mount() {
            let (spec, caps) = spec.mounting(&needs.large_inputs, needs.caps());
            match self.warm_or_new(&Wanted { spec: &spec, caps, needs }, ticket, updates).await {
                // The engine cannot mount after all, so the inputs are copied.
                Err(_) if !backend.may_mount() => {}
                mounted => return mounted,
            }
        }
        let wanted = Wanted { spec: &spec, caps: needs.caps(), needs };
        let (mut sandbox, slot) = self.warm_or_new(&wanted, ticket, updates).await?;
        let is_claim = !std::mem::replace(&mut sandbox.notes.has_served, true) || needs.is_for_session;
        self.demand.note_job(&needs.workspace, &sandbox, is_claim);
        self.warmer.wake();
        Ok((sandbox, slot))
    }

    /// A job holds no slot while it waits for a start, so jobs that have a warm sandbox go past it.
    async fn warm_or_new(
        &self,
        wanted: &Wanted<'_>,
        ticket: &Ticket,
        updates: &Updates,
    ) -> Result<(Sandbox, Slot), Problem> {
        let needs = wanted.needs;
        let turn = loop {
            let slot = ticket.slot().await;
            if let Some(sandbox) = self.pool.take(wanted).await {
                return Ok((sandbox, slot));
            }
            drop(slot);
            let place = self.starts.join(&needs.workspace)?;
            tokio::select! {
                biased;
                () = self.pool.await_offer(wanted) => {}
                // Without the check, every job in a long queue would start a sandbox, and then wait with it.
                turn = place.slot() => if ticket.has_free_slot() { break turn },
            }
        };
        let mut sandbox = self.starter.start_for_job(wanted, turn, updates).await?;
        sandbox.notes.was_started_for_job = true;
        Ok((sandbox, ticket.next_slot().await))
    }

    /// Starts a sandbox that is for no job.
    pub async fn start(&self, spec: Spec, updates: &Updates) -> Result<Sandbox, Problem> {
        self.starter.start_alone(spec, updates).await
    }

    pub async fn backend(&self) -> Result<&dyn Backend, Problem> {
        self.starter.backend().await
    }

    pub fn backend_if_connected(&self) -> Option<&dyn Backend> {
        self.starter.backend_if_connected()
    }

    pub fn backend_name(&self) -> &'static str {
        self.starter.backend_name()
    }

    pub fn count_warm(&self, is_counted: impl Fn(&Sandbox) -> bool) -> usize {
        self.pool.count(is_counted)
    }

    /// Destroys the idle sandboxes of these workspaces and specs, and the spares that were there for them alone.
    pub fn destroy_warm(&self, is_destroyed: impl Fn(&Name, &Spec) -> bool) {
        self.demand.forget(&is_destroyed);
        self.pool.retain(|sandbox| match &sandbox.workspace {
            Some(workspace) => !is_destroyed(workspace, &sandbox.spec),
            None => self.demand.has(&sandbox.spec),
        });
    }

    pub fn destroy_all_warm(&self) {
        self.destroy_warm(|_, _| true);
        if let Some(backend) = self.backend_if_connected() {
            backend.rest_if_idle_for(Duration::ZERO);
        }
    }

    /// For a deleted run or upload. A warm sandbox that has its file mounted would keep the disk space in use.
    pub fn unmount(&self, pack: &Name) {
        self.pool.retain(|sandbox| !sandbox.spec.mounts.iter().any(|input| input.file.ends_with(&**pack)));
    }

    /// Destroys the warm sandboxes that have been idle for too long, and more of them if their room is needed.
    pub fn evict(&self, has_waiting_runs: bool) {
        let idle_limit = self.context.config.sandbox_idle.0;
        let lacks_memory = !self.capacity.has_memory();
        self.pool.evict(if lacks_memory && has_waiting_runs { Duration::ZERO } else { idle_limit });
        self.demand.expire();
        let Some(backend) = self.backend_if_connected() else { return };
        if lacks_memory || backend.is_short_of_room() {
            self.pool.evict_one(true);
        }
        backend.rest_if_idle_for(idle_limit);
        self.warmer.wake();
    }
}
