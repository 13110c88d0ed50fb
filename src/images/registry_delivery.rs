//! Delivery to a Kubernetes cluster. The engine only builds and pushes, and the nodes pull each image by its digest.

use std::sync::Arc;

use super::builder::{Builder, Delivered, Parent, Recipe};
use super::image_delivery::ImageDelivery;
use crate::context::{Context, Pending};
use crate::model::Problem;
use crate::updates::Updates;

pub struct RegistryDelivery {
    pub context: Arc<Context>,
    pub builder: Arc<Builder>,
    pub repository: String,
}

fn has_digest(image: &str) -> bool {
    image.contains("@sha256:")
}

impl RegistryDelivery {
    /// The name, with its digest, under which this image was pushed.
    async fn published(&self, name: &str) -> Result<Option<String>, Problem> {
        Ok(self.context.store.published_image(&format!("{} {name}", self.repository)).await?)
    }

    async fn publish(&self, name: &str, image: &str, updates: &Updates) -> Result<String, Problem> {
        let pushed = self.builder.push(image, &self.repository, updates).await?;
        self.context.store.keep_published_image(&format!("{} {name}", self.repository), &pushed).await?;
        Ok(pushed)
    }

    /// If several replicas ask at once, one of them awaits `make` and pushes, and the others wait for it.
    async fn publish_once(
        &self,
        name: &str,
        make: Pending<'_, Delivered>,
        updates: &Updates,
    ) -> Result<Delivered, Problem> {
        let Context { store, stopping, .. } = &*self.context;
        if let Some(image) = self.published(name).await? {
            return Ok(Delivered { image, is_new: false });
        }
        let lease_name = format!("image/{name}");
        if store.holder_elsewhere(&lease_name).await?.is_some() {
            updates.step("Waiting for another replica's build");
        }
        let lease = stopping.run_until_cancelled(store.lock(&lease_name)).await;
        let _lease = lease.ok_or_else(Problem::cut_off_while_waiting)??;
        if let Some(image) = self.published(name).await? {
            return Ok(Delivered { image, is_new: false });
        }
        let made = make.await?;
        Ok(Delivered { image: self.publish(name, &made.image, updates).await?, ..made })
    }

    async fn build(&self, recipe: &Arc<Recipe>, updates: &Updates) -> Result<Delivered, Problem> {
        match &recipe.parent {
            Parent::Built(parent) => self.deliver_to_builder(parent, updates).await?,
            Parent::Foreign { id } => drop(self.builder.ensure_foreign(id, updates).await?),
            Parent::Debian => {}
        }
        let is_new = self.builder.ensure(recipe, updates).await?;
        Ok(Delivered { image: recipe.reference().to_owned(), is_new })
    }
}

impl ImageDelivery for RegistryDelivery {
    fn deliver<'a>(&'a self, recipe: &'a Arc<Recipe>, updates: &'a Updates) -> Pending<'a, Delivered> {
        Box::pin(self.publish_once(recipe.reference(), Box::pin(self.build(recipe, updates)), updates))
    }

    /// A name with a digest is used as it is. For a tag, the cluster gets a copy of the image that it names now.
    fn deliver_foreign<'a>(&'a self, name: &'a str, updates: &'a Updates) -> Pending<'a, Delivered> {
        Box::pin(async {
            if has_digest(name) {
                return Ok(Delivered { image: name.to_owned(), is_new: false });
            }
            self.publish_once(name, Box::pin(self.builder.ensure_foreign(name, updates)), updates).await
        })
    }

    fn deliver_to_builder<'a>(&'a self, recipe: &'a Arc<Recipe>, updates: &'a Updates) -> Pending<'a, ()> {
        Box::pin(async {
            let published = self.deliver(recipe, updates).await?;
            self.builder.fetch(recipe, &published.image, updates).await?;
            self.builder.ensure(recipe, updates).await.map(drop)
        })
    }

    fn pin_foreign<'a>(&'a self, name: &'a str, updates: &'a Updates) -> Pending<'a, String> {
        Box::pin(async { Ok(self.deliver_foreign(name, updates).await?.image) })
    }

    fn refresh_foreign<'a>(&'a self, name: &'a str, updates: &'a Updates) -> Pending<'a, bool> {
        Box::pin(async {
            if has_digest(name) {
                return Ok(false);
            }
            let has_moved_on_engine = self.builder.refresh(name, updates).await?;
            let Some(before) = self.published(name).await? else { return Ok(has_moved_on_engine) };
            let pulled = self.builder.ensure_foreign(name, updates).await?;
            Ok(self.publish(name, &pulled.image, updates).await? != before)
        })
    }

    /// The registry is not asked. A node that cannot pull the image leads to `note_missing`.
    fn has<'a>(&'a self, image: &'a str) -> Pending<'a, bool> {
        Box::pin(async { Ok(has_digest(image)) })
    }

    fn name_of<'a>(&'a self, recipe: &'a Recipe) -> Pending<'a, String> {
        Box::pin(async { Ok(self.published(recipe.reference()).await?.unwrap_or(recipe.reference().to_owned())) })
    }

    fn note_missing<'a>(&'a self, image: &'a str) -> Pending<'a, ()> {
        Box::pin(async { Ok(self.context.store.forget_published_image(image).await?) })
    }

    fn describe_builder(&self) -> Pending<'_, Option<String>> {
        Box::pin(async {
            Ok(Some(format!("{}, pushing to {}", self.builder.describe_engine().await?, self.repository)))
        })
    }
}
