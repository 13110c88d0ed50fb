//! Downloads the home folder of a hook or an action into a local folder. The archive comes from a sandbox and is not
//! trusted, so only regular files and folders are unpacked.

use std::io;
use std::path::Path;

use tokio::io::AsyncReadExt;

use super::{Client, cut_off, outputs};
use crate::model::{Problem, RelativePath};
use crate::text::printable;

/// Returns the paths that it saved, and those that it skipped.
pub async fn fetch(client: &Client, route: &str, folder: &Path) -> Result<(Vec<String>, Vec<String>), Problem> {
    let mut archive = Vec::new();
    client.download(route).await?.read_to_end(&mut archive).await.map_err(|error| cut_off(&error))?;
    unpack(&archive, folder).map_err(|error| {
        let message = printable(&format!("cannot unpack the home into {}: {error}", folder.display()));
        Problem::invalid(message, "Give --output an empty folder that you can write to.")
    })
}

fn unpack(archive: &[u8], folder: &Path) -> io::Result<(Vec<String>, Vec<String>)> {
    let mut saved = Vec::new();
    let mut skipped = Vec::new();
    std::fs::create_dir_all(folder)?;
    for entry in tar::Archive::new(archive).entries()? {
        let mut entry = entry?;
        let name = String::from_utf8_lossy(&entry.path_bytes()).trim_end_matches('/').to_owned();
        match (name.parse::<RelativePath>(), entry.header().entry_type()) {
            (Ok(path), tar::EntryType::Directory) => drop(outputs::make_folders(folder, Path::new(&*path))?),
            (Ok(path), tar::EntryType::Regular) => {
                let parent = outputs::make_folders(folder, Path::new(&*path).parent().unwrap_or(Path::new("")))?;
                let mut file = outputs::new_file_in(&parent)?;
                io::copy(&mut entry, &mut file)?;
                file.persist(parent.join(path.file_name()))?;
                saved.push(name);
            }
            _ => skipped.push(name),
        }
    }
    Ok((saved, skipped))
}
