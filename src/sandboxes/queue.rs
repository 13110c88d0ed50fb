//! Decides which run goes next. A free slot is given to the workspace that holds the fewest.
//!
//! When all slots are taken, two kinds of run may still start: the run of a workspace that has none going, so that no
//! tenant waits for another; and any run while others only sleep or wait for the network, so that the processors do
//! not idle. Together they go up to twice the number of slots.

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::oneshot;

use crate::model::{Code, Name, Problem};
use crate::runner::Activity;

const RETRY_AFTER: Duration = Duration::from_secs(1);

type Waiter = oneshot::Sender<Slot>;

/// A number of slots, which may be corrected once the engine's size is known.
#[derive(Clone)]
pub struct SlotCount(Arc<AtomicUsize>);

impl SlotCount {
    pub fn new(count: usize) -> Self {
        Self(Arc::new(count.into()))
    }

    fn get(&self) -> usize {
        self.0.load(Ordering::Relaxed)
    }

    pub fn set(&self, count: usize) {
        self.0.store(count, Ordering::Relaxed);
    }
}

pub struct Queue {
    slots: SlotCount,
    places_per_workspace: usize,
    /// Whether the host can take another run.
    has_room: Box<dyn Fn() -> bool + Send + Sync>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    workspaces: HashMap<Name, WorkspaceQueue>,
    running: usize,
    /// Of the running, those that leave the processors idle.
    idling: usize,
    turns: u64,
}

#[derive(Default)]
struct WorkspaceQueue {
    tickets: usize,
    running: usize,
    last_turn: u64,
    /// The tickets that have their image and their session, and wait only for a slot.
    ready: VecDeque<Waiter>,
}

/// A place in the queue, which a run also holds while it waits for its image or its session.
pub struct Ticket(Arc<Queue>, Name);

/// The right to run now. Dropping it lets the next run start.
pub struct Slot {
    queue: Arc<Queue>,
    workspace: Name,
    is_idling: AtomicBool,
}

impl Queue {
    pub fn new(
        slots: SlotCount,
        places_per_workspace: usize,
        has_room: impl Fn() -> bool + Send + Sync + 'static,
    ) -> Arc<Self> {
        Arc::new(Self { slots, places_per_workspace, has_room: Box::new(has_room), state: Mutex::default() })
    }

    pub fn join(self: &Arc<Self>, workspace: &Name) -> Result<Ticket, Problem> {
        let mut state = self.state.lock().unwrap();
        let free_slots = self.slots.get().saturating_sub(state.running);
        let own = state.workspaces.entry(workspace.clone()).or_default();
        let served_at_once = free_slots.max(usize::from(own.running == 0));
        if own.tickets >= self.places_per_workspace + served_at_once {
            let message = format!("the queue of the workspace `{workspace}` is full");
            return Err(Problem::new(Code::QueueFull, message, "Try again in a moment.").retry_after(RETRY_AFTER));
        }
        own.tickets += 1;
        Ok(Ticket(self.clone(), workspace.clone()))
    }

    pub fn is_idle(&self) -> bool {
        self.state.lock().unwrap().workspaces.values().all(|own| own.tickets + own.running == 0)
    }

    pub fn waiting(&self) -> usize {
        self.state.lock().unwrap().workspaces.values().map(|own| own.tickets).sum()
    }

    /// How many runs are using the processors.
    pub fn working(&self) -> usize {
        let state = self.state.lock().unwrap();
        state.running - state.idling
    }

    /// Housekeeping calls this too, since memory or disk can become free without any run ending.
    pub fn give_out_slots(self: &Arc<Self>) {
        // The lock is not held while sending: if the waiter has left, the slot is dropped here, which takes the lock.
        while let Some((waiter, workspace)) = self.take_turn() {
            let _ = waiter.send(Slot { queue: self.clone(), workspace, is_idling: AtomicBool::new(false) });
        }
    }

    fn take_turn(&self) -> Option<(Waiter, Name)> {
        let mut state = self.state.lock().unwrap();
        let waiting = state.workspaces.iter().filter(|(_, own)| !own.ready.is_empty());
        let (workspace, own) = waiting.min_by_key(|(_, own)| (own.running, own.last_turn))?;
        if !self.has_slot_for(&state, own) {
            return None;
        }
        let workspace = workspace.clone();
        let State { workspaces, running, turns, .. } = &mut *state;
        let own = workspaces.get_mut(&workspace)?;
        *running += 1;
        *turns += 1;
        own.running += 1;
        own.last_turn = *turns;
        Some((own.ready.pop_front()?, workspace))
    }

    fn has_slot_for(&self, state: &State, own: &WorkspaceQueue) -> bool {
        let most = match own.running {
            0 => 2 * self.slots.get(),
            // Half of the extra slots are kept for the workspaces that have nothing going.
            _ => self.slots.get() + state.idling.min(self.slots.get() / 2),
        };
        state.running < most && (state.running == 0 || (self.has_room)())
    }

    fn change(&self, workspace: &Name, change: impl FnOnce(&mut WorkspaceQueue, &mut usize)) {
        let mut state = self.state.lock().unwrap();
        let State { workspaces, running, .. } = &mut *state;
        change(workspaces.get_mut(workspace).expect("a workspace is never removed"), running);
    }
}

impl Ticket {
    pub async fn into_slot(self) -> Slot {
        self.slot().await
    }

