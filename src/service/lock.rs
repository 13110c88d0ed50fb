//! Making the locks that `env lock` writes.

use std::collections::BTreeMap;

use super::{Admin, Service};
use crate::model::{Definition, LockRequest, Locked, Problem};
use crate::updates::Updates;

impl Service {
    /// Stores nothing: the caller writes the locks beside its files, and `apply` takes them from there.
    pub async fn lock(
        &self,
        admin: &Admin,
        mut request: LockRequest,
        updates: &Updates,
    ) -> Result<Vec<Locked>, Problem> {
        let mut catalogs = self.preview(admin, request.documents.clone()).await?;
        let (mut generations, mut locked) = (BTreeMap::<usize, Vec<_>>::new(), Vec::new());
        for (place, document) in request.documents.iter().enumerate() {
            if let Definition::Environment(environment) = &document.definition
                && !environment.packages.is_empty()
                && request.only.as_ref().is_none_or(|only| *only == environment.name)
            {
                let workspace = environment.workspace.clone().unwrap_or_else(|| admin.workspace.clone());
                let depth = catalogs[&workspace].environment(&environment.name)?.lineage().count();
                generations.entry(depth).or_default().push((place, workspace, environment.name.clone()));
            }
        }
        // Parents first, so that each child keeps to the versions that its parent has just been given.
        for generation in generations.into_values() {
            for (place, workspace, name) in generation {
                let environment = catalogs[&workspace].environment(&name)?;
                let lock = match (request.upgrade, self.known_lock(&workspace, environment).await?) {
                    (false, Some(known)) => known,
                    (upgrade, _) => {
                        let preferred = environment.given_lock.clone().filter(|_| !upgrade);
                        self.resolve(&workspace, environment, preferred, updates).await?
                    }
                };
                request.documents[place].lock = Some(lock.clone());
                locked.push(Locked { name, document: place, lock });
            }
            catalogs = self.preview(admin, request.documents.clone()).await?;
        }
        Ok(locked)
    }
}
