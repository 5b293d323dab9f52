//! Tells whether a file holds a key or a token.

use std::{
    borrow::Cow,
    io::{self, Read},
    path::Path,
};

use approvald_base::places::{Content, is_git_config};

use crate::{scanner, spans::spans};

/// How much of a file's start is looked at.
pub const MAX_CONTENT_BYTES: usize = 1 << 20;
/// As for git, a file is binary if a NUL lies this near to its start.
const BINARY_PROBE_BYTES: usize = 8000;

/// What the file at `path` holds, given its first [`MAX_CONTENT_BYTES`].
///
/// Only secrets of a known shape count, since `password = …` stands in a great many files that hold
/// none. In a git config, the password in a remote's address or a header counts too. Binary files
/// are not searched: a program that was built with a sample key must still run.
pub fn content(path: &Path, bytes: &[u8]) -> Content {
    let bytes = as_narrow_text(&bytes[..bytes.len().min(MAX_CONTENT_BYTES)]);
    if is_binary(&bytes) {
        Content::Plain
    } else if has_secret_shape(&bytes) || (is_git_config(path) && has_git_credential(&bytes)) {
        Content::Secret
    } else if is_only_public(&bytes) {
        Content::Public
    } else {
        Content::Plain
    }
}

/// The same for an open file, of which it reads no more than it needs.
pub fn read_content(path: &Path, mut file: impl Read) -> io::Result<Content> {
    let mut bytes = Vec::new();
    file.by_ref().take(BINARY_PROBE_BYTES as u64).read_to_end(&mut bytes)?;
    if bytes.len() == BINARY_PROBE_BYTES && !is_binary(&as_narrow_text(&bytes)) {
        file.take((MAX_CONTENT_BYTES - BINARY_PROBE_BYTES) as u64).read_to_end(&mut bytes)?;
    }
    Ok(content(path, &bytes))
}

fn is_binary(bytes: &[u8]) -> bool {
    bytes[..bytes.len().min(BINARY_PROBE_BYTES)].contains(&0)
}

/// Windows' tools save UTF-16, in which ASCII text has a NUL beside each letter.
fn as_narrow_text(bytes: &[u8]) -> Cow<'_, [u8]> {
    match bytes {
        [0xff, 0xfe, rest @ ..] | [0xfe, 0xff, rest @ ..] => {
            rest.iter().copied().filter(|&byte| byte != 0).collect()
        }
        _ => bytes.into(),
    }
}

fn has_secret_shape(bytes: &[u8]) -> bool {
    scanner::SHAPES
        .occurring(bytes)
        .any(|(_, regex)| regex.find_iter(bytes).any(|found| !is_placeholder(found.as_bytes())))
}

/// Whether a token is the kind that documentation shows.
fn is_placeholder(token: &[u8]) -> bool {
    let token = String::from_utf8_lossy(token).to_ascii_lowercase();
    !token.contains("private key")
        && ["example", "xxxxxxxx", "your-", "your_"].iter().any(|it| token.contains(it))
}

fn has_git_credential(bytes: &[u8]) -> bool {
    /// A user name this long is a token.
    const MAX_USER_BYTES: usize = 30;
    let has_long_user = |line: &str| {
        let authority = line.split_once("://").and_then(|(_, rest)| rest.split('/').next());
        authority.and_then(|it| it.split_once('@')).is_some_and(|it| it.0.len() > MAX_USER_BYTES)
    };
    // A branch or a remote may well be named `fix/token=refresh`, and a signing key is public.
    let is_name = |line: &str| {
        let line = line.trim_start().to_ascii_lowercase();
        ["[branch", "fetch", "merge", "signingkey"].iter().any(|start| line.starts_with(start))
    };
    let text = String::from_utf8_lossy(bytes);
    text.lines().filter(|line| !is_name(line)).any(|line| {
        let is_secret_key = ["extraheader", "smtppass"].iter().any(|key| {
            line.trim_start().get(..key.len()).is_some_and(|it| it.eq_ignore_ascii_case(key))
        });
        is_secret_key || has_long_user(line) || !spans(line).is_empty()
    })
}

/// Whether the file was seen whole, and has PEM blocks, each of a kind that is meant to be shown.
fn is_only_public(bytes: &[u8]) -> bool {
    const PUBLIC: &[&str] = &[
        "CERTIFICATE",
        "CERTIFICATE REQUEST",
        "CRL",
        "PARAMETERS",
        "PUBLIC KEY",
        "PUBLIC KEY BLOCK",
    ];
    let text = String::from_utf8_lossy(bytes);
    let mut labels = text.split("-----BEGIN ").skip(1).peekable();
    let is_public = |block: &str| {
        let label = block.split("-----").next().unwrap_or(block);
        PUBLIC.iter().any(|kind| label.ends_with(kind))
    };
    bytes.len() < MAX_CONTENT_BYTES && labels.peek().is_some() && labels.all(is_public)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::patterns::PATTERNS;

    const CERTIFICATE: &str = "-----BEGIN CERTIFICATE-----\nMIIB\n-----END CERTIFICATE-----\n";

    fn of(text: &str) -> Content {
        content(Path::new("/app/file"), text.as_bytes())
    }

    #[test]
    fn every_known_shape_makes_a_file_a_secret_however_it_is_saved() {
        let shapes = PATTERNS.iter().filter(|pattern| !pattern.by_context);
        for sample in shapes.flat_map(|pattern| pattern.samples) {
            let text = format!("\u{feff}first\r\n{}\r\n", sample.replace(['·', '«', '»'], ""));
            assert_eq!(of(&text), Content::Secret, "{text}");
            if text[3..].is_ascii() {
                let wide: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
                assert_eq!(content(Path::new("/app/file"), &wide), Content::Secret, "{text}");
            }
        }
    }

    #[test]
    fn source_code_placeholders_and_programs_are_plain() {
        let token = format!("ghp_{}", "a1".repeat(18));
        for text in [
            "let password = read_password();\nurl = postgres://app:app@localhost/app",
            "AKIAIOSFODNN7EXAMPLE ghp_xxxxxxxxxxxxxxxxxxxxxxxx",
            "//registry.example/:_authToken=${NPM_TOKEN}",
            &format!("\x7fELF\0\0 {token}"),
        ] {
            assert_eq!(of(text), Content::Plain, "{text}");
        }
    }

    #[test]
    fn certificates_are_public_only_while_nothing_else_is_beside_them() {
        assert_eq!(of(&format!("# Root\n{CERTIFICATE}{CERTIFICATE}")), Content::Public);
        assert_eq!(of(&format!("{CERTIFICATE}-----BEGIN OTHER KEY-----\n")), Content::Plain);
        assert_eq!(of(&CERTIFICATE.repeat(MAX_CONTENT_BYTES / 32)), Content::Plain);
    }

    #[test]
    fn a_git_config_is_a_secret_with_any_password() {
        let of = |text: &str| content(Path::new("/app/.git/modules/a/config"), text.as_bytes());
        for text in ["url = https://me:hunter2@git.example/a", "\textraHeader = X-Auth: a"] {
            assert_eq!(of(text), Content::Secret, "{text}");
        }
        let plain =
            "url = git@git.example:a\n[branch \"fix/token=refresh\"]\nsigningkey = ABCDEF12";
        assert_eq!(of(plain), Content::Plain);
    }
}
