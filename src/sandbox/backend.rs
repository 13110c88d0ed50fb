//! What runs sandboxes. All that happens on a sandbox's stream is the same whichever it is.

use std::collections::BTreeSet;

use futures_util::future::BoxFuture;

use super::{Sandbox, Spec};
use crate::model::{Limits, Problem};

pub type Pending<'a, T> = BoxFuture<'a, Result<T, Problem>>;

/// Tells whoever waits for a sandbox why there is no room for it. With nobody listening, such a start is given up.
pub type Obstacle = tokio::sync::watch::Sender<String>;

pub trait Backend: Send + Sync {
    /// Fails with `NotFound` if the image is no longer there.
    fn start<'a>(&'a self, spec: &'a Spec, obstacle: &'a Obstacle) -> Pending<'a, Sandbox>;

    /// Whether a sandbox is waiting for room that idle ones may hold.
    fn is_short_of_room(&self) -> bool {
        false
    }

    /// Whether it answers, and can hold the caps. Says what it is.
    fn check(&self) -> Pending<'_, String>;

    /// The caps that a run gets here.
    fn fit(&self, limits: Limits) -> Result<Limits, Problem>;

    /// Whether a sandbox may see this machine's files.
    fn may_mount(&self) -> bool;

    /// Removes the sandboxes of replicas that do not live, and those of this one that nothing holds.
    /// `living` is awaited once they have been listed, so that no new replica's pass for a dead one's.
    fn sweep<'a>(&'a self, living: Pending<'a, BTreeSet<String>>) -> Pending<'a, ()>;
}

/// What holds the storage cap.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Scratch {
    Disk,
    /// Files then count towards the memory cap too.
    Memory {
        because: String,
    },
}

/// A container or a pod. Dropping it destroys that.
pub trait Enclosure: Send {
    /// The end of what the guest has written to stderr.
    fn stderr(&self) -> String;

    /// Whether it is known to be gone or going, though its stream may still be open.
    fn has_ended(&self) -> bool {
        false
    }

    /// The backend's word on one whose stream has ended.
    fn fate(&mut self) -> BoxFuture<'_, Fate>;
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Fate {
    OutOfMemory,
    OutOfStorage,
    Other(Option<String>),
}
