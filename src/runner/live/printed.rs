//! Masks the secrets in one of a process's output streams, and cuts it only between characters.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::guest::link::Channel;
use crate::runner::mask::Mask;
use crate::updates::Update;

#[derive(Default)]
pub struct Printed {
    /// Bytes that may be the start of a secret.
    unmasked: Vec<u8>,
    /// The start of a character.
    unfinished: Vec<u8>,
}

pub struct Piece(pub Vec<u8>);

impl Printed {
    /// None for `data` ends the stream.
    pub fn push(&mut self, data: Option<&[u8]>, mask: &Mask) -> Piece {
        self.unmasked.extend(data.unwrap_or_default());
        let mut bytes = std::mem::take(&mut self.unfinished);
        bytes.extend(mask.drain(&mut self.unmasked, data.is_none()));
        let tail = bytes.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
        if data.is_some() && str::from_utf8(tail).is_err_and(|error| error.error_len().is_none()) {
            self.unfinished = bytes.split_off(bytes.len() - tail.len());
        }
        Piece(bytes)
    }
}

impl Piece {
    /// Keeps every byte, so that a command can print an archive.
    pub fn into_update(self, channel: Channel) -> Update {
        match (String::from_utf8(self.0), channel) {
            (Ok(text), Channel::Stderr) => Update::Stderr(text),
            (Ok(text), _) => Update::Stdout(text),
            (Err(error), Channel::Stderr) => Update::StderrBase64(BASE64_STANDARD.encode(error.as_bytes())),
            (Err(error), _) => Update::StdoutBase64(BASE64_STANDARD.encode(error.as_bytes())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_text_and_no_byte_is_lost_however_a_stream_is_split() {
        for (stream, is_text) in [("é東😀\n".as_bytes(), true), (b"a\xff\xe6\x9d b\xe6", false)] {
            for size in 1..=stream.len() {
                let mut printed = Printed::default();
                let data = stream.chunks(size).map(Some).chain([None]);
                let pieces: Vec<_> = data.map(|data| printed.push(data, &Mask::default()).0).collect();
                assert_eq!(pieces.concat(), stream);
                assert_eq!(pieces.iter().all(|piece| str::from_utf8(piece).is_ok()), is_text);
            }
        }
    }
}
