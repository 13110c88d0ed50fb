//! Runs one job in one sandbox, from sending its code and inputs to the verdict on how it ended.

mod caller;
mod capture;
mod compressed;
mod exchange;
mod file_filter;
mod hint;
mod imports;
mod input;
mod interruption;
mod job;
pub mod live;
mod mask;
mod message;
mod outcome;
mod outputs;
pub mod saves;
mod shown;
mod tools;
mod verdict;

pub use caller::{Activity, ByteStream, Caller};
pub use capture::{Capture, KEPT_BYTES};
use exchange::Exchange;
pub use file_filter::{Content, FileFilter};
pub use imports::{Hints, plan_imports};
pub use input::{Input, SessionHistory, Source};
use interruption::Interruption;
pub use job::{Extras, Job, Placement, Program, mentions_pip_install};
pub use mask::{MIN_SECRET_BYTES, Mask, Secret};
pub use outcome::Outcome;
pub use tools::{Request, Tools, action_endpoint};
use verdict::Facts;

use crate::guest::link::LinkError;
use crate::guest::protocol::{Breach, HomePatch};
use crate::guest::{EndCause, Sandbox};
use crate::model::Status;
use crate::store::{PackWriter, StoreError};

pub struct Executed {
    pub outcome: Outcome,
    pub home_patch: Option<HomePatch>,
    /// Whether the job was stopped before all of its inputs were in.
    pub lacks_inputs: bool,
    /// An error if the outputs could not be stored. The outcome then has what was printed, but no verdict.
    pub afterwards: Result<Afterwards, StoreError>,
}

/// What has become of a sandbox after a job.
pub enum Afterwards {
    /// Its processes are paused, for the session's next job.
    Kept(Box<Sandbox>),
    /// Its processes are gone, and the guest is wiping it.
    Reusable(Box<Sandbox>),
    Destroyed,
}

/// Returns once the job's outputs are safely in `pack`.
pub async fn execute(
    mut sandbox: Sandbox,
    job: &Job,
    placement: &Placement,
    mut pack: PackWriter,
    caller: &mut Caller,
    slot: &dyn Activity,
) -> Executed {
    sandbox.link.tunnels.endpoint = job.extras.endpoint.clone();
    let mut exchange = Exchange::new(&mut sandbox.link, job, placement, &mut pack, caller, slot);
    let interruption = exchange.converse().await.err();
    let (mut outcome, mut facts) = exchange.finish();
    facts.connect_error = sandbox.link.tunnels.take_connect_error();
    if let Some(alarm) = sandbox.memory_alarm()
        && alarm(facts.ended.was_killed()).await
    {
        facts.ended.breach = Some(Breach::Memory);
    }
    let is_kept = job.history.is_some() && facts.ended.is_kept;
    let lacks_inputs = facts.ended.lacks_inputs;
    let mut is_intact = false;
    let mut home_patch = None;
    if let Some(done) = &mut facts.done {
        sandbox.note_done(done, is_kept);
        home_patch = done.home_patch.take();
        is_intact = facts.ended.breach.is_none() && !done.is_slow_to_wipe;
    }
    match interruption {
        None => {}
        Some(Interruption::Store(error)) => {
            return Executed { outcome, home_patch, lacks_inputs, afterwards: Err(error) };
        }
        Some(Interruption::CallerGone) => facts.stopped_as = Some(Status::Cancelled),
        Some(Interruption::SlowInputs) => facts.had_slow_inputs = true,
        Some(Interruption::Link(error)) => note_broken_link(&mut sandbox, &error, &job.mask, &mut facts).await,
    }
    verdict::decide(&mut outcome, job, placement, facts, &sandbox.scratch);

    // Code that was stopped is killed and wiped like that which a finished run leaves behind.
    let was_stopped = matches!(outcome.status, Status::TimedOut | Status::Cancelled);
    let afterwards = match (is_intact, outcome.ran_to_its_end()) {
        (true, _) if is_kept => Afterwards::Kept(sandbox.into()),
        (true, has_ended_itself) if has_ended_itself || was_stopped => Afterwards::Reusable(sandbox.into()),
        _ => Afterwards::Destroyed,
    };
    let stored = pack.finish(outcome.outputs.iter().map(|output| output.size).sum()).await;
    Executed { outcome, home_patch, lacks_inputs, afterwards: stored.map(|()| afterwards) }
}

/// When a limit kills the whole sandbox, the service sees only a closed stream, so it asks the backend for the cause.
async fn note_broken_link(sandbox: &mut Sandbox, error: &LinkError, mask: &Mask, facts: &mut Facts) {
    let mut explanation = sandbox.explain(error);
    if matches!(error, LinkError::Closed | LinkError::Broken(_)) {
        match sandbox.end_cause().await {
            EndCause::OutOfMemory => facts.ended.breach = Some(Breach::Memory),
            EndCause::OutOfStorage => facts.ended.breach = Some(Breach::Storage),
            EndCause::Other(cause) => explanation = cause.unwrap_or(explanation),
        }
    }
    facts.broken_link = Some(mask.text(&explanation).into_owned());
}
