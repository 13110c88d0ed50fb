//! Running code.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::Service;
use crate::model::{Code, Input, Limits, MAX_CODE_BYTES, MAX_FILES, Name, PathSet, Problem, Run, RunRequest, Size};
use crate::runner::{self, Caller, Job};
use crate::text;

#[derive(Clone)]
pub struct LiveRun {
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
        request: RunRequest,
        command: Option<Vec<String>>,
        mut caller: Caller<'_>,
    ) -> Result<Run, Problem> {
        let environment = self.resolve(&request.environment.unwrap_or_default())?;
        let (usual, most) = self.limits_of(&environment.definition);
        request.limits.check_within(most)?;
        let mut limits = usual.with(request.limits);
        check_code(&request.code)?;
        check_inputs(&request.inputs, limits)?;
        let job = Job { code: request.code, command, inputs: request.inputs };

        let engine = &self.connected().await?.engine;
        engine.check_caps()?;
        limits.cpus = limits.cpus.min(engine.cpus());
        let leased = caller.cancel.run_until_cancelled(self.lease(workspace, &environment, limits, &caller.updates));
        let never_began =
            || Problem::new(Code::ServiceUnavailable, "the run was stopped before it began", "Try again.");
        let (sandbox, _slot) = leased.await.ok_or_else(never_began)??;

        let [chat, message] = [request.chat, request.message].map(|id| id.unwrap_or_else(Name::generate));
        let mut run = Run::new(workspace.clone(), chat, message, environment.definition.name.clone(), limits);
        let id = run.summary.id.clone();
        let live = LiveRun { cancel: caller.cancel.clone(), recorded: CancellationToken::new() };
        self.live_runs.lock().unwrap().insert(id.clone(), live);
        let _listing = Listing(self, id.clone());
        self.store.insert_run(&run, &job.code).await?;

        match runner::execute(sandbox, &job, &mut run, self.store.write_pack(&id), &mut caller).await {
            Ok(Some(sandbox)) => self.pool.put_after_run(sandbox),
            Ok(None) => {}
            Err(error) => {
                self.store.remove_pack(&id).await?;
                run.outputs.clear();
                run.mark_lost(format!("The outputs were not stored: {}.", Problem::from(error)));
            }
        }
        self.store.update_run(&run).await?;
        Ok(run)
    }
}

fn check_code(code: &str) -> Result<(), Problem> {
    if code.len() > MAX_CODE_BYTES { Err(text::too_long("the code")) } else { Ok(()) }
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
