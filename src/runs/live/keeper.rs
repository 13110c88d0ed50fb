//! Holds a live session's sandbox, and carries its tunnels, for as long as it runs.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::sync::mpsc;

use super::session::{LiveSession, Order, RunningSessions};
use crate::guest::EndCause;
use crate::guest::link::{Incoming, Link, LinkError};
use crate::guest::protocol::{FromGuest, ToGuest};
use crate::model::{Name, Time, UsageSample};
use crate::runs::sessions::{SANDBOX_GONE, Saver, SessionHandle, Turn};

const PAUSE_TIMEOUT: Duration = Duration::from_secs(10);
const OUT_OF_TURN: LinkError = LinkError::Violation("it spoke out of turn");

pub struct Keeper {
    pub running: Arc<RunningSessions>,
    pub saver: Arc<Saver>,
}

impl Keeper {
    /// Takes over from the run that has opened the session.
    pub fn start(self: &Arc<Self>, turn: Turn, run: &Name) {
        let Some(process) = &*turn.process else { return };
        let (session, orders) = LiveSession::new(turn.session.key().clone(), process, run.clone());
        self.running.0.lock().unwrap().insert(session.key.clone(), session.clone());
        let keeper = self.clone();
        // Not one of the context's tasks: a service that stops waits for those before it saves its sessions.
        tokio::spawn(async move {
            let _ended = session.has_ended.clone().drop_guard();
            keeper.keep(&session, turn, orders).await;
            keeper.running.0.lock().unwrap().remove(&session.key);
            session.watches.lock().unwrap().clear();
        });
    }

    async fn keep(&self, session: &LiveSession, turn: Turn, mut orders: mpsc::UnboundedReceiver<Order>) {
        let Turn { mut process, session: handle } = turn;
        while let Some(awake) = &mut *process {
            if let Err(error) = run_until_wanted(session, &handle, &mut awake.sandbox.link, &mut orders).await {
                let problem = awake.sandbox.explain(&error);
                tracing::warn!(chat = &*session.key.chat, problem, "a live session's sandbox went away");
                let has_closed = matches!(error, LinkError::Closed | LinkError::Broken(_));
                let is_at_cap = has_closed && awake.sandbox.end_cause().await == EndCause::OutOfMemory;
                session.has_died_at_cap.store(is_at_cap, Ordering::Relaxed);
                *process = None;
                let _ = self.saver.end_process(&handle, &mut process, SANDBOX_GONE).await;
                break;
            }
            handle.note_run(&session.last_run.lock().unwrap());
            drop(process);
            process = handle.lock_process().await;
        }
        drop(process);
    }
}

/// Returns once someone waits for the session's lock, and the guest has paused the session.
async fn run_until_wanted(
    session: &LiveSession,
    handle: &SessionHandle,
    link: &mut Link,
    orders: &mut mpsc::UnboundedReceiver<Order>,
) -> Result<(), LinkError> {
    link.send(&ToGuest::Live)?;
    let default_context = session.default_context();
    // A save needs that interpreter between two cells.
    let mut wanted = std::pin::pin!(async {
        handle.await_waiter().await;
        default_context.turn.lock().await
    });
    let _turn = loop {
        tokio::select! {
            biased;
            Some(order) = orders.recv() => match order {
                Order::Dial { stream, opening } => link.tunnels.dial(stream, opening),
                Order::EndContext(context) => link.send(&ToGuest::EndContext { context: context.name_in_guest() })?,
            },
            turn = &mut wanted => break turn,
            incoming = link.receive() => note_usage(session, incoming?)?,
        }
    };
    link.send(&ToGuest::Stop { shows_stacks: false })?;
    let paused = async {
        loop {
            match link.receive().await? {
                Incoming::Message(FromGuest::Paused) => return Ok(()),
                other => note_usage(session, other)?,
            }
        }
    };
    tokio::time::timeout(PAUSE_TIMEOUT, paused).await.map_err(|_| LinkError::Stalled)?
}

fn note_usage(session: &LiveSession, incoming: Incoming) -> Result<(), LinkError> {
    let Incoming::Message(FromGuest::Usage(sample)) = incoming else { return Err(OUT_OF_TURN) };
    session.note_usage(UsageSample { at: Time::now(), ..sample });
    Ok(())
}
