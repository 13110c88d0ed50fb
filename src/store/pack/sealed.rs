//! Encrypted packs. Each has a key of its own, and is encrypted in segments, so that any part can be read alone.

use std::io;
use std::ops::Range;

use futures_util::stream;
use ring::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use serde::{Deserialize, Serialize};
use tokio::io::AsyncReadExt;
use tokio_util::io::StreamReader;

use super::{Bytes, PackWriter, Store, StoreError};
use crate::model::Name;

const SEGMENT_BYTES: u64 = 256 << 10;
const TAG_BYTES: u64 = 16;

/// All that is needed to read a sealed pack. It holds the key, so store it only encrypted.
#[derive(Clone, Serialize, Deserialize)]
pub struct SealedPack {
    pub id: Name,
    /// Of the content, before encryption.
    pub size: u64,
    key: [u8; 32],
}

pub struct SealedWriter {
    pack: SealedPack,
    cipher: LessSafeKey,
    writer: PackWriter,
    segment: Vec<u8>,
}

impl SealedPack {
    pub fn stored_bytes(&self) -> u64 {
        self.size + self.size.div_ceil(SEGMENT_BYTES) * TAG_BYTES
    }

    fn cipher(&self) -> LessSafeKey {
        LessSafeKey::new(UnboundKey::new(&AES_256_GCM, &self.key).expect("the key has the right length"))
    }
}

/// A key encrypts only one pack, once, so a segment's number is unique.
fn nonce(segment: u64) -> Nonce {
    let mut nonce = [0; 12];
    nonce[4..].copy_from_slice(&segment.to_be_bytes());
    Nonce::assume_unique_for_key(nonce)
}

impl Store {
    pub fn write_sealed_pack(&self, id: Name) -> SealedWriter {
        let mut key = [0; 32];
        getrandom::fill(&mut key).expect("the system has randomness");
        let pack = SealedPack { id, size: 0, key };
        SealedWriter { cipher: pack.cipher(), writer: self.write_pack(&pack.id), segment: Vec::new(), pack }
    }

    /// Reading fails with `InvalidData` or `UnexpectedEof` where the stored bytes have been changed or cut short.
    pub async fn read_sealed_pack(&self, pack: &SealedPack, range: Range<u64>) -> Result<Bytes, StoreError> {
        if range.is_empty() {
            return Ok(Box::new(tokio::io::empty()));
        }
        let stored_segment_bytes = SEGMENT_BYTES + TAG_BYTES;
        let start = range.start / SEGMENT_BYTES * stored_segment_bytes;
        let end = (range.end.div_ceil(SEGMENT_BYTES) * stored_segment_bytes).min(pack.stored_bytes());
        let stored = self.slice(&pack.id, start, end.saturating_sub(start)).open().await?;
        let size = pack.size;
        let segments =
            stream::try_unfold((stored, pack.cipher(), range), move |(mut stored, cipher, range)| async move {
                if range.is_empty() {
                    return Ok::<_, io::Error>(None);
                }
                let number = range.start / SEGMENT_BYTES;
                let first = number * SEGMENT_BYTES;
                let last = (first + SEGMENT_BYTES).min(size);
                let mut segment = vec![0; (last - first + TAG_BYTES) as usize];
                stored.read_exact(&mut segment).await?;
                cipher
                    .open_in_place(nonce(number), Aad::empty(), &mut segment)
                    .map_err(|_| io::ErrorKind::InvalidData)?;
                let wanted = (range.start - first) as usize..(range.end.min(last) - first) as usize;
                Ok(Some((bytes::Bytes::from(segment).slice(wanted), (stored, cipher, last..range.end.min(size)))))
            });
        Ok(Box::new(StreamReader::new(Box::pin(segments))))
    }
}

impl SealedWriter {
    pub fn size(&self) -> u64 {
        self.pack.size
    }

    pub async fn append(&mut self, mut data: &[u8]) -> Result<(), StoreError> {
        while !data.is_empty() {
            let (piece, rest) = data.split_at(data.len().min(SEGMENT_BYTES as usize - self.segment.len()));
            self.segment.extend_from_slice(piece);
            self.pack.size += piece.len() as u64;
            data = rest;
            if self.segment.len() as u64 == SEGMENT_BYTES {
                self.write_segment().await?;
            }
        }
        Ok(())
    }

    pub async fn finish(mut self) -> Result<SealedPack, StoreError> {
        if !self.segment.is_empty() {
            self.write_segment().await?;
        }
        self.writer.finish(self.pack.stored_bytes()).await?;
        Ok(self.pack)
    }

    async fn write_segment(&mut self) -> Result<(), StoreError> {
        let nonce = nonce((self.pack.size - 1) / SEGMENT_BYTES);
        self.cipher.seal_in_place_append_tag(nonce, Aad::empty(), &mut self.segment).expect("a segment is small");
        self.writer.append(&self.segment).await?;
        self.segment.clear();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn any_range_reads_back_and_a_changed_byte_is_noticed() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path(), &Default::default()).await.unwrap();
        let content = Vec::from_iter((0..2 * SEGMENT_BYTES + 5).map(|number| (number % 251) as u8));
        let mut writer = store.write_sealed_pack(Name::generate());
        for piece in content.chunks(100_000) {
            writer.append(piece).await.unwrap();
        }
        let pack = writer.finish().await.unwrap();
        let read = async |range: Range<u64>| {
            let mut bytes = Vec::new();
            store.read_sealed_pack(&pack, range).await.unwrap().read_to_end(&mut bytes).await.map(|_| bytes)
        };
        for range in [0..pack.size, 7..7, 3..SEGMENT_BYTES, SEGMENT_BYTES - 1..2 * SEGMENT_BYTES + 1] {
            assert_eq!(read(range.clone()).await.unwrap(), content[range.start as usize..range.end as usize]);
        }

        let path = folder.path().join("outputs").join(&*pack.id);
        let mut stored = std::fs::read(&path).unwrap();
        assert!(!stored.windows(16).any(|window| window == &content[..16]));
        stored[9] ^= 1;
        std::fs::write(path, stored).unwrap();
        assert_eq!(read(0..1).await.unwrap_err().kind(), io::ErrorKind::InvalidData);
    }
}
