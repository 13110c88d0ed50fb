//! Changes to a workspace: its definitions, tokens and secrets, and deleting it.
//!
//! Each change is checked and stored under the lock of its workspaces. Memory is changed only after the store has taken
//! the change, and in a task that goes on if the client leaves. Whatever is slow, such as a SessionEnd hook or removing
//! many rows, happens outside the lock.

use std::collections::BTreeSet;
use std::sync::Arc;

use secrecy::SecretSlice;

use super::replica_sync::ReplicaSync;
use super::storage::Storage;
use crate::auth::{Admin, Auth, Operator, Tokens};
use crate::context::Context;
use crate::definitions::change_set::{self, ChangeSet, Documents};
use crate::definitions::{Catalog, ChangeLock, Definitions};
use crate::events::Schedules;
use crate::images::Images;
use crate::installs::Installs;
use crate::model::{
    Action, Applied, ApplyRequest, AuditEntry, Change, Code, Definition, Document, Kind, Mistakes, Name, NewToken,
    Origin, Problem, SecretInfo, SecretName, TokenRequest,
};
use crate::runs::Runs;
use crate::sandboxes::Sandboxes;

pub struct Changes {
    pub(crate) context: Arc<Context>,
    pub(crate) auth: Arc<Auth>,
    pub(crate) definitions: Arc<Definitions>,
    pub(crate) images: Arc<Images>,
    pub(crate) installs: Arc<Installs>,
    pub(crate) sandboxes: Arc<Sandboxes>,
    pub(crate) schedules: Arc<Schedules>,
    pub(crate) runs: Arc<Runs>,
    pub(crate) storage: Arc<Storage>,
    pub(crate) sync: Arc<ReplicaSync>,
}

/// What came of saving a definition in the console's editor.
pub enum Saving {
    Done,
    Refused(Mistakes),
    /// Someone else has changed it meanwhile. This is what is stored now.
    Overtaken(Box<Option<Definition>>),
}

impl Changes {
    /// Stores all of the documents, or none.
    pub async fn apply(self: &Arc<Self>, admin: &Admin, request: ApplyRequest) -> Result<Applied, Problem> {
        let by_workspace = change_set::sort_by_workspace(admin, request.documents)?;
        let lock = self.lock(admin, by_workspace.keys()).await?;
        let mut change_sets = Vec::new();
        let mut mistakes = Mistakes::default();
        let mut notes = Vec::new();
        for (workspace, documents) in by_workspace {
            let old = self.definitions.catalogs.get(&workspace).await?;
            let deleted = if request.prune { change_set::missing_from(&documents, &old) } else { Vec::new() };
            let change_set =
                ChangeSet::new(admin, old, documents, deleted, self.context.config.ceiling(), &mut mistakes);
            change_set.check_locks(request.locked, &mut mistakes, &mut notes);
            notes.extend(change_set.notes_on_placeholders());
            notes.extend(change_set.notes_on_unset_secrets(&self.context.store.secrets(&workspace).await?));
            change_sets.push(change_set);
        }
        mistakes.into_result()?;
        let changes = change_sets.iter().flat_map(ChangeSet::changes).collect();
        if !request.dry_run {
            self.commit(admin, lock, change_sets).await?;
        }
        Ok(Applied { dry_run: request.dry_run, changes, notes })
    }

    /// Stores one definition, provided that the stored one is still at the revision that its editor saw.
    pub async fn save(
        self: &Arc<Self>,
        admin: &Admin,
        definition: Definition,
        seen: Option<&str>,
    ) -> Result<Saving, Problem> {
        let lock = self.lock(admin, [&admin.workspace]).await?;
        let old = self.definitions.catalogs.get(&admin.workspace).await?;
        let (kind, name) = definition.key();
        let stored = old.documents.get(&definition.key());
        if stored.map(|stored| stored.definition.revision()).as_deref() != seen {
            return Ok(Saving::Overtaken(Box::new(stored.map(|stored| stored.definition.clone()))));
        }
        let origin = Origin {
            file: format!("{kind}s/{name}"),
            full_path: stored.map(|stored| stored.origin.full_path.clone()).unwrap_or_default(),
            ..Origin::default()
        };
        let document =
            Document { definition, lock: stored.and_then(|stored| stored.lock.clone()), origin, granted: Vec::new() };
        let written =
            change_set::sort_by_workspace(admin, vec![document])?.remove(&admin.workspace).unwrap_or_default();
        let mut mistakes = Mistakes::default();
        let change_set = ChangeSet::new(admin, old, written, Vec::new(), self.context.config.ceiling(), &mut mistakes);
        if !mistakes.0.is_empty() {
            return Ok(Saving::Refused(mistakes));
        }
        self.commit(admin, lock, vec![change_set]).await.map(|()| Saving::Done)
    }

