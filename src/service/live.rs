//! The runs that have been accepted and are not yet recorded as ended.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use tokio::sync::SetOnce;
use tokio_util::sync::CancellationToken;

use crate::model::{Name, Problem, Run, RunSummary, SessionKey, Status};
use crate::updates::Feed;

pub struct LiveRun {
    pub workspace: Name,
    pub session: Option<SessionKey>,
    pub cancel: CancellationToken,
    pub feed: Feed,
    has_begun: AtomicBool,
    /// Set once its result is stored, or else to why it left no record.
    pub ended: SetOnce<Result<(), Problem>>,
}

#[derive(Clone, Default)]
pub struct LiveRuns {
    listed: Arc<Mutex<HashMap<Name, Arc<LiveRun>>>>,
    /// Lost runs whose records still say `running`, since the store could not be written.
    pub unrecorded: Arc<Mutex<HashMap<Name, Run>>>,
}

/// Lists a run as live until it is dropped.
pub struct Listing {
    all: LiveRuns,
    id: Name,
    pub live: Arc<LiveRun>,
    pub refusal: Option<Problem>,
}

impl LiveRuns {
    pub fn list(&self, run: &RunSummary, session: Option<SessionKey>, cancel: CancellationToken) -> Listing {
        let (workspace, (feed, has_begun, ended)) = (run.workspace.clone(), Default::default());
        let live = Arc::new(LiveRun { workspace, session, cancel, feed, has_begun, ended });
        self.listed.lock().unwrap().insert(run.id.clone(), live.clone());
        Listing { all: self.clone(), id: run.id.clone(), live, refusal: None }
    }

    pub fn get(&self, id: &Name) -> Option<Arc<LiveRun>> {
        self.listed.lock().unwrap().get(id).cloned()
    }

    pub fn all(&self) -> Vec<Arc<LiveRun>> {
        self.listed.lock().unwrap().values().cloned().collect()
    }

    /// A record says `running` from the start, which spares each run a write.
    pub fn correct(&self, run: &mut RunSummary) {
        match run.status {
            Status::Running if self.unrecorded.lock().unwrap().contains_key(&run.id) => run.status = Status::Lost,
            Status::Running if self.get(&run.id).is_some_and(|live| !live.has_begun.load(Ordering::Relaxed)) => {
                run.status = Status::Queued
            }
            _ => {}
        }
    }
}

impl Listing {
    pub fn begin(&self) {
        self.live.has_begun.store(true, Ordering::Relaxed);
    }
}

impl Drop for Listing {
    fn drop(&mut self) {
        self.all.listed.lock().unwrap().remove(&self.id);
        self.live.feed.end();
        let _ = self.live.ended.set(self.refusal.take().map_or(Ok(()), Err));
    }
}
