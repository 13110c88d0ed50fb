//! A workspace's definitions, linked up. It is replaced whole when any of them changes.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use sha2::{Digest, Sha256};
use tokio::sync::OnceCell;

use super::Service;
use super::builds::Serving;
use crate::model::{
    Code, Definition, Document, Environment, ImportPath, Index, Key, Kind, Lock, ModuleName, Name, Problem,
    Requirement, Snippet,
};
use crate::select;

static BUILT_IN: LazyLock<(Environment, Lock)> = LazyLock::new(|| {
    let environment = serde_yaml::from_str(include_str!("../../environments/default.yaml"));
    let lock = Lock::parse(include_str!("../../environments/default.lock"));
    (environment.expect("the embedded default is valid"), lock.expect("and so is its lock"))
});

pub struct Catalog {
    pub workspace: Name,
    pub documents: BTreeMap<Key, Document>,
    /// Without those whose `extends` leads nowhere, which `apply` never stores.
    environments: BTreeMap<Name, Arc<Resolved>>,
    /// For selection without the embedding model, and with it.
    pub indexes: [OnceCell<Arc<select::Index>>; 2],
}

/// An environment with all that it inherits.
pub struct Resolved {
    pub definition: Environment,
    pub parent: Option<Arc<Resolved>>,
    pub packages: Vec<Requirement>,
    pub indexes: Vec<Index>,
    pub preload: Vec<ImportPath>,
    /// Stands for all that a lock is made from.
    pub digest: String,
    /// The lock that came with the definition, whether or not it still fits.
    pub given_lock: Option<Lock>,
    pub source: Option<PathBuf>,
    /// Locked while the image is looked for or built.
    pub preparing: tokio::sync::Mutex<()>,
    pub serving: std::sync::Mutex<Option<Serving>>,
}

impl Service {
    pub(super) async fn catalog(&self, workspace: &Name) -> Result<Arc<Catalog>, Problem> {
        // Held over the read, so that what `apply` has just stored is never replaced by an older reading.
        let mut catalogs = self.catalogs.lock().await;
        if let Some(catalog) = catalogs.get(workspace) {
            return Ok(catalog.clone());
        }
        let documents = self.store.documents(workspace).await?;
        let documents = documents.into_iter().map(|document| (document.definition.key(), document)).collect();
        Ok(catalogs.entry(workspace.clone()).or_insert(Arc::new(Catalog::new(workspace.clone(), documents))).clone())
    }
}

impl Catalog {
    pub fn new(workspace: Name, documents: BTreeMap<Key, Document>) -> Self {
        let mut catalog = Self { workspace, documents, environments: BTreeMap::new(), indexes: Default::default() };
        catalog.link(&Name::default(), &mut Vec::new());
        if catalog.allows_custom_environments() {
            for name in catalog.names(Kind::Environment).filter_map(|name| name.parse().ok()).collect::<Vec<_>>() {
                catalog.link(&name, &mut Vec::new());
            }
        }
        catalog
    }

    /// `descendants` are those that wait for it, so that a circle ends.
    fn link(&mut self, name: &Name, descendants: &mut Vec<Name>) -> Option<Arc<Resolved>> {
        if self.environments.contains_key(name) || descendants.contains(name) {
            return self.environments.get(name).cloned();
        }
        let document = self.documents.get(&(Kind::Environment, name.to_string())).cloned();
        let stored = match document.as_ref().map(|document| &document.definition) {
            Some(Definition::Environment(environment)) => Some(*environment.clone()),
            _ => None,
        };
        let definition =
            if name.is_default() { over_built_in(stored, self.allows_custom_environments()) } else { stored? };
        let parent = match &definition.extends {
            Some(parent) if parent.is_default() && name.is_default() => {
                Some(Resolved::new(BUILT_IN.0.clone(), None, None))
            }
            Some(parent) => {
                descendants.push(name.clone());
                Some(self.link(parent, descendants)?)
            }
            None => None,
        };
        Some(self.environments.entry(name.clone()).or_insert(Resolved::new(definition, parent, document)).clone())
    }

    pub fn allows_custom_environments(&self) -> bool {
        let settings = self.definition(Kind::Workspace, &self.workspace);
        !matches!(settings, Ok(Definition::Workspace(workspace)) if !workspace.custom_environments)
    }

    pub fn names(&self, kind: Kind) -> impl Iterator<Item = &str> {
        self.documents.keys().filter(move |(other, _)| *other == kind).map(|(_, name)| name.as_str())
    }

    pub fn definition(&self, kind: Kind, name: &str) -> Result<&Definition, Problem> {
        let document = self.documents.get(&(kind, name.to_owned()));
        let otherwise = "Define it in a file, and store that with `hotbed apply`.";
        document
            .map(|document| &document.definition)
            .ok_or_else(|| Problem::unknown(kind, name, self.names(kind), otherwise))
    }

    /// `default` first.
    pub fn environments(&self) -> impl Iterator<Item = &Arc<Resolved>> {
        let (default, others): (Vec<_>, Vec<_>) =
            self.environments.values().partition(|found| found.definition.name.is_default());
        default.into_iter().chain(others)
    }

