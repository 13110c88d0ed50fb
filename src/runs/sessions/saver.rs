//! Saves a session, puts it to sleep, and ends its process.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::OwnedMutexGuard;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::table::{Process, SaveFailure, Saving, SessionHandle};
use crate::context::Context;
use crate::definitions::Catalogs;
use crate::model::{Code, Name, Problem, Size};
use crate::runner::SessionHistory;
use crate::runner::saves::{Draft, Failure, Manifest, SaveLimits};
use crate::sandboxes::Sandboxes;
use crate::store::{Save, StoreError};

/// For a save that failed for lack of room or because of the store.
const FIRST_RETRY_AFTER: Duration = Duration::from_secs(30);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);
pub const SANDBOX_GONE: &str = "The session's sandbox went away.";

pub struct Saver {
    pub context: Arc<Context>,
    pub catalogs: Arc<Catalogs>,
    pub sandboxes: Arc<Sandboxes>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Chore {
    Save,
    Sleep,
}

/// A save that the sandbox has done its part of.
struct Received {
    draft: Draft,
    run: Name,
    secrets: BTreeSet<String>,
    history: SessionHistory,
    libraries: Vec<String>,
    quota: Option<Size>,
    replaced: Option<Save>,
    /// Set if variables were left out because pickling them hung or crashed.
    setback: Option<Failure>,
}

impl Saver {
    /// Does nothing if the latest save is up to date. A run waits only for the sandbox's part, and `stop` ends that.
    pub async fn save(&self, session: &SessionHandle, stop: &CancellationToken) -> Result<(), Failure> {
        let mut process = stop.run_until_cancelled(session.lock_process()).await.ok_or(Failure::Stopped)?;
        let lock = stop.run_until_cancelled(session.lock_save()).await.ok_or(Failure::Stopped)?;
        let received = Box::pin(self.receive_what_can_be(session, &mut process, stop)).await;
        drop(process);
        self.conclude(session, received, &lock).await
    }

    /// Waits for the session's earlier runs, and returns a save that holds their work. It stays as it is while the lock
    /// is held. Do not drop this future.
    pub async fn current_save(
        &self,
        session: &SessionHandle,
        stop: &CancellationToken,
    ) -> Result<(OwnedMutexGuard<()>, Save), Problem> {
        if let Some(SaveFailure { message, retry_at: None }) =
            session.saving(|saving| saving.failure.clone().filter(|_| saving.unsaved_run.is_some()))
        {
            return Err(Failure::Session { why: message, variable: None }.into_problem("saved"));
        }
        self.save(session, stop).await.map_err(|failure| failure.into_problem("saved"))?;
        let lock = session.lock_save().await;
        let save = self.context.store.save_of(session.key()).await?.ok_or_else(|| {
            let message = format!("the session of the chat `{}` has no state", session.key().chat);
            Problem::new(Code::Conflict, message, "Its state was lost. Run code in it first.")
        })?;
        Ok((lock, save))
    }

    /// For a process that is about to end, and so stays locked.
    pub async fn save_last(
        &self,
        session: &SessionHandle,
        process: &mut Option<Process>,
        stop: &CancellationToken,
    ) -> Result<(), Failure> {
        let lock = session.lock_save().await;
        let received = Box::pin(self.receive_what_can_be(session, process, stop)).await;
        self.conclude(session, received, &lock).await
    }

    /// Saves an idle session, and gives way at once to a run or to the service's stop. One that cannot be saved stays
    /// awake.
    pub async fn tend(&self, session: &SessionHandle, chore: Chore) {
        let stop = session.wanted_by_run();
        let saved = stop_at(self.context.stopping.cancelled(), &stop, self.save(session, &stop)).await;
        if saved.is_ok()
            && chore == Chore::Sleep
            && let Some(mut process) = stop.run_until_cancelled(session.lock_process()).await
            && session.saving(|saving| saving.unsaved_run.is_none() && saving.failure.is_none())
        {
            self.release(session, &mut process);
        }
    }

    /// Ends the session's process, if it has one, and has its sandbox wiped.
    pub fn release(&self, session: &SessionHandle, process: &mut Option<Process>) {
        if let Some(process) = process.take() {
            self.sandboxes.release(process.sandbox);
        }
        session.set_held_inputs(BTreeSet::new());
        session.saving(|saving| *saving = Saving::default());
    }

    /// Like `release`. If the session has no save, its next run is told `why` in `state_lost`.
    pub async fn end_process(
        &self,
        session: &SessionHandle,
        process: &mut Option<Process>,
        why: &str,
    ) -> Result<(), Problem> {
        self.release(session, process);
        self.record_ending(session, why).await
    }

    pub async fn record_ending(&self, session: &SessionHandle, why: &str) -> Result<(), Problem> {
        Ok(self.context.store.set_session_ending(&session.terms(), why, self.context.clock.now()).await?)
    }

    /// Returns None if there is nothing to save. Hold the lock of the save, and pass the result to `conclude`.
    async fn receive_what_can_be(
        &self,
        session: &SessionHandle,
        process: &mut Option<Process>,
        stop: &CancellationToken,
    ) -> Result<Option<Received>, Failure> {
        let mut skipped = Vec::new();
        let mut setback = None;
        loop {
            match self.receive(session, process, &skipped, stop).await {
                Err(failure) if failure.skip_more(&mut skipped) => setback = setback.or(Some(failure)),
                received => return Ok(received?.map(|received| Received { setback, ..received })),
            }
        }
    }

