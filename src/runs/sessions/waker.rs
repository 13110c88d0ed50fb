//! Gets a session's process ready for a step: the one that is alive, one restored from its save, or a new one.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::room::Room;
use super::saver::{SANDBOX_GONE, Saver};
use super::table::{Place, Process, SessionHandle, Turn};
use crate::context::Context;
use crate::guest::Sandbox;
use crate::model::{Code, Limits, Problem, StateRestored};
use crate::runner::saves::{self, Failure, Manifest};
use crate::runner::{Job, Placement, Secret, SessionHistory};
use crate::sandboxes::{Needs, Sandboxes, Slot, Ticket};
use crate::store::{Save, StoreError};
use crate::updates::Updates;

const SECRETS_CHANGED: &str = "The environment's secrets were changed.";
const DAMAGED: &str = "Its saved state was damaged.";
const CANNOT_WAKE_HINT: &str = "Its save is kept. Try again, or fetch its files and close it.";
/// A restore gets at least this long, so that a short time cap cannot keep a session from ever waking.
const MIN_RESTORE_TIME: Duration = Duration::from_secs(120);

pub struct Waker {
    pub context: Arc<Context>,
    pub sandboxes: Arc<Sandboxes>,
    pub saver: Arc<Saver>,
    pub room: Room,
}

/// The run for which the session is made ready.
pub struct Step<'a> {
    pub job: &'a mut Job,
    pub needs: Needs,
    pub placement: &'a Placement,
    pub ticket: Ticket,
    pub updates: &'a Updates,
}

pub fn digests(secrets: &[Secret]) -> BTreeSet<String> {
    secrets.iter().map(Secret::digest).collect()
}

impl Waker {
    /// Takes the process out of the turn. Returns None if the run is cancelled first, and the session then loses nothing.
    pub async fn take_process(
        &self,
        turn: &mut Turn,
        mut step: Step<'_>,
        cancel: &CancellationToken,
    ) -> Result<Option<(Process, Slot)>, Problem> {
        self.end_outdated_process(turn, &step, cancel).await?;
        let take = async {
            let mut slot = None;
            if turn.process.is_none() {
                let (process, own_slot) = Box::pin(self.start_process(&turn.session, &mut step)).await?;
                if process.restored.is_none() {
                    return Ok((process, own_slot));
                }
                *turn.process = Some(process);
                slot = Some(own_slot);
            }
            turn.process.as_ref().expect("it has one now").history.reuse_inputs(&mut step.job.inputs)?;
            let slot = match slot {
                Some(slot) => slot,
                None => step.ticket.into_slot().await,
            };
            Ok((turn.process.take().expect("it has one now"), slot))
        };
        cancel.run_until_cancelled(take).await.transpose()
    }

    /// A process that is alive is always preferred, unless the environment has changed under it.
    async fn end_outdated_process(
        &self,
        Turn { process, session }: &mut Turn,
        step: &Step<'_>,
        cancel: &CancellationToken,
    ) -> Result<(), Problem> {
        let Some(alive) = &mut **process else { return Ok(()) };
        let spec = cancel.run_until_cancelled(self.sandboxes.spec_for(&step.needs, step.updates)).await;
        let Some(spec) = spec.transpose()? else { return Ok(()) };
        let secrets = digests(&step.job.secrets);
        let why = if !alive.secrets.is_subset(&secrets) {
            SECRETS_CHANGED
        } else if !alive.sandbox.is_alive() {
            SANDBOX_GONE
        } else if alive.secrets != secrets || !alive.sandbox.spec.runs_code_like(&spec) {
            if let Err(Failure::Stopped) = Box::pin(self.saver.save_last(session, process, cancel)).await {
                return Ok(());
            }
            "The environment was changed, and the session could not be saved."
        } else {
            return Ok(());
        };
        self.saver.end_process(session, process, why).await
    }

