//! What the service knows of a live session while it runs on this replica.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use serde_json::json;
use tokio::io::DuplexStream;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio_util::sync::CancellationToken;

use crate::guest::{MemoryAlarm, Scratch};
use crate::model::{
    AnyVariables, Code, Duration, InterpreterContext, LiveProcess, Name, Problem, RunLanguage, SessionKey, UsageSample,
};
use crate::runner::Secret;
use crate::runner::live::{Connection, Report, Request, Sender};
use crate::runs::sessions::{Process, digests};

/// Processes, watches and file operations together.
const MAX_REQUESTS: usize = 100;
const MAX_CONTEXTS: usize = 16;
/// An hour's worth.
const MAX_SAMPLES: usize = 720;

#[derive(Default)]
pub struct RunningSessions(pub(super) Mutex<HashMap<SessionKey, Arc<LiveSession>>>);

pub struct LiveSession {
    pub key: SessionKey,
    pub(super) variables: AnyVariables,
    pub(super) scratch: Scratch,
    memory_alarm: Option<MemoryAlarm>,
    /// Set if the memory cap has killed the whole sandbox.
    pub(super) has_died_at_cap: AtomicBool,
    /// A digest of each secret that it was given.
    secrets: BTreeSet<String>,
    orders: mpsc::UnboundedSender<Order>,
    places: Arc<Semaphore>,
    /// An attendant with a shell that waits for the next command.
    standing_by: Mutex<Option<Connection>>,
    /// The first is the default one.
    contexts: Mutex<Vec<Arc<OpenContext>>>,
    pub(super) processes: Mutex<BTreeMap<u32, Arc<RunningProcess>>>,
    pub(super) watches: Mutex<HashMap<Name, Arc<tokio::sync::Mutex<Connection>>>>,
    pub(super) last_run: Mutex<Name>,
    usage: Mutex<VecDeque<UsageSample>>,
    /// Set while it is being paused or closed.
    pub(super) is_ending: AtomicBool,
    pub(super) has_ended: CancellationToken,
}

/// What the keeper is asked to pass on to the guest.
pub(super) enum Order {
    Dial { stream: DuplexStream, opening: Bytes },
    EndContext(Arc<OpenContext>),
}

pub struct OpenContext {
    pub info: InterpreterContext,
    /// Held by the cell that is running.
    pub(super) turn: tokio::sync::Mutex<()>,
    /// Since its interpreter was started.
    pub(super) cells_begun: AtomicU32,
}

pub(super) struct RunningProcess {
    pub info: LiveProcess,
    pub pids: Pids,
    pub input: tokio::sync::Mutex<Sender>,
    /// What it has been sent since the last line end. Guards see that again with the next write.
    pub unfinished_line: tokio::sync::Mutex<String>,
    pub takes_input: AtomicBool,
    pub has_ended: CancellationToken,
}

#[derive(Clone, Copy)]
pub(super) struct Pids {
    pub pid: u32,
    pub attendant: u32,
}

impl RunningSessions {
    /// None for one that is ending too.
    pub fn get(&self, key: &SessionKey) -> Option<Arc<LiveSession>> {
        self.0.lock().unwrap().get(key).filter(|session| session.is_running()).cloned()
    }

    pub fn find(&self, key: &SessionKey) -> Result<Arc<LiveSession>, Problem> {
        self.get(key).ok_or_else(|| not_running(key))
    }

    pub(super) fn all(&self) -> Vec<Arc<LiveSession>> {
        self.0.lock().unwrap().values().cloned().collect()
    }
}

pub(super) fn not_running(key: &SessionKey) -> Problem {
    let message = format!("the live session of the chat `{}` is not running", key.chat);
    Problem::new(Code::Conflict, message, "Open it again, which resumes it.")
}

impl LiveSession {
    pub(super) fn new(key: SessionKey, process: &Process, run: Name) -> (Arc<Self>, mpsc::UnboundedReceiver<Order>) {
        let (orders, received) = mpsc::unbounded_channel();
        let default = InterpreterContext { id: Name::default(), language: RunLanguage::Python, folder: None };
        let session = Self {
            key,
            variables: process.history.variables.clone(),
            scratch: process.sandbox.scratch.clone(),
            memory_alarm: process.sandbox.memory_alarm(),
            has_died_at_cap: AtomicBool::new(false),
            secrets: process.secrets.clone(),
            orders,
            places: Arc::new(Semaphore::new(MAX_REQUESTS)),
            standing_by: Mutex::default(),
            contexts: Mutex::new(vec![OpenContext::new(default)]),
            processes: Mutex::default(),
            watches: Mutex::default(),
            last_run: Mutex::new(run),
            usage: Mutex::default(),
            is_ending: AtomicBool::new(false),
            has_ended: CancellationToken::new(),
        };
        (Arc::new(session), received)
    }

    pub fn is_running(&self) -> bool {
        !self.is_ending.load(Ordering::Relaxed) && !self.has_ended.is_cancelled()
    }

    pub(super) fn has_requests(&self) -> bool {
        self.places.available_permits() + self.watches.lock().unwrap().len() < MAX_REQUESTS
    }

    /// For a process that has been killed, where the guest could not tell why.
    pub(super) async fn has_met_memory_cap(&self) -> bool {
        let is_known = || self.has_died_at_cap.load(Ordering::Relaxed);
        match &self.memory_alarm {
            Some(alarm) if !is_known() => alarm(true).await || is_known(),
            _ => is_known(),
        }
    }

    /// A secret that has been changed or withdrawn could no longer be masked.
    pub fn check_secrets(&self, current: &[Secret]) -> Result<(), Problem> {
        if self.secrets.is_subset(&digests(current)) {
            return Ok(());
        }
        Err(Problem::new(Code::Conflict, "the session holds a secret that has since been changed", "Close it."))
    }

