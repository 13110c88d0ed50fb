//! One workspace's definitions, linked to each other. A catalog never changes: `apply` replaces it as a whole.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use super::resolved::{ResolvedEnvironment, over_built_in};
use crate::hooks::LoadedHandler;
use crate::model::{
    Code, Definition, Document, EventName, HandlerId, Key, Kind, ModuleName, Name, Problem, Snippet, Workspace,
};
use crate::store::{Allowance, Store};

pub struct Catalog {
    pub workspace: Name,
    pub documents: BTreeMap<Key, Document>,
    /// Leaves out an environment whose `extends` leads nowhere. `apply` never stores one.
    environments: BTreeMap<Name, Arc<ResolvedEnvironment>>,
    /// Each event's hooks and actions, in the order in which they are called.
    handlers: BTreeMap<EventName, Vec<Arc<LoadedHandler>>>,
    /// The built-in environment of handlers that name none.
    for_hooks: OnceLock<Arc<ResolvedEnvironment>>,
}

impl Catalog {
    pub fn new(workspace: Name, documents: BTreeMap<Key, Document>) -> Self {
        let handlers = handlers_by_event(&workspace, &documents);
        let mut catalog =
            Self { workspace, documents, environments: BTreeMap::new(), handlers, for_hooks: OnceLock::new() };
        catalog.link(&Name::default(), &mut Vec::new());
        if catalog.allows_custom_environments() {
            for name in catalog.names(Kind::Environment).filter_map(|name| name.parse().ok()).collect::<Vec<_>>() {
                catalog.link(&name, &mut Vec::new());
            }
        }
        catalog
    }

    /// Resolves an environment after its parent. `descendants` are those being resolved, which reveals a circle.
    fn link(&mut self, name: &Name, descendants: &mut Vec<Name>) -> Option<Arc<ResolvedEnvironment>> {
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
            Some(parent) if parent.is_default() && name.is_default() => Some(ResolvedEnvironment::built_in()),
            Some(parent) => {
                descendants.push(name.clone());
                Some(self.link(parent, descendants)?)
            }
            None => None,
        };
        Some(
            self.environments
                .entry(name.clone())
                .or_insert(ResolvedEnvironment::new(definition, parent, document))
                .clone(),
        )
    }

    pub fn settings(&self) -> Workspace {
        match self.documents.get(&(Kind::Workspace, self.workspace.to_string())) {
            Some(Document { definition: Definition::Workspace(settings), .. }) => settings.clone(),
            _ => Workspace::named(self.workspace.clone()),
        }
    }

    /// For one writer, to keep within the workspace's storage quota.
    pub fn allowance(&self, store: &Store) -> Allowance {
        store.allowance(&self.workspace, self.settings().storage_quota)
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
    pub fn environments(&self) -> impl Iterator<Item = &Arc<ResolvedEnvironment>> {
        let (default, others): (Vec<_>, Vec<_>) =
            self.environments.values().partition(|found| found.definition.name.is_default());
        default.into_iter().chain(others)
    }

    pub fn environment(&self, name: &Name) -> Result<&Arc<ResolvedEnvironment>, Problem> {
        self.environments.get(name).ok_or_else(|| match self.definition(Kind::Environment, name) {
            Ok(_) if !self.allows_custom_environments() => self.custom_environments_refusal(),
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

    pub fn custom_environments_refusal(&self) -> Problem {
        Problem::new(
            Code::Forbidden,
            format!("the workspace `{}` may not have custom environments", self.workspace),
            "Use `default`, whose network, secrets, modules and time zone may be set, or ask the operator to allow `custom_environments`.",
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

    pub fn handlers(&self, event: EventName) -> &[Arc<LoadedHandler>] {
        self.handlers.get(&event).map_or(&[], Vec::as_slice)
    }

    pub fn all_handlers(&self) -> impl Iterator<Item = &Arc<LoadedHandler>> {
        self.handlers.values().flatten()
    }

    pub fn handler(&self, kind: Kind, name: &Name) -> Result<&Arc<LoadedHandler>, Problem> {
        let event = self.definition(kind, name)?.handler().expect("documents are keyed by their kind").event;
        Ok(self.handlers(event).iter().find(|handler| handler.id.name == *name).expect("each is listed"))
    }

    pub fn environment_of(&self, handler: &LoadedHandler) -> Result<&Arc<ResolvedEnvironment>, Problem> {
        match &handler.definition.environment {
            Some(name) => self.environment(name),
            None => Ok(self.for_hooks.get_or_init(ResolvedEnvironment::for_hooks)),
        }
    }

    pub fn module_code(&self, name: &ModuleName) -> Result<&str, Problem> {
        match self.definition(Kind::Module, name)? {
            Definition::Module(module) => Ok(module.code.as_deref().unwrap_or_default()),
            _ => unreachable!("documents are keyed by their kind"),
        }
    }
}

fn handlers_by_event(
    workspace: &Name,
    documents: &BTreeMap<Key, Document>,
) -> BTreeMap<EventName, Vec<Arc<LoadedHandler>>> {
    let mut handlers = BTreeMap::<_, Vec<_>>::new();
    for ((kind, _), document) in documents {
        if let Some(handler) = document.definition.handler() {
            let id = HandlerId { workspace: workspace.clone(), kind: *kind, name: handler.name.clone() };
            let loaded = LoadedHandler::new(id, handler.clone(), document.granted.clone());
            handlers.entry(handler.event).or_default().push(Arc::new(loaded));
        }
    }
    for of_one_event in handlers.values_mut() {
        of_one_event.sort_by_key(|handler| handler.definition.order.unwrap_or(0));
    }
    handlers
}
