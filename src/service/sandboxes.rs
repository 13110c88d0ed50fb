//! Reaching the engine or the cluster, and getting a sandbox from it.

use std::sync::Arc;

use tokio::sync::{oneshot, watch};

use super::Service;
use super::queue::{Slot, Ticket};
use super::resolved::{Resolved, Serving};
use crate::egress::Rule;
use crate::engine::Engine;
use crate::image::{Images, Recipe};
use crate::model::{Code, ImportPath, Limits, Name, Problem};
use crate::runner::Afterwards;
use crate::sandbox::{Backend, DockerBackend, Fittings, MountedInput, Obstacle, Sandbox, Spec};
use crate::updates::Updates;

const WAITS_BEFORE_A_SPARE: u32 = 4;

pub struct Connected {
    pub engine: Arc<Engine>,
    pub images: Arc<Images>,
}

/// All that decides a sandbox, but for the image, which may have yet to be built.
pub struct Needs {
    pub workspace: Name,
    pub environment: Arc<Resolved>,
    pub network: Rule,
    pub limits: Limits,
    pub fittings: Fittings,
    /// Worth having, and not worth waiting for.
    pub more_preloads: Vec<ImportPath>,
    /// Stored files that are quicker to mount than to copy.
    pub large_inputs: Vec<MountedInput>,
}

impl Service {
    pub(super) async fn connected(&self) -> Result<&Connected, Problem> {
        let connect = async || {
            let engine = Arc::new(Engine::connect(&self.id).await?);
            engine.remove_own().await?;
            Ok(Connected { images: Images::new(engine.clone(), self.stopping.clone()), engine })
        };
        self.connected.get_or_try_init(connect).await
    }

    pub(super) async fn backend(&self) -> Result<&dyn Backend, Problem> {
        let connect = async || {
            let backend: Result<Box<dyn Backend>, Problem> = match &self.config.kubernetes {
                None => {
                    let engine = self.connected().await?.engine.clone();
                    self.headroom.note_engine(&engine);
                    Ok(Box::new(DockerBackend::new(engine, self.config.scratch, Recipe::base().reference().to_owned())))
                }
                #[cfg(feature = "kubernetes")]
                Some(settings) => {
                    let ids = [&*self.id, self.store_id(), self.store.replica()];
                    Ok(Box::new(
                        crate::sandbox::KubernetesBackend::connect(settings, ids, self.stopping.clone()).await?,
                    ))
                }
                #[cfg(not(feature = "kubernetes"))]
                Some(_) => Err(crate::store::StoreError::NotBuiltIn("kubernetes").into()),
            };
            backend
        };
        self.backend.get_or_try_init(connect).await.map(Box::as_ref)
    }

    /// Also says whether its image is only the last good one. Builds the image if none is known.
    pub(super) async fn spec(&self, needs: &Needs, updates: &Updates) -> Result<(Spec, bool), Problem> {
        let Needs { workspace, environment, network, limits, fittings, .. } = needs;
        let Serving { image, failure } = self.serving(workspace, environment, updates).await?;
        let (definition, preload) = (&environment.definition, environment.preload.clone());
        let mut spec = Spec::new(workspace.clone(), definition, image, preload, network.clone(), *limits);
        spec.fittings = *fittings;
        Ok((spec, failure.is_some()))
    }

    pub(super) fn give_back(self: &Arc<Self>, afterwards: Afterwards, environment: &Resolved) {
        match afterwards {
            _ if environment.definition.reuse == Some(false) => {}
            Afterwards::Reusable(sandbox) => self.pool.put_after_run(*sandbox),
            Afterwards::WornOut(spec) => self.start_ahead(*spec),
            Afterwards::Destroyed => {}
        }
    }

    /// A warm sandbox if there is one. Otherwise a new one, after its image has been built if need be.
    pub(super) async fn lease(
        self: &Arc<Self>,
        needs: &Needs,
        ticket: Ticket,
        updates: &Updates,
    ) -> Result<(Sandbox, Slot), Problem> {
        // A build can take minutes, and holds no slot.
        let spec = self.spec_with_image(needs, updates).await?;
        let slot = ticket.into_slot().await;
        let sandbox = match self.best_sandbox(spec, needs, updates).await {
            Err(Problem { code: Code::NotFound, .. }) => {
                *needs.environment.serving.lock().unwrap() = None;
                self.best_sandbox(self.spec_with_image(needs, updates).await?, needs, updates).await
            }
            started => started,
        };
        Ok((sandbox?, slot))
    }

    async fn spec_with_image(&self, needs: &Needs, updates: &Updates) -> Result<Spec, Problem> {
        loop {
            let (spec, is_outdated) = self.spec(needs, updates).await?;
            let is_warm = self.pool.has(&spec) || self.pool.has(&spec.preloading(&needs.more_preloads));
            if !is_warm && !self.has_image(&spec.image).await? {
                *needs.environment.serving.lock().unwrap() = None;
                continue;
            }
            if is_outdated {
                let name = &spec.environment;
                updates.step(format!(
                    "`{name}` did not build, so its last good image serves; see `hotbed env show {name}`"
                ));
            }
            if !is_warm && self.config.kubernetes.is_none() {
                // The helper that makes scratch disks runs in this one.
                self.supply(&Recipe::base(), updates).await?;
            }
            return Ok(spec);
        }
    }

    async fn best_sandbox(self: &Arc<Self>, spec: Spec, needs: &Needs, updates: &Updates) -> Result<Sandbox, Problem> {
        let backend = self.backend().await?;
        if !needs.large_inputs.is_empty() && backend.may_mount() {
            match self.warm_or_new(spec.mounting(&needs.large_inputs), updates).await {
                Err(_) if !backend.may_mount() => {}
                mounted => return mounted,
            }
        }
        if let Some(sandbox) = self.pool.take(&spec.preloading(&needs.more_preloads)).await {
            // Where jobs keep waiting for a wipe, a second sandbox can be wiped while this one works.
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
            None => self.start_sandbox(spec, updates).await,
        }
    }

    pub(super) fn start_ahead(self: &Arc<Self>, spec: Spec) {
        if self.pool.may_start_ahead(&spec) && self.headroom.has_room() {
            drop(self.begin_sandbox(spec, Obstacle::default()));
        }
    }

    pub(super) async fn start_sandbox(self: &Arc<Self>, spec: Spec, updates: &Updates) -> Result<Sandbox, Problem> {
        let vanished = |_| Problem::new(Code::SandboxFailed, "a sandbox's start was abandoned", "Try again.");
        let (obstacle, mut news) = watch::channel(String::new());
        let started = self.begin_sandbox(spec, obstacle);
        while news.changed().await.is_ok() {
            updates.step(format!("Waiting for room: {}", *news.borrow_and_update()));
        }
        started.await.map_err(vanished)?
    }

    /// In a task of its own: a start that is dropped halfway would leave a container that nothing removes.
    /// A sandbox that nobody takes goes to the pool.
    fn begin_sandbox(self: &Arc<Self>, spec: Spec, obstacle: Obstacle) -> oneshot::Receiver<Result<Sandbox, Problem>> {
        let ((sender, receiver), service) = (oneshot::channel(), self.clone());
        self.spawn(async move {
            let started = async {
                let started = service.backend().await?.start(&spec, &obstacle).await;
                if matches!(started, Err(Problem { code: Code::NotFound, .. })) {
                    service.store.forget_published_image(&spec.image).await?;
                }
                started
            };
            if let Err(Ok(unwanted)) = sender.send(started.await) {
                service.pool.put(unwanted);
            }
        });
        receiver
    }
}
