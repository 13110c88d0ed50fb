//! Reading definitions, and deleting a workspace.

use std::sync::Arc;

use serde_json::{Map, Value};

use super::{Actor, Admin, Operator, Service};
use crate::model::{Arguments, Code, Definition, Kind, Mode, Name, Page, Paging, Problem, Rendered, Snippet};
use crate::template::{self, Template};

impl Service {
    pub async fn definitions(&self, admin: &Admin, kind: Kind, paging: &Paging) -> Result<Page<Definition>, Problem> {
        let catalog = self.catalog(&admin.workspace).await?;
        let Page { items, next } = paging.cut(catalog.names(kind), ToString::to_string)?;
        Ok(Page {
            items: items.into_iter().map(|name| catalog.definition(kind, name).cloned()).collect::<Result<_, _>>()?,
            next,
        })
    }

    pub async fn definition(&self, admin: &Admin, kind: Kind, name: &str) -> Result<Definition, Problem> {
        self.catalog(&admin.workspace).await?.definition(kind, name).cloned()
    }

    pub async fn snippets(&self, actor: &Actor, paging: &Paging) -> Result<Page<Definition>, Problem> {
        let catalog = self.catalog(&actor.workspace).await?;
        let Page { items, next } = paging.cut(catalog.view(actor)?.snippets(), |snippet| snippet.name.to_string())?;
        Ok(Page { items: items.into_iter().cloned().map(Definition::Snippet).collect(), next })
    }

    pub async fn snippet(&self, actor: &Actor, name: &Name) -> Result<Definition, Problem> {
        Ok(Definition::Snippet(self.catalog(&actor.workspace).await?.view(actor)?.snippet(name)?.clone()))
    }

    /// The code that a run with these arguments would run.
    pub async fn render(&self, actor: &Actor, name: &Name, arguments: Arguments) -> Result<Rendered, Problem> {
        render(self.catalog(&actor.workspace).await?.view(actor)?.snippet(name)?, arguments)
            .map(|(code, _)| Rendered { code })
    }

    pub async fn workspaces(&self, _: &Operator, paging: &Paging) -> Result<Page<Definition>, Problem> {
        let page = paging.cut(self.store.workspaces().await?, ToString::to_string)?;
        let mut items = Vec::new();
        for name in page.items {
            items.push(self.settings_of(name).await?);
        }
        Ok(Page { items, next: page.next })
    }

    pub async fn workspace(&self, _: &Operator, name: &Name) -> Result<Definition, Problem> {
        if !self.store.workspaces().await?.contains(name) {
            return Err(Problem::unknown(Kind::Workspace, name, [], "See `hotbed workspace list`."));
        }
        self.settings_of(name.clone()).await
    }

    async fn settings_of(&self, workspace: Name) -> Result<Definition, Problem> {
        Ok(Definition::Workspace(self.catalog(&workspace).await?.settings()))
    }

    /// With all that it holds.
    pub async fn delete_workspace(self: &Arc<Self>, operator: &Operator, name: &Name) -> Result<Definition, Problem> {
        let alone = self.right_to_change().await?;
        let deleted = self.workspace(operator, name).await?;
        if self.live_runs.all().iter().any(|live| live.workspace == *name)
            || self.store.has_runs_elsewhere(name).await?
        {
            return Err(Problem::new(
                Code::Conflict,
                format!("`{name}` has live runs"),
                "Wait for them, or cancel them.",
            ));
        }
        self.forget_tokens(|token| token.workspace.as_ref() == Some(name));
        self.close_sessions(name, |_| true).await?;
        let (old, mut catalogs) = (self.catalog(name).await?, self.catalogs.lock().await);
        catalogs.remove(name);
        self.store.begin_deleting_workspace(name, operator.audit_for_all("delete workspace", name)).await?;
        drop(catalogs);
        self.pool.retain(|spec| spec.workspace != *name);
        self.follow_up_on_change(&old).await?;
        drop(alone);
        self.finish_deletions(name).await?;
        Ok(deleted)
    }
}

/// With the values that it was given.
pub(super) fn render(snippet: &Snippet, arguments: Arguments) -> Result<(String, Map<String, Value>), Problem> {
    let code = snippet.code.as_deref().unwrap_or_default();
    if snippet.mode == Mode::Guide {
        return Ok((code.to_owned(), Map::new()));
    }
    let values = template::bind(snippet, arguments)?;
    let code = Template::new(code, &snippet.parameters.keys().collect::<Vec<_>>()).render(&values)?;
    Ok((code, snippet.parameters.keys().map(ToString::to_string).zip(values).collect()))
}
