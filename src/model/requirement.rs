//! Python package requirements, and the locks that pin their versions and hashes.

use pep508_rs::VersionOrUrl;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Problem, checked_string};

const HASH_OPTION: &str = " --hash=";
const DIGEST_COMMENT: &str = "# made for: ";

// Not `VerbatimUrl`, which would expand `${VARIABLES}` from the service's own environment.
type Parsed = pep508_rs::Requirement<url::Url>;

checked_string!(
    /// A Python requirement in pip's syntax, such as `geopandas>=1` or `requests[socks]`.
    Requirement,
    |text| parse(text).map(drop)
);

fn parse(text: &str) -> Result<Parsed, Problem> {
    let mut parts = text.split(HASH_OPTION);
    let wanted = parts.next().unwrap_or_default();
    let refuse = |fault: &dyn std::fmt::Display| {
        let hint = "Write one such as pandas or \"pandas>=2,<3\", in quotes if it has a comma.";
        Problem::invalid(format!("{wanted:?} is not a requirement: {fault}"), hint)
    };
    if text.contains(char::is_control) || wanted.contains(" -") {
        return Err(refuse(&"it has options, or more than one line"));
    }
    if !parts.all(|hash| hash.chars().all(|character| character.is_ascii_alphanumeric() || character == ':')) {
        return Err(refuse(&"one of its hashes is malformed"));
    }
    let parsed: Parsed = wanted.parse().map_err(|error: pep508_rs::Pep508Error<url::Url>| refuse(&error.message))?;
    match &parsed.version_or_url {
        Some(VersionOrUrl::Url(url)) if !matches!(url.scheme(), "http" | "https") || url.password().is_some() => {
            let message = format!("the address of {} is not a plain http or https one", parsed.name);
            Err(Problem::invalid(message, "Publish the package to an index, and list that under `indexes`."))
        }
        _ => Ok(parsed),
    }
}

impl Requirement {
    fn parsed(&self) -> Parsed {
        parse(self).expect("checked when made")
    }

    /// Returns the package's normalised name.
    pub fn distribution(&self) -> String {
        self.parsed().name.to_string()
    }

    /// Returns the whole requirement in normalised form, without hashes.
    pub fn canonical(&self) -> String {
        self.parsed().to_string()
    }

    /// Whether the requirement has an environment marker, and so applies only on some platforms.
    pub fn has_marker(&self) -> bool {
        !self.parsed().marker.is_true()
    }

    pub fn without_hashes(&self) -> &str {
        self.split(HASH_OPTION).next().unwrap_or_default()
    }

    pub fn hashes(&self) -> impl Iterator<Item = &str> {
        self.split(HASH_OPTION).skip(1)
    }

    /// A version that cannot be parsed is allowed only if the requirement names no versions.
    pub fn allows_version(&self, version: &str) -> bool {
        match self.parsed().version_or_url {
            Some(VersionOrUrl::VersionSpecifier(range)) => {
                version.parse().is_ok_and(|version| range.contains(&version))
            }
            _ => true,
        }
    }

    /// Whether this dependency of `parent` may apply, given the extras with which `parent` is asked for.
    pub fn may_be_needed_by(&self, parent: &Self) -> bool {
        self.parsed().marker.evaluate_extras(&parent.parsed().extras)
    }

    fn is_met_by(&self, pin: &Parsed) -> bool {
        let wanted = self.parsed();
        wanted.name == pin.name
            && match (&wanted.version_or_url, &pin.version_or_url) {
                (Some(VersionOrUrl::VersionSpecifier(range)), Some(VersionOrUrl::VersionSpecifier(pinned))) => {
                    pinned.iter().all(|pinned| range.contains(pinned.version()))
                }
                _ => true,
            }
    }
}

