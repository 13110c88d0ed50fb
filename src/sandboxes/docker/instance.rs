//! A sandbox's container, once it has started.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;

use crate::engine::{Container, Inspector};
use crate::guest::{EndCause, Instance, MemoryAlarm};
use crate::model::Size;

const ASK_AGAIN_AFTER: Duration = Duration::from_millis(50);
const MOST_QUESTIONS: usize = 10;

pub struct DockerInstance {
    pub container: Container,
    pub is_under_gvisor: bool,
}

impl Instance for DockerInstance {
    fn stderr(&self) -> String {
        self.container.stderr()
    }

    /// Under gVisor, the guest could not check its new limit.
    fn is_resizable(&self) -> bool {
        !self.is_under_gvisor
    }

    fn set_memory(&mut self, memory: Size) -> BoxFuture<'_, bool> {
        Box::pin(async move { self.container.limit_memory(memory.0).await.is_ok() })
    }

    fn memory_alarm(&self) -> Option<MemoryAlarm> {
        let inspector = self.is_under_gvisor.then(|| self.container.inspector())?;
        Some(Arc::new(move |is_likely| Box::pin(has_had_memory_kill(inspector.clone(), is_likely))))
    }

    fn end_cause(&mut self) -> BoxFuture<'_, EndCause> {
        Box::pin(async {
            if self.container.was_killed_for_memory().await { EndCause::OutOfMemory } else { EndCause::Other(None) }
        })
    }
}

async fn has_had_memory_kill(inspector: Inspector, is_likely: bool) -> bool {
    for _ in 1..if is_likely { MOST_QUESTIONS } else { 1 } {
        if inspector.has_had_memory_kill().await {
            return true;
        }
        tokio::time::sleep(ASK_AGAIN_AFTER).await;
    }
    inspector.has_had_memory_kill().await
}
