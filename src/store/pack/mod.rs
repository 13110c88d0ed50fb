//! A *pack* is one file or S3 object that holds all of a run's outputs, concatenated in the order of its record. An
//! upload is a pack with one file in it.
//!
//! This way ten thousand outputs cost one sync, and no file name that a sandbox chose reaches the service's disk.

#[cfg(feature = "s3")]
mod bucket;
mod disk;
mod sealed;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::io::{AsyncBufRead, AsyncBufReadExt};

pub use sealed::{SealedPack, SealedWriter};

use super::{Allowance, Store, StoreError};
use crate::config::BucketUrl;
use crate::model::{Name, Shortage};

const REMOVED_AT_ONCE: usize = 16;
const DISCARD_WAIT: Duration = Duration::from_secs(2);

type Bytes = Box<dyn AsyncBufRead + Send + Unpin>;

pub enum Packs {
    Disk(disk::Folder),
    #[cfg(feature = "s3")]
    Bucket(bucket::Bucket),
}

pub enum Writer {
    Disk(disk::Writer),
    #[cfg(feature = "s3")]
    Bucket(bucket::Writer),
}

/// Evaluates the same expression for the `Disk` or the `Bucket` variant.
macro_rules! either {
    ($kind:ident, $value:expr, $inner:ident => $action:expr) => {
        match $value {
            $kind::Disk($inner) => $action,
            #[cfg(feature = "s3")]
            $kind::Bucket($inner) => $action,
        }
    };
}

impl Packs {
    pub fn open(state_folder: &Path, bucket: Option<&BucketUrl>) -> Result<Self, StoreError> {
        match bucket {
            None => Ok(Self::Disk(disk::Folder::open(state_folder.join("outputs"))?)),
            #[cfg(feature = "s3")]
            Some(url) => bucket::Bucket::open(url).map(Self::Bucket),
            #[cfg(not(feature = "s3"))]
            Some(_) => Err(StoreError::NotBuiltIn("s3")),
        }
    }

    pub fn location(&self) -> String {
        either!(Self, self, packs => packs.location())
    }
}

/// A range of bytes in a pack.
#[derive(Clone)]
pub struct Slice {
    packs: Arc<Packs>,
    pack: Name,
    offset: u64,
    pub size: u64,
}

impl Slice {
    pub fn skip(self, bytes: u64) -> Self {
        let skipped = bytes.min(self.size);
        Self { offset: self.offset + skipped, size: self.size - skipped, ..self }
    }

    /// If this slice is a whole pack on the local disk,
    /// makes that file readable by a sandbox's user and returns its path.
    pub fn whole_file(&self) -> Option<PathBuf> {
        match &*self.packs {
            Packs::Disk(folder) if self.offset == 0 => folder.share(&self.pack, self.size),
            _ => None,
        }
    }

    pub async fn open(&self) -> Result<Bytes, StoreError> {
        // A pack with no bytes is not stored.
        if self.size == 0 {
            return Ok(Box::new(tokio::io::empty()));
        }
        either!(Packs, &*self.packs, packs => packs.read(&self.pack, self.offset, self.size).await)
    }
}

pub struct PackWriter {
    packs: Arc<Packs>,
    pack: Name,
    writer: Writer,
    written: u64,
    /// The ranges that `take_back` has discarded, in order.
    gaps: Vec<Range<u64>>,
    /// Set if the written bytes count towards a workspace's quota.
    pub allowance: Option<Allowance>,
}

impl Store {
    pub fn write_pack(&self, pack: &Name) -> PackWriter {
        PackWriter::new(self.packs.clone(), pack.clone())
    }

    pub fn slice(&self, pack: &Name, offset: u64, size: u64) -> Slice {
        Slice { packs: self.packs.clone(), pack: pack.clone(), offset, size }
    }

    /// Turns an existing pack into `source` with these pieces, by writing only what differs. Returns false if it cannot.
    pub(super) async fn patch_pack_in_place(
        &self,
        pack: &Name,
        source: &Slice,
        size: u64,
        pieces: &[(usize, Vec<u8>)],
    ) -> Result<bool, StoreError> {
        match &*self.packs {
            Packs::Disk(folder) if source.size > 0 => folder.patch(pack, &source.pack, size, pieces.to_vec()).await,
            _ => Ok(false),
        }
    }

