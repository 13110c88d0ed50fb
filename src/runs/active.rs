//! The runs that are under way on this replica, from their request until their result is stored.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use tokio::sync::{OwnedRwLockReadGuard, OwnedRwLockWriteGuard, RwLock, SetOnce};
use tokio_util::sync::CancellationToken;

use crate::auth::Actor;
use crate::context::Keyed;
use crate::model::{Code, Name, Problem, RunSummary, SessionKey};
use crate::updates::Feed;

#[derive(Default)]
pub struct ActiveRuns {
    listed: Mutex<HashMap<Name, Arc<ActiveRun>>>,
    /// Each run of a workspace holds this for reading, and deleting the workspace holds it for writing. Neither waits.
    workspaces: Keyed<Name, RwLock<()>>,
}

pub struct ActiveRun {
    pub session: Option<SessionKey>,
    pub cancel: CancellationToken,
    /// What it prints, for those who follow it.
    pub feed: Feed,
    has_begun: AtomicBool,
    /// Set once its result is stored, or else to why it was refused and left no record.
    pub ended: SetOnce<Result<(), Problem>>,
}

/// Keeps a workspace from being deleted.
pub struct WorkspaceInUse {
    _shared: OwnedRwLockReadGuard<()>,
}

/// Keeps runs out of a workspace.
pub struct WorkspaceClosed {
    _exclusive: OwnedRwLockWriteGuard<()>,
}

/// Lists a run as live until it is dropped.
pub struct Listing {
    all: Arc<ActiveRuns>,
    id: Name,
    pub active: Arc<ActiveRun>,
    /// Set this before the drop if the run is refused after all.
    pub refusal: Option<Problem>,
    _workspace: WorkspaceInUse,
}

impl ActiveRuns {
    /// The first step of every run.
    pub(super) fn enter_workspace(&self, actor: &Actor) -> Result<WorkspaceInUse, Problem> {
        let shared = self.workspaces.get_or_insert_with(&actor.workspace, RwLock::default).try_read_owned();
        let shared = shared.map_err(|_| {
            let message = format!("the workspace `{}` is being deleted", actor.workspace);
            Problem::new(Code::Conflict, message, "Use another workspace.")
        })?;
        // The workspace, and the caller's token with it, may have been deleted since the request came in.
        actor.check_not_revoked()?;
        Ok(WorkspaceInUse { _shared: shared })
    }

    /// None if the workspace has runs on this replica.
    pub fn close_workspace(&self, workspace: &Name) -> Option<WorkspaceClosed> {
        let exclusive = self.workspaces.get_or_insert_with(workspace, RwLock::default).try_write_owned().ok()?;
        Some(WorkspaceClosed { _exclusive: exclusive })
    }

    pub(super) fn list(
        self: &Arc<Self>,
        workspace: WorkspaceInUse,
        run: &RunSummary,
        session: Option<SessionKey>,
        cancel: CancellationToken,
    ) -> Listing {
        let active = Arc::new(ActiveRun {
            session,
            cancel,
            feed: Feed::default(),
            has_begun: AtomicBool::new(false),
            ended: SetOnce::new(),
        });
        self.listed.lock().unwrap().insert(run.id.clone(), active.clone());
        Listing { all: self.clone(), id: run.id.clone(), active, refusal: None, _workspace: workspace }
    }

    pub(super) fn get(&self, id: &Name) -> Option<Arc<ActiveRun>> {
        self.listed.lock().unwrap().get(id).cloned()
    }

    pub fn count(&self) -> usize {
        self.listed.lock().unwrap().len()
    }

    pub(super) fn cancel_in_sessions(&self, is_cancelled: impl Fn(&SessionKey) -> bool) {
        for active in self.listed.lock().unwrap().values() {
            if active.session.as_ref().is_some_and(&is_cancelled) {
                active.cancel.cancel();
            }
        }
    }
}

impl ActiveRun {
    /// Whether it has its sandbox. Until then it is shown as `queued`.
    pub fn has_begun(&self) -> bool {
        self.has_begun.load(Ordering::Relaxed)
    }

    pub fn note_begun(&self) {
        self.has_begun.store(true, Ordering::Relaxed);
    }
}

impl Drop for Listing {
    fn drop(&mut self) {
        self.all.listed.lock().unwrap().remove(&self.id);
        self.active.feed.end();
        let _ = self.active.ended.set(self.refusal.take().map_or(Ok(()), Err));
    }
}
