//! Keeps a run's secrets out of its output files. In a text file they are masked. Masking would corrupt any other file,
//! so one that contains a secret is withheld.

use std::io;

use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};

use super::compressed::{CompressedSearch, Finding};
use super::mask::Mask;

/// A PDF never counts as text, even if it is valid UTF-8, because masking would invalidate its table of byte offsets.
const PDF_START: &[u8] = b"%PDF-";

pub type Content = BoxStream<'static, io::Result<Bytes>>;

/// Filters a run's files, one after another.
pub struct FileFilter {
    mask: Mask,
    /// How many more bytes may be decompressed, across all of the run's files.
    inflation_room: u64,
    file: CurrentFile,
}

struct CurrentFile {
    /// Bytes that are held back because they may be the start of a secret.
    waiting: Vec<u8>,
    is_at_start: bool,
    /// None once the file has turned out not to be text.
    text_decoder: Option<encoding_rs::Decoder>,
    has_secret: bool,
    compressed: CompressedSearch,
}

impl FileFilter {
    pub fn new(mask: Mask, inflation_room: u64) -> Self {
        Self { mask, inflation_room, file: CurrentFile::new() }
    }

    /// The stream fails with `PermissionDenied` once the file turns out to be one that must be withheld.
    pub fn apply_to(self, chunks: Content) -> Content {
        let next = |state: Option<(Content, Self)>| async move {
            let Some((mut chunks, mut filter)) = state else { return Ok(None) };
            let chunk = chunks.try_next().await?;
            let is_last = chunk.is_none();
            let push = move || (filter.push(&chunk.unwrap_or_default(), is_last), filter);
            let (masked, filter) = tokio::task::spawn_blocking(push).await?;
            let masked = masked.map_err(|why| io::Error::new(io::ErrorKind::PermissionDenied, why))?;
            Ok(Some((Bytes::from(masked), (!is_last).then_some((chunks, filter)))))
        };
        stream::try_unfold(Some((chunks, self)), next).boxed()
    }

    pub fn begin_file(&mut self) {
        self.file = CurrentFile::new();
    }

    /// Returns the next bytes to store, or why the file is withheld.
    pub fn push(&mut self, data: &[u8], is_last: bool) -> Result<Vec<u8>, &'static str> {
        let file = &mut self.file;
        if !file.is_still_text(data, is_last) {
            file.text_decoder = None;
        }
        file.waiting.extend(data);
        let masked = self.mask.drain_noting(&mut file.waiting, is_last, &mut file.has_secret);
        if file.text_decoder.is_some() {
            return Ok(masked);
        }
        let searched = match file.has_secret {
            true => Err(Finding::Secret),
            false => file.compressed.push(data, &self.mask, &mut self.inflation_room),
        };
        match searched {
            Ok(()) => Ok(masked),
            Err(Finding::Secret) => Err("it holds a secret, which can be masked only in text"),
            Err(Finding::TooLargeToSearch) => Err("it unpacks to more than can be searched for secrets"),
        }
    }
}

impl CurrentFile {
    fn new() -> Self {
        Self {
            waiting: Vec::new(),
            is_at_start: true,
            text_decoder: Some(encoding_rs::UTF_8.new_decoder_without_bom_handling()),
            has_secret: false,
            compressed: CompressedSearch::default(),
        }
    }

    fn is_still_text(&mut self, data: &[u8], is_last: bool) -> bool {
        let is_pdf = std::mem::take(&mut self.is_at_start) && data.starts_with(PDF_START);
        let Some(decoder) = &mut self.text_decoder else { return false };
        let mut text = String::with_capacity(decoder.max_utf8_buffer_length(data.len()).unwrap_or_default());
        let (_, _, is_malformed) = decoder.decode_to_string(data, &mut text, is_last);
        !is_pdf && !is_malformed && !data.contains(&0)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use flate2::Compression;
    use flate2::write::GzEncoder;

    use super::*;
    use crate::runner::mask::Secret;

    const KEY: &str = "sk-live-0123456789";

    fn filtered(file: &[u8], chunk_bytes: usize, inflation_room: u64) -> Result<Vec<u8>, &'static str> {
        let secret = Secret { name: "KEY".parse().unwrap(), is_file: false, value: KEY.as_bytes().to_vec().into() };
        let mask = Mask::for_files([&secret].into_iter()).unwrap();
        let mut filter = FileFilter::new(mask, inflation_room);
        let mut stored = Vec::new();
        for chunk in file.chunks(chunk_bytes) {
            stored.extend(filter.push(chunk, false)?);
        }
        Ok([stored, filter.push(&[], true)?].concat())
    }

    fn gzip(bytes: &[u8]) -> Vec<u8> {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
        encoder.write_all(bytes).unwrap();
        encoder.finish().unwrap()
    }

    #[test]
    fn text_is_masked_however_it_is_split() {
        for chunk_bytes in [1, 7, 1000] {
            let stored = filtered(format!("é {KEY} 東").as_bytes(), chunk_bytes, 0).unwrap();
            assert_eq!(String::from_utf8(stored).unwrap(), "é [secret KEY] 東");
        }
    }

    #[test]
    fn any_other_file_with_a_secret_is_withheld() {
        let log = format!("{}{KEY}", "a line of a log\n".repeat(9000)).into_bytes();
        for file in [
            [KEY.as_bytes(), b" and later\0"].concat(),
            [b"\xff", KEY.as_bytes()].concat(),
            format!("%PDF-1.3\n({KEY})").into_bytes(),
            KEY.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            gzip(&log),
            [gzip(b"first"), gzip(&gzip(&log))].concat(),
        ] {
            for chunk_bytes in [5, 4096] {
                assert!(filtered(&file, chunk_bytes, 1 << 20).is_err_and(|why| why.contains("holds a secret")));
            }
        }
    }

    #[test]
    fn a_file_without_a_secret_keeps_its_bytes() {
        for file in [b"\0sk-live-012".to_vec(), gzip(&[7; 200_000]), b"\x1f\x8b\x08\0 no stream follows".to_vec()] {
            assert_eq!(filtered(&file, 5, 1 << 20).unwrap(), file);
        }
    }

    #[test]
    fn inflating_is_bounded() {
        assert!(filtered(&gzip(&[0; 200_000]), 4096, 100_000).is_err_and(|why| why.contains("unpacks to more")));
    }
}
