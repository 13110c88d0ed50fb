//! Storing and deleting definitions, all or none.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};

use super::catalog::Catalog;
use super::validation::{self, Validator};
use super::{Admin, Service, grants};
use crate::model::{
    Action, Applied, ApplyRequest, AuditEntry, Change, Code, Definition, Document, Key, Kind, Mistakes, Name, Origin,
    Problem,
};

/// By workspace.
type Incoming = BTreeMap<Name, BTreeMap<Key, Document>>;

/// One workspace before and after.
struct Plan {
    old: Arc<Catalog>,
    new: Catalog,
    /// What is written or deleted.
    touched: Vec<Key>,
}

pub enum Saving {
    Done,
    Refused(Mistakes),
    /// With what is stored now.
    Overtaken(Box<Option<Definition>>),
}

impl Service {
    pub async fn apply(self: &Arc<Self>, admin: &Admin, request: ApplyRequest) -> Result<Applied, Problem> {
        let _alone = self.right_to_change().await?;
        let incoming = sort_by_workspace(admin, request.documents)?;
        let (mut plans, mut mistakes, mut notes) = (Vec::new(), Mistakes::default(), Vec::new());
        for (workspace, documents) in incoming {
            let old = self.catalog(&workspace).await?;
            // A workspace of which the files hold only the settings is not theirs to prune.
            let has_only_settings = documents.len() == 1 && documents.keys().all(|(kind, _)| *kind == Kind::Workspace);
            let is_pruned = |key: &&Key| {
                request.prune && !has_only_settings && key.0 != Kind::Workspace && !documents.contains_key(key)
            };
            let removed = old.documents.keys().filter(is_pruned).cloned().collect();
            let plan = self.plan(admin, old.clone(), documents, removed, &mut mistakes);
            check_locks(&plan, request.locked, &mut mistakes, &mut notes);
            notes.extend(plan.written().flat_map(validation::undeclared_placeholders));
            notes.extend(self.unset_secrets(&plan).await?);
            plans.push(plan);
        }
        mistakes.into_result()?;
        let changes = plans.iter().flat_map(Plan::changes).collect();
        if !request.dry_run {
            self.commit(admin, plans).await?;
        }
        Ok(Applied { dry_run: request.dry_run, changes, notes })
    }

    /// Stores one definition, if what it replaces is still at the revision that its editor saw.
    pub async fn save(
        self: &Arc<Self>,
        admin: &Admin,
        definition: Definition,
        seen: Option<&str>,
    ) -> Result<Saving, Problem> {
        let _alone = self.right_to_change().await?;
        let (old, key) = (self.catalog(&admin.workspace).await?, definition.key());
        let stored = old.documents.get(&key);
        if stored.map(|stored| stored.definition.revision()).as_deref() != seen {
            return Ok(Saving::Overtaken(Box::new(stored.map(|stored| stored.definition.clone()))));
        }
        let (lock, full_path) =
            stored.map(|stored| (stored.lock.clone(), stored.origin.full_path.clone())).unwrap_or_default();
        let origin = Origin { file: format!("{}s/{}", key.0, key.1), full_path, ..Origin::default() };
        let (document, mut mistakes) =
            (Document { definition, lock, origin, granted: Vec::new() }, Mistakes::default());
        let incoming = sort_by_workspace(admin, vec![document])?.remove(&admin.workspace).unwrap_or_default();
        let plan = self.plan(admin, old, incoming, Vec::new(), &mut mistakes);
        if !mistakes.0.is_empty() {
            return Ok(Saving::Refused(mistakes));
        }
        self.commit(admin, vec![plan]).await.map(|()| Saving::Done)
    }

    /// Refused while anything needs it.
    pub async fn delete_definition(
        self: &Arc<Self>,
        admin: &Admin,
        kind: Kind,
        name: &str,
    ) -> Result<Definition, Problem> {
        let _alone = self.right_to_change().await?;
        let old = self.catalog(&admin.workspace).await?;
        let deleted = old.definition(kind, name).cloned().map_err(|missing| match (kind, name) {
            (Kind::Environment, "default") => {
                Problem::invalid("`default` is built in", "Only a changed one can be deleted.")
            }
            _ => missing,
        })?;
        let mut mistakes = Mistakes::default();
        let plan = self.plan(admin, old, BTreeMap::new(), vec![(kind, name.to_owned())], &mut mistakes);
        mistakes.into_result().map_err(|needed| {
            let message = format!("the {kind} `{name}` is in use. Without it: {}", needed.message);
            Problem::new(Code::Conflict, message, "Change or delete what needs it first.")
        })?;
        self.commit(admin, vec![plan]).await.map(|()| deleted)
    }

    /// The catalogs that there would be with these documents, which must be sound.
    pub(super) async fn preview(
        &self,
        admin: &Admin,
        documents: Vec<Document>,
    ) -> Result<BTreeMap<Name, Catalog>, Problem> {
        let (mut catalogs, mut mistakes) = (BTreeMap::new(), Mistakes::default());
        for (workspace, documents) in sort_by_workspace(admin, documents)? {
            let plan = self.plan(admin, self.catalog(&workspace).await?, documents, Vec::new(), &mut mistakes);
            catalogs.insert(workspace, plan.new);
        }
        mistakes.into_result().map(|()| catalogs)
    }

