//! Builds, pulls and pushes images on the Docker engine. An image is built once, however many callers ask for it.

mod build;
mod commit_build;
mod debian;
mod helper_container;
mod host;
mod prune;
mod recipe;
mod registry;
mod resolve;

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use tokio::sync::broadcast;
use tokio_util::sync::CancellationToken;

pub use host::Access;
use host::HostSettings;
pub use recipe::{Parent, Recipe};

use crate::engine::LazyEngine;
use crate::model::{Code, Lock, Problem, Requirement};
use crate::updates::{Update, Updates};

pub struct Builder {
    engine: Arc<LazyEngine>,
    stopping: CancellationToken,
    builds: Mutex<HashMap<String, RunningBuild>>,
}

/// An image that is ready for use.
pub struct Delivered {
    /// Its name or id.
    pub image: String,
    /// Whether this call built or pulled it.
    pub is_new: bool,
}

#[derive(Clone)]
struct RunningBuild {
    built: Shared<BoxFuture<'static, Result<bool, Problem>>>,
    updates: broadcast::Sender<Update>,
}

impl Builder {
    pub fn new(engine: Arc<LazyEngine>, stopping: CancellationToken) -> Arc<Self> {
        Arc::new(Self { engine, stopping, builds: Mutex::default() })
    }

    pub fn is_building(&self) -> bool {
        !self.builds.lock().unwrap().is_empty()
    }

    /// Builds the image if it is missing, and returns whether this call caused a build. The build continues even if the
    /// caller stops waiting.
    pub async fn ensure(self: &Arc<Self>, recipe: &Arc<Recipe>, updates: &Updates) -> Result<bool, Problem> {
        let (mut built, mut news, is_first) = {
            let mut builds = self.builds.lock().unwrap();
            let is_first = !builds.contains_key(recipe.reference());
            let build = builds.entry(recipe.reference().to_owned()).or_insert_with(|| self.launch(recipe));
            (build.built.clone(), build.updates.subscribe(), is_first)
        };
        loop {
            tokio::select! {
                biased;
                Ok(update) = news.recv() => updates.send(update),
                built = &mut built => return Ok(built? && is_first),
            }
        }
    }

    /// Pulls an image that hotbed does not build, unless the engine already has it. The result holds the image's id.
    pub async fn ensure_foreign(&self, reference: &str, updates: &Updates) -> Result<Delivered, Problem> {
        if let Some(id) = self.id_of(reference).await? {
            return Ok(Delivered { image: id, is_new: false });
        }
        let failed = |why: String| {
            let hint = "Check its name and tag. For a private registry, `docker login` as the user that runs hotbed.";
            Problem::new(Code::BuildFailed, format!("{reference} was not pulled: {why}"), hint)
        };
        registry::pull(self.engine.get().await?, reference, updates)
            .await
            .map_err(|error| failed(error.to_string()))?;
        let id = self.id_of(reference).await?.ok_or_else(|| failed("the engine does not list it".to_owned()))?;
        Ok(Delivered { image: id, is_new: true })
    }

    /// Pulls an image again if it came from a registry, and returns whether its name now refers to a different image.
    pub async fn refresh(&self, reference: &str, updates: &Updates) -> Result<bool, Problem> {
        let engine = self.engine.get().await?;
        let Ok(Some(old)) = engine.find_image(reference).await else { return Ok(false) };
        // A locally built image must not be replaced by an unrelated one that has the same name in a registry.
        let Some(by_digest) = old.repo_digests.iter().flatten().next() else { return Ok(false) };
        if engine.gives_every_image_a_digest() && registry::pull(engine, by_digest, &Updates::default()).await.is_err()
        {
            return Ok(false);
        }
        if let Err(error) = registry::pull(engine, reference, updates).await {
            updates.step(format!("Keeping the engine's copy, since the pull failed: {error}"));
        }
        Ok(self.id_of(reference).await.is_ok_and(|new| new != old.id))
    }

    /// None if the engine does not have the image.
    pub async fn id_of(&self, reference: &str) -> Result<Option<String>, Problem> {
        Ok(self.engine.get().await?.find_image(reference).await?.and_then(|image| image.id))
    }

