//! One call of a hook or an action: its code in a sandbox, or a request to its `url`.
//!
//! A call has two steps. `prepare` does all the waiting, and can be dropped with no effect. `perform` runs the code.

use std::sync::Arc;

use secrecy::{ExposeSecret, SecretString};
use sha2::{Digest, Sha256};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::action_tools::{ActionTools, RunStarterSlot};
use super::keys::HandlerKeys;
use crate::context::Context;
use crate::definitions::{Catalog, Definitions, OwnResources, give_resources};
use crate::guest::protocol::{HomePatch, HomeSetup};
use crate::guest::{HOME_ARCHIVE, HookOptions, Sandbox};
use crate::hooks::{self, Answer, Endpoint, LoadedHandler};
use crate::model::{
    Call, CallStatus, Code, Duration, Event, Folders, Kind, Limits, Name, Problem, Size, Status, decode_base64,
};
use crate::runner::{self, Afterwards, Caller, Executed, Input, Job, Outcome, Placement, Source};
use crate::sandboxes::{Needs, Queue, Sandboxes, Slot};
use crate::store::StoredHome;
use crate::updates::Updates;

/// An archive is patched in memory. A guest sends a larger one whole.
const MAX_PATCHED: Size = Size::megabytes(33);

pub struct HandlerCalls {
    pub(super) context: Arc<Context>,
    pub(super) definitions: Arc<Definitions>,
    pub(super) sandboxes: Arc<Sandboxes>,
    pub(super) keys: Arc<HandlerKeys>,
    pub(super) runs: RunStarterSlot,
    pub(super) hook_queue: Arc<Queue>,
    /// For actions and async hooks.
    pub(super) action_queue: Arc<Queue>,
}

/// One handler, to be called on one event.
#[derive(Clone, Copy)]
pub struct Invocation<'a> {
    pub catalog: &'a Catalog,
    pub handler: &'a LoadedHandler,
    pub event: &'a Event,
    /// Set for `hook test` and `action test`, which leave the home as it is.
    pub is_trial: bool,
}

impl Invocation<'_> {
    pub fn changes_home(&self) -> bool {
        self.handler.definition.keeps_home() && !self.is_trial
    }
}

/// A call that has all that it needs, and has done nothing yet.
pub enum Prepared<'a> {
    Url(&'a Endpoint, SecretString),
    Code(Box<PreparedCode>),
}

pub struct PreparedCode {
    job: Job,
    needs: Needs,
    sandbox: Sandbox,
    slot: Slot,
    /// None if the call does not change the home.
    home: Option<HomeChange>,
}

struct HomeChange {
    before: StoredHome,
    /// With the seed files that this call adds.
    after: StoredHome,
}

