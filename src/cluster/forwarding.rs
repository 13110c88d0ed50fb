//! Passing a request on to the replica that has its run or its session.

use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::Instant;
use tokio_util::task::TaskTracker;

use crate::auth::{self, Actor};
use crate::client::Client;
use crate::context::Context;
use crate::model::{Code, Identity, Name, Problem};
use crate::store::Replica;

pub(super) const ANSWER_TIMEOUT: Duration = Duration::from_secs(2);
const TRY_AGAIN_AFTER: Duration = Duration::from_millis(200);

pub struct Forwarder {
    context: Arc<Context>,
    client: Client,
    /// Counts the requests that are being forwarded.
    in_flight: TaskTracker,
}

/// Another replica, with a client that calls it in one caller's name.
pub struct RemoteReplica {
    id: String,
    pub client: Client,
}

impl Forwarder {
    pub fn new(context: &Arc<Context>) -> Result<Arc<Self>, Problem> {
        Ok(Arc::new(Self { context: context.clone(), client: Client::for_replicas()?, in_flight: TaskTracker::new() }))
    }

    pub fn is_idle(&self) -> bool {
        self.in_flight.is_empty()
    }

    /// Awaits a call to the replica. Fails if the replica dies meanwhile, since the call might then hang for ever.
    pub async fn forward<T>(
        &self,
        replica: &RemoteReplica,
        call: impl Future<Output = Result<T, Problem>>,
    ) -> Result<T, Problem> {
        let died = async {
            loop {
                tokio::time::sleep(ANSWER_TIMEOUT).await;
                if self.context.store.living_replicas().await.is_ok_and(|living| !living.contains(&replica.id)) {
                    return Problem::new(Code::ServiceUnavailable, "the replica that had it has gone", "Ask again.");
                }
            }
        };
        let _counted = self.in_flight.token();
        tokio::select! { biased; answer = call => answer, problem = died => Err(problem) }
    }

    /// None unless another replica is running it.
    pub async fn owner_of_run(&self, actor: &Actor, id: &Name) -> Result<Option<RemoteReplica>, Problem> {
        self.reach(actor, || async { Ok(self.context.store.owner_of_run(id).await?) }).await
    }

    /// The run as its owner sees it. None if there is no other owner, or it does not answer soon.
    pub async fn ask_owner_of_run<T: DeserializeOwned>(&self, actor: &Actor, id: &Name) -> Option<T> {
        let owner = self.connect(self.context.store.owner_of_run(id).await.ok()??, actor).ok()?;
        tokio::time::timeout(ANSWER_TIMEOUT, owner.client.get(&format!("runs/{id}"))).await.ok()?.ok()
    }

    pub(super) fn connect(&self, replica: Replica, caller: &Identity) -> Result<RemoteReplica, Problem> {
        let pass = auth::pass_for(&self.context, &replica, caller)?;
        let client = self.client.at(&replica.address).acting_as(Some(&pass), Some(caller.workspace.clone()))?;
        Ok(RemoteReplica { id: replica.id, client })
    }

    /// None if `find_owner` finds no other replica. One that does not answer is waited for until its lease runs out.
    pub(super) async fn reach<Found>(
        &self,
        actor: &Actor,
        find_owner: impl Fn() -> Found,
    ) -> Result<Option<RemoteReplica>, Problem>
    where
        Found: Future<Output = Result<Option<Replica>, Problem>>,
    {
        let began = Instant::now();
        while let Some(owner) = find_owner().await? {
            if owner.address.is_empty() {
                let message = "the replica that has it was started by a command, and listens to no other";
                let hint = "Stop that one, and start each with `hotbed serve`.";
                return Err(Problem::new(Code::Conflict, message, hint));
            }
            let owner = self.connect(owner, actor)?;
            if let Ok(Ok(_)) = tokio::time::timeout(ANSWER_TIMEOUT, owner.client.get::<Value>("whoami")).await {
                return Ok(Some(owner));
            }
            if began.elapsed() > 2 * self.context.config.lease.0 || actor.lifetime().is_cancelled() {
                let message = format!("the replica that has it does not answer at {:?}", owner.client.address());
                let hint = "Check that replicas can reach each other, and each one's --advertise.";
                return Err(Problem::new(Code::ServiceUnavailable, message, hint));
            }
            tokio::time::sleep(TRY_AGAIN_AFTER).await;
        }
        Ok(None)
    }
}
