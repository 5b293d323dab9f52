//! A file system in memory, in which any look-up can be made to fail.

use std::cell::Cell;
use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use approvald_base::links::FileId;
use approvald_base::places::{Content, Places, has_secret_name};
use approvald_policy::{
    ChangedPaths, Discovery, Entry, EntryKind, Facts, File, GitQuery, Listing, Node, Repository,
    Tracked,
};

#[derive(Debug)]
struct Index(Vec<String>);

impl Tracked for Index {
    fn has_file(&self, path: &str) -> bool {
        self.0.iter().any(|file| file == path)
    }

    fn has_files_below(&self, dir: &str) -> bool {
        self.0.iter().any(|file| Path::new(file).starts_with(dir))
    }
}

#[derive(Default)]
pub struct Fake {
    nodes: BTreeMap<PathBuf, Node>,
    texts: BTreeMap<PathBuf, Arc<str>>,
    /// The repositories, by their work trees.
    pub repositories: BTreeMap<PathBuf, Repository>,
    /// The files that every diff shows. `None`: git cannot say.
    pub changed: Option<Vec<String>>,
    /// The files with several names of which one is a secret's.
    pub linked_secrets: HashSet<FileId>,
    /// This user may not enter these directories.
    pub denied: Vec<PathBuf>,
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
        self.add(path, Node::File(File { executable: text.starts_with("#!"), ..File::default() }));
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
            git_dir: common_dir.clone(),
            common_dir,
            ..Repository::default()
        };
        self.repositories.insert(work_tree.to_owned(), repository);
    }

    /// Makes `files` all that the repository at `work_tree` tracks.
    pub fn track(&mut self, work_tree: &Path, files: &[&str]) {
        let repository = self.repositories.get_mut(work_tree).unwrap();
        let files: Vec<String> = files.iter().map(|&file| file.into()).collect();
        repository.secret_named = files.iter().filter(|it| has_secret_name(it)).cloned().collect();
        repository.tracked = Some(Arc::new(Index(files)));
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
        if self.denied.iter().any(|dir| path.starts_with(dir) && path != dir) {
            return Node::Denied;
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

    fn content(&self, file: &Path) -> Content {
        self.text(file)
            .map_or(Content::Unknown, |it| approvald_redact::content(file, it.as_bytes()))
    }

    fn linked_secrets(&self, places: &Places<'_>) -> Option<HashSet<FileId>> {
        (!self.fails(places.home)).then(|| self.linked_secrets.clone())
    }

    fn changed_paths(&self, query: &GitQuery<'_>) -> Option<ChangedPaths> {
        if self.fails(query.dir) {
            return None;
        }
        Some(ChangedPaths { paths: self.changed.clone()?, complete: true })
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
