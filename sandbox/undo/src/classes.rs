//! Asks the classifier of places, which the judge uses too, what a file is.

use std::{fs::File, io::Read, path::Path};

use approvald_base::places::{Content, Places, Secrecy, Workspace};
use approvald_redact::MAX_CONTENT_BYTES;

use crate::tree::Flags;

/// A file with a NUL this near to its start is binary, and the classifier looks no further.
const FIRST_READ_BYTES: u64 = 8000;

/// Classifies the files at and below one path.
#[derive(Debug)]
pub(crate) struct Classes<'a> {
    home: &'a Path,
    workspace: Workspace,
}

impl<'a> Classes<'a> {
    /// `top` is the work tree, or else the folder around the files.
    pub fn new(home: &'a Path, top: &Path) -> Self {
        Self { home, workspace: Workspace { roots: vec![top.into()], ..Workspace::default() } }
    }

    fn places(&self) -> Places<'_> {
        Places::new(self.home, &self.workspace)
    }

    /// Sets what the name and the place of an untracked file say of whether it is secret.
    pub fn mark_secrecy(&self, path: &Path, flags: &mut Flags) {
        let secrecy = self.places().secrecy(path);
        flags.secret = matches!(secrecy, Secrecy::Always | Secrecy::UnlessPublic);
        flags.unsearched = matches!(secrecy, Secrecy::ByContent | Secrecy::UnlessPublic);
    }

    /// Whether the file is secret by its name or its place, unless its content says otherwise.
    pub fn is_secret(&self, path: &Path) -> bool {
        let mut flags = Flags::default();
        self.mark_secrecy(path, &mut flags);
        flags.secret
    }

    pub fn is_secret_folder(&self, path: &Path) -> bool {
        self.places().is_secret_place(path)
    }

    pub fn is_config(&self, path: &Path) -> bool {
        self.places().configures(path)
    }
}

/// Settles whether the file at `path`, which starts with `bytes`, is secret.
pub(crate) fn mark_content(path: &Path, bytes: &[u8], flags: &mut Flags) {
    flags.unsearched = false;
    match approvald_redact::content(path, bytes) {
        Content::Secret => flags.secret = true,
        Content::Public => flags.secret = false,
        _ => {}
    }
}

pub(crate) fn holds_secret(path: &Path, bytes: &[u8]) -> bool {
    approvald_redact::content(path, bytes) == Content::Secret
}

/// As much of `file` as [`mark_content`] looks at. Of a binary file that is little.
pub(crate) fn read_for_search(file: &File) -> Option<Vec<u8>> {
    let mut bytes = Vec::with_capacity(FIRST_READ_BYTES as usize);
    file.take(FIRST_READ_BYTES).read_to_end(&mut bytes).ok()?;
    let is_utf16 = bytes.starts_with(b"\xff\xfe") || bytes.starts_with(b"\xfe\xff");
    if is_utf16 || !bytes.contains(&0) {
        file.take(MAX_CONTENT_BYTES as u64 - FIRST_READ_BYTES).read_to_end(&mut bytes).ok()?;
    }
    Some(bytes)
}
