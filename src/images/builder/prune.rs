//! Removes the images that this service built and no longer needs.

use std::collections::{BTreeSet, HashMap};

use bollard::query_parameters::{ListImagesOptions, RemoveImageOptions};

use super::build::BUILDER_LABEL;
use crate::engine::{Engine, EngineError, has_status};

/// Returns the tags of the removed images. It keeps the images in `needed`, the images that those were built on, and
/// any image that a container uses.
pub async fn prune(engine: &Engine, needed: &BTreeSet<String>) -> Result<Vec<String>, EngineError> {
    let mut needed_layers = Vec::new();
    for reference in needed {
        needed_layers.extend(layers(engine, reference).await?);
    }
    let filters = HashMap::from([("label".to_owned(), vec![format!("{BUILDER_LABEL}={}", engine.owner())])]);
    let built =
        engine.docker.list_images(Some(ListImagesOptions { filters: Some(filters), ..Default::default() })).await;
    let mut built = built.map_err(EngineError::during("list images"))?;
    built.sort_by_key(|image| std::cmp::Reverse(image.created));

    let mut removed = Vec::new();
    // Check the name too, because an image that a user has built on one of hotbed's inherits the label.
    for tag in built.into_iter().flat_map(|image| image.repo_tags).filter(|tag| is_hotbeds(tag)) {
        let Some(own) = layers(engine, &tag).await? else { continue };
        if !needed_layers.iter().any(|needed| needed.starts_with(&own)) {
            match engine.docker.remove_image(&tag, None::<RemoveImageOptions>, None).await {
                Ok(_) => removed.push(tag),
                Err(error) if has_status(&error, 409) => {}
                Err(error) => return Err(EngineError::during("remove an image")(error)),
            }
        }
    }
    Ok(removed)
}

/// Podman puts a registry before each name.
fn is_hotbeds(tag: &str) -> bool {
    let name = tag.strip_prefix("localhost/").or(tag.strip_prefix("docker.io/")).unwrap_or(tag);
    name.starts_with("hotbed/environment:") || name.starts_with("hotbed/base:")
}

async fn layers(engine: &Engine, reference: &str) -> Result<Option<Vec<String>>, EngineError> {
    Ok(engine.find_image(reference).await?.and_then(|image| image.root_fs?.layers))
}