    /// Refused while another definition needs it.
    pub async fn delete_definition(
        self: &Arc<Self>,
        admin: &Admin,
        kind: Kind,
        name: &str,
    ) -> Result<Definition, Problem> {
        let lock = self.lock(admin, [&admin.workspace]).await?;
        let old = self.definitions.catalogs.get(&admin.workspace).await?;
        let definition = old.definition(kind, name).cloned().map_err(|missing| match (kind, name) {
            (Kind::Environment, "default") => {
                Problem::invalid("`default` is built in", "Only a changed one can be deleted.")
            }
            _ => missing,
        })?;
        let deleted = vec![(kind, name.to_owned())];
        let mut mistakes = Mistakes::default();
        let change_set =
            ChangeSet::new(admin, old, Documents::new(), deleted, self.context.config.ceiling(), &mut mistakes);
        mistakes.into_result().map_err(|needed| {
            let message = format!("the {kind} `{name}` is in use. Without it: {}", needed.message);
            Problem::new(Code::Conflict, message, "Change or delete what needs it first.")
        })?;
        self.commit(admin, lock, vec![change_set]).await.map(|()| definition)
    }

    /// Deletes the workspace with all that it holds.
    pub async fn delete_workspace(self: &Arc<Self>, operator: &Operator, name: &Name) -> Result<Definition, Problem> {
        let changes = self.clone();
        let operator = operator.clone();
        let name = name.clone();
        self.context.run_to_end(async move { changes.close_and_delete(&operator, &name).await }).await
    }

    async fn close_and_delete(&self, operator: &Operator, name: &Name) -> Result<Definition, Problem> {
        let store = &self.context.store;
        let settings = self.definitions.workspace(operator, name).await?;
        let in_use =
            || Problem::new(Code::Conflict, format!("`{name}` has live runs"), "Wait for them, or cancel them.");
        let _closed = self.runs.active.close_workspace(name).ok_or_else(in_use)?;
        if store.has_runs_elsewhere(name).await? {
            return Err(in_use());
        }
        // Before the deletion, so that its SessionEnd hooks are still there to be called.
        Box::pin(self.runs.sessions.close_all(&self.operator_in(name)?, |_| true)).await?;

        let lock = self.lock(operator, [name]).await?;
        let old = self.definitions.catalogs.get(name).await?;
        // Other replicas have gone on admitting runs while the hooks ran.
        if store.has_runs_elsewhere(name).await? {
            return Err(in_use());
        }
        let written = store.begin_deleting_workspace(name, operator.audit_for_all("delete workspace", name)).await;
        self.definitions.catalogs.invalidate(name);
        written?;
        self.auth.tokens.forget(|token| token.workspace.as_ref() == Some(name));
        self.sandboxes.destroy_warm(|workspace, _| workspace == name);
        self.update_handlers(&old).await?;
        drop(lock);

        self.installs.forget(name).await;
        self.storage.finish_deletions(name).await?;
        Ok(settings)
    }

    pub async fn create_token(&self, admin: &Admin, request: TokenRequest) -> Result<NewToken, Problem> {
        Tokens::check_request(admin, &request)?;
        // So that neither the agent nor the workspace is deleted meanwhile.
        let _lock = self.lock(admin, [&admin.workspace]).await?;
        if let Some(agent) = &request.agent {
            self.definitions.get(admin, Kind::Agent, agent).await?;
        }
        self.auth.tokens.issue(admin, request).await
    }

