//! How an image gets to where sandboxes start. This is the one difference that images know between Docker and Kubernetes.

use std::sync::Arc;

use super::builder::{Delivered, Recipe};
use crate::context::Pending;
use crate::updates::Updates;

/// A "foreign" image is one that hotbed does not build: an environment's `image` or `base`.
pub trait ImageDelivery: Send + Sync {
    /// Builds the image if need be, and makes it available to sandboxes.
    fn deliver<'a>(&'a self, recipe: &'a Arc<Recipe>, updates: &'a Updates) -> Pending<'a, Delivered>;

    fn deliver_foreign<'a>(&'a self, name: &'a str, updates: &'a Updates) -> Pending<'a, Delivered>;

    /// Makes sure that the builder's own engine has the image, to build or resolve on top of it.
    fn deliver_to_builder<'a>(&'a self, recipe: &'a Arc<Recipe>, updates: &'a Updates) -> Pending<'a, ()>;

    /// Returns a name for a foreign image that does not move, and that all replicas agree on.
    fn pin_foreign<'a>(&'a self, name: &'a str, updates: &'a Updates) -> Pending<'a, String>;

    /// Pulls a foreign image again. Returns whether its name now stands for another image.
    fn refresh_foreign<'a>(&'a self, name: &'a str, updates: &'a Updates) -> Pending<'a, bool>;

    /// Whether an image that was delivered earlier is still there.
    fn has<'a>(&'a self, image: &'a str) -> Pending<'a, bool>;

    /// The name that sandboxes use, or will use, for a recipe's image. Builds nothing.
    fn name_of<'a>(&'a self, recipe: &'a Recipe) -> Pending<'a, String> {
        Box::pin(async { Ok(recipe.reference().to_owned()) })
    }

    /// Called when a sandbox could not start because the image was gone.
    fn note_missing<'a>(&'a self, _image: &'a str) -> Pending<'a, ()> {
        Box::pin(async { Ok(()) })
    }

    /// For `doctor`: where images are built, if that is not where sandboxes run.
    fn describe_builder(&self) -> Pending<'_, Option<String>> {
        Box::pin(async { Ok(None) })
    }
}
