//! The part of a catalog that one caller may see and use. To an agent, what is not assigned does not exist.

use std::sync::Arc;

use super::catalog::Catalog;
use super::resolved::ResolvedEnvironment;
use crate::auth::Actor;
use crate::model::{Agent, Code, Definition, Kind, Name, Problem, Snippet};

pub struct View<'a> {
    catalog: &'a Catalog,
    /// None for an admin or the operator, who see everything.
    pub agent: Option<&'a Agent>,
}

impl<'a> View<'a> {
    pub fn new(catalog: &'a Catalog, actor: &Actor) -> Result<Self, Problem> {
        let agent = actor.agent.as_ref().map(|name| match catalog.definition(Kind::Agent, name) {
            Ok(Definition::Agent(agent)) => Ok(agent),
            _ => Err(Problem::new(Code::Unauthorized, format!("the agent `{name}` has been deleted"), "Ask an admin.")),
        });
        Ok(Self { catalog, agent: agent.transpose()? })
    }

    pub fn check_may_run_code(&self) -> Result<(), Problem> {
        match self.agent {
            Some(Agent { code: false, name, .. }) => Err(Problem::new(
                Code::Forbidden,
                format!("the agent `{name}` may only call its snippets"),
                self.listing("snippets", self.snippets().map(|snippet| &snippet.name)),
            )),
            _ => Ok(()),
        }
    }

    fn has_environment(&self, name: &Name) -> bool {
        self.agent.is_none_or(|agent| agent.code && (name.is_default() || agent.environments.contains(name)))
    }

    pub fn environments(&self) -> impl Iterator<Item = &'a Arc<ResolvedEnvironment>> {
        self.catalog.environments().filter(|environment| self.has_environment(&environment.definition.name))
    }

    pub fn environment(&self, name: &Name) -> Result<&'a Arc<ResolvedEnvironment>, Problem> {
        self.check_may_run_code()?;
        if self.has_environment(name) {
            return self.catalog.environment(name);
        }
        Err(self.not_assigned(Kind::Environment, name, self.environments().map(|found| &found.definition.name)))
    }

    fn has_snippet(&self, name: &Name) -> bool {
        self.agent.is_none_or(|agent| agent.snippets.contains(name))
    }

    pub fn snippets(&self) -> impl Iterator<Item = &'a Snippet> {
        self.catalog.snippets().filter(|snippet| self.has_snippet(&snippet.name))
    }

    pub fn snippet(&self, name: &Name) -> Result<&'a Snippet, Problem> {
        if self.has_snippet(name) {
            return self.catalog.snippet(name);
        }
        Err(self.not_assigned(Kind::Snippet, name, self.snippets().map(|snippet| &snippet.name)))
    }

    fn not_assigned(&self, kind: Kind, name: &Name, assigned: impl Iterator<Item = &'a Name>) -> Problem {
        let message = format!("no {kind} `{name}` is assigned to this agent");
        Problem::new(Code::NotFound, message, self.listing(&format!("{kind}s"), assigned))
    }

    fn listing(&self, what: &str, names: impl Iterator<Item = &'a Name>) -> String {
        match names.map(|name| &**name).collect::<Vec<_>>().join(", ").as_str() {
            "" => format!("It has no {what}. Ask an admin to assign some."),
            names => format!("Use one of its {what}: {names}."),
        }
    }
}
