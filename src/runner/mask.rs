//! Masks a run's secrets in the text that it returns.
//!
//! This guards only against accidents. Code that has a secret can always encode it in a way that is not listed here.

use std::borrow::Cow;
use std::collections::BTreeMap;

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};
use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use secrecy::{ExposeSecret, SecretSlice};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::model::{Problem, SecretName};

/// A shorter value would also match ordinary output.
pub const MIN_SECRET_BYTES: usize = 4;
/// A shorter secret could turn up in a data file by chance, and masking it there would change the data.
const MIN_SECRET_BYTES_IN_FILES: usize = 12;
/// Each line of a multi-line secret, such as a key file, is also masked on its own if it is at least this long.
const MIN_LINE_BYTES: usize = 12;
/// Libraries often abbreviate a long value to its start, or to both ends. So a secret's prefixes and suffixes of these
/// lengths are masked too.
const PIECE_BYTES: std::ops::RangeInclusive<usize> = 16..=128;
const URL_RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

#[derive(Clone)]
pub struct Secret {
    pub name: SecretName,
    /// If true, the run's variable holds the path of a file with the value.
    pub is_file: bool,
    pub value: SecretSlice<u8>,
}

impl Secret {
    /// Differs if the name, the value or the way of passing it does.
    pub fn digest(&self) -> String {
        let head = format!("{} {} ", self.name, self.is_file);
        hex::encode(Sha256::new().chain_update(head).chain_update(self.value.expose_secret()).finalize())
    }
}

#[derive(Default)]
pub struct Mask {
    /// Every encoding of every secret, sorted, each with the placeholder that replaces it.
    spellings: Vec<(Vec<u8>, String)>,
    finder: Option<AhoCorasick>,
}

impl Mask {
    pub fn new(secrets: &[Secret]) -> Self {
        // This kind of automaton is the quickest to build, which matters because each run builds its own.
        Self::of(secrets.iter(), spellings, AhoCorasickKind::NoncontiguousNFA)
    }

    /// None if no secret is long enough to be looked for in files.
    pub fn for_files<'a>(secrets: impl Iterator<Item = &'a Secret>) -> Option<Self> {
        let long =
            secrets.filter(|secret| secret.value.expose_secret().trim_ascii().len() >= MIN_SECRET_BYTES_IN_FILES);
        let spell = |value: &[u8]| [spellings(value), wide_spellings(value).into()].concat();
        Some(Self::of(long, spell, AhoCorasickKind::ContiguousNFA)).filter(|mask| mask.finder.is_some())
    }

    fn of<'a>(
        secrets: impl Iterator<Item = &'a Secret>,
        spell: impl Fn(&[u8]) -> Vec<Vec<u8>>,
        kind: AhoCorasickKind,
    ) -> Self {
        let mut all = BTreeMap::new();
        for secret in secrets {
            let spellings = spell(secret.value.expose_secret()).into_iter();
            let long_enough = spellings.filter(|spelling| spelling.len() >= MIN_SECRET_BYTES);
            all.extend(long_enough.map(|spelling| (spelling, format!("[secret {}]", secret.name))));
        }
        let finder = (!all.is_empty()).then(|| {
            let mut builder = AhoCorasick::builder();
            builder.kind(Some(kind)).match_kind(MatchKind::LeftmostLongest);
            builder.build(all.keys()).expect("secrets are few and small")
        });
        Self { spellings: all.into_iter().collect(), finder }
    }

    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        if self.finder.is_none() {
            return text.into();
        }
        String::from_utf8_lossy(&self.drain(&mut text.as_bytes().to_vec(), true)).into_owned().into()
    }

    /// For a problem whose message quotes the sandbox.
    pub fn problem(&self, problem: Problem) -> Problem {
        Problem { message: self.text(&problem.message).into_owned(), ..problem }
    }

    pub fn value(&self, value: Value) -> Value {
        match value {
            _ if self.finder.is_none() => value,
            Value::String(text) => self.text(&text).into(),
            Value::Array(items) => items.into_iter().map(|item| self.value(item)).collect(),
            Value::Object(items) => {
                items.into_iter().map(|(key, item)| (self.text(&key).into_owned(), self.value(item))).collect()
            }
            Value::Number(ref number) => Some(self.text(&number.to_string()).into_owned())
                .filter(|masked| *masked != number.to_string())
                .map_or(value, Value::String),
            other => other,
        }
    }

    /// Removes bytes from `waiting` and returns them masked. Unless `is_last`, a tail that may be the start of a secret
    /// stays in `waiting`.
    pub fn drain(&self, waiting: &mut Vec<u8>, is_last: bool) -> Vec<u8> {
        self.drain_noting(waiting, is_last, &mut false)
    }

    /// As `drain`, and sets `has_found` if it masks anything.
    pub fn drain_noting(&self, waiting: &mut Vec<u8>, is_last: bool, has_found: &mut bool) -> Vec<u8> {
        let Some(finder) = &self.finder else { return std::mem::take(waiting) };
        let unsure_from = |start| if is_last { waiting.len() } else { self.unfinished_secret(waiting, start) };
        let mut masked = Vec::new();
        let mut copied = 0;
        let mut unsure = unsure_from(0);
        for found in finder.find_iter(&*waiting) {
            if found.start() >= unsure {
                break;
            }
            masked.extend(&waiting[copied..found.start()]);
            masked.extend(self.spellings[found.pattern()].1.as_bytes());
            *has_found = true;
            copied = found.end();
            if copied > unsure {
                unsure = unsure_from(copied);
            }
        }
        masked.extend(&waiting[copied..unsure]);
        waiting.drain(..unsure);
        masked
    }

    /// The first offset, from `start` on, at which the rest of `bytes` is an incomplete spelling of a secret. Returns
    /// the length of `bytes` if there is none.
    fn unfinished_secret(&self, bytes: &[u8], start: usize) -> usize {
        let longest = self.spellings.iter().map(|(spelling, _)| spelling.len()).max().unwrap_or(0);
        let begins_one = |&from: &usize| {
            let next = self.spellings.partition_point(|(spelling, _)| spelling[..] <= bytes[from..]);
            self.spellings.get(next).is_some_and(|(spelling, _)| spelling.starts_with(&bytes[from..]))
        };
        (start.max(bytes.len().saturating_sub(longest))..bytes.len()).find(begins_one).unwrap_or(bytes.len())
    }
}

