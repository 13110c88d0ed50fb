//! From a request to a job: authorised, rendered, and with all that it is entitled to.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Map, Value};

use super::catalog::Catalog;
use super::queue::Ticket;
use super::record_size::RecordRoom;
use super::resolved::Resolved;
use super::sandboxes::Needs;
use super::sessions::Seat;
use super::{Actor, Service, inputs, stored};
use crate::model::{
    Arguments, Environment, ImportPath, LimitRequest, Limits, MAX_CODE_BYTES, Mode, ModuleName, Name, Problem, Run,
    RunRequest, SecretUse, SessionKey, Size, Snippet, Task,
};
use crate::runner::{Input, Job, Mask, Program, Source};
use crate::updates::Updates;
use crate::{python, text};

const MIN_MEMORY_FOR_MORE_PRELOADS: Size = Size::megabytes(2048);
/// Copying less is quicker than starting a sandbox.
const MIN_MOUNTED: Size = Size::megabytes(256);

pub struct Plan {
    pub run: Run,
    pub job: Job,
    pub catalog: Arc<Catalog>,
    pub environment: Arc<Resolved>,
    pub seat: Option<Seat>,
    /// A snippet's, with their defaults.
    pub parameters: Map<String, Value>,
    /// Kept until the run is recorded.
    pub room: RecordRoom,
    asked: LimitRequest,
    /// Set for a run that hooks and actions are told of, to how many actions led to it.
    pub depth: Option<u8>,
}

impl Plan {
    pub fn needs(&self) -> Needs {
        Needs {
            workspace: self.run.summary.workspace.clone(),
            environment: self.environment.clone(),
            network: self.environment.rule(),
            limits: self.run.limits,
            fittings: Default::default(),
            more_preloads: Vec::new(),
            large_inputs: Vec::new(),
        }
    }

    /// With what suits this one run, and so not a session.
    pub fn needs_afresh(&self) -> Needs {
        let large = self.job.inputs.iter().filter(|input| input.size >= MIN_MOUNTED.0);
        Needs {
            more_preloads: self.preloads_on_use(),
            large_inputs: large.filter_map(Input::as_mount).collect(),
            ..self.needs()
        }
    }

    /// Only those that the code would import anyway, so that it means the same with them as without.
    fn preloads_on_use(&self) -> Vec<ImportPath> {
        let on_use = &self.environment.preload_on_use;
        let code = &self.job.code;
        let is_worth_parsing = on_use.iter().any(|module| code.contains(python::package_of(module)));
        let has_modules = !self.job.modules.is_empty();
        if self.run.limits.memory < MIN_MEMORY_FOR_MORE_PRELOADS || !(is_worth_parsing || has_modules) {
            return Vec::new();
        }
        let mut imports = python::TopLevelImports::default();
        imports.add(code);
        for (name, source) in &self.job.modules {
            if imports.imports(name.import_name()) {
                imports.add(source);
            }
        }
        on_use.iter().filter(|module| imports.allow_preloading(module)).cloned().collect()
    }
}

impl Service {
    pub(super) async fn plan_run(
        self: &Arc<Self>,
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
        let (code, parameters) = code_of(&mut request, snippet)?;
        let terms = match &session {
            Some(key) => self.session_terms(key).await?,
            None => None,
        };
        if let Some(terms) = &terms {
            terms.apply_to(&mut request)?;
        }
        // The environment may have been deleted, or its caps lowered, since the session began.
        let blame_terms = |problem: Problem| match &terms {
            Some(terms) => Problem { hint: format!("{} Until it is closed, {terms}.", problem.hint), ..problem },
            None => problem,
        };
        let name = self.environment_for(actor, &request, snippet, &code, updates).await?;
        let environment = if snippet.is_some() {
            catalog.environment(&name)?
        } else {
            view.environment(&name).map_err(blame_terms)?
        }
        .clone();
        let inputs = self.inputs(actor, std::mem::take(&mut request.inputs)).await?;
        if session.is_none() && inputs.iter().any(|input| matches!(input.source, Source::Held(_))) {
            return Err(Problem::invalid("only a session has inputs to name by `sha256`", "Send their content."));
        }
        let is_function = snippet.is_some_and(|snippet| snippet.mode == Mode::Function);
        let program = if is_function { Program::Function } else { Program::Script };
        let (mut job, asked) = (Job { code, program, inputs, ..Job::default() }, request.limits());
        job.extras.also_masked = actor.instigation.secrets.clone();
        let own = snippet.map(|snippet| (&snippet.modules[..], &snippet.secrets[..])).unwrap_or_default();
        let limits = self.equip(&mut job, &catalog, &environment.definition, own, asked).await.map_err(blame_terms)?;
        let room = RecordRoom::reserve(self.allowance(&catalog), &job.code).await?;

        let [chat, message] = [request.chat, request.message].map(|id| id.unwrap_or_else(Name::generate));
        let mut run = Run::new(actor.workspace.clone(), chat, message, name, limits);
        (run.summary.agent, run.summary.snippet) = (actor.agent.clone(), request.snippet);
        run.summary.user_id = request.user_id;
        let seat = session.map(|key| self.seat(key, &run)).transpose()?;
        if let Some(agent) = view.agent {
            self.count_against_rate(&catalog, agent, &run.summary, actor.instigation.depth).await?;
        }
        Ok((Plan { run, job, room, catalog, environment, seat, parameters, asked, depth: None }, ticket))
    }

