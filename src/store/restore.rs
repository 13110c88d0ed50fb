//! Restores a backup. The store need not use the same kind of database or file storage as the one that was backed up.

use std::io::{self, BufRead, BufReader, Read};

use secrecy::ExposeSecret;
use serde_json::Value;
use sha2::{Digest, Sha256};
use sqlx::AssertSqlSafe;

use super::backup::{Fields, LARGE_TABLES, SMALL_TABLES, Table, all_tables, columns, format};
use super::sessions::label_of_save;
use super::{Query, Store, StoreError, Transaction, secrets, without_nul};
use crate::model::{Name, Time};

/// Where to find the key with which a backup's secrets were encrypted.
pub enum SecretsKey {
    /// The store already has the same key, or the backup has no secrets.
    InPlace,
    /// The key in hexadecimal. A store without a key adopts it.
    /// Otherwise the secrets are re-encrypted with the store's.
    Given(String),
    /// The key is not available, so the secrets are not restored.
    Lost,
}

impl Store {
    /// Restores the whole backup or none of it. The store must be empty.
    ///
    /// Returns how many saved sessions cannot be opened with the store's key.
    pub async fn restore(&self, archive: impl Read, key: &SecretsKey) -> Result<usize, StoreError> {
        let mut transaction = self.database.begin().await?;
        for (table, ..) in SMALL_TABLES
            .iter()
            .chain(&LARGE_TABLES)
            .filter(|(table, ..)| !["audit", "resolutions", "last_good_images"].contains(table))
        {
            if sqlx::query(AssertSqlSafe(format!("SELECT 1 FROM {table} LIMIT 1")))
                .fetch_optional(&mut *transaction)
                .await?
                .is_some()
            {
                return Err(StoreError::Backup(format!("the store has {table} of its own, so restore into a new one")));
            }
        }
        let mut packs = Vec::new();
        let restored = match self.read_backup(&mut transaction, archive, key, &mut packs).await {
            Ok(locked_saves) => transaction.commit().await.map(|()| locked_saves).map_err(Into::into),
            failure => failure,
        };
        for id in packs.iter().filter(|_| restored.is_err()) {
            self.remove_pack(id).await?;
        }
        restored
    }

    async fn read_backup(
        &self,
        transaction: &mut Transaction,
        archive: impl Read,
        key: &SecretsKey,
        packs: &mut Vec<Name>,
    ) -> Result<usize, StoreError> {
        let damaged = || StoreError::Backup("it is damaged, cut short, or no backup of hotbed".to_owned());
        let mut archive = tar::Archive::new(archive);
        let mut digest = Sha256::new();
        let mut their_format = format();
        let mut locked_saves = 0;
        for entry in archive.entries().map_err(|_| damaged())? {
            let entry = entry.map_err(|_| damaged())?;
            let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
            let size = entry.size();
            let expected = hex::encode(digest.clone().finalize());
            let mut content = BufReader::with_capacity(1 << 20, entry);
            digest.update(&name);
            if let Some(id) = name.strip_prefix("packs/") {
                let id = &*packs.push_mut(id.parse().map_err(|_| damaged())?);
                // An earlier restore that was killed may have left this pack behind.
                self.remove_pack(id).await?;
                let mut pack = self.write_pack(id);
                while !content.fill_buf()?.is_empty() {
                    digest.update(content.buffer());
                    pack.append(content.buffer()).await?;
                    content.consume(content.buffer().len());
                }
                pack.finish(size).await?;
                continue;
            }
            let text = io::read_to_string(content).map_err(|_| damaged())?;
            digest.update(&text);
            let table = all_tables().find(|table| name.starts_with(&format!("rows/{}/", table.0)));
            match (&*name, table) {
                ("format", _) if let Some(theirs) = text.parse().ok().filter(|&theirs| theirs <= format()) => {
                    their_format = theirs;
                }
                ("format", _) if text.parse::<i64>().is_ok() => {
                    return Err(StoreError::Backup("a newer hotbed made it".to_owned()));
                }
                ("sha256", _) if text == expected => {
                    if their_format <= 7 {
                        self.upgrade_calls(transaction).await?;
                        let stamp = sqlx::query("UPDATE sessions SET updated = $1 WHERE updated IS NULL");
                        stamp.bind(Time::now().0.as_second()).execute(&mut **transaction).await?;
                    }
                    let defined = sqlx::query_scalar::<_, String>("SELECT DISTINCT workspace FROM definitions");
                    let defined = defined.fetch_all(&mut **transaction).await?;
                    let changed = Vec::from_iter(defined.iter().map(String::as_str).chain([""]));
                    return self.note_changes(transaction, changed).await.map(|()| locked_saves);
                }
                (_, Some(("secrets", ..))) if matches!(key, SecretsKey::Lost) => {}
                (_, Some(table)) => {
                    for mut row in serde_json::from_str::<Vec<Fields>>(&text).map_err(|_| damaged())? {
                        match table.0 {
                            "secrets" => self.reseal(text_of(&row, "name"), &mut row, key)?,
                            "saves" => locked_saves += usize::from(!self.reseal_save(&mut row, key)?),
                            _ => {}
                        }
                        insert(transaction, table, row).await?;
                    }
                }
                _ => break,
            }
        }
        Err(damaged())
    }

    /// Returns false, and leaves the row as it is, if the key does not open it. The right key may yet be put in place.
    fn reseal_save(&self, row: &mut Fields, key: &SecretsKey) -> Result<bool, StoreError> {
        match self.reseal(label_of_save(&text_of(row, "agent"), &text_of(row, "chat")), row, key) {
            Err(StoreError::Backup(_)) => Ok(false),
            resealed => resealed.map(|()| true),
        }
    }

    fn reseal(&self, name: String, row: &mut Fields, key: &SecretsKey) -> Result<(), StoreError> {
        let refuse = |fault| StoreError::Backup(format!("{fault}: give that key with --key, or --without-secrets"));
        let cipher = match key {
            SecretsKey::Given(digits) => secrets::cipher(digits.as_bytes())?,
            _ => self.cipher().map_err(|_| refuse("its secrets need the key that they were stored with"))?,
        };
        let workspace = text_of(row, "workspace");
        let value = secrets::open(&cipher, &workspace, &name, &text_of(row, "sealed"));
        let value = value.ok_or_else(|| refuse("the key is not the one that its secrets were stored with"))?;
        if let SecretsKey::Given(digits) = key {
            self.keep_key(digits.trim())?;
        }
        row["sealed"] = self.seal(&workspace, &name, value.expose_secret())?.into();
        Ok(())
    }
}

fn text_of(row: &Fields, column: &str) -> String {
    row.get(column).and_then(Value::as_str).unwrap_or_default().to_owned()
}

async fn insert(transaction: &mut Transaction, table: Table, row: Fields) -> Result<(), StoreError> {
    let text = |column: &str| row.get(column).and_then(Value::as_str);
    let mut query = Query::new(format!(
        "INSERT INTO {} ({}) VALUES (",
        table.0,
        Vec::from_iter(columns(table).map(|(name, _)| name)).join(", ")
    ));
    for (place, (column, is_number)) in columns(table).enumerate() {
        query.push(if place == 0 { "" } else { ", " });
        match is_number {
            true => query.push_bind(row.get(column).and_then(Value::as_i64)),
            false => query.push_bind(text(column).map(|text| without_nul(text).into_owned())),
        };
    }
    query.push(") ON CONFLICT DO NOTHING");
    query.build().execute(&mut **transaction).await?;
    Ok(())
}
