//! This replica's own lease, which tells the others that it is alive.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::context::Context;
use crate::model::{Code, Problem};

const RENEWALS_PER_LEASE: u32 = 5;
/// How long a replica without a lease may take to shut down. A silent database would otherwise hold it up for ever.
const SHUTDOWN_WITHOUT_LEASE: Duration = Duration::from_secs(10);

pub struct Membership {
    context: Arc<Context>,
    has_lost_lease: AtomicBool,
    /// Cancelled a while after the lease has ended. Shutting down is then given up.
    pub out_of_time: CancellationToken,
}

impl Membership {
    /// `address` is where the other replicas reach this one.
    pub async fn join(context: &Arc<Context>, address: &str) -> Result<Arc<Self>, Problem> {
        context.store.join(&context.service_id, address, context.config.lease.0).await?;
        let membership = Arc::new(Self {
            context: context.clone(),
            has_lost_lease: AtomicBool::new(false),
            out_of_time: CancellationToken::new(),
        });
        if context.store.is_shared() {
            tokio::spawn(membership.clone().keep_lease());
        }
        Ok(membership)
    }

    /// A replica that cannot renew its lease stops before the others may take it for dead, so nothing is done twice.
    async fn keep_lease(self: Arc<Self>) {
        let Context { config, store, stopping, .. } = &*self.context;
        let lease = config.lease.0;
        let pause = lease / RENEWALS_PER_LEASE;
        let mut renewed_at = Instant::now();
        loop {
            tokio::time::sleep(pause).await;
            let asked_at = Instant::now();
            let deadline = renewed_at + lease - pause / 2;
            // If this process was suspended past the deadline, the database is still asked once, and decides.
            match tokio::time::timeout_at(deadline.max(asked_at + pause / 2), store.renew(lease)).await {
                Ok(Ok(true)) => renewed_at = asked_at,
                Ok(Err(error)) if asked_at + pause < deadline => tracing::warn!(%error, "the lease was not renewed"),
                _ => break,
            }
        }
        self.has_lost_lease.store(!stopping.is_cancelled(), Ordering::Relaxed);
        stopping.cancel();
        tokio::time::sleep(SHUTDOWN_WITHOUT_LEASE).await;
        self.out_of_time.cancel();
    }

    pub fn check_lease_was_kept(&self) -> Result<(), Problem> {
        if self.has_lost_lease.load(Ordering::Relaxed) {
            let message = "this replica could not renew its lease, and has stopped";
            let hint = "Check that the database can be reached, and start it again.";
            return Err(Problem::new(Code::StoreFailed, message, hint));
        }
        Ok(())
    }
}
