//! The sessions that are open on this replica, in memory.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::{MutexGuard, OnceCell};
use tokio::time::Instant;

use crate::guest::Sandbox;
use crate::model::{EventContext, HeldInput, Name, Problem, Run, SessionInfo, SessionKey, SessionTerms, Time};
use crate::runner::SessionHistory;
use crate::store::Lease;

#[derive(Default)]
pub struct SessionTable {
    open: Mutex<HashMap<SessionKey, Session>>,
    /// The sessions that have ended, and whose SessionEnd hooks have not been called yet.
    ended: Mutex<Vec<EndedSession>>,
}

struct Session {
    terms: SessionTerms,
    shared: Arc<Shared>,
    held_inputs: BTreeSet<HeldInput>,
    handles: usize,
    idle_since: Instant,
    /// Keeps other replicas from opening the same session.
    _lease: Option<Arc<Lease>>,
}

#[derive(Default)]
struct Shared {
    /// Locked by each run in turn. None before the first run, and after the state has been lost.
    state: tokio::sync::Mutex<Option<SessionState>>,
    /// Set once the SessionStart hooks have let the session begin.
    started: OnceCell<EventContext>,
}

/// What a session keeps between its runs.
pub struct SessionState {
    pub sandbox: Sandbox,
    /// A hash of the secrets that its runs were given. A run with other secrets would not mask the old ones.
    pub secrets_digest: Vec<u8>,
    pub history: SessionHistory,
}

pub struct EndedSession {
    pub key: SessionKey,
    pub about: EventContext,
}

/// Keeps a session open. A session that has no state ends when its last handle is dropped.
pub struct SessionHandle {
    table: Arc<SessionTable>,
    key: SessionKey,
    shared: Arc<Shared>,
}

impl SessionTable {
    /// Opens the session if `run` is its first. `check_room` is then given the number of the workspace's open sessions.
    pub fn join(
        self: &Arc<Self>,
        key: SessionKey,
        run: &Run,
        lease: Option<Arc<Lease>>,
        check_room: impl FnOnce(usize) -> Result<(), Problem>,
    ) -> Result<SessionHandle, Problem> {
        let mut open = self.open.lock().unwrap();
        if !open.contains_key(&key) {
            check_room(open.keys().filter(|other| other.workspace == key.workspace).count())?;
        }
        let session = open.entry(key.clone()).or_insert_with(|| Session::new(key, run, lease));
        session.terms.check(&run.summary.environment, run.limits.memory, run.limits.storage)?;
        session.terms.info.message = run.summary.message.clone();
        Ok(self.handle_to(session))
    }

    pub fn count(&self) -> usize {
        self.open.lock().unwrap().len()
    }

    pub fn terms(&self, key: &SessionKey) -> Option<SessionTerms> {
        self.open.lock().unwrap().get(key).map(|session| session.terms.clone())
    }

    pub fn held_inputs(&self, key: &SessionKey) -> BTreeSet<HeldInput> {
        self.open.lock().unwrap().get(key).map(|session| session.held_inputs.clone()).unwrap_or_default()
    }

    pub fn list(&self, is_wanted: impl Fn(&SessionKey) -> bool) -> Vec<SessionInfo> {
        let open = self.open.lock().unwrap();
        open.iter().filter(|(key, _)| is_wanted(key)).map(|(_, session)| session.terms.info.clone()).collect()
    }

    pub fn handles(self: &Arc<Self>, is_wanted: impl Fn(&SessionKey) -> bool) -> Vec<SessionHandle> {
        self.handles_where(|session| is_wanted(&session.terms.info.key))
    }

    pub fn idle_for(self: &Arc<Self>, limit: Duration) -> Vec<SessionHandle> {
        self.handles_where(|session| session.handles == 0 && session.idle_since.elapsed() >= limit)
    }

    /// Ends every session that no run is using.
    pub fn end_unused(&self) {
        for (_, session) in self.open.lock().unwrap().extract_if(|_, session| session.handles == 0) {
            self.note_end(session);
        }
    }

    pub fn take_ended(&self, workspace: &Name) -> Vec<EndedSession> {
        self.ended.lock().unwrap().extract_if(.., |ended| ended.key.workspace == *workspace).collect()
    }

    pub fn workspaces_with_ended(&self) -> BTreeSet<Name> {
        self.ended.lock().unwrap().iter().map(|ended| ended.key.workspace.clone()).collect()
    }

    fn note_end(&self, session: Session) {
        if let Some(about) = session.shared.started.get().cloned() {
            self.ended.lock().unwrap().push(EndedSession { key: session.terms.info.key, about });
        }
    }

    fn handles_where(self: &Arc<Self>, is_wanted: impl Fn(&Session) -> bool) -> Vec<SessionHandle> {
        let mut open = self.open.lock().unwrap();
        open.values_mut().filter(|session| is_wanted(session)).map(|session| self.handle_to(session)).collect()
    }

    fn handle_to(self: &Arc<Self>, session: &mut Session) -> SessionHandle {
        session.handles += 1;
        SessionHandle { table: self.clone(), key: session.terms.info.key.clone(), shared: session.shared.clone() }
    }
}

impl Session {
    fn new(key: SessionKey, first_run: &Run, lease: Option<Arc<Lease>>) -> Self {
        let now = Time::now();
        let info = SessionInfo {
            key,
            environment: first_run.summary.environment.clone(),
            message: first_run.summary.message.clone(),
            created_at: now,
            last_used_at: now,
        };
        Self {
            terms: SessionTerms { info, memory: first_run.limits.memory, storage: first_run.limits.storage },
            shared: Arc::default(),
            held_inputs: BTreeSet::new(),
            handles: 0,
            idle_since: Instant::now(),
            _lease: lease,
        }
    }
}

impl SessionHandle {
    pub fn key(&self) -> &SessionKey {
        &self.key
    }

    pub fn terms(&self) -> SessionTerms {
        self.table.terms(&self.key).expect("a handle keeps it open")
    }

    /// Waits for the runs that came earlier.
    pub async fn lock_state(&self) -> MutexGuard<'_, Option<SessionState>> {
        self.shared.state.lock().await
    }

    pub fn try_lock_state(&self) -> Option<MutexGuard<'_, Option<SessionState>>> {
        self.shared.state.try_lock().ok()
    }

    pub fn started(&self) -> &OnceCell<EventContext> {
        &self.shared.started
    }

    /// Clients read this list, so as not to send those inputs again.
    pub fn set_held_inputs(&self, inputs: BTreeSet<HeldInput>) {
        self.table.open.lock().unwrap().get_mut(&self.key).expect("a handle keeps it open").held_inputs = inputs;
    }
}

impl Drop for SessionHandle {
    fn drop(&mut self) {
        let mut open = self.table.open.lock().unwrap();
        let session = open.get_mut(&self.key).expect("a handle keeps it open");
        session.handles -= 1;
        session.idle_since = Instant::now();
        session.terms.info.last_used_at = Time::now();
        if session.handles == 0 && self.try_lock_state().is_some_and(|state| state.is_none()) {
            self.table.note_end(open.remove(&self.key).expect("it was just there"));
        }
    }
}
