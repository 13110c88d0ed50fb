//! Reading the text files that users write, and showing text safely.

use std::io::Read;
use std::path::Path;

use encoding_rs::Encoding;
use serde_json::Value;

use crate::model::{Code, MAX_CODE_BYTES, Problem, Size};

pub fn read_file(path: &Path) -> Result<String, Problem> {
    let label = path.display().to_string();
    read(open(path, &label)?, &label)
}

pub fn read_file_or_stdin(path: &Path) -> Result<String, Problem> {
    let (bytes, label) = read_bytes_of_file_or_stdin(path)?;
    decode(&bytes, encoding_rs::UTF_8, &label)
}

/// Also returns what to call the source in a message.
pub fn read_bytes_of_file_or_stdin(path: &Path) -> Result<(Vec<u8>, String), Problem> {
    if path == "-" {
        return Ok((read_bytes(std::io::stdin().lock(), "stdin")?, "stdin".to_owned()));
    }
    let label = path.display().to_string();
    Ok((read_bytes(open(path, &label)?, &label)?, label))
}

/// Reads text as UTF-8, or in the encoding that its byte-order mark indicates.
pub fn read(source: impl Read, label: &str) -> Result<String, Problem> {
    decode(&read_bytes(source, label)?, encoding_rs::UTF_8, label)
}

fn open(path: &Path, label: &str) -> Result<std::fs::File, Problem> {
    std::fs::File::open(path).map_err(|error| unreadable(label, &error))
}

fn read_bytes(source: impl Read, label: &str) -> Result<Vec<u8>, Problem> {
    let mut bytes = Vec::new();
    source.take(MAX_CODE_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(|error| unreadable(label, &error))?;
    if bytes.len() > MAX_CODE_BYTES { Err(too_long(label)) } else { Ok(bytes) }
}

/// A byte-order mark overrides the encoding.
pub fn decode(bytes: &[u8], encoding: &'static Encoding, label: &str) -> Result<String, Problem> {
    let (text, _, malformed) = encoding.decode(bytes);
    match text.find(|character| character == '\0' || (malformed && character == char::REPLACEMENT_CHARACTER)) {
        None => Ok(text.into_owned()),
        Some(offset) => Err(Problem::invalid(
            format!("{label} is not {} text: see line {}", encoding.name(), text[..offset].matches('\n').count() + 1),
            "Check that this is the file you meant, and save it as UTF-8.",
        )),
    }
}

pub fn too_long(label: &str) -> Problem {
    let message = format!("{label} is larger than {}", Size(MAX_CODE_BYTES as u64));
    Problem::new(Code::LimitExceeded, message, "Keep data in a file of its own, and pass that as an input.")
}

pub fn unreadable(label: &str, error: &std::io::Error) -> Problem {
    Problem::invalid(format!("cannot read {label}: {error}"), "Check the path and its permissions.")
}

/// Escapes control characters, so that text from a sandbox cannot send commands to the terminal.
pub fn printable(text: &str) -> String {
    text.chars().flat_map(|c| if c.is_control() { c.escape_default().collect() } else { vec![c] }).collect()
}

pub fn without_middle(text: &str, kept_bytes: usize) -> String {
    if text.len() <= kept_bytes {
        return text.to_owned();
    }
    let start = text.floor_char_boundary(kept_bytes / 2);
    let end = text.ceil_char_boundary(text.len() - kept_bytes / 2);
    format!("{}\n[... {} bytes left out ...]\n{}", &text[..start], end - start, &text[end..])
}

/// Converts CRLF and CR line endings to LF, as Python, pip and YAML all do when they read a file.
pub fn with_plain_line_ends(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

/// Bytes that are not UTF-8 become replacement characters.
pub fn from_base64(digits: &str) -> String {
    String::from_utf8_lossy(&crate::model::decode_base64(digits.to_owned(), "output").unwrap_or_default()).into_owned()
}

/// A string as it is, and any other value as JSON.
pub fn of_value(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// The position after the last space or line end.
pub fn end_of_whole_words(text: &str) -> Option<usize> {
    text.rfind(|character: char| character.is_ascii_whitespace()).map(|last| last + 1)
}
