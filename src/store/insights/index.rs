//! Indexes runs a little after they have ended, so that no run waits for that.

use sqlx::Row;

use super::words;
use crate::model::{LibraryKind, Name, Run, Time};
use crate::store::{Store, StoreError, Transaction};

const BATCH_RUNS: usize = 200;
/// A batch holds the connection that runs write through, so it ends early if its runs have many words.
const BATCH_TERM_BYTES: usize = 512 << 10;
/// Room for the runs of one millisecond.
const NUMBERS_EACH_MILLISECOND: i64 = 1 << 16;

struct Entry {
    workspace: Name,
    environment: Name,
    terms: String,
    libraries: Vec<(LibraryKind, String)>,
}

/// The lowest number in `indexed_runs` for a run that is created at this time.
pub fn number_at(time: Time) -> i64 {
    time.0.as_millisecond().saturating_mul(NUMBERS_EACH_MILLISECOND)
}

/// The numbers for the millisecond with which this id begins.
pub fn number_of(id: &str) -> std::ops::Range<i64> {
    let millisecond = id.get(..12).and_then(|digits| i64::from_str_radix(digits, 16).ok()).unwrap_or_default();
    let first = millisecond.saturating_mul(NUMBERS_EACH_MILLISECOND);
    first..first.saturating_add(NUMBERS_EACH_MILLISECOND)
}

impl Store {
    /// Deals with one batch, of the newest runs. Returns whether more may be left.
    pub async fn index_some_runs(&self) -> Result<bool, StoreError> {
        let _turn = self.indexing.lock().await;
        let reader = self.readers.for_workspace("").await;
        let waiting =
            sqlx::query_scalar("SELECT id FROM runs_to_index ORDER BY id DESC LIMIT $1").bind(BATCH_RUNS as i64);
        let ids: Vec<String> = waiting.fetch_all(reader.database).await?;
        let (mut entries, mut bytes) = (Vec::new(), 0);
        for id in ids.iter().rev() {
            let query = sqlx::query("SELECT record, code FROM runs WHERE id = $1").bind(id);
            let entry = match query.fetch_optional(reader.database).await? {
                Some(row) => {
                    let (record, code): (String, String) = (row.try_get(0)?, row.try_get(1)?);
                    tokio::task::spawn_blocking(move || entry_of(&record, &code)).await.map_err(std::io::Error::from)?
                }
                None => None,
            };
            bytes += entry.as_ref().map_or(0, |entry| entry.terms.len());
            entries.push((id, entry));
            if bytes > BATCH_TERM_BYTES {
                break;
            }
        }
        drop(reader);
        if entries.is_empty() {
            return Ok(false);
        }
        let mut transaction = self.database.begin().await?;
        for (id, entry) in &entries {
            self.write_entry(&mut transaction, id, entry.as_ref()).await?;
        }
        transaction.commit().await?;
        Ok(ids.len() == BATCH_RUNS || entries.len() < ids.len())
    }

    async fn write_entry(
        &self,
        transaction: &mut Transaction,
        id: &str,
        entry: Option<&Entry>,
    ) -> Result<(), sqlx::Error> {
        let was_waiting =
            sqlx::query("DELETE FROM runs_to_index WHERE id = $1").bind(id).execute(&mut **transaction).await?;
        // Another replica has been quicker.
        if was_waiting.rows_affected() == 0 {
            return Ok(());
        }
        if !self.is_shared() {
            let forget = sqlx::query_scalar("DELETE FROM indexed_runs WHERE run = $1 RETURNING number").bind(id);
            if let Some::<i64>(number) = forget.fetch_optional(&mut **transaction).await? {
                sqlx::query("DELETE FROM run_words WHERE rowid = $1").bind(number).execute(&mut **transaction).await?;
            }
        }
        // The run may have been deleted since it was read.
        let found = sqlx::query("SELECT 1 FROM runs WHERE id = $1").bind(id).fetch_optional(&mut **transaction).await?;
        let Some(entry) = entry.filter(|_| found.is_some()) else { return Ok(()) };
        let add_terms = if self.is_shared() {
            sqlx::query("INSERT INTO run_words (run, words) VALUES ($1, CAST($2 AS tsvector)) ON CONFLICT DO NOTHING")
                .bind(id)
        } else {
            let statement = "INSERT INTO indexed_runs (number, run)
                             SELECT coalesce(max(number) + 1, $2), $1 FROM indexed_runs WHERE number >= $2 AND number < $3
                             RETURNING number";
            let numbers = number_of(id);
            let number = sqlx::query_scalar::<_, i64>(statement).bind(id).bind(numbers.start).bind(numbers.end);
            sqlx::query("INSERT INTO run_words (rowid, words) VALUES ($1, $2)")
                .bind(number.fetch_one(&mut **transaction).await?)
        };
        add_terms.bind(&entry.terms).execute(&mut **transaction).await?;
        for (kind, name) in &entry.libraries {
            let statement = "INSERT INTO wanted_libraries (workspace, run, environment, kind, name)
                             VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING";
            let query = sqlx::query(statement).bind(&*entry.workspace).bind(id).bind(&*entry.environment);
            query.bind(crate::store::Json(kind)).bind(name).execute(&mut **transaction).await?;
        }
        Ok(())
    }
}

/// None for a damaged record, which must not hold up the others.
fn entry_of(record: &str, code: &str) -> Option<Entry> {
    let run: Run = serde_json::from_str(record).ok()?;
    Some(Entry {
        terms: words::terms_of(&run, code),
        libraries: run.wanted_libraries().into_iter().map(|(kind, name)| (kind, name.to_owned())).collect(),
        workspace: run.summary.workspace,
        environment: run.summary.environment,
    })
}