    fn plan(
        &self,
        admin: &Admin,
        old: Arc<Catalog>,
        mut incoming: BTreeMap<Key, Document>,
        removed: Vec<Key>,
        mistakes: &mut Mistakes,
    ) -> Plan {
        incoming
            .iter_mut()
            .for_each(|(key, document)| grants::settle(admin, document, old.documents.get(key), mistakes));
        let mut documents = old.documents.clone();
        documents.retain(|key, _| !removed.contains(key));
        documents.extend(incoming.clone());
        let new = Catalog::new(old.workspace.clone(), documents);
        let mut validator = Validator { catalog: &new, ceiling: self.config.ceiling(), mistakes };
        incoming.values().for_each(|document| validator.check_content(document));
        new.documents.values().for_each(|document| validator.check_references(document));
        Plan { old, new, touched: incoming.into_keys().chain(removed).collect() }
    }

    async fn unset_secrets(&self, plan: &Plan) -> Result<Vec<String>, Problem> {
        let set = self.store.secrets(&plan.new.workspace).await?;
        let mut notes = Vec::new();
        for Document { definition, origin, .. } in plan.written() {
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
        Ok(notes)
    }

    async fn commit(self: &Arc<Self>, admin: &Admin, plans: Vec<Plan>) -> Result<(), Problem> {
        let mut audit = Vec::new();
        for Change { action, workspace, kind, name, fields } in plans.iter().flat_map(Plan::changes).collect::<Vec<_>>()
        {
            if (action, kind) == (Action::Delete, Kind::Agent) {
                let is_its = |agent: &Option<Name>| agent.as_deref() == Some(&name);
                self.forget_tokens(|token| token.workspace.as_ref() == Some(&workspace) && is_its(&token.agent));
                self.close_sessions(&workspace, |key| is_its(&key.agent)).await?;
            }
            if action != Action::Unchanged {
                audit.push(AuditEntry {
                    workspace: Some(workspace),
                    fields,
                    ..admin.audit(format!("{action} {kind}"), name)
                });
            }
        }
        let writes = plans
            .iter()
            .flat_map(|plan| plan.touched.iter().map(|key| (&plan.new.workspace, key, plan.new.documents.get(key))));
        let writes: Vec<_> = writes.collect();
        let mut catalogs = self.catalogs.lock().await;
        // Forgotten first, so that a caller who leaves halfway cannot leave an old one behind.
        plans.iter().for_each(|plan| drop(catalogs.remove(&plan.new.workspace)));
        self.store.write_documents(&writes, &audit).await?;
        drop(catalogs);
        for plan in &plans {
            self.follow_up_on_change(&plan.old).await?;
            self.finish_deletions(&plan.new.workspace).await?;
        }
        Ok(())
    }

    /// Brings into line what hooks and actions have outside the database.
    pub(super) async fn follow_up_on_change(&self, old: &Catalog) -> Result<(), Problem> {
        let new = self.catalog(&old.workspace).await?;
        for listener in old.all_listeners().collect::<Vec<_>>() {
            if new.definition(listener.id.kind, &listener.id.name).is_err() {
                self.store.remove_home_packs(&listener.id).await?;
            }
        }
        self.load_schedules(&new).await
    }
}

fn sort_by_workspace(admin: &Admin, documents: Vec<Document>) -> Result<Incoming, Problem> {
    let (mut incoming, mut mistakes) = (Incoming::new(), Mistakes::default());
    for (place, mut document) in documents.into_iter().enumerate() {
        if document.origin.file.is_empty() {
            document.origin.file = format!("documents[{place}]");
        }
        let workspace = document.definition.take_workspace().unwrap_or_else(|| admin.workspace.clone());
        if let Err(problem) = admin.check_reaches(&workspace) {
            mistakes.add(document.origin.of_key("workspace"), problem);
        }
        let ((kind, name), place) = (document.definition.key(), document.origin.of_key("name"));
        if let Some(first) = incoming.entry(workspace).or_default().insert((kind, name.clone()), document) {
            let message = format!("the {kind} `{name}` is defined at {} too", first.origin.of_key("name"));
            mistakes.add(place, Problem::invalid(message, "Rename or remove one."));
        }
    }
    mistakes.into_result().map(|()| incoming)
}

fn check_locks(plan: &Plan, must_fit: bool, mistakes: &mut Mistakes, notes: &mut Vec<String>) {
    for document in plan.written() {
        let Definition::Environment(definition) = &document.definition else { continue };
        let Ok(environment) = plan.new.environment(&definition.name) else { continue };
        if definition.packages.is_empty() || environment.fitting_lock().is_some() {
            continue;
        }
        let fault = if document.lock.is_some() { "no longer fits the packages" } else { "is missing" };
        let (place, message) = (document.origin.of_key("packages"), format!("{}.lock {fault}", definition.name));
        let hint = format!("`hotbed env lock {}` writes it.", document.origin.file);
        if must_fit {
            mistakes.add(place, Problem::invalid(message, hint));
        } else if document.lock.is_some() {
            notes.push(format!("{place}: {message}, so they will be resolved again. {hint}"));
        }
    }
}

impl Plan {
    fn written(&self) -> impl Iterator<Item = &Document> {
        self.touched.iter().filter_map(|key| self.new.documents.get(key))
    }

    fn changes(&self) -> impl Iterator<Item = Change> {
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
}

fn changed_fields(old: &Document, new: &Document) -> Vec<String> {
    let [old, new] = [old, new].map(|document| {
        let mut fields = json!(document.definition);
        fields["lock"] = json!(document.lock);
        fields["network"] = json!([fields["network"], document.granted]);
        fields
    });
    let names = [&old, &new].into_iter().filter_map(Value::as_object).flat_map(|fields| fields.keys());
    let changed: std::collections::BTreeSet<_> = names.filter(|&name| old[name] != new[name]).cloned().collect();
    changed.into_iter().collect()
}