    async fn start_process(&self, session: &SessionHandle, step: &mut Step<'_>) -> Result<(Process, Slot), Problem> {
        // A place is claimed first, because that may wait for other sessions' saves.
        let place = self.room.claim(session).await?;
        let _save_lock = session.lock_save().await;
        step.needs.plan_imports(step.job);
        if let Some((save, manifest)) = self.usable_save(session, step.job).await? {
            match Box::pin(self.restore(step, &save, &manifest)).await {
                Ok((sandbox, slot, missing)) => {
                    let restored = Some(StateRestored { run: save.run, missing });
                    let history = step.job.history.take().expect("restoring has set it");
                    session.set_held_inputs(history.held());
                    return Ok((Process { history, restored, ..self.new_process(sandbox, place, step) }, slot));
                }
                Err(WakeError::Damaged) => self.lose_save(session, DAMAGED).await?,
                Err(WakeError::Other(problem)) => return Err(problem),
            }
            step.needs.plan_imports(step.job);
        }
        SessionHistory::default().reuse_inputs(&mut step.job.inputs)?;
        let (sandbox, slot) = self.sandboxes.acquire(&step.needs, &step.ticket, step.updates).await?;
        Ok((self.new_process(sandbox, place, step), slot))
    }

    fn new_process(&self, sandbox: Sandbox, place: Place, step: &Step) -> Process {
        let usual = step.needs.environment.limits(self.context.config.ceiling()).usual;
        Process {
            sandbox,
            secrets: digests(&step.job.secrets),
            history: SessionHistory::default(),
            libraries: step.job.imports.libraries.clone(),
            caps: Limits { timeout: usual.timeout, ..step.placement.limits },
            restored: None,
            _place: place,
        }
    }

    /// Deletes a save that can never be restored.
    async fn usable_save(&self, session: &SessionHandle, job: &Job) -> Result<Option<(Save, Manifest)>, Problem> {
        if !session.is_saved() {
            return Ok(None);
        }
        let why = match self.saver.read(session).await {
            Ok(Some((save, _))) if !save.secrets.is_subset(&digests(&job.secrets)) => SECRETS_CHANGED,
            Ok(Some(usable)) => return Ok(Some(usable)),
            Ok(None) => "Its saved state was deleted.",
            Err(StoreError::Unseal(_)) => "Its saved state was encrypted with another key.",
            Err(error) if error.is_damage() => DAMAGED,
            Err(error) => return Err(error.into()),
        };
        self.lose_save(session, why).await.map(|()| None)
    }

    async fn lose_save(&self, session: &SessionHandle, why: &str) -> Result<(), Problem> {
        self.context.store.lose_save(session.key(), why).await?;
        session.set_saved(false);
        Ok(())
    }

    /// Returns the variables that did not load too.
    async fn restore(
        &self,
        step: &mut Step<'_>,
        save: &Save,
        manifest: &Manifest,
    ) -> Result<(Sandbox, Slot, Vec<String>), WakeError> {
        step.needs.import_ahead(step.job, &manifest.libraries);
        step.job.history = Some(manifest.history.clone());
        for (name, text) in &manifest.history.variables {
            step.job.extras.variables.entry(name.clone()).or_insert_with(|| text.clone());
        }
        let time_cap = step.placement.limits.timeout.0.max(MIN_RESTORE_TIME);
        let mut skipped = Vec::new();
        loop {
            let (mut sandbox, slot) = self.sandboxes.acquire(&step.needs, &step.ticket, step.updates).await?;
            let restored =
                saves::restore(&mut sandbox, &self.context.store, (save, manifest), step.job, step.placement, &skipped);
            match tokio::time::timeout(time_cap, restored).await.map_err(|_| too_slow())? {
                Ok(missing) => return Ok((sandbox, slot, missing)),
                // Without a variable to blame, the cause may be the host's, and may pass.
                Err(failure @ Failure::Session { variable: Some(_), .. }) if failure.skip_more(&mut skipped) => {}
                Err(Failure::Store(error)) if error.is_damage() => return Err(WakeError::Damaged),
                Err(failure) => {
                    let problem = failure.into_problem("restored");
                    let message = step.job.mask.text(&problem.message).into_owned();
                    return Err(Problem { message, hint: CANNOT_WAKE_HINT.to_owned(), ..problem }.into());
                }
            }
        }
    }
}

fn too_slow() -> Problem {
    Problem::new(Code::SandboxFailed, "the session could not be restored within the time cap", CANNOT_WAKE_HINT)
}

enum WakeError {
    Damaged,
    Other(Problem),
}

impl From<Problem> for WakeError {
    fn from(problem: Problem) -> Self {
        Self::Other(problem)
    }
}