    /// Connects to a new attendant.
    pub(super) fn dial(&self) -> Result<Connection, Problem> {
        self.dial_with(Bytes::new())
    }

    /// Connects to a new attendant that is given the context's interpreter.
    pub(super) fn dial_for_cell(&self, context: &OpenContext, time_cap: Duration) -> Result<Connection, Problem> {
        let opening = json!({"context": context.name_in_guest(), "seconds": time_cap.0.as_secs_f64()});
        self.dial_with(opening.to_string().into())
    }

    fn dial_with(&self, opening: Bytes) -> Result<Connection, Problem> {
        let place = self.take_place()?;
        Ok(self.connect(opening).holding(place))
    }

    fn take_place(&self) -> Result<OwnedSemaphorePermit, Problem> {
        self.places.clone().try_acquire_owned().map_err(|_| {
            let message = format!("the session has {MAX_REQUESTS} processes, watches and transfers, which is the most");
            Problem::new(Code::QueueFull, message, "Wait for some to end, or end them.")
        })
    }

    fn connect(&self, opening: Bytes) -> Connection {
        let (connection, stream) = Connection::new();
        let _ = self.orders.send(Order::Dial { stream, opening });
        connection
    }

    /// Gives a command to the attendant that stands by, or else to a new one.
    pub(super) async fn start_command(&self, command: &Request<'_>) -> Result<(Connection, Report), Problem> {
        let standing_by = self.standing_by.lock().unwrap().take();
        if let Some(connection) = standing_by {
            let mut connection = connection.holding(self.take_place()?);
            match connection.ask(command).await {
                // It has died while it waited.
                Err(Problem { code: Code::SandboxFailed, .. }) => {}
                answer => return Ok((connection, answer?)),
            }
        }
        let mut connection = self.dial()?;
        let answer = connection.ask(command).await?;
        Ok((connection, answer))
    }

    /// The next command is likely to have the same folder and variables as this one.
    pub(super) async fn stand_by(&self, command: Request<'_>) {
        let Request::Command(command) = command else { return };
        if !self.is_running() || self.standing_by.lock().unwrap().is_some() {
            return;
        }
        let mut connection = self.connect(Bytes::new());
        if connection.sender.send(&Request::stand_by_after(command)).await.is_ok() {
            *self.standing_by.lock().unwrap() = Some(connection);
        }
    }

    /// Without a number, the run is stopped. This takes no place, so that it works in a full session.
    pub(super) async fn signal(&self, Pids { pid, attendant }: Pids, number: Option<u8>) -> Result<(), Problem> {
        self.connect(Bytes::new()).ask(&Request::Signal { pid, attendant, number }).await.map(drop)
    }

    pub fn contexts(&self) -> Vec<InterpreterContext> {
        self.contexts.lock().unwrap().iter().map(|context| context.info.clone()).collect()
    }

    pub fn context(&self, id: &Name) -> Result<Arc<OpenContext>, Problem> {
        let found = self.contexts.lock().unwrap().iter().find(|context| context.info.id == *id).cloned();
        let hint = "Make it again. Only the default context outlasts a pause.";
        found.ok_or_else(|| Problem::new(Code::NotFound, format!("the context `{id}` was not found"), hint))
    }

    pub(super) fn default_context(&self) -> Arc<OpenContext> {
        self.contexts.lock().unwrap()[0].clone()
    }

    pub fn add_context(&self, context: InterpreterContext) -> Result<InterpreterContext, Problem> {
        let mut contexts = self.contexts.lock().unwrap();
        if contexts.iter().any(|other| other.info.id == context.id) {
            return Err(Problem::new(
                Code::Conflict,
                format!("there is a context `{}` already", context.id),
                "Use it.",
            ));
        }
        if contexts.len() >= MAX_CONTEXTS {
            let message = format!("the session has {MAX_CONTEXTS} contexts, which is the most");
            return Err(Problem::new(Code::LimitExceeded, message, "Remove one."));
        }
        contexts.push(OpenContext::new(context.clone()));
        Ok(context)
    }

    /// Kills the context's interpreter, and with it any cell. Its next cell gets a new one.
    pub fn restart_context(&self, context: &Arc<OpenContext>) {
        context.cells_begun.store(0, Ordering::Relaxed);
        let _ = self.orders.send(Order::EndContext(context.clone()));
    }

    /// The default one is only restarted.
    pub fn remove_context(&self, context: &Arc<OpenContext>) {
        self.restart_context(context);
        self.contexts.lock().unwrap().retain(|other| other.info.id.is_default() || !Arc::ptr_eq(other, context));
    }

    pub(super) fn note_usage(&self, sample: UsageSample) {
        let mut usage = self.usage.lock().unwrap();
        if usage.len() == MAX_SAMPLES {
            usage.pop_front();
        }
        usage.push_back(sample);
    }

    /// Oldest first, five seconds apart.
    pub fn usage(&self) -> Vec<UsageSample> {
        self.usage.lock().unwrap().iter().copied().collect()
    }
}

impl OpenContext {
    fn new(info: InterpreterContext) -> Arc<Self> {
        Arc::new(Self { info, turn: tokio::sync::Mutex::default(), cells_begun: AtomicU32::new(0) })
    }

    pub fn cells_begun(&self) -> u32 {
        self.cells_begun.load(Ordering::Relaxed)
    }

    pub(super) fn name_in_guest(&self) -> Option<&str> {
        (!self.info.id.is_default()).then_some(&self.info.id)
    }
}
