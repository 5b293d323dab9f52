//! Answers the held calls that take a path.

use std::{
    io,
    os::fd::AsFd,
    path::{Path, PathBuf},
};

use approvald_base::places::{has_config_name, has_secret_name};

use super::{
    OnDuty,
    drafting::{self, Wanted},
    watch::Change,
};
use crate::{
    layout::Access,
    system::seccomp::{FileCall, Held, Intent, Listener},
    user_dirs::is_in_project_cache,
};

impl OnDuty<'_> {
    pub(super) fn on_file_call(&mut self, held: Held, listener: &Listener) {
        let Some(call) = &held.file else {
            self.creations.allowed(held.thread, None, None);
            return listener.allow(&held);
        };
        if self.dispose(&held, call, listener) {
            return;
        }
        if let Some(secret) = self.secret_read_by(call) {
            if self.classifier.has_gate(&secret) {
                return self.opens.hold(held, secret);
            }
            self.findings.note_beyond_gates(secret);
        }
        // A file that exists is protected by a mount, so only its draft is at stake.
        let may_matter = call.intent.names()
            || (call.intent.writes() && has_config_name(&call.path.written.to_string_lossy()));
        match may_matter.then(|| call.path.absolute()) {
            Some(Some(path)) => self.on_write(&held, &call.intent, &path, listener),
            Some(None) => {
                self.creations.allowed(held.thread, None, None);
                listener.allow(&held);
            }
            None => listener.allow(&held),
        }
    }

    /// Most of a dependency folder is not watched. So a secret that a build outside has put there
    /// since the start is first seen when it is opened.
    pub(super) fn cover_if_unwatched_secret(&mut self, call: &FileCall) -> io::Result<()> {
        if self.opens.may_read_secret(call)
            && let Some(real) = call.path.real()
            && self.spec.in_workspace(&real)
            && self.classifier.is_in_package(&real)
            && !self.creations.accounts_for(&real, Change::Found)
        {
            self.cover_if_new_secret(&real)?;
        }
        Ok(())
    }

    /// The covered secret file that `call` would read.
    fn secret_read_by(&self, call: &FileCall) -> Option<PathBuf> {
        if !self.files.secrets.holds_opens || !self.opens.may_read_secret(call) {
            return None;
        }
        let real = call.path.real().filter(|real| self.layout.withholds(real) && real.is_file())?;
        if call.intent.edits() && !self.disposable.holds(&real) {
            return None;
        }
        let is_named_in_workspace = self.spec.in_workspace(&call.path.absolute()?);
        // Tools look for their credentials in the hidden home, and do without.
        let is_projects = self.spec.in_workspace(&real) || is_named_in_workspace;
        (is_projects && !self.classifier.places().is_protected(&real)).then_some(real)
    }

    fn on_write(&mut self, held: &Held, intent: &Intent, path: &Path, listener: &Listener) {
        if self.is_bulk(path) {
            self.creations.allowed(held.thread, None, None);
            return listener.allow(held);
        }
        self.drop_rule_if_removed(path);
        let is_new_draft = match self.start_draft(path, intent) {
            Ok(is_new) => is_new,
            Err(_) => {
                self.findings.note_refused(path);
                return listener.refuse(held);
            }
        };
        if let Intent::Remove { is_folder } = intent
            && let Some(removed) = self.files.drafts.remove_new(path, *is_folder)
        {
            if removed.is_ok() {
                self.layout.rules.remove(path);
            }
            return listener.finish(held, removed);
        }
        if let Some(copy) = drafting::copy_of(path, &self.layout) {
            return self.answer_in_draft(held, intent, &copy, is_new_draft, listener);
        }
        if !intent.names() {
            return listener.allow(held);
        }
        let old = match intent {
            Intent::Rename { old, .. } => old.absolute(),
            _ => None,
        };
        let is_writable = self.layout.lets_write(path);
        // A call that would fail anyway must get the kernel's own error: `mkdir -p` expects EEXIST,
        // and `tar` makes a missing folder after ENOENT.
        let adds_name = || {
            (matches!(intent, Intent::Rename { .. }) || path.symlink_metadata().is_err())
                && path.parent().is_some_and(Path::exists)
        };
        if is_writable && self.classifier.would_configure(path) && adds_name() {
            self.findings.note_refused(path);
            return listener.refuse(held);
        }
        // Builds make many files in a dependency folder. Only those that look secret are followed.
        let is_in_package = self.classifier.is_in_package(path);
        let is_noted = is_writable && (!is_in_package || self.may_be_own_secret(path));
        if is_noted && is_in_package {
            self.watch.add_folder_of(path);
        }
        self.creations.allowed(held.thread, is_noted.then_some(path), old.as_deref());
        listener.allow(held);
    }

    /// Whether `path` is one of the thousands that an install or a build makes, and needs no closer look.
    fn is_bulk(&self, path: &Path) -> bool {
        let text = path.to_string_lossy();
        is_in_project_cache(&self.spec.state_dir, path)
            || matches!(self.layout.rule(path), Some((_, Access::Redirected(_))))
            || (self.classifier.is_in_package(path)
                && self.layout.lets_write(path)
                && !has_config_name(&text)
                && !has_secret_name(&text))
    }

    /// Opening somebody else's secret to add to it does not make it the command's own.
    fn may_be_own_secret(&self, path: &Path) -> bool {
        let is_new = path.symlink_metadata().is_err();
        has_secret_name(&path.to_string_lossy()) && (is_new || self.creations.holds(path))
    }

    /// A mount comes off a file that is removed from outside, and its name is free again.
    fn drop_rule_if_removed(&mut self, path: &Path) {
        let is_mounted =
            matches!(self.layout.rules.get(path), Some(Access::Read | Access::Draft(_)));
        if is_mounted && path.symlink_metadata().is_err() {
            self.layout.rules.remove(path);
        }
    }

    /// Lays a draft over what a write to `path` would change, if it needs one. True if that draft
    /// is `path` itself, which did not exist.
    fn start_draft(&mut self, path: &Path, intent: &Intent) -> io::Result<bool> {
        let wanted = self
            .spec
            .has_gates
            .then(|| drafting::wanted(path, intent, self.spec, &self.classifier, &self.layout));
        let Some(Wanted { top, empty }) = wanted.flatten() else { return Ok(false) };
        let is_new = top == path && top.symlink_metadata().is_err();
        let copy = match self.files.drafts.start(&top, empty) {
            Ok(copy) => copy,
            // It stays read-only, or else the call is refused further on.
            Err(_) => return Ok(false),
        };
        let earlier = self.layout.rules.insert(top.clone(), Access::Draft(copy));
        if let Err(cause) = self.mounter.apply(&self.layout, &[&top]) {
            self.layout.rules.remove(&top);
            self.layout.rules.extend(earlier.map(|access| (top.clone(), access)));
            self.files.drafts.cancel(&top);
            return Err(cause);
        }
        self.disposable.add_folders_above(&top, &self.layout);
        Ok(is_new)
    }

    /// A new draft exists already, so the kernel would fail the very call that was to make it.
    fn answer_in_draft(
        &self,
        held: &Held,
        intent: &Intent,
        copy: &Path,
        is_new: bool,
        listener: &Listener,
    ) {
        match intent {
            Intent::MakeFolder if is_new => listener.succeed(held),
            Intent::Open { flags, .. } if is_new && flags & libc::O_EXCL != 0 => {
                match drafting::open(copy, *flags) {
                    Ok(file) => {
                        listener.give_file(held, file.as_fd(), flags & libc::O_CLOEXEC != 0)
                    }
                    Err(_) => listener.refuse(held),
                }
            }
            Intent::Rename { old, flags } if is_new || *flags == 0 => {
                let old = old.absolute().filter(|old| self.layout.lets_write(old));
                if old.is_some_and(|old| drafting::move_in(&old, copy).is_ok()) {
                    listener.succeed(held);
                } else {
                    listener.allow(held);
                }
            }
            _ => listener.allow(held),
        }
    }
}
