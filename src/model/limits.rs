//! The resource limits of runs, and the checks on requested limits.

use std::fmt::Display;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Code, Duration, Problem, Size};

/// The resource limits that apply to a run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Limits {
    #[serde(rename = "memory_bytes")]
    pub memory: Size,
    #[serde(rename = "storage_bytes")]
    pub storage: Size,
    #[serde(rename = "timeout_seconds")]
    pub timeout: Duration,
    pub cpus: u32,
    pub processes: u32,
}

/// Limits to use instead of the defaults. A limit that is left out keeps its default.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LimitRequest {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<Size>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub storage: Option<Size>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Duration>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpus: Option<u32>,
    /// The maximum number of processes and threads, counted together.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub processes: Option<u32>,
}

impl Limits {
    pub const DEFAULT: Self = Self {
        memory: Size(10 << 30),
        storage: Size(10 << 30),
        timeout: Duration::seconds(15 * 60),
        cpus: 4,
        processes: 512,
    };

    /// The lowest limits under which the guest itself can still work.
    const FLOOR: Self = Self {
        memory: Size::megabytes(48),
        storage: Size::megabytes(1),
        timeout: Duration(std::time::Duration::from_millis(1)),
        cpus: 1,
        processes: 16,
    };

    pub fn with(self, request: LimitRequest) -> Self {
        Self {
            memory: request.memory.unwrap_or(self.memory),
            storage: request.storage.unwrap_or(self.storage),
            timeout: request.timeout.unwrap_or(self.timeout),
            cpus: request.cpus.unwrap_or(self.cpus),
            processes: request.processes.unwrap_or(self.processes),
        }
    }

    pub fn at_most(self, ceiling: Self) -> Self {
        Self {
            memory: self.memory.min(ceiling.memory),
            storage: self.storage.min(ceiling.storage),
            timeout: self.timeout.min(ceiling.timeout),
            cpus: self.cpus.min(ceiling.cpus),
            processes: self.processes.min(ceiling.processes),
        }
    }
}

impl LimitRequest {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn check_within(&self, ceiling: Limits) -> Result<(), Problem> {
        check("memory", self.memory, Limits::FLOOR.memory, ceiling.memory)?;
        check("storage", self.storage, Limits::FLOOR.storage, ceiling.storage)?;
        check("timeout", self.timeout, Limits::FLOOR.timeout, ceiling.timeout)?;
        check("cpus", self.cpus, Limits::FLOOR.cpus, ceiling.cpus)?;
        check("processes", self.processes, Limits::FLOOR.processes, ceiling.processes)
    }
}

fn check<T: Ord + Display>(cap: &str, asked: Option<T>, floor: T, ceiling: T) -> Result<(), Problem> {
    match asked {
        Some(asked) if asked > ceiling => Err(Problem::new(
            Code::LimitExceeded,
            format!("a {cap} limit of {asked} is above the ceiling of {ceiling}"),
            format!(
                "Ask for {ceiling} or less. A run stays within its environment's `limits`, \
                 and those within `ceiling` in the operator's config.yaml."
            ),
        )),
        Some(asked) if asked < floor => Err(Problem::invalid(
            format!("a {cap} limit of {asked} is too small to run anything"),
            format!("Ask for {floor} or more."),
        )),
        _ => Ok(()),
    }
}