    /// A hook's input is held to all that the caller's own was.
    pub(super) async fn replan(
        &self,
        actor: &Actor,
        plan: &mut Plan,
        mut input: Map<String, Value>,
    ) -> Result<(), Problem> {
        let catalog = plan.catalog.clone();
        let view = catalog.view(actor)?;
        if let Some(name) = &plan.run.summary.snippet {
            let mut request = RunRequest { parameters: input, ..RunRequest::default() };
            (plan.job.code, plan.parameters) = code_of(&mut request, Some(view.snippet(name)?))?;
            return Ok(());
        }
        // Listed in the event, for hooks to read.
        input.remove("inputs");
        let hint = "For run_code it has `code` and `environment`.";
        let Rewrite { code, environment } = serde_path_to_error::deserialize(Value::from(input))
            .map_err(|error| Problem::invalid(error.to_string().replace(crate::model::HINT_SEPARATOR, ". "), hint))?;
        if code.is_some() {
            plan.job.code = code_of(&mut RunRequest { code, ..RunRequest::default() }, None)?.0;
        }
        let Some(name) = environment.filter(|name| *name != plan.run.summary.environment) else { return Ok(()) };
        if plan.seat.is_some() {
            return Err(Problem::invalid("a run that keeps state cannot be moved to another environment", hint));
        }
        let environment = view.environment(&name)?;
        plan.run.limits = self.equip(&mut plan.job, &catalog, &environment.definition, (&[], &[]), plan.asked).await?;
        (plan.environment, plan.run.summary.environment) = (environment.clone(), name);
        Ok(())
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

    /// Gives the job the environment's modules and secrets, its own, and no others. Returns its caps.
    pub(super) async fn equip(
        &self,
        job: &mut Job,
        catalog: &Catalog,
        environment: &Environment,
        (own_modules, own_secrets): (&[ModuleName], &[SecretUse]),
        asked: LimitRequest,
    ) -> Result<Limits, Problem> {
        let (usual, most) = self.limits_of(environment);
        asked.check_within(most)?;
        let limits = usual.with(asked);
        inputs::check_total(&job.inputs, limits.storage)?;
        let names: BTreeSet<_> = environment.modules.iter().chain(own_modules).collect();
        let modules = names.into_iter().map(|name| Ok((name.clone(), catalog.module_code(name)?.to_owned())));
        job.modules = modules.collect::<Result<_, Problem>>()?;
        job.secrets.clear();
        // Its own come last, so where both list a secret, its form wins.
        for used in [&environment.secrets[..], own_secrets].concat() {
            job.secrets.push(self.secret_for_run(&catalog.workspace, &used).await?);
        }
        (job.mask, job.has_network) =
            (Mask::new(&[&job.secrets[..], &job.extras.also_masked].concat()), !environment.network.is_none());
        self.backend().await?.fit(limits)
    }
}

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Rewrite {
    code: Option<String>,
    environment: Option<Name>,
}

/// With a snippet's parameters.
fn code_of(request: &mut RunRequest, snippet: Option<&Snippet>) -> Result<(String, Map<String, Value>), Problem> {
    let arguments = Arguments {
        parameters: std::mem::take(&mut request.parameters),
        parameter_texts: std::mem::take(&mut request.parameter_texts),
    };
    match (request.code.take(), snippet) {
        (Some(code), None) if code.len() > MAX_CODE_BYTES => Err(text::too_long("the code")),
        (Some(code), None) if arguments.parameters.is_empty() && arguments.parameter_texts.is_empty() => {
            Ok((python::without_fence(code), Map::new()))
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
