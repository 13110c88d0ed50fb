//! The open sessions: joining, listing and closing them.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use reqwest::Method;
use tokio::sync::OnceCell;

use super::kept::Kept;
use super::{Actor, Service};
use crate::model::{
    Circumstances, Code, HeldInput, Name, Page, Paging, Problem, Run, SessionInfo, SessionKey, SessionTerms, Time,
};
use crate::store::Lease;

const RETRY_AFTER: Duration = Duration::from_secs(30);

#[derive(Clone, Default)]
pub struct Sessions {
    open: Arc<Mutex<HashMap<SessionKey, Session>>>,
    /// Those whose end hooks have yet to hear of.
    ended: Arc<Mutex<Vec<(SessionKey, Circumstances)>>>,
}

struct Session {
    terms: SessionTerms,
    /// Held by each run in turn. Empty before the first, and after a loss.
    state: Arc<tokio::sync::Mutex<Option<Kept>>>,
    started: Arc<OnceCell<Circumstances>>,
    inputs: BTreeSet<HeldInput>,
    seats: usize,
    idle_since: Instant,
    /// Keeps other replicas from opening it too.
    _tenure: Option<Arc<Lease>>,
}

/// Keeps a session open. One with no state goes with its last seat.
pub struct Seat {
    all: Sessions,
    key: SessionKey,
    pub state: Arc<tokio::sync::Mutex<Option<Kept>>>,
    /// Set once hooks have heard of the session's start.
    pub started: Arc<OnceCell<Circumstances>>,
}

impl Actor {
    pub(super) fn session_in(&self, chat: Name) -> SessionKey {
        SessionKey { workspace: self.workspace.clone(), agent: self.agent.clone(), chat }
    }
}

impl Sessions {
    pub fn count(&self) -> usize {
        self.open.lock().unwrap().len()
    }

    /// For a service that stops, which is what the store already says of each.
    pub fn drop_all(&self) {
        self.open
            .lock()
            .unwrap()
            .extract_if(|_, session| session.seats == 0)
            .for_each(|(_, session)| self.note_end(session));
    }

    fn note_end(&self, session: Session) {
        self.ended.lock().unwrap().extend(session.started.get().map(|about| (session.terms.info.key, about.clone())));
    }

    pub fn take_ended(&self) -> Vec<(SessionKey, Circumstances)> {
        std::mem::take(&mut self.ended.lock().unwrap())
    }

    pub fn has_ended_ones(&self) -> bool {
        !self.ended.lock().unwrap().is_empty()
    }

    fn seats_at(&self, is_wanted: impl Fn(&Session) -> bool) -> Vec<Seat> {
        let mut all = self.open.lock().unwrap();
        all.values_mut().filter(|session| is_wanted(session)).map(|session| self.seat_at(session)).collect()
    }

    fn seat_at(&self, session: &mut Session) -> Seat {
        session.seats += 1;
        Seat {
            all: self.clone(),
            key: session.terms.info.key.clone(),
            state: session.state.clone(),
            started: session.started.clone(),
        }
    }
}

impl Seat {
    pub fn key(&self) -> &SessionKey {
        &self.key
    }

    pub fn terms(&self) -> SessionTerms {
        self.all.open.lock().unwrap()[&self.key].terms.clone()
    }

    pub fn announce(&self, inputs: BTreeSet<HeldInput>) {
        self.all.open.lock().unwrap().get_mut(&self.key).expect("a seat keeps it open").inputs = inputs;
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut all = self.all.open.lock().unwrap();
        let session = all.get_mut(&self.key).expect("a seat keeps it open");
        (session.seats, session.idle_since, session.terms.info.last_used_at) =
            (session.seats - 1, Instant::now(), Time::now());
        if session.seats == 0 && session.state.try_lock().is_ok_and(|state| state.is_none()) {
            self.all.note_end(all.remove(&self.key).expect("it was just there"));
        }
    }
}

impl Service {
    /// A session whose state has been lost is no longer in memory, and keeps its terms in the store.
    pub(super) async fn session_terms(&self, key: &SessionKey) -> Result<Option<SessionTerms>, Problem> {
        let open = self.sessions.open.lock().unwrap().get(key).map(|session| session.terms.clone());
        match open {
            Some(terms) => Ok(Some(terms)),
            None => Ok(self.store.session_terms(key).await?),
        }
    }

    /// Opens the session if this run is its first.
    pub(super) fn seat(&self, key: SessionKey, run: &Run) -> Result<Seat, Problem> {
        let (environment, message, limits) = (&run.summary.environment, &run.summary.message, run.limits);
        let mut all = self.sessions.open.lock().unwrap();
        if !all.contains_key(&key) {
            self.check_room_for_session(all.keys().filter(|other| other.workspace == key.workspace).count())?;
        }
        let session = all.entry(key.clone()).or_insert_with(|| {
            let _tenure = self.peers.tenure(&key);
            let (environment, message, now) = (environment.clone(), message.clone(), Time::now());
            let info = SessionInfo { key, environment, message, created_at: now, last_used_at: now };
            let (state, started, inputs, seats) = Default::default();
            Session {
                terms: SessionTerms { info, memory: limits.memory, storage: limits.storage },
                state,
                started,
                inputs,
                seats,
                idle_since: Instant::now(),
                _tenure,
            }
        });
        session.terms.check(environment, limits.memory, limits.storage)?;
        session.terms.info.message = message.clone();
        Ok(self.sessions.seat_at(session))
    }

