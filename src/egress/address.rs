//! Classifies IP addresses as public, private or cloud metadata.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::LazyLock;

use ipnet::IpNet;

/// How sensitive an address is, in ascending order. A rule that allows one depth also allows those before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Depth {
    Public,
    /// Loopback, private ranges, and any other address that is not routed on the internet.
    Private,
    /// Link-local addresses, and the other addresses at which clouds serve a machine's credentials.
    Metadata,
}

/// The first range that contains an address decides its depth. IPv6 addresses are public only within 2000::/3.
static RANGES: LazyLock<Vec<(IpNet, Depth)>> = LazyLock::new(|| {
    let lists = [
        (
            "169.254.0.0/16 100.100.100.200/32 168.63.129.16/32 192.0.0.192/32 fe80::/10 fd00:ec2::/32 fd20:ce::254/128",
            Depth::Metadata,
        ),
        (
            "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 172.16.0.0/12 192.0.0.0/24 192.0.2.0/24 192.88.99.0/24 \
             192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 224.0.0.0/3 \
             2001::/23 2001:db8::/32 2002::/16 3fff::/20",
            Depth::Private,
        ),
        ("0.0.0.0/0 2000::/3", Depth::Public),
    ];
    let ranges =
        |(list, depth): (&'static str, _)| list.split(' ').map(move |range| (range.parse().expect("valid"), depth));
    lists.into_iter().flat_map(ranges).collect()
});

pub fn depth(address: IpAddr) -> Depth {
    let address = match address.to_canonical() {
        // A NAT64 address leads to the IPv4 address in its last 32 bits.
        IpAddr::V6(six) if six.segments()[..6] == [0x64, 0xff9b, 0, 0, 0, 0] => {
            Ipv4Addr::from_bits(six.to_bits() as u32).into()
        }
        other => other,
    };
    RANGES.iter().find(|(range, _)| range.contains(&address)).map_or(Depth::Private, |&(_, depth)| depth)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_spelling_makes_an_inner_address_public() {
        let cases = [
            (
                "1.1.1.1 9.255.255.255 100.128.0.0 172.32.0.1 223.1.1.1 2606:4700::1 ::ffff:8.8.8.8 64:ff9b::808:808",
                Depth::Public,
            ),
            (
                "0.0.0.0 127.9.9.9 10.0.0.1 172.31.255.255 192.168.1.1 100.64.0.1 198.18.0.1 224.0.0.1 255.255.255.255 \
                 :: ::1 ::127.0.0.1 ::ffff:10.0.0.1 64:ff9b::7f00:1 64:ff9b:1::1 2002:7f00:1:: 2001::1 fc00::1 fec0::1 ff02::1",
                Depth::Private,
            ),
            (
                "169.254.169.254 169.254.170.2 100.100.100.200 168.63.129.16 ::ffff:169.254.169.254 64:ff9b::a9fe:a9fe \
                 fe80::1 fd00:ec2::254",
                Depth::Metadata,
            ),
        ];
        for (addresses, expected) in cases {
            for address in addresses.split(' ') {
                assert_eq!(depth(address.parse().unwrap()), expected, "{address}");
            }
        }
    }
}
