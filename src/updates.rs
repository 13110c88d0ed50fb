//! What a caller is told while it waits.

use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Update {
    /// hotbed has begun a step that takes a while.
    Step(String),
    /// A line that an installer printed.
    Log(String),
    Stdout(String),
    Stderr(String),
}

/// An update on its way, with something to drop once it has been passed on.
pub type Delivery = (Update, Box<dyn Send>);

/// Sending never waits. The default has no listener.
#[derive(Clone, Default)]
pub struct Updates(Option<mpsc::UnboundedSender<Delivery>>);

impl Updates {
    pub fn channel() -> (Self, mpsc::UnboundedReceiver<Delivery>) {
        let (sender, receiver) = mpsc::unbounded_channel();
        (Self(Some(sender)), receiver)
    }

    pub fn send(&self, update: Update) {
        self.send_with_receipt(update, ());
    }

    /// The receipt's drop tells the sender that the listener is ready for more.
    pub fn send_with_receipt(&self, update: Update, receipt: impl Send + 'static) {
        if let Some(sender) = &self.0 {
            // A caller that has gone needs no updates.
            let _ = sender.send((update, Box::new(receipt)));
        }
    }

    pub fn step(&self, text: impl Into<String>) {
        self.send(Update::Step(text.into()));
    }
}