/// Splits a requirements file into numbered lines as pip does: continuations are joined and comments are removed.
pub fn logical_lines(text: &str) -> Vec<(usize, String)> {
    let mut lines: Vec<(usize, String)> = Vec::new();
    let mut is_continued = false;
    for (index, line) in text.lines().enumerate() {
        if !is_continued {
            lines.push((index + 1, String::new()));
        }
        let words: Vec<_> = line.split_whitespace().take_while(|word| !word.starts_with('#')).collect();
        let content = words.join(" ");
        is_continued = content.ends_with('\\');
        let (_, joined) = lines.last_mut().expect("pushed above");
        *joined += if line.starts_with(char::is_whitespace) && !joined.ends_with(' ') { " " } else { "" };
        *joined += content.trim_end_matches('\\');
    }
    let tidy = |(number, line): (usize, String)| (number, line.trim().replace(" --hash ", HASH_OPTION));
    lines.into_iter().map(tidy).filter(|(_, line)| !line.is_empty()).collect()
}

/// Every package of an environment, with its version and hashes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Lock {
    /// A hash of the requirements from which the lock was made.
    pub digest: String,
    pub pins: Vec<Requirement>,
}

impl Lock {
    /// Parses a lock file. An error comes with the number of the offending line.
    pub fn parse(text: &str) -> Result<Self, (usize, Problem)> {
        let digest = text.lines().find_map(|line| line.strip_prefix(DIGEST_COMMENT)).unwrap_or_default();
        let pins = logical_lines(text).into_iter().map(|(number, line)| line.parse().map_err(|error| (number, error)));
        Ok(Self { digest: digest.trim().to_owned(), pins: pins.collect::<Result<_, _>>()? })
    }

    /// Whether the lock was made for exactly these requirements, and its pins have hashes and still satisfy them.
    pub fn fits(&self, digest: &str, requirements: &[Requirement]) -> bool {
        if self.digest != digest || self.pins.iter().any(|pin| pin.hashes().next().is_none()) {
            return false;
        }
        let pins: Vec<_> = self.pins.iter().map(Requirement::parsed).collect();
        requirements.iter().all(|wanted| wanted.has_marker() || pins.iter().any(|pin| wanted.is_met_by(pin)))
    }

    /// Replaces a pin's hashes with those that its requirement lists, if any,
    /// so that only those files can be installed.
    pub fn keep_hashes_of(&mut self, requirements: &[Requirement]) {
        for wanted in requirements.iter().filter(|wanted| wanted.hashes().next().is_some()) {
            for pin in self.pins.iter_mut().filter(|pin| wanted.is_met_by(&pin.parsed())) {
                let parts: Vec<_> = [pin.without_hashes()].into_iter().chain(wanted.hashes()).collect();
                *pin = Requirement(parts.join(HASH_OPTION));
            }
        }
    }

    /// Formats the pins as a requirements file.
    pub fn pins_text(&self) -> String {
        self.pins.iter().map(|pin| pin.replace(HASH_OPTION, " \\\n    --hash=") + "\n").collect()
    }

    pub fn file_text(&self) -> String {
        format!("# Written by `hotbed env lock`.\n{DIGEST_COMMENT}{}\n{}", self.digest, self.pins_text())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_requirement_is_never_an_installers_option() {
        for text in
            ["-e .", "--index-url=x", "a\n--no-deps", "a --config-settings=x", "a @ file:///etc", "a --hash=b -e"]
        {
            assert!(text.parse::<Requirement>().is_err(), "{text:?}");
        }
    }

    #[test]
    fn a_lock_fits_only_what_it_was_made_for() {
        let lock = Lock::parse("# made for: d\r\nSix==1.16.0 \\\r\n    --hash=sha256:ab  # via x\r\n").unwrap();
        assert_eq!(Lock::parse(&lock.file_text()).unwrap(), lock);
        let fits = |digest, wanted: &str| lock.fits(digest, &[wanted.parse().unwrap()]);
        assert!(fits("d", "six>=1") && fits("d", "colorama; os_name == 'nt'"));
        assert!(!fits("other", "six") && !fits("d", "six>=2") && !fits("d", "idna"));
    }
}
