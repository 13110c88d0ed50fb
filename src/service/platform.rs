//! Where sandboxes run, and how images get there. This is the only place that asks whether Kubernetes is configured.

use std::sync::Arc;

use crate::config::Kubernetes;
use crate::context::Context;
use crate::engine::LazyEngine;
use crate::images::{Builder, EngineDelivery, ImageDelivery, RegistryDelivery};
use crate::sandboxes::{Backend, Connector, DockerBackend, HostCapacity};

pub struct Platform {
    /// Builds the images. Without Kubernetes, it also runs the sandboxes.
    pub engine: Arc<LazyEngine>,
    pub builder: Arc<Builder>,
    pub delivery: Arc<dyn ImageDelivery>,
    pub backend: Connector,
    pub capacity: Arc<HostCapacity>,
}

impl Platform {
    pub fn configured(context: &Arc<Context>) -> Self {
        let engine = LazyEngine::new(&context.service_id);
        let builder = Builder::new(engine.clone(), context.stopping.clone());
        let capacity = HostCapacity::new(context);
        let (backend, delivery): (_, Arc<dyn ImageDelivery>) = match &context.config.kubernetes {
            None => (docker(context, &engine, &capacity), Arc::new(EngineDelivery(builder.clone()))),
            Some(settings) => {
                let repository = settings.repository.to_string();
                let delivery = RegistryDelivery { context: context.clone(), builder: builder.clone(), repository };
                (kubernetes(context, &engine, settings), Arc::new(delivery))
            }
        };
        Self { engine, builder, delivery, backend, capacity }
    }
}

fn docker(context: &Context, engine: &Arc<LazyEngine>, capacity: &Arc<HostCapacity>) -> Connector {
    let scratch = context.config.scratch;
    Connector::new("engine", (engine.clone(), capacity.clone()), move |(engine, capacity)| async move {
        let engine = engine.get().await?;
        capacity.note_engine(engine);
        Ok(Box::new(DockerBackend::new(engine.clone(), scratch)) as Box<dyn Backend>)
    })
}

#[cfg(feature = "kubernetes")]
fn kubernetes(context: &Arc<Context>, builder: &Arc<LazyEngine>, settings: &Kubernetes) -> Connector {
    let inputs = (context.clone(), builder.clone(), settings.clone());
    let connector = Connector::new("cluster", inputs, |(context, builder, settings)| async move {
        // Images that have been pushed go on serving while their builder is down.
        let architecture = builder.get().await.ok().and_then(|engine| engine.architecture.clone());
        let backend = crate::sandboxes::KubernetesBackend::connect(&settings, architecture, &context).await?;
        Ok(Box::new(backend) as Box<dyn Backend>)
    });
    Connector { is_elsewhere: true, ..connector }
}

#[cfg(not(feature = "kubernetes"))]
fn kubernetes(_: &Arc<Context>, _: &Arc<LazyEngine>, _: &Kubernetes) -> Connector {
    Connector::new("cluster", (), |()| async { Err(crate::store::StoreError::NotBuiltIn("kubernetes").into()) })
}
