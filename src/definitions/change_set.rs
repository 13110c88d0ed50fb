//! A change to one workspace's definitions, worked out and checked, but not yet stored.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::{Value, json};

use super::catalog::Catalog;
use super::grants;
use super::validation::{self, Validator};
use crate::auth::Admin;
use crate::model::{Action, Change, Definition, Document, Key, Kind, Limits, Mistakes, Name, Problem, SecretInfo};

pub type Documents = BTreeMap<Key, Document>;

pub struct ChangeSet {
    pub old: Arc<Catalog>,
    pub new: Catalog,
    /// The definitions that are written or deleted.
    pub touched: Vec<Key>,
}

/// Fails if a document is for a workspace that the admin cannot reach, or if a name is defined twice.
pub fn sort_by_workspace(admin: &Admin, documents: Vec<Document>) -> Result<BTreeMap<Name, Documents>, Problem> {
    let mut sorted = BTreeMap::<Name, Documents>::new();
    let mut mistakes = Mistakes::default();
    for (position, mut document) in documents.into_iter().enumerate() {
        if document.origin.file.is_empty() {
            document.origin.file = format!("documents[{position}]");
        }
        let workspace = document.definition.take_workspace().unwrap_or_else(|| admin.workspace.clone());
        if let Err(problem) = admin.check_reaches(&workspace) {
            mistakes.add(document.origin.of_key("workspace"), problem);
        }
        let (kind, name) = document.definition.key();
        let place = document.origin.of_key("name");
        if let Some(first) = sorted.entry(workspace).or_default().insert((kind, name.clone()), document) {
            let message = format!("the {kind} `{name}` is defined at {} too", first.origin.of_key("name"));
            mistakes.add(place, Problem::invalid(message, "Rename or remove one."));
        }
    }
    mistakes.into_result().map(|()| sorted)
}

/// What `apply --prune` deletes: every stored definition that the files lack, except the workspace's settings.
pub fn missing_from(documents: &Documents, stored: &Catalog) -> Vec<Key> {
    let is_settings = |(kind, _): &Key| *kind == Kind::Workspace;
    // Files that hold nothing but a workspace's settings do not speak for its other definitions.
    if documents.len() == 1 && documents.keys().all(is_settings) {
        return Vec::new();
    }
    stored.documents.keys().filter(|key| !is_settings(key) && !documents.contains_key(key)).cloned().collect()
}

impl ChangeSet {
    /// Whatever is wrong with the change is added to `mistakes`.
    pub fn new(
        admin: &Admin,
        old: Arc<Catalog>,
        mut written: Documents,
        deleted: Vec<Key>,
        ceiling: Limits,
        mistakes: &mut Mistakes,
    ) -> Self {
        for (key, document) in &mut written {
            grants::check(admin, document, old.documents.get(key), mistakes);
        }
        let mut documents = old.documents.clone();
        for key in &deleted {
            documents.remove(key);
        }
        documents.extend(written.clone());
        let new = Catalog::new(old.workspace.clone(), documents);

        let mut validator = Validator { catalog: &new, ceiling, mistakes };
        for document in written.values() {
            validator.check_content(document);
        }
        for document in new.documents.values() {
            validator.check_references(document);
        }
        Self { old, new, touched: written.into_keys().chain(deleted).collect() }
    }

    pub fn workspace(&self) -> &Name {
        &self.new.workspace
    }

    /// The names of the definitions of this kind that are deleted.
    pub fn deleted(&self, kind: Kind) -> impl Iterator<Item = &str> {
        let deleted = self.touched.iter().filter(move |key| key.0 == kind && !self.new.documents.contains_key(key));
        deleted.map(|(_, name)| name.as_str())
    }

    pub fn deletes_agent(&self, agent: &Option<Name>) -> bool {
        self.deleted(Kind::Agent).any(|deleted| agent.as_deref() == Some(deleted))
    }

    fn written(&self) -> impl Iterator<Item = &Document> {
        self.touched.iter().filter_map(|key| self.new.documents.get(key))
    }

    pub fn changes(&self) -> impl Iterator<Item = Change> {
        self.touched.iter().map(|key| {
            let (action, fields) = match (self.old.documents.get(key), self.new.documents.get(key)) {
                (Some(old), Some(new)) => {
                    let fields = changed_fields(old, new);
                    (if fields.is_empty() { Action::Unchanged } else { Action::Update }, fields)
                }
                (None, _) => (Action::Create, Vec::new()),
                (_, None) => (Action::Delete, Vec::new()),
            };
            Change { action, workspace: self.new.workspace.clone(), kind: key.0, name: key.1.clone(), fields }
        })
    }

    /// A lock file that is missing or out of date is a mistake with `--locked`, and otherwise at most a note.
    pub fn check_locks(&self, must_fit: bool, mistakes: &mut Mistakes, notes: &mut Vec<String>) {
        for document in self.written() {
            let Definition::Environment(definition) = &document.definition else { continue };
            let Ok(environment) = self.new.environment(&definition.name) else { continue };
            if definition.packages.is_empty() || environment.fitting_lock().is_some() {
                continue;
            }
            let fault = if document.lock.is_some() { "no longer fits the packages" } else { "is missing" };
            let place = document.origin.of_key("packages");
            let message = format!("{}.lock {fault}", definition.name);
            let hint = format!("`hotbed env lock {}` writes it.", document.origin.file);
            if must_fit {
                mistakes.add(place, Problem::invalid(message, hint));
            } else if document.lock.is_some() {
                notes.push(format!("{place}: {message}, so they will be resolved again. {hint}"));
            }
        }
    }

    pub fn notes_on_placeholders(&self) -> impl Iterator<Item = String> {
        self.written().flat_map(validation::undeclared_placeholders)
    }

    pub fn notes_on_unset_secrets(&self, set: &[SecretInfo]) -> Vec<String> {
        let mut notes = Vec::new();
        for Document { definition, origin, .. } in self.written() {
            let (used, others) = match definition {
                Definition::Environment(environment) => (
                    &environment.secrets,
                    environment.indexes.iter().flat_map(|index| &index.password_secret).collect(),
                ),
                Definition::Snippet(snippet) => (&snippet.secrets, Vec::new()),
                Definition::Hook(handler) | Definition::Action(handler) => {
                    (&handler.secrets, Vec::from_iter(&handler.signing_secret))
                }
                _ => continue,
            };
            let names = used.iter().map(|used| used.name()).chain(others);
            notes.extend(names.filter(|&name| set.iter().all(|secret| secret.name != *name)).map(|name| {
                format!(
                    "{}: the secret `{name}` is not set yet; `hotbed secret set {name}` does that",
                    origin.of_key("name")
                )
            }));
        }
        notes
    }
}

fn changed_fields(old: &Document, new: &Document) -> Vec<String> {
    let [old, new] = [old, new].map(|document| {
        let mut fields = json!(document.definition);
        fields["lock"] = json!(document.lock);
        fields["network"] = json!([fields["network"], document.granted]);
        fields
    });
    let names = [&old, &new].into_iter().filter_map(Value::as_object).flat_map(|fields| fields.keys());
    let changed: BTreeSet<_> = names.filter(|&name| old[name] != new[name]).cloned().collect();
    changed.into_iter().collect()
}
