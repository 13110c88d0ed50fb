//! Downloads a run's outputs into a local folder.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;
use tokio::io::{AsyncBufRead, AsyncBufReadExt};

use super::Client;
use crate::model::{Output, Problem, Run};
use crate::text::printable;

/// Checks, without creating anything, that outputs can be written to this folder. Call it before the run starts.
pub fn check_folder(folder: &Path) -> Result<(), Problem> {
    let nearest = folder.ancestors().find(|path| path.exists()).unwrap_or(Path::new("."));
    let usable = match nearest.is_dir() {
        true => rustix::fs::access(nearest, rustix::fs::Access::WRITE_OK).map_err(io::Error::from),
        false => Err(io::ErrorKind::NotADirectory.into()),
    };
    usable.map_err(|error| {
        let message = format!("cannot put outputs in {}: {error}", folder.display());
        Problem::invalid(message, "Give --output a folder that you can write to.")
    })
}

pub async fn fetch(client: &Client, run: &Run, folder: &Path) -> Result<(), Problem> {
    let id = &run.summary.id;
    let failed = |path: &Path, error: io::Error| {
        Problem::invalid(
            format!("cannot write {}: {error}", printable(&path.to_string_lossy())),
            format!("The outputs are stored: `hotbed runs fetch {id} --output DIR` copies them again."),
        )
    };
    fs::create_dir_all(folder).map_err(|error| failed(folder, error))?;
    if run.outputs.is_empty() {
        return Ok(());
    }
    let mut bytes = client.download(&format!("runs/{id}/pack")).await?;
    for output in &run.outputs {
        let saved = save(output, &mut bytes, folder).await;
        saved.map_err(|error| failed(&folder.join(&*output.path), error))?;
    }
    Ok(())
}

/// Saves an output atomically. If a symbolic link is at its path, the link is replaced and not followed.
async fn save(output: &Output, bytes: &mut (impl AsyncBufRead + Unpin), folder: &Path) -> io::Result<()> {
    let parent = make_folders(folder, Path::new(&*output.path).parent().unwrap_or(Path::new("")))?;
    receive(output, bytes, &parent).await?.persist(parent.join(output.path.file_name()))?;
    Ok(())
}

/// Creates the folders of `below` under `root`. A sandbox chose that path, so existing symbolic links are not followed.
pub fn make_folders(root: &Path, below: &Path) -> io::Result<PathBuf> {
    let mut folder = root.to_owned();
    for part in below {
        folder.push(part);
        if !folder.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            fs::create_dir(&folder)?;
        }
    }
    Ok(folder)
}

pub fn new_file_in(folder: &Path) -> io::Result<NamedTempFile> {
    tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder)
}

/// Writes an output to a temporary file in the folder, and verifies its checksum.
pub async fn receive(
    output: &Output,
    bytes: &mut (impl AsyncBufRead + Unpin),
    folder: &Path,
) -> io::Result<NamedTempFile> {
    let mut file = new_file_in(folder)?;
    let mut missing = output.size;
    let mut digest = Sha256::new();
    while missing > 0 {
        let available = bytes.fill_buf().await?;
        let chunk = &available[..missing.min(available.len() as u64) as usize];
        if chunk.is_empty() {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        digest.update(chunk);
        file.write_all(chunk)?;
        let length = chunk.len();
        bytes.consume(length);
        missing -= length as u64;
    }
    if hex::encode(digest.finalize()) != output.sha256 {
        return Err(io::Error::other("the stored copy does not match its checksum"));
    }
    Ok(file)
}
