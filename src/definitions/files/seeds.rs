//! The folder that a hook's home starts from.

use std::path::Path;

use walkdir::WalkDir;

use super::reading::read;
use crate::model::{HomeFolder, Problem};
use crate::text;

/// Nothing larger fits a request.
const MAX_BYTES: usize = 64 << 20;

/// What the definition itself gives comes first. Hidden files are left out, as by `apply`.
pub fn read_into(home: &mut HomeFolder, folder: &Path) -> Result<(), Problem> {
    let label = folder.display().to_string();
    folder.read_dir().map_err(|error| text::unreadable(&label, &error))?;
    let (entries, mut bytes) =
        (WalkDir::new(folder).min_depth(1).follow_links(true).sort_by_file_name().into_iter(), 0);
    for entry in entries.filter_entry(|entry| !entry.file_name().as_encoded_bytes().starts_with(b".")) {
        let entry = entry.map_err(|error| text::unreadable(&label, &error.into()))?;
        let path = entry.path().strip_prefix(folder).expect("found below it").to_string_lossy().parse()?;
        if entry.file_type().is_dir() {
            home.folders.push(path);
        } else {
            bytes += home.files.entry(path).or_insert(read(entry.path())?).len();
        }
        if bytes > MAX_BYTES {
            return Err(Problem::invalid(format!("{label} holds more than any home can"), "Seed less."));
        }
    }
    Ok(())
}
