//! The indexes of a project's work trees, with what is known of their repositories.

use std::{
    collections::{HashMap, hash_map::Entry},
    path::{Path, PathBuf},
};

use super::{
    inventory::{Inventory, SharedFiles},
    mentions::Mentions,
    save::{self, Allowances},
};
use crate::{
    error::Error,
    git::Repository,
    index::{Effort, Index},
    record::{Part, PartKind},
    scope::Settings,
    storage::{Batch, Packs, files},
    stored_tree,
    tree::{Node, StoredNode},
};

/// The extension of the files that name each work tree's last stored state.
pub(super) const LATEST: &str = "latest";
/// How often a work tree is listed again because files were replaced before they could be read.
const MAX_ATTEMPTS: usize = 3;

#[derive(Debug, Default)]
pub(super) struct WorkTrees {
    repositories: HashMap<PathBuf, Repository>,
    indexed: HashMap<PathBuf, Indexed>,
}

#[derive(Debug)]
struct Indexed {
    index: Index,
    shared: SharedFiles,
    mentions: Mentions,
    /// The packs have been checked to hold all that the tree says they do.
    packs_checked: bool,
    /// The repository's count of losses when the same was checked of git.
    git_checked_at: Option<u64>,
}

impl WorkTrees {
    /// The repository of the work tree at `root`, as it is now.
    pub fn repository(&mut self, root: &Path) -> &Repository {
        fresh(&mut self.repositories, root)
    }

    /// The same, as it was when it was last asked for.
    pub fn known_repository(&self, root: &Path) -> Option<&Repository> {
        self.repositories.get(root)
    }

    pub fn roots(&self) -> Vec<PathBuf> {
        self.indexed.keys().cloned().collect()
    }

    /// Takes note that the packs may have lost chunks.
    pub fn distrust_packs(&mut self) {
        for indexed in self.indexed.values_mut() {
            indexed.packs_checked = false;
        }
    }

    /// The present tree at `root`. With a `batch`, the content of its changed files is saved.
    pub fn capture(
        &mut self,
        root: &Path,
        effort: Effort,
        packs: &Packs,
        batch: Option<&Batch<'_>>,
        settings: &Settings,
    ) -> Result<Option<Node>, Error> {
        let repository = match self.repositories.get_mut(root).filter(|_| batch.is_none()) {
            // With nothing to save, it does not matter which objects git has.
            Some(repository) => {
                repository.refresh_index();
                &*repository
            }
            None => fresh(&mut self.repositories, root),
        };
        let indexed = match self.indexed.entry(root.into()) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(Indexed::load(root, packs, settings)),
        };
        let allowances = Allowances::for_work_tree(settings, repository);
        for _ in 0..MAX_ATTEMPTS {
            indexed.index.refresh(effort, &repository.tracked, settings)?;
            let Some(batch) = batch else { break };
            indexed.recheck(repository, packs, settings)?;
            let Some(tree) = &mut indexed.index.tree else { break };
            save::borrow(tree, root, repository, &settings.home)?;
            save::copy(tree, root, allowances, batch)?;
            if !tree.summary().pending {
                break;
            }
        }
        if let Some(tree) = &mut indexed.index.tree {
            save::search(tree, root)?;
        }
        Ok(indexed.index.tree.clone())
    }

    /// Makes `tree`, which is the last captured one with more of it saved, the index's own.
    pub fn adopt(&mut self, root: &Path, tree: &Node) {
        if let Some(indexed) = self.indexed.get_mut(root) {
            indexed.index.tree = Some(tree.clone());
        }
    }

    /// Adds the lists of the last captured tree at `root` to `inventory`.
    pub fn list(
        &mut self,
        root: &Path,
        inventory: &mut Inventory,
        settings: &Settings,
        is_saved: impl Fn(&Path) -> bool,
    ) {
        if let Some(Indexed { index: Index { tree: Some(tree), .. }, shared, .. }) =
            self.indexed.get_mut(root)
        {
            inventory.add(tree, root, shared.of(tree, root, &settings.state_dir), is_saved);
            if let Some(repository) = self.repositories.get(root) {
                inventory.add_tracked(tree, root, &repository.tracked);
            }
        }
    }

    /// Those of `names` that the code of the last captured tree at `root` holds.
    pub fn mentioned(&mut self, root: &Path, names: &[String]) -> Vec<String> {
        match self.indexed.get_mut(root) {
            Some(Indexed { index: Index { tree: Some(tree), .. }, mentions, .. }) => {
                mentions.among(names, tree, root)
            }
            _ => Vec::new(),
        }
    }
}

impl Indexed {
    /// Starts from the last stored state, so that a new daemon reads no file that is as it was.
    fn load(root: &Path, packs: &Packs, settings: &Settings) -> Self {
        let stored = files::read_value::<StoredNode>(&latest_file(packs.dir(), root));
        let tree = stored.and_then(|stored| stored_tree::read(&stored, packs)).ok();
        let is_new = tree.is_none();
        Self {
            index: Index::new(root, tree, settings),
            shared: SharedFiles::default(),
            mentions: Mentions::default(),
            packs_checked: is_new,
            git_checked_at: is_new.then_some(0),
        }
    }

    fn recheck(
        &mut self,
        repository: &Repository,
        packs: &Packs,
        settings: &Settings,
    ) -> Result<(), Error> {
        let Index { tree: Some(tree), root, .. } = &mut self.index else { return Ok(()) };
        if !self.packs_checked {
            save::recheck_packs(tree, root, packs)?;
            self.packs_checked = true;
        }
        if self.git_checked_at != Some(repository.losses) {
            save::recheck_git(tree, root, repository, &settings.home)?;
            self.git_checked_at = Some(repository.losses);
        }
        Ok(())
    }
}

fn fresh<'a>(repositories: &'a mut HashMap<PathBuf, Repository>, root: &Path) -> &'a Repository {
    let repository = repositories.entry(root.into()).or_insert_with(|| Repository::new(root));
    repository.refresh();
    repository
}

/// Notes where the next daemon finds the state of each work tree among `parts`.
pub(super) fn note_latest(project_dir: &Path, parts: &[Part]) {
    for part in parts.iter().filter(|part| part.kind == PartKind::WorkTree) {
        if let Some(node) = &part.node {
            files::write_hint(&latest_file(project_dir, part.root.as_ref()), node);
        }
    }
}

fn latest_file(project_dir: &Path, root: &Path) -> PathBuf {
    project_dir.join(files::name_for(root)).with_extension(LATEST)
}
