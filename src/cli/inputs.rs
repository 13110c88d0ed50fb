//! Finds the files behind `--input`, and reads them end to end.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use walkdir::WalkDir;

use crate::model::{Input, MAX_FILES, Problem};
use crate::text;

const CHUNK_BYTES: usize = 256 << 10;

#[derive(Default)]
pub struct Inputs {
    pub listed: Vec<Input>,
    /// Each file that has bytes, with their number.
    files: Vec<(PathBuf, u64)>,
    /// Why the upload broke off, which the HTTP client would not pass on.
    pub failure: OnceLock<Problem>,
}

impl Inputs {
    /// Each path arrives under its own last name.
    pub fn find(paths: &[PathBuf]) -> Result<Self, Problem> {
        let mut inputs = Self::default();
        for path in paths {
            let real = path.canonicalize().map_err(|error| unreadable(path, &error))?;
            let name = path.file_name().or(real.file_name()).unwrap_or_default();
            // One past the limit is enough for the service to refuse, however many there are.
            let room = (MAX_FILES + 1).saturating_sub(inputs.listed.len());
            let entries = WalkDir::new(path).sort_by_file_name().into_iter();
            let found = entries.filter_map(|entry| match entry {
                Ok(entry) => describe(entry.path(), path, &real, Path::new(name)).transpose(),
                Err(error) => Some(Err(unreadable(path, &error.into()))),
            });
            for found in found.take(room) {
                let (input, source) = found?;
                inputs.files.extend(input.size.filter(|&size| size > 0).map(|size| (source, size)));
                inputs.listed.push(input);
            }
        }
        Ok(inputs)
    }

    pub fn chunks(self: Arc<Self>) -> impl Iterator<Item = io::Result<Bytes>> {
        let mut reader = Reader { inputs: self, next: 0, open: None };
        std::iter::from_fn(move || match reader.next_chunk() {
            Ok(chunk) => (!chunk.is_empty()).then(|| Ok(chunk.into())),
            Err(error) => {
                reader.inputs.failure.get_or_init(|| unreadable(&reader.inputs.files[reader.next].0, &error));
                Some(Err(error))
            }
        })
    }
}

/// Gives nothing for a folder that its contents imply.
fn describe(path: &Path, root: &Path, real_root: &Path, name: &Path) -> Result<Option<(Input, PathBuf)>, Problem> {
    let refuse = |fault: &str, hint: &str| Err(Problem::invalid(format!("the input {} {fault}", path.display()), hint));
    let metadata = path.metadata().map_err(|error| unreadable(path, &error))?;
    // A link in a downloaded folder must not hand the code some other file of this machine.
    if path != root
        && path.is_symlink()
        && (metadata.is_dir() || !path.canonicalize().is_ok_and(|to| to.starts_with(real_root)))
    {
        return refuse("is a link to a folder, or out of its own", "Remove the link, or pass its target with --input.");
    }
    let size = if metadata.is_file() {
        rustix::fs::access(path, rustix::fs::Access::READ_OK).map_err(|error| unreadable(path, &error.into()))?;
        Some(metadata.len())
    } else if !metadata.is_dir() {
        return refuse("is not a regular file or a folder", "Save its content to a file, and pass that.");
    } else if path.read_dir().map_err(|error| unreadable(path, &error))?.next().is_some() {
        return Ok(None);
    } else {
        None
    };
    let inside = path.strip_prefix(root).expect("the walk stays under its root");
    let name: PathBuf = name.iter().chain(inside).collect();
    let Some(name) = name.to_str() else { return refuse("has a name that is not UTF-8", "Rename it.") };
    Ok(Some((Input { name: name.parse()?, size }, path.to_owned())))
}

fn unreadable(path: &Path, error: &io::Error) -> Problem {
    text::unreadable(&format!("the input {}", path.display()), error)
}

struct Reader {
    inputs: Arc<Inputs>,
    next: usize,
    open: Option<io::Take<File>>,
}

impl Reader {
    fn next_chunk(&mut self) -> io::Result<Vec<u8>> {
        let mut chunk = Vec::with_capacity(CHUNK_BYTES);
        while let Some((path, size)) = self.inputs.files.get(self.next).filter(|_| chunk.len() < CHUNK_BYTES) {
            let file = match &mut self.open {
                Some(file) => file,
                closed => closed.insert(File::open(path)?.take(*size)),
            };
            if file.take((CHUNK_BYTES - chunk.len()) as u64).read_to_end(&mut chunk)? == 0 {
                return Err(io::Error::other("it became shorter while it was being sent"));
            }
            if file.limit() == 0 {
                (self.open, self.next) = (None, self.next + 1);
            }
        }
        Ok(chunk)
    }
}
