//! A workspace's storage use, and the reasons why a write may not fit.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Code, Duration, Problem, Size};

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Usage {
    /// The total that counts towards the quota: outputs, uploads, saved sessions and records.
    pub stored_bytes: Size,
    /// The part of `stored_bytes` that is used by the records of runs and calls.
    pub record_bytes: Size,
    pub quota_bytes: Option<Size>,
    pub retention_seconds: Option<Duration>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Shortage {
    Quota,
    /// The service's disk is down to its reserve.
    Disk,
}

impl Shortage {
    pub fn remedy(self) -> &'static str {
        match self {
            Self::Quota => {
                "Store less, close sessions, have an admin delete old runs and uploads, or ask for a larger quota."
            }
            Self::Disk => {
                "Store less, close sessions, have an admin delete old runs and uploads, or ask for more disk."
            }
        }
    }

    /// `subject` is what was to be stored, such as "the upload".
    pub fn refuse(self, subject: &str) -> Problem {
        Problem::new(Code::TooLarge, format!("{subject} does not fit {self}"), self.remedy())
    }
}

/// Writes a phrase that follows the words "does not fit".
impl fmt::Display for Shortage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Quota => "the workspace's storage quota",
            Self::Disk => "the service's disk, which is down to its reserve",
        })
    }
}