    pub fn environment(&self, name: &Name) -> Result<&Arc<Resolved>, Problem> {
        self.environments.get(name).ok_or_else(|| match self.definition(Kind::Environment, name) {
            Ok(_) if !self.allows_custom_environments() => self.withheld(),
            Ok(_) => {
                Problem::invalid(format!("`{name}` extends itself, or one that is not there"), "Correct `extends`.")
            }
            Err(_) => {
                let known = self.environments.keys().map(|known| &**known);
                Problem::unknown(Kind::Environment, name, known, "See `hotbed env list`, and check --workspace.")
            }
        })
    }

    pub fn withheld(&self) -> Problem {
        Problem::new(
            Code::Forbidden,
            format!("the workspace `{}` may not have custom environments", self.workspace),
            "Use `default`, whose secrets and modules may be set, or ask the operator to allow `custom_environments`.",
        )
    }

    pub fn snippets(&self) -> impl Iterator<Item = &Snippet> {
        self.documents.values().filter_map(|document| match &document.definition {
            Definition::Snippet(snippet) => Some(snippet),
            _ => None,
        })
    }

    pub fn snippet(&self, name: &Name) -> Result<&Snippet, Problem> {
        match self.definition(Kind::Snippet, name)? {
            Definition::Snippet(snippet) => Ok(snippet),
            _ => unreachable!("documents are keyed by their kind"),
        }
    }

    pub fn module_code(&self, name: &ModuleName) -> Result<&str, Problem> {
        match self.definition(Kind::Module, name)? {
            Definition::Module(module) => Ok(module.code.as_deref().unwrap_or_default()),
            _ => unreachable!("documents are keyed by their kind"),
        }
    }
}

/// A stored `default` that says nothing about its image changes only what it names.
fn over_built_in(stored: Option<Environment>, allows_custom: bool) -> Environment {
    let built_in = BUILT_IN.0.clone();
    let Some(mut stored) = stored else { return built_in };
    if stored.description.is_empty() {
        stored.description.clone_from(&built_in.description);
    }
    stored.instructions = stored.instructions.or(built_in.instructions.clone());
    if !allows_custom {
        let Environment { description, instructions, secrets, modules, .. } = stored;
        return Environment { description, instructions, secrets, modules, ..built_in };
    }
    if stored.image_field().is_some() {
        return stored;
    }
    let preload = if stored.preload.is_empty() { built_in.preload } else { stored.preload };
    let check = stored.check.or(built_in.check);
    Environment { packages: built_in.packages, system_packages: built_in.system_packages, preload, check, ..stored }
}

impl Resolved {
    fn new(definition: Environment, parent: Option<Arc<Self>>, document: Option<Document>) -> Arc<Self> {
        fn joined<T: Clone + PartialEq>(first: &[T], second: &[T]) -> Vec<T> {
            first.iter().chain(second.iter().filter(|item| !first.contains(item))).cloned().collect()
        }
        let inherited = parent.as_deref();
        let packages = joined(inherited.map_or(&[], |parent| &parent.packages), &definition.packages);
        let indexes = joined(&definition.indexes, inherited.map_or(&[], |parent| &parent.indexes));
        let preload = joined(inherited.map_or(&[], |parent| &parent.preload), &definition.preload);

        let mut inputs: Vec<_> = packages.iter().map(Requirement::canonical).collect();
        inputs.extend(packages.iter().flat_map(Requirement::hashes).map(str::to_owned));
        inputs.sort();
        inputs.dedup();
        inputs.extend(indexes.iter().map(|index| index.url.to_string()));
        let root = std::iter::successors(inherited, |found| found.parent.as_deref())
            .last()
            .map_or(&definition, |root| &root.definition);
        inputs.extend(root.base.as_ref().map(ToString::to_string));
        let digest = hex::encode(Sha256::digest(inputs.join("\n")));

        let (lock, source) = document.map_or((None, None), |document| (document.lock, Some(document.origin.full_path)));
        let given_lock = lock.or_else(|| (BUILT_IN.1.digest == digest).then(|| BUILT_IN.1.clone()));
        let (preparing, serving) = Default::default();
        Arc::new(Self {
            definition,
            parent,
            packages,
            indexes,
            preload,
            digest,
            given_lock,
            source,
            preparing,
            serving,
        })
    }

    pub fn fitting_lock(&self) -> Option<&Lock> {
        self.given_lock.as_ref().filter(|lock| lock.fits(&self.digest, &self.packages))
    }

    /// Stands for all that steers a resolution, so that workspaces share one only where they asked the same.
    pub fn resolution_key(&self) -> String {
        let preferences = self.lineage().filter_map(|found| found.given_lock.as_ref()).map(Lock::pins_text);
        hex::encode(preferences.fold(Sha256::new_with_prefix(&self.digest), Sha256::chain_update).finalize())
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
        let default = Resolved::new(BUILT_IN.0.clone(), None, None);
        assert!(default.fitting_lock().is_some(), "it should be made for: {}", default.digest);
    }
}
