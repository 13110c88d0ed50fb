//! The sessions that are awake or in use on this replica. A sleeping session is not in memory at all.

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use tokio::sync::{Notify, OnceCell, OwnedMutexGuard, watch};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::guest::Sandbox;
use crate::model::{
    EventContext, HeldInput, Limits, ListedSession, LiveTerms, Name, Problem, SessionKey, SessionTerms, StateRestored,
    Time,
};
use crate::runner::SessionHistory;
use crate::store::{Lease, Store};

#[derive(Default)]
pub struct SessionTable {
    open: Mutex<HashMap<SessionKey, Session>>,
    /// The sessions that have ended, and whose SessionEnd hooks have not been called yet.
    ended: Mutex<Vec<EndedSession>>,
    /// Notified whenever a handle is dropped, since a session may then be idle or asleep.
    pub(super) changes: Notify,
}

struct Session {
    terms: SessionTerms,
    shared: Arc<Shared>,
    held_inputs: BTreeSet<HeldInput>,
    handles: usize,
    runs: usize,
    is_tended: bool,
    idle_since: Instant,
    /// Cancelled while `runs` is not zero.
    wanted_by_run: CancellationToken,
    place: Weak<()>,
    saving: Saving,
    /// Keeps other replicas from opening the same session.
    _lease: Option<Arc<Lease>>,
}

/// Lock `process` before `save`.
#[derive(Default)]
struct Shared {
    /// Locked by each run in turn. None unless the session is awake.
    process: Arc<tokio::sync::Mutex<Option<Process>>>,
    /// How many wait for `process`. A live session lets go of the lock for them.
    waiters: watch::Sender<usize>,
    /// Locked while the stored save is read, replaced or deleted.
    save: Arc<tokio::sync::Mutex<()>>,
    /// Set once the store has been asked whether there is a save.
    is_saved: OnceCell<AtomicBool>,
    /// Set once the SessionStart hooks have let the session begin.
    started: OnceCell<EventContext>,
}

/// What a session has while it is awake.
pub struct Process {
    pub sandbox: Sandbox,
    /// A digest of each secret that it was given. A run without one of them would not mask it.
    pub secrets: BTreeSet<String>,
    pub history: SessionHistory,
    /// What the session's first run began by importing.
    pub libraries: Vec<String>,
    /// The session's caps, with the time cap of a save.
    pub caps: Limits,
    /// What its next run is to be told.
    pub restored: Option<StateRestored>,
    pub _place: Place,
}

