//! What happens to sessions with time: they are saved, fall asleep and expire.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::directory::Sessions;
use super::saver::{Chore, Saver, stop_at};
use super::table::{SessionHandle, SessionTable, Standing};
use crate::context::Context;
use crate::definitions::Catalogs;
use crate::model::{Kind, Name, Problem, SessionKey, Time};
use crate::sandboxes::Sandboxes;

/// With a look every second, a save comes about two seconds after a step.
const SAVE_AFTER: Duration = Duration::from_millis(1500);
/// A costly save waits until the session has been idle for this many times as long as its last one took.
const IDLE_TIMES_COST: u32 = 10;
const LONGEST_SAVE_DELAY: Duration = Duration::from_secs(300);
/// A save that takes longer lets the next one begin, so that one slow session cannot keep all others unsaved.
const SAVE_TURN: Duration = Duration::from_secs(1);
const LAST_SAVE_TIME: Duration = Duration::from_secs(60);
/// How long the store remembers a session that has ended: its terms, and why its state is gone.
const REMEMBERED_FOR: Duration = Duration::from_secs(30 * 24 * 3600);

pub struct Upkeep {
    pub(in crate::runs) context: Arc<Context>,
    pub(in crate::runs) catalogs: Arc<Catalogs>,
    pub(in crate::runs) sandboxes: Arc<Sandboxes>,
    pub(in crate::runs) table: Arc<SessionTable>,
    pub(in crate::runs) saver: Arc<Saver>,
    pub(in crate::runs) sessions: Arc<Sessions>,
    pub(in crate::runs) save_turns: Semaphore,
}

impl Upkeep {
    /// Begins the saves that are due. Call it about once a second.
    pub fn tend_idle(self: &Arc<Self>) {
        let mut idle = self.table.standings(|_| true);
        idle.retain(Standing::may_be_tended);
        idle.sort_by_key(|standing| std::cmp::Reverse(standing.idle_for));
        // The warm sandboxes go first, since nothing is lost with them.
        let lacks_memory = !self.sandboxes.capacity.has_memory() && self.sandboxes.count_warm(|_| true) == 0;
        for (place, standing) in idle.iter().enumerate() {
            let chore = if lacks_memory && place == 0 { Some(Chore::Sleep) } else { self.due_chore(standing) };
            if let Some(chore) = chore
                && let Some(session) = self.table.tend(&standing.key)
            {
                let upkeep = self.clone();
                self.context.spawn(async move { upkeep.tend_in_turn(&session, chore).await });
            }
        }
    }

    fn due_chore(&self, Standing { idle_for, saving, .. }: &Standing) -> Option<Chore> {
        let idle_for = (*idle_for)?;
        // A draining replica gets no more runs, and another can wake the session.
        if idle_for >= self.context.config.session_idle.0 || self.context.draining.is_cancelled() {
            return Some(Chore::Sleep);
        }
        let delay = (saving.cost * IDLE_TIMES_COST).clamp(SAVE_AFTER, LONGEST_SAVE_DELAY);
        (saving.unsaved_run.is_some() && idle_for >= delay).then_some(Chore::Save)
    }

    async fn tend_in_turn(&self, session: &SessionHandle, chore: Chore) {
        let turn = self.save_turns.acquire().await;
        let mut tend = std::pin::pin!(self.saver.tend(session, chore));
        if tokio::time::timeout(SAVE_TURN, &mut tend).await.is_err() {
            drop(turn);
            tend.await;
        }
    }

    /// For a service that stops, once its runs have ended.
    pub async fn save_and_end_all(&self) {
        let save_and_end = async |session: SessionHandle| {
            let mut process = session.lock_process().await;
            let out_of_time = CancellationToken::new();
            // A failure is only logged. The next run is told how far the state goes back.
            let save = self.saver.save_last(&session, &mut process, &out_of_time);
            let _ = stop_at(tokio::time::sleep(LAST_SAVE_TIME), &out_of_time, save).await;
            self.saver.release(&session, &mut process);
        };
        let at_once = 4 * self.context.config.cores();
        stream::iter(self.table.handles(|_| true)).for_each_concurrent(at_once, save_and_end).await;
    }

    /// Closes the sessions that have been unused for longer than `session_expiry`, or than their workspace's retention.
    pub async fn expire(&self) -> Result<(), Problem> {
        let Context { store, config, stopping, clock, .. } = &*self.context;
        self.close_unused_for(None, config.session_expiry).await?;
        for workspace in store.workspaces_with(Kind::Workspace).await? {
            if let Some(retention) = self.catalogs.get(&workspace).await?.settings().retention {
                self.close_unused_for(Some(&workspace), retention).await?;
            }
        }
        store.remove_abandoned_saves().await?;
        let before = Time(clock.now().0 - REMEMBERED_FOR);
        while !stopping.is_cancelled() && store.forget_sessions(before).await? > 0 {}
        Ok(())
    }

    async fn close_unused_for(&self, workspace: Option<&Name>, limit: crate::model::Duration) -> Result<(), Problem> {
        let Context { store, stopping, clock, .. } = &*self.context;
        let Ok(before) = clock.now().0.checked_sub(limit.0) else { return Ok(()) };
        let is_in_scope = |key: &SessionKey| workspace.is_none_or(|workspace| key.workspace == *workspace);
        let is_unused = |standing: &Standing| standing.idle_for.is_some_and(|idle_for| idle_for >= limit.0);

        let mut keys = store.sessions_saved_before(workspace, Time(before)).await?;
        keys.extend(self.table.standings(is_in_scope).into_iter().filter(is_unused).map(|standing| standing.key));
        for key in keys.iter().take_while(|_| !stopping.is_cancelled()) {
            let Some(session) = self.sessions.open_unless_elsewhere(key).await? else { continue };
            let wanted = session.wanted_by_run();
            let Some(mut process) = wanted.run_until_cancelled(session.lock_process()).await else { continue };
            let is_expired = match &*process {
                Some(_) => self.table.standings(|other| other == key).iter().all(is_unused),
                // It may have been used and saved again since the list was made.
                None => store.was_saved_before(key, Time(before)).await?,
            };
            if is_expired {
                self.sessions.end(&session, &mut process, &format!("The session was not used for {limit}.")).await?;
            }
        }
        Ok(())
    }
}
