//! Gives a job the modules and secrets that its definitions list, and no others.

use std::collections::BTreeSet;

use super::catalog::Catalog;
use super::secrets::Secrets;
use crate::model::{Code, Environment, ModuleName, Problem, SecretUse};
use crate::runner::{Job, Mask};

/// What a snippet, a hook or an action lists in addition to its environment.
#[derive(Default)]
pub struct OwnResources<'a> {
    pub modules: &'a [ModuleName],
    pub secrets: &'a [SecretUse],
    /// Whether the job runs without the secrets that are not set. Otherwise it is refused.
    pub may_lack_secrets: bool,
}

/// Replaces whatever modules and secrets the job had.
pub async fn give_resources(
    job: &mut Job,
    catalog: &Catalog,
    secrets: &Secrets,
    environment: &Environment,
    own: OwnResources<'_>,
) -> Result<(), Problem> {
    job.modules.clear();
    for name in environment.modules.iter().chain(own.modules).collect::<BTreeSet<_>>() {
        job.modules.push((name.clone(), catalog.module_code(name)?.to_owned()));
    }
    job.secrets.clear();
    // The job's own come last. If both list a secret, the job's entry decides between a variable and a file.
    for used in [&environment.secrets[..], own.secrets].concat() {
        match secrets.for_job(&catalog.workspace, &used).await {
            Err(Problem { code: Code::NotFound, .. }) if own.may_lack_secrets => {}
            secret => job.secrets.push(secret?),
        }
    }
    job.mask = Mask::new(&[&job.secrets[..], &job.extras.also_masked].concat());
    job.has_network = !environment.network.is_none();
    Ok(())
}
