//! From a request to a job: authorised, rendered, and with all that it is entitled to.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use super::catalog::Catalog;
use super::queue::Ticket;
use super::resolved::Resolved;
use super::sessions::Seat;
use super::{Actor, Service, inputs, stored};
use crate::model::{
    Arguments, Environment, MAX_CODE_BYTES, Mode, ModuleName, Name, Problem, Run, RunRequest, SessionKey, Snippet, Task,
};
use crate::runner::{Job, Mask, Program, Secret, Source};
use crate::updates::Updates;
use crate::{python, text};

pub struct Plan {
    pub run: Run,
    pub job: Job,
    pub environment: Arc<Resolved>,
    pub seat: Option<Seat>,
}

impl Service {
    pub(super) async fn plan_run(
        &self,
        actor: &Actor,
        mut request: RunRequest,
        updates: &Updates,
    ) -> Result<(Plan, Ticket), Problem> {
        let catalog = self.catalog(&actor.workspace).await?;
        let view = catalog.view(actor)?;
        let snippet = match &request.snippet {
            Some(name) => Some(view.snippet(name)?),
            None => view.check_may_run_code().map(|()| None)?,
        };
        let session = session_of(actor, &request)?;
        let ticket = self.queue.join(&actor.workspace)?;
        let code = code_of(&mut request, snippet)?;
        if let Some(key) = &session {
            self.sessions.fill_in_terms(key, &mut request);
        }
        let name = self.environment_for(actor, &request, snippet, &code, updates).await?;
        let environment =
            if snippet.is_some() { catalog.environment(&name)? } else { view.environment(&name)? }.clone();

        let (usual, most) = self.limits_of(&environment.definition);
        request.limits().check_within(most)?;
        let mut limits = usual.with(request.limits());
        let inputs = self.inputs(actor, std::mem::take(&mut request.inputs)).await?;
        inputs::check_total(&inputs, limits.storage)?;
        if session.is_none() && inputs.iter().any(|input| matches!(input.source, Source::Held(_))) {
            return Err(Problem::invalid("only a session has inputs to name by `sha256`", "Send their content."));
        }
        let (modules, secrets) = self.belongings(&catalog, &environment.definition, snippet).await?;
        let job = Job {
            code,
            program: if snippet.is_some_and(|snippet| snippet.mode == Mode::Function) {
                Program::Function
            } else {
                Program::Script
            },
            inputs,
            modules,
            mask: Mask::new(&secrets),
            secrets,
            has_network: !environment.definition.network.is_none(),
            earlier: None,
        };
        let engine = &self.connected().await?.engine;
        engine.check_caps()?;
        limits.cpus = limits.cpus.min(engine.cpus());

        let [chat, message] = [request.chat, request.message].map(|id| id.unwrap_or_else(Name::generate));
        let mut run = Run::new(actor.workspace.clone(), chat, message, name, limits);
        (run.summary.agent, run.summary.snippet) = (actor.agent.clone(), request.snippet);
        let seat = session.map(|key| self.seat(key, &run)).transpose()?;
        view.agent.map(|agent| self.rates.count_run(&actor.workspace, agent, Instant::now())).transpose()?;
        Ok((Plan { run, job, environment, seat }, ticket))
    }

    async fn environment_for(
        &self,
        actor: &Actor,
        request: &RunRequest,
        snippet: Option<&Snippet>,
        code: &str,
        updates: &Updates,
    ) -> Result<Name, Problem> {
        match (snippet, &request.environment, &request.task) {
            (Some(snippet), named, None) if named.as_ref().is_none_or(|named| *named == snippet.environment) => {
                Ok(snippet.environment.clone())
            }
            (Some(snippet), ..) => Err(Problem::invalid(
                format!("`{}` runs only in `{}`", snippet.name, snippet.environment),
                "Leave out the environment and the task.",
            )),
            (None, named, None) => Ok(named.clone().unwrap_or_default()),
            (None, Some(_), Some(_)) => Err(Problem::invalid("both an environment and a task are given", "Keep one.")),
            (None, None, Some(task)) => {
                let files = request.inputs.iter().map(|input| input.name.to_string()).collect();
                let task = Task { task: task.clone(), code: Some(code.to_owned()), files };
                let selection = self.select(actor, task, updates).await?;
                updates.step(format!("Chose `{}`. {}", selection.environment, selection.reason));
                Ok(selection.environment)
            }
        }
    }

    /// The modules and secrets that the environment and the snippet list, and no others.
    async fn belongings(
        &self,
        catalog: &Catalog,
        environment: &Environment,
        snippet: Option<&Snippet>,
    ) -> Result<(Vec<(ModuleName, String)>, Vec<Secret>), Problem> {
        let names: BTreeSet<_> =
            environment.modules.iter().chain(snippet.iter().flat_map(|snippet| &snippet.modules)).collect();
        let modules = names.into_iter().map(|name| Ok((name.clone(), catalog.module_code(name)?.to_owned())));
        let modules = modules.collect::<Result<_, Problem>>()?;
        let mut secrets = Vec::new();
        // The snippet's come last, so where both list a secret, its form wins.
        for used in [&environment.secrets[..], snippet.map_or(&[], |snippet| &snippet.secrets)].concat() {
            secrets.push(self.secret_for_run(&catalog.workspace, &used).await?);
        }
        Ok((modules, secrets))
    }
}

fn code_of(request: &mut RunRequest, snippet: Option<&Snippet>) -> Result<String, Problem> {
    let arguments = Arguments {
        parameters: std::mem::take(&mut request.parameters),
        parameter_texts: std::mem::take(&mut request.parameter_texts),
    };
    match (request.code.take(), snippet) {
        (Some(code), None) if code.len() > MAX_CODE_BYTES => Err(text::too_long("the code")),
        (Some(code), None) if arguments.parameters.is_empty() && arguments.parameter_texts.is_empty() => {
            Ok(python::without_fence(code))
        }
        (Some(_), None) => Err(Problem::invalid("only a snippet takes parameters", "Name one, or leave them out.")),
        (None, Some(snippet)) if snippet.mode != Mode::Guide => stored::render(snippet, arguments),
        (None, Some(Snippet { name, environment, .. })) => Err(Problem::invalid(
            format!("`{name}` is a guide, which is read and never run"),
            format!("Adapt what `hotbed snippet show {name}` shows, and run that in `{environment}`."),
        )),
        _ => Err(Problem::invalid("a run takes either code or a snippet", "Give exactly one.")),
    }
}

fn session_of(actor: &Actor, request: &RunRequest) -> Result<Option<SessionKey>, Problem> {
    match (request.keep_state, &request.chat, &request.snippet) {
        (false, ..) => Ok(None),
        // The session's other code could change what the snippet does, and read its secrets.
        (true, _, Some(_)) => Err(Problem::invalid(
            "a snippet always runs afresh, so it cannot keep state",
            "Run it without that, and give its outputs to a later run as inputs.",
        )),
        (true, None, _) => {
            Err(Problem::invalid("state is kept within a chat, and none is named", "Give the same chat to each run."))
        }
        (true, Some(chat), _) => Ok(Some(actor.session_in(chat.clone()))),
    }
}
