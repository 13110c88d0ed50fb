//! Decides, without I/O, where an environment's runs may connect.

use std::net::{IpAddr, Ipv4Addr, SocketAddrV4};

use url::Host;

use super::address::{Depth, depth};
use crate::model::{Destination, Network};

/// The proxy's address inside the sandbox. Its port is above Linux's default range of ephemeral ports.
const PROXY: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::new(127, 61, 0, 1), 61080);
const FIRST_ALIAS: Ipv4Addr = Ipv4Addr::new(127, 61, 1, 1);

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Rule {
    pub network: Network,
    /// The entries of `network` that the operator has applied. Only these may lead to private addresses.
    pub granted: Vec<Destination>,
    /// The definition that the rule comes from, for error messages, as in "the environment `geo`".
    pub owner: String,
}

/// An address and port inside the sandbox at which outgoing connections are accepted.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Listener {
    pub address: SocketAddrV4,
    /// The host to which connections are forwarded, on the same port.
    /// `None` for the proxy, where each request names one.
    pub host: Option<Host>,
}

impl Rule {
    /// Returns the greatest depth that the host's address may have, or `None` if the host must not even be resolved.
    pub fn reach(&self, host: &Host, port: u16) -> Option<Depth> {
        let covering = self.network.0.iter().filter(|entry| entry.covers(host, port));
        let reach = |entry: &Destination| match entry {
            // A wildcard reaches only public addresses,
            // because anyone who can create a subdomain could point it anywhere.
            _ if !self.granted.contains(entry) || !matches!(entry, Destination::Host(..)) => Depth::Public,
            Destination::Host(Host::Domain(_), _) => Depth::Private,
            _ => Depth::Metadata,
        };
        covering.map(reach).max()
    }

    /// Whether the operator has applied an entry that covers the host.
    pub fn is_granted(&self, host: &Host, port: u16) -> bool {
        self.granted.iter().any(|entry| entry.covers(host, port))
    }

    /// Returns the proxy's listener, followed by one for each listed host and port. It is empty if `network` is `none`.
    pub fn listeners(&self) -> Vec<Listener> {
        let mut listeners =
            Vec::from_iter((!self.network.is_none()).then_some(Listener { address: PROXY, host: None }));
        for entry in &self.network.0 {
            let Destination::Host(host, _) = entry else { continue };
            let earlier = listeners.iter().find(|listener| listener.host.as_ref() == Some(host));
            let alias = match (host, earlier) {
                (_, Some(earlier)) => *earlier.address.ip(),
                (Host::Domain(name), _) if name == "localhost" => Ipv4Addr::LOCALHOST,
                (Host::Domain(_), _) => Ipv4Addr::from_bits(FIRST_ALIAS.to_bits() + listeners.len() as u32),
                (Host::Ipv4(address), _) if !address.is_unspecified() => *address,
                _ => continue,
            };
            for address in entry.ports().iter().map(|&port| SocketAddrV4::new(alias, port)) {
                if listeners.iter().all(|listener| listener.address != address) {
                    listeners.push(Listener { address, host: Some(host.clone()) });
                }
            }
        }
        listeners
    }
}

/// Whether an entry is known to be private without a DNS lookup: it is `localhost` or a non-public IP address.
pub fn is_plainly_private(entry: &Destination) -> bool {
    match entry {
        Destination::Host(Host::Domain(name), _) => name == "localhost",
        Destination::Host(Host::Ipv4(address), _) => depth(IpAddr::V4(*address)) > Depth::Public,
        Destination::Host(Host::Ipv6(address), _) => depth(IpAddr::V6(*address)) > Depth::Public,
        Destination::Public | Destination::Below(..) => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::parse_host;

    #[test]
    fn only_a_host_that_the_operator_named_may_be_private() {
        let entries = |list: &str| list.split(' ').map(|entry| entry.parse().unwrap()).collect::<Vec<_>>();
        let granted = "db.internal:5432 *.example.org 169.254.0.9";
        let rule = Rule {
            network: Network(entries(&format!("api.example.com {granted}"))),
            granted: entries(granted),
            ..Rule::default()
        };
        let public = Rule { network: Network(entries("public")), granted: entries("public"), ..Rule::default() };
        for (host, port, expected) in [
            ("API.example.com.", 443, Some(Depth::Public)),
            ("api.example.com", 22, None),
            ("x.api.example.com", 443, None),
            ("db.internal", 5432, Some(Depth::Private)),
            ("db.internal", 80, None),
            ("a.b.example.org", 80, Some(Depth::Public)),
            ("example.org", 80, None),
            ("notexample.org", 80, None),
            ("169.254.0.9", 80, Some(Depth::Metadata)),
            ("localhost", 80, None),
        ] {
            let host = parse_host(host).unwrap();
            assert_eq!(rule.reach(&host, port), expected, "{host}:{port}");
            assert_eq!(public.reach(&host, port), Some(Depth::Public));
            assert_eq!(Rule::default().reach(&host, port), None);
        }
    }
}
