//! Receives a session's variables and changed files. The guest is not trusted, so all that it sends is bounded.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::failure::Failure;
use super::manifest::{Manifest, Place};
use crate::guest::link::{self, Channel, Incoming, Link, LinkError};
use crate::guest::protocol::{Entry, EntryKind, FromGuest, ToGuest};
use crate::model::{Limits, Name, Shortage};
use crate::runner::input::SessionHistory;
use crate::store::{SealedPack, SealedWriter, Store, StoreError};

const STOP_GRACE: Duration = Duration::from_secs(10);
const MAX_ENTRIES: usize = 200_000;
const MAX_LISTING_BYTES: usize = 64 << 20;
/// Each save with changed files adds a pack. Past this number, the smaller half are merged into the new one.
const MAX_FILE_PACKS: usize = 16;

pub struct SaveLimits {
    /// The session's caps. The timeout is the most that the save may take.
    pub caps: Limits,
    /// How many bytes the store can take, and what more would not fit.
    pub room: (u64, Shortage),
}

/// A save that is being written.
pub struct Draft {
    limits: SaveLimits,
    state: SealedWriter,
    new_files: SealedWriter,
    /// The packs of the previous save, until those that this one does not use are taken out.
    old_files: Vec<SealedPack>,
    manifest: Manifest,
}

pub struct Written {
    pub state: SealedPack,
    pub variable_bytes: u64,
    pub files: Vec<SealedPack>,
}

impl Draft {
    pub fn new(
        store: &Store,
        [state, files]: [Name; 2],
        previous: Option<(Vec<SealedPack>, Manifest)>,
        limits: SaveLimits,
    ) -> Self {
        let (old_files, manifest) = previous.unwrap_or_default();
        let [state, new_files] = [state, files].map(|id| store.write_sealed_pack(id));
        Self { limits, state, new_files, old_files, manifest }
    }

    /// Do not drop this future. Unless it fails with `Failure::Link`, the session can go on afterwards.
    pub async fn fill(&mut self, link: &mut Link, skipped: &[String], stop: &CancellationToken) -> Result<(), Failure> {
        let time_cap = self.limits.caps.timeout;
        link.renew_credit();
        link.send(&ToGuest::Save { skipped })?;
        let failure = match stop.run_until_cancelled(tokio::time::timeout(time_cap.0, self.receive(link))).await {
            Some(Ok(Ok(verdict))) => return verdict,
            Some(Ok(Err(failure @ Failure::Link(_)))) => return Err(failure),
            Some(Ok(Err(failure))) => Some(failure),
            Some(Err(_elapsed)) => None,
            None => Some(Failure::Stopped),
        };
        link.send(&ToGuest::Stop { shows_stacks: false })?;
        let last_word = async {
            loop {
                if let Incoming::Message(FromGuest::Saved(verdict)) = link.receive().await? {
                    return Ok::<_, LinkError>(verdict);
                }
            }
        };
        let mut verdict = tokio::time::timeout(STOP_GRACE, last_word).await.map_err(|_| LinkError::Stalled)??;
        verdict.failure = Some(format!("it reached the time cap of {time_cap}"));
        failure.map_or_else(|| Failure::check(verdict).map(drop), Err)
    }

    /// The inner result is the guest's last word. With the outer error, the guest is still at work.
    async fn receive(&mut self, link: &mut Link) -> Result<Result<(), Failure>, Failure> {
        let mut entries = Vec::new();
        let mut listing_bytes = 0;
        // Set once the files have been asked for.
        let mut file_bytes = None;
        loop {
            match (link.receive().await?, file_bytes) {
                (Incoming::Data(Channel::Files, data), None) => {
                    self.add_variables(&data).await?;
                    link.repay(Channel::Files, link::cost(&data))?;
                }
                (Incoming::Message(FromGuest::Entries { entries: more }), None) => {
                    listing_bytes += more.iter().map(text_bytes).sum::<usize>();
                    entries.extend(more);
                    if entries.len() > MAX_ENTRIES || listing_bytes > MAX_LISTING_BYTES {
                        return Err(Failure::of_session(format!("it has more than {MAX_ENTRIES} files")));
                    }
                }
                (Incoming::Message(FromGuest::Listed), None) => {
                    let (places, bytes) = self.take_listing(std::mem::take(&mut entries))?;
                    file_bytes = Some(bytes);
                    link.send(&ToGuest::Fetch { places })?;
                }
                (Incoming::Data(Channel::Files, data), Some(bytes)) if self.new_files.size() < bytes => {
                    self.new_files.append(&data).await?;
                    link.repay(Channel::Files, link::cost(&data))?;
                }
                (Incoming::Message(FromGuest::Saved(verdict)), _)
                    if verdict.failure.is_some() || file_bytes == Some(self.new_files.size()) =>
                {
                    return Ok(Failure::check(verdict).map(drop));
                }
                _ => return Err(Failure::out_of_turn()),
            }
        }
    }

