//! The operator's settings: `config.yaml`, environment variables and the state folder.

mod cluster;
pub mod downloads;
mod state_folder;
mod variables;

use std::path::PathBuf;

use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

pub use cluster::{BucketUrl, Isolation, Kubernetes};
pub use state_folder::StateFolder;
use variables::DATABASE_VARIABLE;
pub use variables::{affects_service, is_for_bucket};

use crate::model::{Duration, HINT_SEPARATOR, LimitRequest, Limits, Problem, Size};
use crate::text;

const MIN_LEASE: Duration = Duration::seconds(3);
const MAX_LEASE: Duration = Duration::seconds(3600);

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    ceiling: LimitRequest,
    pub scratch: ScratchChoice,
    /// How many runs may execute at once.
    pub slots: std::num::NonZeroU16,
    /// Unless the file sets them, the slots follow from the engine's cores once those are known.
    #[serde(skip)]
    pub are_slots_set: bool,
    /// How many runs of one workspace may wait for a slot.
    pub queue: u16,
    pub reserve: Reserve,
    /// The most memory for idle sandboxes. By default it depends on the engine's.
    pub pool_memory: Option<Size>,
    /// The most sandboxes of one kind that are started ahead of demand.
    pub spares: u16,
    /// The most disk space for the packages that runs have installed.
    pub package_cache: Size,
    /// How many sessions of one workspace may be awake.
    pub sessions: u16,
    /// How many live sessions of one workspace may be running.
    pub live_sessions: u16,
    /// How long an unused session stays awake.
    pub session_idle: Duration,
    /// How long an unused session keeps its saved state.
    pub session_expiry: Duration,
    pub sandbox_idle: Duration,
    pub service_idle: Duration,
    /// How long the service waits for runs to finish after SIGTERM.
    pub drain: Duration,
    /// The key file for secrets, instead of `secrets.key` in the state folder.
    pub secret_key_file: Option<PathBuf>,
    /// The URL of a Postgres database to use instead of SQLite in the state folder.
    pub database: Option<SecretString>,
    /// An S3 bucket for stored files, instead of the state folder.
    pub files: Option<BucketUrl>,
    /// How long an unresponsive replica keeps its runs and sessions before the others declare it dead.
    pub lease: Duration,
    /// If set, sandboxes are Kubernetes pods instead of containers on the engine.
    pub kubernetes: Option<Kubernetes>,
}

/// The memory and disk space to leave free on the host. When less is free, runs execute one at a time.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Reserve {
    pub memory: Size,
    pub disk: Size,
}

impl Default for Reserve {
    fn default() -> Self {
        Self { memory: Size::megabytes(512), disk: Size::megabytes(1024) }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ScratchChoice {
    Auto,
    Loop,
    Tmpfs,
}

pub fn usual_slots(cores: usize) -> u16 {
    (cores * 2).clamp(4, 64) as u16
}

impl Default for Config {
    fn default() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let slots = usual_slots(cores);
        Self {
            ceiling: LimitRequest::default(),
            scratch: ScratchChoice::Auto,
            slots: slots.try_into().expect("at least 4"),
            are_slots_set: false,
            queue: 100,
            reserve: Reserve::default(),
            pool_memory: None,
            spares: 2 * slots,
            package_cache: Size::megabytes(2048),
            sessions: 64,
            live_sessions: 32,
            session_idle: Duration::seconds(30 * 60),
            session_expiry: Duration::seconds(30 * 24 * 3600),
            sandbox_idle: Duration::seconds(15 * 60),
            service_idle: Duration::seconds(30 * 60),
            drain: Duration::seconds(15 * 60),
            secret_key_file: None,
            database: None,
            files: None,
            lease: Duration::seconds(15),
            kubernetes: None,
        }
    }
}

impl Config {
    pub fn load(state_folder: &StateFolder) -> Result<Self, Problem> {
        let path = state_folder.config_file();
        let refuse = |fault: &dyn std::fmt::Display| {
            let fault = format!("{}: {fault}", path.display());
            let parts = fault.split_once(HINT_SEPARATOR);
            let (cause, hint) = parts.unwrap_or((&fault, "Correct the file, or remove it for the defaults."));
            Problem::invalid(cause, hint)
        };
        let text = if path.exists() { text::read_file(&path)? } else { String::new() };
        let mut config =
            serde_yaml::from_str::<Option<Self>>(&text).map_err(|error| refuse(&error))?.unwrap_or_default();
        config.are_slots_set =
            serde_yaml::from_str(&text).is_ok_and(|file: serde_yaml::Value| file.get("slots").is_some());
        let given = std::env::var(DATABASE_VARIABLE).ok().filter(|url| !url.trim().is_empty());
        config.database = given.map(|url| url.trim().into()).or(config.database);
        let scheme = config.database.as_ref().map(|url| url.expose_secret().split("://").next().unwrap_or_default());
        if scheme.is_some_and(|scheme| !["postgres", "postgresql"].contains(&scheme)) {
            let message = format!("`database` or {DATABASE_VARIABLE} is not an address of Postgres");
            return Err(Problem::invalid(message, "Write one such as postgres://hotbed@db.example.com/hotbed."));
        }
        if !(MIN_LEASE..=MAX_LEASE).contains(&config.lease) {
            return Err(refuse(&format_args!("`lease` is from {MIN_LEASE} to {MAX_LEASE}")));
        }
        let sane = Limits {
            memory: Size(1 << 50),
            storage: Size(1 << 43),
            timeout: Duration::seconds(365 * 24 * 3600),
            cpus: 4096,
            processes: 1 << 22,
        };
        config.ceiling.check_within(sane).map_err(|problem| refuse(&problem))?;
        Ok(config)
    }

    /// How many cores the sandboxes are taken to have. It follows from `slots`, since they may be on another machine.
    pub fn cores(&self) -> usize {
        usize::from(self.slots.get()).div_ceil(2)
    }

    pub fn ceiling(&self) -> Limits {
        Limits::DEFAULT.with(self.ceiling)
    }
}