    async fn receive(
        &self,
        session: &SessionHandle,
        process: &mut Option<Process>,
        skipped: &[String],
        stop: &CancellationToken,
    ) -> Result<Option<Received>, Failure> {
        let Some(run) = session.saving(|saving| saving.unsaved_run.clone()) else { return Ok(None) };
        let Some(awake) = process else { return Ok(None) };
        let store = &self.context.store;
        let key = session.key();
        let previous = stop.run_until_cancelled(self.previous_save(session)).await.ok_or(Failure::Stopped)??;
        let replaced = previous.as_ref().map(|(save, _)| save.clone());
        let catalog = self.catalogs.get(&key.workspace).await.map_err(|problem| StoreError::Query(problem.into()))?;
        let quota = catalog.settings().storage_quota;
        let freed_bytes = replaced.as_ref().map_or(0, Save::stored_bytes);
        let room = store.allowance(&key.workspace, raised(quota, freed_bytes)).room_for_file().await?;
        let ids = store.begin_save(key, 2).await?.try_into().expect("two were asked for");
        let previous = previous.map(|(save, manifest)| (save.files, manifest));
        let mut draft = Draft::new(store, ids, previous, SaveLimits { caps: awake.caps, room });

        let began = Instant::now();
        let filled = draft.fill(&mut awake.sandbox.link, skipped, stop).await;
        // One that was cut short says only that a whole one takes longer.
        let at_least =
            if filled.is_ok() && skipped.is_empty() { Duration::ZERO } else { session.saving(|saving| saving.cost) };
        session.saving(|saving| saving.cost = began.elapsed().max(at_least));
        let Process { secrets, history, libraries, .. } = awake;
        let received = Received {
            draft,
            run,
            secrets: secrets.clone(),
            history: history.clone(),
            libraries: libraries.clone(),
            quota,
            replaced,
            setback: None,
        };
        if let Err(Failure::Link(_)) = filled {
            *process = None;
            let _ = self.end_process(session, process, SANDBOX_GONE).await;
        }
        filled.map(|()| Some(received))
    }

    /// A save that cannot be read is simply replaced.
    async fn previous_save(&self, session: &SessionHandle) -> Result<Option<(Save, Manifest)>, StoreError> {
        match self.read(session).await {
            Err(error) if error.is_damage() || matches!(error, StoreError::Unseal(_)) => Ok(None),
            read => read,
        }
    }

    /// Hold the lock of the save.
    pub async fn read(&self, session: &SessionHandle) -> Result<Option<(Save, Manifest)>, StoreError> {
        let store = &self.context.store;
        let Some(save) = store.save_of(session.key()).await? else { return Ok(None) };
        let manifest = Manifest::read(store, session.key(), &save).await?;
        Ok(Some((save, manifest)))
    }

    /// Stores what has been received or else cleans up, and notes the outcome.
    async fn conclude(
        &self,
        session: &SessionHandle,
        received: Result<Option<Received>, Failure>,
        _save_lock: &OwnedMutexGuard<()>,
    ) -> Result<(), Failure> {
        let stored = match received {
            Ok(None) => return Ok(()),
            Ok(Some(received)) => Box::pin(self.store(session, received)).await,
            Err(failure) => Err(failure),
        };
        let Err(failure) = stored else { return Ok(()) };
        self.context.store.abandon_save(session.key()).await;
        if !matches!(failure, Failure::Stopped) {
            let key = session.key();
            // The guest's own words stay out of the log, since they may quote the session's data.
            tracing::warn!(workspace = &*key.workspace, chat = &*key.chat, "a session was not saved");
            let message = failure.to_string();
            session.saving(|saving| {
                saving.retry_after = (2 * saving.retry_after).clamp(FIRST_RETRY_AFTER, LONGEST_RETRY_AFTER);
                let retry_at =
                    (!matches!(failure, Failure::Session { .. })).then(|| Instant::now() + saving.retry_after);
                saving.failure = saving.unsaved_run.is_some().then_some(SaveFailure { message, retry_at });
            });
        }
        Err(failure)
    }

    async fn store(&self, session: &SessionHandle, received: Received) -> Result<(), Failure> {
        let Context { store, clock, .. } = &*self.context;
        let Received { draft, run, secrets, history, libraries, quota, replaced, setback } = received;
        let terms = session.terms();
        let key = &terms.info.key;
        let written = draft.finish(history, libraries).await?;
        let save = Save {
            run,
            chat: key.chat.clone(),
            secrets,
            state: written.state,
            variable_bytes: written.variable_bytes,
            files: written.files,
        };
        // The reservation lasts until the usage in the store includes the save.
        let allowance = store.allowance(&key.workspace, quota);
        let growth = save.stored_bytes().saturating_sub(replaced.as_ref().map_or(0, Save::stored_bytes));
        if growth > 0
            && let Some(shortage) = allowance.take_for_file(growth).await?
        {
            return Err(Failure::NoRoom(shortage));
        }
        store.finish_save(&terms, session.started().get(), &save, clock.now()).await?;
        session.set_saved(true);
        session.saving(|saving| {
            // A live session goes on changing without a run.
            if terms.live.is_none() && saving.unsaved_run.take_if(|run| *run == save.run).is_some() {
                saving.failure = setback.map(|failure| SaveFailure { message: failure.to_string(), retry_at: None });
            }
        });
        Ok(())
    }
}

fn raised(quota: Option<Size>, bytes: u64) -> Option<Size> {
    quota.map(|quota| Size(quota.0.saturating_add(bytes)))
}

/// Awaits a save to its end, as a save must be, but cancels its `stop` token if `signal` comes first.
pub async fn stop_at<T>(
    signal: impl Future<Output = ()>,
    stop: &CancellationToken,
    save: impl Future<Output = T>,
) -> T {
    let mut save = std::pin::pin!(save);
    tokio::select! {
        biased;
        () = signal => stop.cancel(),
        saved = &mut save => return saved,
    }
    save.await
}