/// The ways in which programs commonly print a value.
fn spellings(value: &[u8]) -> Vec<Vec<u8>> {
    let value = value.trim_ascii();
    let text = String::from_utf8_lossy(value);
    let json = Value::from(&*text).to_string();
    let json = &json[1..json.len() - 1];
    let ascii_json = json.encode_utf16().map(|unit| match unit {
        ..0x80 => char::from(unit as u8).to_string(),
        _ => format!("\\u{unit:04x}"),
    });
    let repr = text.replace('\\', "\\\\").replace('\n', "\\n").replace('\r', "\\r").replace('\t', "\\t");
    let bytes_repr = value.escape_ascii().to_string().replace("\\\"", "\"");
    let url = percent_encode(value, URL_RESERVED).to_string();
    let mut texts = vec![
        json.to_owned(),
        ascii_json.collect(),
        repr.replace('\'', "\\'"),
        repr,
        bytes_repr.replace("\\'", "'"),
        bytes_repr,
        url.replace("%20", "+"),
        url.replace("%2F", "/"),
        url,
        html_escape::encode_text(&text).into_owned(),
        html_escape::encode_quoted_attribute(&text).into_owned(),
        hex::encode(value),
        BASE64_STANDARD.encode(value),
    ];
    // Inside longer base64 text, such as a Basic auth header, a value can start at any of three alignments. The
    // characters at its edges also depend on the neighbouring bytes, so they are left out.
    for offset in 0..3 {
        let shifted = [&[0; 2][..offset], value].concat();
        for alphabet in [BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD] {
            let own = (offset * 8).div_ceil(6)..shifted.len() * 8 / 6;
            texts.extend(alphabet.encode(&shifted).get(own).map(str::to_owned));
        }
    }
    let lines = value.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii).filter(|line| line.len() >= MIN_LINE_BYTES);
    let lengths = PIECE_BYTES.take_while(|&length| length < value.len());
    let pieces = lengths.flat_map(|length| [&value[..length], &value[value.len() - length..]]);
    texts.into_iter().map(String::into_bytes).chain(lines.chain(pieces).chain([value]).map(<[u8]>::to_vec)).collect()
}

/// The value in UTF-16 and UTF-32, as found in text exported from spreadsheets and in NumPy arrays. Trailing zero bytes
/// are removed, so that either byte order matches.
fn wide_spellings(value: &[u8]) -> [Vec<u8>; 2] {
    let text = String::from_utf8_lossy(value.trim_ascii());
    let utf16 = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let utf32 = text.chars().flat_map(|character| u32::from(character).to_le_bytes()).collect();
    [utf16, utf32].map(|mut bytes: Vec<u8>| {
        while bytes.pop_if(|byte| *byte == 0).is_some() {}
        bytes
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stream_is_masked_alike_however_it_is_split() {
        let secret = |name: &str, value: &str| Secret {
            name: name.parse().unwrap(),
            is_file: false,
            value: value.as_bytes().to_vec().into(),
        };
        let mask = Mask::new(&[secret("SHORT", "abab"), secret("LONG", "ababcd\n")]);
        let stream = b"aabab, ababcd, ababc, aba";
        for size in 1..=stream.len() {
            let mut waiting = Vec::new();
            let mut shown = Vec::new();
            for piece in stream.chunks(size) {
                waiting.extend(piece);
                shown.extend(mask.drain(&mut waiting, false));
            }
            assert_eq!(waiting, b"aba", "only what may begin a secret is held back");
            shown.extend(mask.drain(&mut waiting, true));
            assert_eq!(String::from_utf8(shown).unwrap(), "a[secret SHORT], [secret LONG], [secret SHORT]c, aba");
        }
    }
}
