//! Pulls and pushes images, with the credentials that `docker login` has stored.

use bollard::auth::DockerCredentials;
use bollard::errors::Error;
use bollard::query_parameters::{CreateImageOptions, PushImageOptions, RemoveImageOptions, TagImageOptions};
use docker_credential::DockerCredential;
use futures_util::TryStreamExt;

use crate::engine::Engine;
use crate::model::Name;
use crate::updates::{Update, Updates};

/// The key under which Docker stores the credentials for images whose name has no registry.
const HUB: &str = "https://index.docker.io/v1/";

pub async fn pull(engine: &Engine, reference: &str, updates: &Updates) -> Result<(), Error> {
    updates.step(format!("Pulling {reference}"));
    // Without a tag, the engine would pull all of the repository's tags.
    let has_tag = reference.rsplit('/').next().is_some_and(|name| name.contains(':'));
    let image = if has_tag { reference.to_owned() } else { format!("{reference}:latest") };
    let options = CreateImageOptions { from_image: Some(image), ..Default::default() };
    let mut events = engine.docker.create_image(Some(options), None, credentials(reference).await);
    while let Some(event) = events.try_next().await? {
        if let (Some(layer), Some("Pull complete")) = (&event.id, event.status.as_deref()) {
            updates.send(Update::Log(format!("pulled layer {layer}")));
        }
    }
    Ok(())
}

pub async fn pull_as(engine: &Engine, pinned: &str, name: &str, updates: &Updates) -> Result<(), Error> {
    pull(engine, pinned, updates).await?;
    tag(engine, pinned, name).await
}

/// Pushes the image under a new, unique tag, and returns `repository@digest`.
///
/// The tag is needed because a registry may garbage-collect untagged images. It is unique because each push removes its
/// local tag afterwards, which would break another push that used the same tag on the same engine.
pub async fn push(engine: &Engine, image: &str, repository: &str, updates: &Updates) -> Result<String, Error> {
    updates.step(format!("Pushing the image to {repository}"));
    let own_tag = Name::generate().to_string();
    let name = format!("{repository}:{own_tag}");
    tag(engine, image, &name).await?;
    let options = PushImageOptions { tag: Some(own_tag), ..Default::default() };
    let events = engine.docker.push_image(repository, Some(options), credentials(repository).await);
    let digest = events.try_fold(None, async |digest, event| {
        let said = event.status.as_deref().and_then(|status| status.split_once(" digest: ")?.1.split(' ').next());
        Ok(said.map(str::to_owned).or(digest))
    });
    let digest = digest.await;
    let _ =
        engine.docker.remove_image(&name, Some(RemoveImageOptions { noprune: true, ..Default::default() }), None).await;
    let unsaid = || Error::DockerStreamError { error: "the engine named no digest".to_owned() };
    Ok(format!("{repository}@{}", digest?.ok_or_else(unsaid)?))
}

async fn tag(engine: &Engine, image: &str, name: &str) -> Result<(), Error> {
    let (repo, tag) = name.rsplit_once(':').expect("it is given with a tag");
    engine
        .docker
        .tag_image(image, Some(TagImageOptions { repo: Some(repo.to_owned()), tag: Some(tag.to_owned()) }))
        .await
}

fn registry(reference: &str) -> &str {
    match reference.split_once('/') {
        Some((first, _)) if first != "docker.io" && (first.contains(['.', ':']) || first == "localhost") => first,
        _ => HUB,
    }
}

async fn credentials(reference: &str) -> Option<DockerCredentials> {
    let registry = registry(reference).to_owned();
    let anonymous = DockerCredentials { serveraddress: Some(registry.clone()), ..Default::default() };
    // The lookup may block, because it can run a credential helper program.
    let found = tokio::task::spawn_blocking(move || docker_credential::get_credential(&registry).ok()).await.ok()??;
    Some(match found {
        DockerCredential::IdentityToken(token) => DockerCredentials { identitytoken: Some(token), ..anonymous },
        DockerCredential::UsernamePassword(name, password) => {
            DockerCredentials { username: Some(name), password: Some(password), ..anonymous }
        }
    })
}
