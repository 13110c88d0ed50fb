//! Keeps the number of a workspace's awake sessions within its limit, by putting idle ones to sleep.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::saver::{Chore, Saver};
use super::table::{Place, SessionHandle, SessionTable, Standing};
use crate::context::Context;
use crate::model::{Code, Name, Problem, SessionKey};
use crate::sandboxes::HostCapacity;

/// How long a session waits for one of the busy ones to become idle.
const PATIENCE: Duration = Duration::from_secs(5);
const RETRY_AFTER: Duration = Duration::from_secs(30);

pub struct Room {
    context: Arc<Context>,
    capacity: Arc<HostCapacity>,
    table: Arc<SessionTable>,
    saver: Arc<Saver>,
    /// Held from counting the places until one has been taken.
    deciding: Mutex<()>,
}

#[derive(Debug, PartialEq)]
enum Decision {
    Admit,
    PutToSleep(SessionKey),
    AwaitSave,
    AwaitRun,
    Refuse,
}

impl Room {
    pub fn new(
        context: &Arc<Context>,
        capacity: &Arc<HostCapacity>,
        table: &Arc<SessionTable>,
        saver: &Arc<Saver>,
    ) -> Self {
        Self {
            context: context.clone(),
            capacity: capacity.clone(),
            table: table.clone(),
            saver: saver.clone(),
            deciding: Mutex::default(),
        }
    }

    /// While the host is short of room, a session can only take the place of another.
    pub(super) async fn claim(&self, session: &SessionHandle) -> Result<Place, Problem> {
        let key = session.key();
        if session.terms().live.is_some() {
            return self.claim_for_live(session);
        }
        let awake = || self.awake(key, false);
        let mut limit = usize::from(self.context.config.sessions);
        let has_room = self.capacity.has_room();
        if !has_room {
            limit = limit.min(awake().len().max(1));
        }
        let mut deadline = None;
        while !self.context.stopping.is_cancelled() {
            let changed = self.table.changes.notified();
            let decision = {
                let _deciding = self.deciding.lock().unwrap();
                match decide(&awake(), &key.agent, limit) {
                    Decision::Admit => return Ok(session.take_place()),
                    other => other,
                }
            };
            match decision {
                Decision::PutToSleep(other) => self.put_to_sleep(&other).await,
                Decision::AwaitSave => changed.await,
                Decision::AwaitRun => {
                    let until = *deadline.get_or_insert_with(|| tokio::time::Instant::now() + PATIENCE);
                    if tokio::time::timeout_at(until, changed).await.is_ok() {
                        continue;
                    }
                    // No chat is refused for the sake of an idle one, even of another agent's.
                    let idle = awake().into_iter().filter(Standing::may_be_tended);
                    let longest_idle =
                        idle.max_by_key(|other| other.idle_for).ok_or_else(|| refusal(has_room, limit))?;
                    self.put_to_sleep(&longest_idle.key).await;
                }
                Decision::Admit | Decision::Refuse => return Err(refusal(has_room, limit)),
            }
            deadline = None;
        }
        Err(Problem::cut_off_while_waiting())
    }

    /// A live session is never idle, so it takes no other's place, and none can take its own.
    fn claim_for_live(&self, session: &SessionHandle) -> Result<Place, Problem> {
        let limit = usize::from(self.context.config.live_sessions);
        let has_room = self.capacity.has_room();
        let _deciding = self.deciding.lock().unwrap();
        let message = match self.awake(session.key(), true).len() {
            count if count >= limit => format!("the workspace has {limit} live sessions running, which is the most"),
            1.. if !has_room => "the host has no room for another live session".to_owned(),
            _ => return Ok(session.take_place()),
        };
        let hint = "Close or pause one, or have the operator raise `live_sessions`.";
        Err(Problem::new(Code::TooManySessions, message, hint))
    }

    /// Those of this session's workspace.
    fn awake(&self, key: &SessionKey, are_live: bool) -> Vec<Standing> {
        let mut standings = self.table.standings(|other| other.workspace == key.workspace);
        standings.retain(|standing| standing.is_live == are_live);
        standings
    }

    /// This has a task of its own, because the run that waits for it may be cancelled.
    async fn put_to_sleep(&self, key: &SessionKey) {
        let Some(session) = self.table.tend(key) else { return };
        let saver = self.saver.clone();
        self.context.run_to_end(async move { saver.tend(&session, Chore::Sleep).await }).await;
    }
}

fn refusal(has_room: bool, limit: usize) -> Problem {
    let lack = match has_room {
        true => format!("the workspace has {limit} sessions awake, which is the most"),
        false => "the host has no room for another session".to_owned(),
    };
    let message = format!("{lack}, and the others are running code or cannot be saved");
    let hint = "Try again later, close a session, or run without keeping state.";
    Problem::new(Code::TooManySessions, message, hint).retry_after(RETRY_AFTER)
}

/// An agent displaces only its own sessions, and those of the agent that has most. If none of those can go, an agent
/// that has less than an even share gets a place all the same.
fn decide(awake: &[Standing], agent: &Option<Name>, limit: usize) -> Decision {
    if awake.len() < limit {
        return Decision::Admit;
    }
    let mut counts = HashMap::from([(agent, 0)]);
    for standing in awake {
        *counts.entry(&standing.key.agent).or_default() += 1;
    }
    let is_own = |standing: &Standing| standing.key.agent == *agent;
    let most = counts.values().copied().max().unwrap_or_default();
    let has_most = |standing: &Standing| counts[&standing.key.agent] == most && most > counts[agent];
    let displaceable = || awake.iter().filter(|other| is_own(other) || has_most(other));
    let at_rest = displaceable().filter(|other| other.may_be_tended());
    match at_rest.max_by_key(|other| (counts[&other.key.agent] + usize::from(is_own(other)), other.idle_for)) {
        Some(other) => Decision::PutToSleep(other.key.clone()),
        None if counts[agent] < limit.div_ceil(counts.len()) => Decision::Admit,
        None if displaceable().any(|other| other.is_tended) => Decision::AwaitSave,
        None if displaceable().any(|other| other.idle_for.is_none()) => Decision::AwaitRun,
        None => Decision::Refuse,
    }
}
