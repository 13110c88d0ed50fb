//! Finding, joining, listing and closing sessions, on whichever replica they are.

use std::collections::HashMap;
use std::sync::Arc;

use reqwest::Method;
use serde_json::json;

use super::saver::Saver;
use super::table::{EndedSession, Process, Purpose, SessionHandle, SessionTable};
use crate::auth::{Actor, Admin};
use crate::cluster::{Forwarder, RemoteReplica, SessionLeases, SessionOwner};
use crate::context::Context;
use crate::definitions::Catalogs;
use crate::events::Dispatcher;
use crate::model::{
    Code, EventName, HeldInput, ListedSession, LiveTerms, Name, Page, Paging, Problem, Run, SessionInfo, SessionKey,
    SessionTerms, Time,
};
use crate::runs::active::ActiveRuns;

const CLOSED: &str = "The session was closed.";

pub struct Sessions {
    pub(in crate::runs) context: Arc<Context>,
    pub(in crate::runs) catalogs: Arc<Catalogs>,
    pub(in crate::runs) dispatcher: Arc<Dispatcher>,
    pub(in crate::runs) forwarder: Arc<Forwarder>,
    pub(in crate::runs) leases: Arc<SessionLeases>,
    pub(in crate::runs) active: Arc<ActiveRuns>,
    pub(in crate::runs) table: Arc<SessionTable>,
    pub(in crate::runs) saver: Arc<Saver>,
}

pub(super) enum Found {
    Here(SessionHandle),
    Elsewhere(RemoteReplica),
}

impl Sessions {
    /// Those that are awake or in use on this replica.
    pub fn count(&self) -> usize {
        self.table.count()
    }

    /// A session that is asleep or has lost its state is not in memory, but the store has its terms.
    pub(in crate::runs) async fn terms(&self, key: &SessionKey) -> Result<Option<SessionTerms>, Problem> {
        match self.table.terms(key) {
            Some(terms) => Ok(Some(terms)),
            None => Ok(self.context.store.session_terms(key).await?),
        }
    }

    /// Without `earlier` terms, the run is the session's first.
    pub(in crate::runs) async fn join(
        &self,
        key: SessionKey,
        earlier: Option<&SessionTerms>,
        run: &Run,
        opens_live: Option<LiveTerms>,
    ) -> Result<SessionHandle, Problem> {
        let lease = self.leases.held(&key);
        let info = SessionInfo {
            key,
            environment: run.summary.environment.clone(),
            message: run.summary.message.clone(),
            created_at: earlier.map_or(run.summary.created_at, |terms| terms.info.created_at),
            last_used_at: run.summary.created_at,
        };
        let live = opens_live.or_else(|| earlier?.live.clone());
        let terms = SessionTerms { info, memory: run.limits.memory, storage: run.limits.storage, live };
        self.table.open(&self.context.store, terms, lease, Purpose::Run).await
    }

    /// Finds the caller's own session, unless an admin names an agent.
    pub(super) async fn find(&self, actor: &Actor, chat: &Name, agent: Option<Name>) -> Result<Found, Problem> {
        let key = actor.session_of(agent, chat.clone())?;
        let lease = match self.leases.find_or_claim(actor, &key).await? {
            SessionOwner::Other(owner) => return Ok(Found::Elsewhere(owner)),
            SessionOwner::ThisReplica(lease) => lease,
        };
        let terms = self.terms(&key).await?.ok_or_else(|| key.not_found())?;
        self.table.open(&self.context.store, terms, lease, Purpose::Other).await.map(Found::Here)
    }

    /// None if there is no such session, or if another replica has it.
    pub(in crate::runs) async fn open_unless_elsewhere(
        &self,
        key: &SessionKey,
    ) -> Result<Option<SessionHandle>, Problem> {
        let Some(lease) = self.leases.claim(key).await? else { return Ok(None) };
        let Some(terms) = self.terms(key).await? else { return Ok(None) };
        self.table.open(&self.context.store, terms, Some(lease), Purpose::Other).await.map(Some)
    }

    /// Another replica that asks gets only those that are awake here.
    pub async fn list(&self, actor: &Actor, paging: &Paging) -> Result<Page<ListedSession>, Problem> {
        let mut awake = self.leases.sessions_elsewhere(actor).await?;
        awake.extend(self.table.list(|key| key.workspace == actor.workspace && actor.sees_work_of(&key.agent)));
        let mut sessions: HashMap<_, _> = awake.into_iter().map(|listed| (listed.cursor(), listed)).collect();
        if !actor.is_forwarded() {
            let after = paging.cursor.as_deref().unwrap_or_default();
            let store = &self.context.store;
            for saved in store.saved_sessions(&actor.workspace, actor.agent.as_ref(), after, paging.size()? + 1).await?
            {
                let saved_bytes = saved.saved_bytes;
                sessions.entry(saved.cursor()).or_insert(saved).saved_bytes = saved_bytes;
            }
        }
        paging.cut(sessions.into_values(), ListedSession::cursor)
    }

    /// The inputs that the caller's session in this chat already has.
    pub async fn held_inputs(&self, actor: &Actor, chat: Name, paging: &Paging) -> Result<Page<HeldInput>, Problem> {
        let key = actor.session_in(chat);
        if let Some(owner) = self.leases.other_owner(actor, &key).await? {
            let path = format!("sessions/{}/inputs", key.chat);
            return self.forwarder.forward(&owner, owner.client.call(Method::GET, &path, paging)).await;
        }
        paging.cut(self.table.held_inputs(&key), |held| held.sha256.clone())
    }

