//! A relay's address.

use std::{fmt, str::FromStr};

use approvald_base::text::escape;
use http::Uri;

use crate::Error;

/// The URL of a relay: HTTPS to any host, or HTTP to this machine.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Url(String);

impl Url {
    /// Whether it uses TLS. If not, it is on this machine.
    pub fn is_https(&self) -> bool {
        self.0.starts_with("https:")
    }

    /// Its scheme, host and port, as a browser writes them.
    pub fn origin(&self) -> &str {
        self.0.match_indices('/').nth(2).map_or(&self.0, |(at, _)| &self.0[..at])
    }

    /// Its host.
    pub fn host(&self) -> &str {
        let authority = self.origin().rsplit('/').next().unwrap_or_default();
        match authority.rsplit_once(':') {
            Some((host, port)) if !port.ends_with(']') => host,
            _ => authority,
        }
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl FromStr for Url {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let text = text.trim();
        let bad = |fault| Error::BadUrl { url: escape(text).into(), fault };
        let (scheme, rest) = text.split_once("://").unwrap_or(("", text));
        let (scheme, usual_port) = match scheme.to_ascii_lowercase().as_str() {
            "https" => ("https", 443),
            "http" => ("http", 80),
            _ => return Err(bad("it must begin with https://, or with http:// for localhost")),
        };
        if let Some((_, after)) = rest.rsplit_once('@').filter(|(user, _)| !user.contains('/')) {
            let url = format!("{scheme}://…@{}", escape(after));
            return Err(Error::BadUrl { url, fault: "it cannot hold a user name or password" });
        }
        if rest.contains(['?', '#']) {
            return Err(bad("it cannot have a query or a fragment"));
        }
        if !text.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(bad("it must be ASCII without spaces; write such a host in its xn-- form"));
        }
        let uri: Uri = text.parse().map_err(|_| bad("its host or path is malformed"))?;
        let host =
            uri.host().filter(|host| !host.is_empty()).ok_or_else(|| bad("it names no host"))?;
        let port = match rest.split('/').next().and_then(|authority| authority.strip_prefix(host)) {
            Some("" | ":") => usual_port,
            _ => uri.port_u16().ok_or_else(|| bad("its port is not a number up to 65535"))?,
        };
        let host = host.to_ascii_lowercase();
        if scheme == "http" && !["localhost", "127.0.0.1", "[::1]"].contains(&host.as_str()) {
            return Err(Error::PlainHttp(host));
        }
        let port = if port == usual_port { String::new() } else { format!(":{port}") };
        Ok(Self(format!("{scheme}://{host}{port}{}", uri.path().trim_end_matches('/'))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_are_normalised() {
        for (typed, normal) in [
            (" HTTPS://Relay.Example:443/Prefix// ", "https://relay.example/Prefix"),
            ("http://LOCALHOST:8787/", "http://localhost:8787"),
            ("http://[::1]:80", "http://[::1]"),
            ("https://relay.example/@team", "https://relay.example/@team"),
        ] {
            assert_eq!(typed.parse::<Url>().unwrap().to_string(), normal);
        }
    }

    #[test]
    fn the_origin_keeps_the_port_and_the_host_does_not() {
        for (url, origin, host) in [
            ("https://Box.example:443/a/b", "https://box.example", "box.example"),
            ("https://box.example:8443/a:1", "https://box.example:8443", "box.example"),
            ("http://[::1]", "http://[::1]", "[::1]"),
        ] {
            let url: Url = url.parse().unwrap();
            assert_eq!((url.origin(), url.host()), (origin, host));
        }
    }

    #[test]
    fn each_fault_is_named() {
        for (typed, cause) in [
            ("http://relay.example", "plain HTTP"),
            ("http://localhost.relay.example", "plain HTTP"),
            ("http://localhost:hunter2@relay.example", "http://…@relay.example"),
            ("localhost:8787", "must begin with"),
            ("https://relay.example/?a", "query"),
            ("https://relay.example#", "fragment"),
            ("https://relay.example:99999", "port"),
            ("https://bücher.example", "xn--"),
            ("https://", "host"),
            ("https://:80", "host"),
        ] {
            let error = typed.parse::<Url>().unwrap_err().to_string();
            assert!(error.contains(cause), "{typed}: {error}");
        }
    }
}
