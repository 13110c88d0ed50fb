//! The `hotbed env` commands: describing environments, building and locking them, and pruning their images.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::auth::{Actor, Admin, Operator};
use crate::context::Context;
use crate::definitions::change_set::{self, ChangeSet};
use crate::definitions::{Catalog, Catalogs, ResolvedEnvironment, View};
use crate::images::{Images, Rebuilt, Recipe};
use crate::model::{
    Build, Code, Definition, Document, EnvironmentInfo, LockRequest, Locked, Mistakes, Name, Page, Paging, Problem,
    Pruned, Role,
};
use crate::sandboxes::Sandboxes;
use crate::updates::Updates;

pub struct Environments {
    pub(crate) context: Arc<Context>,
    pub(crate) catalogs: Arc<Catalogs>,
    pub(crate) images: Arc<Images>,
    pub(crate) sandboxes: Arc<Sandboxes>,
}

impl Environments {
    /// `default` comes first.
    pub async fn list(&self, actor: &Actor, paging: &Paging) -> Result<Page<EnvironmentInfo>, Problem> {
        let catalog = self.catalogs.get(&actor.workspace).await?;
        let sort_key = |name: &Name| if name.is_default() { "!".to_owned() } else { name.to_string() };
        let view = View::new(&catalog, actor)?;
        let page = paging.cut(view.environments(), |environment| sort_key(&environment.definition.name))?;
        let mut items = Vec::new();
        for environment in page.items {
            items.push(self.describe(actor, environment).await?);
        }
        Ok(Page { items, next: page.next })
    }

    pub async fn show(&self, actor: &Actor, name: &Name) -> Result<EnvironmentInfo, Problem> {
        let catalog = self.catalogs.get(&actor.workspace).await?;
        let mut info = self.describe(actor, View::new(&catalog, actor)?.environment(name)?).await?;
        if let Some(image) = &info.image {
            info.image_bytes = self.images.builder.size_of(image).await;
        }
        Ok(info)
    }

    async fn describe(
        &self,
        actor: &Actor,
        environment: &Arc<ResolvedEnvironment>,
    ) -> Result<EnvironmentInfo, Problem> {
        let workspace = &actor.workspace;
        // An agent is not shown paths, build logs or the names of other environments.
        let is_admin = actor.role >= Role::Admin;
        let definition = environment.definition.clone();
        let lock = self.images.recipes.known_lock(workspace, environment).await?;
        let pins = lock.map(|lock| lock.pins).unwrap_or_default();
        Ok(EnvironmentInfo {
            image: self.images.name_of(workspace, environment).await?,
            image_bytes: None,
            warm_sandboxes: self.sandboxes.count_warm(|warm| {
                warm.workspace.as_ref() == Some(workspace) && warm.spec.environment == definition.name
            }),
            build_error: self.images.build_error(environment).filter(|_| is_admin),
            limits: environment.limits(self.context.config.ceiling()).usual,
            packages: environment.packages.clone(),
            locked: pins.iter().map(|pin| pin.without_hashes().to_owned()).collect(),
            system_packages: environment.lineage().flat_map(|found| found.definition.system_packages.clone()).collect(),
            preload: environment.preload.clone(),
            source: environment.source.clone().filter(|_| is_admin),
            name: definition.name,
            description: definition.description,
            instructions: definition.instructions,
            extends: definition.extends.filter(|_| is_admin),
            network: definition.network,
            install: definition.install,
            secrets: definition.secrets,
            modules: definition.modules,
        })
    }

    /// Tries again after a failed build, and pulls again what `image` or `base` names.
    pub async fn build(&self, admin: &Admin, name: &Name, updates: &Updates) -> Result<Build, Problem> {
        let workspace = &admin.workspace;
        let catalog = self.catalogs.get(workspace).await?;
        let Rebuilt { serving, is_new, has_foreign_moved } =
            self.images.rebuild(workspace, catalog.environment(name)?, updates).await?;
        if has_foreign_moved {
            self.sandboxes.destroy_warm(|_, spec| spec.image == serving.image);
        }
        let has_changed = is_new || has_foreign_moved;
        if has_changed {
            self.context.store.add_to_audit(admin.audit("build environment", name)).await?;
            self.context.store.note_change(workspace).await?;
        }
        match serving.failure {
            Some(failure) => Err(failure),
            None => Ok(Build { name: name.clone(), image: serving.image, cached: !has_changed }),
        }
    }

