//! The service's handle to a running sandbox.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde::Serialize;

use super::confinement::Confinement;
use super::link::{Incoming, Link, LinkError, STALL_TIMEOUT};
use super::protocol::{Done, FromGuest, Imports, Readiness, ToGuest};
use super::setup;
use super::spec::{Caps, Spec};
use super::tunnels::Tunnels;
use crate::engine::Pipes;
use crate::model::{Code, Name, Problem, Size};

const MAX_QUOTED_CHARACTERS: usize = 500;
const MAX_NAMES: usize = 200;
const MAX_NAME_BYTES: usize = 200;
/// A start from a cold disk can take minutes.
const START_TIMEOUT: Duration = Duration::from_secs(300);

/// The container or pod that a sandbox runs in. Dropping the instance destroys it.
pub trait Instance: Send {
    /// The end of what the guest has written to stderr.
    fn stderr(&self) -> String;

    /// Whether the instance is known to have ended or to be ending, even if its stream is still open.
    fn has_ended(&self) -> bool {
        false
    }

    /// Whether it was started with room for any caps up to its spec's limits.
    fn is_resizable(&self) -> bool {
        false
    }

    /// Returns whether it worked.
    fn set_memory(&mut self, _: Size) -> BoxFuture<'_, bool> {
        Box::pin(async { false })
    }

    /// Only for an instance whose guest cannot see its own cgroup.
    fn memory_alarm(&self) -> Option<MemoryAlarm> {
        None
    }

    /// Asks the backend why it ended. Call this only once its stream has closed.
    fn end_cause(&mut self) -> BoxFuture<'_, EndCause>;
}

/// Asks whether a process has ever been killed at the memory cap. The news may be late, so it is told whether one has
/// just been killed for a cause unknown, and then waits a little.
pub type MemoryAlarm = Arc<dyn Fn(bool) -> BoxFuture<'static, bool> + Send + Sync>;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum EndCause {
    OutOfMemory,
    OutOfStorage,
    Other(Option<String>),
}

/// Where a sandbox keeps its files. This also determines how the storage limit is enforced.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Scratch {
    Disk,
    /// Files then count towards the memory cap too.
    Memory {
        because: String,
    },
}

/// Dropping it destroys the container or pod.
pub struct Sandbox {
    pub link: Link,
    pub scratch: Scratch,
    pub spec: Spec,
    pub caps: Caps,
    /// None for a spare. Once it is set, it never changes.
    pub workspace: Option<Name>,
    pub notes: PoolNotes,
    /// What the last job began by importing, according to the guest.
    pub last_libraries: Vec<String>,
    /// What the guest saw when it proved its confinement.
    pub seen: String,
    instance: Box<dyn Instance>,
    /// How many `ready` messages the guest has yet to send before it can take a job.
    readies_owed: u8,
    readiness: Readiness,
    /// While a warm-up is under way, the popular steps that it was given.
    warm_up: Option<Vec<String>>,
    is_in_session: bool,
    is_broken: bool,
    homes: Vec<String>,
}

/// What the pool remembers about a sandbox from one job to the next.
#[derive(Default)]
pub struct PoolNotes {
    pub has_served: bool,
    /// Whether its next job has had to wait for it to start.
    pub was_started_for_job: bool,
    /// How many jobs in a row have had to wait for it.
    pub waits_in_a_row: u32,
    /// How many jobs it has served while it was cold, and how many of them have interrupted a warm-up.
    pub cold_jobs: u32,
    pub interruptions: u32,
    pub popular_tried: Vec<Vec<String>>,
}

impl Sandbox {
    pub fn new(spec: &Spec, caps: Caps, scratch: Scratch, instance: impl Instance + 'static, pipes: Pipes) -> Self {
        Self {
            link: Link::new(pipes),
            scratch,
            spec: spec.clone(),
            caps,
            workspace: None,
            notes: PoolNotes::default(),
            last_libraries: Vec::new(),
            seen: String::new(),
            instance: Box::new(instance),
            readies_owed: 0,
            readiness: Readiness::default(),
            warm_up: None,
            is_in_session: false,
            is_broken: false,
            homes: Vec::new(),
        }
    }

