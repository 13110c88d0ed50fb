//! The definition of an environment, and the validated strings that it uses.

mod install;

use schemars::JsonSchema;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

pub use install::Install;

use super::{
    LimitRequest, ModuleName, Name, Network, Problem, Requirement, SecretName, SecretUse, TimeZoneName, Variables,
    checked_string,
};

/// A named image, with the limits, network access and secrets of the code that runs in it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Environment {
    #[serde(default, skip_serializing)]
    #[schemars(skip)]
    pub kind: IgnoredAny,
    /// The environment's name, which is unique in its workspace.
    pub name: Name,
    /// The workspace to store this definition in. It overrides the command's workspace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workspace: Option<Name>,
    /// What the environment is for. hotbed matches tasks against this text when it chooses an environment.
    #[serde(default)]
    pub description: String,
    /// Typical tasks, which help hotbed to choose this environment.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub examples: Vec<String>,
    /// Extensions of the files that the environment is meant for, which help hotbed to choose it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub file_types: Vec<String>,
    /// Instructions that are shown to an agent when this environment is chosen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instructions: Option<String>,
    /// A parent environment, whose image, packages, indexes and preloads this one inherits.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub extends: Option<Name>,
    /// A Debian-based image to build on, instead of debian:bookworm-slim.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base: Option<ImageReference>,
    /// An existing image to use instead of building one. It must have Python 3.9 or later as `python3`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<ImageReference>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub packages: Vec<Requirement>,
    /// The path of a requirements file, relative to this file. Its packages are added to `packages`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requirements: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub system_packages: Vec<SystemPackage>,
    /// Package indexes that are searched before the host's default index.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub indexes: Vec<Index>,
    /// Modules that a sandbox imports ahead, for sessions and for any code that uses a library.
    /// No secrets are available at that point.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub preload: Vec<ImportPath>,
    /// Modules that may be imported ahead of code that imports them, even if it does not begin with that.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub preload_on_use: Vec<ImportPath>,
    /// Code that `hotbed env verify` runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub check: Option<String>,
    #[serde(default, skip_serializing_if = "LimitRequest::is_empty")]
    pub limits: LimitRequest,
    /// Where runs may connect: `none`, `public`, or a list of hosts.
    #[serde(default, skip_serializing_if = "Network::is_none")]
    pub network: Network,
    /// What a run may add with pip, for itself or its session: `false`, `true`, or a list of packages.
    #[serde(default, skip_serializing_if = "Install::is_off")]
    pub install: Install,
    /// Environment variables for its runs. Preloaded modules see them too.
    #[serde(default, skip_serializing_if = "Variables::is_empty")]
    pub variables: Variables,
    /// The local time zone of its runs. The default is UTC.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timezone: Option<TimeZoneName>,
    /// With `false`, each run gets a new container.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reuse: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runtime: Option<Runtime>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub secrets: Vec<SecretUse>,
    /// Stored modules that code in this environment can import, at most 10.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub modules: Vec<ModuleName>,
}

impl Environment {
    /// Returns the name of the first field that is set and that affects the image's content, if there is one.
    pub fn image_field(&self) -> Option<&'static str> {
        let fields = [
            ("packages", !self.packages.is_empty()),
            ("system_packages", !self.system_packages.is_empty()),
            ("indexes", !self.indexes.is_empty()),
            ("extends", self.extends.is_some()),
            ("base", self.base.is_some()),
            ("image", self.image.is_some()),
        ];
        fields.into_iter().find_map(|(field, is_given)| is_given.then_some(field))
    }
}

/// A container runtime to use instead of the engine's default.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Runtime {
    /// gVisor.
    Runsc,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Index {
    pub url: IndexUrl,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub username: Option<String>,
    /// The secret that holds the password.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub password_secret: Option<SecretName>,
}

impl Index {
    pub fn username(&self) -> &str {
        self.username.as_deref().unwrap_or("__token__")
    }
}

checked_string!(
    /// An http or https URL without credentials.
    IndexUrl,
    check_index_url
);

fn check_index_url(text: &str) -> Result<(), Problem> {
    // The messages do not quote the URL, because it may contain a password.
    match text.parse::<url::Url>() {
        Ok(url) if url.password().is_some() || !url.username().is_empty() => Err(Problem::invalid(
            "an index's address holds credentials",
            "List it under `indexes` with `username` and `password_secret`.",
        )),
        Ok(url) if matches!(url.scheme(), "http" | "https") && !text.contains(char::is_whitespace) => Ok(()),
        _ => Err(Problem::invalid("an index's address is not a URL", "Write one such as https://example.com/simple.")),
    }
}

checked_string!(
    /// A Debian package, optionally with `=version`.
    SystemPackage,
    // apt reads a trailing hyphen as "remove this package".
    |text: &str| check_word(text, "+-.:=~", !text.ends_with('-'), "a Debian package", "gdal-bin")
);

checked_string!(
    /// An image's name, with its tag or digest.
    ImageReference,
    |text: &str| check_word(text, "-_.:/@", !text.contains("//"), "an image", "registry.example.com/team/geo:3")
);

checked_string!(
    /// A Python module's name as written after `import`, such as `matplotlib.pyplot`.
    ImportPath,
    |text: &str| check_word(text, "_.", !text.ends_with(".py"), "a module", "matplotlib.pyplot")
);

/// Accepts only text that is safe to use as one word in a Dockerfile or a shell command.
fn check_word(text: &str, punctuation: &str, is_fine: bool, what: &str, example: &str) -> Result<(), Problem> {
    let allowed = |character: char| character.is_ascii_alphanumeric() || punctuation.contains(character);
    if is_fine && text.starts_with(|first: char| first.is_ascii_alphanumeric()) && text.chars().all(allowed) {
        return Ok(());
    }
    Err(Problem::invalid(format!("{text:?} is not the name of {what}"), format!("Write one name, such as {example}.")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_name_can_add_to_a_dockerfile() {
        for text in ["", "a b", "a\nRUN x", "a;x", "$(x)", "`x`", "a\\", "-oAPT::x=1", "{{from}}", "a&&b", "'a'"] {
            assert!(text.parse::<SystemPackage>().is_err() && text.parse::<ImageReference>().is_err(), "{text:?}");
        }
        assert!(
            "g++".parse::<SystemPackage>().is_ok() && "localhost:5000/a/b@sha256:0a".parse::<ImageReference>().is_ok()
        );
    }
}
