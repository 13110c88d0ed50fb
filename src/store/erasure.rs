//! Makes a deletion from SQLite final: the text leaves the files, and the space goes back to the disk.
//!
//! Deleting is itself a write. So that it works on a full disk, a ballast file holds some space back for it.
//! Postgres needs none of this, and vacuums by itself.

use std::fs::OpenOptions;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::fs::{FallocateFlags, fallocate};
use sqlx::{Executor, Row};
use tokio::sync::Mutex;

use super::{Store, StoreError, free_bytes};

const BALLAST_BYTES: u64 = 8 << 20;
const BALLAST_STEP_BYTES: u64 = 512 << 10;
/// With less free, there may be no room to write zeros over the largest record.
const SHORT_BELOW_BYTES: u64 = 128 << 20;
const INCREMENTAL_VACUUM: i64 = 2;
const CLEAR_LOG_FOR: Duration = Duration::from_secs(10);
const CLEAR_LOG_EVERY: Duration = Duration::from_millis(20);

pub struct Eraser {
    folder: PathBuf,
    /// Held while the ballast may be gone.
    turn: Mutex<()>,
}

impl Eraser {
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), turn: Mutex::default() }
    }

    pub fn is_short_of_space(&self) -> bool {
        free_bytes(&self.folder) < SHORT_BELOW_BYTES
    }

    pub fn release_ballast_if_short(&self) {
        if self.is_short_of_space() {
            let _ = std::fs::remove_file(self.folder.join("ballast"));
        }
    }

    /// Takes as much of it as there is room for.
    fn take_ballast(&self) -> std::io::Result<()> {
        let file = OpenOptions::new().create(true).append(true).mode(0o600).open(self.folder.join("ballast"))?;
        for start in (file.metadata()?.len()..BALLAST_BYTES).step_by(BALLAST_STEP_BYTES as usize) {
            fallocate(&file, FallocateFlags::empty(), start, BALLAST_STEP_BYTES)?;
        }
        Ok(())
    }
}

impl Store {
    /// A file can shrink only once it has been rewritten with this setting. That also drops what it had deleted before.
    pub(super) async fn enable_shrinking(&self) -> Result<(), StoreError> {
        if self.eraser.is_none() {
            return Ok(());
        }
        let mode: i64 = sqlx::query_scalar("PRAGMA auto_vacuum").fetch_one(&self.database).await?;
        if mode != INCREMENTAL_VACUUM
            && let Err(error) = self.database.execute("PRAGMA auto_vacuum = INCREMENTAL; VACUUM").await
        {
            tracing::warn!(%error, "the database cannot shrink until a start finds room to rewrite it");
        }
        // A crash may have come between a deletion and this.
        self.clear_log().await;
        Ok(())
    }

    /// Carries out one small deletion, even on a full disk, and gives its pages back.
    pub(super) async fn erasing<T>(
        &self,
        delete: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T, StoreError> {
        let Some(eraser) = &self.eraser else { return delete.await };
        if !eraser.is_short_of_space() {
            let deleted = delete.await;
            self.give_pages_back(false).await;
            return deleted;
        }
        // On a full disk, deletions take turns, because each needs the ballast's room.
        let _turn = eraser.turn.lock().await;
        eraser.release_ballast_if_short();
        // FAST leaves whole pages as they are, which the vacuum then overwrites or cuts off.
        let _ = self.database.execute("PRAGMA secure_delete = FAST; PRAGMA wal_checkpoint(PASSIVE)").await;
        let deleted = delete.await;
        self.give_pages_back(true).await;
        let _ = self.database.execute("PRAGMA secure_delete = ON").await;
        let _ = self.truncate_log().await;
        let _ = eraser.take_ballast();
        deleted
    }

    async fn give_pages_back(&self, is_short: bool) {
        if let Err(error) = self.vacuum(is_short).await {
            tracing::warn!(%error, "deleted space stays in the database until the next deletion");
        }
    }

    /// In small steps, between which runs get the connection.
    async fn vacuum(&self, is_short: bool) -> Result<(), sqlx::Error> {
        let mut before = i64::MAX;
        loop {
            let free_pages: i64 = sqlx::query_scalar("PRAGMA freelist_count").fetch_one(&self.database).await?;
            if free_pages == 0 || free_pages == before {
                return Ok(());
            }
            before = free_pages;
            if is_short {
                // The next step then writes over the log, and does not lengthen it.
                let _ = self.database.execute("PRAGMA wal_checkpoint(PASSIVE)").await;
            }
            self.database.execute("PRAGMA incremental_vacuum(256)").await?;
        }
    }

    /// The write-ahead log holds earlier versions of the pages, with the deleted text.
    ///
    /// It cannot be emptied during a read. This tries again and again instead of waiting, since it would wait with the
    /// connection that every tenant's runs write through.
    pub(super) async fn clear_log(&self) {
        let deadline = Instant::now() + CLEAR_LOG_FOR;
        while self.eraser.is_some() && matches!(self.truncate_log().await, Ok(false)) {
            if Instant::now() > deadline {
                return tracing::warn!("deleted text stays in the database's log until the next deletion");
            }
            tokio::time::sleep(CLEAR_LOG_EVERY).await;
        }
    }

    /// Returns false if a read is in the way.
    async fn truncate_log(&self) -> Result<bool, sqlx::Error> {
        let mut connection = self.database.acquire().await?;
        // In one call, so that a caller who leaves cannot leave the short timeout behind.
        let truncate = "PRAGMA busy_timeout = 10; PRAGMA wal_checkpoint(TRUNCATE); PRAGMA busy_timeout = 5000";
        match connection.fetch_all(truncate).await {
            Ok(rows) => Ok(rows.get(1).is_some_and(|checkpoint| matches!(checkpoint.try_get::<i64, _>(0), Ok(0)))),
            Err(error) => connection.execute("PRAGMA busy_timeout = 5000").await.and(Err(error)),
        }
    }

    /// For housekeeping. A deletion on a full disk may have found no room to put it back.
    pub fn restore_ballast(&self) {
        if let Some(eraser) = &self.eraser
            && let Ok(_turn) = eraser.turn.try_lock()
        {
            let _ = eraser.take_ballast();
        }
    }
}