    /// Sends the guest its code and settings, and waits until it can take a job.
    pub async fn greet(&mut self, confinement: &Confinement) -> Result<(), Problem> {
        self.link.tunnels = Tunnels::new(&self.spec.network);
        self.request(&setup::hello(&self.spec, self.caps, confinement));
        let first = tokio::time::timeout(START_TIMEOUT, self.link.receive()).await.unwrap_or(Err(LinkError::Stalled));
        match first.map_err(|error| self.did_not_start(&error))? {
            Incoming::Message(FromGuest::Confined { seen }) => self.seen = format!("{seen:.MAX_QUOTED_CHARACTERS$}"),
            Incoming::Message(FromGuest::Unconfined { cause }) => return Err(self.refuse(&cause)),
            _ => return Err(self.did_not_start(&LinkError::Violation("it spoke out of turn"))),
        }
        self.await_start().await
    }

    pub fn refuse(&self, cause: &str) -> Problem {
        Problem::new(
            Code::CapUnenforceable,
            format!("a sandbox of `{}` is not confined: {cause:.MAX_QUOTED_CHARACTERS$}", self.spec.environment),
            "Correct the settings of the engine or the cluster. docs/reference/hosts.md says what each one needs.",
        )
    }

    pub async fn learn(&mut self, imports: &Imports) -> Result<(), Problem> {
        if self.spec.may_preload && !imports.libraries.is_empty() {
            self.request(&ToGuest::Learn { imports });
        }
        self.await_start().await
    }

    async fn await_start(&mut self) -> Result<(), Problem> {
        self.await_ready(START_TIMEOUT).await.map_err(|error| self.did_not_start(&error))
    }

    fn did_not_start(&self, error: &LinkError) -> Problem {
        Problem::new(
            Code::SandboxFailed,
            format!("a sandbox of `{}` did not start: {}", self.spec.environment, self.explain(error)),
            "The image needs Python 3.9 or later as `python3`. `hotbed doctor` checks the rest.",
        )
    }

    /// Queues a message that the guest answers with `ready`.
    fn request(&mut self, message: &impl Serialize) {
        self.link.send(message).expect("a request is small");
        self.readies_owed += 1;
    }

    pub fn can_take(&self, caps: Caps) -> bool {
        let is_resizable = self.instance.is_resizable();
        caps == self.caps || (is_resizable && (caps.storage == self.caps.storage || self.scratch == Scratch::Disk))
    }

    /// Returns whether it worked. The guest goes first, because it may have to free memory.
    pub async fn set_caps(&mut self, caps: Caps) -> bool {
        let before = std::mem::replace(&mut self.caps, caps);
        if caps == before {
            return true;
        }
        let inodes = setup::inodes(caps.storage);
        self.request(&ToGuest::Caps { memory_bytes: caps.memory, storage_bytes: caps.storage, inodes });
        self.await_ready(STALL_TIMEOUT).await.is_ok()
            && (caps.memory == before.memory || self.instance.set_memory(caps.memory).await)
    }

    /// Takes in what the guest has said at the end of a job.
    pub fn note_done(&mut self, done: &mut Done, is_in_session: bool) {
        self.is_in_session = is_in_session;
        self.homes = bounded(std::mem::take(&mut done.homes));
        self.last_libraries = bounded(std::mem::take(&mut done.libraries));
        self.notes.cold_jobs = if self.is_cold() { self.notes.cold_jobs.saturating_add(1) } else { 0 };
    }

    pub fn note_restored(&mut self) {
        self.is_in_session = true;
    }

    /// Ends any session, and closes the last job's connections so that the next sees nothing of them.
    pub fn begin_wipe(&mut self) {
        self.link.tunnels = Tunnels::new(&self.spec.network);
        if std::mem::take(&mut self.is_in_session) {
            // The guest has dropped its other fork servers for the session's sake.
            self.notes = PoolNotes { has_served: true, ..PoolNotes::default() };
            self.request(&ToGuest::EndSession);
            self.is_alive();
        } else {
            self.readies_owed += 1;
        }
    }

