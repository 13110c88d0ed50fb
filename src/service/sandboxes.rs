//! Reaching the engine, and getting a sandbox from it.

use std::sync::Arc;

use tokio::sync::oneshot;

use super::Service;
use super::environments::Resolved;
use crate::engine::Engine;
use crate::image::{Images, Recipe};
use crate::model::{Code, Limits, Name, Problem};
use crate::sandbox::{DockerBackend, Sandbox, Spec};
use crate::updates::Updates;

pub struct Connected {
    pub engine: Arc<Engine>,
    pub images: Arc<Images>,
    pub backend: DockerBackend,
}

impl Service {
    pub(super) async fn connected(&self) -> Result<&Connected, Problem> {
        let connect = async || {
            let engine = Arc::new(Engine::connect(&self.id).await?);
            engine.remove_own().await?;
            Ok(Connected {
                images: Images::new(engine.clone(), self.stopping.clone()),
                backend: DockerBackend::new(engine.clone(), self.config.scratch, Recipe::base().reference().to_owned()),
                engine,
            })
        };
        self.connected.get_or_try_init(connect).await
    }

    /// A warm sandbox if there is one. Otherwise a new one, after its image has been built if need be.
    pub(super) async fn lease(
        self: &Arc<Self>,
        workspace: &Name,
        environment: &Resolved,
        limits: Limits,
        updates: &Updates,
    ) -> Result<(Sandbox, tokio::sync::SemaphorePermit<'_>), Problem> {
        let definition = &environment.definition;
        let image = environment.recipe.reference().to_owned();
        let spec = Spec::new(workspace.clone(), definition.name.clone(), image, definition.preload.clone(), limits);
        // A build can take minutes, and holds no slot.
        if !self.pool.has(&spec) {
            let images = &self.connected().await?.images;
            images.ensure(&Recipe::base(), updates).await?;
            images.ensure(&environment.recipe, updates).await?;
        }
        let slot = self.slots.acquire().await.expect("the slots are never closed");
        match self.pool.take(&spec).await {
            Some(sandbox) => Ok((sandbox, slot)),
            None => Ok((self.start_sandbox(spec).await?, slot)),
        }
    }

    /// In a task of its own: a start that is dropped halfway would leave a container that nothing removes.
    pub(super) async fn start_sandbox(self: &Arc<Self>, spec: Spec) -> Result<Sandbox, Problem> {
        let (sender, receiver) = oneshot::channel();
        let service = self.clone();
        self.spawn(async move {
            let started = async { service.connected().await?.backend.start(&spec).await };
            if let Err(Ok(unwanted)) = sender.send(started.await) {
                service.pool.put(unwanted);
            }
        });
        let vanished = |_| Problem::new(Code::SandboxFailed, "a sandbox's start was abandoned", "Try again.");
        receiver.await.map_err(vanished)?
    }
}
