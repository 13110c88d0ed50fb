//! Filters escape sequences from a run's output, so that it cannot control the user's terminal.
//!
//! Escape sequences can set the clipboard or the window's title, and make the terminal type replies as input. Only
//! colours, and the sequences that progress bars need, are let through.

use anstyle_parse::{DefaultCharAccumulator, Params, Parser, Perform};

/// The sequences for "cursor up" and "erase in line".
const PROGRESS_ACTIONS: &[u8] = b"AK";
const COLOUR_ACTION: u8 = b'm';

/// Each stream needs its own filter, because a sequence may be split between two writes.
#[derive(Default)]
pub struct EscapeFilter(Parser<DefaultCharAccumulator>);

struct Harmless(String);

impl EscapeFilter {
    pub fn push(&mut self, text: &str) -> String {
        let mut harmless = Harmless(String::with_capacity(text.len()));
        for byte in text.bytes() {
            self.0.advance(&mut harmless, byte);
        }
        harmless.0
    }
}

impl Perform for Harmless {
    fn print(&mut self, character: char) {
        if !character.is_control() {
            self.0.push(character);
        }
    }

    fn execute(&mut self, byte: u8) {
        if b"\n\r\t\x08".contains(&byte) {
            self.0.push(byte.into());
        }
    }

    fn csi_dispatch(&mut self, parameters: &Params, intermediates: &[u8], is_malformed: bool, action: u8) {
        if !is_malformed && intermediates.is_empty() && (action == COLOUR_ACTION || PROGRESS_ACTIONS.contains(&action))
        {
            let parameter = |parts: &[u16]| Vec::from_iter(parts.iter().map(u16::to_string)).join(":");
            let parameters = Vec::from_iter(parameters.iter().map(parameter)).join(";");
            self.0 += &format!("\x1b[{parameters}{}", char::from(action));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_text_colours_and_progress_reach_the_terminal() {
        let printed = "\x1b]52;c;cm0gLXJm\x07é\x1b[1;31m東\x1b[0m\x1b[6n\x1b[2J\u{9b}\x1bPq\x1b\\\r\x1b[2K50%\n";
        let mut filter = EscapeFilter::default();
        let shown: String = printed.chars().map(|character| filter.push(&character.to_string())).collect();
        assert_eq!(shown, "é\x1b[1;31m東\x1b[0m\r\x1b[2K50%\n");
    }
}
