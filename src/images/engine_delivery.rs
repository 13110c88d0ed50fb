//! Delivery on one machine, where the engine that builds an image also runs it.

use std::sync::Arc;

use super::builder::{Builder, Delivered, Recipe};
use super::image_delivery::ImageDelivery;
use crate::context::Pending;
use crate::updates::Updates;

pub struct EngineDelivery(pub Arc<Builder>);

impl ImageDelivery for EngineDelivery {
    fn deliver<'a>(&'a self, recipe: &'a Arc<Recipe>, updates: &'a Updates) -> Pending<'a, Delivered> {
        Box::pin(async {
            let is_new = self.0.ensure(recipe, updates).await?;
            Ok(Delivered { image: recipe.reference().to_owned(), is_new })
        })
    }

    fn deliver_foreign<'a>(&'a self, name: &'a str, updates: &'a Updates) -> Pending<'a, Delivered> {
        Box::pin(async { Ok(Delivered { image: name.to_owned(), ..self.0.ensure_foreign(name, updates).await? }) })
    }

    fn deliver_to_builder<'a>(&'a self, recipe: &'a Arc<Recipe>, updates: &'a Updates) -> Pending<'a, ()> {
        Box::pin(async { self.0.ensure(recipe, updates).await.map(drop) })
    }

    fn pin_foreign<'a>(&'a self, name: &'a str, updates: &'a Updates) -> Pending<'a, String> {
        Box::pin(async { Ok(self.0.ensure_foreign(name, updates).await?.image) })
    }

    fn refresh_foreign<'a>(&'a self, name: &'a str, updates: &'a Updates) -> Pending<'a, bool> {
        Box::pin(self.0.refresh(name, updates))
    }

    fn has<'a>(&'a self, image: &'a str) -> Pending<'a, bool> {
        Box::pin(async { Ok(self.0.id_of(image).await?.is_some()) })
    }
}
