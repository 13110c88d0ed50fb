//! From an environment to the image that its runs get: recipe, lock, key, build.

use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::resolved::{Resolved, Serving};
use super::{Admin, Service};
use crate::image::{Access, Parent, Recipe};
use crate::model::{Build, Code, Lock, Name, Problem};
use crate::updates::Updates;

impl Service {
    /// Tries again after a failure, and pulls again what `image` or `base` names.
    pub async fn build(&self, admin: &Admin, name: &Name, updates: &Updates) -> Result<Build, Problem> {
        let workspace = &admin.workspace;
        let catalog = self.catalog(workspace).await?;
        let environment = catalog.environment(name)?;
        let _alone = environment.preparing.lock().await;
        let has_moved = match environment.foreign_image() {
            Some(reference) => self.refresh_foreign(reference, updates).await?,
            None => false,
        };
        if has_moved {
            self.pool.retain(|spec| spec.workspace != *workspace || spec.environment != *name);
        }
        let (Serving { image, failure }, built) = self.prepare(workspace, environment, updates).await?;
        if built || has_moved {
            self.store.add_to_audit(admin.audit("build environment", name)).await?;
            self.store.note_change(workspace).await?;
        }
        failure.map_or(Ok(Build { name: name.clone(), image, cached: !built && !has_moved }), Err)
    }

    pub(super) fn is_building(&self) -> bool {
        self.connected.get().is_some_and(|connected| connected.images.is_building())
    }

    /// What is known to serve, or else what is found or built now.
    pub(super) async fn serving(
        &self,
        workspace: &Name,
        environment: &Resolved,
        updates: &Updates,
    ) -> Result<Serving, Problem> {
        let known = || environment.serving.lock().unwrap().clone();
        if let Some(serving) = known() {
            return Ok(serving);
        }
        let _alone = match environment.preparing.try_lock() {
            Ok(alone) => alone,
            Err(_) => {
                // Others may be only looking the image up, which is not worth a word.
                if self.is_building() {
                    updates.step(format!("Waiting for the image of `{}`", environment.definition.name));
                }
                environment.preparing.lock().await
            }
        };
        match known() {
            Some(serving) => Ok(serving),
            None => Ok(self.prepare(workspace, environment, updates).await?.0),
        }
    }

    /// Also says whether it built or pulled anything.
    async fn prepare(
        &self,
        workspace: &Name,
        environment: &Resolved,
        updates: &Updates,
    ) -> Result<(Serving, bool), Problem> {
        let name = &environment.definition.name;
        let made = async {
            if let Some(reference) = &environment.definition.image {
                return self.supply_foreign(reference, updates).await;
            }
            let recipe =
                self.recipe(workspace, environment, Some(updates)).await?.expect("all that is missing is made");
            self.supply(&recipe, updates).await
        };
        let made = made.await;
        let failure = made.as_ref().err().filter(|problem: &&Problem| problem.code == Code::BuildFailed);
        *environment.build_error.lock().unwrap() = failure.map(|problem| problem.message.clone());
        let (serving, built) = match made {
            Ok((image, built)) => {
                self.store.keep_good_image(workspace, name, &image).await?;
                (Serving { image, failure: None }, built)
            }
            Err(problem @ Problem { code: Code::BuildFailed, .. }) => {
                let failure = Problem { message: format!("`{name}`: {}", problem.message), ..problem };
                match self.store.last_good_image(workspace, name).await? {
                    Some(image) if self.has_image(&image).await? => (Serving { image, failure: Some(failure) }, false),
                    _ => return Err(failure),
                }
            }
            Err(problem) => return Err(problem),
        };
        *environment.serving.lock().unwrap() = Some(serving.clone());
        Ok((serving, built))
    }

