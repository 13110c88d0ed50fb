//! Stores the saves of sessions.
//!
//! A pack's row is inserted before the pack is written, and deleted after the pack is removed, so a crash leaves no
//! stray pack. One transaction makes a new save the latest, so a crash leaves either the old save or the new one.

use std::collections::BTreeSet;

use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use sqlx::any::AnyArguments;
use sqlx::{Any, Row};

use super::about;
use crate::model::{EventContext, Name, SessionKey, SessionTerms, Time};
use crate::store::{Json, Query, SealedPack, Store, StoreError, is_abandoned, or_empty};

#[derive(Clone, Serialize, Deserialize)]
pub struct Save {
    /// The last run whose work it holds.
    pub run: Name,
    /// The chat whose name is in its paths. A fork keeps that of its origin until it is saved again.
    pub chat: Name,
    /// A digest of each secret that it may hold.
    pub secrets: BTreeSet<String>,
    /// The variables, and after them the manifest, which says where each file is among `files`.
    pub state: SealedPack,
    pub variable_bytes: u64,
    pub files: Vec<SealedPack>,
}

impl Save {
    pub fn packs(&self) -> impl Iterator<Item = &SealedPack> {
        self.files.iter().chain([&self.state])
    }

    pub fn stored_bytes(&self) -> u64 {
        self.packs().map(SealedPack::stored_bytes).sum()
    }
}

/// Stands in for a secret's name when a save is encrypted, so that a row cannot be moved to another session.
pub fn label_of_save(agent: &str, chat: &str) -> String {
    format!("session:{agent}/{chat}")
}

fn label(key: &SessionKey) -> String {
    label_of_save(or_empty(&key.agent), &key.chat)
}

impl Store {
    /// Fails with `Unseal` if the save was encrypted with another key.
    pub async fn save_of(&self, key: &SessionKey) -> Result<Option<Save>, StoreError> {
        let query = about(key, "SELECT sealed FROM saves WHERE workspace = $1 AND agent = $2 AND chat = $3");
        let Some(row) = query.fetch_optional(&self.database).await? else { return Ok(None) };
        // A key that merely cannot be read now must not pass for another key.
        if self.key_file.try_exists()? {
            self.cipher()?;
        }
        let text = self.unseal(&key.workspace, &label(key), &row.try_get::<String, _>(0)?)?;
        serde_json::from_slice(text.expose_secret()).map_err(|error| StoreError::Query(error.into()))
    }

    /// None if the session has no save. Otherwise the context of its SessionStart event, if that has been raised.
    pub async fn start_of_saved_session(&self, key: &SessionKey) -> Result<Option<Option<EventContext>>, StoreError> {
        let query = about(key, "SELECT started FROM saves WHERE workspace = $1 AND agent = $2 AND chat = $3");
        let Some(row) = query.fetch_optional(&self.database).await? else { return Ok(None) };
        Ok(Some(row.try_get::<Option<Json<EventContext>>, _>(0)?.map(|Json(started)| started)))
    }

    /// Returns the ids for so many new packs. Follow it with `finish_save` or `abandon_save`.
    pub async fn begin_save(&self, key: &SessionKey, pack_count: usize) -> Result<Vec<Name>, StoreError> {
        let statement =
            "INSERT INTO saved_packs (workspace, agent, chat, id, owner, bytes) VALUES ($1, $2, $3, $4, $5, 0)";
        let mut ids = Vec::new();
        for _ in 0..pack_count {
            let id: Name = format!("save-{}", Name::generate()).parse().expect("an id is a name");
            let query = self.query_syncing_if(false, statement).bind(&*key.workspace).bind(or_empty(&key.agent));
            self.execute_and_keep_syncing(query.bind(&*key.chat).bind(&*id).bind(&*self.replica)).await?;
            ids.push(id);
        }
        Ok(ids)
    }

