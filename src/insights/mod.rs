//! Answers an admin's questions about runs that have ended: what failed, what was missing, and what a chat did.

mod failures;
mod libraries;
mod notebook;
pub mod pages;

use std::sync::Arc;

use crate::auth::{Actor, Admin};
use crate::context::Context;
use crate::definitions::Catalogs;
use crate::model::{Failures, Name, Page, Paging, Problem, RefusedRequest, RelativePath, Time, WantedLibrary};
use crate::runs::Runs;

const MAX_MESSAGE_CHARACTERS: usize = 500;

pub struct Insights {
    pub(crate) context: Arc<Context>,
    pub(crate) catalogs: Arc<Catalogs>,
    pub(crate) runs: Arc<Runs>,
}

impl Insights {
    pub async fn failures(&self, admin: &Admin, since: Time) -> Result<Failures, Problem> {
        Ok(failures::since(&self.context.store, &admin.workspace, since).await?)
    }

    /// It leaves out the modules that an environment has been given since.
    pub async fn libraries(&self, admin: &Admin, since: Time) -> Result<Vec<WantedLibrary>, Problem> {
        self.runs.records.await_index().await?;
        let wanted = self.context.store.wanted_libraries(&admin.workspace, since).await?;
        Ok(libraries::still_wanted(wanted, &*self.catalogs.get(&admin.workspace).await?))
    }

    /// The chat as a Jupyter notebook.
    pub async fn notebook(&self, actor: &Actor, chat: Name, agent: Option<Name>) -> Result<Vec<u8>, Problem> {
        notebook::write(&self.runs, actor, chat, agent).await
    }

    /// Await this to its end.
    pub async fn preview(
        &self,
        admin: &Admin,
        run: &Name,
        path: &RelativePath,
        first: u32,
    ) -> Result<pages::Preview, Problem> {
        pages::draw(&self.context, &self.runs, admin, run, path, first).await
    }

    pub fn note_refusal(&self, actor: &Actor, route: String, status: u16, message: &str) {
        let refusal = RefusedRequest {
            id: Name::generate(),
            at: Time::now(),
            role: actor.role,
            agent: actor.agent.clone(),
            token: actor.token.clone(),
            route,
            status,
            message: format!("{message:.MAX_MESSAGE_CHARACTERS$}"),
        };
        self.context.store.note_refusal(&actor.workspace, refusal);
    }

    /// Newest first.
    pub async fn refusals(&self, admin: &Admin, paging: &Paging) -> Result<Page<RefusedRequest>, Problem> {
        let (store, size) = (&self.context.store, paging.size()?);
        store.write_refusals().await?;
        let refusals = store.refusals(&admin.workspace, paging.cursor.as_deref(), size + 1).await?;
        Ok(Page::first_of(refusals, size, |refusal| refusal.id.to_string()))
    }
}
