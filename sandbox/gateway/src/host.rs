//! Names of destinations, in the one spelling in which they are asked about, looked up and dialled.

use std::{
    fmt,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    str::FromStr,
};

use http::{Uri, uri::Authority};

const MAX_NAME_BYTES: usize = 253;
const MAX_LABEL_BYTES: usize = 63;

/// An IP address, or a DNS name in lower-case ASCII that no resolver could take for one.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct Host(Kind);

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
enum Kind {
    Name(String),
    Address(IpAddr),
}

/// A text that is no host, or no host and port.
#[derive(Clone, Copy, Debug, Eq, PartialEq, thiserror::Error)]
#[error("that is not a valid host name or address")]
pub struct InvalidHost;

impl Host {
    /// The address, if the host is written as one.
    pub fn address(&self) -> Option<IpAddr> {
        match self.0 {
            Kind::Name(_) => None,
            Kind::Address(address) => Some(address),
        }
    }

    /// Whether this is the name `domain`, or a name below it.
    pub(crate) fn is_within(&self, domain: &str) -> bool {
        let Kind::Name(name) = &self.0 else { return false };
        name.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    }

    pub(crate) fn is_named(&self, other: &str) -> bool {
        matches!(&self.0, Kind::Name(name) if name == other)
    }

    /// Whether the host means the loopback by its spelling alone.
    pub(crate) fn is_loopback(&self) -> bool {
        self.is_within("localhost") || self.address().is_some_and(|it| it.is_loopback())
    }
}

impl From<IpAddr> for Host {
    fn from(address: IpAddr) -> Self {
        Self(Kind::Address(address.to_canonical()))
    }
}

impl FromStr for Host {
    type Err = InvalidHost;

    fn from_str(text: &str) -> Result<Self, InvalidHost> {
        let bracketed = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
        if let Ok(address) = bracketed.unwrap_or(text).parse::<Ipv6Addr>() {
            return Ok(IpAddr::V6(address).into());
        }
        if let Ok(address) = text.parse::<Ipv4Addr>() {
            return Ok(IpAddr::V4(address).into());
        }
        let name = text.strip_suffix('.').unwrap_or(text);
        let is_label = |label: &str| {
            (1..=MAX_LABEL_BYTES).contains(&label.len())
                && !label.starts_with('-')
                && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        };
        // Resolvers read `2130706433`, `0x7f.1` and `0177.0.0.1` as addresses.
        let last_label = name.rsplit('.').next().unwrap_or_default().to_ascii_lowercase();
        let is_number =
            last_label.starts_with("0x") || last_label.bytes().all(|byte| byte.is_ascii_digit());
        if name.len() > MAX_NAME_BYTES || is_number || !name.split('.').all(is_label) {
            return Err(InvalidHost);
        }
        Ok(Self(Kind::Name(name.to_ascii_lowercase())))
    }
}

impl fmt::Display for Host {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Kind::Name(name) => name.fmt(out),
            Kind::Address(address) => address.fmt(out),
        }
    }
}

/// A host and a port.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct Endpoint {
    /// The host.
    pub host: Host,
    /// The port.
    pub port: u16,
}

impl Endpoint {
    /// Reads `host:port`. A login before the host is ignored.
    pub(crate) fn parse(authority: &Authority, default: Option<u16>) -> Result<Self, InvalidHost> {
        let host_and_port = authority.as_str().rsplit('@').next().unwrap_or_default();
        let port = match host_and_port.strip_prefix(authority.host()).ok_or(InvalidHost)? {
            "" => default,
            _ => authority.port_u16(),
        };
        let port = port.filter(|port| *port != 0).ok_or(InvalidHost)?;
        Ok(Self { host: authority.host().parse()?, port })
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.host.address() {
            Some(IpAddr::V6(address)) => write!(out, "[{address}]:{}", self.port),
            _ => write!(out, "{}:{}", self.host, self.port),
        }
    }
}

/// Where a request goes: an endpoint, with TLS or without.
#[derive(Clone, Debug, Eq, PartialEq)]
pub(crate) struct Origin {
    pub endpoint: Endpoint,
    pub uses_tls: bool,
}

