//! How many calls of one hook or action may overlap.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::context::{Context, Keyed};
use crate::model::{HandlerId, Problem};
use crate::store::Lease;

const MAX_OVERLAPPING: u32 = 32;
/// Reported events get only half of the turns, so that the events of hotbed's own runs never wait behind many of them.
const MAX_OVERLAPPING_REPORTED: u32 = MAX_OVERLAPPING / 2;

pub struct Turns {
    context: Arc<Context>,
    of_all_calls: Keyed<HandlerId, Semaphore>,
    of_reported_events: Keyed<HandlerId, Semaphore>,
}

/// The right to call a handler now. It ends when it is dropped.
pub struct Turn {
    _among_replicas: Option<Lease>,
    _on_this_replica: OwnedSemaphorePermit,
    _among_reported_events: Option<OwnedSemaphorePermit>,
}

impl Turns {
    pub fn new(context: &Arc<Context>) -> Arc<Self> {
        Arc::new(Self {
            context: context.clone(),
            of_all_calls: Keyed::default(),
            of_reported_events: Keyed::default(),
        })
    }

    /// A call that changes the handler's home must be exclusive, on all replicas, or it could lose another's update.
    pub async fn take(&self, id: &HandlerId, is_exclusive: bool) -> Result<Turn, Problem> {
        let permit = acquire(&self.of_all_calls, id, MAX_OVERLAPPING, is_exclusive).await;
        let lease = match is_exclusive {
            true => Some(self.context.store.lock(&format!("home/{}/{}/{}", id.workspace, id.kind, id.name)).await?),
            false => None,
        };
        Ok(Turn { _among_replicas: lease, _on_this_replica: permit, _among_reported_events: None })
    }

    /// Reported events first queue among themselves, and only those at the front compete with other calls.
    pub async fn take_for_reported_event(&self, id: &HandlerId, is_exclusive: bool) -> Result<Turn, Problem> {
        let permit = acquire(&self.of_reported_events, id, MAX_OVERLAPPING_REPORTED, is_exclusive).await;
        Ok(Turn { _among_reported_events: Some(permit), ..self.take(id, is_exclusive).await? })
    }
}

async fn acquire(
    semaphores: &Keyed<HandlerId, Semaphore>,
    id: &HandlerId,
    permits: u32,
    takes_all: bool,
) -> OwnedSemaphorePermit {
    let semaphore = semaphores.get_or_insert_with(id, || Semaphore::new(permits as usize));
    semaphore.acquire_many_owned(if takes_all { permits } else { 1 }).await.expect("it is never closed")
}