    async fn add_variables(&mut self, data: &[u8]) -> Result<(), Failure> {
        let size = self.state.size() + data.len() as u64;
        // A pickle can be larger than its objects, and an array can be mapped from a file.
        if size > 2 * self.limits.caps.memory.0 + self.limits.caps.storage.0 {
            return Err(Failure::of_session("its variables take far more than its caps"));
        }
        self.check_room(size)?;
        Ok(self.state.append(data).await?)
    }

    fn check_room(&self, bytes: u64) -> Result<(), Failure> {
        let (room, shortage) = self.limits.room;
        if bytes > room { Err(Failure::NoRoom(shortage)) } else { Ok(()) }
    }

    /// Decides where each file's content is to be. Returns the entries to fetch, and their total size.
    fn take_listing(&mut self, entries: Vec<Entry>) -> Result<(Vec<usize>, u64), Failure> {
        let new_numbers = self.keep_packs_worth_keeping(&entries);
        let mut places = HashMap::new();
        let mut wanted = Vec::new();
        let mut new_bytes = 0;
        let mut all_bytes = 0u64;
        for (number, entry) in entries.iter().enumerate() {
            let EntryKind::File { size, stamp, .. } = &entry.kind else { continue };
            if places.contains_key(stamp) {
                continue;
            }
            all_bytes = all_bytes.saturating_add(*size);
            if all_bytes > self.limits.caps.storage.0 {
                return Err(Failure::of_session("its files are longer than its storage cap"));
            }
            let stored = self.manifest.place_of(entry).filter(|old| old.size == *size);
            let place = match stored.and_then(|old| Some(Place { pack: *new_numbers.get(&old.pack)?, ..old })) {
                Some(kept) => kept,
                None => {
                    let place = Place { pack: self.old_files.len(), offset: new_bytes, size: *size };
                    wanted.push(number);
                    new_bytes += size;
                    place
                }
            };
            places.insert(stamp.clone(), place);
        }
        self.check_room(self.state.size() + new_bytes)?;
        self.manifest.entries = entries;
        self.manifest.places = places;
        Ok((wanted, new_bytes))
    }

    /// Drops the old packs that mostly hold deleted or replaced files. Returns the new index of each other one.
    fn keep_packs_worth_keeping(&mut self, entries: &[Entry]) -> HashMap<usize, usize> {
        let mut used_bytes = vec![0; self.old_files.len()];
        let mut counted = HashSet::new();
        for place in entries.iter().filter_map(|entry| self.manifest.place_of(entry)) {
            if place.size > 0 && counted.insert((place.pack, place.offset)) {
                used_bytes[place.pack] += place.size;
            }
        }
        let packs = std::mem::take(&mut self.old_files).into_iter().enumerate();
        let mut kept: Vec<_> = packs.filter(|(number, pack)| used_bytes[*number] > pack.size / 2).collect();
        if kept.len() >= MAX_FILE_PACKS {
            kept.sort_by_key(|(_, pack)| std::cmp::Reverse(pack.size));
            kept.truncate(MAX_FILE_PACKS / 2);
        }
        let new_numbers = kept.iter().enumerate().map(|(new, (old, _))| (*old, new)).collect();
        self.old_files = kept.into_iter().map(|(_, pack)| pack).collect();
        new_numbers
    }

    /// Makes the packs durable. This needs nothing more of the sandbox.
    pub async fn finish(mut self, history: SessionHistory, libraries: Vec<String>) -> Result<Written, StoreError> {
        let variable_bytes = self.state.size();
        let manifest = Manifest { history, libraries, ..self.manifest };
        let json = tokio::task::spawn_blocking(move || serde_json::to_vec(&manifest).expect("it is plain data"));
        self.state.append(&json.await.map_err(std::io::Error::from)?).await?;
        let (state, new_files) = tokio::try_join!(self.state.finish(), self.new_files.finish())?;
        let mut files = self.old_files;
        files.extend(Some(new_files).filter(|pack| pack.size > 0));
        Ok(Written { state, variable_bytes, files })
    }
}

fn text_bytes(entry: &Entry) -> usize {
    let own = match &entry.kind {
        EntryKind::Folder => 0,
        EntryKind::Link { target } => target.len(),
        EntryKind::File { stamp, modified_ns, .. } => stamp.len() + modified_ns.len(),
    };
    entry.path.len() + own
}