impl Origin {
    pub fn of(url: &Uri) -> Result<Self, InvalidHost> {
        let uses_tls = match url.scheme_str() {
            Some("https") => true,
            Some("http") => false,
            _ => return Err(InvalidHost),
        };
        let authority = url.authority().ok_or(InvalidHost)?;
        Ok(Self { endpoint: Endpoint::parse(authority, Some(default_port(uses_tls)))?, uses_tls })
    }

    pub fn has_default_port(&self) -> bool {
        self.endpoint.port == default_port(self.uses_tls)
    }

    /// Whether `authority`, as in a `Host` header, names this origin.
    pub fn is_named_by(&self, authority: &Authority) -> bool {
        let named = Endpoint::parse(authority, Some(default_port(self.uses_tls)));
        named.is_ok_and(|named| named == self.endpoint)
    }

    /// The value of the `Host` header.
    pub fn authority(&self) -> String {
        let mut text = self.endpoint.to_string();
        if self.has_default_port() {
            text.truncate(text.rfind(':').unwrap_or(text.len()));
        }
        text
    }

    pub fn url(&self, path_and_query: &str) -> Result<Uri, http::Error> {
        let scheme = if self.uses_tls { "https" } else { "http" };
        Uri::builder()
            .scheme(scheme)
            .authority(self.authority())
            .path_and_query(path_and_query)
            .build()
    }
}

fn default_port(uses_tls: bool) -> u16 {
    if uses_tls { 443 } else { 80 }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::texts;

    #[test]
    fn a_host_has_one_spelling() {
        let spelled = |text: &str| text.parse::<Host>().unwrap().to_string();
        assert_eq!(spelled("PyPI.Org."), "pypi.org");
        assert_eq!(spelled("[::FFFF:7f00:1]"), "127.0.0.1");
        assert_eq!(spelled("[2001:DB8:0::1]"), "2001:db8::1");
    }

    #[test]
    fn what_a_resolver_could_read_otherwise_is_no_host() {
        let long = "a.".repeat(127) + "org";
        let refused = [
            "",
            ".",
            "a..org",
            "evil.test\0.pypi.org",
            "a b.org",
            "pypi.org%00",
            "bücher.test",
            "2130706433",
            "0x7f.1",
            "0177.0.0.1",
            "127.1",
            "1.0X7f",
            "127.0.0.1.",
            "[fe80::1%eth0]",
            "-a.org",
            "a/b",
            "a@b",
            "*.org",
            &long,
        ];
        for text in refused {
            assert_eq!(text.parse::<Host>(), Err(InvalidHost), "{text:?}");
        }
    }

    #[test]
    fn a_port_that_cannot_be_read_is_not_taken_for_the_default() {
        for url in
            ["https://a.test:99999/", "https://a.test:0/", "https://a.test:x/", "ftp://a.test/"]
        {
            assert!(url.parse().ok().and_then(|url| Origin::of(&url).ok()).is_none(), "{url}");
        }
    }

    #[test]
    fn any_origin_that_is_accepted_reads_back_as_itself() {
        let pieces = [
            "a", "B", "org", ".", ".", ":", "::", "1", "127", "0x", "443", "[", "]", "@", "%", "-",
            "_", "\0", "\\", "#", "/", " ", "é", "ffff",
        ];
        let mut accepted = 0;
        for text in texts(&pieces, 8, 100_000) {
            let url = format!("https://{text}").parse().ok();
            let Some(origin) = url.and_then(|url| Origin::of(&url).ok()) else { continue };
            accepted += 1;
            let host = origin.endpoint.host.to_string();
            let is_plain = |it: char| matches!(it, 'a'..='z' | '0'..='9' | '.' | ':' | '-' | '_');
            assert!(host.chars().all(is_plain), "{text:?}");
            assert_eq!(host.parse().as_ref(), Ok(&origin.endpoint.host), "{text:?}");
            assert_eq!(Origin::of(&origin.url("/").unwrap()), Ok(origin), "{text:?}");
        }
        assert!(accepted > 1000);
    }
}
