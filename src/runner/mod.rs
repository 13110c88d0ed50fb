//! Runs one job in one sandbox, from sending its code and inputs to the verdict on how it ended.

mod caller;
mod capture;
mod compressed;
mod exchange;
mod file_filter;
mod hint;
mod input;
mod interruption;
mod job;
mod mask;
mod message;
mod outcome;
mod outputs;
mod shown;
mod tools;
mod verdict;

pub use caller::{Activity, ByteStream, Caller};
use exchange::Exchange;
pub use input::{Input, SessionHistory, Source};
use interruption::Interruption;
pub use job::{Extras, Job, Placement, Program, mentions_pip_install};
pub use mask::{MIN_SECRET_BYTES, Mask, Secret};
pub use outcome::Outcome;
pub use tools::{Request, Tools, action_endpoint};
use verdict::Facts;

use crate::guest::link::LinkError;
use crate::guest::protocol::Breach;
use crate::guest::{EndCause, Sandbox, Spec};
use crate::model::Status;
use crate::store::{PackWriter, StoreError};

pub struct Executed {
    pub outcome: Outcome,
    /// An error if the outputs could not be stored. The outcome then has what was printed, but no verdict.
    pub afterwards: Result<Afterwards, StoreError>,
}

/// What has become of a sandbox after a job.
pub enum Afterwards {
    Reusable(Box<Sandbox>),
    /// Destroyed because it would be slow to wipe. Its job ran to the end, so a replacement is likely to be needed.
    WornOut(Box<Spec>),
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
    let is_intact = interruption.is_none() && (job.history.is_none() || facts.ended.is_kept);
    let is_slow_to_wipe = facts.done.as_ref().is_some_and(|done| done.is_slow_to_wipe);
    match interruption {
        None => {}
        Some(Interruption::Store(error)) => return Executed { outcome, afterwards: Err(error) },
        Some(Interruption::CallerGone) => facts.stopped_as = Some(Status::Cancelled),
        Some(Interruption::SlowInputs) => facts.had_slow_inputs = true,
        Some(Interruption::Link(error)) => note_broken_link(&mut sandbox, &error, &job.mask, &mut facts).await,
    }
    verdict::decide(&mut outcome, job, placement, facts, &sandbox.scratch);

    let afterwards = if !is_intact || !outcome.ran_to_its_end() {
        Afterwards::Destroyed
    } else if is_slow_to_wipe {
        Afterwards::WornOut(sandbox.spec.into())
    } else {
        Afterwards::Reusable(sandbox.into())
    };
    let stored = pack.finish(outcome.outputs.iter().map(|output| output.size).sum()).await;
    Executed { outcome, afterwards: stored.map(|()| afterwards) }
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
