//! Decides which environment a run gets: the one that it names, or one that fits its task or its imports.

use std::sync::Arc;

use sha2::{Digest, Sha256};

use super::sessions::Sessions;
use crate::auth::Actor;
use crate::definitions::{Catalogs, View};
use crate::model::{Name, Problem, RunRequest, Snippet, Task};
use crate::python;
use crate::runner::mentions_pip_install;
use crate::selection::Selector;
use crate::updates::Updates;

pub struct Chooser {
    pub catalogs: Arc<Catalogs>,
    pub selector: Arc<Selector>,
    pub sessions: Arc<Sessions>,
}

pub struct Choice {
    pub environment: Name,
    /// None if there was nothing to decide.
    pub reason: Option<String>,
}

impl Choice {
    fn plain(environment: &Name) -> Self {
        Self { environment: environment.clone(), reason: None }
    }
}

impl Chooser {
    pub async fn choose(
        &self,
        actor: &Actor,
        request: &RunRequest,
        snippet: Option<&Snippet>,
        code: &str,
        updates: &Updates,
    ) -> Result<Choice, Problem> {
        let choice = match (snippet, &request.environment, &request.task) {
            (Some(snippet), named, None) if named.as_ref().is_none_or(|named| *named == snippet.environment) => {
                Choice::plain(&snippet.environment)
            }
            (Some(snippet), ..) => {
                let message = format!("`{}` runs only in `{}`", snippet.name, snippet.environment);
                return Err(Problem::invalid(message, "Leave out the environment and the task."));
            }
            (None, Some(_), Some(_)) => {
                return Err(Problem::invalid("both an environment and a task are given", "Keep one."));
            }
            (None, Some(named), None) => Choice::plain(named),
            (None, None, Some(_)) => self.by_task(actor, request, code, updates).await?,
            (None, None, None) => self.by_imports(actor, request, code, &Name::default(), false).await?,
        };
        if let Some(reason) = &choice.reason {
            updates.step(format!("Chose `{}`. {reason}", choice.environment));
        }
        Ok(choice)
    }

    /// Carries out `session_per_environment`, by moving the request to another chat if it leads away from its session.
    pub async fn choose_session(
        &self,
        actor: &Actor,
        request: &mut RunRequest,
        updates: &Updates,
    ) -> Result<(), Problem> {
        let is_asked = std::mem::take(&mut request.session_per_environment) && request.keep_state;
        let (true, Some(chat), Some(code)) = (is_asked, request.chat.clone(), &request.code) else { return Ok(()) };
        let Some(terms) = self.sessions.terms(&actor.session_in(chat.clone())).await? else { return Ok(()) };
        let current = &terms.info.environment;
        let code = python::without_margin(python::without_fence(code.clone()));

        let mut wanted = request.environment.clone();
        if wanted.is_none() && request.task.is_some() {
            // `default` is what a task gets if nothing fits it, which is no reason to leave.
            wanted =
                Some(self.by_task(actor, request, &code, updates).await?.environment).filter(|name| !name.is_default());
        }
        let wanted = match wanted {
            Some(wanted) => wanted,
            None => self.by_imports(actor, request, &code, current, true).await?.environment,
        };
        if wanted != *current {
            request.chat = Some(chat_for(&chat, &wanted));
            request.environment = Some(wanted);
            request.task = None;
        }
        Ok(())
    }

    async fn by_task(
        &self,
        actor: &Actor,
        request: &RunRequest,
        code: &str,
        updates: &Updates,
    ) -> Result<Choice, Problem> {
        let files = request.inputs.iter().map(|input| input.name.to_string()).collect();
        let task = Task {
            task: request.task.clone().unwrap_or_default(),
            code: request.language.is_python().then(|| code.to_owned()),
            files,
        };
        let selection = self.selector.select(actor, task, updates).await?;
        Ok(Choice { environment: selection.environment, reason: Some(selection.reason) })
    }

    /// Stays in `usual`, unless that is known to lack a module which another environment has.
    async fn by_imports(
        &self,
        actor: &Actor,
        request: &RunRequest,
        code: &str,
        usual: &Name,
        has_earlier_runs: bool,
    ) -> Result<Choice, Problem> {
        let catalog = self.catalogs.get(&actor.workspace).await?;
        let view = View::new(&catalog, actor)?;
        let has_unknown_packages = view.environment(usual).ok().is_none_or(|environment| {
            let may_have_installed = has_earlier_runs || mentions_pip_install(code);
            environment.foreign_image().is_some() || (!environment.definition.install.is_off() && may_have_installed)
        });
        if view.environments().nth(1).is_none()
            || !request.language.is_python()
            || !code.contains("import")
            || has_unknown_packages
        {
            return Ok(Choice::plain(usual));
        }
        let is_input = |module: &str| {
            let top_names = request.inputs.iter().filter_map(|input| input.name.split('/').next());
            top_names.map(|name| name.trim_end_matches(".py")).any(|name| name == python::package_of(module))
        };
        let mut imports = python::required_imports(code);
        imports.retain(|module| !python::is_standard_library(python::package_of(module)) && !is_input(module));
        Ok(match self.selector.provider_of(&catalog, &view, usual, &imports).await? {
            Some((environment, reason)) => Choice { environment, reason: Some(reason) },
            None => Choice::plain(usual),
        })
    }
}

fn chat_for(chat: &Name, environment: &Name) -> Name {
    let name = format!("{chat}.{environment}");
    name.parse().unwrap_or_else(|_too_long| hex::encode(Sha256::digest(&name)).parse().expect("digits are a name"))
}