    pub fn begin_warm_up(&mut self, popular: &[String], is_host_busy: bool) {
        self.request(&ToGuest::WarmUp { popular, is_host_busy });
        self.warm_up = Some(popular.to_vec());
        self.is_alive();
    }

    /// Stops any warm-up that does not end within `patience`.
    pub async fn end_warm_up(&mut self, patience: Duration) {
        let has_ended = !patience.is_zero() && self.is_warming_up() && self.await_ready(patience).await.is_ok();
        if !has_ended && self.warm_up.take().is_some() {
            self.notes.interruptions += u32::from(self.is_cold());
            self.link.send(&ToGuest::Stop { shows_stacks: false }).expect("a stop is small");
        }
    }

    /// This and the following are as of the last call to `is_alive` or `await_ready`.
    pub fn is_ready(&self) -> bool {
        self.readies_owed == 0
    }

    pub fn is_warming_up(&self) -> bool {
        self.warm_up.is_some()
    }

    pub fn is_cold(&self) -> bool {
        self.readiness.is_cold
    }

    pub fn is_spare(&self) -> bool {
        self.workspace.is_none()
    }

    pub fn has_imported(&self, package: &str) -> bool {
        self.readiness.packages.iter().any(|imported| imported == package)
    }

    pub fn has_home(&self, version: &str) -> bool {
        self.homes.iter().any(|held| held == version)
    }

    pub fn memory_bytes(&self) -> u64 {
        self.readiness.memory_bytes.min(self.caps.memory.0)
    }

    pub async fn await_ready(&mut self, timeout: Duration) -> Result<(), LinkError> {
        while !self.is_ready() {
            let frame = tokio::time::timeout(timeout, self.link.receive()).await;
            self.note_idle_frame(frame.map_err(|_| LinkError::Stalled)?)?;
        }
        Ok(())
    }

    /// Sends what is queued and reads what the guest has sent since its last job, without waiting.
    pub fn is_alive(&mut self) -> bool {
        while let Some(frame) = tokio::task::unconstrained(self.link.receive()).now_or_never() {
            if self.note_idle_frame(frame).is_err() {
                return false;
            }
        }
        !self.is_broken && !self.instance.has_ended()
    }

    fn note_idle_frame(&mut self, frame: Result<Incoming, LinkError>) -> Result<(), LinkError> {
        let readiness = match frame {
            Ok(Incoming::Message(FromGuest::Ready(readiness))) if !self.is_ready() && !self.is_broken => readiness,
            other => {
                self.is_broken = true;
                return other.and(Err(LinkError::Violation("it spoke out of turn")));
            }
        };
        self.readiness = Readiness { packages: bounded(readiness.packages), ..readiness };
        self.readies_owed -= 1;
        if self.is_ready()
            && let Some(popular) = self.warm_up.take()
        {
            // Whatever the guest says, it is not asked again before its next job.
            self.readiness.is_cold = false;
            self.notes.interruptions = 0;
            self.notes.popular_tried.extend(Some(popular).filter(|steps| !steps.is_empty()));
        }
        Ok(())
    }

    /// Describes a broken link, with the last line of the guest's stderr.
    pub fn explain(&self, error: &LinkError) -> String {
        match self.instance.stderr().lines().last() {
            Some(line) => format!("{error} ({line})"),
            None => error.to_string(),
        }
    }

    pub fn memory_alarm(&self) -> Option<MemoryAlarm> {
        self.instance.memory_alarm()
    }

    /// Call this only once the stream has closed.
    pub async fn end_cause(&mut self) -> EndCause {
        self.instance.end_cause().await
    }
}

/// The service keeps these lists of a guest's, so it limits them.
fn bounded(names: Vec<String>) -> Vec<String> {
    names.into_iter().take_while(|name| name.len() <= MAX_NAME_BYTES).take(MAX_NAMES).collect()
}
