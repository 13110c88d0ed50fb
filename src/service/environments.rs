//! Describing environments.

use super::Service;
use super::resolved::Resolved;
use crate::model::{Environment, EnvironmentInfo, Limits, Name, Problem};

impl Service {
    /// A run's caps unless it asks for less, and the most that it may ask for.
    pub(super) fn limits_of(&self, environment: &Environment) -> (Limits, Limits) {
        let ceiling = self.config.ceiling();
        let within = |limits: Limits| limits.with(environment.limits).at_most(ceiling);
        (within(Limits::DEFAULT), within(ceiling))
    }

    pub async fn environments(&self, workspace: &Name) -> Result<Vec<EnvironmentInfo>, Problem> {
        let mut described = Vec::new();
        for environment in self.catalog(workspace).await?.environments().collect::<Vec<_>>() {
            described.push(self.describe(workspace, environment).await?);
        }
        Ok(described)
    }

    pub async fn environment(&self, workspace: &Name, name: &Name) -> Result<EnvironmentInfo, Problem> {
        self.describe(workspace, self.catalog(workspace).await?.environment(name)?).await
    }

    async fn describe(&self, workspace: &Name, environment: &Resolved) -> Result<EnvironmentInfo, Problem> {
        let definition = environment.definition.clone();
        let serving = environment.serving.lock().unwrap().clone();
        let image = match (&serving, &definition.image) {
            (Some(serving), _) => Some(serving.image.clone()),
            (None, Some(ready)) => Some(ready.to_string()),
            (None, None) => match self.recipe(workspace, environment, None).await? {
                Some(recipe) => Some(recipe.reference().to_owned()),
                None => self.store.last_good_image(workspace, &definition.name).await?,
            },
        };
        let pins = self.known_lock(workspace, environment).await?.map(|lock| lock.pins).unwrap_or_default();
        Ok(EnvironmentInfo {
            image,
            build_error: serving.and_then(|serving| serving.failure).map(|failure| failure.message),
            limits: self.limits_of(&definition).0,
            packages: environment.packages.clone(),
            locked: pins.iter().map(|pin| pin.without_hashes().to_owned()).collect(),
            system_packages: environment.lineage().flat_map(|found| found.definition.system_packages.clone()).collect(),
            preload: environment.preload.clone(),
            source: environment.source.clone(),
            name: definition.name,
            description: definition.description,
            instructions: definition.instructions,
            extends: definition.extends,
            secrets: definition.secrets,
            modules: definition.modules,
        })
    }
}
