//! Finds the local files that are a run's inputs, and streams their contents one after another.

use std::collections::{HashSet, VecDeque};
use std::fs::File;
use std::io::{self, BufRead, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use sha2::{Digest, Sha256};
use walkdir::WalkDir;

use crate::model::{HeldInput, InputRequest, MAX_FILES, Problem};
use crate::text;

const CHUNK_BYTES: usize = 256 << 10;

#[derive(Clone, Default)]
pub struct Inputs {
    files: Vec<(InputRequest, PathBuf)>,
    /// The error that interrupted the upload. It is kept here because the HTTP client does not pass it on.
    pub(super) failure: OnceLock<Problem>,
}

impl Inputs {
    /// Collects the files under these paths. In the input folder, each path is named after its last component.
    pub fn find(paths: &[PathBuf]) -> Result<Self, Problem> {
        let mut inputs = Self::default();
        for path in paths {
            let real = path.canonicalize().map_err(|error| unreadable(path, &error))?;
            let name = path.file_name().or(real.file_name()).unwrap_or_default();
            // Stop at one file over the limit, which is enough to make the service refuse the run.
            let room = (MAX_FILES + 1).saturating_sub(inputs.files.len());
            let entries = WalkDir::new(path).sort_by_file_name().into_iter();
            let found = entries.filter_map(|entry| match entry {
                Ok(entry) => describe(entry.path(), path, &real, Path::new(name)).transpose(),
                Err(error) => Some(Err(unreadable(path, &error.into()))),
            });
            for found in found.take(room) {
                inputs.files.push(found?);
            }
        }
        Ok(inputs)
    }

    pub(super) fn listed(&self) -> impl Iterator<Item = InputRequest> {
        self.files.iter().map(|(input, _)| input.clone())
    }

    pub(super) fn has_bytes(&self) -> bool {
        self.files.iter().any(|(input, _)| input.size > Some(0))
    }

    /// Returns a copy in which the files that the session already has are referred to by checksum
    /// instead of being sent.
    pub(super) fn without(&self, held: &[HeldInput]) -> Result<Self, Problem> {
        let (sizes, checksums): (HashSet<_>, HashSet<_>) = held.iter().map(|held| (held.size, &held.sha256)).unzip();
        let mut inputs = self.clone();
        for (input, path) in
            inputs.files.iter_mut().filter(|(input, _)| input.size.is_some_and(|size| sizes.contains(&size)))
        {
            let sha256 = checksum(path).map_err(|error| unreadable(path, &error))?;
            if checksums.contains(&sha256) {
                input.size = None;
                input.sha256 = Some(sha256);
            }
        }
        Ok(inputs)
    }

    pub(super) fn chunks(self: Arc<Self>) -> impl Iterator<Item = io::Result<Bytes>> {
        let mut reader = Reader { inputs: self, next: 0, open: None, sent: VecDeque::new() };
        std::iter::from_fn(move || match reader.next_chunk() {
            Ok(chunk) => (!chunk.is_empty()).then_some(Ok(chunk)),
            Err(error) => {
                reader.inputs.failure.get_or_init(|| unreadable(&reader.inputs.files[reader.next].1, &error));
                Some(Err(error))
            }
        })
    }
}

/// Describes one path as an input. Returns `None` for a folder that is not empty, because its contents imply it.
fn describe(
    path: &Path,
    root: &Path,
    real_root: &Path,
    name: &Path,
) -> Result<Option<(InputRequest, PathBuf)>, Problem> {
    let refuse = |fault: &str, hint: &str| Err(Problem::invalid(format!("the input {} {fault}", path.display()), hint));
    let metadata = path.metadata().map_err(|error| unreadable(path, &error))?;
    // A symbolic link in a folder, which may have been downloaded, must not expose other local files to the code.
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
    Ok(Some((InputRequest { size, folder: size.is_none(), ..InputRequest::named(name.parse()?) }, path.to_owned())))
}

fn checksum(path: &Path) -> io::Result<String> {
    let mut file = io::BufReader::with_capacity(CHUNK_BYTES, File::open(path)?);
    let mut digest = Sha256::new();
    while !file.fill_buf()?.is_empty() {
        digest.update(file.buffer());
        file.consume(file.buffer().len());
    }
    Ok(hex::encode(digest.finalize()))
}

fn unreadable(path: &Path, error: &io::Error) -> Problem {
    text::unreadable(&format!("the input {}", path.display()), error)
}

struct Reader {
    inputs: Arc<Inputs>,
    next: usize,
    open: Option<io::Take<File>>,
    /// Buffers that are reused once they have been sent, because fresh memory costs a page fault for every page.
    sent: VecDeque<Bytes>,
}

impl Reader {
    fn next_chunk(&mut self) -> io::Result<Bytes> {
        let spare = self.sent.pop_front_if(|sent| sent.is_unique());
        let mut chunk = spare.map_or_else(|| Vec::with_capacity(CHUNK_BYTES), Vec::from);
        chunk.clear();
        while let Some((input, path)) = self.inputs.files.get(self.next).filter(|_| chunk.len() < CHUNK_BYTES) {
            let Some(size @ 1..) = input.size else {
                self.next += 1;
                continue;
            };
            let file = match &mut self.open {
                Some(file) => file,
                closed => closed.insert(File::open(path)?.take(size)),
            };
            if file.take((CHUNK_BYTES - chunk.len()) as u64).read_to_end(&mut chunk)? == 0 {
                return Err(io::Error::other("it became shorter while it was being sent"));
            }
            if file.limit() == 0 {
                self.open = None;
                self.next += 1;
            }
        }
        Ok(self.sent.push_back_mut(chunk.into()).clone())
    }
}
