//! Reads TOML as people save it, and words what is wrong with it.

use std::{
    fs::File,
    io::{self, Read},
    os::unix::fs::OpenOptionsExt,
    path::Path,
};

use rustix::fs::OFlags;
use serde::de::DeserializeOwned;

const MAX_BYTES: u64 = 4 << 20;
pub(super) const BOM: char = '\u{feff}';

/// What is wrong with a settings file, as a sentence that names the file and the line.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub(super) struct Fault(pub(super) String);

/// The file's text. A missing file is an empty one.
pub(super) fn read(path: &Path) -> Result<String, Fault> {
    let read = || {
        // A project can make its rules a pipe, or a link to a device.
        let file = match File::options()
            .read(true)
            .custom_flags(OFlags::NONBLOCK.bits().cast_signed())
            .open(path)
        {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound && !path.is_symlink() => {
                return Ok(Vec::new());
            }
            opened => opened?,
        };
        let metadata = file.metadata()?;
        if !metadata.is_file() || metadata.len() > MAX_BYTES {
            return Err(io::Error::other("it is not a regular file of at most 4 MiB"));
        }
        let mut bytes = Vec::new();
        file.take(MAX_BYTES).read_to_end(&mut bytes).map(|_| bytes)
    };
    let bytes =
        read().map_err(|cause| Fault(format!("{} cannot be read: {cause}", path.display())))?;
    String::from_utf8(bytes).map_err(|cause| {
        let line = line_of(cause.as_bytes(), cause.utf8_error().valid_up_to());
        let advice = "this is not UTF-8 text; save the file as UTF-8";
        Fault(format!("{}, line {line}: {advice}", path.display()))
    })
}

/// `text` without what Windows editors add, inside strings of several lines too.
pub(super) fn plain(text: &str) -> String {
    text.trim_start_matches(BOM).replace("\r\n", "\n")
}

pub(super) fn parse<T: DeserializeOwned>(path: &Path, text: &str) -> Result<T, Fault> {
    let text = plain(text);
    toml::from_str(&text).map_err(|error| {
        let line = line_of(text.as_bytes(), error.span().map_or(0, |span| span.start));
        let message = error.message().trim();
        let odd =
            text.lines().nth(line - 1).unwrap_or_default().contains(['“', '”', '‘', '’', '\u{a0}']);
        let hint =
            if odd { " (the line holds a curly quote or a no-break space; retype it)" } else { "" };
        Fault(format!(
            "{}, line {line}: {}{hint}",
            path.display(),
            unknown_key(message).unwrap_or_else(|| message.into())
        ))
    })
}

fn line_of(text: &[u8], offset: usize) -> usize {
    text.iter().take(offset).filter(|byte| **byte == b'\n').count() + 1
}

/// Rewords serde's "unknown field `a`, expected one of `b`, `c`".
fn unknown_key(message: &str) -> Option<String> {
    let mut names = message.strip_prefix("unknown field ")?.split('`').skip(1).step_by(2);
    let unknown = names.next()?;
    let likeness = |known: &&str| strsim::jaro_winkler(known, &unknown.to_lowercase());
    let nearest = names.max_by(|a, b| likeness(a).total_cmp(&likeness(b)))?;
    Some(format!("unknown key `{unknown}`; the nearest known key here is `{nearest}`"))
}
