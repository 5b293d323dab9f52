//! Which addresses may be dialled. Nothing here touches the network.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// Cloud metadata services outside the link-local ranges: Alibaba, Azure, Oracle, AWS and Google.
const METADATA: [IpAddr; 5] = [
    IpAddr::V4(Ipv4Addr::new(100, 100, 100, 200)),
    IpAddr::V4(Ipv4Addr::new(168, 63, 129, 16)),
    IpAddr::V4(Ipv4Addr::new(192, 0, 0, 192)),
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254)),
    IpAddr::V6(Ipv6Addr::new(0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254)),
];

/// Where an address leads. A later kind is harder to reach.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) enum Scope {
    Public,
    /// A home or company network.
    Private,
    /// The loopback, or one of this machine's interfaces.
    ThisMachine,
    /// Link-local, multicast, a metadata service, or no address of a host at all.
    Forbidden,
}

/// How far the person's word about a host reaches.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Trust {
    /// A card named it. Whoever owns the name chooses its address.
    Name,
    /// A card named the address itself, or the host is a registry.
    Intranet,
    /// The person's settings name a registry by its address, or as `localhost`.
    Configured,
}

/// What to do with the addresses of a host.
#[derive(Clone, Debug, Eq, PartialEq)]
pub(crate) enum Choice {
    /// Try these, in order.
    Dial(Vec<IpAddr>),
    /// There are only private ones. This one may be dialled if the person allows it.
    Ask(IpAddr),
    Refuse,
}

/// Chooses among a host's `addresses`. `own` are those of this machine's interfaces.
pub(crate) fn choose(addresses: &[IpAddr], trust: Trust, own: &[IpAddr]) -> Choice {
    let widest = match trust {
        Trust::Name => Scope::Public,
        Trust::Intranet => Scope::Private,
        Trust::Configured => Scope::ThisMachine,
    };
    let mut addresses = addresses.to_vec();
    // Where IPv6 is broken, it fails slowly.
    addresses.sort_by_key(|address| (address.is_ipv6(), *address));
    let private = addresses.iter().copied().find(|it| scope(*it, own) == Scope::Private);
    addresses.retain(|address| scope(*address, own) <= widest);
    if addresses.is_empty() {
        private.map_or(Choice::Refuse, Choice::Ask)
    } else {
        Choice::Dial(addresses)
    }
}

pub(crate) fn scope(address: IpAddr, own: &[IpAddr]) -> Scope {
    let by_range = match address {
        _ if METADATA.contains(&address) => Scope::Forbidden,
        IpAddr::V4(address) => scope_v4(address),
        IpAddr::V6(address) => match wrapped_v4(address) {
            Some(inner) => scope(inner.into(), own),
            None => scope_v6(address),
        },
    };
    if own.contains(&address) { by_range.max(Scope::ThisMachine) } else { by_range }
}

fn scope_v4(address: Ipv4Addr) -> Scope {
    match address.octets() {
        [0, ..] | [169, 254, ..] | [224..=255, ..] => Scope::Forbidden,
        [127, ..] => Scope::ThisMachine,
        [100, 64..=127, ..] | [192, 0, 0, _] => Scope::Private,
        _ if address.is_private() => Scope::Private,
        _ => Scope::Public,
    }
}

fn scope_v6(address: Ipv6Addr) -> Scope {
    match address.segments() {
        _ if address.is_loopback() => Scope::ThisMachine,
        // Teredo, which hides an IPv4 address.
        [0x2001, 0, ..] => Scope::Forbidden,
        [0x2000..=0x3fff, ..] => Scope::Public,
        // Unique local, and the site-local range that it replaced.
        [0xfc00..=0xfdff | 0xfec0..=0xfeff, ..] => Scope::Private,
        _ => Scope::Forbidden,
    }
}

/// The IPv4 address that a mapped, NAT64 or 6to4 address leads to.
fn wrapped_v4(address: Ipv6Addr) -> Option<Ipv4Addr> {
    match address.segments() {
        [0, 0, 0, 0, 0, 0xffff, high, low]
        | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
        | [0x2002, high, low, ..] => Some((u32::from(high) << 16 | u32::from(low)).into()),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn addresses(texts: &str) -> Vec<IpAddr> {
        texts.split_whitespace().map(|text| text.parse().unwrap()).collect()
    }

    #[test]
    fn each_range_has_its_scope() {
        let own = addresses("198.51.100.7 192.168.1.7 2001:db8::7 fe80::7");
        let ranges = [
            (Scope::Public, "198.51.100.8 172.32.0.1 100.128.0.1 198.18.0.1 2001:db8::8"),
            (Scope::Private, "10.0.0.1 172.16.0.1 192.168.1.8 100.64.0.1 fd12::1 fec0::1"),
            (Scope::ThisMachine, "127.0.0.1 127.9.9.9 ::1 198.51.100.7 192.168.1.7 2001:db8::7"),
            (Scope::Forbidden, "0.0.0.0 0.1.2.3 :: ::7f00:1 169.254.169.254 fe80::1 fe80::7"),
            (Scope::Forbidden, "224.0.0.1 255.255.255.255 ff02::1 2001::1 64:ff9b:1::1"),
            (Scope::Forbidden, "100.100.100.200 168.63.129.16 192.0.0.192 fd00:ec2::254"),
        ];
        for (expected, texts) in ranges {
            for address in addresses(texts) {
                assert_eq!(scope(address, &own), expected, "{address}");
            }
        }
    }

    #[test]
    fn wrapping_any_address_in_ipv6_keeps_its_scope() {
        let listed = [0x7f00_0001, 0xa9fe_a9fe, 0x6464_64c8, 0xc633_6407];
        let own = addresses("198.51.100.7");
        for bits in listed.into_iter().chain((0..50_000).map(|_| rand::random::<u32>())) {
            let wide = u128::from(bits);
            for wrapped in [0xffff << 32 | wide, 0x64_ff9b << 96 | wide, 0x2002 << 112 | wide << 80]
            {
                let (v4, v6) = (Ipv4Addr::from(bits), Ipv6Addr::from(wrapped));
                assert_eq!(scope(v6.into(), &own), scope(v4.into(), &own), "{v6}");
            }
        }
    }

    #[test]
    fn only_the_addresses_that_the_trust_covers_are_dialled() {
        let chosen = |texts, trust| choose(&addresses(texts), trust, &[]);
        let all = "2001:db8::1 169.254.169.254 127.0.0.1 10.0.0.1 198.51.100.1";
        assert_eq!(chosen(all, Trust::Name), Choice::Dial(addresses("198.51.100.1 2001:db8::1")));
        assert_eq!(
            chosen("127.0.0.1 10.0.0.1", Trust::Name),
            Choice::Ask(addresses("10.0.0.1")[0])
        );
        assert_eq!(
            chosen("127.0.0.1 10.0.0.1", Trust::Intranet),
            Choice::Dial(addresses("10.0.0.1"))
        );
        assert_eq!(chosen("127.0.0.1", Trust::Intranet), Choice::Refuse);
        assert_eq!(chosen("127.0.0.1", Trust::Configured), Choice::Dial(addresses("127.0.0.1")));
        assert_eq!(chosen("169.254.169.254", Trust::Configured), Choice::Refuse);
    }
}
