//! Saves the files and folders that a command names, which need no index.

use std::path::{Path, PathBuf};

use super::{
    save::{self, Allowances},
    work_trees::WorkTrees,
};
use crate::{
    error::Error,
    git::{Repository, Tracked},
    index::Scan,
    record::{Part, PartKind},
    scope::Settings,
    storage::Batch,
    tree::Node,
};

/// Saves named paths for one snapshot.
pub(super) struct Named<'a> {
    /// The repositories that say what is tracked, by their work trees.
    repositories: Vec<(&'a Path, &'a Repository)>,
    /// git's objects are not among what the command names, so they will outlast it.
    may_borrow: bool,
    settings: &'a Settings,
}

impl<'a> Named<'a> {
    /// Prepares to save `roots`. Only for a folder is it worth reading git's index.
    pub fn new(
        roots: &[&Path],
        work_trees: &'a [PathBuf],
        known: &'a mut WorkTrees,
        settings: &'a Settings,
    ) -> Self {
        let holds_folder =
            |tree: &&PathBuf| roots.iter().any(|it| it.starts_with(tree) && it.is_dir());
        let needed: Vec<&PathBuf> = work_trees.iter().filter(holds_folder).collect();
        for tree in &needed {
            known.repository(tree);
        }
        let known = &*known;
        let with_repository =
            |tree: &'a PathBuf| Some((tree.as_path(), known.known_repository(tree)?));
        let repositories: Vec<_> = needed.into_iter().filter_map(with_repository).collect();
        let mut objects_dirs = repositories.iter().filter_map(|(_, it)| it.objects_dir());
        let overlaps =
            |dir: &Path| roots.iter().any(|it| dir.starts_with(it) || it.starts_with(dir));
        Self { may_borrow: !objects_dirs.any(|dir| overlaps(&dir)), repositories, settings }
    }

    /// The folders of objects that saved content may lie in.
    pub fn lenders(&self) -> Vec<PathBuf> {
        let lenders = self.repositories.iter().filter(|_| self.may_borrow);
        lenders.filter_map(|(_, repository)| repository.objects_dir()).collect()
    }

    /// Lists `root`, up to `max_entries` paths.
    pub fn list(
        &self,
        root: &Path,
        earlier: Option<&Node>,
        max_entries: usize,
    ) -> Result<Option<Node>, Error> {
        let untracked = Tracked::default();
        let tracked = self.repository(root).map_or(&untracked, |it| &it.tracked);
        let mut scan = Scan::of_path(root, tracked, self.settings);
        scan.max_entries = max_entries;
        scan.walk(earlier)
    }

    /// Saves what was listed at `root`.
    pub fn save(
        &self,
        tree: &mut Node,
        root: &Path,
        allowances: Allowances,
        batch: &Batch<'_>,
    ) -> Result<(), Error> {
        if let Some(repository) = self.repository(root).filter(|_| self.may_borrow) {
            save::borrow(tree, root, repository, &self.settings.home)?;
        }
        save::copy(tree, root, allowances, batch)
    }

    /// What is at the root of `part` now, with nothing saved yet.
    pub fn list_again(&self, part: &Part<Node>) -> Result<Option<Node>, Error> {
        match part.kind {
            PartKind::Mode => Ok(Node::empty_folder_like(part.root.as_ref())),
            _ => self.list(part.root.as_ref(), part.node.as_ref(), self.settings.limits.entries),
        }
    }

    fn repository(&self, root: &Path) -> Option<&Repository> {
        let around = self.repositories.iter().filter(|(tree, _)| root.starts_with(tree));
        around.max_by_key(|(tree, _)| tree.as_os_str().len()).map(|(_, repository)| *repository)
    }
}

/// `paths`, without those that lie in another of them.
pub(super) fn outermost<'p>(paths: impl Iterator<Item = &'p PathBuf>) -> Vec<&'p Path> {
    let mut paths: Vec<&Path> = paths.map(PathBuf::as_path).collect();
    paths.sort_unstable();
    paths.dedup_by(|inner, outer| inner.starts_with(outer));
    paths
}
