//! Stores the home folders of hooks and actions. Each is a tar archive in a pack.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use sqlx::Row;
use tokio::io::AsyncReadExt;

use super::{Json, PackWriter, Query, Slice, Store, StoreError, push_handler};
use crate::model::{AuditEntry, HandlerId, Name, RelativePath};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct StoredHome {
    /// Counts the saves. They alternate between two packs, so one is always complete and a crash leaves no stray pack.
    generation: u64,
    size: u64,
    /// A unique name for the archive's content, by which a sandbox can keep a copy.
    #[serde(default)]
    pub version: Option<String>,
    /// The checksum of each file that has been copied into the folder from the definition's `home.files`.
    pub seeds: BTreeMap<RelativePath, String>,
}

impl StoredHome {
    /// Switches to the newly written pack. Call this after `patch_home`, or after finishing the writer from `write_home`.
    pub fn move_to_next_pack(&mut self, size: u64, version: String) {
        self.generation += 1;
        self.size = size;
        self.version = Some(version);
    }
}

pub(super) fn pack_of(handler: &HandlerId, home: &StoredHome) -> Name {
    pack(handler, home.generation)
}

fn pack(handler: &HandlerId, generation: u64) -> Name {
    let id = hex::encode(Sha256::digest(format!("{}/{}/{}", handler.workspace, handler.kind, handler.name)));
    format!("home-{id:.32}-{}", generation % 2).parse().expect("made of hex digits")
}

impl Store {
    pub async fn home(&self, handler: &HandlerId) -> Result<StoredHome, StoreError> {
        let mut query = Query::new("SELECT info FROM homes");
        push_handler(&mut query, handler);
        let Some(row) = query.build().fetch_optional(&self.database).await? else { return Ok(StoredHome::default()) };
        Ok(row.try_get::<Json<StoredHome>, _>(0)?.0)
    }

    pub fn home_archive(&self, handler: &HandlerId, home: &StoredHome) -> Slice {
        self.slice(&pack_of(handler, home), 0, home.size)
    }

    pub fn write_home(&self, handler: &HandlerId, home: &StoredHome) -> PackWriter {
        self.write_pack(&pack(handler, home.generation + 1))
    }

    /// Writes the next pack: the present archive at its new size, with these bytes at these offsets.
    pub async fn patch_home(
        &self,
        handler: &HandlerId,
        home: &StoredHome,
        size: u64,
        pieces: Vec<(usize, Vec<u8>)>,
    ) -> Result<(), StoreError> {
        let next = pack(handler, home.generation + 1);
        let old = self.home_archive(handler, home);
        if self.patch_pack_in_place(&next, &old, size, &pieces).await? {
            return Ok(());
        }
        let mut archive = Vec::new();
        old.open().await?.take(size).read_to_end(&mut archive).await?;
        archive.resize(size as usize, 0);
        for (offset, bytes) in pieces {
            archive[offset..][..bytes.len()].copy_from_slice(&bytes);
        }
        let mut writer = self.write_pack(&next);
        writer.append(&archive).await?;
        writer.finish(size).await
    }

    pub async fn keep_home(&self, handler: &HandlerId, home: &StoredHome) -> Result<(), StoreError> {
        let query = "INSERT INTO homes (workspace, kind, name, info) SELECT workspace, kind, name, $4 FROM definitions
                     WHERE workspace = $1 AND kind = $2 AND name = $3
                     ON CONFLICT (workspace, kind, name) DO UPDATE SET info = $4";
        let write = || {
            let query = sqlx::query(query).bind(&*handler.workspace).bind(handler.kind.to_string());
            query.bind(&*handler.name).bind(Json(home)).execute(&self.database)
        };
        match self.retry_write(write).await?.rows_affected() {
            0 => self.remove_home_packs(handler).await,
            _ => Ok(()),
        }
    }

    pub async fn clear_home(&self, handler: &HandlerId, audit: AuditEntry) -> Result<(), StoreError> {
        let mut query = Query::new("DELETE FROM homes");
        push_handler(&mut query, handler);
        let delete = async {
            let mut transaction = self.begin_audited(&[audit]).await?;
            query.build().execute(&mut *transaction).await?;
            Ok(transaction.commit().await?)
        };
        self.erasing(delete).await?;
        self.remove_home_packs(handler).await
    }

    pub async fn remove_home_packs(&self, handler: &HandlerId) -> Result<(), StoreError> {
        self.remove_pack(&pack(handler, 0)).await?;
        self.remove_pack(&pack(handler, 1)).await
    }
}
