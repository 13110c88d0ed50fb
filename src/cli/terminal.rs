//! Filters escape sequences from a run's output, so that it cannot control the user's terminal.
//!
//! Escape sequences can set the clipboard or the window's title, and make the terminal type replies as input. Only
//! colours, and the sequences that progress bars need, are let through.

use anstyle_parse::{DefaultCharAccumulator, Params, Parser, Perform};

/// The sequences for "cursor up" and "erase in line".
const PROGRESS_ACTIONS: &[u8] = b"AK";
const COLOUR_ACTION: u8 = b'm';
/// Those that move the cursor, erase, insert, delete and scroll. None makes a terminal answer.
const SCREEN_ACTIONS: &[u8] = b"@ABCDEFGHJKLMPSTXdfr";
/// The modes for arrow keys, wrapping, the cursor's visibility, the alternate screen and marked pastes.
const SCREEN_MODES: [u16; 5] = [1, 7, 25, 1049, 2004];

/// Each stream needs its own filter, because a sequence may be split between two writes.
#[derive(Default)]
pub struct EscapeFilter {
    parser: Parser<DefaultCharAccumulator>,
    is_full_screen: bool,
}

struct Harmless {
    text: String,
    is_full_screen: bool,
}

impl EscapeFilter {
    /// For a shell, whose editors and pagers draw on the whole screen.
    pub fn for_full_screen() -> Self {
        Self { is_full_screen: true, ..Self::default() }
    }

    pub fn push(&mut self, text: &str) -> String {
        let mut harmless = Harmless { text: String::with_capacity(text.len()), is_full_screen: self.is_full_screen };
        for byte in text.bytes() {
            self.parser.advance(&mut harmless, byte);
        }
        harmless.text
    }
}

impl Perform for Harmless {
    fn print(&mut self, character: char) {
        if !character.is_control() {
            self.text.push(character);
        }
    }

    fn execute(&mut self, byte: u8) {
        if b"\n\r\t\x08".contains(&byte) {
            self.text.push(byte.into());
        }
    }

    fn csi_dispatch(&mut self, parameters: &Params, intermediates: &[u8], is_malformed: bool, action: u8) {
        let actions = if self.is_full_screen { SCREEN_ACTIONS } else { PROGRESS_ACTIONS };
        let is_plain = intermediates.is_empty() && (action == COLOUR_ACTION || actions.contains(&action));
        let sets_mode = intermediates == b"?" && b"hl".contains(&action);
        let is_screen_mode = sets_mode && parameters.iter().flatten().all(|mode| SCREEN_MODES.contains(mode));
        if !is_malformed && (is_plain || (self.is_full_screen && is_screen_mode)) {
            let parameter = |parts: &[u16]| Vec::from_iter(parts.iter().map(u16::to_string)).join(":");
            let parameters = Vec::from_iter(parameters.iter().map(parameter)).join(";");
            self.text += &format!("\x1b[{}{parameters}{}", if sets_mode { "?" } else { "" }, char::from(action));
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

    #[test]
    fn a_shell_may_draw_on_the_whole_screen_but_not_make_the_terminal_type() {
        let drawn = "\x1b[?1049h\x1b[2J\x1b[3;4Hx\x1b[?25l";
        let printed = format!("{drawn}\x1b]52;c;cm0=\x07\x1b[6n\x1b[0c\x1b[21t\x1b[?1000h");
        assert_eq!(EscapeFilter::for_full_screen().push(&printed), drawn);
    }
}