    pub(super) async fn copy_pack(&self, source: &Name, target: &Name, size: u64) -> Result<(), StoreError> {
        let mut bytes = self.slice(source, 0, size).open().await?;
        let mut writer = self.write_pack(target);
        while let chunk @ [_, ..] = bytes.fill_buf().await? {
            let length = chunk.len();
            writer.append(chunk).await?;
            bytes.consume(length);
        }
        writer.finish(size).await
    }

    pub async fn remove_pack(&self, pack: &Name) -> Result<(), StoreError> {
        either!(Packs, &*self.packs, packs => packs.remove(pack).await)
    }

    pub(super) async fn remove_packs(&self, packs: &[Name]) -> Result<(), StoreError> {
        let places = stream::iter(0..packs.len()).map(Ok);
        places.try_for_each_concurrent(REMOVED_AT_ONCE, |place| self.remove_pack(&packs[place])).await
    }

    /// Tries briefly to remove the packs of lost runs, without holding up their records. Any pack that remains is
    /// removed when its run is deleted.
    pub async fn discard_packs(&self, runs: &[Name]) {
        let _ = tokio::time::timeout(DISCARD_WAIT, self.remove_packs(runs)).await;
    }

    /// Tests the file storage by writing, opening and removing a small pack. Returns the storage's location.
    pub async fn try_packs(&self) -> Result<String, StoreError> {
        let pack = Name::generate();
        let mut writer = self.write_pack(&pack);
        writer.append(b"x").await?;
        writer.finish(1).await?;
        let read = self.slice(&pack, 0, 1).open().await;
        self.remove_pack(&pack).await.and(read).map(|_| self.packs.location())
    }
}

impl PackWriter {
    fn new(packs: Arc<Packs>, pack: Name) -> Self {
        let writer = either!(Packs, &*packs, packs => packs.write(&pack));
        Self { packs, pack, writer, written: 0, gaps: Vec::new(), allowance: None }
    }

    /// Reserves space for a file. If the file does not fit, reserves nothing and returns the reason.
    pub async fn reserve(&mut self, size: u64) -> Result<Option<Shortage>, StoreError> {
        match &self.allowance {
            Some(allowance) => allowance.take_for_file(size).await,
            None => Ok(None),
        }
    }

    pub async fn append(&mut self, data: &[u8]) -> Result<(), StoreError> {
        self.written += data.len() as u64;
        either!(Writer, &mut self.writer, writer => writer.append(data).await)
    }

    /// Discards the last `bytes` bytes that were appended, so that the finished pack does not contain them.
    pub fn take_back(&mut self, bytes: u64) {
        if bytes > 0 {
            self.gaps.push(self.written - bytes..self.written);
        }
    }

    /// Makes the first `length` bytes durable. Any bytes after them belong to a file that arrived incomplete.
    pub async fn finish(self, length: u64) -> Result<(), StoreError> {
        let writer = if self.gaps.is_empty() { self.writer } else { Box::pin(self.without_gaps()).await? };
        either!(Writer, writer, writer => writer.finish(length).await)
    }

    /// Rewrites the pack without the discarded ranges. It has to copy, because S3 cannot take back an uploaded part.
    async fn without_gaps(self) -> Result<Writer, StoreError> {
        let Self { packs, pack, writer, written, gaps, .. } = self;
        either!(Writer, writer, writer => writer.finish(written).await)?;
        let mut old = either!(Packs, &*packs, packs => packs.read(&pack, 0, written).await)?;
        // A file can be removed now, because it stays readable while open. An S3 object is overwritten when its
        // replacement is complete, so it needs removing only if the replacement is empty.
        let gap_bytes: u64 = gaps.iter().map(|gap| gap.end - gap.start).sum();
        if matches!(*packs, Packs::Disk(_)) || gap_bytes == written {
            either!(Packs, &*packs, packs => packs.remove(&pack).await)?;
        }
        let mut new = Self::new(packs, pack);
        let mut position = 0;
        for gap in gaps.into_iter().chain(std::iter::once(written..written)) {
            while position < gap.end && new.written < written - gap_bytes {
                let is_kept = position < gap.start;
                let missing = if is_kept { gap.start } else { gap.end } - position;
                let chunk = old.fill_buf().await?;
                let length = missing.min(chunk.len() as u64) as usize;
                if length == 0 {
                    return Err(StoreError::File(std::io::ErrorKind::UnexpectedEof.into()));
                }
                if is_kept {
                    new.append(&chunk[..length]).await?;
                }
                old.consume(length);
                position += length as u64;
            }
        }
        Ok(new.writer)
    }
}
