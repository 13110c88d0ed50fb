//! Makes an independent copy of a session in another chat.

use std::sync::Arc;

use reqwest::Method;

use super::directory::{Found, Sessions};
use super::saver::Saver;
use super::table::{Purpose, SessionHandle};
use crate::auth::Actor;
use crate::client::json;
use crate::cluster::SessionOwner;
use crate::context::Context;
use crate::definitions::View;
use crate::model::{
    Code, ForkRequest, LiveState, LiveTerms, Name, Problem, SessionInfo, SessionKey, SessionTerms, Time,
};

pub struct Forks {
    pub(in crate::runs) context: Arc<Context>,
    pub(in crate::runs) sessions: Arc<Sessions>,
    pub(in crate::runs) saver: Arc<Saver>,
}

impl Forks {
    /// Await this to its end. The copy belongs to the same agent, and sleeps until its first run.
    pub async fn fork(
        &self,
        actor: &Actor,
        chat: Name,
        agent: Option<Name>,
        request: ForkRequest,
    ) -> Result<SessionInfo, Problem> {
        let Context { store, clock, .. } = &*self.context;
        let catalog = self.sessions.catalogs.get(&actor.workspace).await?;
        View::new(&catalog, actor)?.check_may_run_code()?;
        let _workspace = self.sessions.active.enter_workspace(actor)?;
        let origin = match self.sessions.find(actor, &chat, agent.clone()).await? {
            Found::Here(origin) => origin,
            Found::Elsewhere(owner) => {
                let path = format!("sessions/{chat}/fork");
                let post = || owner.client.request(Method::POST, &path).query(&[("agent", &agent)]).json(&request);
                return self
                    .sessions
                    .forwarder
                    .forward(&owner, async { json(owner.client.send(post).await?).await })
                    .await;
            }
        };
        self.sessions.audit_if_anothers(actor, "fork session", origin.key()).await?;
        let copy = self.open_new(actor, &origin, request.chat).await?;
        let process = copy.lock_process().await;
        let _copy_lock = copy.lock_save().await;
        if process.is_some() || copy.is_saved() {
            return Err(in_use(&copy.key().chat));
        }

        let (_origin_lock, save) = self.saver.current_save(&origin, actor.lifetime()).await?;
        let allowance = catalog.allowance(store);
        if let Some(shortage) = allowance.take_for_file(save.stored_bytes()).await? {
            return Err(shortage.refuse("the copy of the session"));
        }
        let terms = copy.terms();
        let stored =
            async { store.finish_save(&terms, None, &store.copy_save(&save, copy.key()).await?, clock.now()).await };
        if let Err(error) = stored.await {
            store.abandon_save(copy.key()).await;
            return Err(error.into());
        }
        copy.set_saved(true);
        Ok(terms.info)
    }

    async fn open_new(&self, actor: &Actor, origin: &SessionHandle, chat: Name) -> Result<SessionHandle, Problem> {
        let key = SessionKey { chat, ..origin.key().clone() };
        let SessionOwner::ThisReplica(lease) = self.sessions.leases.find_or_claim(actor, &key).await? else {
            return Err(in_use(&key.chat));
        };
        if self.sessions.terms(&key).await?.is_some() {
            return Err(in_use(&key.chat));
        }
        let origins = origin.terms();
        let now = Time::now();
        let live = origins.live.map(|live| LiveTerms {
            state: LiveState::Paused,
            started_at: now,
            ends_at: now,
            origin: Some(origin.key().chat.clone()),
            ..live
        });
        let info = SessionInfo { key, created_at: now, last_used_at: now, ..origins.info };
        let terms = SessionTerms { info, live, ..origins };
        self.sessions.table.open(&self.context.store, terms, lease, Purpose::Other).await
    }
}

fn in_use(chat: &Name) -> Problem {
    Problem::new(
        Code::Conflict,
        format!("the chat `{chat}` has a session already"),
        "Close that, or name another chat.",
    )
}
