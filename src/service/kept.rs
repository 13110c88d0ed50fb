//! A run in a session: on the state that earlier runs have left, or with word of why that is gone.

use std::sync::Arc;

use secrecy::ExposeSecret;
use sha2::{Digest, Sha256};

use super::Service;
use super::plan::Plan;
use super::queue::{Slot, Ticket};
use super::sessions::Seat;
use crate::model::{Problem, Run, Status};
use crate::runner::{Afterwards, Caller, Earlier, Job};
use crate::sandbox::Sandbox;
use crate::updates::Updates;

/// Stored when a session begins, so that it holds however the service ends.
const SERVICE_STOPPED: &str = "The service was stopped.";

pub struct Kept {
    sandbox: Sandbox,
    /// State that has seen other secrets than a run's own could show them unmasked.
    secrets_digest: Vec<u8>,
    earlier: Earlier,
}

impl Service {
    /// Does not call `begin` if the run is cancelled while it waits, which leaves the state as it is.
    pub(super) async fn run_in_session(
        self: &Arc<Self>,
        seat: Seat,
        plan: &mut Plan,
        ticket: Ticket,
        caller: &mut Caller,
        begin: impl FnOnce(),
    ) -> Result<(), Problem> {
        let Some(mut state) = caller.cancel.run_until_cancelled(seat.state.lock()).await else { return Ok(()) };
        let ready =
            caller.cancel.run_until_cancelled(self.make_ready(&seat, &mut state, plan, ticket, &caller.updates));
        let Some((slot, Kept { sandbox, secrets_digest, earlier })) = ready.await.transpose()? else {
            plan.run.state_kept = state.is_some();
            return Ok(());
        };
        if earlier.runs == 0 {
            plan.run.state_lost = self.store.session_ending(seat.key()).await?;
            self.store.set_session_ending(&seat.terms(), SERVICE_STOPPED).await?;
        }
        begin();
        plan.job.earlier = Some(earlier);
        let executed = self.execute(sandbox, &slot, plan, caller).await;
        let Plan { job, run, .. } = plan;
        let Ok(Afterwards::Reusable(sandbox)) = executed else {
            seat.announce(Default::default());
            self.store.set_session_ending(&seat.terms(), &ending(run)).await?;
            return executed.map(drop);
        };
        let mut earlier = job.earlier.take().expect("set above");
        earlier.add(run, &job.inputs);
        if !job.inputs.is_empty() {
            seat.announce(earlier.held());
        }
        *state = Some(Kept { sandbox: *sandbox, secrets_digest, earlier });
        run.state_kept = true;
        Ok(())
    }

    /// Takes the state only once nothing is left to wait for.
    async fn make_ready(
        self: &Arc<Self>,
        seat: &Seat,
        state: &mut Option<Kept>,
        plan: &mut Plan,
        ticket: Ticket,
        updates: &Updates,
    ) -> Result<(Slot, Kept), Problem> {
        let secrets_digest = secrets_digest(&plan.job);
        if let Some(kept) = state {
            if kept.sandbox.spec != self.spec(&plan.needs(), updates).await?.0 || kept.secrets_digest != secrets_digest
            {
                self.drop_state(seat, state, "The environment or its secrets were changed.").await?;
            } else if !kept.sandbox.is_alive() {
                self.drop_state(seat, state, "The session's sandbox went away.").await?;
            }
        }
        state.as_ref().map_or(&Earlier::default(), |kept| &kept.earlier).spare(&mut plan.job.inputs)?;
        if state.is_some() {
            return Ok((ticket.into_slot().await, state.take().expect("checked above")));
        }
        let (sandbox, slot) = self.lease(&plan.needs(), ticket, updates).await?;
        Ok((slot, Kept { sandbox, secrets_digest, earlier: Earlier::default() }))
    }

    pub(super) async fn drop_state(&self, seat: &Seat, state: &mut Option<Kept>, why: &str) -> Result<(), Problem> {
        if state.take().is_some() {
            seat.announce(Default::default());
            self.store.set_session_ending(&seat.terms(), why).await?;
        }
        Ok(())
    }
}

fn secrets_digest(job: &Job) -> Vec<u8> {
    let mut digest = Sha256::new();
    for secret in &job.secrets {
        let value = secret.value.expose_secret();
        digest.update(format!("{} {} {} ", secret.name, secret.is_file, value.len()));
        digest.update(value);
    }
    digest.finalize().to_vec()
}

fn ending(run: &Run) -> String {
    match run.summary.status {
        Status::Succeeded | Status::Failed => format!("The run {} ended the session's process.", run.summary.id),
        Status::Running => format!("The run {} was lost.", run.summary.id),
        status => format!("The run {} ended as {status}.", run.summary.id),
    }
}