impl HandlerCalls {
    /// The caller holds the handler's turn.
    pub async fn prepare<'a>(&self, invocation: Invocation<'a>, updates: &Updates) -> Result<Prepared<'a>, Problem> {
        let Invocation { catalog, handler, event, .. } = invocation;
        let definition = &handler.definition;
        let environment = catalog.environment_of(handler)?;
        let network = handler.rule.clone().unwrap_or_else(|| environment.rule());
        if definition.url.is_some() {
            let endpoint = handler.endpoint.get_or_try_init(|| Endpoint::new(definition, network)).await?;
            return Ok(Prepared::Url(endpoint, self.keys.get_or_create(handler).await?));
        }

        let queue = if definition.is_blocking() { &self.hook_queue } else { &self.action_queue };
        let ticket = queue.join(&catalog.workspace)?;
        let mut job = hooks::job(handler, event)?;
        let own = OwnResources { secrets: &definition.secrets, ..OwnResources::default() };
        give_resources(&mut job, catalog, &self.definitions.secrets, &environment.definition, own).await?;
        let limits = self.sandboxes.backend().await?.fit(environment.limits(self.context.config.ceiling()).usual)?;
        let home = self.give_home(&mut job, invocation).await?;
        let hook_options = HookOptions {
            home: Some(definition.home.cap()),
            has_action_endpoint: handler.id.kind == Kind::Action,
            starts_node: hooks::suits_waiting_node(&job),
        };
        let limits = Limits { timeout: definition.time_cap(), ..limits };
        let home_version = job.extras.home.as_ref().map(|home| home.version.clone());
        let mut needs =
            Needs { network, hook_options, home_version, ..Needs::new(&catalog.workspace, environment, limits) };
        needs.plan_imports(&mut job);
        let (sandbox, slot) = self.sandboxes.acquire(&needs, &ticket, updates).await?;
        if needs.home_version.as_ref().is_some_and(|version| sandbox.has_home(version)) {
            job.inputs.clear();
        }
        Ok(Prepared::Code(Box::new(PreparedCode { job, needs, sandbox, slot, home })))
    }

    /// Writes the outcome into `call`, whatever has gone wrong. Returns a blocking hook's answer, if it gave one.
    pub async fn perform(
        &self,
        invocation: Invocation<'_>,
        prepared: Result<Prepared<'_>, Problem>,
        call: &mut Call,
    ) -> Option<Answer> {
        let performed = match prepared {
            Ok(Prepared::Code(code)) => self.run_code(invocation, *code, call).await,
            Ok(Prepared::Url(endpoint, key)) => post(invocation, endpoint, key.expose_secret(), call).await,
            Err(problem) => Err(problem),
        };
        if let Err(problem) = performed {
            call.end(CallStatus::Failed, format!("{}. {}", problem.message, problem.hint).trim_end());
        }
        hooks::judge(invocation.handler, call)
    }

    /// A seed file is written only when its text in the definition is new, so that the handler's own changes last.
    async fn give_home(&self, job: &mut Job, invocation: Invocation<'_>) -> Result<Option<HomeChange>, Problem> {
        let LoadedHandler { id, definition, .. } = invocation.handler;
        let store = &self.context.store;
        let before = if definition.keeps_home() { store.home(id).await? } else { StoredHome::default() };
        let seeds = &definition.home.files;
        let mut after = before.clone();
        after.seeds = seeds.iter().map(|(path, text)| (path.clone(), hex::encode(Sha256::digest(text)))).collect();
        let new_seeds = seeds.iter().filter(|(path, _)| before.seeds.get(*path) != after.seeds.get(*path));
        job.extras.home = Some(HomeSetup {
            is_kept: invocation.changes_home(),
            version: before.version.clone().unwrap_or_else(|| Name::generate().to_string()),
            next_version: Name::generate().to_string(),
            files: new_seeds.map(|(path, text)| (path.clone(), text.clone())).collect(),
            folders: [definition.home.folders.clone(), hooks::folders_written_to(definition)].concat(),
        });
        let archive = store.home_archive(id, &before);
        if archive.size > 0 {
            let name = HOME_ARCHIVE.parse()?;
            job.inputs.push(Input {
                name,
                size: archive.size,
                sha256: Default::default(),
                source: Source::Stored(archive),
            });
        }
        Ok(invocation.changes_home().then_some(HomeChange { before, after }))
    }

    async fn run_code(&self, invocation: Invocation<'_>, code: PreparedCode, call: &mut Call) -> Result<(), Problem> {
        let Invocation { handler, event, .. } = invocation;
        let PreparedCode { mut job, needs, sandbox, slot, home } = code;
        let Context { store, stopping, .. } = &*self.context;
        let id = &handler.id;

        // A blocking hook is never cancelled. It is short, and one that audits must see the runs that a stop cancels.
        let cancel = if handler.definition.is_blocking() { CancellationToken::new() } else { stopping.child_token() };
        let _cancels_the_actions_runs = cancel.clone().drop_guard();
        let tools = (id.kind == Kind::Action)
            .then(|| ActionTools::new(&self.runs, &self.definitions.catalogs, handler, event, &job, &cancel));
        job.extras.endpoint = tools.clone().map(|tools| runner::action_endpoint(tools));

        let (pack, storage) = match &home {
            Some(home) => (store.write_home(id, &home.before), needs.limits.storage),
            // The home is the only file that a call sends back. Without one, any file is refused.
            None => (store.write_pack(&Name::generate()), Size(0)),
        };
        let placement = Placement {
            environment: needs.environment.definition.name.clone(),
            folders: Folders::new(&id.workspace, &id.kind.to_string(), &id.name),
            limits: Limits { storage, ..needs.limits },
        };
        let Executed { outcome, home_patch, afterwards, .. } =
            runner::execute(sandbox, &job, &placement, pack, &mut Caller::silent(cancel), &slot).await;
        if let Afterwards::Reusable(sandbox) = afterwards? {
            self.sandboxes.release(*sandbox);
        }

        if let Some(HomeChange { before, mut after }) = home.filter(|_| outcome.ran_to_its_end()) {
            let mut size = outcome.outputs.first().map(|archive| archive.size);
            if let Some(patch) = home_patch {
                size = Some(patch.size);
                store.patch_home(id, &before, patch.size, decode_pieces(patch, storage)?).await?;
            }
            if let Some((size, setup)) = size.zip(job.extras.home.take()) {
                after.move_to_next_pack(size, setup.next_version);
            }
            if after != before {
                store.keep_home(id, &after).await?;
            }
        }
        call.notes = tools.map(|tools| tools.take_notes(&job.mask)).unwrap_or_default();
        write_outcome(call, outcome, needs.limits.timeout);
        Ok(())
    }
}

