//! Reaching the engine, and getting a sandbox from it.

use std::sync::Arc;

use tokio::sync::oneshot;

use super::Service;
use super::plan::Plan;
use super::queue::{Slot, Ticket};
use super::resolved::Serving;
use crate::egress::Rule;
use crate::engine::Engine;
use crate::image::{Images, Recipe};
use crate::model::{Code, Problem};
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
            self.headroom.note_engine(&engine);
            Ok(Connected {
                images: Images::new(engine.clone(), self.stopping.clone()),
                backend: DockerBackend::new(engine.clone(), self.config.scratch, Recipe::base().reference().to_owned()),
                engine,
            })
        };
        self.connected.get_or_try_init(connect).await
    }

    /// Also says whether its image is only the last good one. Builds the image if none is known.
    pub(super) async fn spec(
        &self,
        Plan { run, environment, .. }: &Plan,
        updates: &Updates,
    ) -> Result<(Spec, bool), Problem> {
        let (workspace, definition) = (&run.summary.workspace, &environment.definition);
        let Serving { image, failure } = self.serving(workspace, environment, updates).await?;
        let network = Rule { network: definition.network.clone(), granted: environment.granted.clone() };
        Ok((
            Spec::new(workspace.clone(), definition, image, environment.preload.clone(), network, run.limits),
            failure.is_some(),
        ))
    }

    /// A warm sandbox if there is one. Otherwise a new one, after its image has been built if need be.
    pub(super) async fn lease(
        self: &Arc<Self>,
        plan: &Plan,
        ticket: Ticket,
        updates: &Updates,
    ) -> Result<(Sandbox, Slot), Problem> {
        let connected = self.connected().await?;
        // A build can take minutes, and holds no slot.
        let spec = loop {
            let (spec, is_outdated) = self.spec(plan, updates).await?;
            let is_warm = self.pool.has(&spec);
            if !is_warm && connected.engine.find_image(&spec.image).await?.is_none() {
                *plan.environment.serving.lock().unwrap() = None;
                continue;
            }
            if is_outdated {
                let name = &spec.environment;
                updates.step(format!(
                    "`{name}` did not build, so its last good image serves; see `hotbed env show {name}`"
                ));
            }
            if !is_warm {
                // The helper that makes scratch disks runs in this one.
                connected.images.ensure(&Recipe::base(), updates).await?;
            }
            break spec;
        };
        let slot = ticket.into_slot().await;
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
