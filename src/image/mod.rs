//! From a recipe to an image on the engine, built once however many ask.

mod build;
mod debian;
mod host;
mod recipe;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use tokio::sync::broadcast;
use tokio_util::sync::CancellationToken;

pub use host::{HostSettings, VARIABLES as HOST_VARIABLES};
pub use recipe::{Parent, Recipe};

use crate::engine::Engine;
use crate::model::{Code, Problem};
use crate::updates::{Update, Updates};

pub struct Images {
    engine: Arc<Engine>,
    stopping: CancellationToken,
    builds: Mutex<HashMap<String, Flight>>,
}

/// A build that is under way.
#[derive(Clone)]
struct Flight {
    built: Shared<BoxFuture<'static, Result<bool, Problem>>>,
    updates: broadcast::Sender<Update>,
}

impl Images {
    pub fn new(engine: Arc<Engine>, stopping: CancellationToken) -> Arc<Self> {
        Arc::new(Self { engine, stopping, builds: Mutex::default() })
    }

    pub fn is_building(&self) -> bool {
        !self.builds.lock().unwrap().is_empty()
    }

    /// Returns whether this call caused a build. The build goes on if the caller leaves.
    pub async fn ensure(self: &Arc<Self>, recipe: &Arc<Recipe>, updates: &Updates) -> Result<bool, Problem> {
        let (mut built, mut news, is_first) = {
            let mut builds = self.builds.lock().unwrap();
            let is_first = !builds.contains_key(recipe.reference());
            let flight = builds.entry(recipe.reference().to_owned()).or_insert_with(|| self.launch(recipe));
            (flight.built.clone(), flight.updates.subscribe(), is_first)
        };
        loop {
            tokio::select! {
                biased;
                Ok(update) = news.recv() => updates.send(update),
                built = &mut built => return Ok(built? && is_first),
            }
        }
    }

    fn launch(self: &Arc<Self>, recipe: &Arc<Recipe>) -> Flight {
        let (sender, _) = broadcast::channel(1024);
        let (images, recipe, listeners) = (self.clone(), recipe.clone(), sender.clone());
        let task = tokio::spawn(async move {
            let (updates, mut news) = Updates::channel();
            let work = async {
                let updates = updates;
                images.stopping.run_until_cancelled(images.build_if_missing(&recipe, &updates)).await
            };
            let relay = async {
                while let Some((update, _)) = news.recv().await {
                    let _ = listeners.send(update);
                }
            };
            let (built, ()) = tokio::join!(work, relay);
            images.builds.lock().unwrap().remove(recipe.reference());
            built
        });
        let stopped = || Problem::new(Code::BuildFailed, "the service stopped during the build", "Try again.");
        let built = task.map(move |joined| joined.ok().flatten().unwrap_or_else(|| Err(stopped())));
        Flight { built: built.boxed().shared(), updates: sender }
    }

    fn build_if_missing<'a>(
        self: &'a Arc<Self>,
        recipe: &'a Recipe,
        updates: &'a Updates,
    ) -> BoxFuture<'a, Result<bool, Problem>> {
        Box::pin(async move {
            if self.engine.find_image(recipe.reference()).await?.is_some() {
                return Ok(false);
            }
            let host = HostSettings::read()?;
            let from = match recipe.parent() {
                Parent::Debian => debian::ensure(&self.engine, &host, updates).await?,
                Parent::Built(parent) => {
                    self.ensure(parent, updates).await?;
                    parent.reference()
                }
            };
            build::build(&self.engine, recipe, from, &host, updates).await?;
            Ok(true)
        })
    }
}
