//! Reading snippets, modules and workspaces, and deleting a workspace.

use super::Service;
use crate::model::{Arguments, Code, Definition, Kind, Mode, Name, Problem, Snippet, Workspace};
use crate::template::{self, Template};

impl Service {
    pub async fn definitions(&self, workspace: &Name, kind: Kind) -> Result<Vec<Definition>, Problem> {
        if kind != Kind::Workspace {
            let catalog = self.catalog(workspace).await?;
            return catalog.names(kind).map(|name| catalog.definition(kind, name).cloned()).collect();
        }
        let mut workspaces = Vec::new();
        for name in self.store.workspaces().await? {
            let stored = self.catalog(&name).await?.definition(kind, &name).cloned();
            workspaces.push(stored.unwrap_or_else(|_| Definition::Workspace(Workspace::named(name))));
        }
        Ok(workspaces)
    }

    pub async fn definition(&self, workspace: &Name, kind: Kind, name: &str) -> Result<Definition, Problem> {
        if kind != Kind::Workspace {
            return self.catalog(workspace).await?.definition(kind, name).cloned();
        }
        let found = self.definitions(workspace, kind).await?.into_iter().find(|found| found.key().1 == name);
        found.ok_or_else(|| Problem::unknown(kind, name, [], "See `hotbed workspace list`."))
    }

    /// The code that a run with these arguments would run.
    pub async fn render(&self, workspace: &Name, name: &Name, arguments: Arguments) -> Result<String, Problem> {
        render(self.catalog(workspace).await?.snippet(name)?, arguments)
    }

    /// With its definitions, secrets, runs and outputs.
    pub async fn delete_workspace(&self, name: &Name) -> Result<Definition, Problem> {
        let _alone = self.changing.lock().await;
        let deleted = self.definition(name, Kind::Workspace, name).await?;
        if self.live_runs.lock().unwrap().values().any(|live| live.workspace == *name) {
            return Err(Problem::new(
                Code::Conflict,
                format!("`{name}` has live runs"),
                "Wait for them, or cancel them.",
            ));
        }
        let mut catalogs = self.catalogs.lock().await;
        catalogs.remove(name);
        self.store.delete_workspace(name).await?;
        self.pool.retain(|spec| spec.workspace != *name);
        Ok(deleted)
    }
}

pub(super) fn render(snippet: &Snippet, arguments: Arguments) -> Result<String, Problem> {
    let code = snippet.code.as_deref().unwrap_or_default();
    if snippet.mode == Mode::Guide {
        return Ok(code.to_owned());
    }
    let values = template::bind(snippet, arguments)?;
    Template::new(code, &snippet.parameters.keys().collect::<Vec<_>>()).render(&values)
}
