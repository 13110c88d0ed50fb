//! An environment with all that it inherits, and the built-in `default`.

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use sha2::{Digest, Sha256};

use crate::egress::Rule;
use crate::model::{
    Destination, Document, Environment, ImageReference, ImportPath, Index, LimitRequest, Limits, Lock, Name, Problem,
    Requirement,
};

static BUILT_IN: LazyLock<(Environment, Lock)> = LazyLock::new(|| {
    let environment = serde_yaml::from_str(include_str!("../../environments/default.yaml"));
    let lock = Lock::parse(include_str!("../../environments/default.lock"));
    (environment.expect("the embedded default is valid"), lock.expect("and so is its lock"))
});

pub struct ResolvedEnvironment {
    pub definition: Environment,
    pub parent: Option<Arc<ResolvedEnvironment>>,
    pub packages: Vec<Requirement>,
    pub indexes: Vec<Index>,
    pub preload: Vec<ImportPath>,
    pub preload_on_use: Vec<ImportPath>,
    /// A hash of all that a lock is made from: the packages, the indexes and the base image.
    pub digest: String,
    /// The lock that came with the definition, whether or not it still fits.
    pub given_lock: Option<Lock>,
    pub source: Option<PathBuf>,
    /// The private destinations that the operator has allowed.
    pub granted: Vec<Destination>,
}

/// A run's caps in one environment.
pub struct EnvironmentLimits {
    /// What a run gets unless it asks for something else.
    pub usual: Limits,
    /// The most that a run may ask for.
    pub most: Limits,
}

impl EnvironmentLimits {
    pub fn grant(&self, asked: LimitRequest) -> Result<Limits, Problem> {
        asked.check_within(self.most)?;
        Ok(self.usual.with(asked))
    }
}

/// The workspace's `default`. A stored one that says nothing about its image changes only the fields that it sets.
pub fn over_built_in(stored: Option<Environment>, allows_custom: bool) -> Environment {
    let built_in = BUILT_IN.0.clone();
    let Some(mut stored) = stored else { return built_in };
    if stored.description.is_empty() {
        stored.description.clone_from(&built_in.description);
    }
    stored.instructions = stored.instructions.or(built_in.instructions.clone());
    if !allows_custom {
        let Environment { description, instructions, network, secrets, modules, timezone, .. } = stored;
        return Environment { description, instructions, network, secrets, modules, timezone, ..built_in };
    }
    if stored.image_field().is_some() {
        return stored;
    }
    let preload = if stored.preload.is_empty() { built_in.preload } else { stored.preload };
    let preload_on_use = if stored.preload_on_use.is_empty() { built_in.preload_on_use } else { stored.preload_on_use };
    let check = stored.check.or(built_in.check);
    Environment {
        packages: built_in.packages,
        system_packages: built_in.system_packages,
        preload,
        preload_on_use,
        check,
        ..stored
    }
}

impl ResolvedEnvironment {
    pub fn built_in() -> Arc<Self> {
        Self::new(BUILT_IN.0.clone(), None, None)
    }

    pub fn for_hooks() -> Arc<Self> {
        let definition: Environment =
            serde_yaml::from_str(include_str!("../../images/hooks/environment.yaml")).expect("it is valid");
        Self::new(Environment { name: Name::reserved(&definition.name), ..definition }, None, None)
    }

    /// `ceiling` is the operator's limit for all environments.
    pub fn limits(&self, ceiling: Limits) -> EnvironmentLimits {
        let adjusted = |limits: Limits| limits.with(self.definition.limits).at_most(ceiling);
        EnvironmentLimits { usual: adjusted(Limits::DEFAULT), most: adjusted(ceiling) }
    }

    pub fn rule(&self) -> Rule {
        let owner = format!("the environment `{}`", self.definition.name);
        Rule { network: self.definition.network.clone(), granted: self.granted.clone(), owner }
    }

    pub fn new(definition: Environment, parent: Option<Arc<Self>>, document: Option<Document>) -> Arc<Self> {
        fn joined<T: Clone + PartialEq>(first: &[T], second: &[T]) -> Vec<T> {
            first.iter().chain(second.iter().filter(|item| !first.contains(item))).cloned().collect()
        }
        let inherited = parent.as_deref();
        let packages = joined(inherited.map_or(&[], |parent| &parent.packages), &definition.packages);
        let indexes = joined(&definition.indexes, inherited.map_or(&[], |parent| &parent.indexes));
        let preload = joined(inherited.map_or(&[], |parent| &parent.preload), &definition.preload);
        let preload_on_use = joined(inherited.map_or(&[], |parent| &parent.preload_on_use), &definition.preload_on_use);

        let mut inputs: Vec<_> = packages.iter().map(Requirement::canonical).collect();
        inputs.extend(packages.iter().flat_map(Requirement::hashes).map(str::to_owned));
        inputs.sort();
        inputs.dedup();
        inputs.extend(indexes.iter().map(|index| index.url.to_string()));
        let root = inherited.and_then(|parent| parent.lineage().last()).map_or(&definition, |root| &root.definition);
        inputs.extend(root.base.as_ref().map(ToString::to_string));
        let digest = hex::encode(Sha256::digest(inputs.join("\n")));

        let (lock, source, granted) =
            document.map(|found| (found.lock, found.origin.full_path, found.granted)).unwrap_or_default();
        let source = Some(source).filter(|path| !path.as_os_str().is_empty());
        let given_lock = lock.or_else(|| (BUILT_IN.1.digest == digest).then(|| BUILT_IN.1.clone()));
        Arc::new(Self {
            definition,
            parent,
            packages,
            indexes,
            preload,
            preload_on_use,
            digest,
            given_lock,
            source,
            granted,
        })
    }

    pub fn fitting_lock(&self) -> Option<&Lock> {
        self.given_lock.as_ref().filter(|lock| lock.fits(&self.digest, &self.packages))
    }

    /// A hash of all that affects how packages are resolved. Workspaces share a resolution only if theirs are equal.
    pub fn resolution_key(&self) -> String {
        let preferences = self.lineage().filter_map(|found| found.given_lock.as_ref()).map(Lock::pins_text);
        hex::encode(preferences.fold(Sha256::new_with_prefix(&self.digest), Sha256::chain_update).finalize())
    }

    /// The `image` or `base` that it starts from. None if it starts from hotbed's own base image.
    pub fn foreign_image(&self) -> Option<&ImageReference> {
        self.lineage().find_map(|found| found.definition.image.as_ref().or(found.definition.base.as_ref()))
    }

    /// Itself, then its parent, and so on.
    pub fn lineage(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |found| found.parent.as_deref())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_embedded_lock_fits_the_embedded_default() {
        let default = ResolvedEnvironment::built_in();
        assert!(default.fitting_lock().is_some(), "it should be made for: {}", default.digest);
    }
}