    pub(super) async fn slot(&self) -> Slot {
        self.await_slot(VecDeque::push_back).await
    }

    /// For a run that has given up a slot while its sandbox started.
    pub(super) async fn next_slot(&self) -> Slot {
        self.await_slot(VecDeque::push_front).await
    }

    pub(super) fn has_free_slot(&self) -> bool {
        let state = self.0.state.lock().unwrap();
        self.0.has_slot_for(&state, &state.workspaces[&self.1])
    }

    async fn await_slot(&self, line_up: fn(&mut VecDeque<Waiter>, Waiter)) -> Slot {
        let (waiter, slot) = oneshot::channel();
        self.0.change(&self.1, |own, _| line_up(&mut own.ready, waiter));
        self.0.give_out_slots();
        slot.await.expect("a waiter is dropped only once it has left")
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.0.change(&self.1, |own, _| {
            own.tickets -= 1;
            own.ready.retain(|waiter| !waiter.is_closed());
        });
    }
}

impl Activity for Slot {
    fn is_host_busy(&self) -> bool {
        self.queue.working() >= self.queue.slots.get().div_ceil(2).max(2)
    }

    fn set_waiting(&self, is_waiting: bool) {
        if self.is_idling.swap(is_waiting, Ordering::Relaxed) == is_waiting {
            return;
        }
        let mut state = self.queue.state.lock().unwrap();
        state.idling = if is_waiting { state.idling + 1 } else { state.idling - 1 };
        drop(state);
        self.queue.give_out_slots();
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.set_waiting(false);
        self.queue.change(&self.workspace, |own, running| {
            own.running -= 1;
            *running -= 1;
        });
        self.queue.give_out_slots();
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use futures_util::future::BoxFuture;

    use super::*;

    /// Takes the slot at once if there is one, and otherwise stands in line.
    fn ask(queue: &Arc<Queue>, workspace: &str) -> Result<Slot, BoxFuture<'static, Slot>> {
        let mut waiting = queue.join(&workspace.parse().unwrap()).unwrap().into_slot().boxed();
        (&mut waiting).now_or_never().ok_or(waiting)
    }

    #[test]
    fn a_flood_fills_only_its_own_queue_and_takes_turns() {
        // Without room, so that runs go one at a time.
        let queue = Queue::new(SlotCount::new(1), 3, || false);
        let mut slot = ask(&queue, "flood").ok().unwrap();
        let mut waiting =
            Vec::from(["flood", "flood", "flood", "b", "b", "c"].map(|name| ask(&queue, name).err().unwrap()));
        assert_eq!(queue.join(&"flood".parse().unwrap()).err().unwrap().code, Code::QueueFull);
        let mut order = Vec::new();
        while !waiting.is_empty() {
            drop(slot);
            let served = waiting.iter_mut().enumerate().find_map(|(place, next)| Some((place, next.now_or_never()?)));
            let (place, next) = served.unwrap();
            drop(waiting.remove(place));
            order.push(next.workspace.to_string());
            slot = next;
        }
        order[..2].sort();
        assert_eq!(order, ["b", "c", "flood", "b", "flood", "flood"]);
    }

    #[test]
    fn a_workspace_with_nothing_running_is_served_at_once_up_to_twice_the_slots() {
        let queue = Queue::new(SlotCount::new(2), 9, || true);
        let _held = ["flood", "flood", "b", "c"].map(|name| ask(&queue, name).ok().unwrap());
        assert!(ask(&queue, "flood").is_err() && ask(&queue, "b").is_err() && ask(&queue, "d").is_err());
    }

    #[test]
    fn runs_that_wait_make_way_for_more_and_leave_room_for_other_workspaces() {
        let queue = Queue::new(SlotCount::new(4), 9, || true);
        let mut held = Vec::from(["a"; 4].map(|name| ask(&queue, name).ok().unwrap()));
        let fifth = ask(&queue, "a").err().unwrap();
        held[0].set_waiting(true);
        held.push(fifth.now_or_never().unwrap());
        assert!(ask(&queue, "a").is_err());
        held.iter().for_each(|slot| slot.set_waiting(true));
        held.push(ask(&queue, "a").ok().unwrap());
        assert!(ask(&queue, "a").is_err());
        held.extend(["b", "c"].map(|name| ask(&queue, name).ok().unwrap()));
    }

    #[test]
    fn nothing_goes_past_the_slots_on_a_host_without_room() {
        let queue = Queue::new(SlotCount::new(2), 9, || false);
        let first = ask(&queue, "a").ok().unwrap();
        first.set_waiting(true);
        assert!(ask(&queue, "a").is_err() && ask(&queue, "b").is_err());
    }

    #[test]
    fn a_host_without_room_still_takes_one_run_and_a_waiter_that_leaves_frees_its_place() {
        static HAS_ROOM: AtomicBool = AtomicBool::new(false);
        let queue = Queue::new(SlotCount::new(4), 0, || HAS_ROOM.load(Ordering::Relaxed));
        let _first = ask(&queue, "a").ok().unwrap();
        drop(ask(&queue, "a").err().unwrap());
        let waiting = ask(&queue, "a").err().unwrap();
        assert_eq!(queue.waiting(), 1);
        HAS_ROOM.store(true, Ordering::Relaxed);
        queue.give_out_slots();
        assert!(waiting.now_or_never().is_some());
    }
}
