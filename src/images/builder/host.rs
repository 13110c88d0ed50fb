//! The proxies, indexes and certificates that this host uses to download packages. They do not affect an image's
//! content, so they are not part of its cache key.

use secrecy::{ExposeSecret, SecretString};
use url::{Host, Url};

use crate::config::downloads::{self, variable};
use crate::model::{Index, Problem};

const PROXY_VARIABLES: [&str; 4] = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"];

/// An environment's own package indexes.
#[derive(Default)]
pub struct Access {
    /// The workspace that owns the credentials. It is empty if there are none.
    pub scope: String,
    /// Each index, with its password if it has one.
    pub indexes: Vec<(Index, Option<SecretString>)>,
}

pub struct HostSettings {
    pub(super) certificates: String,
    pub(super) debian_mirror: Option<String>,
    /// The variables that `online.sh` exports for apt, pip and uv.
    variables: Vec<(String, String)>,
    /// The variables for an environment's own indexes. They are separate so that they cannot affect the build's network
    /// mode, which only the operator may choose.
    index_variables: Vec<(String, String)>,
}

impl HostSettings {
    pub fn read(access: &Access) -> Result<Self, Problem> {
        let mut variables = Vec::new();
        let mut set = |names: [&str; 2], value: Option<String>| {
            variables.extend(value.iter().flat_map(|value| names.map(|name| (name.to_owned(), value.clone()))));
        };
        for name in PROXY_VARIABLES {
            let lower = name.to_lowercase();
            set([name, &lower], variable(&lower).or_else(|| variable(name)));
        }
        set(["UV_DEFAULT_INDEX", "PIP_INDEX_URL"], downloads::default_index());
        set(["UV_EXTRA_INDEX_URL", "PIP_EXTRA_INDEX_URL"], downloads::extra_indexes());
        let debian_mirror = variable("HOTBED_DEBIAN_MIRROR");
        variables.extend(debian_mirror.clone().map(|mirror| ("DEBIAN_MIRROR".to_owned(), mirror)));
        Ok(Self {
            certificates: downloads::authorities()?,
            debian_mirror,
            variables,
            index_variables: index_variables(access),
        })
    }

    /// The build's network mode, or `None` for the engine's default. Unless HOTBED_BUILD_NETWORK is set, the host's
    /// network is used if a proxy or an index is on loopback, because no other network can reach it.
    pub(super) fn network(&self) -> Option<String> {
        variable("HOTBED_BUILD_NETWORK").or_else(|| self.uses_loopback().then(|| "host".to_owned()))
    }

    pub(super) fn uses_loopback(&self) -> bool {
        let is_loopback = |url: Url| match url.host() {
            Some(Host::Domain(name)) => name == "localhost",
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            None => false,
        };
        self.urls().any(is_loopback)
    }

    /// All variables as `NAME=value` lines, which is the format that `online.sh` reads.
    pub(super) fn settings(&self) -> String {
        let all = self.variables.iter().chain(&self.index_variables);
        all.map(|(name, value)| format!("{name}={}\n", value.replace('\n', " "))).collect()
    }

    /// The proxy variables in both upper and lower case, because apt reads only the lower-case names.
    pub(super) fn proxy_variables(&self) -> impl Iterator<Item = (&String, &String)> {
        let all = self.variables.iter().map(|(name, value)| (name, value));
        all.filter(|(name, _)| PROXY_VARIABLES.contains(&name.to_uppercase().as_str()))
    }

    pub(super) fn hide_passwords(&self, line: &str) -> String {
        let passwords = self.urls().filter_map(|url| url.password().map(str::to_owned));
        let of_indexes = self.index_variables.iter().filter(|(name, _)| name.ends_with("_PASSWORD"));
        passwords
            .chain(of_indexes.map(|(_, password)| password.clone()))
            .fold(line.to_owned(), |line, password| line.replace(&password, "****"))
    }

    fn urls(&self) -> impl Iterator<Item = Url> {
        self.variables.iter().flat_map(|(_, value)| value.split_whitespace()).filter_map(|word| word.parse().ok())
    }
}

fn index_variables(access: &Access) -> Vec<(String, String)> {
    let mut variables = Vec::new();
    let mut named = Vec::new();
    for (number, (index, password)) in access.indexes.iter().enumerate() {
        named.push(format!("own{number}={}", index.url));
        if let Some(password) = password {
            variables.push((format!("UV_INDEX_OWN{number}_USERNAME"), index.username().to_owned()));
            variables.push((format!("UV_INDEX_OWN{number}_PASSWORD"), password.expose_secret().to_owned()));
        }
    }
    variables.extend((!named.is_empty()).then(|| ("UV_INDEX".to_owned(), named.join(" "))));
    variables
}
