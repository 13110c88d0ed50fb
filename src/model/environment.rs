use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{LimitRequest, Name, Problem, checked_string};

/// A named image, and how code is run in it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Environment {
    pub kind: String,
    pub name: Name,
    pub description: String,
    #[serde(default)]
    pub instructions: Option<String>,
    #[serde(default)]
    pub packages: Vec<Requirement>,
    #[serde(default)]
    pub system_packages: Vec<SystemPackage>,
    #[serde(default)]
    pub preload: Vec<String>,
    #[serde(default)]
    pub check: Option<String>,
    #[serde(default)]
    pub limits: LimitRequest,
}

checked_string!(
    /// A Python package as pip would take it, such as `geopandas>=1` or `requests[socks]`.
    Requirement,
    |text| parse_requirement(text).map(drop)
);

// Not `VerbatimUrl`, which would expand `${VARIABLES}` from the service's own environment.
fn parse_requirement(text: &str) -> Result<pep508_rs::Requirement<url::Url>, Problem> {
    let refuse = |fault: &dyn std::fmt::Display| {
        Problem::invalid(format!("{text:?} is not a requirement: {fault}"), "Write one such as pandas or pandas>=2.")
    };
    if text.contains(char::is_control) {
        return Err(refuse(&"it is not one plain line"));
    }
    text.parse().map_err(|error: pep508_rs::Pep508Error<url::Url>| refuse(&error.message))
}

impl Requirement {
    /// In the normalised spelling.
    pub fn distribution(&self) -> String {
        parse_requirement(self).expect("checked when made").name.to_string()
    }
}

checked_string!(
    /// A Debian package, optionally with `=version`. It is safe as a word of a shell command.
    SystemPackage,
    check_system_package
);

fn check_system_package(text: &str) -> Result<(), Problem> {
    let allowed = |character: char| character.is_ascii_alphanumeric() || "+-.:=~".contains(character);
    // To apt, a final hyphen means "remove".
    if text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.chars().all(allowed)
        && !text.ends_with('-')
    {
        return Ok(());
    }
    Err(Problem::invalid(format!("{text:?} is not a Debian package"), "Give each name alone, such as gdal-bin."))
}
