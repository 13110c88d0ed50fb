//! Reads the folder that provides the initial files of a hook's or an action's home folder.

use std::path::Path;

use walkdir::WalkDir;

use super::reading::read;
use crate::model::{HomeFolder, Problem};
use crate::text;

/// A larger folder would not fit in a request to the service.
const MAX_BYTES: usize = 64 << 20;

/// Adds the folder's contents to `home`. Files that the definition lists itself take precedence. Hidden files are
/// skipped, as they are when `apply` looks for definitions.
pub fn read_into(home: &mut HomeFolder, folder: &Path) -> Result<(), Problem> {
    let label = folder.display().to_string();
    folder.read_dir().map_err(|error| text::unreadable(&label, &error))?;
    let entries = WalkDir::new(folder).min_depth(1).follow_links(true).sort_by_file_name().into_iter();
    let mut bytes = 0;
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