    /// Stores nothing. The caller writes the locks beside its files, and `apply` takes them from there.
    pub async fn lock(
        &self,
        admin: &Admin,
        mut request: LockRequest,
        updates: &Updates,
    ) -> Result<Vec<Locked>, Problem> {
        let recipes = &self.images.recipes;
        let mut catalogs = self.preview(admin, request.documents.clone()).await?;
        let mut by_depth = BTreeMap::<usize, Vec<_>>::new();
        for (position, document) in request.documents.iter().enumerate() {
            if let Definition::Environment(environment) = &document.definition
                && !environment.packages.is_empty()
                && request.only.as_ref().is_none_or(|only| *only == environment.name)
            {
                let workspace = environment.workspace.clone().unwrap_or_else(|| admin.workspace.clone());
                let depth = catalogs[&workspace].environment(&environment.name)?.lineage().count();
                by_depth.entry(depth).or_default().push((position, workspace, environment.name.clone()));
            }
        }
        // Parents come first, so that each child keeps to the versions that its parent has just been given.
        let mut locked = Vec::new();
        for of_one_depth in by_depth.into_values() {
            for (position, workspace, name) in of_one_depth {
                let environment = catalogs[&workspace].environment(&name)?;
                let lock = match recipes.known_lock(&workspace, environment).await? {
                    Some(known) if !request.upgrade => known,
                    _ => {
                        let preferred = environment.given_lock.clone().filter(|_| !request.upgrade);
                        recipes.resolve(&workspace, environment, preferred, updates).await?
                    }
                };
                request.documents[position].lock = Some(lock.clone());
                locked.push(Locked { name, document: position, lock });
            }
            catalogs = self.preview(admin, request.documents.clone()).await?;
        }
        Ok(locked)
    }

    /// The catalogs that `apply` would make of these documents.
    async fn preview(&self, admin: &Admin, documents: Vec<Document>) -> Result<BTreeMap<Name, Catalog>, Problem> {
        let mut catalogs = BTreeMap::new();
        let mut mistakes = Mistakes::default();
        for (workspace, written) in change_set::sort_by_workspace(admin, documents)? {
            let old = self.catalogs.get(&workspace).await?;
            let change_set =
                ChangeSet::new(admin, old, written, Vec::new(), self.context.config.ceiling(), &mut mistakes);
            catalogs.insert(workspace, change_set.new);
        }
        mistakes.into_result().map(|()| catalogs)
    }

    /// Removes the images that no environment needs. This takes the operator, since workspaces share images.
    pub async fn prune_images(&self, operator: &Operator) -> Result<Pruned, Problem> {
        let store = &self.context.store;
        if self.images.builder.is_building() {
            return Err(Problem::new(Code::Conflict, "an image is being built", "Prune when the build has ended."));
        }
        let mut needed = BTreeSet::from([Recipe::base().reference().to_owned()]);
        for workspace in store.workspaces().await? {
            let catalog = self.catalogs.get(&workspace).await?;
            let of_handlers = catalog.all_handlers().filter_map(|handler| catalog.environment_of(handler).ok());
            for environment in catalog.environments().chain(of_handlers).collect::<Vec<_>>() {
                needed.extend(store.last_good_image(&workspace, &environment.definition.name).await?);
                let recipe = self.images.recipes.known(&workspace, environment).await?;
                needed.extend(recipe.map(|recipe| recipe.reference().to_owned()));
            }
        }
        self.sandboxes.destroy_warm(|_, spec| !needed.contains(&spec.image));
        let removed = self.images.builder.prune(&needed).await?;
        if !removed.is_empty() {
            store.add_to_audit(operator.audit_for_all("prune images", removed.join(", "))).await?;
        }
        Ok(Pruned { removed })
    }
}
