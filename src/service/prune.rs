//! Removing the images that no environment needs.

use std::collections::BTreeSet;

use super::{Operator, Service};
use crate::image::Recipe;
use crate::model::{Code, Problem, Pruned};

impl Service {
    /// Across all workspaces, since they share images.
    pub async fn prune_images(&self, operator: &Operator) -> Result<Pruned, Problem> {
        let connected = self.connected().await?;
        if connected.images.is_building() {
            return Err(Problem::new(Code::Conflict, "an image is being built", "Prune when the build has ended."));
        }
        let mut needed = BTreeSet::from([Recipe::base().reference().to_owned()]);
        for workspace in self.store.workspaces().await? {
            let catalog = self.catalog(&workspace).await?;
            let of_hooks = catalog.all_listeners().filter_map(|listener| catalog.environment_of(listener).ok());
            let environments: Vec<_> = catalog.environments().chain(of_hooks).collect();
            for environment in environments {
                needed.extend(self.store.last_good_image(&workspace, &environment.definition.name).await?);
                needed.extend(
                    self.recipe(&workspace, environment, None).await?.map(|recipe| recipe.reference().to_owned()),
                );
            }
        }
        self.pool.retain(|spec| needed.contains(&spec.image));
        connected.engine.await_removals().await;
        let removed = connected.images.prune(&needed).await?;
        if !removed.is_empty() {
            self.store.add_to_audit(operator.audit_for_all("prune images", removed.join(", "))).await?;
        }
        Ok(Pruned { removed })
    }
}