fn decode_pieces(patch: HomePatch, most: Size) -> Result<Vec<(usize, Vec<u8>)>, Problem> {
    let broken = || Problem::new(Code::SandboxFailed, "the sandbox sent a broken change to the home", "Try again.");
    if patch.size > most.min(MAX_PATCHED).0 {
        return Err(broken());
    }
    let decode = |(offset, digits): (usize, String)| {
        let bytes = decode_base64(digits, "a change to the home")?;
        let fits = offset.saturating_add(bytes.len()) as u64 <= patch.size;
        if fits { Ok((offset, bytes)) } else { Err(broken()) }
    };
    patch.pieces.into_iter().map(decode).collect()
}

async fn post(invocation: Invocation<'_>, endpoint: &Endpoint, key: &str, call: &mut Call) -> Result<(), Problem> {
    let Invocation { handler, event, .. } = invocation;
    let time_cap = handler.definition.time_cap();
    let began = Instant::now();
    let posted = tokio::time::timeout(time_cap.0, endpoint.post(handler.json_line_of(event), key, call)).await;
    call.duration_ms = began.elapsed().as_millis() as u64;
    posted.unwrap_or_else(|_| {
        call.end(CallStatus::TimedOut, format!("it timed out after {time_cap}"));
        Ok(())
    })
}

fn write_outcome(call: &mut Call, outcome: Outcome, time_cap: Duration) {
    let explanation = [&outcome.reason, &outcome.hint].into_iter().flatten().cloned().collect::<Vec<_>>().join(" ");
    match outcome.status {
        Status::Succeeded if outcome.truncated && outcome.stdout.len() > hooks::MAX_ANSWER_BYTES => {
            call.end(CallStatus::Failed, "its answer is too long");
        }
        Status::Succeeded => call.status = CallStatus::Succeeded,
        Status::Failed => {
            let error = error_line(&outcome.stderr).map(|line| format!(": {line}")).unwrap_or_default();
            call.end(CallStatus::Failed, format!("it exited with {}{error}", outcome.exit_code.unwrap_or(1)));
        }
        Status::TimedOut => call.end(CallStatus::TimedOut, format!("it timed out after {time_cap}")),
        Status::Cancelled => call.end(CallStatus::Lost, "The service stopped before the call had ended."),
        Status::Lost => call.end(CallStatus::Lost, explanation),
        _ => call.end(CallStatus::Failed, explanation),
    }
    call.duration_ms = outcome.duration_ms;
    call.exit_code = outcome.exit_code;
    call.stdout = outcome.stdout;
    call.stderr = outcome.stderr;
    // A Python guard may end with its denial as an expression, and forget to print it.
    let last_expression = outcome.value.to_string();
    if outcome.value.is_object() && Answer::read(&last_expression, call.event).is_ok_and(|answer| answer.stops()) {
        call.stdout += &format!("\n{last_expression}");
    }
}

/// The last line that looks like `TypeError: ...`, or else the last line.
fn error_line(stderr: &str) -> Option<&str> {
    let mut lines = stderr.lines().rev().filter(|line| !line.trim().is_empty());
    let names_error =
        |line: &&str| line.split_once(": ").is_some_and(|(kind, _)| kind.ends_with("Error") && !kind.contains(' '));
    lines.clone().find(names_error).or_else(|| lines.next())
}
