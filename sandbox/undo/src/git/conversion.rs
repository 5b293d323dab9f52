//! How a repository may make a blob differ from its file.

use std::path::{Path, PathBuf};

use approvald_base::file::read_bounded;
use approvald_git::{Config, Index, Layout};

const MAX_ATTRIBUTES_BYTES: u64 = 16 << 20;

/// What git may do to a file when it stores it. The attributes of any path count for all.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(super) enum Conversion {
    /// Nothing, so a file that the index calls unchanged has the bytes of its blob.
    None,
    /// It may drop carriage returns, so such a file has them if it has the blob's size.
    LineEnds,
    /// Anything, so only the file's hash can tell.
    Any,
}

impl Conversion {
    pub fn of(layout: &Layout, index: &Index, home: &Path) -> Self {
        let Ok(config) = Config::read(layout, home) else { return Self::Any };
        let top = &layout.work_tree;
        let mut files = vec![
            top.join(".gitattributes"),
            layout.common_dir.join("info/attributes"),
            home.join(".config/git/attributes"),
            PathBuf::from("/etc/gitattributes"),
        ];
        for value in config.values("core.attributesfile") {
            files
                .push(value.strip_prefix("~/").map_or_else(|| top.join(value), |it| home.join(it)));
        }
        let is_attributes =
            |path: &&Path| path.as_os_str().as_encoded_bytes().ends_with(b".gitattributes");
        files.extend(index.tracked_paths().filter(is_attributes).map(|path| top.join(path)));

        let converts = config.values("core.autocrlf").any(|value| value != "false");
        let by_config = if converts { Self::LineEnds } else { Self::None };
        files
            .iter()
            .filter(|file| file.exists())
            .map(|file| Self::by_attributes(file))
            .fold(by_config, Self::max)
    }

    fn by_attributes(file: &Path) -> Self {
        let Ok(bytes) = read_bounded(file, MAX_ATTRIBUTES_BYTES) else { return Self::Any };
        let text = String::from_utf8_lossy(&bytes);
        let names_any = |names: &[&str]| names.iter().any(|name| text.contains(name));
        if names_any(&["filter", "ident", "working-tree-encoding"]) {
            Self::Any
        } else if names_any(&["text", "eol", "crlf"]) {
            Self::LineEnds
        } else {
            Self::None
        }
    }
}

/// The file of `size` bytes that `blob` was made from. The sizes differ only if git converted its
/// line ends under a setting that has gone since. `None` if that does not explain the difference.
pub(crate) fn as_checked_out(blob: Vec<u8>, size: u64) -> Option<Vec<u8>> {
    if blob.len() as u64 == size {
        return Some(blob);
    }
    let lines: Vec<&[u8]> = blob.split(|byte| *byte == b'\n').collect();
    Some(lines.join(&b"\r\n"[..])).filter(|bytes| bytes.len() as u64 == size)
}
