//! From an environment to the recipe of its image. That takes a lock, which is resolved here if there is none.

use std::sync::Arc;

use super::builder::{Access, Builder, Parent, Recipe};
use super::image_delivery::ImageDelivery;
use crate::context::{Context, Pending};
use crate::definitions::{ResolvedEnvironment, Secrets};
use crate::model::{Code, Lock, Name, Problem};
use crate::updates::Updates;

pub struct Recipes {
    pub(super) context: Arc<Context>,
    pub(super) secrets: Arc<Secrets>,
    pub(super) builder: Arc<Builder>,
    pub(super) delivery: Arc<dyn ImageDelivery>,
}

impl Recipes {
    /// Pulls the base image and resolves the packages, where that has not been done yet.
    pub fn make<'a>(
        &'a self,
        workspace: &'a Name,
        environment: &'a ResolvedEnvironment,
        updates: &'a Updates,
    ) -> Pending<'a, Arc<Recipe>> {
        Box::pin(async move {
            let system = self.make_without_packages(workspace, environment, updates).await?;
            if environment.definition.packages.is_empty() {
                return Ok(system);
            }
            let access = self.index_access(workspace, environment).await?;
            let lock = match self.known_lock(workspace, environment).await? {
                Some(lock) => lock,
                None => {
                    let lock = self.resolve(workspace, environment, environment.given_lock.clone(), updates).await?;
                    self.context.store.keep_resolution(&access.scope, &environment.resolution_key(), &lock).await?
                }
            };
            Ok(system.with_lock(&lock, &environment.definition.packages, access))
        })
    }

    /// The recipe that `make` would give, to name its image. None if that takes a pull or a resolution.
    pub async fn known(
        &self,
        workspace: &Name,
        environment: &ResolvedEnvironment,
    ) -> Result<Option<Arc<Recipe>>, Problem> {
        let lineage: Vec<_> = environment.lineage().collect();
        let mut recipe = Recipe::base();
        for ancestor in lineage.into_iter().rev() {
            if ancestor.definition.base.is_some() {
                return Ok(None);
            }
            recipe = recipe.with_system_packages(&ancestor.definition.system_packages);
            if !ancestor.definition.packages.is_empty() {
                let Some(lock) = self.known_lock(workspace, ancestor).await? else { return Ok(None) };
                let access = Access { scope: scope(workspace, ancestor), indexes: Vec::new() };
                recipe = recipe.with_lock(&lock, &ancestor.definition.packages, access);
            }
        }
        Ok(Some(recipe))
    }

    /// The lock from the environment's lock file if it still fits, or else the one that an earlier build resolved.
    pub async fn known_lock(
        &self,
        workspace: &Name,
        environment: &ResolvedEnvironment,
    ) -> Result<Option<Lock>, Problem> {
        let Some(owner) = environment.lineage().find(|ancestor| !ancestor.definition.packages.is_empty()) else {
            return Ok(None);
        };
        match owner.fitting_lock() {
            Some(lock) => Ok(Some(lock.clone())),
            None => Ok(self.context.store.resolution(&scope(workspace, owner), &owner.resolution_key()).await?),
        }
    }

    /// Finds a version for every package, keeping to those of `preferred` where it can. Stores nothing.
    pub async fn resolve(
        &self,
        workspace: &Name,
        environment: &ResolvedEnvironment,
        preferred: Option<Lock>,
        updates: &Updates,
    ) -> Result<Lock, Problem> {
        // A source package may need the system packages even to list its dependencies.
        let system = self.make_without_packages(workspace, environment, updates).await?;
        // Keeping to the parent's versions leaves the least to install on top of its image.
        let preferred = match (preferred, &environment.parent) {
            (None, Some(parent)) => self.known_lock(workspace, parent).await?,
            (preferred, _) => preferred,
        };
        let access = self.index_access(workspace, environment).await?;
        self.delivery.deliver_to_builder(&system, updates).await?;
        updates.step(format!("Resolving the packages of `{}`", environment.definition.name));
        let pins = self.builder.resolve(system.reference(), &environment.packages, preferred.as_ref(), &access).await?;
        let mut lock = Lock { digest: environment.digest.clone(), pins };
        lock.keep_hashes_of(&environment.packages);
        Ok(lock)
    }

    /// The recipe up to and including the environment's system packages, without its own Python packages.
    async fn make_without_packages(
        &self,
        workspace: &Name,
        environment: &ResolvedEnvironment,
        updates: &Updates,
    ) -> Result<Arc<Recipe>, Problem> {
        let start = match (&environment.parent, &environment.definition.base) {
            (Some(parent), _) => self.make(workspace, parent, updates).await?,
            (None, Some(base)) => {
                Recipe::base_on(Parent::Foreign { id: self.delivery.pin_foreign(base, updates).await? })
            }
            (None, None) => Recipe::base(),
        };
        Ok(start.with_system_packages(&environment.definition.system_packages))
    }

    pub async fn index_access(&self, workspace: &Name, environment: &ResolvedEnvironment) -> Result<Access, Problem> {
        let as_build_failure = |problem| Problem { code: Code::BuildFailed, ..problem };
        let mut indexes = Vec::new();
        for index in &environment.indexes {
            let password = match &index.password_secret {
                Some(name) => Some(self.secrets.text(workspace, name).await.map_err(as_build_failure)?),
                None => None,
            };
            indexes.push((index.clone(), password));
        }
        Ok(Access { scope: scope(workspace, environment), indexes })
    }
}

/// Who may share an image or a lock. What was fetched with a workspace's credentials belongs to that workspace alone.
fn scope(workspace: &Name, environment: &ResolvedEnvironment) -> String {
    let uses_credentials = environment.indexes.iter().any(|index| index.password_secret.is_some());
    if uses_credentials { workspace.to_string() } else { String::new() }
}