    /// With updates, it pulls and resolves what is missing. Without, it gives None where anything is.
    pub(super) fn recipe<'a>(
        &'a self,
        workspace: &'a Name,
        environment: &'a Resolved,
        updates: Option<&'a Updates>,
    ) -> BoxFuture<'a, Result<Option<Arc<Recipe>>, Problem>> {
        Box::pin(async move {
            let Some(system) = self.system_recipe(workspace, environment, updates).await? else { return Ok(None) };
            if environment.definition.packages.is_empty() {
                return Ok(Some(system));
            }
            let access = match updates {
                Some(_) => self.access(workspace, environment).await?,
                None => Access { scope: scope(workspace, environment), indexes: Vec::new() },
            };
            let lock = match (self.known_lock(workspace, environment).await?, updates) {
                (Some(lock), _) => lock,
                (None, None) => return Ok(None),
                (None, Some(updates)) => {
                    let lock = self.resolve(workspace, environment, environment.given_lock.clone(), updates).await?;
                    self.store.keep_resolution(&access.scope, &environment.resolution_key(), &lock).await?
                }
            };
            Ok(Some(system.with_lock(&lock, access)))
        })
    }

    /// All but its own Python packages.
    async fn system_recipe(
        &self,
        workspace: &Name,
        environment: &Resolved,
        updates: Option<&Updates>,
    ) -> Result<Option<Arc<Recipe>>, Problem> {
        let start = match (&environment.parent, &environment.definition.base, updates) {
            (Some(parent), ..) => self.recipe(workspace, parent, updates).await?,
            (None, None, _) => Some(Recipe::base()),
            (None, Some(_), None) => None,
            (None, Some(base), Some(updates)) => {
                Some(Recipe::base_on(Parent::Foreign { id: self.identify_base(base, updates).await? }))
            }
        };
        Ok(start.map(|start| start.with_system_packages(&environment.definition.system_packages)))
    }

    /// The lock file's, or else what an earlier build resolved.
    pub(super) async fn known_lock(&self, workspace: &Name, environment: &Resolved) -> Result<Option<Lock>, Problem> {
        let Some(owner) = environment.lineage().find(|found| !found.definition.packages.is_empty()) else {
            return Ok(None);
        };
        match owner.fitting_lock() {
            Some(lock) => Ok(Some(lock.clone())),
            None => Ok(self.store.resolution(&scope(workspace, owner), &owner.resolution_key()).await?),
        }
    }

    pub(super) async fn resolve(
        &self,
        workspace: &Name,
        environment: &Resolved,
        preferred: Option<Lock>,
        updates: &Updates,
    ) -> Result<Lock, Problem> {
        // In the image that has its system packages, which a source package may need even to name its own needs.
        let system =
            self.system_recipe(workspace, environment, Some(updates)).await?.expect("all that is missing is made");
        // Keeping to the parent's versions leaves the least to install on top of its image.
        let preferred = match (preferred, &environment.parent) {
            (None, Some(parent)) => self.known_lock(workspace, parent).await?,
            (preferred, _) => preferred,
        };
        let (images, access) = (&self.connected().await?.images, self.access(workspace, environment).await?);
        self.supply_to_engine(&system, updates).await?;
        updates.step(format!("Resolving the packages of `{}`", environment.definition.name));
        let pins = images.resolve(system.reference(), &environment.packages, preferred.as_ref(), &access).await?;
        let mut lock = Lock { digest: environment.digest.clone(), pins };
        lock.keep_hashes_of(&environment.packages);
        Ok(lock)
    }

    async fn access(&self, workspace: &Name, environment: &Resolved) -> Result<Access, Problem> {
        let mut indexes = Vec::new();
        for index in &environment.indexes {
            let password = match &index.password_secret {
                Some(name) => Some(
                    self.secret_text(workspace, name)
                        .await
                        .map_err(|problem| Problem { code: Code::BuildFailed, ..problem })?,
                ),
                None => None,
            };
            indexes.push((index.clone(), password));
        }
        Ok(Access { scope: scope(workspace, environment), indexes })
    }
}

/// What was fetched with a workspace's credentials is that workspace's alone.
fn scope(workspace: &Name, environment: &Resolved) -> String {
    let uses_credentials = environment.indexes.iter().any(|index| index.password_secret.is_some());
    if uses_credentials { workspace.to_string() } else { String::new() }
}
