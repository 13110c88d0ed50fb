//! Starts sandboxes on the backend, which it reaches on first use.

use std::sync::Arc;

use tokio::sync::{OnceCell, oneshot, watch};

use super::backend::{Backend, Connector, WaitReason};
use super::pool::{Pool, Wanted};
use super::queue::Slot;
use crate::context::Context;
use crate::guest::{Caps, Sandbox, Spec};
use crate::images::Images;
use crate::model::{Code, Problem};
use crate::updates::Updates;

pub struct Starter {
    context: Arc<Context>,
    images: Arc<Images>,
    connector: Connector,
    backend: OnceCell<Box<dyn Backend>>,
    pool: Arc<Pool>,
}

impl Starter {
    pub fn new(context: &Arc<Context>, images: &Arc<Images>, connector: Connector, pool: &Arc<Pool>) -> Arc<Self> {
        let backend = OnceCell::new();
        Arc::new(Self { context: context.clone(), images: images.clone(), connector, backend, pool: pool.clone() })
    }

    /// Also makes the job's imports during `turn`, because they are most of a cold run's work.
    pub async fn start_for_job(
        self: &Arc<Self>,
        Wanted { spec, caps, needs }: &Wanted<'_>,
        _turn: Slot,
        updates: &Updates,
    ) -> Result<Sandbox, Problem> {
        let mut sandbox = self.start_in_task((*spec).clone(), *caps, updates).await?;
        sandbox.workspace = Some(needs.workspace.clone());
        sandbox.learn(&needs.imports).await?;
        Ok(sandbox)
    }

    pub async fn start_alone(self: &Arc<Self>, spec: Spec, updates: &Updates) -> Result<Sandbox, Problem> {
        let caps = Caps::of(spec.limits);
        self.start_in_task(spec, caps, updates).await
    }

    /// Dropping a start halfway would leave a container that nothing removes. If the caller has gone by the end, the
    /// sandbox becomes a spare.
    async fn start_in_task(self: &Arc<Self>, spec: Spec, caps: Caps, updates: &Updates) -> Result<Sandbox, Problem> {
        let (wait_reason, mut reasons) = watch::channel(String::new());
        let (sender, started) = oneshot::channel();
        let starter = self.clone();
        self.context.spawn(async move {
            if let Err(Ok(unwanted)) = sender.send(starter.start(&spec, caps, &wait_reason).await)
                && spec.mounts.is_empty()
            {
                starter.pool.put(unwanted);
            }
        });
        while reasons.changed().await.is_ok() {
            updates.step(format!("Waiting for room: {}", *reasons.borrow_and_update()));
        }
        started.await.map_err(|_| Problem::new(Code::SandboxFailed, "a sandbox's start was abandoned", "Try again."))?
    }

    /// Do not drop this future before it ends.
    pub async fn start(&self, spec: &Spec, caps: Caps, wait_reason: &WaitReason) -> Result<Sandbox, Problem> {
        let started = self.backend().await?.start(spec, caps, wait_reason).await;
        if matches!(started, Err(Problem { code: Code::NotFound, .. })) {
            self.images.delivery.note_missing(&spec.image).await?;
        }
        started
    }

    pub async fn backend(&self) -> Result<&dyn Backend, Problem> {
        let connect = || async {
            let backend = (self.connector.connect)().await?;
            if let Some(memory) = backend.host_memory() {
                self.pool.size_for_host(memory);
            }
            Ok(backend)
        };
        self.backend.get_or_try_init(connect).await.map(Box::as_ref)
    }

    pub fn backend_if_connected(&self) -> Option<&dyn Backend> {
        self.backend.get().map(Box::as_ref)
    }

    pub fn backend_name(&self) -> &'static str {
        self.connector.name
    }
}
