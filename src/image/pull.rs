//! Pulls an image with the credentials that `docker login` has stored.

use bollard::auth::DockerCredentials;
use bollard::query_parameters::CreateImageOptions;
use docker_credential::DockerCredential;
use futures_util::TryStreamExt;

use crate::engine::Engine;
use crate::updates::{Update, Updates};

/// The key under which Docker stores the credentials for images whose name has no registry.
const HUB: &str = "https://index.docker.io/v1/";

pub async fn pull(engine: &Engine, reference: &str, updates: &Updates) -> Result<(), bollard::errors::Error> {
    updates.step(format!("Pulling {reference}"));
    // Without a tag the engine would pull every one.
    let has_tag = reference.rsplit('/').next().is_some_and(|name| name.contains(':'));
    let image = if has_tag { reference.to_owned() } else { format!("{reference}:latest") };
    let registry = registry(reference).to_owned();
    // A credential helper is another program.
    let credentials = tokio::task::spawn_blocking(|| credentials(registry)).await.ok().flatten();
    let options = CreateImageOptions { from_image: Some(image), ..Default::default() };
    let mut events = engine.docker.create_image(Some(options), None, credentials);
    while let Some(event) = events.try_next().await? {
        if let (Some(layer), Some("Pull complete")) = (&event.id, event.status.as_deref()) {
            updates.send(Update::Log(format!("pulled layer {layer}")));
        }
    }
    Ok(())
}

fn registry(reference: &str) -> &str {
    match reference.split_once('/') {
        Some((first, _)) if first != "docker.io" && (first.contains(['.', ':']) || first == "localhost") => first,
        _ => HUB,
    }
}

fn credentials(registry: String) -> Option<DockerCredentials> {
    let found = docker_credential::get_credential(&registry).ok()?;
    let anonymous = DockerCredentials { serveraddress: Some(registry), ..Default::default() };
    Some(match found {
        DockerCredential::IdentityToken(token) => DockerCredentials { identitytoken: Some(token), ..anonymous },
        DockerCredential::UsernamePassword(name, password) => {
            DockerCredentials { username: Some(name), password: Some(password), ..anonymous }
        }
    })
}