    /// The image's size in bytes. Returns `None` instead of connecting if the engine is not connected yet.
    pub async fn size_of(&self, reference: &str) -> Option<u64> {
        Some(self.engine.if_connected()?.find_image(reference).await.ok()??.size? as u64)
    }

    pub async fn describe_engine(&self) -> Result<String, Problem> {
        Ok(self.engine.get().await?.describe())
    }

    /// Pushes the image, and returns its reference in the form `repository@digest`.
    pub async fn push(&self, image: &str, repository: &str, updates: &Updates) -> Result<String, Problem> {
        let pushed =
            self.stopping.run_until_cancelled(registry::push(self.engine.get().await?, image, repository, updates));
        pushed.await.ok_or_else(stopped)?.map_err(|error| {
            let hint = "Check `repository` in config.yaml, and `docker login` as the user that runs hotbed.";
            Problem::new(Code::BuildFailed, format!("the image was not pushed to {repository}: {error}"), hint)
        })
    }

    /// Pulls an image that another replica has built. If that fails, the image is built again when it is needed.
    pub async fn fetch(&self, recipe: &Recipe, pinned: &str, updates: &Updates) -> Result<(), Problem> {
        if self.id_of(recipe.reference()).await?.is_none()
            && let Err(error) = registry::pull_as(self.engine.get().await?, pinned, recipe.reference(), updates).await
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
        let resolved = resolve::resolve(self.engine.get().await?, image, requirements, preferred, &host);
        self.stopping.run_until_cancelled(resolved).await.unwrap_or_else(|| Err(stopped()))
    }

    pub async fn public_index(&self, image: &str) -> Result<String, Problem> {
        resolve::public_index(self.engine.get().await?, image, &HostSettings::read(&Access::default())?).await
    }

    pub async fn prune(&self, needed: &BTreeSet<String>) -> Result<Vec<String>, Problem> {
        let engine = self.engine.get().await?;
        // An image cannot be removed while a container that uses it is still being removed.
        engine.await_removals().await;
        Ok(prune::prune(engine, needed).await?)
    }

    fn launch(self: &Arc<Self>, recipe: &Arc<Recipe>) -> RunningBuild {
        let (sender, _) = broadcast::channel(1024);
        let builder = self.clone();
        let recipe = recipe.clone();
        let listeners = sender.clone();
        let task = tokio::spawn(async move {
            let (updates, mut news) = Updates::channel();
            let work = async {
                let updates = updates;
                builder.stopping.run_until_cancelled(builder.build_if_missing(&recipe, &updates)).await
            };
            let relay = async {
                while let Some((update, _)) = news.recv().await {
                    let _ = listeners.send(update);
                }
            };
            let (built, ()) = tokio::join!(work, relay);
            builder.builds.lock().unwrap().remove(recipe.reference());
            built
        });
        let built = task.map(move |joined| joined.ok().flatten().unwrap_or_else(|| Err(stopped())));
        RunningBuild { built: built.boxed().shared(), updates: sender }
    }

    fn build_if_missing<'a>(
        self: &'a Arc<Self>,
        recipe: &'a Recipe,
        updates: &'a Updates,
    ) -> BoxFuture<'a, Result<bool, Problem>> {
        Box::pin(async move {
            if self.id_of(recipe.reference()).await?.is_some() {
                return Ok(false);
            }
            let engine = self.engine.get().await?;
            let host = HostSettings::read(&recipe.access)?;
            let from = match &recipe.parent {
                Parent::Debian => debian::ensure(engine, &host, updates).await?,
                Parent::Foreign { id } => id,
                Parent::Built(parent) => {
                    self.ensure(parent, updates).await?;
                    parent.reference()
                }
            };
            updates.step(recipe.describe());
            tracing::info!(image = recipe.reference(), "building");
            match recipe.is_on_top_of_packages() {
                true => commit_build::commit_build(engine, recipe, from, &host, updates).await?,
                false => build::build(engine, recipe, from, &host, updates).await?,
            }
            Ok(true)
        })
    }
}

fn stopped() -> Problem {
    Problem::new(Code::ServiceUnavailable, "the service stopped during the build", "Try again.")
}
