//! Receives a run's outputs. The guest is told the limits but is not trusted, so they are enforced here again.

use std::cell::LazyCell;

use bytes::Bytes;
use sha2::{Digest, Sha256};

use super::file_filter::FileFilter;
use super::interruption::{Interruption, OUT_OF_TURN};
use super::job::Job;
use super::mask::Mask;
use super::outcome::Outcome;
use crate::guest::link::{self, Channel, Incoming, Link, LinkError, STALL_TIMEOUT};
use crate::guest::protocol::{Breach, Done, FromGuest, MAX_SKIPPED};
use crate::model::{MAX_FILES, Output, PathSet, RelativePath, Shortage, Size, Skipped};
use crate::store::PackWriter;

const MAX_SKIPPED_BYTES: usize = 5000;
/// The slowest rate at which a guest may send outputs, so that it cannot hold a slot for ever.
const SLOWEST_BYTES_PER_SECOND: u64 = 256 << 10;
/// The bytes that an output adds to its run's record, besides its path.
const RECORD_ENTRY_BYTES: u64 = 200;

/// Why a file is not stored.
enum Omission {
    NoRoom(Shortage),
    Withheld(&'static str),
}

pub async fn receive(
    link: &mut Link,
    job: &Job,
    storage: Size,
    outcome: &mut Outcome,
    pack: &mut PackWriter,
) -> Result<Done, Interruption> {
    let mut paths = PathSet::default();
    let mut count = 0;
    let mut room = storage.0;
    let mut omitted = Vec::new();
    let mut shortage = None;
    let mut deadline = tokio::time::Instant::now() + STALL_TIMEOUT;
    let mut filter = LazyCell::new(|| file_mask(job).map(|mask| FileFilter::new(mask, storage.0)));
    loop {
        match link.receive_or_time_out().await? {
            _ if tokio::time::Instant::now() > deadline => return Err(LinkError::Stalled.into()),
            Incoming::Message(FromGuest::File { path, size }) => {
                let masked = job.mask.text(&path).parse();
                let path = masked.map_err(|_| LinkError::Violation("a file's name is too long without its secrets"))?;
                if size > room || count == MAX_FILES || paths.insert(&path).is_err() {
                    return Err(LinkError::Violation("its outputs exceed their limits or clash").into());
                }
                room -= size;
                count += 1;
                deadline += std::time::Duration::from_millis(10 + size * 1000 / SLOWEST_BYTES_PER_SECOND);
                let filter = LazyCell::force_mut(&mut filter);
                let received = tokio::time::timeout_at(deadline, receive_file(link, &path, size, filter, pack)).await;
                let reason = match received.map_err(|_| LinkError::Stalled)?? {
                    Ok(output) => {
                        outcome.outputs.push(output);
                        continue;
                    }
                    Err(Omission::NoRoom(lacking)) => format!("it does not fit {}", shortage.insert(lacking)),
                    Err(Omission::Withheld(reason)) => reason.to_owned(),
                };
                if omitted.len() < MAX_SKIPPED {
                    omitted.push(Skipped { path: path.to_string(), reason });
                }
            }
            Incoming::Message(FromGuest::Skipped(skipped))
                if outcome.skipped.len() < MAX_SKIPPED
                    && skipped.path.len() + skipped.reason.len() < MAX_SKIPPED_BYTES =>
            {
                let [path, reason] = [skipped.path, skipped.reason].map(|text| job.mask.text(&text).into_owned());
                outcome.skipped.push(Skipped { path, reason });
            }
            Incoming::Message(FromGuest::Done(done)) => {
                outcome.skipped.append(&mut omitted);
                return Ok(Done { breach: done.breach.or(shortage.map(Breach::NoRoom)), ..done });
            }
            _ => return Err(OUT_OF_TURN),
        }
    }
}

/// A hook's home is not filtered: the hook may keep a secret there on purpose, and no agent can read it.
fn file_mask(job: &Job) -> Option<Mask> {
    if job.extras.home.is_some() {
        return None;
    }
    Mask::for_files(job.secrets.iter().chain(job.extras.also_masked.iter()))
}

/// Reads all of the file's bytes, whether or not it stores them.
async fn receive_file(
    link: &mut Link,
    path: &RelativePath,
    size: u64,
    filter: &mut Option<FileFilter>,
    pack: &mut PackWriter,
) -> Result<Result<Output, Omission>, Interruption> {
    let shortage = pack.reserve(size + path.len() as u64 + RECORD_ENTRY_BYTES).await?;
    let mut omission = shortage.map(Omission::NoRoom);
    if let Some(filter) = filter {
        filter.begin_file();
    }
    let mut file = FileWriter { pack, filter, reserved: size, size: 0, digest: Sha256::new() };
    let mut missing = size;
    while missing > 0 {
        let Incoming::Data(Channel::Files, data) = link.receive_or_time_out().await? else { return Err(OUT_OF_TURN) };
        missing = missing.checked_sub(data.len() as u64).ok_or(LinkError::Violation("a file outgrew its size"))?;
        if omission.is_none() {
            omission = file.append(data.clone(), missing == 0).await?;
        }
        link.repay(Channel::Files, link::cost(&data))?;
    }
    if let Some(omission) = omission {
        file.pack.take_back(file.size);
        return Ok(Err(omission));
    }
    let media_type = mime_guess::from_path(&**path).first_or_octet_stream().to_string();
    Ok(Ok(Output { path: path.clone(), size: file.size, sha256: hex::encode(file.digest.finalize()), media_type }))
}

struct FileWriter<'a> {
    pack: &'a mut PackWriter,
    filter: &'a mut Option<FileFilter>,
    reserved: u64,
    size: u64,
    digest: Sha256,
}

