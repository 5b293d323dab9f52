//! Looks through a tree for what a recursive command would meet there.

use approvald_base::places::DEPENDENCY_FOLDERS;
use approvald_base::places::path::{join, parent};

use super::ignore::Status;
use super::sweep::Sweep;
use super::sweep::is_excepted;
use super::view::FsView;
use crate::facts::Entry;
use crate::facts::{EntryKind, Node};

/// Why a sweep is not proved harmless.
pub(crate) enum Hazard {
    /// It meets this secret.
    Secret(String),
    /// The tree is too large, cannot be read or is about to change.
    Unseen,
}

impl FsView<'_> {
    /// The first hazard that `sweep` meets below the resolved directory `root`.
    pub fn sweep(&mut self, root: &str, sweep: &Sweep) -> Result<(), Hazard> {
        if self.is_replaced_below(root) {
            return Err(Hazard::Unseen);
        }
        if self.context.holds_secret_place(root) {
            return Err(Hazard::Unseen);
        }
        let mut todo = vec![root.to_owned()];
        let mut linked = Vec::new();
        while let Some(dir) = todo.pop() {
            let listing = self.list(&dir).ok_or(Hazard::Unseen)?;
            if sweep.needs_plain_names && listing.odd_names {
                return Err(Hazard::Unseen);
            }
            for entry in listing.notable.iter().map(|&index| &listing.entries[index]) {
                let path = join(&dir, &entry.name);
                let is_dir = entry.kind == EntryKind::Directory;
                let relevant = match entry.kind {
                    EntryKind::Directory => !is_excepted(&sweep.except_dirs, &entry.name),
                    EntryKind::Link => {
                        sweep.follows_links || (sweep.opens_links && sweep.wants(&entry.name))
                    }
                    EntryKind::Other => sweep.wants(&entry.name) && self.context.is_secret(&path),
                };
                if !relevant || self.is_skipped(&path, entry, sweep) {
                    continue;
                }
                if entry.kind == EntryKind::Link {
                    let target = self.resolve("/", &path, true).ok_or(Hazard::Unseen)?;
                    if self.context.is_secret(&target.path) {
                        return Err(Hazard::Secret(target.path));
                    } else if !sweep.follows_links {
                        continue;
                    } else if self.context.holds_secret_place(&target.path) {
                        return Err(Hazard::Unseen);
                    } else if target.node == Node::Directory && !linked.contains(&target.path) {
                        linked.push(target.path.clone());
                        todo.push(target.path);
                    }
                } else if !is_dir || self.context.is_secret(&join(&path, "x")) {
                    return Err(Hazard::Secret(path));
                } else if sweep.follows_links
                    || sweep.opens_links
                    || sweep.needs_plain_names
                    || !DEPENDENCY_FOLDERS.contains(&entry.name.as_str())
                {
                    todo.push(path);
                }
            }
        }
        Ok(())
    }

    fn is_skipped(&mut self, path: &str, entry: &Entry, sweep: &Sweep) -> bool {
        if sweep.tracked && entry.kind == EntryKind::Other {
            return self.ignore_status(path, false, &[".gitignore"]) == Status::Ignored;
        }
        let named = !sweep.only.is_empty() && sweep.wants(&entry.name);
        if named || !(sweep.skips_ignored || sweep.skips_hidden) {
            return false;
        }
        let hidden = sweep.skips_hidden && entry.name.starts_with('.');
        let is_dir = entry.kind == EntryKind::Directory;
        // Reading ignore files for each plain directory would cost more than it saves.
        if is_dir && !hidden && parent(path).len() > self.top_level(path) {
            return false;
        }
        match self.ignore_status(path, is_dir, &[".rgignore", ".ignore", ".gitignore"]) {
            Status::Ignored => sweep.skips_ignored || hidden,
            Status::Unmentioned => hidden,
            Status::Kept => false,
        }
    }

    /// The length of the workspace root that holds `path`.
    fn top_level(&self, path: &str) -> usize {
        self.context.in_workspace(path).map_or(0, |rest| path.len() - rest.len())
    }
}
