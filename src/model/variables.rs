//! Plain environment variables and the time zone, as a definition or a run gives them.

use std::collections::BTreeMap;

use super::{Problem, SecretName, Size, checked_string};

const MAX_VALUE: Size = Size(64 << 10);
/// Well below the 2 MB with which Linux refuses to start a program.
const MAX_TOTAL: Size = Size(512 << 10);

pub type Variables = BTreeMap<SecretName, String>;

pub fn check_variables(variables: &Variables) -> Result<(), Problem> {
    let refuse = |message| Err(Problem::invalid(message, "Pass large or binary data in a file."));
    for (name, value) in variables {
        if value.contains('\0') || value.len() as u64 > MAX_VALUE.0 {
            return refuse(format!("the variable {name} must be text of at most {MAX_VALUE}, with no NUL in it"));
        }
    }
    if variables.iter().map(|(name, value)| (name.len() + value.len()) as u64).sum::<u64>() > MAX_TOTAL.0 {
        return refuse(format!("the variables are larger than {MAX_TOTAL} in all"));
    }
    Ok(())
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
