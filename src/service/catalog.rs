//! A workspace's definitions, linked up. It is replaced whole when any of them changes.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use tokio::sync::OnceCell;

use super::Service;
use super::resolved::{Resolved, over_built_in};
use crate::hooks::Listener;
use crate::model::{
    Code, Definition, Document, EventName, HandlerId, Key, Kind, ModuleName, Name, Problem, Snippet, Workspace,
};
use crate::select;

pub struct Catalog {
    pub workspace: Name,
    pub documents: BTreeMap<Key, Document>,
    /// Without those whose `extends` leads nowhere, which `apply` never stores.
    environments: BTreeMap<Name, Arc<Resolved>>,
    /// In the order in which they are called.
    listeners: BTreeMap<EventName, Vec<Arc<Listener>>>,
    for_hooks: OnceLock<Arc<Resolved>>,
    /// For selection without the embedding model, and with it.
    pub indexes: [OnceCell<Arc<select::Index>>; 2],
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
        let (environments, for_hooks, indexes) = Default::default();
        let listeners = listeners(&workspace, &documents);
        let mut catalog = Self { workspace, documents, environments, listeners, for_hooks, indexes };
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
            Some(parent) if parent.is_default() && name.is_default() => Some(Resolved::built_in()),
            Some(parent) => {
                descendants.push(name.clone());
                Some(self.link(parent, descendants)?)
            }
            None => None,
        };
        Some(self.environments.entry(name.clone()).or_insert(Resolved::new(definition, parent, document)).clone())
    }

    pub fn settings(&self) -> Workspace {
        match self.documents.get(&(Kind::Workspace, self.workspace.to_string())) {
            Some(Document { definition: Definition::Workspace(settings), .. }) => settings.clone(),
            _ => Workspace::named(self.workspace.clone()),
        }
    }

    pub fn allows_custom_environments(&self) -> bool {
        self.settings().custom_environments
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
                Problem::unknown(
                    Kind::Environment,
                    name,
                    known,
                    "List the environments, or let a task choose one. Check the workspace too.",
                )
            }
        })
    }

    pub fn withheld(&self) -> Problem {
        Problem::new(
            Code::Forbidden,
            format!("the workspace `{}` may not have custom environments", self.workspace),
            "Use `default`, whose network, secrets and modules may be set, or ask the operator to allow `custom_environments`.",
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

    pub fn listeners(&self, event: EventName) -> &[Arc<Listener>] {
        self.listeners.get(&event).map_or(&[], Vec::as_slice)
    }

    pub fn all_listeners(&self) -> impl Iterator<Item = &Arc<Listener>> {
        self.listeners.values().flatten()
    }

    pub fn listener(&self, kind: Kind, name: &Name) -> Result<&Arc<Listener>, Problem> {
        let event = self.definition(kind, name)?.handler().expect("documents are keyed by their kind").event;
        Ok(self.listeners(event).iter().find(|listener| listener.id.name == *name).expect("each is listed"))
    }

    pub fn environment_of(&self, listener: &Listener) -> Result<&Arc<Resolved>, Problem> {
        match &listener.handler.environment {
            Some(name) => self.environment(name),
            None => Ok(self.for_hooks.get_or_init(Resolved::for_hooks)),
        }
    }

    pub fn module_code(&self, name: &ModuleName) -> Result<&str, Problem> {
        match self.definition(Kind::Module, name)? {
            Definition::Module(module) => Ok(module.code.as_deref().unwrap_or_default()),
            _ => unreachable!("documents are keyed by their kind"),
        }
    }
}

fn listeners(workspace: &Name, documents: &BTreeMap<Key, Document>) -> BTreeMap<EventName, Vec<Arc<Listener>>> {
    let mut listeners = BTreeMap::<_, Vec<_>>::new();
    for ((kind, _), document) in documents {
        if let Some(handler) = document.definition.handler() {
            let id = HandlerId { workspace: workspace.clone(), kind: *kind, name: handler.name.clone() };
            let listener = Listener::new(id, handler.clone(), document.granted.clone());
            listeners.entry(handler.event).or_default().push(Arc::new(listener));
        }
    }
    listeners.values_mut().for_each(|all| all.sort_by_key(|listener| listener.handler.order.unwrap_or(0)));
    listeners
}
