//! The service's handle to a running sandbox.

use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::link::{Incoming, Link, LinkError};
use super::protocol::FromGuest;
use super::setup;
use super::spec::Spec;
use super::tunnels::Tunnels;
use crate::engine::Pipes;
use crate::model::{Code, Problem};

/// Preloading a large library from a cold disk can take minutes.
const START_TIMEOUT: Duration = Duration::from_secs(300);

/// The container or pod that a sandbox runs in. Dropping the instance destroys it.
pub trait Instance: Send {
    /// The end of what the guest has written to stderr.
    fn stderr(&self) -> String;

    /// Whether the instance is known to have ended or to be ending, even if its stream is still open.
    fn has_ended(&self) -> bool {
        false
    }

    /// Asks the backend why it ended. Call this only once its stream has closed.
    fn end_cause(&mut self) -> BoxFuture<'_, EndCause>;
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum EndCause {
    OutOfMemory,
    OutOfStorage,
    Other(Option<String>),
}

/// Where a sandbox keeps its files. This also determines how the storage limit is enforced.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Scratch {
    Disk,
    /// Files then count towards the memory cap too.
    Memory {
        because: String,
    },
}

/// Dropping it destroys the container or pod.
pub struct Sandbox {
    pub link: Link,
    pub scratch: Scratch,
    pub spec: Spec,
    instance: Box<dyn Instance>,
    /// Whether the guest has said, since its last job, that it has wiped everything.
    is_ready: bool,
    /// How many jobs in a row have had to wait for it to be wiped.
    pub waits_in_a_row: u32,
}

impl Sandbox {
    pub fn new(spec: &Spec, scratch: Scratch, instance: impl Instance + 'static, pipes: Pipes) -> Self {
        Self {
            link: Link::new(pipes),
            scratch,
            spec: spec.clone(),
            instance: Box::new(instance),
            is_ready: false,
            waits_in_a_row: 0,
        }
    }

    /// Sends the guest its code and settings, and waits until it can take a job.
    pub async fn greet(&mut self, is_pod: bool) -> Result<(), Problem> {
        self.link.tunnels = Tunnels::new(&self.spec.network);
        let greeted = async {
            self.link.send(&setup::hello(&self.spec, is_pod))?;
            self.await_ready(START_TIMEOUT).await
        };
        greeted.await.map_err(|error| {
            Problem::new(
                Code::SandboxFailed,
                format!("a sandbox of `{}` did not start: {}", self.spec.environment, self.explain(&error)),
                "The image needs Python 3.9 or later as `python3`. `hotbed doctor` checks the rest.",
            )
        })
    }

    /// Notes that the guest is now wiping, and closes the last job's connections so that the next sees nothing of them.
    pub fn begin_wipe(&mut self) {
        self.is_ready = false;
        self.link.tunnels = Tunnels::new(&self.spec.network);
    }

    /// Whether the guest was ready at the last call to `is_alive` or `await_ready`.
    pub fn is_ready(&self) -> bool {
        self.is_ready
    }

    pub async fn await_ready(&mut self, timeout: Duration) -> Result<(), LinkError> {
        if !self.is_ready {
            let frame = tokio::time::timeout(timeout, self.link.receive()).await;
            self.note_idle_frame(frame.map_err(|_| LinkError::Stalled)?)?;
        }
        Ok(())
    }

    /// Reads, without waiting, what the guest has sent since its last job.
    pub fn is_alive(&mut self) -> bool {
        while let Some(frame) = tokio::task::unconstrained(self.link.receive()).now_or_never() {
            if self.note_idle_frame(frame).is_err() {
                return false;
            }
        }
        !self.instance.has_ended()
    }

    fn note_idle_frame(&mut self, frame: Result<Incoming, LinkError>) -> Result<(), LinkError> {
        match frame? {
            Incoming::Message(FromGuest::Ready) if !self.is_ready => self.is_ready = true,
            _ => return Err(LinkError::Violation("it spoke out of turn")),
        }
        Ok(())
    }

    /// Describes a broken link, with the last line of the guest's stderr.
    pub fn explain(&self, error: &LinkError) -> String {
        match self.instance.stderr().lines().last() {
            Some(line) => format!("{error} ({line})"),
            None => error.to_string(),
        }
    }

    /// Call this only once the stream has closed.
    pub async fn end_cause(&mut self) -> EndCause {
        self.instance.end_cause().await
    }
}
