//! Captures stdout or stderr as text, with secrets masked. Only the start and the end are kept, to bound memory use.

use super::mask::Mask;

pub const KEPT_BYTES: usize = 1 << 20;

pub struct Capture {
    /// Bytes that are held back because they may be the start of a secret.
    waiting: Vec<u8>,
    decoder: encoding_rs::Decoder,
    start: String,
    end: String,
    left_out_bytes: usize,
    bytes_each_end: usize,
}

impl Capture {
    pub fn new(kept_bytes: usize) -> Self {
        let decoder = encoding_rs::UTF_8.new_decoder_without_bom_handling();
        Self {
            waiting: Vec::new(),
            decoder,
            start: String::new(),
            end: String::new(),
            left_out_bytes: 0,
            bytes_each_end: kept_bytes / 2,
        }
    }

    /// Returns the new text, without any unfinished character or possible start of a secret. None ends the stream.
    pub fn push(&mut self, data: Option<&[u8]>, mask: &Mask) -> String {
        self.waiting.extend(data.unwrap_or_default());
        let bytes = &mask.drain(&mut self.waiting, data.is_none());
        let mut text = String::with_capacity(self.decoder.max_utf8_buffer_length(bytes.len()).unwrap_or_default());
        let _ = self.decoder.decode_to_string(bytes, &mut text, data.is_none());
        text.shrink_to_fit();
        self.keep(&text);
        text
    }

    fn keep(&mut self, text: &str) {
        let room = if self.end.is_empty() { self.bytes_each_end - self.start.len() } else { 0 };
        let (start, end) = text.split_at(text.floor_char_boundary(room));
        self.start += start;
        self.end += end;
        // Trimming at twice the size moves each byte at most once.
        if self.end.len() > 2 * self.bytes_each_end {
            self.trim();
        }
    }

    fn trim(&mut self) {
        let excess = self.end.ceil_char_boundary(self.end.len().saturating_sub(self.bytes_each_end));
        self.end.drain(..excess);
        self.left_out_bytes += excess;
    }

    /// The text, and whether its middle is left out.
    pub fn into_text(mut self) -> (String, bool) {
        self.trim();
        match self.left_out_bytes {
            0 => (self.start + &self.end, false),
            count => (format!("{}\n[... {count} bytes left out ...]\n{}", self.start, self.end), true),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn how_a_stream_is_split_never_changes_its_text() {
        let stream = "é東😀\n".repeat(200_000);
        let captured = [7, 4096, stream.len()].map(|size| {
            let mut capture = Capture::new(KEPT_BYTES);
            let live: String =
                stream.as_bytes().chunks(size).map(|chunk| capture.push(Some(chunk), &Mask::default())).collect();
            assert!(live == stream);
            capture.into_text()
        });
        assert!(captured.iter().all(|other| *other == captured[0]));
        let (text, truncated) = &captured[0];
        assert!(*truncated && text.starts_with("é東") && text.ends_with("😀\n") && !text.contains('\u{fffd}'));
        assert!(text.len() < KEPT_BYTES + 100);
    }
}
