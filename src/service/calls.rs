//! One call of a hook or an action: in a sandbox with its home, or to its address.

use std::sync::Arc;
use std::time::Instant;

use secrecy::ExposeSecret;
use sha2::{Digest, Sha256};
use tokio_util::sync::CancellationToken;

use super::Service;
use super::catalog::Catalog;
use super::queue::Slot;
use super::sandboxes::Needs;
use super::tools::ActionTools;
use crate::hooks::{self, Answer, Endpoint, HOME_ARCHIVE, Listener};
use crate::model::{Call, CallStatus, Event, Kind, LimitRequest, Limits, Name, Problem, Run, Status};
use crate::runner::{self, Caller, Input, Job, Source};
use crate::sandbox::protocol::Home;
use crate::sandbox::{Fittings, Sandbox};
use crate::store::StoredHome;
use crate::updates::Updates;

#[derive(Clone, Copy, PartialEq)]
pub enum Occasion {
    Real,
    /// The home stays as it is.
    Trial,
}

/// A call that has all that it waited for, and has done nothing yet.
pub enum Ready<'a> {
    Address(&'a Endpoint, secrecy::SecretString),
    Code(Box<Leased>),
}

pub struct Leased {
    job: Job,
    needs: Needs,
    sandbox: Sandbox,
    slot: Slot,
    /// As stored, and as it will be once it has had the job's seeds.
    home: Option<(StoredHome, StoredHome)>,
}

impl Service {
    /// For a call that is waited for. Whatever goes wrong is its outcome.
    pub(super) async fn consult(
        self: &Arc<Self>,
        catalog: &Catalog,
        listener: &Listener,
        event: &Event,
        occasion: Occasion,
        updates: &Updates,
    ) -> (Call, Option<Answer>) {
        let mut call = Call::queued(event);
        let turn = self.await_turn(&listener.id, listener.handler.keeps_home() && occasion == Occasion::Real).await;
        // A hook is short, and one that audits must see a run that is cancelled or a service that stops.
        let cancel =
            if listener.handler.is_consulted() { CancellationToken::new() } else { self.stopping.child_token() };
        let ready = async {
            turn.as_ref().map_err(Problem::clone)?;
            self.make_ready_to_call(catalog, listener, event, occasion, updates).await
        };
        match ready.await {
            Ok(ready) => self.perform(ready, listener, event, &mut call, cancel).await,
            Err(problem) => fail(&mut call, problem),
        }
        let answer = hooks::judge(listener, &mut call);
        (call, answer)
    }

    pub(super) async fn make_ready_to_call<'a>(
        self: &Arc<Self>,
        catalog: &Catalog,
        listener: &'a Listener,
        event: &Event,
        occasion: Occasion,
        updates: &Updates,
    ) -> Result<Ready<'a>, Problem> {
        let (handler, environment) = (&listener.handler, catalog.environment_of(listener)?);
        let network = listener.rule.clone().unwrap_or_else(|| environment.rule());
        if handler.url.is_some() {
            let endpoint = listener.endpoint.get_or_try_init(|| Endpoint::new(handler, network)).await?;
            return Ok(Ready::Address(endpoint, self.key_or_new_one(listener).await?));
        }
        let queue = if handler.is_consulted() { &self.hook_queue } else { &self.action_queue };
        let (ticket, mut job) = (queue.join(&catalog.workspace)?, hooks::job(listener, event)?);
        let limits = self
            .equip(&mut job, catalog, &environment.definition, (&[], &handler.secrets), LimitRequest::default())
            .await?;
        let stored = if handler.keeps_home() { self.store.home(&listener.id).await? } else { StoredHome::default() };
        let is_kept = handler.keeps_home() && occasion == Occasion::Real;
        let seeded = self.give_home(&mut job, listener, &stored, is_kept)?;
        let needs = Needs {
            workspace: catalog.workspace.clone(),
            environment: environment.clone(),
            network,
            more_preloads: Vec::new(),
            large_inputs: Vec::new(),
            limits: Limits { timeout: handler.time_cap(), ..limits },
            fittings: Fittings {
                home: Some(handler.home.cap()),
                has_desk: listener.id.kind == Kind::Action,
                starts_node: hooks::suits_waiting_node(&job),
            },
        };
        let (sandbox, slot) = self.lease(&needs, ticket, updates).await?;
        Ok(Ready::Code(Box::new(Leased { job, needs, sandbox, slot, home: is_kept.then_some((stored, seeded)) })))
    }

    /// A seed is given once for each text that it has had, so that the hook's own changes to it last.
    fn give_home(
        &self,
        job: &mut Job,
        listener: &Listener,
        stored: &StoredHome,
        is_kept: bool,
    ) -> Result<StoredHome, Problem> {
        let (wanted, mut seeded) = (&listener.handler.home, stored.clone());
        seeded.seeds =
            wanted.files.iter().map(|(path, text)| (path.clone(), hex::encode(Sha256::digest(text)))).collect();
        let files = wanted.files.iter().filter(|(path, _)| stored.seeds.get(*path) != seeded.seeds.get(*path));
        let files = files.map(|(path, text)| (path.clone(), text.clone())).collect();
        job.extras.home = Some(Home {
            is_kept,
            files,
            folders: [wanted.folders.clone(), hooks::folders_written_to(&listener.handler)].concat(),
        });
        let archive = self.store.home_archive(&listener.id, stored);
        if archive.size > 0 {
            let (name, size, sha256) = (HOME_ARCHIVE.parse()?, archive.size, Default::default());
            job.inputs.push(Input { name, size, sha256, source: Source::Stored(archive) });
        }
        Ok(seeded)
    }

    pub(super) async fn perform(
        self: &Arc<Self>,
        ready: Ready<'_>,
        listener: &Listener,
        event: &Event,
        call: &mut Call,
        cancel: CancellationToken,
    ) {
        let performed = match ready {
            Ready::Code(leased) => self.run_code_of(*leased, listener, event, call, cancel).await,
            Ready::Address(endpoint, key) => post(endpoint, key.expose_secret(), listener, event, call).await,
        };
        performed.unwrap_or_else(|problem| fail(call, problem));
    }

    async fn run_code_of(
        self: &Arc<Self>,
        Leased { mut job, needs, sandbox, slot, home }: Leased,
        Listener { id, handler, .. }: &Listener,
        event: &Event,
        call: &mut Call,
        cancel: CancellationToken,
    ) -> Result<(), Problem> {
        let tools = (id.kind == Kind::Action).then(|| ActionTools::new(self, id, handler, event, &job, &cancel));
        let _ends_its_runs = cancel.clone().drop_guard();
        job.extras.tools = tools.clone().map(|tools| tools as _);
        let (folder, environment) = (id.kind.to_string().parse()?, needs.environment.definition.name.clone());
        let mut run = Run::new(id.workspace.clone(), folder, id.name.clone(), environment, needs.limits);
        let pack = match &home {
            Some((stored, _)) => self.store.write_home(id, stored).await?,
            None => self.store.write_pack(&Name::generate()),
        };
        if home.is_none() {
            // An honest guest sends nothing back, and nothing would name what another sent.
            run.limits.storage.0 = 0;
        }
        let afterwards = runner::execute(sandbox, &job, &mut run, pack, &mut Caller::silent(cancel), &slot).await?;
        self.give_back(afterwards, &needs.environment);
        if let Some((stored, mut seeded)) =
            home.filter(|_| matches!(run.summary.status, Status::Succeeded | Status::Failed))
        {
            run.outputs.first().inspect(|archive| seeded.move_to_next_pack(archive.size));
            if seeded != stored {
                self.store.keep_home(id, &seeded).await?;
            }
        }
        call.notes = tools.map(|tools| tools.take_notes(&job.mask)).unwrap_or_default();
        take_outcome(call, run);
        Ok(())
    }
}

