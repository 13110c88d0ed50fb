//! The progress updates and live output that a caller receives while it waits for a result.

use std::collections::VecDeque;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot, watch};

use crate::model::{Name, Problem, Run};

/// How much of a run's most recent output is buffered for watchers that join late or fall behind.
const FEED_BYTES: usize = 1 << 20;
const BYTES_PER_ENTRY: usize = 64;

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Update {
    /// The run was accepted. This is its id, which can be used to cancel it.
    Accepted(Name),
    /// hotbed has begun a step that takes a while.
    Step(String),
    /// A line that an installer printed.
    Log(String),
    Stdout(String),
    Stderr(String),
    /// A run in a live session has begun, in the process with this id.
    Started(u32),
    /// A piece of a live session's output that is not UTF-8.
    StdoutBase64(String),
    StderrBase64(String),
}

/// The data of one server-sent event. A stream is any number of updates, then a result or an error.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "{T}Event")]
pub enum StreamEvent<T> {
    Result(T),
    Error(Problem),
    #[serde(untagged)]
    Update(Update),
}

impl Update {
    /// Returns the update's kind and its text.
    pub fn parts(&self) -> (&'static str, &str) {
        match self {
            Self::Accepted(id) => ("accepted", id),
            Self::Step(text) => ("step", text),
            Self::Log(text) => ("log", text),
            Self::Stdout(text) => ("stdout", text),
            Self::Stderr(text) => ("stderr", text),
            Self::Started(_) => ("started", ""),
            Self::StdoutBase64(text) => ("stdout_base64", text),
            Self::StderrBase64(text) => ("stderr_base64", text),
        }
    }
}

/// A queued update with its receipt. The listener drops the receipt once it has passed the update on.
pub type PendingUpdate = (Update, Box<dyn Send>);

/// The sending side of a stream of updates. `send` never blocks. The default value discards all updates.
#[derive(Clone, Default)]
pub struct Updates {
    listener: Option<mpsc::UnboundedSender<PendingUpdate>>,
    feed: Option<Feed>,
    holds_back_output: bool,
}

impl Updates {
    pub fn channel() -> (Self, mpsc::UnboundedReceiver<PendingUpdate>) {
        let (sender, receiver) = mpsc::unbounded_channel();
        (Self { listener: Some(sender), ..Self::default() }, receiver)
    }

    pub fn copy_to(&mut self, feed: &Feed) {
        self.feed = Some(feed.clone());
    }

    /// Makes this sender discard stdout and stderr from now on. Returns a copy that still sends them.
    pub fn hold_back_output(&mut self) -> Self {
        std::mem::replace(self, Self { holds_back_output: true, ..self.clone() })
    }

    /// For output that the hooks have let through.
    pub fn not_holding_back(&self) -> Self {
        Self { holds_back_output: false, ..self.clone() }
    }

    /// Sends the recorded stdout and stderr of a finished run.
    pub fn send_output(&self, run: &Run) {
        self.send_output_after(run, [0, 0]);
    }

    /// Leaves out so many bytes of stdout and of stderr, which have been sent already.
    pub fn send_output_after(&self, run: &Run, [stdout_sent, stderr_sent]: [usize; 2]) {
        let rest = |text: &str, sent: usize| text.get(sent..).unwrap_or_default().to_owned();
        let printed = [Update::Stdout(rest(&run.stdout, stdout_sent)), Update::Stderr(rest(&run.stderr, stderr_sent))];
        printed.into_iter().filter(|update| !update.parts().1.is_empty()).for_each(|update| self.send(update));
        if run.truncated {
            self.step("The output was cut: its middle is left out, as it is in the run's record and for hooks");
        }
    }

    pub fn send(&self, update: Update) {
        self.send_with_receipt(update, ());
    }

    /// Sends an update. `receipt` is dropped when the listener is ready for more,
    /// which lets the sender apply backpressure.
    pub fn send_with_receipt(&self, update: Update, receipt: impl Send + 'static) {
        if self.holds_back_output && matches!(update, Update::Stdout(_) | Update::Stderr(_)) {
            return;
        }
        if let Some(feed) = &self.feed {
            feed.push(update.clone());
        }
        if let Some(listener) = &self.listener {
            // A caller that has gone needs no updates.
            let _ = listener.send((update, Box::new(receipt)));
        }
    }

    /// Sends an update, and waits until the listener is ready for more.
    pub async fn pass_on(&self, update: Update) {
        let (receipt, passed_on) = oneshot::channel::<()>();
        self.send_with_receipt(update, receipt);
        let _ = passed_on.await;
    }

    pub fn step(&self, text: impl Into<String>) {
        self.send(Update::Step(text.into()));
    }
}

/// A buffer of the most recent updates. Any number of watchers can follow it, and none of them can slow the sender.
#[derive(Clone, Default)]
pub struct Feed(watch::Sender<Recent>);

#[derive(Default)]
struct Recent {
    updates: VecDeque<Update>,
    dropped: usize,
    bytes: usize,
    has_ended: bool,
}

impl Feed {
    fn push(&self, update: Update) {
        let size = |update: &Update| update.parts().1.len() + BYTES_PER_ENTRY;
        self.0.send_modify(|recent| {
            recent.bytes += size(&update);
            recent.updates.push_back(update);
            while recent.bytes > FEED_BYTES && recent.updates.len() > 1 {
                recent.bytes -= recent.updates.pop_front().as_ref().map_or(0, size);
                recent.dropped += 1;
            }
        });
    }

    pub fn end(&self) {
        self.0.send_modify(|recent| recent.has_ended = true);
    }

    /// The position of the next update.
    pub fn position(&self) -> usize {
        let recent = self.0.borrow();
        recent.dropped + recent.updates.len()
    }

    /// Sends the updates from this position on to `updates`, at its listener's pace, until the feed ends.
    pub async fn relay(&self, mut next: usize, updates: &Updates) {
        let mut recent = self.0.subscribe();
        loop {
            let update = {
                let is_news = |recent: &Recent| recent.has_ended || next < recent.dropped + recent.updates.len();
                let recent = recent.wait_for(is_news).await.expect("this feed is a sender");
                if next < recent.dropped {
                    updates.step("Some output is left out here; the result has its start and end");
                    next = recent.dropped;
                }
                recent.updates.get(next - recent.dropped).cloned()
            };
            let Some(update) = update else { return };
            updates.pass_on(update).await;
            next += 1;
        }
    }
}
