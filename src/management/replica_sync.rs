//! Keeps what this replica has in memory in line with the changes that other replicas have stored.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use crate::auth::Tokens;
use crate::context::Context;
use crate::definitions::Catalogs;
use crate::events::Schedules;
use crate::model::{Kind, Problem};

pub struct ReplicaSync {
    context: Arc<Context>,
    tokens: Arc<Tokens>,
    catalogs: Arc<Catalogs>,
    schedules: Arc<Schedules>,
    /// The store numbers its changes. This is the last one that memory reflects.
    revision: AtomicI64,
}

impl ReplicaSync {
    /// Loads the tokens and the schedules.
    pub async fn start(
        context: &Arc<Context>,
        tokens: &Arc<Tokens>,
        catalogs: &Arc<Catalogs>,
        schedules: &Arc<Schedules>,
    ) -> Result<Arc<Self>, Problem> {
        let revision = context.store.changes_since(0).await?.pop().map_or(0, |(revision, _)| revision);
        tokens.reload(revision).await?;
        for workspace in context.store.workspaces_with(Kind::Action).await? {
            schedules.reload(&workspace).await?;
        }
        Ok(Arc::new(Self {
            context: context.clone(),
            tokens: tokens.clone(),
            catalogs: catalogs.clone(),
            schedules: schedules.clone(),
            revision: AtomicI64::new(revision),
        }))
    }

    /// Called before each request, so that what one replica has confirmed, such as a revoked token, holds on all.
    /// Several requests may catch up at once, and none waits for another.
    pub async fn catch_up(&self) -> Result<(), Problem> {
        let changes = self.context.store.changes_since(self.revision.load(Ordering::Acquire)).await?;
        let Some(&(latest, _)) = changes.last() else { return Ok(()) };
        self.tokens.reload(latest).await?;
        for (revision, workspace) in changes {
            // Another request may have dealt with it meanwhile.
            if let Some(workspace) = workspace.filter(|_| revision > self.revision.load(Ordering::Acquire)) {
                self.catalogs.invalidate(&workspace);
                self.schedules.mark_stale(&workspace);
            }
        }
        self.revision.fetch_max(latest, Ordering::AcqRel);
        Ok(())
    }
}
