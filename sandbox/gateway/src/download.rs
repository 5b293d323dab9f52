//! Tells a download from a request that can send data.
//!
//! A download is a GET or HEAD with no body, or one of the few reads that use POST. Its URL and headers
//! are bounded, and it carries no credential of the client's.

use std::{collections::BTreeMap, io::Read};

use flate2::read::MultiGzDecoder;
use http::{HeaderMap, HeaderName, Method, header, request::Parts};
use percent_encoding::percent_decode_str;

/// The signed URLs that registries redirect to need most of this.
const MAX_URL_BYTES: usize = 4096;
const MAX_HEADER_BYTES: usize = 2048;
/// The most that a read by POST may hold, packed or not.
pub(crate) const MAX_BODY_BYTES: usize = 1 << 20;
const MAX_GIT_LINE_BYTES: usize = 512;

/// The only headers that a download keeps.
const KEPT_HEADERS: &[&str] = &[
    "accept",
    "accept-encoding",
    "accept-language",
    "cache-control",
    "git-protocol",
    "if-match",
    "if-modified-since",
    "if-none-match",
    "if-range",
    "pragma",
    "range",
    "user-agent",
    "x-github-api-version",
];
/// A header with one of these in its name holds a credential.
const CREDENTIAL_WORDS: &[&str] = &["authorization", "key", "password", "secret", "token"];
const CREDENTIAL_PARAMETERS: &[&str] =
    &["access_token", "api-key", "api_key", "apikey", "auth_token", "password", "private_token"];
/// The words with which the lines of a git fetch begin, besides `want` and `have`.
const GIT_WORDS: &[&str] = &[
    "agent",
    "deepen",
    "deepen-not",
    "deepen-relative",
    "deepen-since",
    "done",
    "filter",
    "include-tag",
    "no-progress",
    "object-format",
    "ofs-delta",
    "packfile-uris",
    "peel",
    "ref-prefix",
    "session-id",
    "sideband-all",
    "symrefs",
    "thin-pack",
    "unborn",
    "wait-for-done",
    "want-ref",
];

/// What a request is, by its head.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Shape {
    Download,
    /// It is a download if its body is what this kind of read sends.
    Query(Query),
    Send,
}

/// A read that uses POST.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Query {
    GitFetch,
    /// The names and versions of packages, for a registry's advisories.
    NpmAudit,
}

pub(crate) fn shape(head: &Parts, has_body: bool, to_registry: bool) -> Shape {
    let url = head.uri.path_and_query().map_or("", |it| it.as_str());
    let kept = head.headers.iter().filter(|(name, _)| is_kept(name));
    let header_bytes: usize = kept.map(|(name, value)| name.as_str().len() + value.len()).sum();
    // A registry is sent the person's credential in place of the client's.
    let has_credential = has_credential_in_url(head) || (!to_registry && has_credential(head));
    if url.len() > MAX_URL_BYTES
        || header_bytes > MAX_HEADER_BYTES
        || has_credential
        || upgrades(head)
    {
        return Shape::Send;
    }
    let path = head.uri.path();
    let is_audit = || {
        let rest = path.split_once("/-/npm/v1/security/").map(|(_, rest)| rest);
        to_registry && matches!(rest, Some("advisories/bulk" | "audits" | "audits/quick"))
    };
    match head.method {
        Method::GET | Method::HEAD if !has_body => Shape::Download,
        Method::POST if head.uri.query().is_some() => Shape::Send,
        Method::POST if path.ends_with("/git-upload-pack") => Shape::Query(Query::GitFetch),
        Method::POST if is_audit() => Shape::Query(Query::NpmAudit),
        _ => Shape::Send,
    }
}

/// Whether the client wants to switch protocols. Java offers `h2c` with every plain request, and does
/// without.
pub(crate) fn upgrades(head: &Parts) -> bool {
    head.headers.get_all(header::UPGRADE).iter().any(|protocol| protocol != "h2c")
}

/// Whether the client has put a credential in a header, or before the host.
pub(crate) fn has_credential(head: &Parts) -> bool {
    let is_credential = |name: &HeaderName| {
        let name = name.as_str();
        !name.starts_with("proxy-") && CREDENTIAL_WORDS.iter().any(|word| name.contains(word))
    };
    head.headers.keys().any(is_credential)
        || head.uri.authority().is_some_and(|authority| authority.as_str().contains('@'))
}

fn has_credential_in_url(head: &Parts) -> bool {
    head.uri.query().unwrap_or_default().split(['&', ';']).any(|parameter| {
        let name = parameter.split('=').next().unwrap_or_default();
        let name = percent_decode_str(name).decode_utf8_lossy().to_lowercase();
        CREDENTIAL_PARAMETERS.contains(&name.as_str())
    })
}

fn is_kept(name: &HeaderName) -> bool {
    KEPT_HEADERS.contains(&name.as_str())
}

/// Those of `headers` that a download may carry.
pub(crate) fn kept_headers(headers: &HeaderMap) -> HeaderMap {
    let kept = headers.iter().filter(|(name, _)| is_kept(name));
    kept.map(|(name, value)| (name.clone(), value.clone())).collect()
}

