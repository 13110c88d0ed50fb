//! Passes what a live session's process prints on to its caller: at once, or in pieces that hooks have let through.

use serde_json::{Value, json};

use crate::guest::link::Channel;
use crate::model::Decision;
use crate::runner::live::{Piece, Printed};
use crate::runner::{Capture, KEPT_BYTES, Mask, Outcome};
use crate::runs::guards::{Guards, NewResult};
use crate::text;
use crate::updates::Updates;

const CHANNELS: [Channel; 2] = [Channel::Stdout, Channel::Stderr];
const MAX_PIECE_BYTES: usize = 256 << 10;

pub struct Output<'a> {
    mask: &'a Mask,
    updates: Updates,
    filter: Option<Filter<'a>>,
    /// This and the following have stdout first, and then stderr.
    printed: [Printed; 2],
    /// What has been sent.
    captures: [Capture; 2],
    /// What the hooks have yet to see.
    held: [String; 2],
    has_grown: bool,
    /// Set once a hook has withheld a piece. Nothing gets through after that.
    pub denial: Option<Decision>,
}

pub struct Filter<'a> {
    pub guards: Guards<'a>,
    pub is_shell: bool,
    /// Whether the process may be waiting for an answer to a line that it has not ended.
    pub may_prompt: bool,
    /// Those of the run's PreToolUse event.
    pub fields: Value,
}

impl<'a> Output<'a> {
    pub fn new(mask: &'a Mask, updates: &Updates, filter: Option<Filter<'a>>) -> Self {
        Self {
            mask,
            updates: updates.not_holding_back(),
            filter,
            printed: Default::default(),
            captures: CHANNELS.map(|_| Capture::new(KEPT_BYTES)),
            held: Default::default(),
            has_grown: false,
            denial: None,
        }
    }

    pub fn is_holding(&self) -> bool {
        self.held.iter().any(|text| !text.is_empty())
    }

    /// The receipt is dropped once the caller has taken the output. None for `data` ends the stream.
    pub async fn take(&mut self, channel: Channel, data: Option<&[u8]>, receipt: impl Send + 'static) {
        let index = usize::from(channel == Channel::Stderr);
        let piece = self.printed[index].push(data, self.mask);
        if self.filter.is_none() {
            return self.send(index, piece, receipt);
        }
        if self.denial.is_none() {
            self.held[index] += &String::from_utf8_lossy(&piece.0);
            self.has_grown = true;
        }
        if self.held[index].len() >= MAX_PIECE_BYTES {
            self.pass_on_piece(false, receipt).await;
        }
    }

    /// Call this at intervals.
    pub async fn pass_on_held(&mut self) {
        let is_quiet = !std::mem::take(&mut self.has_grown);
        self.pass_on_piece(is_quiet, ()).await;
    }

    /// A piece ends with a whole line, or else between two words, so that a hook sees no word cut in two.
    async fn pass_on_piece(&mut self, is_quiet: bool, receipt: impl Send + 'static) {
        let Some(Filter { guards, is_shell, may_prompt, fields }) = &self.filter else { return };
        let mut texts = self.held.each_mut().map(|text| {
            let end = match text.rfind('\n') {
                _ if is_quiet && *may_prompt => text::end_of_whole_words(text).unwrap_or(0),
                None if text.len() >= MAX_PIECE_BYTES => text::end_of_whole_words(text).unwrap_or(text.len()),
                last => last.map_or(0, |last| last + 1),
            };
            let rest = text.split_off(end);
            std::mem::replace(text, rest)
        });
        if texts.iter().all(String::is_empty) {
            return;
        }
        let with_piece = || {
            let mut fields = fields.clone();
            fields["result"] = json!({"status": "running", "stdout": texts[0], "stderr": texts[1], "value": null});
            fields["metadata"] = json!({"tokens": 0, "duration_ms": 0});
            fields
        };
        let decision = guards.filter(*is_shell, with_piece).await;
        if !decision.goes_on {
            self.held = Default::default();
            self.denial = Some(decision);
            return;
        }
        if let Some(result) = decision.updated_tool_output {
            let result = NewResult::of(self.mask.value(result));
            texts = ["stdout", "stderr"].map(|key| result.text(key).unwrap_or_default());
        }
        let receipt = std::sync::Arc::new(std::sync::Mutex::new(receipt));
        for (index, text) in texts.into_iter().enumerate() {
            self.send(index, Piece(text.into_bytes()), receipt.clone());
        }
    }

    fn send(&mut self, index: usize, piece: Piece, receipt: impl Send + 'static) {
        if !piece.0.is_empty() {
            self.captures[index].push(Some(&piece.0), &Mask::default());
            self.updates.send_with_receipt(piece.into_update(CHANNELS[index]), receipt);
        }
    }

    /// The outcome has what the hooks have yet to see. What they have let through is returned beside it.
    pub async fn finish(mut self) -> (Outcome, [String; 2]) {
        for channel in CHANNELS {
            self.take(channel, None, ()).await;
        }
        let [(stdout, is_stdout_cut), (stderr, is_stderr_cut)] = self.captures.map(|mut capture| {
            capture.push(None, &Mask::default());
            capture.into_text()
        });
        let ([stdout, stderr], passed) = match self.filter {
            Some(_) => (self.held, [stdout, stderr]),
            None => ([stdout, stderr], Default::default()),
        };
        (Outcome { stdout, stderr, truncated: is_stdout_cut || is_stderr_cut, ..Outcome::default() }, passed)
    }
}
