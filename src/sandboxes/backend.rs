//! What starts sandboxes: Docker or Kubernetes. Once a sandbox has started, it behaves the same on both.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;

use crate::context::Pending;
use crate::guest::{Caps, Sandbox, Spec};
use crate::images::Recipe;
use crate::model::{Limits, Problem, Report, Size};

/// Tells whoever waits for a sandbox why there is no room for it yet. If nobody listens, the start is given up.
pub type WaitReason = tokio::sync::watch::Sender<String>;

/// Reaches a backend. That is done on first use, and tried again until it works.
pub struct Connector {
    /// What `doctor` calls the backend.
    pub name: &'static str,
    /// Whether sandboxes start on other machines, so that starting many at once slows nothing here.
    pub is_elsewhere: bool,
    pub connect: Box<dyn Fn() -> Pending<'static, Box<dyn Backend>> + Send + Sync>,
}

impl Connector {
    /// Each attempt calls `connect` with its own copy of `inputs`.
    pub fn new<Inputs, Connecting>(
        name: &'static str,
        inputs: Inputs,
        connect: impl Fn(Inputs) -> Connecting + Send + Sync + 'static,
    ) -> Self
    where
        Inputs: Clone + Send + Sync + 'static,
        Connecting: Future<Output = Result<Box<dyn Backend>, Problem>> + Send + 'static,
    {
        Self { name, is_elsewhere: false, connect: Box::new(move || Box::pin(connect(inputs.clone()))) }
    }
}

pub trait Backend: Send + Sync {
    /// Fails with `NotFound` if the image is no longer there.
    fn start<'a>(&'a self, spec: &'a Spec, caps: Caps, wait_reason: &'a WaitReason) -> Pending<'a, Sandbox>;

    /// Fails unless the backend answers and can enforce the caps.
    fn check(&self) -> Pending<'_, ()>;

    /// For `doctor`: adds the backend's own checks to the report. Returns None if it cannot serve.
    fn diagnose<'a>(&'a self, ceiling: Limits, report: &'a mut Report) -> BoxFuture<'a, Option<Enforcement>>;

    /// Lowers the caps to what this backend has.
    fn fit(&self, limits: Limits) -> Result<Limits, Problem> {
        Ok(limits)
    }

    /// The memory of the machine that runs the sandboxes, if there is just one.
    fn host_memory(&self) -> Option<Size> {
        None
    }

    /// Gives up whatever it keeps for starting sandboxes, if it has started none for this long.
    fn rest_if_idle_for(&self, _: Duration) {}

    /// An image that `start` needs besides the sandbox's own.
    fn helper_image(&self) -> Option<Arc<Recipe>> {
        None
    }

    /// Whether files of the service's machine can be mounted into a sandbox.
    fn may_mount(&self) -> bool {
        false
    }

    /// Whether a sandbox is waiting for room that idle sandboxes may be taking up.
    fn is_short_of_room(&self) -> bool {
        false
    }

    /// Removes the sandboxes of dead replicas, and those of this replica that nothing holds.
    ///
    /// `living` must be awaited after the sandboxes have been listed, or a new replica could be taken for a dead one.
    fn sweep<'a>(&'a self, _living: Pending<'a, BTreeSet<String>>) -> Pending<'a, ()> {
        Box::pin(async { Ok(()) })
    }
}

/// How a backend enforces each cap, in the words that `doctor` prints.
#[derive(Default)]
pub struct Enforcement {
    pub memory: String,
    /// What a scratch disk is here.
    pub disk: &'static str,
    pub cpu: String,
    pub processes: String,
    pub network: Option<&'static str>,
}
