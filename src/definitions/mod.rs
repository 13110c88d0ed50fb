//! What admins define: environments, snippets, modules, agents, hooks, actions and secrets.
//!
//! This module reads and checks them. `management::changes` stores a change, since that affects other parts too.

mod catalog;
mod catalogs;
pub mod change_set;
pub mod files;
mod grants;
mod job_resources;
mod resolved;
mod secrets;
mod snippets;
mod validation;
mod view;

use std::sync::Arc;

pub use catalog::Catalog;
pub use catalogs::{Catalogs, ChangeLock};
pub use job_resources::{OwnResources, give_resources};
pub use resolved::ResolvedEnvironment;
pub use secrets::{MAX_SECRET_BYTES, Secrets};
pub use snippets::{RenderedCode, render};
pub use view::View;

use crate::agent_text::{SnippetTool, snippet_tools};
use crate::auth::{Actor, Admin, Operator};
use crate::context::Context;
use crate::model::{Arguments, Definition, Kind, Name, Page, Paging, Problem, Rendered};

pub struct Definitions {
    context: Arc<Context>,
    pub catalogs: Arc<Catalogs>,
    pub secrets: Arc<Secrets>,
}

impl Definitions {
    pub fn new(context: &Arc<Context>) -> Arc<Self> {
        let secrets = Arc::new(Secrets { context: context.clone() });
        Arc::new(Self { context: context.clone(), catalogs: Catalogs::new(context), secrets })
    }

    pub async fn list(&self, admin: &Admin, kind: Kind, paging: &Paging) -> Result<Page<Definition>, Problem> {
        let catalog = self.catalogs.get(&admin.workspace).await?;
        let Page { items: names, next } = paging.cut(catalog.names(kind), ToString::to_string)?;
        let items = names.into_iter().map(|name| catalog.definition(kind, name).cloned()).collect::<Result<_, _>>()?;
        Ok(Page { items, next })
    }

    pub async fn get(&self, admin: &Admin, kind: Kind, name: &str) -> Result<Definition, Problem> {
        self.catalogs.get(&admin.workspace).await?.definition(kind, name).cloned()
    }

    pub async fn snippets(&self, actor: &Actor, paging: &Paging) -> Result<Page<Definition>, Problem> {
        let catalog = self.catalogs.get(&actor.workspace).await?;
        let view = View::new(&catalog, actor)?;
        let Page { items, next } = paging.cut(view.snippets(), |snippet| snippet.name.to_string())?;
        Ok(Page { items: items.into_iter().cloned().map(Definition::Snippet).collect(), next })
    }

    /// The snippets that the caller may run, as tools for a model.
    pub async fn tools(&self, actor: &Actor, paging: &Paging) -> Result<Page<SnippetTool>, Problem> {
        let catalog = self.catalogs.get(&actor.workspace).await?;
        paging.cut(snippet_tools(View::new(&catalog, actor)?.snippets()), |tool| tool.snippet.to_string())
    }

    pub async fn snippet(&self, actor: &Actor, name: &Name) -> Result<Definition, Problem> {
        let catalog = self.catalogs.get(&actor.workspace).await?;
        Ok(Definition::Snippet(View::new(&catalog, actor)?.snippet(name)?.clone()))
    }

    /// The code that a run with these arguments would run.
    pub async fn render(&self, actor: &Actor, name: &Name, arguments: Arguments) -> Result<Rendered, Problem> {
        let catalog = self.catalogs.get(&actor.workspace).await?;
        Ok(Rendered { code: render(View::new(&catalog, actor)?.snippet(name)?, arguments)?.code })
    }

    pub async fn workspaces(&self, _: &Operator, paging: &Paging) -> Result<Page<Definition>, Problem> {
        let page = paging.cut(self.context.store.workspaces().await?, ToString::to_string)?;
        let mut items = Vec::new();
        for name in page.items {
            items.push(self.settings_of(&name).await?);
        }
        Ok(Page { items, next: page.next })
    }

    pub async fn workspace(&self, _: &Operator, name: &Name) -> Result<Definition, Problem> {
        if !self.context.store.workspaces().await?.contains(name) {
            return Err(Problem::unknown(Kind::Workspace, name, [], "See `hotbed workspace list`."));
        }
        self.settings_of(name).await
    }

    async fn settings_of(&self, workspace: &Name) -> Result<Definition, Problem> {
        Ok(Definition::Workspace(self.catalogs.get(workspace).await?.settings()))
    }
}
