//! Makes deletions from SQLite final: the data is erased from the files, and the space is returned to the disk.
//!
//! Deleting rows needs disk space itself. So that it works on a full disk, a *ballast* file reserves some space, and is
//! removed when that space is needed. None of this is done for Postgres, which vacuums by itself.

use std::fs::OpenOptions;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rustix::fs::{FallocateFlags, fallocate};
use sqlx::{Executor, Row};
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::{Store, StoreError, free_bytes};

const BALLAST_BYTES: u64 = 8 << 20;
const BALLAST_STEP_BYTES: u64 = 512 << 10;
/// With less free space than this, there may be no room to overwrite the largest record with zeros.
const DISK_LOW_BELOW_BYTES: u64 = 128 << 20;
const INCREMENTAL_VACUUM: i64 = 2;
const CLEAR_WAL_FOR: Duration = Duration::from_secs(10);
const CLEAR_WAL_EVERY: Duration = Duration::from_millis(20);

pub struct Eraser {
    folder: PathBuf,
    /// Held by a deletion that may have removed the ballast file.
    turn: Mutex<()>,
    wal_has_deleted_text: AtomicBool,
}

impl Eraser {
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), turn: Mutex::default(), wal_has_deleted_text: AtomicBool::new(false) }
    }

    pub fn is_disk_low(&self) -> bool {
        free_bytes(&self.folder) < DISK_LOW_BELOW_BYTES
    }

    pub fn release_ballast_if_disk_low(&self) {
        if self.is_disk_low() {
            let _ = std::fs::remove_file(self.folder.join("ballast"));
        }
    }

    /// Creates the ballast file, and grows it towards its full size for as long as the disk has room.
    fn grow_ballast(&self) -> std::io::Result<()> {
        let file = OpenOptions::new().create(true).append(true).mode(0o600).open(self.folder.join("ballast"))?;
        for start in (file.metadata()?.len()..BALLAST_BYTES).step_by(BALLAST_STEP_BYTES as usize) {
            fallocate(&file, FallocateFlags::empty(), start, BALLAST_STEP_BYTES)?;
        }
        Ok(())
    }
}

impl Store {
    /// Turns on incremental vacuuming, without which the database file cannot shrink. The setting needs one full
    /// rewrite of the file, which also erases any data that was deleted earlier.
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
        // The service may have crashed after a deletion and before it cleared the write-ahead log.
        self.clear_wal().await;
        Ok(())
    }

    /// Runs one small deletion, even on a full disk, and returns the freed pages to the file system.
    pub(super) async fn erasing<T>(
        &self,
        delete: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T, StoreError> {
        let Some(eraser) = &self.eraser else { return delete.await };
        if !eraser.is_disk_low() {
            let deleted = delete.await;
            self.give_pages_back(false).await;
            return deleted;
        }
        // On a full disk, deletions run one at a time, because each needs the space that the ballast frees.
        let _turn = eraser.turn.lock().await;
        eraser.release_ballast_if_disk_low();
        // With FAST, SQLite does not zero the pages that it frees. The vacuum then overwrites or truncates them.
        let _ = self.database.execute("PRAGMA secure_delete = FAST; PRAGMA wal_checkpoint(PASSIVE)").await;
        let deleted = delete.await;
        self.give_pages_back(true).await;
        let _ = self.database.execute("PRAGMA secure_delete = ON").await;
        let _ = self.truncate_wal().await;
        let _ = eraser.grow_ballast();
        deleted
    }

    async fn give_pages_back(&self, is_disk_low: bool) {
        if let Err(error) = self.vacuum(is_disk_low).await {
            tracing::warn!(%error, "deleted space stays in the database until the next deletion");
        }
    }

    /// Frees pages in small steps, so that runs can use the connection in between.
    async fn vacuum(&self, is_disk_low: bool) -> Result<(), sqlx::Error> {
        let mut before = i64::MAX;
        loop {
            let free_pages: i64 = sqlx::query_scalar("PRAGMA freelist_count").fetch_one(&self.database).await?;
            if free_pages == 0 || free_pages == before {
                return Ok(());
            }
            before = free_pages;
            if is_disk_low {
                // After a checkpoint, the next step reuses the write-ahead log instead of growing it.
                let _ = self.database.execute("PRAGMA wal_checkpoint(PASSIVE)").await;
            }
            self.database.execute("PRAGMA incremental_vacuum(256)").await?;
        }
    }

    /// Empties the write-ahead log (WAL), which holds earlier versions of pages and so still has the deleted data.
    ///
    /// The log cannot be emptied during a read. This polls instead of blocking, because blocking would hold the one
    /// connection that all runs write through. If that takes too long, housekeeping goes on trying.
    pub(super) async fn clear_wal(&self) {
        let Some(eraser) = &self.eraser else { return };
        let deadline = Instant::now() + CLEAR_WAL_FOR;
        let failure = loop {
            match self.truncate_wal().await {
                Ok(true) => return,
                Ok(false) if Instant::now() < deadline => tokio::time::sleep(CLEAR_WAL_EVERY).await,
                Ok(false) => break "a read is in the way".to_owned(),
                Err(error) => break error.to_string(),
            }
        };
        eraser.wal_has_deleted_text.store(true, Ordering::Relaxed);
        tracing::warn!(failure, "deleted text is still in the database's log, and will be removed as soon as possible");
    }

    /// For housekeeping: tries once more to empty the log, if `clear_wal` has given up.
    pub async fn retry_clearing_wal(&self) {
        if let Some(eraser) = &self.eraser
            && eraser.wal_has_deleted_text.swap(false, Ordering::Relaxed)
            && !matches!(self.truncate_wal().await, Ok(true))
        {
            eraser.wal_has_deleted_text.store(true, Ordering::Relaxed);
        }
    }

    /// Tries once to empty the write-ahead log. Returns false if a reader prevented it.
    async fn truncate_wal(&self) -> Result<bool, sqlx::Error> {
        let mut connection = self.database.acquire().await?;
        // These are sent in one call, so that cancelling this future cannot leave the short timeout in place.
        let truncate = "PRAGMA busy_timeout = 10; PRAGMA wal_checkpoint(TRUNCATE); PRAGMA busy_timeout = 5000";
        match connection.fetch_all(truncate).await {
            // Each pragma returns one row. The checkpoint's row begins with 0, or with 1 if a reader was in the way.
            Ok(rows) => Ok(rows.get(1).is_some_and(|checkpoint| matches!(checkpoint.try_get::<i64, _>(0), Ok(0)))),
            Err(error) => connection.execute("PRAGMA busy_timeout = 5000").await.and(Err(error)),
        }
    }

    /// Recreates the ballast file. Housekeeping calls this, because a deletion on a full disk may have removed the file
    /// and found no room to create it again.
    pub fn restore_ballast(&self) {
        if let Some(eraser) = &self.eraser
            && let Ok(_turn) = eraser.turn.try_lock()
        {
            let _ = eraser.grow_ballast();
        }
    }
}
