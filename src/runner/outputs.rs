//! Receives a run's outputs, within the limits that the guest was given and is not trusted to keep.

use sha2::{Digest, Sha256};

use super::exchange::{Interruption, OUT_OF_TURN};
use super::mask::Mask;
use crate::model::{MAX_FILES, Output, PathSet, Run, Skipped};
use crate::sandbox::link::{self, Channel, Incoming, Link, LinkError, STALL_TIMEOUT};
use crate::sandbox::protocol::{Breach, Done, FromGuest};
use crate::store::PackWriter;

const MAX_SKIPPED: usize = 1000;
const MAX_SKIPPED_BYTES: usize = 5000;
/// A guest that trickles its outputs must not hold a slot for ever.
const SLOWEST_BYTES_PER_SECOND: u64 = 256 << 10;

pub async fn receive(link: &mut Link, run: &mut Run, pack: &mut PackWriter, mask: &Mask) -> Result<Done, Interruption> {
    let (mut paths, mut count, mut over_quota) = (PathSet::default(), 0, Vec::new());
    let mut room = run.limits.storage.0;
    let mut deadline = tokio::time::Instant::now() + STALL_TIMEOUT;
    loop {
        match link.receive_soon().await? {
            _ if tokio::time::Instant::now() > deadline => return Err(LinkError::Stalled.into()),
            Incoming::Message(FromGuest::File { path, size }) => {
                let masked = mask.text(&path).parse();
                let path = masked.map_err(|_| LinkError::Violation("a file's name is too long without its secrets"))?;
                if size > room || count == MAX_FILES || paths.insert(&path).is_err() {
                    return Err(LinkError::Violation("its outputs exceed their limits or clash").into());
                }
                (room, count) = (room - size, count + 1);
                deadline += std::time::Duration::from_millis(10 + size * 1000 / SLOWEST_BYTES_PER_SECOND);
                let fits = pack.reserve(size).await?;
                let sha256 = tokio::time::timeout_at(deadline, receive_file(link, size, fits.then_some(pack))).await;
                let sha256 = sha256.map_err(|_| LinkError::Stalled)??;
                if !fits {
                    let reason = "it does not fit the workspace's quota".to_owned();
                    over_quota
                        .extend((over_quota.len() < MAX_SKIPPED).then(|| Skipped { path: path.to_string(), reason }));
                    continue;
                }
                let media_type = mime_guess::from_path(&*path).first_or_octet_stream().to_string();
                run.outputs.push(Output { path, size, sha256, media_type });
            }
            Incoming::Message(FromGuest::Skipped(skipped))
                if run.skipped.len() < MAX_SKIPPED && skipped.path.len() + skipped.reason.len() < MAX_SKIPPED_BYTES =>
            {
                let [path, reason] = [skipped.path, skipped.reason].map(|text| mask.text(&text).into_owned());
                run.skipped.push(Skipped { path, reason });
            }
            Incoming::Message(FromGuest::Done(done)) => {
                let breach = done.breach.or((!over_quota.is_empty()).then_some(Breach::Quota));
                run.skipped.append(&mut over_quota);
                return Ok(Done { breach, ..done });
            }
            _ => return Err(OUT_OF_TURN),
        }
    }
}

async fn receive_file(
    link: &mut Link,
    mut missing: u64,
    mut pack: Option<&mut PackWriter>,
) -> Result<String, Interruption> {
    let mut digest = Sha256::new();
    while missing > 0 {
        let Incoming::Data(Channel::Files, data) = link.receive_soon().await? else { return Err(OUT_OF_TURN) };
        missing = missing.checked_sub(data.len() as u64).ok_or(LinkError::Violation("a file outgrew its size"))?;
        digest.update(&data);
        if let Some(pack) = &mut pack {
            pack.append(&data).await?;
        }
        link.repay(Channel::Files, link::cost(&data))?;
    }
    Ok(hex::encode(digest.finalize()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Limits, Name, Size};
    use crate::sandbox::link::tests::{frame, link_to};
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
            let limits = Limits { storage: Size(10), ..Limits::DEFAULT };
            let mut run = Run::new(Name::default(), Name::default(), Name::default(), Name::default(), limits);
            let mut pack = store.write_pack(&run.summary.id);
            let outcome =
                receive(&mut link_to([whole.clone(), excess].concat()), &mut run, &mut pack, &Mask::default()).await;
            assert!(matches!(outcome, Err(Interruption::Link(LinkError::Violation(_)))), "{outcome:?}");
            assert_eq!(run.outputs.iter().map(|output| &*output.path).collect::<Vec<_>>(), ["a"]);
        }
    }
}