    fn check_room_for_session(&self, open: usize) -> Result<(), Problem> {
        let message = match open {
            _ if open >= self.config.sessions.into() => format!("the workspace has {open} sessions, which is the most"),
            1.. if !self.headroom.has_room() => "the host has no room for another session".to_owned(),
            _ => return Ok(()),
        };
        Err(Problem::new(Code::TooManySessions, message, "Close a session, or run without keeping state.")
            .retry_after(RETRY_AFTER))
    }

    pub async fn sessions(&self, actor: &Actor, paging: &Paging) -> Result<Page<SessionInfo>, Problem> {
        let elsewhere = self.sessions_elsewhere(actor).await?;
        let all = self.sessions.open.lock().unwrap();
        let own = all.iter().filter(|(key, _)| key.workspace == actor.workspace && actor.sees_work_of(&key.agent));
        let key = |info: &SessionInfo| format!("{}/{}", info.key.chat, info.key.agent.as_deref().unwrap_or_default());
        paging.cut(own.map(|(_, session)| session.terms.info.clone()).chain(elsewhere), key)
    }

    /// What the caller's session in this chat has, if there is one.
    pub async fn held_inputs(&self, actor: &Actor, chat: Name, paging: &Paging) -> Result<Page<HeldInput>, Problem> {
        if let Some(peer) = self.peer_with_session(actor, &actor.session_in(chat.clone())).await? {
            return self
                .forward(&peer, peer.client.call(Method::GET, &format!("sessions/{chat}/inputs"), paging))
                .await;
        }
        let all = self.sessions.open.lock().unwrap();
        let held = all.get(&actor.session_in(chat)).into_iter().flat_map(|session| &session.inputs);
        let Page { items, next } = paging.cut(held, |held| held.sha256.clone())?;
        Ok(Page { items: items.into_iter().cloned().collect(), next })
    }

    /// The caller's own, unless an admin names an agent.
    pub async fn close_session(
        self: &Arc<Self>,
        actor: &Actor,
        chat: Name,
        agent: Option<Name>,
    ) -> Result<SessionInfo, Problem> {
        let key = SessionKey { agent: agent.or_else(|| actor.agent.clone()), ..actor.session_in(chat) };
        if let Some(peer) = self.peer_with_session(actor, &key).await? {
            let (path, owner) = (format!("sessions/{}", key.chat), [("agent", &key.agent)]);
            return self.forward(&peer, peer.client.call(Method::DELETE, &path, &owner)).await;
        }
        let found = self.session_terms(&key).await?.map(|terms| terms.info);
        let info = found.filter(|_| actor.sees_work_of(&key.agent)).ok_or_else(|| {
            let hint = "`hotbed session list` shows the open ones. An admin names an agent's with --agent.";
            Problem::new(Code::NotFound, format!("there is no such session in the chat `{}`", key.chat), hint)
        })?;
        if let Some(agent) = key.agent.as_ref().filter(|_| actor.agent.is_none()) {
            self.store.add_to_audit(actor.audit("close session", format!("{} (agent {agent})", key.chat))).await?;
        }
        self.store.forget_session_terms(&key).await?;
        self.close_own_sessions(|other| *other == key).await.map(|()| info)
    }

    /// On every replica.
    pub(super) async fn close_sessions(
        self: &Arc<Self>,
        workspace: &Name,
        is_closed: impl Fn(&SessionKey) -> bool,
    ) -> Result<(), Problem> {
        let actor = self.socket_owner().in_workspace(Some(workspace.clone()))?;
        for SessionInfo { key, .. } in self.sessions_elsewhere(&actor).await? {
            if is_closed(&key) {
                match self.close_session(&actor, key.chat, key.agent).await {
                    Err(problem) if problem.code != Code::NotFound => return Err(problem),
                    _ => {}
                }
            }
        }
        // Their processes are gone in any case, and a full disk must not keep an agent or a workspace from being deleted.
        if let Err(problem) = self.close_own_sessions(|key| key.workspace == *workspace && is_closed(key)).await {
            tracing::warn!(%problem, "a session's end was not recorded");
        }
        Ok(())
    }

    /// Cancels their live runs first.
    async fn close_own_sessions(self: &Arc<Self>, is_closed: impl Fn(&SessionKey) -> bool) -> Result<(), Problem> {
        self.live_runs
            .all()
            .iter()
            .filter(|live| live.session.as_ref().is_some_and(&is_closed))
            .for_each(|live| live.cancel.cancel());
        let mut recorded = Ok(());
        for seat in self.sessions.seats_at(|session| is_closed(&session.terms.info.key)) {
            let mut state = seat.state.lock().await;
            recorded = recorded.and(self.drop_state(&seat, &mut state, "The session was closed.").await);
            recorded = recorded.and(self.store.forget_session_terms(seat.key()).await.map_err(Problem::from));
        }
        self.tell_of_ended_sessions().await;
        recorded
    }

    pub(super) async fn close_idle_sessions(&self) -> Result<(), Problem> {
        let limit = self.config.session_idle;
        for seat in self.sessions.seats_at(|session| session.seats == 0 && session.idle_since.elapsed() >= limit.0) {
            // A run may have come meanwhile.
            if let Ok(mut state) = seat.state.try_lock() {
                self.drop_state(&seat, &mut state, &format!("The session was idle for {limit}.")).await?;
            }
        }
        Ok(())
    }
}
