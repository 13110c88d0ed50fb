//! Sessions: joining, listing and closing them, and remembering why each lost its state.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use reqwest::Method;
use serde_json::json;

use super::live::LiveRuns;
use super::session_table::{EndedSession, SessionHandle, SessionState, SessionTable};
use crate::auth::{Actor, Admin};
use crate::cluster::{Forwarder, SessionLeases};
use crate::context::Context;
use crate::definitions::Catalogs;
use crate::events::Dispatcher;
use crate::model::{
    Code, EventName, HeldInput, Name, Page, Paging, Problem, Run, SessionInfo, SessionKey, SessionTerms, Time,
};
use crate::sandboxes::Sandboxes;

const RETRY_AFTER: Duration = Duration::from_secs(30);
/// How long the store remembers a session that has ended: its terms, and why its state is gone.
const REMEMBERED_FOR: Duration = Duration::from_secs(30 * 24 * 3600);

pub struct Sessions {
    pub(super) context: Arc<Context>,
    pub(super) catalogs: Arc<Catalogs>,
    pub(super) dispatcher: Arc<Dispatcher>,
    pub(super) sandboxes: Arc<Sandboxes>,
    pub(super) forwarder: Arc<Forwarder>,
    pub(super) leases: Arc<SessionLeases>,
    pub(super) live: Arc<LiveRuns>,
    pub(super) table: Arc<SessionTable>,
}

impl Sessions {
    pub fn count(&self) -> usize {
        self.table.count()
    }

    /// A session that has lost its state is no longer in memory, but the store still has its terms.
    pub(super) async fn terms(&self, key: &SessionKey) -> Result<Option<SessionTerms>, Problem> {
        match self.table.terms(key) {
            Some(terms) => Ok(Some(terms)),
            None => Ok(self.context.store.session_terms(key).await?),
        }
    }

    /// Opens the session if this run is its first.
    pub(super) fn join(&self, key: SessionKey, run: &Run) -> Result<SessionHandle, Problem> {
        let lease = self.leases.held(&key);
        self.table.join(key, run, lease, |already_open| self.check_room(already_open))
    }

    fn check_room(&self, open: usize) -> Result<(), Problem> {
        let message = if open >= self.context.config.sessions.into() {
            format!("the workspace has {open} sessions, which is the most")
        } else if open > 0 && !self.sandboxes.capacity.has_room() {
            "the host has no room for another session".to_owned()
        } else {
            return Ok(());
        };
        let hint = "Close a session, or run without keeping state.";
        Err(Problem::new(Code::TooManySessions, message, hint).retry_after(RETRY_AFTER))
    }

    /// Stores what the session's next run is told in `state_lost`.
    pub(super) async fn record_ending(&self, session: &SessionHandle, why: &str) -> Result<(), Problem> {
        Ok(self.context.store.set_session_ending(&session.terms(), why, self.context.clock.now()).await?)
    }

    /// Ends the session's process, if it has one, and has its sandbox wiped.
    pub(super) async fn drop_state(
        &self,
        session: &SessionHandle,
        state: &mut Option<SessionState>,
        why: &str,
    ) -> Result<(), Problem> {
        if let Some(dropped) = state.take() {
            self.sandboxes.release(dropped.sandbox);
            session.set_held_inputs(BTreeSet::new());
            self.record_ending(session, why).await?;
        }
        Ok(())
    }

    pub async fn list(&self, actor: &Actor, paging: &Paging) -> Result<Page<SessionInfo>, Problem> {
        let mut sessions = self.leases.sessions_elsewhere(actor).await?;
        sessions.extend(self.table.list(|key| key.workspace == actor.workspace && actor.sees_work_of(&key.agent)));
        paging.cut(sessions, |info| format!("{}/{}", info.key.chat, info.key.agent.as_deref().unwrap_or_default()))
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
        let store = &self.context.store;
        let key = SessionKey { agent: agent.or_else(|| actor.agent.clone()), ..actor.session_in(chat) };
        if let Some(owner) = self.leases.other_owner(actor, &key).await? {
            let path = format!("sessions/{}", key.chat);
            return self
                .forwarder
                .forward(&owner, owner.client.call(Method::DELETE, &path, &[("agent", &key.agent)]))
                .await;
        }
        let Some(SessionTerms { info, .. }) = self.terms(&key).await?.filter(|_| actor.sees_work_of(&key.agent)) else {
            let hint = "`hotbed session list` shows the open ones. An admin names an agent's with --agent.";
            let message = format!("there is no such session in the chat `{}`", key.chat);
            return Err(Problem::new(Code::NotFound, message, hint));
        };
        if let Some(agent) = key.agent.as_ref().filter(|_| actor.agent.is_none()) {
            store.add_to_audit(actor.audit("close session", format!("{} (agent {agent})", key.chat))).await?;
        }
        store.forget_session_terms(&key).await?;
        let recorded = self.close_on_this_replica(|other| *other == key).await;
        self.call_end_hooks(&key.workspace).await;
        recorded.map(|()| info)
    }

    /// Closes these sessions of the admin's workspace on every replica, and waits for their SessionEnd hooks.
    pub async fn close_all(&self, admin: &Admin, is_closed: impl Fn(&SessionKey) -> bool) -> Result<(), Problem> {
        let recorded = self.close_on_this_replica(|key| key.workspace == admin.workspace && is_closed(key)).await;
        // Their sandboxes are gone in any case. A full disk must not keep an agent or a workspace from being deleted.
        if let Err(problem) = recorded {
            tracing::warn!(%problem, "a session's end was not recorded");
        }
        let closed_elsewhere = self.close_on_other_replicas(admin, is_closed).await;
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
        for SessionInfo { key, .. } in self.leases.sessions_elsewhere(admin).await? {
            if is_closed(&key)
                && let Err(problem) = self.close(admin, key.chat, key.agent).await
                && problem.code != Code::NotFound
            {
                result = result.and(Err(problem));
            }
        }
        result
    }

    /// Cancels their live runs first. Closes all of them even if the store fails.
    async fn close_on_this_replica(&self, is_closed: impl Fn(&SessionKey) -> bool) -> Result<(), Problem> {
        self.live.cancel_in_sessions(&is_closed);
        let mut recorded = Ok(());
        for session in self.table.handles(&is_closed) {
            let mut state = session.lock_state().await;
            recorded = recorded.and(self.drop_state(&session, &mut state, "The session was closed.").await);
            recorded =
                recorded.and(self.context.store.forget_session_terms(session.key()).await.map_err(Problem::from));
        }
        recorded
    }

    pub async fn close_idle(&self) -> Result<(), Problem> {
        let limit = self.context.config.session_idle;
        for session in self.table.idle_for(limit.0) {
            // If it is locked, a run has come meanwhile.
            if let Some(mut state) = session.try_lock_state() {
                self.drop_state(&session, &mut state, &format!("The session was idle for {limit}.")).await?;
            }
        }
        Ok(())
    }

    /// For a service that stops. Nothing is written, since the store already gives that as each session's ending.
    pub fn close_unused(&self) {
        self.table.end_unused();
    }

    /// Deletes the rows of sessions that ended long ago.
    pub async fn forget_old(&self) -> Result<(), Problem> {
        let before = Time(self.context.clock.now().0 - REMEMBERED_FOR);
        while !self.context.stopping.is_cancelled() && self.context.store.expire_sessions(before).await? > 0 {}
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
    pub(super) async fn call_end_hooks(&self, workspace: &Name) {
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
