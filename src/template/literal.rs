//! Writes JSON values as Python literals. The result never contains a line break.

use std::fmt::Write;

use serde_json::Value;

/// The rules for escaping text in one kind of Python string literal.
#[derive(Clone, Copy)]
pub struct Quoting {
    pub quote: char,
    pub is_bytes: bool,
    pub doubles_braces: bool,
}

/// Returns the text that a value becomes when its placeholder is inside a string.
pub fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(_) | Value::Object(_) => value.to_string(),
        _ => expression(value, &quoted),
    }
}

/// Writes a value as a Python expression, using `string` to write each string in it.
pub fn expression(value: &Value, string: &dyn Fn(&str) -> String) -> String {
    match value {
        Value::Null => "None".to_owned(),
        Value::Bool(true) => "True".to_owned(),
        Value::Bool(false) => "False".to_owned(),
        Value::Number(number) => number.to_string(),
        Value::String(text) => string(text),
        Value::Array(items) => {
            format!("[{}]", items.iter().map(|item| expression(item, string)).collect::<Vec<_>>().join(", "))
        }
        Value::Object(items) => {
            let pairs: Vec<_> =
                items.iter().map(|(key, item)| format!("{}: {}", string(key), expression(item, string))).collect();
            format!("{{{}}}", pairs.join(", "))
        }
    }
}

pub fn quoted(text: &str) -> String {
    format!("\"{}\"", escape(text.as_bytes(), Quoting { quote: '"', is_bytes: false, doubles_braces: false }))
}

/// Escapes text for use between quotes. `text` must be UTF-8 unless the literal is a bytes literal.
pub fn escape(text: &[u8], quoting: Quoting) -> String {
    let characters: String = match quoting.is_bytes {
        true => text.iter().map(|&byte| char::from(byte)).collect(),
        false => String::from_utf8_lossy(text).into_owned(),
    };
    let mut escaped = String::new();
    for character in characters.chars() {
        let _ = match character {
            '\n' => write!(escaped, "\\n"),
            '\t' => write!(escaped, "\\t"),
            '{' | '}' if quoting.doubles_braces => write!(escaped, "{character}{character}"),
            _ if character == '\\' || character == quoting.quote => write!(escaped, "\\{character}"),
            _ if is_visible(character) && (character.is_ascii() || !quoting.is_bytes) => write!(escaped, "{character}"),
            '\0'..='\u{ff}' => write!(escaped, "\\x{:02x}", u32::from(character)),
            _ => write!(escaped, "\\U{:08x}", u32::from(character)),
        };
    }
    escaped
}

/// Writes a string as an expression that is valid inside an f-string's braces. Before 3.12, Python allows no backslash
/// or `#` there, and no quote that is already open. `free_quote` is a quote that is not open, if there is one.
pub fn without_escapes(text: &[u8], is_bytes: bool, free_quote: Option<char>) -> String {
    let is_plain = |character: char| {
        is_visible(character) && !"\\'\"#{}".contains(character) && (character.is_ascii() || !is_bytes)
    };
    let decode = if is_bytes { "" } else { ".decode()" };
    match (str::from_utf8(text), free_quote) {
        (Ok(text), Some(quote)) if text.chars().all(is_plain) => {
            format!("{}{quote}{text}{quote}", if is_bytes { "b" } else { "" })
        }
        // Call `fromhex` on a literal, because the snippet may have its own variable named `bytes`.
        (_, Some(quote)) => format!("b{quote}0{quote}.fromhex({quote}{}{quote}){decode}", hex::encode(text)),
        (_, None) => format!("bytes({text:?}){decode}"),
    }
}

fn is_visible(character: char) -> bool {
    character == ' '
        || character.is_ascii_graphic()
        || character.is_alphanumeric()
        || character.escape_debug().len() == 1
}
