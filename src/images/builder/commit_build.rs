//! Builds on another environment's image by running the install command in a container, and committing it once.
//!
//! The engine's builder commits after each line of a Dockerfile, and some storage drivers compare every file of the
//! image at each commit. On a large image such as `default`, that takes far longer than installing a small package.

use bollard::models::{ContainerConfig, HostConfig};
use bollard::query_parameters::CommitContainerOptions;

use super::build::{BUILDER_LABEL, Log};
use super::helper_container::HelperContainer;
use super::host::HostSettings;
use super::recipe::Recipe;
use crate::engine::{Engine, EngineError};
use crate::model::Problem;
use crate::updates::Updates;

pub async fn commit_build(
    engine: &Engine,
    recipe: &Recipe,
    from: &str,
    host: &HostSettings,
    updates: &Updates,
) -> Result<(), Problem> {
    let script = format!("exec 2>&1 </dev/null && {}", recipe.install_command());
    let helper_container = HelperContainer {
        purpose: "install",
        image: from,
        user: "0",
        folder: "/opt/hotbed/build",
        script: &script,
        config: HostConfig::default(),
    };
    let (container, pipes) = helper_container.start(engine, recipe.context("").collect(), host).await?;
    let mut log = Log::new(host, updates);
    // An error in reading the output is ignored, because the exit code says whether the install worked.
    let _ = log.follow(pipes.stdout).await;
    if !container.has_succeeded().await {
        return Err(log.into_problem("the image was not built", &container.stderr()));
    }

    // Blank the container's labels. The image would inherit them, and pass them on to a user's own containers.
    let mut labels = engine.labels();
    labels.values_mut().for_each(String::clear);
    labels.insert(BUILDER_LABEL.to_owned(), engine.owner().to_owned());
    let config = ContainerConfig { cmd: Some(vec!["python3".to_owned()]), labels: Some(labels), ..Default::default() };
    let (repo, tag) = recipe.reference().split_once(':').map(|(repo, tag)| (repo.to_owned(), tag.to_owned())).unzip();
    let options =
        CommitContainerOptions { container: Some(container.id().to_owned()), repo, tag, ..Default::default() };
    engine.docker.commit_container(options, config).await.map_err(EngineError::during("commit an image"))?;
    Ok(())
}
