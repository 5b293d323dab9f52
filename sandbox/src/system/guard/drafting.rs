//! Turns a write to what configures programs into a write to its draft.

use std::{
    fs::{File, Permissions},
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use approvald_base::file::{open_without_links, read_without_links};
use rustix::fs::{AtFlags, OFlags};

use crate::{
    classifier::Classifier,
    gates::drafts::Entry,
    layout::{Access, Layout},
    spec::SandboxSpec,
    system::seccomp::Intent,
};

/// The one folder of a repository's own that tools install into. Git itself writes the rest.
const HOOKS: &str = "hooks";
/// A larger file is not moved into a draft.
const MAX_MOVED_BYTES: u64 = 16 << 20;
/// The caller's own mask is not known, and this is the usual one.
const UMASK: u32 = 0o022;

/// A file or folder that needs a draft.
pub(super) struct Wanted {
    pub top: PathBuf,
    /// What it starts as, if it does not exist.
    pub empty: Option<Entry>,
}

/// The draft that a call at `path` needs. `None` if it needs none, has one, or can have none.
pub(super) fn wanted(
    path: &Path,
    intent: &Intent,
    spec: &SandboxSpec,
    classifier: &Classifier,
    layout: &Layout,
) -> Option<Wanted> {
    let places = classifier.places();
    let (ruled, access) = layout.rule(path)?;
    let (top, empty) = match access {
        Access::Read if spec.git_dirs.contains(ruled) || ruled.ends_with(".git") => {
            let is_own = spec.in_workspace(ruled) || spec.git_dirs.contains(ruled);
            let hooks = Some(ruled.join(HOOKS)).filter(|it| is_own && path.starts_with(it))?;
            (hooks, intent.names().then_some(Entry::Folder))
        }
        Access::Read if spec.in_workspace(ruled) && places.configures(ruled) => {
            (ruled.clone(), None)
        }
        // A `.git` that is a file would lead to a repository anywhere.
        Access::Write if path.ends_with(".git") && !matches!(intent, Intent::MakeFolder) => {
            return None;
        }
        Access::Write if classifier.would_configure(path) => {
            let is_top = !places.configures(path.parent()?);
            let is_missing = path.symlink_metadata().is_err();
            (path.to_owned(), Some(empty_for(intent).filter(|_| is_top && is_missing)?))
        }
        _ => return None,
    };
    // A copy would show the secrets in it, and nothing may change what ties an agent to approvald.
    let is_barred = layout.has_rules_below(&top)
        || top.is_symlink()
        || places.is_protected(&top)
        || places.holds_protected(&top);
    (!is_barred).then_some(Wanted { top, empty })
}

/// No mount can stand in for a link, and only a file can be moved into a draft.
fn empty_for(intent: &Intent) -> Option<Entry> {
    let file = |mode| Some(Entry::File { bytes: Vec::new(), mode });
    match intent {
        Intent::MakeFolder => Some(Entry::Folder),
        Intent::Open { mode, .. } if intent.names() => file(mode & 0o777 & !UMASK),
        Intent::Rename { old, .. } if old.absolute()?.symlink_metadata().ok()?.is_file() => {
            file(0o644)
        }
        _ => None,
    }
}

/// Where the draft that lies over `path` keeps it.
pub(super) fn copy_of(path: &Path, layout: &Layout) -> Option<PathBuf> {
    let (top, Access::Draft(copy)) = layout.rule(path)? else { return None };
    Some(copy.iter().chain(path.strip_prefix(top).ok()?).collect())
}

/// Opens a new draft as the call that it was made for would have.
pub(super) fn open(copy: &Path, flags: i32) -> io::Result<File> {
    let kept = flags & (libc::O_ACCMODE | libc::O_APPEND);
    let file = open_without_links(copy, OFlags::from_bits_truncate(kept.cast_unsigned()))?;
    rustix::io::ioctl_fionbio(&file, flags & libc::O_NONBLOCK != 0)?;
    Ok(file)
}

/// Moves the workspace's file `old` to `copy`. A rename cannot cross a mount, nor replace one.
pub(super) fn move_in(old: &Path, copy: &Path) -> io::Result<()> {
    let (bytes, found) = read_without_links(old, MAX_MOVED_BYTES)?;
    let (dir, name) = old.parent().zip(old.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    let dir = open_without_links(dir, OFlags::RDONLY | OFlags::DIRECTORY)?;
    let mut file = open_without_links(copy, OFlags::WRONLY | OFlags::CREATE | OFlags::TRUNC)?;
    file.write_all(&bytes)?;
    file.set_permissions(Permissions::from_mode(found.permissions().mode() & 0o777))?;
    Ok(rustix::fs::unlinkat(dir, name, AtFlags::empty())?)
}
