//! Lets a tool clear its own folder, although a secret lies there.
//!
//! A mount covers each secret, and pins the folders above it, so the kernel would refuse to remove
//! any of them. Outside the sandbox they are ordinary entries, and the guard removes them from there.
//! The same goes for the folders above a draft that the command has made and removed again.
//! None of this shows confined code a secret, whatever path it has forged.

use std::{
    collections::HashSet,
    ffi::OsString,
    fs::Permissions,
    io::{self, Write},
    path::{Path, PathBuf},
};

use approvald_base::file::open_without_links;
use rustix::{
    fs::{AtFlags, OFlags, unlinkat},
    io::Errno,
};

use super::OnDuty;
use crate::{
    layout::Layout,
    spec::SandboxSpec,
    system::seccomp::{CallersPath, FileCall, Held, Intent, Listener},
};

/// The covered secrets that confined code may remove or overwrite.
#[derive(Default)]
pub(super) struct Disposable {
    secrets: HashSet<PathBuf>,
    /// The folders that are pinned for their sake, or for a draft's.
    folders: HashSet<PathBuf>,
    /// The last names of both, which settle nearly every call with no look-up.
    names: HashSet<OsString>,
}

impl Disposable {
    pub fn new(spec: &SandboxSpec, layout: &Layout) -> Self {
        let mut this = Self::default();
        for secret in &spec.files.disposable {
            this.add(secret, layout);
        }
        this
    }

    /// Adds `secret`, if a mount of its own covers it in a folder that confined code may change.
    pub fn add(&mut self, secret: &Path, layout: &Layout) {
        if layout.withholds(secret) && secret.parent().is_some_and(|dir| layout.lets_write(dir)) {
            self.add_folders_above(secret, layout);
            self.names.extend(secret.file_name().map(OsString::from));
            self.secrets.insert(secret.into());
        }
    }

    /// Lets the folders that are pinned for the mount at `path` be removed, once they are empty.
    pub fn add_folders_above(&mut self, path: &Path, layout: &Layout) {
        for dir in layout.pins_for([path].into_iter()) {
            self.names.extend(dir.file_name().map(OsString::from));
            self.folders.insert(dir.into());
        }
    }

    pub fn holds(&self, secret: &Path) -> bool {
        self.secrets.contains(secret)
    }

    /// The secret or the folder that `path` names. A link at its end is not followed.
    fn named_by(&self, path: &CallersPath) -> Option<PathBuf> {
        if !self.names.contains(path.name()) {
            return None;
        }
        path.real_entry().filter(|real| self.holds(real) || self.folders.contains(real))
    }
}

impl OnDuty<'_> {
    /// If `call` would remove or replace a disposable secret, takes that out of its way. Returns
    /// whether the call has been answered.
    pub(super) fn dispose(&mut self, held: &Held, call: &FileCall, listener: &Listener) -> bool {
        // Moving a secret could hide it from the next command's search. With this error, programs
        // copy it instead, which asks at its gate.
        if let Intent::Rename { old, .. } = &call.intent
            && self.disposable.named_by(old).is_some_and(|old| self.is_only_disposable(&old))
        {
            listener.fail(held, libc::EXDEV);
            return true;
        }
        let Some(path) = self.disposable.named_by(&call.path) else { return false };
        match &call.intent {
            Intent::Remove { is_folder } => {
                listener.finish(held, self.remove(&path, *is_folder));
                return true;
            }
            // If the way cannot be cleared, the kernel fails these calls.
            Intent::Rename { old, flags: 0 } => {
                let old = old.real_entry().filter(|old| self.can_move(old, &path));
                if let Some(moved) = old.and_then(|old| old.symlink_metadata().ok()) {
                    let _ = self.remove(&path, moved.is_dir());
                }
            }
            intent if intent.empties() && self.disposable.holds(&path) => {
                let found = path.symlink_metadata();
                if found.and_then(|found| replace_by_empty(&path, found.permissions())).is_ok() {
                    self.forget_secret(&path);
                    self.creations.allowed(held.thread, Some(&path), None);
                    listener.allow(held);
                    return true;
                }
            }
            _ => {}
        }
        false
    }

    /// Whether the kernel will let `old` be renamed to `new`, so that clearing `new` is not in vain.
    fn can_move(&self, old: &Path, new: &Path) -> bool {
        let rule_above = |path: &Path| self.layout.rule(path.parent()?).map(|(top, _)| top);
        self.layout.lets_write(old)
            && self.layout.ruled_within(old).next().is_none()
            && rule_above(old) == rule_above(new)
    }

    /// Whether no other rule lies at `path` or below it.
    fn is_only_disposable(&self, path: &Path) -> bool {
        self.layout.ruled_within(path).all(|ruled| self.disposable.holds(ruled))
    }

    /// Removes a disposable secret, or a folder that is empty.
    fn remove(&mut self, path: &Path, is_folder: bool) -> io::Result<()> {
        if !self.disposable.holds(path) && !self.layout.lets_write(path) {
            return Err(Errno::ROFS.into());
        }
        unlink(path, if is_folder { AtFlags::REMOVEDIR } else { AtFlags::empty() })?;
        self.forget_secret(path);
        Ok(())
    }

    /// Drops the rules for `path`, whose mounts came off when it was removed.
    fn forget_secret(&mut self, path: &Path) {
        self.disposable.folders.remove(path);
        if self.disposable.secrets.remove(path) {
            self.layout.rules.remove(path);
        }
    }
}

/// Puts a new file at `path`, which takes the mount off.
pub(super) fn replace(path: &Path, content: &[u8], mode: Permissions) -> io::Result<()> {
    unlink(path, AtFlags::empty())?;
    let mut file = open_without_links(path, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL)?;
    file.write_all(content)?;
    file.set_permissions(mode)
}

/// The same with an empty file. It is not opened for writing, because the watch would count that as
/// the command's write.
fn replace_by_empty(path: &Path, mode: Permissions) -> io::Result<()> {
    unlink(path, AtFlags::empty())?;
    open_without_links(path, OFlags::RDONLY | OFlags::CREATE | OFlags::EXCL)?.set_permissions(mode)
}

fn unlink(path: &Path, flags: AtFlags) -> io::Result<()> {
    let dir = open_without_links(path.parent().unwrap_or(path), OFlags::DIRECTORY)?;
    Ok(unlinkat(&dir, path.file_name().unwrap_or_default(), flags)?)
}
