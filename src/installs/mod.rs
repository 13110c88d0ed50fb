//! The package index that a run's pip sees. The service fetches the packages from the environment's indexes, so the run
//! needs neither a network nor a password.

mod allowed;
mod cache;
mod fetcher;
mod page;
mod run_index;
mod upstream;

use std::sync::Arc;

use fetcher::Fetcher;
use run_index::RunIndex;

use crate::context::Context;
use crate::definitions::ResolvedEnvironment;
use crate::guest::Endpoint;
use crate::images::Images;
use crate::model::{Name, Size};

pub struct Installs(Arc<Fetcher>);

impl Installs {
    pub fn new(context: &Arc<Context>, images: &Arc<Images>) -> Arc<Self> {
        Arc::new(Self(Arc::new(Fetcher::new(context, images))))
    }

    /// None if the environment allows no installs. The index does no work until pip asks it something.
    pub fn index_for(
        &self,
        workspace: &Name,
        environment: &Arc<ResolvedEnvironment>,
        storage: Size,
    ) -> Option<Arc<dyn Endpoint>> {
        let is_allowed = !environment.definition.install.is_off();
        is_allowed.then(|| Arc::new(RunIndex::new(&self.0, workspace, environment, storage)) as _)
    }

    /// Deletes what was fetched from a workspace's own indexes.
    pub async fn forget(&self, workspace: &Name) {
        self.0.forget(workspace).await;
    }
}
