//! Passing a call on to the replica that has its run or its session.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use serde_json::Value;
use tokio_util::task::TaskTracker;

use super::{Actor, Service};
use crate::client::Client;
use crate::model::{Code, Identity, Name, Problem, SessionInfo, SessionKey, Time};
use crate::store::{Lease, Replica};

/// Starts a token that stands for a caller whom another replica has already authenticated.
pub const PASS: &str = "hbr_";
const PASS_LASTS_SECONDS: i64 = 300;
const ANSWER_WAIT: Duration = Duration::from_secs(2);
const TRY_AGAIN_AFTER: Duration = Duration::from_millis(200);
const RELEASE_WAIT: Duration = Duration::from_millis(2);

pub struct Peers {
    client: Client,
    /// The leases of this replica's sessions. Each is shared by its session and by the runs on their way to it.
    tenures: Mutex<HashMap<SessionKey, Weak<Lease>>>,
    pub calls: TaskTracker,
}

/// Another replica, ready to be called in someone's name.
pub struct Peer {
    id: String,
    pub client: Client,
}

pub enum Place {
    Here(Option<Arc<Lease>>),
    There(Peer),
}

impl Peers {
    pub fn new() -> Result<Self, Problem> {
        Ok(Self { client: Client::for_replicas()?, tenures: Mutex::default(), calls: TaskTracker::new() })
    }

    pub fn tenure(&self, key: &SessionKey) -> Option<Arc<Lease>> {
        self.tenures.lock().unwrap().get(key)?.upgrade()
    }
}

fn sessions_of(workspace: &Name) -> String {
    format!("session/{workspace}/")
}

fn lease_of(key: &SessionKey) -> String {
    format!("{}{}/{}", sessions_of(&key.workspace), key.agent.as_deref().unwrap_or_default(), key.chat)
}

impl Service {
    fn peer(&self, replica: Replica, caller: &Identity) -> Result<Peer, Problem> {
        let pass = serde_json::json!([caller, Time::now().0.as_second() + PASS_LASTS_SECONDS]).to_string();
        let token = format!("{PASS}{}", self.store.seal_for(&replica, &pass)?);
        let client = self.peers.client.at(&replica.address).acting_as(Some(&token), Some(caller.workspace.clone()))?;
        Ok(Peer { id: replica.id, client })
    }

    pub(super) fn holder_of_pass(&self, sealed: &str) -> Option<Actor> {
        let (caller, ends): (Identity, i64) = serde_json::from_slice(&self.store.unseal_from_replica(sealed)?).ok()?;
        self.actor_for(caller).filter(|_| Time::now().0.as_second() < ends).map(Actor::forwarded)
    }

    /// None if no other replica is the owner. One that does not answer is waited for until its lease has run out.
    async fn reach<Found>(&self, actor: &Actor, owner: impl Fn() -> Found) -> Result<Option<Peer>, Problem>
    where
        Found: Future<Output = Result<Option<Replica>, Problem>>,
    {
        let began = Instant::now();
        while let Some(replica) = owner().await? {
            if replica.address.is_empty() {
                let message = "the replica that has it was started by a command, and listens to no other";
                return Err(Problem::new(
                    Code::Conflict,
                    message,
                    "Stop that one, and start each with `hotbed serve`.",
                ));
            }
            let peer = self.peer(replica, actor)?;
            if let Ok(Ok(_)) = tokio::time::timeout(ANSWER_WAIT, peer.client.get::<Value>("whoami")).await {
                return Ok(Some(peer));
            }
            if began.elapsed() > 2 * self.config.lease.0 || actor.lifetime().is_cancelled() {
                let message = format!("the replica that has it does not answer at {:?}", peer.client.address());
                return Err(Problem::new(
                    Code::ServiceUnavailable,
                    message,
                    "Check that replicas can reach each other, and each one's --advertise.",
                ));
            }
            tokio::time::sleep(TRY_AGAIN_AFTER).await;
        }
        Ok(None)
    }

    /// A peer that is cut off would leave the call waiting for ever.
    pub(super) async fn forward<T>(
        &self,
        peer: &Peer,
        call: impl Future<Output = Result<T, Problem>>,
    ) -> Result<T, Problem> {
        let died = async {
            loop {
                tokio::time::sleep(ANSWER_WAIT).await;
                if self.store.living_replicas().await.is_ok_and(|living| !living.contains(&peer.id)) {
                    return Problem::new(Code::ServiceUnavailable, "the replica that had it has gone", "Ask again.");
                }
            }
        };
        let _counted = self.peers.calls.token();
        tokio::select! { biased; answer = call => answer, problem = died => Err(problem) }
    }

    pub(super) async fn peer_with_run(&self, actor: &Actor, id: &Name) -> Result<Option<Peer>, Problem> {
        self.reach(actor, || async { Ok(self.store.owner_of_run(id).await?) }).await
    }

    /// For a question that this replica can also answer, if less exactly.
    pub(super) async fn ask_owner_of_run<T: serde::de::DeserializeOwned>(&self, actor: &Actor, id: &Name) -> Option<T> {
        let peer = self.peer(self.store.owner_of_run(id).await.ok()??, actor).ok()?;
        tokio::time::timeout(ANSWER_WAIT, peer.client.get(&format!("runs/{id}"))).await.ok()?.ok()
    }

    pub(super) async fn peer_with_session(&self, actor: &Actor, key: &SessionKey) -> Result<Option<Peer>, Problem> {
        self.reach(actor, || async { Ok(self.store.holder_elsewhere(&lease_of(key)).await?) }).await
    }

    /// A session that no replica has becomes this one's.
    pub(super) async fn place_of_session(&self, actor: &Actor, key: &SessionKey) -> Result<Place, Problem> {
        while self.store.is_shared() {
            if let Some(tenure) = self.peers.tenure(key) {
                return Ok(Place::Here(Some(tenure)));
            }
            if let Some(peer) = self.peer_with_session(actor, key).await? {
                return Ok(Place::There(peer));
            }
            if let Some(lease) = self.store.claim(&lease_of(key)).await? {
                let (tenure, mut all) = (Arc::new(lease), self.peers.tenures.lock().unwrap());
                all.retain(|_, other| other.strong_count() > 0);
                all.insert(key.clone(), Arc::downgrade(&tenure));
                return Ok(Place::Here(Some(tenure)));
            }
            tokio::time::sleep(RELEASE_WAIT).await;
        }
        Ok(Place::Here(None))
    }

    /// Those that the caller may see, on the replicas that answer.
    pub(super) async fn sessions_elsewhere(&self, actor: &Actor) -> Result<Vec<SessionInfo>, Problem> {
        let mut all = Vec::new();
        if !actor.is_forwarded {
            for replica in self.store.holders_elsewhere(&sessions_of(&actor.workspace)).await? {
                let listed =
                    tokio::time::timeout(ANSWER_WAIT, self.peer(replica, actor)?.client.list("sessions")).await;
                all.extend(listed.into_iter().flatten().flatten());
            }
        }
        Ok(all)
    }
}
