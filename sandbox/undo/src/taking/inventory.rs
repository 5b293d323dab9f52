//! The lists that a sandbox needs of a work tree.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use crate::{
    git::Tracked,
    scope::Gap,
    source::OwnLinks,
    tree::{Body, Content, Node},
};

/// Past this many read-only paths in a work tree, folders stand in for the deepest.
const MAX_READ_ONLY: usize = 64;

/// What confined code must not read or change. The paths are absolute.
#[derive(Clone, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
pub struct Inventory {
    /// The files that are secret by their name, their place or their content and that git does not
    /// hold as they are, the links that are named like them, and the folders that hold nothing else.
    pub secrets: Vec<PathBuf>,
    /// The files with a secret's name whose content git holds, and would show to anybody.
    pub committed_secrets: Vec<PathBuf>,
    /// The folders of build output, which are not listed.
    pub unlisted: Vec<PathBuf>,
    /// The files and folders that configure programs outside the sandbox, and nested repositories.
    pub config: Vec<PathBuf>,
    /// The files and folders in which a change could not be undone, and why.
    pub read_only: Vec<(PathBuf, Gap)>,
}

/// The files of a tree that have a name outside it, remembered for as long as its links stay.
#[derive(Debug, Default)]
pub(super) struct SharedFiles {
    hard_links: u64,
    paths: Vec<PathBuf>,
}

impl SharedFiles {
    pub fn of(&mut self, tree: &Node, root: &Path, state_dir: &Path) -> &[PathBuf] {
        let hard_links = tree.summary().hard_links;
        if hard_links != self.hard_links {
            let shared =
                shared_files(tree, root, state_dir).into_iter().map(|path| (path, Gap::Shared));
            let paths = gather(shared.collect(), root).into_keys().collect();
            *self = Self { hard_links, paths };
        }
        &self.paths
    }
}

/// The files that have more names than the tree has for them.
pub(super) fn shared_files(tree: &Node, root: &Path, state_dir: &Path) -> Vec<PathBuf> {
    let mut names: HashMap<_, Vec<PathBuf>> = HashMap::new();
    tree.visit(root, |it| it.hard_links != 0, &mut |path, node| {
        if !node.is_folder() {
            names.entry(node.stat.identity()).or_default().push(path.into());
        }
        true
    });
    if names.is_empty() {
        return Vec::new();
    }
    let own_links = OwnLinks::read(state_dir);
    // No report comes when one name of a file goes, so the tree's count may be too high.
    names.retain(|identity, names| {
        let known = names.len() as u64 + own_links.to(*identity);
        names[0].symlink_metadata().is_ok_and(|file| file.nlink() > known)
    });
    names.into_values().flatten().collect()
}

impl Inventory {
    /// Adds what the work tree at `root` holds. `is_saved` tells of files that were saved by name.
    pub(super) fn add(
        &mut self,
        tree: &Node,
        root: &Path,
        shared: &[PathBuf],
        is_saved: impl Fn(&Path) -> bool,
    ) {
        tree.visit(root, |it| it.secret, &mut |path, node| {
            if node.flags.secret && !node.flags.tracked {
                self.secrets.push(path.into());
            }
            !node.flags.secret
        });
        tree.visit(root, |it| it.config, &mut |path, node| {
            if node.flags.config {
                self.config.push(path.into());
            }
            !node.flags.config
        });
        let mut read_only: BTreeMap<_, _> =
            shared.iter().map(|it| (it.clone(), Gap::Shared)).collect();
        tree.visit(root, |it| it.unsaved, &mut |path, node| {
            // A pending file is one that the running command has just written.
            let is_pending = !node.is_folder() && node.summary().pending;
            let is_repository = matches!(node.body, Body::Unlisted(Gap::Repository));
            let is_left_out = !is_pending && !is_repository && !node.flags.derived;
            if let Some(gap) = node.gap().filter(|_| is_left_out && !is_saved(path)) {
                read_only.insert(path.into(), gap);
            }
            true
        });
        self.read_only.extend(gather(read_only, root));
        tree.visit(root, |it| it.unlisted_output, &mut |path, node| {
            if node.is_unlisted_output() {
                self.unlisted.push(path.into());
            }
            true
        });
    }

    /// Adds what follows from git's index.
    pub(super) fn add_tracked(&mut self, tree: &Node, root: &Path, tracked: &Tracked) {
        // `git status` obeys the settings of these, also in a dependency folder.
        for path in tracked.nested_git_paths() {
            if !self.config.contains(&path) {
                self.config.push(path);
            }
        }
        // A committed `.env` holds placeholders. Once it has been edited, it may hold the real thing.
        tree.visit(root, |it| it.secret, &mut |path, node| {
            if node.flags.secret && node.flags.tracked && node.content().is_some() {
                let is_held = matches!(node.content(), Some(Content::Git(_)))
                    || tracked.holds_content_of(path);
                let list = if is_held { &mut self.committed_secrets } else { &mut self.secrets };
                list.push(path.into());
            }
            true
        });
    }
}

/// `paths`, with folders in place of what they hold until they are few. The folders that stand for
/// the most paths go first, so that lone files stay apart. `root` never stands in.
fn gather(mut paths: BTreeMap<PathBuf, Gap>, root: &Path) -> BTreeMap<PathBuf, Gap> {
    while paths.len() > MAX_READ_ONLY {
        let folders = fullest_folders(paths.keys(), root);
        if folders.is_empty() {
            break;
        }
        for folder in folders {
            let inside =
                paths.range(folder.clone()..).take_while(|(it, _)| it.starts_with(&folder));
            let inside: Vec<PathBuf> = inside.map(|(path, _)| path.clone()).collect();
            if let Some(gap) = inside.iter().filter_map(|path| paths.remove(path)).max() {
                paths.insert(folder, gap);
            }
        }
    }
    paths
}

/// The deepest folders below `root` that hold nearly as many of `paths` as any folder does.
fn fullest_folders<'a>(paths: impl Iterator<Item = &'a PathBuf>, root: &Path) -> Vec<PathBuf> {
    let mut counts: HashMap<&Path, usize> = HashMap::new();
    for path in paths {
        for dir in path.ancestors().skip(1).take_while(|dir| dir.as_os_str() != root.as_os_str()) {
            *counts.entry(dir).or_default() += 1;
        }
    }
    let most = counts.values().copied().max().unwrap_or_default();
    counts.retain(|_, count| *count > 1 && *count * 10 >= most * 9);
    let parents: HashSet<&Path> = counts.keys().filter_map(|dir| dir.parent()).collect();
    counts.keys().filter(|dir| !parents.contains(*dir)).map(PathBuf::from).collect()
}
