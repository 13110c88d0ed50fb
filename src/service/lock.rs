//! Making the locks that `env lock` writes.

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
        let (mut places, mut locked) = (Vec::new(), Vec::<Locked>::new());
        for (place, document) in request.documents.iter().enumerate() {
            if let Definition::Environment(environment) = &document.definition
                && !environment.packages.is_empty()
                && request.only.as_ref().is_none_or(|only| *only == environment.name)
            {
                places.push((
                    place,
                    environment.workspace.clone().unwrap_or_else(|| admin.workspace.clone()),
                    environment.name.clone(),
                ));
            }
        }
        // Parents first, so that each child keeps to the versions that its parent has just been given.
        let mut catalogs = self.preview(admin, request.documents.clone()).await?;
        places.sort_by_key(|(_, workspace, name)| {
            catalogs[workspace].environment(name).map_or(0, |found| found.lineage().count())
        });
        for (place, own_workspace, name) in places {
            let environment = catalogs[&own_workspace].environment(&name)?;
            let lock = match (request.upgrade, self.known_lock(&own_workspace, environment).await?) {
                (false, Some(known)) => known,
                (upgrade, _) => {
                    let preferred = environment.given_lock.clone().filter(|_| !upgrade);
                    self.resolve(&own_workspace, environment, preferred, updates).await?
                }
            };
            request.documents[place].lock = Some(lock.clone());
            catalogs = self.preview(admin, request.documents.clone()).await?;
            locked.push(Locked { name, document: place, lock });
        }
        Ok(locked)
    }
}
