//! A run's outputs lie end to end in one file, in the order of its record. An upload is a pack of one file.
//!
//! Ten thousand outputs then cost one sync, and no name that a sandbox chose reaches the service's disk.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::PathBuf;

use tokio::io::{AsyncBufRead, AsyncReadExt, BufReader};
use tokio::task::JoinHandle;

use super::{Store, StoreError};
use crate::model::Name;

const BUFFER_BYTES: usize = 1 << 20;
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
    /// Made when there is something to write.
    file: Option<File>,
    buffer: Vec<u8>,
    syncing: Option<JoinHandle<io::Result<()>>>,
}

impl Store {
    pub fn write_pack(&self, run: &Name) -> PackWriter {
        PackWriter { path: self.packs.join(&**run), file: None, buffer: Vec::new(), syncing: None }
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
    pub async fn append(&mut self, data: &[u8]) -> Result<(), StoreError> {
        self.buffer.extend_from_slice(data);
        if self.buffer.len() >= BUFFER_BYTES {
            self.write_then(|_| Ok(())).await?;
            self.sync_ahead().await?;
        }
        Ok(())
    }

    /// Makes the first `length` bytes durable. Any more belong to a file that did not arrive whole.
    pub async fn finish(mut self, length: u64) -> Result<(), StoreError> {
        if self.file.is_none() && length == 0 {
            return Ok(());
        }
        self.await_sync().await?;
        let folder = self.path.with_file_name("");
        self.write_then(move |file| {
            file.set_len(length)?;
            file.sync_all()?;
            File::open(folder)?.sync_all()
        })
        .await
    }

    /// Keeps the disk busy while more arrives, so that the last sync finds little left to do.
    async fn sync_ahead(&mut self) -> Result<(), StoreError> {
        if self.syncing.as_ref().is_none_or(JoinHandle::is_finished) {
            self.await_sync().await?;
            let file = self.file.as_ref().map(File::try_clone).transpose()?;
            self.syncing = file.map(|file| tokio::task::spawn_blocking(move || file.sync_data()));
        }
        Ok(())
    }

    async fn await_sync(&mut self) -> io::Result<()> {
        match self.syncing.take() {
            Some(syncing) => syncing.await?,
            None => Ok(()),
        }
    }

    async fn write_then(
        &mut self,
        after: impl FnOnce(&File) -> io::Result<()> + Send + 'static,
    ) -> Result<(), StoreError> {
        let (path, file, mut buffer) = (self.path.clone(), self.file.take(), std::mem::take(&mut self.buffer));
        let written = tokio::task::spawn_blocking(move || {
            let mut file = file.map_or_else(|| File::create_new(path), Ok)?;
            file.write_all(&buffer)?;
            buffer.clear();
            after(&file).map(|()| (Some(file), buffer))
        });
        (self.file, self.buffer) = written.await.map_err(io::Error::other)??;
        Ok(())
    }
}
