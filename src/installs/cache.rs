//! Downloaded packages on the service's disk. When they take too much room, the least recently used are deleted.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use reqwest::Response;
use sha2::{Digest, Sha256};
use tokio::io::AsyncWriteExt;
use walkdir::WalkDir;

use super::page::PackageFile;
use super::upstream::{Upstream, failed, hide_url};
use crate::context::Context;
use crate::model::{Code, Name, Problem, Size};
use crate::store::free_bytes;

/// No workspace's name starts with a dot.
const SHARED: &str = ".shared";

pub struct Cache {
    folder: PathBuf,
    capacity: Size,
    disk_reserve: Size,
}

impl Cache {
    pub fn new(Context { state_folder, config, .. }: &Context) -> Self {
        Self {
            folder: state_folder.join("packages"),
            capacity: config.package_cache,
            disk_reserve: config.reserve.disk,
        }
    }

    /// Downloads the file first if it is not cached, unless it is larger than `most`.
    pub async fn open(&self, upstream: &Upstream, file: &PackageFile, most: Size) -> Result<File, Problem> {
        let folder = self.folder.join(upstream.owner.as_deref().unwrap_or(SHARED));
        let path =
            folder.join(file.sha256.clone().unwrap_or_else(|| hex::encode(Sha256::digest(file.url.as_str())) + ".url"));
        if let Ok(cached) = File::open(&path) {
            let _ = cached.set_modified(SystemTime::now());
            return Ok(cached);
        }
        let gone = || Problem::new(Code::NotFound, "the index lists a file that it does not have", "");
        let response = upstream.get(&file.url).await?.ok_or_else(gone)?;
        self.download(response, file, &path, most).await?;
        let downloaded = File::open(&path).map_err(|error| failed(&error))?;
        let (root, capacity) = (self.folder.clone(), self.capacity);
        let _ = tokio::task::spawn_blocking(move || trim(&root, capacity)).await;
        Ok(downloaded)
    }

    async fn download(
        &self,
        mut response: Response,
        file: &PackageFile,
        path: &Path,
        most: Size,
    ) -> Result<(), Problem> {
        let unwritten = |error: io::Error| failed(&error);
        let folder = path.parent().expect("it is in its owner's folder");
        std::fs::create_dir_all(folder).map_err(unwritten)?;
        let (partial, partial_path) = tempfile::NamedTempFile::new_in(folder).map_err(unwritten)?.into_parts();
        let mut partial = tokio::io::BufWriter::with_capacity(1 << 20, tokio::fs::File::from_std(partial));
        let mut digest = Sha256::new();
        let mut size = 0;
        while let Some(chunk) = response.chunk().await.map_err(hide_url)? {
            size += chunk.len() as u64;
            if size.max(response.content_length().unwrap_or(0)) > most.0 {
                return Err(Problem::new(
                    Code::LimitExceeded,
                    format!("it is larger than the storage cap of {most}"),
                    "",
                ));
            }
            if free_bytes(folder) < self.disk_reserve.0 {
                return Err(Problem::new(Code::LimitExceeded, "the service's disk has no room for it", ""));
            }
            digest.update(&chunk);
            partial.write_all(&chunk).await.map_err(unwritten)?;
        }
        if file.sha256.as_ref().is_some_and(|listed| *listed != hex::encode(digest.finalize())) {
            return Err(Problem::new(Code::ServiceUnavailable, "its checksum is not the one that the index lists", ""));
        }
        partial.flush().await.map_err(unwritten)?;
        // After a power cut, a file that had its name and not its bytes would fail every install.
        partial.get_ref().sync_data().await.map_err(unwritten)?;
        partial_path.persist(path).map_err(|refusal| failed(&refusal.error))
    }

    pub async fn forget(&self, workspace: &Name) {
        let _ = tokio::fs::remove_dir_all(self.folder.join(&**workspace)).await;
    }
}

/// A run that is reading a deleted file still gets all of it.
fn trim(folder: &Path, capacity: Size) {
    let entries = WalkDir::new(folder).into_iter().flatten().filter(|entry| entry.file_type().is_file());
    let mut files: Vec<_> = entries.filter_map(|entry| Some((entry.metadata().ok()?, entry.into_path()))).collect();
    files.sort_by_key(|(metadata, _)| std::cmp::Reverse(metadata.modified().ok()));
    let mut kept_bytes = 0;
    for (metadata, path) in files {
        kept_bytes += metadata.len();
        let is_being_written = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
            && metadata.modified().is_ok_and(|at| at.elapsed().unwrap_or_default().as_secs() < 3600);
        if kept_bytes > capacity.0 && !is_being_written {
            let _ = std::fs::remove_file(path);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn the_least_recently_used_files_go_first() {
        let folder = tempfile::tempdir().unwrap();
        for (name, age) in [("new", 1), ("old", 3), ("middle", 2), (".partial", 4)] {
            std::fs::write(folder.path().join(name), [0; 10]).unwrap();
            let used_at = SystemTime::now() - Duration::from_secs(age);
            File::open(folder.path().join(name)).unwrap().set_modified(used_at).unwrap();
        }
        trim(folder.path(), Size(25));
        assert_eq!(
            ["new", "middle", "old", ".partial"].map(|name| folder.path().join(name).exists()),
            [true, true, false, true]
        );
    }
}