impl FileWriter<'_> {
    /// Filters on a blocking thread, because decompressing one chunk can take a good part of a second.
    async fn filter(&mut self, data: Bytes, is_last: bool) -> Result<Bytes, &'static str> {
        let Some(mut filter) = self.filter.take() else { return Ok(data) };
        let task = tokio::task::spawn_blocking(move || (filter.push(&data, is_last), filter));
        let (filtered, filter) = task.await.expect("the filter does not panic");
        *self.filter = Some(filter);
        filtered.map(Bytes::from)
    }

    async fn append(&mut self, data: Bytes, is_last: bool) -> Result<Option<Omission>, Interruption> {
        let data = &match self.filter(data, is_last).await {
            Ok(masked) => masked,
            Err(reason) => return Ok(Some(Omission::Withheld(reason))),
        };
        let size = self.size + data.len() as u64;
        // Masking can make a file larger, because the placeholder can be longer than the secret.
        if size > self.reserved {
            if let Some(shortage) = self.pack.reserve(size - self.reserved).await? {
                return Ok(Some(Omission::NoRoom(shortage)));
            }
            self.reserved = size;
        }
        self.digest.update(data);
        self.pack.append(data).await?;
        self.size = size;
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::guest::link::tests::{frame, link_to};
    use crate::model::Name;
    use crate::store::Store;

    #[tokio::test]
    async fn a_guest_cannot_store_more_than_it_may() {
        let announce = |path: &str, size: u64| {
            frame(0, 0, format!(r#"{{"type": "file", "path": "{path}", "size": {size}}}"#).as_bytes())
        };
        let whole = [announce("a", 2), frame(1, 3, b"ab")].concat();
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path(), &Default::default()).await.unwrap();
        for excess in
            [announce("b", 9), announce("a", 0), announce("a/b", 0), [announce("b", 1), frame(1, 3, b"xy")].concat()]
        {
            let mut outcome = Outcome::default();
            let mut link = link_to([whole.clone(), excess].concat());
            let mut pack = store.write_pack(&Name::generate());
            let received = receive(&mut link, &Job::default(), Size(10), &mut outcome, &mut pack).await;
            assert!(matches!(received, Err(Interruption::Link(LinkError::Violation(_)))), "{received:?}");
            assert_eq!(outcome.outputs.iter().map(|output| &*output.path).collect::<Vec<_>>(), ["a"]);
        }
    }
}
