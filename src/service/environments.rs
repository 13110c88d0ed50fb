//! Looking environments up, and building their images.

use std::sync::{Arc, LazyLock};

use super::Service;
use crate::image::Recipe;
use crate::model::{Build, Code, Environment, EnvironmentInfo, Limits, Name, Problem};
use crate::updates::Updates;

/// An environment with all that is needed to run in it.
pub struct Resolved {
    pub definition: Environment,
    pub recipe: Arc<Recipe>,
}

static DEFAULT: LazyLock<Arc<Resolved>> = LazyLock::new(|| {
    let definition: Environment =
        serde_yaml::from_str(include_str!("../../environments/default.yaml")).expect("the embedded default is valid");
    let lock = include_str!("../../environments/default.lock");
    Arc::new(Resolved { recipe: Recipe::environment(Recipe::base(), &definition.system_packages, lock), definition })
});

impl Service {
    pub(super) fn resolve(&self, name: &Name) -> Result<Arc<Resolved>, Problem> {
        if name.is_default() {
            return Ok(DEFAULT.clone());
        }
        Err(Problem::new(Code::NotFound, format!("there is no environment `{name}`"), "See `hotbed env list`."))
    }

    /// A run's caps unless it asks for less, and the most that it may ask for.
    pub(super) fn limits_of(&self, environment: &Environment) -> (Limits, Limits) {
        let ceiling = self.config.ceiling();
        let within = |limits: Limits| limits.with(environment.limits).at_most(ceiling);
        (within(Limits::DEFAULT), within(ceiling))
    }

    pub fn environments(&self) -> Result<Vec<EnvironmentInfo>, Problem> {
        Ok(vec![self.environment(&Name::default())?])
    }

    pub fn environment(&self, name: &Name) -> Result<EnvironmentInfo, Problem> {
        let resolved = self.resolve(name)?;
        let definition = resolved.definition.clone();
        Ok(EnvironmentInfo {
            limits: self.limits_of(&definition).0,
            image: resolved.recipe.reference().to_owned(),
            name: definition.name,
            description: definition.description,
            instructions: definition.instructions,
            packages: definition.packages,
            system_packages: definition.system_packages,
            preload: definition.preload,
        })
    }

    pub async fn build(&self, name: &Name, updates: &Updates) -> Result<Build, Problem> {
        let recipe = &self.resolve(name)?.recipe;
        let built = self.connected().await?.images.ensure(recipe, updates).await?;
        Ok(Build { name: name.clone(), image: recipe.reference().to_owned(), cached: !built })
    }
}
