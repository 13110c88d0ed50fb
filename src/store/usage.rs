//! Accounts for the space that each workspace uses, to enforce its quota and to protect the disk's reserve.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::{Database, Store, StoreError};
use crate::config::Config;
use crate::model::{Name, Shortage, Size};

/// Once free space is down to the reserve, each workspace may still add the reserve divided by this number. That stops
/// the workspace that is filling the disk, and lets the others continue.
const SHARES_OF_RESERVE: u64 = 16;
const FULL_BELOW_BYTES: u64 = 1 << 20;

/// Returns the free space on a folder's disk, or `u64::MAX` if it cannot be read, so that the error blocks no write.
pub fn free_bytes(folder: &Path) -> u64 {
    rustix::fs::statvfs(folder).map_or(u64::MAX, |disk| disk.f_bavail.saturating_mul(disk.f_frsize))
}

/// The state folder's disk.
pub struct Disk {
    folder: PathBuf,
    reserve: Size,
    holds_files: bool,
    holds_records: bool,
}

impl Disk {
    pub fn new(folder: &Path, config: &Config) -> Self {
        Self {
            folder: folder.to_owned(),
            reserve: config.reserve.disk,
            holds_files: config.files.is_none(),
            holds_records: config.database.is_none(),
        }
    }

    pub fn is_full(&self) -> bool {
        (self.holds_files || self.holds_records) && free_bytes(&self.folder) < FULL_BELOW_BYTES
    }
}

/// Each workspace's running totals since the service started.
#[derive(Default)]
pub struct Tallies(Mutex<HashMap<Name, Arc<Mutex<Tally>>>>);

#[derive(Default)]
struct Tally {
    /// The total number of bytes that writers have reserved.
    taken: u64,
    /// The part of `taken` that has since been stored or abandoned.
    settled: u64,
    /// The workspace's usage when it first found the disk down to its reserve. `None` while there is enough space.
    used_at_reserve: Option<u64>,
}

/// One writer's reservation of space in a workspace. Its checks include what concurrent writers have reserved. Keep it
/// until the writer's rows are stored, because dropping it releases the reservation.
#[derive(Clone)]
pub struct Allowance(Arc<Claim>);

struct Claim {
    database: Database,
    disk: Arc<Disk>,
    workspace: Name,
    quota: Option<Size>,
    tally: Arc<Mutex<Tally>>,
    own: Mutex<Own>,
}

#[derive(Default)]
struct Own {
    unsettled: u64,
    /// The cached usage, which saves a query for each of a run's files.
    reading: Option<Reading>,
}

/// A snapshot of a workspace's stored bytes, with the value of `Tally::settled` just before they were read.
#[derive(Clone, Copy)]
struct Reading {
    stored: u64,
    settled: u64,
}

impl Allowance {
    /// Reserves space for a file. If the bytes do not fit, reserves nothing and returns the reason.
    pub async fn take_for_file(&self, bytes: u64) -> Result<Option<Shortage>, StoreError> {
        self.take(bytes, self.0.disk.holds_files).await
    }

    pub async fn take_for_record(&self, bytes: u64) -> Result<Option<Shortage>, StoreError> {
        self.take(bytes, self.0.disk.holds_records).await
    }

    /// How large a file could be now, and what a larger one would not fit. This reserves nothing.
    pub async fn room_for_file(&self) -> Result<(u64, Shortage), StoreError> {
        let Claim { disk, quota, .. } = &*self.0;
        let above_reserve = free_bytes(&disk.folder).saturating_sub(disk.reserve.0);
        let on_disk =
            if disk.holds_files { above_reserve.saturating_add(disk.reserve.0 / SHARES_OF_RESERVE) } else { u64::MAX };
        let Some(quota) = quota else { return Ok((on_disk, Shortage::Disk)) };
        let in_quota = quota.0.saturating_sub(self.reading().await?.stored);
        Ok(if in_quota < on_disk { (in_quota, Shortage::Quota) } else { (on_disk, Shortage::Disk) })
    }

    /// Releases reserved bytes that are now in the database, so that a writer with two steps does not count them twice.
    pub fn settle(&self, bytes: u64) {
        let mut own = self.0.own.lock().unwrap();
        *own = Own { unsettled: own.unsettled - bytes, reading: None };
        self.0.tally.lock().unwrap().settled += bytes;
    }

    async fn take(&self, bytes: u64, is_on_disk: bool) -> Result<Option<Shortage>, StoreError> {
        let Claim { disk, quota, tally, own, .. } = &*self.0;
        let reaches_reserve = is_on_disk && free_bytes(&disk.folder).saturating_sub(bytes) < disk.reserve.0;
        let reading = if quota.is_some() || reaches_reserve { Some(self.reading().await?) } else { None };
        let mut own = own.lock().unwrap();
        let mut tally = tally.lock().unwrap();
        if is_on_disk && !reaches_reserve {
            tally.used_at_reserve = None;
        }
        if let Some(Reading { stored, settled }) = reading {
            let used = stored + (tally.taken - settled);
            let wanted = used.saturating_add(bytes);
            if quota.is_some_and(|quota| wanted > quota.0) {
                return Ok(Some(Shortage::Quota));
            }
            let share = disk.reserve.0 / SHARES_OF_RESERVE;
            if reaches_reserve && wanted > *tally.used_at_reserve.get_or_insert(used) + share {
                return Ok(Some(Shortage::Disk));
            }
        }
        tally.taken += bytes;
        own.unsettled += bytes;
        Ok(None)
    }

    async fn reading(&self) -> Result<Reading, StoreError> {
        let Claim { database, workspace, tally, own, .. } = &*self.0;
        if let Some(reading) = own.lock().unwrap().reading {
            return Ok(reading);
        }
        // Read in this order, bytes that are stored in between are counted twice.
        // In the other order they would be missed.
        let settled = tally.lock().unwrap().settled;
        let stored = stored(database, workspace).await?.all.0;
        Ok(*own.lock().unwrap().reading.insert(Reading { stored, settled }))
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.tally.lock().unwrap().settled += self.own.lock().unwrap().unsettled;
    }
}

pub struct Stored {
    pub all: Size,
    pub records: Size,
}

async fn stored(database: &Database, workspace: &Name) -> Result<Stored, StoreError> {
    let query = sqlx::query_as("SELECT bytes, record_bytes FROM usage WHERE workspace = $1").bind(&**workspace);
    let (files, records): (i64, i64) = query.fetch_optional(database).await?.unwrap_or_default();
    Ok(Stored { all: Size((files + records) as u64), records: Size(records as u64) })
}

impl Store {
    pub fn allowance(&self, workspace: &Name, quota: Option<Size>) -> Allowance {
        Allowance(Arc::new(Claim {
            database: self.database.clone(),
            disk: self.disk.clone(),
            workspace: workspace.clone(),
            quota,
            tally: self.tallies.0.lock().unwrap().entry(workspace.clone()).or_default().clone(),
            own: Mutex::default(),
        }))
    }

    pub async fn usage(&self, workspace: &Name) -> Result<Stored, StoreError> {
        stored(&self.database, workspace).await
    }
}