/// Counts a session among those that are awake, until it is dropped.
pub struct Place(#[expect(dead_code, reason = "the table has a weak reference to it")] Arc<()>);

#[derive(Clone, Default)]
pub struct Saving {
    /// The last run, unless the latest save holds its work.
    pub unsaved_run: Option<Name>,
    /// How long the sandbox was at work on the last save.
    pub cost: Duration,
    /// Set if the last run's work is not all in a save, so that the session must stay awake.
    pub failure: Option<SaveFailure>,
    /// The pause after the last failure. It doubles with each.
    pub retry_after: Duration,
}

#[derive(Clone)]
pub struct SaveFailure {
    pub message: String,
    /// None if only another run can change the outcome.
    pub retry_at: Option<Instant>,
}

/// An awake session, as those who choose one to save or to put to sleep see it.
pub struct Standing {
    pub key: SessionKey,
    /// None while it has a run.
    pub idle_for: Option<Duration>,
    /// Whether it is being saved or put to sleep.
    pub is_tended: bool,
    pub is_live: bool,
    pub saving: Saving,
}

pub struct EndedSession {
    pub key: SessionKey,
    pub about: EventContext,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Run,
    Upkeep,
    Other,
}

/// Keeps a session in the table. When the last handle of one without a process is dropped, the session leaves the
/// table. It is then asleep if it has a save, and has ended otherwise.
pub struct SessionHandle {
    table: Arc<SessionTable>,
    key: SessionKey,
    shared: Arc<Shared>,
    purpose: Purpose,
}

/// A run's hold on its session. It lasts until the hooks have seen the result, so that no save and no other run can
/// take up a step that they withhold.
pub struct Turn {
    // This must be unlocked before the handle is dropped.
    pub process: OwnedMutexGuard<Option<Process>>,
    pub session: SessionHandle,
}

impl Standing {
    /// False while it is in use, and while another attempt to save it would only fail again.
    pub fn may_be_tended(&self) -> bool {
        let may_retry = |failure: &SaveFailure| failure.retry_at.is_some_and(|time| time <= Instant::now());
        self.idle_for.is_some() && !self.is_tended && self.saving.failure.as_ref().is_none_or(may_retry)
    }
}

impl SessionTable {
    /// `terms` are used if the session is not in the table yet. Those of a run must agree with the session's.
    pub async fn open(
        self: &Arc<Self>,
        store: &Store,
        terms: SessionTerms,
        lease: Option<Arc<Lease>>,
        purpose: Purpose,
    ) -> Result<SessionHandle, Problem> {
        let handle = {
            let mut open = self.open.lock().unwrap();
            let session = open.entry(terms.info.key.clone()).or_insert_with(|| Session::new(terms.clone(), lease));
            if purpose == Purpose::Run {
                session.terms.check(&terms.info.environment, terms.memory, terms.storage)?;
                session.terms.info.message = terms.info.message;
            }
            self.handle_to(session, purpose)
        };
        let ask_store = async || {
            let saved = store.start_of_saved_session(&handle.key).await?;
            if let Some(Some(started)) = &saved {
                let _ = handle.shared.started.set(started.clone());
            }
            Ok::<_, Problem>(AtomicBool::new(saved.is_some()))
        };
        handle.shared.is_saved.get_or_try_init(ask_store).await?;
        Ok(handle)
    }

    /// None if the session has gone, has a run, or is being tended already.
    pub fn tend(self: &Arc<Self>, key: &SessionKey) -> Option<SessionHandle> {
        let mut open = self.open.lock().unwrap();
        let session = open.get_mut(key).filter(|session| session.runs == 0 && !session.is_tended)?;
        Some(self.handle_to(session, Purpose::Upkeep))
    }

    pub fn handles(self: &Arc<Self>, is_wanted: impl Fn(&SessionKey) -> bool) -> Vec<SessionHandle> {
        let mut open = self.open.lock().unwrap();
        let wanted = open.iter_mut().filter(|(key, _)| is_wanted(key));
        wanted.map(|(_, session)| self.handle_to(session, Purpose::Other)).collect()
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

    /// Those that are awake or have a run. Only the store knows the size of their saves.
    pub fn list(&self, is_wanted: impl Fn(&SessionKey) -> bool) -> Vec<ListedSession> {
        let open = self.open.lock().unwrap();
        let wanted = open.iter().filter(|(key, session)| is_wanted(key) && (session.is_awake() || session.runs > 0));
        let listed = |session: &Session| ListedSession {
            info: session.terms.info.clone(),
            is_awake: true,
            is_live: session.terms.live.is_some(),
            saved_bytes: 0,
            save_failure: session.saving.failure.as_ref().map(|failure| failure.message.clone()),
        };
        wanted.map(|(_, session)| listed(session)).collect()
    }

    pub fn standings(&self, is_wanted: impl Fn(&SessionKey) -> bool) -> Vec<Standing> {
        let open = self.open.lock().unwrap();
        let standing = |(key, session): (&SessionKey, &Session)| Standing {
            key: key.clone(),
            idle_for: (session.runs == 0).then(|| session.idle_since.elapsed()),
            is_tended: session.is_tended,
            is_live: session.terms.live.is_some(),
            saving: session.saving.clone(),
        };
        open.iter().filter(|(key, session)| is_wanted(key) && session.is_awake()).map(standing).collect()
    }

    pub fn take_ended(&self, workspace: &Name) -> Vec<EndedSession> {
        self.ended.lock().unwrap().extract_if(.., |ended| ended.key.workspace == *workspace).collect()
    }

    pub fn workspaces_with_ended(&self) -> BTreeSet<Name> {
        self.ended.lock().unwrap().iter().map(|ended| ended.key.workspace.clone()).collect()
    }

    fn handle_to(self: &Arc<Self>, session: &mut Session, purpose: Purpose) -> SessionHandle {
        session.handles += 1;
        match purpose {
            Purpose::Run => {
                session.runs += 1;
                session.wanted_by_run.cancel();
            }
            Purpose::Upkeep => session.is_tended = true,
            Purpose::Other => {}
        }
        SessionHandle {
            table: self.clone(),
            key: session.terms.info.key.clone(),
            shared: session.shared.clone(),
            purpose,
        }
    }
}

impl Session {
    fn new(terms: SessionTerms, lease: Option<Arc<Lease>>) -> Self {
        Self {
            terms,
            shared: Arc::default(),
            held_inputs: BTreeSet::new(),
            handles: 0,
            runs: 0,
            is_tended: false,
            idle_since: Instant::now(),
            wanted_by_run: CancellationToken::new(),
            place: Weak::new(),
            saving: Saving::default(),
            _lease: lease,
        }
    }

    fn is_awake(&self) -> bool {
        self.place.strong_count() > 0
    }
}

impl SessionHandle {
    pub fn key(&self) -> &SessionKey {
        &self.key
    }

    pub fn terms(&self) -> SessionTerms {
        self.with(|session| session.terms.clone())
    }

    /// Waits for the runs that came earlier.
    pub async fn lock_process(&self) -> OwnedMutexGuard<Option<Process>> {
        let _counted = Waiter::among(&self.shared.waiters);
        self.shared.process.clone().lock_owned().await
    }

    pub async fn await_waiter(&self) {
        let _ = self.shared.waiters.subscribe().wait_for(|&count| count > 0).await;
    }

    pub fn change_live_terms(&self, change: impl FnOnce(&mut Option<LiveTerms>)) {
        self.with(|session| change(&mut session.terms.live));
    }

    pub async fn lock_save(&self) -> OwnedMutexGuard<()> {
        self.shared.save.clone().lock_owned().await
    }

    pub fn started(&self) -> &OnceCell<EventContext> {
        &self.shared.started
    }

    pub fn is_saved(&self) -> bool {
        self.shared.is_saved.get().is_some_and(|flag| flag.load(Ordering::Relaxed))
    }

    pub fn set_saved(&self, is_saved: bool) {
        if let Some(flag) = self.shared.is_saved.get() {
            flag.store(is_saved, Ordering::Relaxed);
        }
    }

    pub fn saving<T>(&self, access: impl FnOnce(&mut Saving) -> T) -> T {
        self.with(|session| access(&mut session.saving))
    }

    pub fn note_run(&self, run: &Name) {
        self.saving(|saving| {
            *saving = Saving { unsaved_run: Some(run.clone()), cost: saving.cost, ..Saving::default() }
        });
    }

    pub fn wanted_by_run(&self) -> CancellationToken {
        self.with(|session| session.wanted_by_run.child_token())
    }

    /// Makes a save that is under way give way, as a run does.
    pub fn stop_upkeep(&self) {
        self.with(|session| {
            if session.runs == 0 {
                std::mem::take(&mut session.wanted_by_run).cancel();
            }
        });
    }

    pub fn take_place(&self) -> Place {
        let place = Arc::new(());
        self.with(|session| session.place = Arc::downgrade(&place));
        Place(place)
    }

    /// Clients read this list, so as not to send those inputs again.
    pub fn set_held_inputs(&self, inputs: BTreeSet<HeldInput>) {
        self.with(|session| session.held_inputs = inputs);
    }

    fn with<T>(&self, access: impl FnOnce(&mut Session) -> T) -> T {
        access(self.table.open.lock().unwrap().get_mut(&self.key).expect("a handle keeps it open"))
    }
}

struct Waiter<'a>(&'a watch::Sender<usize>);

impl<'a> Waiter<'a> {
    fn among(waiters: &'a watch::Sender<usize>) -> Self {
        waiters.send_modify(|count| *count += 1);
        Self(waiters)
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        self.0.send_modify(|count| *count -= 1);
    }
}

impl Drop for SessionHandle {
    fn drop(&mut self) {
        let mut open = self.table.open.lock().unwrap();
        let session = open.get_mut(&self.key).expect("a handle keeps it open");
        session.handles -= 1;
        session.is_tended &= self.purpose != Purpose::Upkeep;
        if self.purpose == Purpose::Run {
            session.runs -= 1;
            session.idle_since = Instant::now();
            session.terms.info.last_used_at = Time::now();
            if session.runs == 0 {
                session.wanted_by_run = CancellationToken::new();
            }
        }
        if session.handles == 0 && !session.is_awake() {
            open.remove(&self.key);
            if let Some(about) = self.shared.started.get().filter(|_| !self.is_saved()) {
                self.table.ended.lock().unwrap().push(EndedSession { key: self.key.clone(), about: about.clone() });
            }
        }
        self.table.changes.notify_waiters();
    }
}