impl Query {
    pub fn content_type(self) -> &'static str {
        match self {
            Self::GitFetch => "application/x-git-upload-pack-request",
            Self::NpmAudit => "application/json",
        }
    }

    /// The body to pass on, if `body` is such a read. It is unpacked, since gzip has room for more.
    pub fn checked(self, headers: &HeaderMap, body: &[u8]) -> Option<Vec<u8>> {
        let mut plain = Vec::new();
        match headers.get(header::CONTENT_ENCODING) {
            None => plain.extend(body),
            Some(encoding) if encoding == "gzip" => {
                let mut unpacked = MultiGzDecoder::new(body).take(MAX_BODY_BYTES as u64 + 1);
                unpacked.read_to_end(&mut plain).ok()?;
            }
            Some(_) => return None,
        }
        let is_read = match self {
            Self::GitFetch => is_git_fetch(&plain),
            Self::NpmAudit => {
                serde_json::from_slice::<BTreeMap<String, serde_json::Value>>(&plain).is_ok()
            }
        };
        (is_read && plain.len() <= MAX_BODY_BYTES).then_some(plain)
    }
}

/// Whether `body` is a run of git's pkt-lines that only ask for refs and objects.
fn is_git_fetch(mut body: &[u8]) -> bool {
    // Apart from the ids of objects, a fetch has little to say.
    let mut text_bytes = 0;
    while let Some((length, rest)) = body.split_first_chunk::<4>() {
        let digits = str::from_utf8(length).ok().filter(|it| is_hex(it));
        let length = match digits.and_then(|it| usize::from_str_radix(it, 16).ok()) {
            // The packets that end a section.
            Some(0..=2) => 0,
            Some(length @ 5..=MAX_GIT_LINE_BYTES) => length - 4,
            _ => return false,
        };
        let Some((line, rest)) = rest.split_at_checked(length) else { return false };
        let Some(bytes) = str::from_utf8(line).ok().and_then(free_text_bytes) else { return false };
        text_bytes += bytes;
        body = rest;
    }
    body.is_empty() && text_bytes <= MAX_URL_BYTES
}

/// How much of a fetch's `line` the client is free to choose. `None` if no fetch has such a line.
fn free_text_bytes(line: &str) -> Option<usize> {
    let line = line.strip_suffix('\n').unwrap_or(line);
    let (word, rest) = line.split_once([' ', '=']).unwrap_or((line, ""));
    let is_known = match word {
        "want" | "have" | "shallow" => {
            let (id, capabilities) = rest.split_once(' ').unwrap_or((rest, ""));
            return (is_hex(id) && matches!(id.len(), 40 | 64)).then_some(capabilities.len());
        }
        "command" => matches!(rest, "fetch" | "ls-refs" | "bundle-uri"),
        _ => line.is_empty() || GIT_WORDS.contains(&word),
    };
    is_known.then_some(rest.len())
}

fn is_hex(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use flate2::{Compression, write::GzEncoder};

    use super::*;
    use crate::random::texts;

    fn packet(line: &str) -> String {
        format!("{:04x}{line}\n", line.len() + 5)
    }

    #[test]
    fn a_fetch_passes_and_a_push_or_a_file_does_not() {
        let want = packet(&format!("want {}", "a1".repeat(20)));
        let fetch = [&packet("command=fetch"), "0001", &want, &packet("done"), "0000"].concat();
        assert!(is_git_fetch(fetch.as_bytes()));
        let push = packet(&format!("{0} {0} refs/heads/main", "a1".repeat(20))) + "0000PACK";
        let padded = packet(&format!("agent={}", "x".repeat(400))).repeat(11);
        for body in [&push, &padded, "KEY=value\n", &packet("want my secret"), &(fetch + "x")] {
            assert!(!is_git_fetch(body.as_bytes()), "{body}");
        }
    }

    #[test]
    fn no_body_with_a_line_of_its_own_passes_for_a_fetch() {
        let (have, own) = (packet(&format!("have {}", "0f".repeat(20))), packet("smuggled"));
        let pieces = [
            &have, &own, "0000", "0001", "0003", "0004", "0009", "done\n", "ffff", "+009", "é", "0",
        ];
        let mut passed = 0;
        for body in texts(&pieces, 6, 50_000).iter().filter(|it| is_git_fetch(it.as_bytes())) {
            passed += 1;
            assert!(!body.contains("smuggled") && !body.contains(['+', 'é']), "{body:?}");
        }
        assert!(passed > 1000);
    }

    #[test]
    fn a_packed_query_is_unpacked_up_to_the_limit() {
        let headers = HeaderMap::from_iter([(header::CONTENT_ENCODING, "gzip".parse().unwrap())]);
        let checked = |text: &str| {
            let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
            packed.write_all(text.as_bytes()).unwrap();
            Query::NpmAudit.checked(&headers, &packed.finish().unwrap())
        };
        assert_eq!(checked(r#"{"a":["1.0.0"]}"#).unwrap(), br#"{"a":["1.0.0"]}"#);
        assert_eq!(checked(&format!("{{}}{}", " ".repeat(MAX_BODY_BYTES))), None);
    }
}