    /// Makes this the session's latest save, and removes the packs that it does not use.
    pub async fn finish_save(
        &self,
        terms: &SessionTerms,
        started: Option<&EventContext>,
        save: &Save,
        now: Time,
    ) -> Result<(), StoreError> {
        let key = &terms.info.key;
        let sealed = self.seal(&key.workspace, &label(key), &serde_json::to_vec(save).expect("it is plain data"))?;
        let mut transaction = self.database.begin().await?;

        let statement =
            "INSERT INTO saves (workspace, agent, chat, started, sealed, used) VALUES ($1, $2, $3, $4, $5, $6)
                         ON CONFLICT (workspace, agent, chat) DO UPDATE SET started = $4, sealed = $5, used = $6";
        let query = about(key, statement).bind(started.map(Json)).bind(sealed).bind(now.0.as_second());
        query.execute(&mut *transaction).await?;
        let statement =
            "INSERT INTO sessions (workspace, agent, chat, ending, terms, updated) VALUES ($1, $2, $3, '', $4, $5)
             ON CONFLICT (workspace, agent, chat) DO UPDATE SET terms = $4, updated = $5";
        about(key, statement).bind(Json(terms)).bind(now.0.as_second()).execute(&mut *transaction).await?;

        let mut unused = Query::new("UPDATE saved_packs SET owner = '' WHERE workspace = ");
        unused.push_bind(&*key.workspace).push(" AND agent = ").push_bind(or_empty(&key.agent));
        unused.push(" AND chat = ").push_bind(&*key.chat);
        for pack in save.packs() {
            unused.push(" AND id <> ").push_bind(&*pack.id);
            let statement =
                "UPDATE saved_packs SET owner = NULL, bytes = $2 WHERE id = $1 AND coalesce(owner, $3) = $3";
            let query = sqlx::query(statement).bind(&*pack.id).bind(pack.stored_bytes() as i64).bind(&*self.replica);
            if query.execute(&mut *transaction).await?.rows_affected() != 1 {
                return Err(StoreError::SessionGone);
            }
        }
        unused.build().execute(&mut *transaction).await?;
        if self.is_shared() {
            let alive = sqlx::query("SELECT id FROM replicas WHERE id = $1 FOR KEY SHARE").bind(&*self.replica);
            alive.fetch_optional(&mut *transaction).await?.ok_or(StoreError::SessionGone)?;
        }
        transaction.commit().await?;
        self.abandon_save(key).await;
        Ok(())
    }

    /// Removes the session's packs that are in no save. Any that remain are removed by a later save or start.
    pub async fn abandon_save(&self, key: &SessionKey) {
        let statement = "SELECT id FROM saved_packs
                         WHERE workspace = $1 AND agent = $2 AND chat = $3 AND (owner = '' OR owner = $4)";
        if let Err(error) = self.remove_saved_packs(about(key, statement).bind(&*self.replica)).await {
            tracing::warn!(%error, "a session's unused packs are left for now");
        }
    }

    /// Copies a save's packs for another session. Follow it with `finish_save` or `abandon_save`.
    pub async fn copy_save(&self, save: &Save, target: &SessionKey) -> Result<Save, StoreError> {
        let mut copy = save.clone();
        let ids = self.begin_save(target, save.packs().count()).await?;
        for (pack, id) in copy.files.iter_mut().chain([&mut copy.state]).zip(ids) {
            self.copy_pack(&pack.id, &id, pack.stored_bytes()).await?;
            pack.id = id;
        }
        Ok(copy)
    }

    pub(super) async fn delete_save_and(
        &self,
        key: &SessionKey,
        update: sqlx::query::Query<'static, Any, AnyArguments>,
    ) -> Result<(), StoreError> {
        let delete = async {
            let mut transaction = self.database.begin().await?;
            for statement in [
                "DELETE FROM saves WHERE workspace = $1 AND agent = $2 AND chat = $3",
                "UPDATE saved_packs SET owner = '' WHERE workspace = $1 AND agent = $2 AND chat = $3",
            ] {
                about(key, statement).execute(&mut *transaction).await?;
            }
            update.execute(&mut *transaction).await?;
            Ok(transaction.commit().await?)
        };
        Box::pin(self.erasing(delete)).await?;
        self.abandon_save(key).await;
        Ok(())
    }

    /// Removes the packs of deleted saves, and those that a dead process was writing.
    pub async fn remove_abandoned_saves(&self) -> Result<(), StoreError> {
        let statement =
            concat!("SELECT id FROM saved_packs WHERE owner IS NOT NULL AND ", is_abandoned!(), " LIMIT 100");
        while self.remove_saved_packs(sqlx::query(statement).bind(&*self.replica)).await? {}
        Ok(())
    }

    /// Returns whether the query has found any.
    async fn remove_saved_packs(
        &self,
        ids: sqlx::query::Query<'static, Any, AnyArguments>,
    ) -> Result<bool, StoreError> {
        let mut packs = Vec::<Name>::new();
        let mut delete = Query::new("DELETE FROM saved_packs WHERE id IN (NULL");
        for row in ids.fetch_all(&self.database).await? {
            let id = row.try_get::<String, _>(0)?;
            delete.push(", ").push_bind(&id);
            packs.push(id.parse().map_err(std::io::Error::other)?);
        }
        if packs.is_empty() {
            return Ok(false);
        }
        self.remove_packs(&packs).await?;
        delete.push(")");
        Box::pin(self.erasing(async { Ok(delete.build().execute(&self.database).await.map(|_| true)?) })).await
    }
}
