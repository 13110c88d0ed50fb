//! Which replica has each session. A session lives in one sandbox, so one replica at a time holds its lease.

use std::sync::Arc;
use std::time::Duration;

use super::forwarding::{ANSWER_TIMEOUT, Forwarder, RemoteReplica};
use crate::auth::Actor;
use crate::context::{Context, Keyed};
use crate::model::{ListedSession, Name, Problem, SessionKey};
use crate::store::Lease;

/// The pause while this replica's own earlier lease on the session is still being released.
const RELEASE_WAIT: Duration = Duration::from_millis(2);

pub struct SessionLeases {
    context: Arc<Context>,
    forwarder: Arc<Forwarder>,
    /// Each lease is shared by its session and by the runs on their way to it, and ends with the last of them.
    held: Keyed<SessionKey, Lease>,
}

pub enum SessionOwner {
    /// With the lease, if the store is shared.
    ThisReplica(Option<Arc<Lease>>),
    Other(RemoteReplica),
}

fn lease_prefix(workspace: &Name) -> String {
    format!("session/{workspace}/")
}

fn lease_name(key: &SessionKey) -> String {
    format!("{}{}/{}", lease_prefix(&key.workspace), key.agent.as_deref().unwrap_or_default(), key.chat)
}

impl SessionLeases {
    pub fn new(context: &Arc<Context>, forwarder: &Arc<Forwarder>) -> Arc<Self> {
        Arc::new(Self { context: context.clone(), forwarder: forwarder.clone(), held: Keyed::default() })
    }

    pub fn held(&self, key: &SessionKey) -> Option<Arc<Lease>> {
        self.held.get(key)
    }

    /// Finds the session's owner. If no replica has it, this one takes the lease.
    pub async fn find_or_claim(&self, actor: &Actor, key: &SessionKey) -> Result<SessionOwner, Problem> {
        while self.context.store.is_shared() {
            if let Some(lease) = self.held(key) {
                return Ok(SessionOwner::ThisReplica(Some(lease)));
            }
            if let Some(owner) = self.other_owner(actor, key).await? {
                return Ok(SessionOwner::Other(owner));
            }
            if let Some(lease) = self.claim(key).await? {
                return Ok(SessionOwner::ThisReplica(Some(lease)));
            }
            tokio::time::sleep(RELEASE_WAIT).await;
        }
        Ok(SessionOwner::ThisReplica(None))
    }

    /// None if another replica has the lease.
    pub async fn claim(&self, key: &SessionKey) -> Result<Option<Arc<Lease>>, Problem> {
        if let Some(lease) = self.held(key) {
            return Ok(Some(lease));
        }
        let claimed = self.context.store.claim(&lease_name(key)).await?;
        Ok(claimed.map(|lease| self.held.get_or_insert_with(key, || lease)))
    }

    pub async fn other_owner(&self, actor: &Actor, key: &SessionKey) -> Result<Option<RemoteReplica>, Problem> {
        self.forwarder.reach(actor, || async { Ok(self.context.store.holder_elsewhere(&lease_name(key)).await?) }).await
    }

    /// The sessions that the caller may see on the other replicas, leaving out any replica that does not answer.
    pub async fn sessions_elsewhere(&self, actor: &Actor) -> Result<Vec<ListedSession>, Problem> {
        let mut sessions = Vec::new();
        if actor.is_forwarded() {
            return Ok(sessions);
        }
        for replica in self.context.store.holders_elsewhere(&lease_prefix(&actor.workspace)).await? {
            let replica = self.forwarder.connect(replica, actor)?;
            if let Ok(Ok(listed)) = tokio::time::timeout(ANSWER_TIMEOUT, replica.client.list("sessions")).await {
                sessions.extend::<Vec<_>>(listed);
            }
        }
        Ok(sessions)
    }
}
