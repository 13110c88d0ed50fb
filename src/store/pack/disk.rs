//! Stores packs as files in the state folder.

use std::fs::{File, Permissions};
use std::io::{self, Seek, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, PermissionsExt};
use std::path::{Path, PathBuf};

use tokio::io::{AsyncReadExt, BufReader};
use tokio::task::JoinHandle;

use super::{Bytes, StoreError};
use crate::model::Name;

const BUFFER_BYTES: usize = 2 << 20;
#[cfg(target_os = "linux")]
const CACHED_BYTES: u64 = 32 << 20;
const COMPARED_BYTES: usize = 64 << 10;
const READ_BYTES: u64 = 256 << 10;

pub struct Folder(PathBuf);

impl Folder {
    pub fn open(path: PathBuf) -> io::Result<Self> {
        std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&path).map(|()| Self(path))
    }

    pub fn location(&self) -> String {
        format!("{}:{}", rustix::system::uname().nodename().to_string_lossy(), self.0.display())
    }

    /// Makes a pack world-readable and returns its path, if it has exactly this size. The folder's mode still keeps
    /// other users of the host out.
    pub fn share(&self, pack: &Name, size: u64) -> Option<PathBuf> {
        let path = self.0.join(&**pack);
        let is_whole = path.metadata().ok()?.len() == size;
        (is_whole && std::fs::set_permissions(&path, Permissions::from_mode(0o444)).is_ok()).then_some(path)
    }

    pub async fn read(&self, pack: &Name, offset: u64, size: u64) -> Result<Bytes, StoreError> {
        let path = self.0.join(&**pack);
        // The lock keeps `patch` away until the reader has finished.
        let open = move || File::open(path).and_then(|file| file.lock_shared().map(|()| file));
        let mut file = tokio::task::spawn_blocking(open).await.map_err(io::Error::from)??;
        file.seek(io::SeekFrom::Start(offset))?;
        let bytes = tokio::fs::File::from_std(file).take(size);
        Ok(Box::new(BufReader::with_capacity(size.min(READ_BYTES) as usize, bytes)))
    }

    pub fn write(&self, pack: &Name) -> super::Writer {
        super::Writer::Disk(Writer { path: self.0.join(&**pack), buffer: Vec::new(), writing: None })
    }

    /// Returns false if the pack does not exist, or is being read.
    pub async fn patch(
        &self,
        pack: &Name,
        source: &Name,
        size: u64,
        pieces: Vec<(usize, Vec<u8>)>,
    ) -> Result<bool, StoreError> {
        let [target, source] = [pack, source].map(|name| self.0.join(&**name));
        let patch = move || -> io::Result<bool> {
            let Ok(target) = File::options().read(true).write(true).open(target) else { return Ok(false) };
            if target.try_lock().is_err() {
                return Ok(false);
            }
            target.set_len(size)?;
            copy_differences(&File::open(source)?, &target, size)?;
            for (offset, bytes) in pieces {
                target.write_all_at(&bytes, offset as u64)?;
            }
            target.sync_data().map(|()| true)
        };
        Ok(tokio::task::spawn_blocking(patch).await.map_err(io::Error::from)??)
    }

    pub async fn remove(&self, pack: &Name) -> Result<(), StoreError> {
        match tokio::fs::remove_file(self.0.join(&**pack)).await {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error.into()),
            _ => Ok(()),
        }
    }
}

fn copy_differences(source: &File, target: &File, most: u64) -> io::Result<()> {
    let end = source.metadata()?.len().min(most);
    let [mut wanted, mut found] = [vec![0; COMPARED_BYTES], vec![0; COMPARED_BYTES]];
    for offset in (0..end).step_by(COMPARED_BYTES) {
        let length = COMPARED_BYTES.min((end - offset) as usize);
        source.read_exact_at(&mut wanted[..length], offset)?;
        target.read_exact_at(&mut found[..length], offset)?;
        if wanted[..length] != found[..length] {
            target.write_all_at(&wanted[..length], offset)?;
        }
    }
    Ok(())
}

/// A pack of the same name is unlinked and not overwritten, since it may still be read.
fn create(path: &Path) -> io::Result<File> {
    match File::create_new(path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            std::fs::remove_file(path).and_then(|()| File::create_new(path))
        }
        created => created,
    }
}

pub struct Writer {
    path: PathBuf,
    buffer: Vec<u8>,
    /// The background write of the previous buffer, which continues while `buffer` fills.
    /// `None` before the first write.
    writing: Option<JoinHandle<io::Result<Disk>>>,
}

/// The state that each background write hands on to the next.
struct Disk {
    file: File,
    spare: Vec<u8>,
    length: u64,
    syncing: Option<std::thread::JoinHandle<io::Result<()>>>,
}

impl Writer {
    pub async fn append(&mut self, data: &[u8]) -> Result<(), StoreError> {
        self.buffer.extend_from_slice(data);
        if self.buffer.len() >= BUFFER_BYTES {
            self.write_then(Disk::sync_ahead).await?;
        }
        Ok(())
    }

    pub async fn finish(mut self, length: u64) -> Result<(), StoreError> {
        if self.writing.is_none() && length == 0 {
            return Ok(());
        }
        let folder = self.path.with_file_name("");
        let make_durable = move |disk: &mut Disk| {
            disk.await_sync()?;
            disk.file.set_len(length)?;
            // The folder and the file are synced in parallel, so that they share one wait for the disk.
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
            // The file is created here and not in the background task, which could outlive this writer and recreate a
            // pack that has been removed.
            None => Disk { file: create(&self.path)?, spare: Vec::new(), length: 0, syncing: None },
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
    /// Starts a background sync unless one is running, so that the final sync has little left to do.
    fn sync_ahead(&mut self) -> io::Result<()> {
        if self.syncing.as_ref().is_none_or(std::thread::JoinHandle::is_finished) {
            self.await_sync()?;
            let file = self.file.try_clone()?;
            let length = self.length;
            self.syncing = Some(std::thread::spawn(move || file.sync_data().map(|()| uncache(&file, length))));
        }
        Ok(())
    }

    fn await_sync(&mut self) -> io::Result<()> {
        self.syncing.take().map_or(Ok(()), |syncing| syncing.join().expect("a sync does not panic"))
    }
}

/// Drops all but the start of a file from the page cache. A large pack then reuses the same few pages, which is faster
/// and evicts nothing else.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
fn uncache(file: &File, length: u64) {
    #[cfg(target_os = "linux")]
    if let Some(excess) = std::num::NonZero::new(length.saturating_sub(CACHED_BYTES)) {
        let _ = rustix::fs::fadvise(file, CACHED_BYTES, Some(excess), rustix::fs::Advice::DontNeed);
    }
}
