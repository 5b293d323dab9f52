//! A file system in memory, in which any look-up can be made to fail.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use approvald_policy::{Discovery, Entry, EntryKind, Facts, Listing, Node, Repository};

#[derive(Default)]
pub struct Fake {
    nodes: BTreeMap<PathBuf, Node>,
    texts: BTreeMap<PathBuf, Arc<str>>,
    /// The repositories, by their work trees.
    pub repositories: BTreeMap<PathBuf, Repository>,
    /// Every look-up at or below one of these fails.
    pub unreadable: Vec<PathBuf>,
    /// How many look-ups have been made.
    pub lookups: Cell<usize>,
    /// The look-up with this number fails.
    pub failing: Cell<Option<usize>>,
}

impl Fake {
    /// Puts `node` at `path`, with the directories above it.
    pub fn add(&mut self, path: &Path, node: Node) {
        for dir in path.ancestors().skip(1) {
            self.nodes.insert(dir.to_owned(), Node::Directory);
        }
        self.nodes.insert(path.to_owned(), node);
    }

    /// Adds a file. One that starts with `#!` can be run.
    pub fn write(&mut self, path: &Path, text: &str) {
        self.add(path, Node::File { executable: text.starts_with("#!") });
        self.texts.insert(path.to_owned(), text.into());
    }

    /// Makes `work_tree` a repository with no settings.
    pub fn init(&mut self, work_tree: &Path) {
        let common_dir = work_tree.join(".git");
        self.write(&common_dir.join("HEAD"), "ref: refs/heads/main\n");
        self.write(&common_dir.join("config"), "");
        let repository = Repository {
            work_tree: work_tree.to_owned(),
            sources: vec![common_dir.join("config")],
            hook_dirs: vec![common_dir.join("hooks")],
            common_dir,
            ..Repository::default()
        };
        self.repositories.insert(work_tree.to_owned(), repository);
    }

    fn fails(&self, path: &Path) -> bool {
        let number = self.lookups.replace(self.lookups.get() + 1);
        self.failing.get() == Some(number) || self.unreadable.iter().any(|it| path.starts_with(it))
    }
}

impl Facts for Fake {
    fn node(&self, path: &Path) -> Node {
        if self.fails(path) {
            return Node::Unknown;
        }
        self.nodes.get(path).cloned().unwrap_or(Node::Missing)
    }

    fn list(&self, dir: &Path) -> Option<Arc<Listing>> {
        if self.fails(dir) || self.nodes.get(dir) != Some(&Node::Directory) {
            return None;
        }
        let below = self.nodes.range(dir.to_owned()..).take_while(|it| it.0.starts_with(dir));
        let entries = below.filter(|(path, _)| path.parent() == Some(dir)).map(|(path, node)| {
            let kind = match node {
                Node::Directory => EntryKind::Directory,
                Node::Link(_) => EntryKind::Link,
                _ => EntryKind::Other,
            };
            Entry { name: path.file_name().unwrap().to_str().unwrap().to_owned(), kind }
        });
        Some(Arc::new(Listing::new(entries.collect())))
    }

    fn text(&self, file: &Path) -> Option<Arc<str>> {
        if self.fails(file) {
            return None;
        }
        self.texts.get(file).cloned()
    }

    fn repository(&self, dir: &Path, _home: &Path) -> Discovery {
        if self.fails(dir) {
            return Discovery::Unknown;
        }
        match dir.ancestors().find_map(|top| self.repositories.get(top)) {
            Some(repository) => Discovery::Found(Arc::new(repository.clone())),
            None => Discovery::Absent,
        }
    }
}
