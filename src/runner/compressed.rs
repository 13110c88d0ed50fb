//! Searches the compressed parts of a file for secrets, while the file is streamed.
//!
//! Zip archives (including Office files), gzip files and most PDFs all hold deflate streams after a short header.

use std::sync::LazyLock;

use flate2::{Decompress, FlushDecompress, Status};
use regex::bytes::Regex;

use super::mask::Mask;

/// How many levels of compression are searched. Two are enough for a spreadsheet in a zip archive.
const MAX_NESTING: u8 = 2;
const MAX_HEADER_BYTES: usize = 270;
const INFLATED_CHUNK_BYTES: usize = 64 << 10;

static HEADER: LazyLock<Regex> = LazyLock::new(|| {
    let zip = r"PK\x03\x04.{4}\x08\x00.{16}(?<name>..)(?<extra>..)";
    let gzip = r"\x1f\x8b\x08(?:\x00.{6}|\x08.{6}[^\x00]{0,255}\x00)";
    let pdf = r"stream\r?\nx.";
    Regex::new(&format!("(?s-u){zip}|{gzip}|{pdf}")).expect("valid")
});

#[derive(Debug, PartialEq)]
pub enum Finding {
    Secret,
    TooLargeToSearch,
}

#[derive(Default)]
pub struct CompressedSearch {
    nesting: u8,
    unread: Vec<u8>,
    /// The bytes of the current header that have yet to be skipped.
    bytes_to_skip: usize,
    stream: Option<Box<Stream>>,
}

struct Stream {
    inflater: Decompress,
    /// Decompressed bytes that are held back because they may be the start of a secret.
    waiting: Vec<u8>,
    inner: CompressedSearch,
}

impl CompressedSearch {
    /// `room` is how many more bytes may be decompressed.
    pub fn push(&mut self, data: &[u8], mask: &Mask, room: &mut u64) -> Result<(), Finding> {
        let mut buffer = std::mem::take(&mut self.unread);
        buffer.extend(data);
        let mut rest = &buffer[..];
        loop {
            let skipped = self.bytes_to_skip.min(rest.len());
            rest = &rest[skipped..];
            self.bytes_to_skip -= skipped;
            if let Some(stream) = &mut self.stream {
                if !stream.search(&mut rest, mask, room)? {
                    return Ok(());
                }
                self.stream = None;
            }
            let Some(header) = HEADER.captures(rest) else { break };
            let length = |field| header.name(field).map_or(0, |bytes| little_endian(bytes.as_bytes()));
            self.bytes_to_skip = header.get_match().end() + length("name") + length("extra");
            let inner = Self { nesting: self.nesting + 1, ..Self::default() };
            self.stream = Some(Box::new(Stream { inflater: Decompress::new(false), waiting: Vec::new(), inner }));
        }
        self.unread = rest[rest.len().saturating_sub(MAX_HEADER_BYTES)..].to_vec();
        Ok(())
    }
}

impl Stream {
    /// Consumes this deflate stream's bytes from the start of `rest`, and returns whether the stream has ended.
    fn search(&mut self, rest: &mut &[u8], mask: &Mask, room: &mut u64) -> Result<bool, Finding> {
        let mut inflated = Vec::with_capacity(INFLATED_CHUNK_BYTES);
        loop {
            inflated.clear();
            let read_before = self.inflater.total_in();
            let status = self.inflater.decompress_vec(rest, &mut inflated, FlushDecompress::None);
            *rest = &rest[(self.inflater.total_in() - read_before) as usize..];
            *room = room.checked_sub(inflated.len() as u64).ok_or(Finding::TooLargeToSearch)?;
            // An error means that the bytes only looked like a header.
            let has_ended = matches!(status, Ok(Status::StreamEnd) | Err(_));

            let mut has_secret = false;
            self.waiting.extend(&inflated);
            mask.drain_noting(&mut self.waiting, has_ended, &mut has_secret);
            if has_secret {
                return Err(Finding::Secret);
            }
            if self.inner.nesting < MAX_NESTING {
                self.inner.push(&inflated, mask, room)?;
            }
            if has_ended || inflated.is_empty() {
                return Ok(has_ended);
            }
        }
    }
}

fn little_endian(bytes: &[u8]) -> usize {
    u16::from_le_bytes([bytes[0], bytes[1]]).into()
}
