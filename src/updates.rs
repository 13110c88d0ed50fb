//! What a caller is told while it waits.

use std::collections::VecDeque;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot, watch};

use crate::model::{Name, Problem, Run};

/// How much of a run's latest output is there for those who come to watch it.
const FEED_BYTES: usize = 1 << 20;
const BYTES_PER_ENTRY: usize = 64;

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Update {
    /// The run's id, by which it can be cancelled.
    Accepted(Name),
    /// hotbed has begun a step that takes a while.
    Step(String),
    /// A line that an installer printed.
    Log(String),
    Stdout(String),
    Stderr(String),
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
    /// Its name, and its text.
    pub fn parts(&self) -> (&'static str, &str) {
        match self {
            Self::Accepted(id) => ("accepted", id),
            Self::Step(text) => ("step", text),
            Self::Log(text) => ("log", text),
            Self::Stdout(text) => ("stdout", text),
            Self::Stderr(text) => ("stderr", text),
        }
    }
}

/// An update on its way, with something to drop once it has been passed on.
pub type PendingUpdate = (Update, Box<dyn Send>);

/// Sending never waits. The default has no listener.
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

    /// Passes on no more of what is printed. The copy that it returns still does.
    pub fn hold_back_output(&mut self) -> Self {
        std::mem::replace(self, Self { holds_back_output: true, ..self.clone() })
    }

    /// Of a run that has ended.
    pub fn send_output(&self, run: &Run) {
        let printed = [Update::Stdout(run.stdout.clone()), Update::Stderr(run.stderr.clone())];
        printed.into_iter().filter(|update| !update.parts().1.is_empty()).for_each(|update| self.send(update));
        if run.truncated {
            self.step("The output was cut: its middle is left out, as it is in the run's record and for hooks");
        }
    }

    pub fn send(&self, update: Update) {
        self.send_with_receipt(update, ());
    }

    /// The receipt's drop tells the sender that the listener is ready for more.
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

    /// Returns once the listener is ready for more.
    pub async fn pass_on(&self, update: Update) {
        let (receipt, passed_on) = oneshot::channel::<()>();
        self.send_with_receipt(update, receipt);
        let _ = passed_on.await;
    }

    pub fn step(&self, text: impl Into<String>) {
        self.send(Update::Step(text.into()));
    }
}

/// The latest updates, for any number of watchers, none of which can slow the sender.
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

    /// Passes on all that it has and gets, at the listener's pace, until it ends.
    pub async fn relay(&self, updates: &Updates) {
        let (mut recent, mut next) = (self.0.subscribe(), 0);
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
