//! A run's outputs lie end to end in one file, in the order of its record. An upload is a pack of one file.
//!
//! Ten thousand outputs then cost one sync, and no name that a sandbox chose reaches the service's disk.

use std::fs::{File, Permissions};
use std::io::{self, Seek, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use tokio::io::{AsyncBufRead, AsyncReadExt, BufReader};
use tokio::task::JoinHandle;

use super::{Allowance, Store, StoreError};
use crate::model::Name;

const BUFFER_BYTES: usize = 2 << 20;
#[cfg(target_os = "linux")]
const CACHED_BYTES: u64 = 32 << 20;
const READ_BYTES: u64 = 256 << 10;

/// Some bytes of a pack.
#[derive(Clone)]
pub struct Slice {
    path: PathBuf,
    offset: u64,
    pub size: u64,
}

impl Slice {
    pub fn skip(self, bytes: u64) -> Self {
        let skipped = bytes.min(self.size);
        Self { offset: self.offset + skipped, size: self.size - skipped, ..self }
    }

    /// Only one that a sandbox's user could read. The folder around it is what keeps it private.
    pub fn whole_file(&self) -> Option<PathBuf> {
        let is_whole = self.offset == 0 && self.path.metadata().ok()?.len() == self.size;
        (is_whole && std::fs::set_permissions(&self.path, Permissions::from_mode(0o444)).is_ok())
            .then(|| self.path.clone())
    }

    pub async fn open(&self) -> Result<Box<dyn AsyncBufRead + Send + Unpin>, StoreError> {
        // A pack with no bytes has no file.
        if self.size == 0 {
            return Ok(Box::new(tokio::io::empty()));
        }
        let mut file = tokio::fs::File::open(&self.path).await?.into_std().await;
        file.seek(io::SeekFrom::Start(self.offset))?;
        let bytes = tokio::fs::File::from_std(file).take(self.size);
        Ok(Box::new(BufReader::with_capacity(self.size.min(READ_BYTES) as usize, bytes)))
    }
}

pub struct PackWriter {
    path: PathBuf,
    buffer: Vec<u8>,
    /// The write of the buffer before, which goes on while this one fills. It makes the file if it is the first.
    writing: Option<JoinHandle<io::Result<Disk>>>,
    /// Set where a quota holds.
    pub allowance: Option<Allowance>,
}

/// What passes between two writes.
struct Disk {
    file: File,
    spare: Vec<u8>,
    length: u64,
    syncing: Option<std::thread::JoinHandle<io::Result<()>>>,
}

impl Store {
    pub fn write_pack(&self, run: &Name) -> PackWriter {
        PackWriter { path: self.packs.join(&**run), buffer: Vec::new(), writing: None, allowance: None }
    }

    pub fn slice(&self, pack: &Name, offset: u64, size: u64) -> Slice {
        Slice { path: self.packs.join(&**pack), offset, size }
    }

    pub async fn remove_pack(&self, run: &Name) -> Result<(), StoreError> {
        match tokio::fs::remove_file(self.packs.join(&**run)).await {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error.into()),
            _ => Ok(()),
        }
    }
}

impl PackWriter {
    /// Whether the quota has room for a file, which then counts against it.
    pub async fn reserve(&mut self, size: u64) -> Result<bool, StoreError> {
        match &mut self.allowance {
            Some(allowance) => allowance.take(size).await,
            None => Ok(true),
        }
    }

    pub async fn append(&mut self, data: &[u8]) -> Result<(), StoreError> {
        self.buffer.extend_from_slice(data);
        if self.buffer.len() >= BUFFER_BYTES {
            self.write_then(Disk::sync_ahead).await?;
        }
        Ok(())
    }

    /// Makes the first `length` bytes durable. Any more belong to a file that did not arrive whole.
    pub async fn finish(mut self, length: u64) -> Result<(), StoreError> {
        if self.writing.is_none() && length == 0 {
            return Ok(());
        }
        let folder = self.path.with_file_name("");
        let make_durable = move |disk: &mut Disk| {
            disk.await_sync()?;
            disk.file.set_len(length)?;
            // Side by side, they share one wait for the disk.
            let entry = std::thread::spawn(move || File::open(folder)?.sync_all());
            disk.file.sync_all().and(entry.join().expect("a sync does not panic"))
        };
        self.write_then(make_durable).await?;
        Ok(self.await_write().await.map(drop)?)
    }

    async fn await_write(&mut self) -> io::Result<Option<Disk>> {
        match self.writing.take() {
            Some(writing) => writing.await?.map(Some),
            None => Ok(None),
        }
    }

    async fn write_then(&mut self, after: impl FnOnce(&mut Disk) -> io::Result<()> + Send + 'static) -> io::Result<()> {
        let mut disk = match self.await_write().await? {
            Some(disk) => disk,
            // Made here, so that a write that is left behind never brings back a pack that has been removed.
            None => Disk { file: File::create_new(&self.path)?, spare: Vec::new(), length: 0, syncing: None },
        };
        std::mem::swap(&mut self.buffer, &mut disk.spare);
        self.writing = Some(tokio::task::spawn_blocking(move || {
            disk.file.write_all(&disk.spare)?;
            disk.length += disk.spare.len() as u64;
            disk.spare.clear();
            after(&mut disk).map(|()| disk)
        }));
        Ok(())
    }
}

impl Disk {
    /// Keeps the disk busy while more arrives, so that the last sync finds little left to do.
    fn sync_ahead(&mut self) -> io::Result<()> {
        if self.syncing.as_ref().is_none_or(std::thread::JoinHandle::is_finished) {
            self.await_sync()?;
            let (file, length) = (self.file.try_clone()?, self.length);
            self.syncing = Some(std::thread::spawn(move || file.sync_data().map(|()| uncache(&file, length))));
        }
        Ok(())
    }

    fn await_sync(&mut self) -> io::Result<()> {
        self.syncing.take().map_or(Ok(()), |syncing| syncing.join().expect("a sync does not panic"))
    }
}

/// A large pack then goes through the same few pages, which is quicker and pushes nothing else out of memory.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
fn uncache(file: &File, length: u64) {
    #[cfg(target_os = "linux")]
    if let Some(excess) = std::num::NonZero::new(length.saturating_sub(CACHED_BYTES)) {
        let _ = rustix::fs::fadvise(file, CACHED_BYTES, Some(excess), rustix::fs::Advice::DontNeed);
    }
}
