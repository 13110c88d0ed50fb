//! Sends a save to a sandbox, and leaves the session's new process ready for its next job.

use std::collections::BTreeMap;
use std::io::ErrorKind;

use tokio::io::{AsyncBufReadExt, AsyncReadExt};

use super::failure::Failure;
use super::manifest::Manifest;
use crate::guest::Sandbox;
use crate::guest::link::{CHUNK_BYTES, Incoming, Link};
use crate::guest::protocol::{FromGuest, JobMessage, ToGuest, Verdict};
use crate::runner::caller::ByteStream;
use crate::runner::job::{Job, Placement};
use crate::runner::message::job_message;
use crate::store::{Save, Store};

const MAX_LISTED_MISSING: usize = 1000;

/// `job` is the one that is to run next, with the manifest's history. Returns the variables that did not load.
///
/// If this fails or is dropped, the sandbox cannot be used.
pub async fn restore(
    sandbox: &mut Sandbox,
    store: &Store,
    (save, manifest): (&Save, &Manifest),
    job: &mut Job,
    placement: &Placement,
    skipped: &[String],
) -> Result<Vec<String>, Failure> {
    let link = &mut sandbox.link;
    link.renew_credit();
    let message = job_message(job, placement, false);
    let held_inputs = BTreeMap::new();
    link.send(&ToGuest::Job(
        JobMessage { restores: true, input_count: 0, held_inputs, stdin: None, ..message }.into(),
    ))?;

    // The files go last, in the order in which they are stored, so that each pack is read once.
    let mut entries = Vec::from_iter(&manifest.entries);
    entries.sort_by_cached_key(|entry| manifest.place_of(entry));
    let mut places = Vec::from_iter(entries.iter().filter_map(|entry| manifest.place_of(entry)));
    places.retain(|place| place.size > 0);
    places.dedup();
    link.send(&ToGuest::Restore { entries, variable_bytes: save.variable_bytes, skipped })?;

    for in_one_pack in places.chunk_by(|first, second| first.pack == second.pack) {
        let pack = &save.files[in_one_pack[0].pack];
        let mut position = in_one_pack[0].offset;
        let mut bytes = store.read_sealed_pack(pack, position..pack.size).await?;
        for place in in_one_pack {
            tokio::io::copy_buf(&mut (&mut bytes).take(place.offset - position), &mut tokio::io::sink()).await?;
            send(link, &mut bytes, place.size).await?;
            position = place.offset + place.size;
        }
    }
    send(link, &mut store.read_sealed_pack(&save.state, 0..save.variable_bytes).await?, save.variable_bytes).await?;

    let missing = loop {
        if let Some(verdict) = next_verdict(link).await? {
            break Failure::check(verdict)?;
        }
    };
    sandbox.note_restored();
    if let Some(history) = &mut job.history {
        history.has_process = true;
    }
    Ok(missing.iter().take(MAX_LISTED_MISSING).map(|name| job.mask.text(name).into_owned()).collect())
}

async fn send(link: &mut Link, bytes: &mut ByteStream, mut left: u64) -> Result<(), Failure> {
    while left > 0 {
        if !link.can_send_input() {
            match next_verdict(link).await? {
                Some(verdict) => return Failure::check(verdict).and(Err(Failure::out_of_turn())),
                None => continue,
            }
        }
        let available = bytes.fill_buf().await?;
        let length = available.len().min(left.min(CHUNK_BYTES as u64) as usize);
        if length == 0 {
            return Err(std::io::Error::from(ErrorKind::UnexpectedEof).into());
        }
        link.send_input(&available[..length]).await?;
        bytes.consume(length);
        left -= length as u64;
    }
    Ok(())
}

/// None if the guest has only sent credit.
async fn next_verdict(link: &mut Link) -> Result<Option<Verdict>, Failure> {
    match link.receive().await? {
        Incoming::Credit => Ok(None),
        Incoming::Message(FromGuest::Restored(verdict)) => Ok(Some(verdict)),
        _ => Err(Failure::out_of_turn()),
    }
}
