//! Which image serves each environment, and building it when there is none.

mod builder;
mod engine_delivery;
mod image_delivery;
mod recipes;
mod registry_delivery;

use std::sync::{Arc, Mutex};

pub use builder::{Access, Builder, Delivered, Recipe};
pub use engine_delivery::EngineDelivery;
pub use image_delivery::ImageDelivery;
use recipes::Recipes;
pub use registry_delivery::RegistryDelivery;

use crate::context::{Attached, Context};
use crate::definitions::{Catalog, ResolvedEnvironment, Secrets};
use crate::model::{Code, Name, Problem};
use crate::updates::Updates;

pub struct Images {
    context: Arc<Context>,
    pub builder: Arc<Builder>,
    pub delivery: Arc<dyn ImageDelivery>,
    pub recipes: Recipes,
    states: Attached<ResolvedEnvironment, ImageState>,
}

#[derive(Default)]
struct ImageState {
    /// Locked while the image is looked for or built.
    preparing: tokio::sync::Mutex<()>,
    serving: Mutex<Option<Serving>>,
    /// Why the last build failed, until one succeeds.
    build_error: Mutex<Option<String>>,
}

/// The image that an environment's runs get.
#[derive(Clone)]
pub struct Serving {
    pub image: String,
    /// Set if the latest build failed, so that `image` is the last one that built.
    pub failure: Option<Problem>,
}

/// The result of `hotbed env build`.
pub struct Rebuilt {
    pub serving: Serving,
    /// Whether anything was built or pulled.
    pub is_new: bool,
    /// Whether the environment's `image` or `base` now names another image.
    pub has_foreign_moved: bool,
}

impl Images {
    pub fn new(
        context: &Arc<Context>,
        secrets: &Arc<Secrets>,
        builder: Arc<Builder>,
        delivery: Arc<dyn ImageDelivery>,
    ) -> Arc<Self> {
        let recipes = Recipes {
            context: context.clone(),
            secrets: secrets.clone(),
            builder: builder.clone(),
            delivery: delivery.clone(),
        };
        Arc::new(Self { context: context.clone(), builder, delivery, recipes, states: Attached::default() })
    }

    /// The image that is known to serve. If there is none yet, it is found or built now.
    pub async fn serving(
        &self,
        workspace: &Name,
        environment: &Arc<ResolvedEnvironment>,
        updates: &Updates,
    ) -> Result<Serving, Problem> {
        let state = self.states.of(environment);
        let known = || state.serving.lock().unwrap().clone();
        if let Some(serving) = known() {
            return Ok(serving);
        }
        // Another caller may be only looking the image up, which is too quick to mention.
        if state.preparing.try_lock().is_err() && self.builder.is_building() {
            updates.step(format!("Waiting for the image of `{}`", environment.definition.name));
        }
        let _preparing = state.preparing.lock().await;
        match known() {
            Some(serving) => Ok(serving),
            None => Ok(self.prepare(workspace, environment, &state, updates).await?.serving),
        }
    }

    /// Tries again after a failed build, and pulls again what `image` or `base` names.
    pub async fn rebuild(
        &self,
        workspace: &Name,
        environment: &Arc<ResolvedEnvironment>,
        updates: &Updates,
    ) -> Result<Rebuilt, Problem> {
        let state = self.states.of(environment);
        let _preparing = state.preparing.lock().await;
        let has_foreign_moved = match environment.foreign_image() {
            Some(name) => self.delivery.refresh_foreign(name, updates).await?,
            None => false,
        };
        Ok(Rebuilt { has_foreign_moved, ..self.prepare(workspace, environment, &state, updates).await? })
    }

    /// The address of the index that builds use unless the host names one.
    pub async fn public_index(&self) -> Result<String, Problem> {
        let base = Recipe::base();
        self.delivery.deliver_to_builder(&base, &Updates::default()).await?;
        self.builder.public_index(base.reference()).await
    }

    /// For an image that has turned out to be gone. The next run looks for it again.
    pub fn forget_serving(&self, environment: &Arc<ResolvedEnvironment>) {
        *self.states.of(environment).serving.lock().unwrap() = None;
    }

    /// Makes the next run of each environment whose build failed try the build again.
    pub fn forget_failed_builds(&self, catalog: &Catalog) {
        for environment in catalog.environments() {
            self.states.of(environment).serving.lock().unwrap().take_if(|serving| serving.failure.is_some());
        }
    }

    pub fn build_error(&self, environment: &Arc<ResolvedEnvironment>) -> Option<String> {
        self.states.of(environment).build_error.lock().unwrap().clone()
    }

    /// The image that the environment has or will get, as far as that is known without building anything.
    pub async fn name_of(
        &self,
        workspace: &Name,
        environment: &Arc<ResolvedEnvironment>,
    ) -> Result<Option<String>, Problem> {
        let serving = self.states.of(environment).serving.lock().unwrap().clone();
        Ok(match (serving, &environment.definition.image) {
            (Some(serving), _) => Some(serving.image),
            (None, Some(foreign)) => Some(foreign.to_string()),
            (None, None) => match self.recipes.known(workspace, environment).await? {
                Some(recipe) => Some(self.delivery.name_of(&recipe).await?),
                None => self.context.store.last_good_image(workspace, &environment.definition.name).await?,
            },
        })
    }

    /// The caller holds `state.preparing`. If the build fails, the last good image serves.
    async fn prepare(
        &self,
        workspace: &Name,
        environment: &ResolvedEnvironment,
        state: &ImageState,
        updates: &Updates,
    ) -> Result<Rebuilt, Problem> {
        let store = &self.context.store;
        let name = &environment.definition.name;
        let delivered = self.deliver(workspace, environment, updates).await;
        let failure = delivered.as_ref().err().filter(|problem| problem.code == Code::BuildFailed);
        *state.build_error.lock().unwrap() = failure.map(|problem| problem.message.clone());

        let is_new = delivered.as_ref().is_ok_and(|delivered| delivered.is_new);
        let serving = match delivered {
            Ok(Delivered { image, .. }) => {
                store.keep_good_image(workspace, name, &image).await?;
                Serving { image, failure: None }
            }
            Err(problem @ Problem { code: Code::BuildFailed, .. }) => {
                let failure = Problem { message: format!("`{name}`: {}", problem.message), ..problem };
                match store.last_good_image(workspace, name).await? {
                    Some(image) if self.delivery.has(&image).await? => Serving { image, failure: Some(failure) },
                    _ => return Err(failure),
                }
            }
            Err(problem) => return Err(problem),
        };
        *state.serving.lock().unwrap() = Some(serving.clone());
        Ok(Rebuilt { serving, is_new, has_foreign_moved: false })
    }

    async fn deliver(
        &self,
        workspace: &Name,
        environment: &ResolvedEnvironment,
        updates: &Updates,
    ) -> Result<Delivered, Problem> {
        match &environment.definition.image {
            Some(name) => self.delivery.deliver_foreign(name, updates).await,
            None => self.delivery.deliver(&self.recipes.make(workspace, environment, updates).await?, updates).await,
        }
    }
}
