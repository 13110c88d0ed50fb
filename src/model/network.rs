//! Parses and prints the `network` setting. The `egress` module enforces it.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use url::Host;

use super::{HINT_SEPARATOR, Problem, as_text};

const WEB_PORTS: [u16; 2] = [80, 443];
const MAX_HOST_BYTES: usize = 253;

/// Where an environment's runs may connect. Empty means nowhere.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Network(pub Vec<Destination>);

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Destination {
    /// Every public address, on any port.
    Public,
    /// One host. Without a port, ports 80 and 443 are allowed.
    Host(Host, Option<u16>),
    /// Every subdomain of this domain, written `*.example.com`. The domain itself is not included.
    Below(String, Option<u16>),
}

as_text!(Destination, "A host such as api.example.com, db.internal:5432 or *.example.com, or the word public.");

/// Parses a host into its canonical form: lower case, Punycode for international names, and standard IP notation.
pub fn parse_host(text: &str) -> Option<Host> {
    let is_label =
        |label: &str| !label.is_empty() && label.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    match Host::parse(text.strip_suffix('.').unwrap_or(text)).ok()? {
        Host::Domain(name) if name.len() > MAX_HOST_BYTES || !name.split('.').all(is_label) => None,
        host => Some(host),
    }
}

impl Destination {
    /// Returns the allowed ports. An empty list means all ports.
    pub fn ports(&self) -> &[u16] {
        match self {
            Self::Public => &[],
            Self::Host(_, port) | Self::Below(_, port) => port.as_ref().map_or(&WEB_PORTS, std::slice::from_ref),
        }
    }

    pub fn covers(&self, host: &Host, port: u16) -> bool {
        let is_its_host = match (self, host) {
            (Self::Public, _) => return true,
            (Self::Host(listed, _), _) => listed == host,
            (Self::Below(domain, _), Host::Domain(name)) => {
                name.strip_suffix(domain).is_some_and(|rest| rest.ends_with('.'))
            }
            (Self::Below(..), _) => false,
        };
        is_its_host && self.ports().contains(&port)
    }
}

impl FromStr for Destination {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let read = |text: &str| {
            let (name, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
                Some((name, port)) => (name, Some(port.parse().ok().filter(|&port| port > 0)?)),
                None => (text, None),
            };
            match (name.strip_prefix("*.").map(parse_host), &*text.to_lowercase()) {
                (_, "public") => Some(Self::Public),
                (_, "none") => None,
                (None, _) => Some(Self::Host(parse_host(name)?, port)),
                (Some(Some(Host::Domain(domain))), _) => Some(Self::Below(domain, port)),
                _ => None,
            }
        };
        read(text.trim()).ok_or_else(|| {
            let hint = "Write a host with no scheme or path, as in api.example.com, \"db.internal:5432\" or \"*.example.com\".";
            Problem::invalid(format!("{text:?} is not a host"), hint)
        })
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, port) = match self {
            Self::Public => return f.write_str("public"),
            Self::Host(host, port) => (host.to_string(), port),
            Self::Below(domain, port) => (format!("*.{domain}"), port),
        };
        write!(f, "{name}{}", port.map(|port| format!(":{port}")).unwrap_or_default())
    }
}

impl Network {
    pub fn is_none(&self) -> bool {
        self.0.is_empty()
    }
}

impl fmt::Display for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let listed: Vec<_> = self.0.iter().map(ToString::to_string).collect();
        if listed.is_empty() { f.write_str("none") } else { f.write_str(&listed.join(", ")) }
    }
}

impl Serialize for Network {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.0[..] {
            [] | [Destination::Public] => serializer.collect_str(self),
            listed => listed.serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Network {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;
        impl<'de> de::Visitor<'de> for Visitor {
            type Value = Network;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("none, public or a list of hosts")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Network, E> {
                match &*text.to_lowercase() {
                    "none" => Ok(Network::default()),
                    "public" => Ok(Network(vec![Destination::Public])),
                    // A word such as `off` must not be taken for a host.
                    _ => Err(E::custom(format_args!(
                        "{text:?} is neither none nor public{HINT_SEPARATOR}Put hosts in a list, as in [api.example.com]."
                    ))),
                }
            }

            fn visit_seq<A: de::SeqAccess<'de>>(self, items: A) -> Result<Network, A::Error> {
                Vec::deserialize(de::value::SeqAccessDeserializer::new(items)).map(Network)
            }
        }
        deserializer.deserialize_any(Visitor)
    }
}

impl JsonSchema for Network {
    fn schema_name() -> Cow<'static, str> {
        "Network".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({"anyOf": [{"enum": ["none", "public"]}, generator.subschema_for::<Vec<Destination>>()]})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_destination_has_one_spelling() {
        for (text, spelling) in [
            (" API.Example.com. ", "api.example.com"),
            ("bücher.example:8443", "xn--bcher-kva.example:8443"),
            ("*.Example.com:81", "*.example.com:81"),
            ("0x7f.1:80", "127.0.0.1:80"),
            ("[0::1]:80", "[::1]:80"),
        ] {
            assert_eq!(text.parse::<Destination>().unwrap().to_string(), spelling);
        }
        for text in
            ["", "*", "none", "https://a.b", "a.b/c", "a.b:0", "a.b:x", "a b", "a\nb", "a.*.b", "10.0.0.0/8", "::1"]
        {
            assert!(text.parse::<Destination>().is_err(), "{text:?}");
        }
    }
}
