//! Describing environments.

use super::resolved::Resolved;
use super::{Actor, Service};
use crate::model::{Environment, EnvironmentInfo, Limits, Name, Page, Paging, Problem, Role};

impl Service {
    /// A run's caps unless it asks for less, and the most that it may ask for.
    pub(super) fn limits_of(&self, environment: &Environment) -> (Limits, Limits) {
        let ceiling = self.config.ceiling();
        let within = |limits: Limits| limits.with(environment.limits).at_most(ceiling);
        (within(Limits::DEFAULT), within(ceiling))
    }

    /// `default` first.
    pub async fn environments(&self, actor: &Actor, paging: &Paging) -> Result<Page<EnvironmentInfo>, Problem> {
        let catalog = self.catalog(&actor.workspace).await?;
        let key = |name: &Name| if name.is_default() { "!".to_owned() } else { name.to_string() };
        let page = paging.cut(catalog.view(actor)?.environments(), |environment| key(&environment.definition.name))?;
        let mut items = Vec::new();
        for environment in page.items {
            items.push(self.describe(actor, environment).await?);
        }
        Ok(Page { items, next: page.next })
    }

    pub async fn environment(&self, actor: &Actor, name: &Name) -> Result<EnvironmentInfo, Problem> {
        let catalog = self.catalog(&actor.workspace).await?;
        let mut info = self.describe(actor, catalog.view(actor)?.environment(name)?).await?;
        if let (Some(connected), Some(image)) = (self.connected.get(), &info.image) {
            let found = connected.engine.find_image(image).await.ok().flatten();
            info.image_bytes = found.and_then(|image| image.size).map(|size| size as u64);
        }
        Ok(info)
    }

    async fn describe(&self, actor: &Actor, environment: &Resolved) -> Result<EnvironmentInfo, Problem> {
        // Paths, build logs and other environments' names are not for an agent.
        let (workspace, is_admin) = (&actor.workspace, actor.role >= Role::Admin);
        let definition = environment.definition.clone();
        let serving = environment.serving.lock().unwrap().clone();
        let image = match (&serving, &definition.image) {
            (Some(serving), _) => Some(serving.image.clone()),
            (None, Some(ready)) => Some(ready.to_string()),
            (None, None) => match self.recipe(workspace, environment, None).await? {
                Some(recipe) => self.published(recipe.reference()).await?.or(Some(recipe.reference().to_owned())),
                None => self.store.last_good_image(workspace, &definition.name).await?,
            },
        };
        let pins = self.known_lock(workspace, environment).await?.map(|lock| lock.pins).unwrap_or_default();
        Ok(EnvironmentInfo {
            image,
            image_bytes: None,
            warm_sandboxes: self.pool.count(|spec| spec.workspace == *workspace && spec.environment == definition.name),
            build_error: environment.build_error.lock().unwrap().clone().filter(|_| is_admin),
            limits: self.limits_of(&definition).0,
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
            secrets: definition.secrets,
            modules: definition.modules,
        })
    }
}
