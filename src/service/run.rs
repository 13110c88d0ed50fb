//! Running code.

use std::collections::BTreeSet;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::catalog::Catalog;
use super::{Service, stored};
use crate::model::{
    Code, Environment, Input, Limits, MAX_CODE_BYTES, MAX_FILES, Mode, ModuleName, Name, PathSet, Problem, Run,
    RunRequest, Size, Snippet, Task,
};
use crate::runner::{self, Caller, Job, Mask, Program, Secret};
use crate::text;
use crate::updates::Updates;

#[derive(Clone)]
pub struct LiveRun {
    pub workspace: Name,
    pub cancel: CancellationToken,
    /// Cancelled once the run's result is stored.
    pub recorded: CancellationToken,
}

/// Lists a run as live until it is dropped.
struct Listing<'a>(&'a Service, Name);

impl Drop for Listing<'_> {
    fn drop(&mut self) {
        if let Some(live) = self.0.live_runs.lock().unwrap().remove(&self.1) {
            live.recorded.cancel();
        }
    }
}

impl Service {
    /// Must be awaited to its end; the caller's token is the way to stop it. A refusal leaves no record.
    pub async fn run(
        self: &Arc<Self>,
        workspace: &Name,
        request: RunRequest,
        caller: Caller<'_>,
    ) -> Result<Run, Problem> {
        self.run_as(workspace, request, None, caller).await
    }

    /// With a command, the request's code is that command's stdin.
    pub(super) async fn run_as(
        self: &Arc<Self>,
        workspace: &Name,
        mut request: RunRequest,
        command: Option<Vec<String>>,
        mut caller: Caller<'_>,
    ) -> Result<Run, Problem> {
        let catalog = self.catalog(workspace).await?;
        let snippet = request.snippet.as_ref().map(|name| catalog.snippet(name)).transpose()?;
        let code = code_of(&mut request, snippet)?;
        let name = self.environment_for(workspace, &request, snippet, &code, &caller.updates).await?;
        let environment = catalog.environment(&name)?;
        let (usual, most) = self.limits_of(&environment.definition);
        request.limits.check_within(most)?;
        let mut limits = usual.with(request.limits);
        check_inputs(&request.inputs, limits)?;
        let is_function = snippet.is_some_and(|snippet| snippet.mode == Mode::Function);
        let program = command.map_or(if is_function { Program::Function } else { Program::Script }, Program::Command);
        let (modules, secrets) = self.belongings(&catalog, &environment.definition, snippet).await?;
        let job = Job { code, program, inputs: request.inputs, modules, mask: Mask::new(&secrets), secrets };

        let engine = &self.connected().await?.engine;
        engine.check_caps()?;
        limits.cpus = limits.cpus.min(engine.cpus());
        let leased = caller.cancel.run_until_cancelled(self.lease(workspace, environment, limits, &caller.updates));
        let never_began =
            || Problem::new(Code::ServiceUnavailable, "the run was stopped before it began", "Try again.");
        let (sandbox, _slot) = leased.await.ok_or_else(never_began)??;

        let [chat, message] = [request.chat, request.message].map(|id| id.unwrap_or_else(Name::generate));
        let mut run = Run::new(workspace.clone(), chat, message, name, limits);
        run.summary.snippet = request.snippet;
        let id = run.summary.id.clone();
        let live =
            LiveRun { workspace: workspace.clone(), cancel: caller.cancel.clone(), recorded: CancellationToken::new() };
        self.live_runs.lock().unwrap().insert(id.clone(), live);
        let _listing = Listing(self, id.clone());
        self.store.insert_run(&run, &job.mask.text(&job.code)).await?;

        match runner::execute(sandbox, &job, &mut run, self.store.write_pack(&id), &mut caller).await {
            Ok(Some(sandbox)) if environment.definition.reuse != Some(false) => self.pool.put_after_run(sandbox),
            Ok(_) => {}
            Err(error) => {
                self.store.remove_pack(&id).await?;
                run.outputs.clear();
                run.mark_lost(format!("The outputs were not stored: {}.", Problem::from(error)));
            }
        }
        self.store.update_run(&run).await?;
        Ok(run)
    }

    async fn environment_for(
        &self,
        workspace: &Name,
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
                let selection = self.select(workspace, task, updates).await?;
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
    let arguments = std::mem::take(&mut request.arguments);
    match (request.code.take(), snippet) {
        (Some(code), None) if code.len() > MAX_CODE_BYTES => Err(text::too_long("the code")),
        (Some(code), None) if arguments.values.is_empty() && arguments.texts.is_empty() => Ok(code),
        (Some(_), None) => Err(Problem::invalid("only a snippet takes parameters", "Name one, or leave them out.")),
        (None, Some(snippet)) if snippet.mode != Mode::Guide => stored::render(snippet, arguments),
        (None, Some(Snippet { name, environment, .. })) => Err(Problem::invalid(
            format!("`{name}` is a guide, which is read and never run"),
            format!("Adapt what `hotbed snippet show {name}` shows, and run that in `{environment}`."),
        )),
        _ => Err(Problem::invalid("a run takes either code or a snippet", "Give exactly one.")),
    }
}

fn check_inputs(inputs: &[Input], limits: Limits) -> Result<(), Problem> {
    if inputs.len() > MAX_FILES {
        let message = format!("a run takes at most {MAX_FILES} input files");
        return Err(Problem::new(Code::LimitExceeded, message, "Put the files into one archive."));
    }
    let total = Size(inputs.iter().filter_map(|input| input.size).fold(0, u64::saturating_add));
    if total > limits.storage {
        let message = format!("the inputs take {total}, which is more than the storage cap of {}", limits.storage);
        return Err(Problem::new(Code::LimitExceeded, message, "Pass less, or ask for more storage."));
    }
    let mut names = PathSet::default();
    inputs.iter().try_for_each(|input| names.insert(&input.name)).map_err(|name| {
        Problem::invalid(
            format!("two inputs are both named {name:?}"),
            "Rename one, or pass the folders that hold them.",
        )
    })
}
