//! Timestamps and time zones.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Problem, checked_string};

/// A timestamp in RFC 3339 format.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("format" = "date-time"))]
pub struct Time(#[schemars(with = "String")] pub jiff::Timestamp);

impl Time {
    pub fn now() -> Self {
        Self(jiff::Timestamp::now())
    }
}

/// As people type it: RFC 3339, a date with or without a time in this machine's zone, or how long ago.
impl std::str::FromStr for Time {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let local = || text.parse::<jiff::civil::DateTime>().ok()?.to_zoned_datetime(jiff::tz::TimeZone::system()).ok();
        let ago = || jiff::Timestamp::now().checked_sub(text.parse::<super::Duration>().ok()?.0).ok();
        let time = text.parse().ok().or_else(|| Some(local()?.timestamp())).or_else(ago);
        let hint = "Write one such as 2h, 2027-01-31, `2027-01-31 14:00` or 2027-01-31T14:00:00Z.";
        time.map(Self).ok_or_else(|| Problem::invalid(format!("{text:.60?} is no time"), hint))
    }
}

/// Shows whole seconds only, for people to read.
impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.0}", self.0)
    }
}

checked_string!(
    /// The IANA name of a time zone, such as `Europe/Paris`.
    TimeZoneName,
    check_time_zone
);

fn check_time_zone(text: &str) -> Result<(), Problem> {
    let zone = jiff::tz::TimeZone::get(text).ok();
    let hint = match zone.as_ref().and_then(jiff::tz::TimeZone::iana_name) {
        Some(name) if name == text => return Ok(()),
        // The lookup ignores case, but a sandbox finds the zone by a file name.
        Some(name) => format!("Write it as {name}."),
        None => "Use an IANA name, such as Europe/Paris.".to_owned(),
    };
    Err(Problem::invalid(format!("there is no time zone {text:?}"), hint))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_zone_is_spelt_as_its_file_is() {
        for name in ["UTC", "Europe/Paris", "America/Argentina/Buenos_Aires"] {
            assert!(name.parse::<TimeZoneName>().is_ok(), "{name}");
        }
        assert_eq!("europe/paris".parse::<TimeZoneName>().unwrap_err().hint, "Write it as Europe/Paris.");
        for name in ["", "Mars", "../../etc/passwd", "+02:00"] {
            assert!(name.parse::<TimeZoneName>().is_err(), "{name}");
        }
    }
}