    pub async fn set_secret(
        &self,
        admin: &Admin,
        name: &SecretName,
        value: SecretSlice<u8>,
    ) -> Result<SecretInfo, Problem> {
        // So that the workspace is not deleted meanwhile.
        let _lock = self.lock(admin, [&admin.workspace]).await?;
        let info = self.definitions.secrets.set(admin, name, value).await?;
        // A build may have failed for lack of this secret, as the password of a package index.
        self.images.forget_failed_builds(&*self.definitions.catalogs.get(&admin.workspace).await?);
        Ok(info)
    }

    /// While the lock is held, the catalogs of these workspaces are current.
    async fn lock(&self, admin: &Admin, workspaces: impl IntoIterator<Item = &Name>) -> Result<ChangeLock, Problem> {
        let lock = self.definitions.catalogs.lock(workspaces.into_iter().cloned().collect::<BTreeSet<_>>()).await?;
        self.sync.catch_up().await?;
        // The change that held the lock before may have deleted the caller's workspace.
        admin.check_not_revoked()?;
        Ok(lock)
    }

    async fn commit(
        self: &Arc<Self>,
        admin: &Admin,
        lock: ChangeLock,
        change_sets: Vec<ChangeSet>,
    ) -> Result<(), Problem> {
        let changes = self.clone();
        let admin = admin.clone();
        let commit = async move {
            changes.write(&admin, &change_sets).await?;
            let mut result = Ok(());
            for change_set in &change_sets {
                result = result.and(changes.update_handlers(&change_set.old).await);
            }
            drop(lock);
            for change_set in &change_sets {
                result = result.and(changes.clean_up_after(change_set).await);
            }
            result
        };
        self.context.run_to_end(commit).await
    }

    /// Writes to the store in one transaction, and then brings the catalogs and tokens in memory up to date.
    async fn write(&self, admin: &Admin, change_sets: &[ChangeSet]) -> Result<(), Problem> {
        let mut audit = Vec::new();
        let mut writes = Vec::new();
        for change_set in change_sets {
            for Change { action, workspace, kind, name, fields } in change_set.changes() {
                if action != Action::Unchanged {
                    let entry = admin.audit(format!("{action} {kind}"), name);
                    audit.push(AuditEntry { workspace: Some(workspace), fields, ..entry });
                }
            }
            for key in &change_set.touched {
                writes.push((change_set.workspace(), key, change_set.new.documents.get(key)));
            }
        }
        let written = self.context.store.write_documents(&writes, &audit).await;
        // Also after a failure, since the database may have committed and only its answer been lost.
        for change_set in change_sets {
            self.definitions.catalogs.invalidate(change_set.workspace());
            self.schedules.mark_stale(change_set.workspace());
        }
        written?;
        for change_set in change_sets {
            self.auth.tokens.forget(|token| {
                token.workspace.as_ref() == Some(change_set.workspace()) && change_set.deletes_agent(&token.agent)
            });
        }
        Ok(())
    }

    /// Reloads the workspace's schedules, and removes the homes of the handlers that it no longer has.
    async fn update_handlers(&self, old: &Catalog) -> Result<(), Problem> {
        self.schedules.reload(&old.workspace).await?;
        let new = self.definitions.catalogs.get(&old.workspace).await?;
        for handler in old.all_handlers().collect::<Vec<_>>() {
            if new.definition(handler.id.kind, &handler.id.name).is_err() {
                self.context.store.remove_home_packs(&handler.id).await?;
            }
        }
        Ok(())
    }

    /// Closes the sessions of deleted agents, and removes the calls of deleted handlers.
    async fn clean_up_after(&self, change_set: &ChangeSet) -> Result<(), Problem> {
        let workspace = change_set.workspace();
        if change_set.deleted(Kind::Agent).next().is_some() {
            let operator = self.operator_in(workspace)?;
            Box::pin(self.runs.sessions.close_all(&operator, |key| change_set.deletes_agent(&key.agent))).await?;
        }
        self.storage.finish_deletions(workspace).await
    }

    /// For clean-up that must not depend on the caller's token, which may be revoked meanwhile.
    fn operator_in(&self, workspace: &Name) -> Result<Admin, Problem> {
        self.auth.socket_owner().in_workspace(Some(workspace.clone()))?.into_admin()
    }
}