async fn post(
    endpoint: &Endpoint,
    key: &str,
    listener: &Listener,
    event: &Event,
    call: &mut Call,
) -> Result<(), Problem> {
    let hook = &listener.handler;
    let began = Instant::now();
    let posted = tokio::time::timeout(hook.time_cap().0, endpoint.post(listener.line_of(event), key, call)).await;
    call.duration_ms = began.elapsed().as_millis() as u64;
    posted.unwrap_or_else(|_| {
        call.end(CallStatus::TimedOut, format!("it timed out after {}", hook.time_cap()));
        Ok(())
    })
}

pub fn fail(call: &mut Call, problem: Problem) {
    call.end(CallStatus::Failed, format!("{}. {}", problem.message, problem.hint).trim_end());
}

fn take_outcome(call: &mut Call, run: Run) {
    let explained = [&run.reason, &run.hint].into_iter().flatten().cloned().collect::<Vec<_>>().join(" ");
    match run.summary.status {
        Status::Succeeded if run.truncated && run.stdout.len() > hooks::MAX_ANSWER_BYTES => {
            call.end(CallStatus::Failed, "its answer is too long");
        }
        Status::Succeeded => call.status = CallStatus::Succeeded,
        Status::Failed => {
            let code = run.summary.exit_code.unwrap_or(1);
            let mut lines = run.stderr.lines().rev().filter(|line| !line.trim().is_empty());
            let names_error = |line: &&str| {
                line.split_once(": ").is_some_and(|(kind, _)| kind.ends_with("Error") && !kind.contains(' '))
            };
            let last_words = lines.clone().find(names_error).or_else(|| lines.next()).map(|line| format!(": {line}"));
            call.end(CallStatus::Failed, format!("it exited with {code}{}", last_words.unwrap_or_default()));
        }
        Status::TimedOut => call.end(CallStatus::TimedOut, format!("it timed out after {}", run.limits.timeout)),
        Status::Cancelled => call.end(CallStatus::Lost, "The service stopped before the call had ended."),
        Status::Lost => call.end(CallStatus::Lost, explained),
        _ => call.end(CallStatus::Failed, explained),
    }
    (call.duration_ms, call.exit_code) = (run.summary.duration_ms, run.summary.exit_code);
    (call.stdout, call.stderr) = (run.stdout, run.stderr);
    // A Python guard may end with its denial as an expression, and forget to print it.
    let last_expression = run.value.to_string();
    if run.value.is_object() && Answer::read(&last_expression, call.event).is_ok_and(|answer| answer.stops()) {
        call.stdout += &format!("\n{last_expression}");
    }
}
