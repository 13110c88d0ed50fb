//! Writes backups. A backup is a tar archive of rows and packs,
//! in a form that does not depend on the kind of database or file storage.
//!
//! The entry `format` holds the schema version. Each `rows/TABLE/N` is a JSON list of rows, keyed by column name, and
//! each `packs/ID` is a pack. The last entry, `sha256`, is the checksum of all names and contents before it.

use std::io;

use serde_json::{Map, Value};
use sha2::{Digest, Sha256};
use sqlx::Row;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncWrite, AsyncWriteExt};

use super::database::SQLITE_MIGRATIONS;
use super::{Query, Store, StoreError, Transaction, homes};
use crate::model::{HandlerId, Kind, Name};

pub type Fields = Map<String, Value>;
/// A table's name, its text columns and its integer columns. Column names are separated by spaces.
pub type Table = (&'static str, &'static str, &'static str);

/// These tables refer to each other, so they are read in one transaction.
pub const SMALL_TABLES: [Table; 9] = [
    ("definitions", "workspace kind name document", ""),
    ("secrets", "workspace name sealed updated_at", ""),
    ("tokens", "hash workspace agent info", ""),
    ("resolutions", "scope key lock", ""),
    ("last_good_images", "workspace environment image", ""),
    ("sessions", "workspace agent chat ending terms", "updated"),
    ("deletions", "workspace kind name last", ""),
    ("schedules", "workspace name schedule", "served_until"),
    ("goals", "id workspace agent session goal record", ""),
];
/// These tables are read in batches, in the order of their ids.
pub const LARGE_TABLES: [Table; 4] = [
    (
        "runs",
        "id workspace chat message status summary record code agent idempotency_key request_digest environment",
        "output_count created duration_ms bytes",
    ),
    ("files", "id workspace agent info", "bytes"),
    ("calls", "id workspace kind name status record event tool_call", ""),
    ("audit", "id workspace entry", ""),
];
const HOMES: Table = ("homes", "workspace kind name info", "");
const SAVES: Table = ("saves", "workspace agent chat started sealed", "used");
const SAVED_PACKS: Table = ("saved_packs", "id workspace agent chat", "bytes");
/// Batches are small because one row may take several megabytes.
const ROWS_AT_ONCE: i64 = 32;
const BLOCK_BYTES: u64 = 512;

pub fn all_tables() -> impl Iterator<Item = Table> {
    SMALL_TABLES.into_iter().chain(LARGE_TABLES).chain([HOMES, SAVES, SAVED_PACKS])
}

pub fn format() -> i64 {
    SQLITE_MIGRATIONS.iter().map(|migration| migration.version).max().unwrap_or(0)
}

pub fn columns((_, texts, numbers): Table) -> impl Iterator<Item = (&'static str, bool)> {
    texts.split_whitespace().map(|name| (name, false)).chain(numbers.split_whitespace().map(|name| (name, true)))
}

fn select(table: Table) -> Query {
    Query::new(format!("SELECT {} FROM {}", Vec::from_iter(columns(table).map(|(name, _)| name)).join(", "), table.0))
}

async fn fetch(transaction: &mut Transaction, table: Table, query: Query) -> Result<Vec<Fields>, sqlx::Error> {
    let mut rows = Vec::new();
    for row in query.build().fetch_all(&mut **transaction).await? {
        let cell = |(name, is_number): (&str, bool)| {
            let value = if is_number {
                row.try_get::<i64, _>(name)?.into()
            } else {
                row.try_get::<Option<String>, _>(name)?.into()
            };
            Ok((name.to_owned(), value))
        };
        rows.push(columns(table).map(cell).collect::<Result<_, sqlx::Error>>()?);
    }
    Ok(rows)
}

struct Writer<W> {
    archive: W,
    digest: Sha256,
    batches: usize,
}

impl<W: AsyncWrite + Unpin> Writer<W> {
    async fn entry(&mut self, name: &str, size: u64, mut content: impl AsyncBufRead + Unpin) -> io::Result<()> {
        let mut header = tar::Header::new_gnu();
        header.set_path(name)?;
        header.set_size(size);
        header.set_mode(0o600);
        header.set_cksum();
        self.digest.update(name);
        self.archive.write_all(header.as_bytes()).await?;
        let mut missing = size;
        while missing > 0 {
            let chunk = content.fill_buf().await?;
            let length = Some(chunk.len()).filter(|&length| length > 0).ok_or(io::ErrorKind::UnexpectedEof)?;
            self.digest.update(chunk);
            self.archive.write_all(chunk).await?;
            content.consume(length);
            missing -= length as u64;
        }
        self.archive.write_all(&[0; BLOCK_BYTES as usize][..(size.next_multiple_of(BLOCK_BYTES) - size) as usize]).await
    }

    async fn text(&mut self, name: &str, text: String) -> io::Result<()> {
        self.entry(name, text.len() as u64, text.as_bytes()).await
    }

    async fn rows(&mut self, table: Table, rows: Vec<Fields>) -> io::Result<()> {
        self.batches += 1;
        self.text(&format!("rows/{}/{}", table.0, self.batches), Value::from(rows).to_string()).await
    }

    /// Adds a pack to the archive. Returns false if the pack has been deleted since its row was read.
    async fn pack(&mut self, store: &Store, id: &Name, size: u64) -> Result<bool, StoreError> {
        match store.slice(id, 0, size).open().await {
            Err(StoreError::File(error)) if error.kind() == io::ErrorKind::NotFound => return Ok(false),
            _ if size == 0 => {}
            content => self.entry(&format!("packs/{id}"), size, content?).await?,
        }
        Ok(true)
    }
}

impl Store {
    pub async fn back_up(&self, archive: impl AsyncWrite + Unpin) -> Result<(), StoreError> {
        let mut writer = Writer { archive, digest: Sha256::new(), batches: 0 };
        let end = Name::generate();
        let reader = self.readers.for_workspace("").await;
        let mut transaction = reader.database.begin_with(self.begin_at_one_moment()).await?;
        let mut small = Vec::new();
        for table in SMALL_TABLES {
            small.push((table, fetch(&mut transaction, table, select(table)).await?));
        }
        let homes = fetch(&mut transaction, HOMES, select(HOMES)).await?;
        let saves = fetch(&mut transaction, SAVES, select(SAVES)).await?;
        transaction.commit().await?;
        drop(reader);
        writer.text("format", format().to_string()).await?;
        for (table, rows) in small {
            writer.rows(table, rows).await?;
        }
        for home in homes {
            self.back_up_home(&mut writer, home).await?;
        }
        for save in saves {
            self.back_up_save(&mut writer, &save).await?;
        }
        for table in LARGE_TABLES {
            self.back_up_table(&mut writer, table, &end).await?;
        }
        writer.text("sha256", hex::encode(writer.digest.clone().finalize())).await?;
        writer.archive.write_all(&[0; 2 * BLOCK_BYTES as usize]).await?;
        Ok(writer.archive.shutdown().await?)
    }

    fn begin_at_one_moment(&self) -> &'static str {
        if self.is_shared() { "BEGIN ISOLATION LEVEL REPEATABLE READ" } else { "BEGIN" }
    }

    /// A session may be saved again at any time, so all of a save's packs are opened before any is copied. A save that
    /// lacks a pack, although no newer one has replaced it, is left out.
    async fn back_up_save(
        &self,
        writer: &mut Writer<impl AsyncWrite + Unpin>,
        session: &Fields,
    ) -> Result<(), StoreError> {
        let mut tried = Vec::new();
        'newest: loop {
            let (save, packs) = self.rows_of_save(session).await?;
            if save.is_empty() || save == tried {
                return Ok(());
            }
            let mut opened = Vec::new();
            for pack in &packs {
                let id: Name = pack["id"].as_str().unwrap_or_default().parse().map_err(io::Error::other)?;
                let size = pack["bytes"].as_u64().unwrap_or_default();
                match self.slice(&id, 0, size).open().await {
                    Err(error) if error.is_damage() => {
                        tried = save;
                        continue 'newest;
                    }
                    content => opened.push((id, size, content?)),
                }
            }
            for (id, size, content) in opened {
                writer.entry(&format!("packs/{id}"), size, content).await?;
            }
            writer.rows(SAVES, save).await?;
            return Ok(writer.rows(SAVED_PACKS, packs).await?);
        }
    }

    async fn rows_of_save(&self, session: &Fields) -> Result<(Vec<Fields>, Vec<Fields>), StoreError> {
        let of_session = |table: Table, condition: &str| {
            let mut query = select(table);
            query.push(format_args!(" WHERE {condition}"));
            for column in ["workspace", "agent", "chat"] {
                query.push(format_args!(" AND {column} = ")).push_bind(session[column].as_str());
            }
            query
        };
        let reader = self.readers.for_workspace("").await;
        let mut transaction = reader.database.begin_with(self.begin_at_one_moment()).await?;
        let save = fetch(&mut transaction, SAVES, of_session(SAVES, "sealed <> ''")).await?;
        let packs = fetch(&mut transaction, SAVED_PACKS, of_session(SAVED_PACKS, "owner IS NULL")).await?;
        transaction.commit().await?;
        Ok((save, packs))
    }

    async fn back_up_table(
        &self,
        writer: &mut Writer<impl AsyncWrite + Unpin>,
        table: Table,
        end: &Name,
    ) -> Result<(), StoreError> {
        let mut last = String::new();
        loop {
            let reader = self.readers.for_workspace("").await;
            let mut transaction = reader.database.begin().await?;
            let mut query = select(table);
            query
                .push(" WHERE id > ")
                .push_bind(&last)
                .push(" AND id < ")
                .push_bind(&**end)
                .push(" ORDER BY id LIMIT ")
                .push_bind(ROWS_AT_ONCE);
            let rows = fetch(&mut transaction, table, query).await?;
            let mut whole = Vec::new();
            transaction.commit().await?;
            drop(reader);
            if rows.is_empty() {
                return Ok(());
            }
            for row in rows {
                last = row["id"].as_str().unwrap_or_default().to_owned();
                let id = last.parse().map_err(io::Error::other)?;
                let size = row.get("bytes").and_then(Value::as_u64);
                if writer.pack(self, &id, size.unwrap_or(0)).await? {
                    whole.push(row);
                }
            }
            writer.rows(table, whole).await?;
        }
    }

    /// Calls keep overwriting a home folder's packs,
    /// so this retries until the row is the same before and after the pack is opened.
    async fn back_up_home(
        &self,
        writer: &mut Writer<impl AsyncWrite + Unpin>,
        mut row: Fields,
    ) -> Result<(), StoreError> {
        let name = |column: &str| row[column].as_str().unwrap_or_default().parse::<Name>().map_err(io::Error::other);
        let kind = if row["kind"] == "hook" { Kind::Hook } else { Kind::Action };
        let handler = HandlerId { workspace: name("workspace")?, kind, name: name("name")? };
        let (home, content) = loop {
            let home = self.home(&handler).await?;
            let content = self.home_archive(&handler, &home).open().await;
            if self.home(&handler).await? == home {
                break (home, content?);
            }
        };
        writer
            .entry(
                &format!("packs/{}", homes::pack_of(&handler, &home)),
                self.home_archive(&handler, &home).size,
                content,
            )
            .await?;
        row["info"] = serde_json::json!(home).to_string().into();
        Ok(writer.rows(HOMES, vec![row]).await?)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[tokio::test]
    async fn no_table_or_column_is_missing_from_a_backup() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path(), &Default::default()).await.unwrap();
        let query = "SELECT t.name || '.' || c.name FROM sqlite_schema t, pragma_table_info(t.name) c
                     WHERE t.type = 'table' AND c.name <> 'owner' AND t.name NOT IN (
                         '_sqlx_migrations', 'settings', 'usage', 'replicas', 'rates', 'rated_runs', 'sign_ins', 'published_images',
                         'refusals', 'runs_to_index', 'indexed_runs', 'wanted_libraries'
                     ) AND t.name NOT LIKE 'run_words%'";
        let stored: Vec<String> = sqlx::query_scalar(query).fetch_all(&store.database).await.unwrap();
        let saved =
            all_tables().flat_map(|table| columns(table).map(move |(column, _)| format!("{}.{column}", table.0)));
        assert_eq!(BTreeSet::from_iter(stored), saved.collect());
    }
}
