//! The timestamp type of records and of the API.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A timestamp in RFC 3339 format.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("format" = "date-time"))]
pub struct Time(#[schemars(with = "String")] pub jiff::Timestamp);

impl Time {
    pub fn now() -> Self {
        Self(jiff::Timestamp::now())
    }
}

/// Shows whole seconds only, for people to read.
impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.0}", self.0)
    }
}
