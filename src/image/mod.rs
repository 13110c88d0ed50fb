//! From a recipe to an image on the engine, built once however many ask.

mod build;
mod debian;
mod host;
mod prune;
mod recipe;
mod registry;
mod resolve;
mod top_up;
mod workshop;

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use tokio::sync::broadcast;
use tokio_util::sync::CancellationToken;

use host::HostSettings;
pub use host::{Access, VARIABLES as HOST_VARIABLES};
pub use recipe::{Parent, Recipe};

use crate::engine::{Engine, EngineError};
use crate::model::{Code, Lock, Problem, Requirement};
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

    /// Returns the id of someone else's image, and whether it had to be pulled.
    pub async fn ensure_foreign(&self, reference: &str, updates: &Updates) -> Result<(String, bool), Problem> {
        if let Some(id) = self.id_of(reference).await? {
            return Ok((id, false));
        }
        let failed = |why: String| {
            let hint = "Check its name and tag. For a private registry, `docker login` as the user that runs hotbed.";
            Problem::new(Code::BuildFailed, format!("{reference} was not pulled: {why}"), hint)
        };
        registry::pull(&self.engine, reference, updates).await.map_err(|error| failed(error.to_string()))?;
        Ok((self.id_of(reference).await?.ok_or_else(|| failed("the engine does not list it".to_owned()))?, true))
    }

    /// Pulls again an image that came from a registry, and returns whether its name has moved to another.
    pub async fn refresh(&self, reference: &str, updates: &Updates) -> bool {
        let Ok(Some(old)) = self.engine.find_image(reference).await else { return false };
        // One that was built here must not give way to a stranger's of the same name.
        if old.repo_digests.unwrap_or_default().is_empty() {
            return false;
        }
        if let Err(error) = registry::pull(&self.engine, reference, updates).await {
            updates.step(format!("Keeping the engine's copy, since the pull failed: {error}"));
        }
        self.id_of(reference).await.is_ok_and(|new| new != old.id)
    }

    async fn id_of(&self, reference: &str) -> Result<Option<String>, EngineError> {
        Ok(self.engine.find_image(reference).await?.and_then(|image| image.id))
    }

    /// Returns the image's name in the repository, by its digest.
    pub async fn push(&self, image: &str, repository: &str, updates: &Updates) -> Result<String, Problem> {
        let pushed = self.stopping.run_until_cancelled(registry::push(&self.engine, image, repository, updates));
        pushed.await.ok_or_else(stopped)?.map_err(|error| {
            let hint = "Check `repository` in config.yaml, and `docker login` as the user that runs hotbed.";
            Problem::new(Code::BuildFailed, format!("the image was not pushed to {repository}: {error}"), hint)
        })
    }

    /// Gives the engine an image that another has built. Where that fails, it is built again when it is needed.
    pub async fn fetch(&self, recipe: &Recipe, pinned: &str, updates: &Updates) -> Result<(), Problem> {
        if self.engine.find_image(recipe.reference()).await?.is_none()
            && let Err(error) = registry::pull_as(&self.engine, pinned, recipe.reference(), updates).await
        {
            updates.step(format!("The pull failed: {error}"));
        }
        Ok(())
    }

    pub async fn resolve(
        &self,
        image: &str,
        requirements: &[Requirement],
        preferred: Option<&Lock>,
        access: &Access,
    ) -> Result<Vec<Requirement>, Problem> {
        let host = HostSettings::read(access)?;
        let resolved = resolve::resolve(&self.engine, image, requirements, preferred, &host);
        self.stopping.run_until_cancelled(resolved).await.unwrap_or_else(|| Err(stopped()))
    }

    pub async fn prune(&self, needed: &BTreeSet<String>) -> Result<Vec<String>, EngineError> {
        prune::prune(&self.engine, needed).await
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
            let host = HostSettings::read(&recipe.access)?;
            let from = match &recipe.parent {
                Parent::Debian => debian::ensure(&self.engine, &host, updates).await?,
                Parent::Foreign { id } => id,
                Parent::Built(parent) => {
                    self.ensure(parent, updates).await?;
                    parent.reference()
                }
            };
            updates.step(recipe.describe());
            tracing::info!(image = recipe.reference(), "building");
            match recipe.is_on_top_of_packages() {
                true => top_up::top_up(&self.engine, recipe, from, &host, updates).await?,
                false => build::build(&self.engine, recipe, from, &host, updates).await?,
            }
            Ok(true)
        })
    }
}

fn stopped() -> Problem {
    Problem::new(Code::ServiceUnavailable, "the service stopped during the build", "Try again.")
}
