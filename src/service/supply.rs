//! Getting an image to where sandboxes start. For a cluster the engine only builds, and the nodes pull by digest.

use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::Service;
use crate::image::{Parent, Recipe};
use crate::model::Problem;
use crate::updates::Updates;

/// An image as a sandbox names it, and whether this call built or pulled it.
type Supplied = (String, bool);

fn is_pinned(image: &str) -> bool {
    image.contains("@sha256:")
}

impl Service {
    fn repository(&self) -> Option<&str> {
        self.config.kubernetes.as_ref().map(|settings| &*settings.repository)
    }

    /// A registry is taken at its word until a node finds otherwise.
    pub(super) async fn has_image(&self, image: &str) -> Result<bool, Problem> {
        match self.repository() {
            Some(_) => Ok(is_pinned(image)),
            None => Ok(self.connected().await?.engine.find_image(image).await?.is_some()),
        }
    }

    pub(super) async fn published(&self, image: &str) -> Result<Option<String>, Problem> {
        match self.repository() {
            Some(repository) => Ok(self.store.published_image(&format!("{repository} {image}")).await?),
            None => Ok(None),
        }
    }

    pub(super) fn supply<'a>(
        &'a self,
        recipe: &'a Arc<Recipe>,
        updates: &'a Updates,
    ) -> BoxFuture<'a, Result<Supplied, Problem>> {
        Box::pin(async move {
            let (name, images) =
                (recipe.reference(), async || self.connected().await.map(|connected| &connected.images));
            if self.repository().is_none() {
                return Ok((name.to_owned(), images().await?.ensure(recipe, updates).await?));
            }
            let build = async {
                match &recipe.parent {
                    Parent::Built(parent) => self.supply_to_engine(parent, updates).await?,
                    Parent::Foreign { id } => drop(images().await?.ensure_foreign(id, updates).await?),
                    Parent::Debian => {}
                }
                Ok((name.to_owned(), images().await?.ensure(recipe, updates).await?))
            };
            self.publish_once(name, Box::pin(build), updates).await
        })
    }

    /// For building or resolving on top of it.
    pub(super) async fn supply_to_engine(&self, recipe: &Arc<Recipe>, updates: &Updates) -> Result<(), Problem> {
        let ((image, _), images) = (self.supply(recipe, updates).await?, &self.connected().await?.images);
        if is_pinned(&image) {
            images.fetch(recipe, &image, updates).await?;
            images.ensure(recipe, updates).await?;
        }
        Ok(())
    }

    /// Someone else's image. A cluster gets a copy of what a tag names now, and takes a digest as it is.
    pub(super) async fn supply_foreign(&self, name: &str, updates: &Updates) -> Result<Supplied, Problem> {
        let pull = async { self.connected().await?.images.ensure_foreign(name, updates).await };
        match self.repository() {
            None => Ok((name.to_owned(), pull.await?.1)),
            Some(_) if is_pinned(name) => Ok((name.to_owned(), false)),
            Some(_) => self.publish_once(name, Box::pin(pull), updates).await,
        }
    }

    /// A name for it that does not move, and that all replicas agree on.
    pub(super) async fn identify_base(&self, name: &str, updates: &Updates) -> Result<String, Problem> {
        Ok(match self.repository() {
            Some(_) => self.supply_foreign(name, updates).await?.0,
            None => self.connected().await?.images.ensure_foreign(name, updates).await?.0,
        })
    }

    /// Pulls it again, and says whether its name has moved to another image.
    pub(super) async fn refresh_foreign(&self, name: &str, updates: &Updates) -> Result<bool, Problem> {
        if self.repository().is_some() && is_pinned(name) {
            return Ok(false);
        }
        let images = &self.connected().await?.images;
        let has_moved = images.refresh(name, updates).await;
        match self.published(name).await? {
            Some(before) => {
                Ok(self.publish(name, &images.ensure_foreign(name, updates).await?.0, updates).await? != before)
            }
            None => Ok(has_moved),
        }
    }

    /// Of all replicas that ask, one makes it.
    async fn publish_once(
        &self,
        name: &str,
        make: BoxFuture<'_, Result<Supplied, Problem>>,
        updates: &Updates,
    ) -> Result<Supplied, Problem> {
        if let Some(pinned) = self.published(name).await? {
            return Ok((pinned, false));
        }
        let lease = format!("image/{name}");
        if self.store.holder_elsewhere(&lease).await?.is_some() {
            updates.step("Waiting for another replica's build");
        }
        let alone = self.stopping.run_until_cancelled(self.store.lock(&lease)).await;
        let _alone = alone.ok_or_else(Problem::cut_off_while_waiting)??;
        if let Some(pinned) = self.published(name).await? {
            return Ok((pinned, false));
        }
        let (image, is_new) = make.await?;
        Ok((self.publish(name, &image, updates).await?, is_new))
    }

    async fn publish(&self, name: &str, image: &str, updates: &Updates) -> Result<String, Problem> {
        let repository = self.repository().expect("only a cluster's images are published");
        let pinned = self.connected().await?.images.push(image, repository, updates).await?;
        self.store.keep_published_image(&format!("{repository} {name}"), &pinned).await?;
        Ok(pinned)
    }
}