    /// Closes the caller's own session, unless an admin names an agent.
    pub async fn close(&self, actor: &Actor, chat: Name, agent: Option<Name>) -> Result<SessionInfo, Problem> {
        let session = match self.find(actor, &chat, agent.clone()).await? {
            Found::Here(session) => session,
            Found::Elsewhere(owner) => {
                let path = format!("sessions/{chat}");
                let query = [("agent", agent)];
                return self.forwarder.forward(&owner, owner.client.call(Method::DELETE, &path, &query)).await;
            }
        };
        self.audit_if_anothers(actor, "close session", session.key()).await?;
        let info = session.terms().info;
        let closed = self.cancel_runs_and_end(session, CLOSED).await;
        self.call_end_hooks(&actor.workspace).await;
        closed.map(|()| info)
    }

    pub(in crate::runs) async fn audit_if_anothers(
        &self,
        actor: &Actor,
        action: &str,
        key: &SessionKey,
    ) -> Result<(), Problem> {
        if let Some(agent) = key.agent.as_ref().filter(|_| actor.agent.is_none()) {
            self.context.store.add_to_audit(actor.audit(action, format!("{} (agent {agent})", key.chat))).await?;
        }
        Ok(())
    }

    /// Closes these sessions of the admin's workspace, awake or asleep, and waits for their SessionEnd hooks.
    pub async fn close_all(&self, admin: &Admin, is_closed: impl Fn(&SessionKey) -> bool) -> Result<(), Problem> {
        let is_closed = |key: &SessionKey| key.workspace == admin.workspace && is_closed(key);
        let mut recorded = Ok(());
        self.active.cancel_in_sessions(is_closed);
        for session in self.table.handles(is_closed) {
            recorded = recorded.and(self.cancel_runs_and_end(session, CLOSED).await);
        }
        let closed_elsewhere = self.close_on_other_replicas(admin, is_closed).await;
        // Their sandboxes are gone in any case. A full disk must not keep an agent or a workspace from being deleted.
        if let Err(problem) = recorded.and(self.close_sleeping(&admin.workspace, is_closed).await) {
            tracing::warn!(%problem, "a session's end was not recorded");
        }
        self.call_end_hooks(&admin.workspace).await;
        closed_elsewhere
    }

    /// Returns the first failure, but only after trying every session.
    async fn close_on_other_replicas(
        &self,
        admin: &Admin,
        is_closed: impl Fn(&SessionKey) -> bool,
    ) -> Result<(), Problem> {
        let mut result = Ok(());
        for ListedSession { info: SessionInfo { key, .. }, .. } in self.leases.sessions_elsewhere(admin).await? {
            if is_closed(&key)
                && let Err(problem) = self.close(admin, key.chat, key.agent).await
                && problem.code != Code::NotFound
            {
                result = result.and(Err(problem));
            }
        }
        result
    }

    async fn close_sleeping(&self, workspace: &Name, is_closed: impl Fn(&SessionKey) -> bool) -> Result<(), Problem> {
        for key in self.context.store.sessions_saved_before(Some(workspace), Time(jiff::Timestamp::MAX)).await? {
            if is_closed(&key)
                && let Some(session) = self.open_unless_elsewhere(&key).await?
            {
                self.cancel_runs_and_end(session, CLOSED).await?;
            }
        }
        Ok(())
    }

    pub(in crate::runs) async fn cancel_runs_and_end(&self, session: SessionHandle, why: &str) -> Result<(), Problem> {
        self.active.cancel_in_sessions(|key| key == session.key());
        session.stop_upkeep();
        let mut process = session.lock_process().await;
        self.end(&session, &mut process, why).await
    }

    /// Deletes all of the session's state, and its terms. If it has any state, its next run is told `why` that is gone.
    pub(super) async fn end(
        &self,
        session: &SessionHandle,
        process: &mut Option<Process>,
        why: &str,
    ) -> Result<(), Problem> {
        let _save_lock = session.lock_save().await;
        let ending = (process.is_some() || session.is_saved()).then_some(why);
        self.saver.release(session, process);
        Box::pin(self.context.store.close_session(session.key(), ending, self.context.clock.now())).await?;
        session.set_saved(false);
        Ok(())
    }

    /// Each workspace gets a task of its own, so that no tenant waits for another's hooks.
    pub fn spawn_end_hooks(self: &Arc<Self>) {
        for workspace in self.table.workspaces_with_ended() {
            let sessions = self.clone();
            self.context.spawn(async move { sessions.call_end_hooks(&workspace).await });
        }
    }

    /// Raises SessionEnd and `end` for the sessions of this workspace that have ended.
    pub(in crate::runs) async fn call_end_hooks(&self, workspace: &Name) {
        for EndedSession { key, about } in self.table.take_ended(workspace) {
            let Ok(catalog) = self.catalogs.get(workspace).await else { continue };
            let events = [EventName::SessionEnd, EventName::End];
            if events.iter().all(|&event| catalog.handlers(event).is_empty()) {
                continue;
            }
            let ending = self.context.store.session_ending(&key).await.unwrap_or_default();
            for event in events {
                self.dispatcher.announce(&catalog, event, &about, || json!({"message": ending})).await;
            }
        }
    }
}
