//! Looks through a tree for what no permission may delete: secrets, and what configures programs.

use std::path::Path;

use approvald_base::places::path::{below, file_name, join, text};
use approvald_base::places::{DEPENDENCY_FOLDERS, Secrecy};

use super::ignore::{GIT_IGNORE_FILES, Status};
use super::view::FsView;
use crate::facts::{EntryKind, Node, Repository};

/// A tree with more entries than this, outside its packages, is taken to hold a guarded file.
const MAX_ENTRIES: usize = 50_000;

/// Which of a tree's files a command deletes.
#[derive(Clone, Copy)]
pub(crate) enum Deleted<'r> {
    All,
    /// Those that the repository does not track.
    Untracked(&'r Repository),
    /// Those that it neither tracks nor ignores.
    Unignored(&'r Repository),
}

impl FsView<'_> {
    /// Whether the resolved `path` configures programs, or is a secret by its name or place.
    pub fn is_guarded(&self, path: &str) -> bool {
        let path = Path::new(path);
        self.places.configures(path)
            || matches!(self.places.secrecy(path), Secrecy::Always | Secrecy::UnlessPublic)
    }

    /// Whether a guarded file may be among the `deleted` ones below the resolved `root`. Folders of
    /// packages come with sample keys and editor settings, and are not looked into.
    pub fn holds_guarded(&mut self, root: &str, deleted: Deleted<'_>) -> bool {
        let is_filled = |to: &str| below(to, root).or(below(root, to)).is_some();
        if self.moves.iter().any(|(to, _)| is_filled(to)) {
            return true;
        }
        let mut seen = 0;
        let mut todo = vec![root.to_owned()];
        while let Some(dir) = todo.pop() {
            match self.node(&dir) {
                Node::Directory if !DEPENDENCY_FOLDERS.contains(&file_name(&dir)) => {}
                Node::Denied | Node::Unknown => return true,
                _ => continue,
            }
            let Some(listing) = self.list(&dir) else { return true };
            seen += listing.size();
            if seen > MAX_ENTRIES {
                return true;
            }
            for entry in &listing.entries {
                let path = join(&dir, &entry.name);
                let is_dir = entry.kind == EntryKind::Directory;
                let is_guarded = self.is_guarded(&path);
                if (!is_dir && !is_guarded) || self.is_spared(&path, is_dir, deleted) {
                    continue;
                }
                if is_guarded && (!is_dir || entry.name == ".git") {
                    return true;
                }
                todo.push(path);
            }
        }
        false
    }

    fn is_spared(&mut self, path: &str, is_dir: bool, deleted: Deleted<'_>) -> bool {
        let (Deleted::Untracked(repository) | Deleted::Unignored(repository)) = deleted else {
            return false;
        };
        let spares_ignored = matches!(deleted, Deleted::Unignored(_));
        below(path, text(&repository.work_tree)) == Some(".git")
            || repository.tracks(path)
            || (spares_ignored
                && self.ignore_status(path, is_dir, GIT_IGNORE_FILES, Some(repository))
                    == Status::Ignored)
    }
}
