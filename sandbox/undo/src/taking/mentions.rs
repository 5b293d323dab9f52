//! Finds out which of some names, such as those of variables, a work tree's code holds.
//!
//! The first search reads the code. Later ones read only what has changed, since a tree shares its
//! unchanged folders with the one that was searched before.

use std::{
    collections::{BTreeSet, HashMap},
    ffi::OsStr,
    io::Read,
    path::{Path, PathBuf},
    sync::Arc,
};

use aho_corasick::AhoCorasick;
use rayon::prelude::*;
use rustix::fs::CWD;

use crate::tree::{Node, Stat};

/// A larger file is data or a bundle.
const MAX_FILE_BYTES: u64 = 512 << 10;
/// One search reads no more files, the nearest to the top first. The next goes on with the rest.
const MAX_FILES_AT_ONCE: usize = 10_000;

/// Folders and files that describe the project or run it elsewhere, and other people's code.
const NOT_CODE: &[&str] = &[
    ".buildkite",
    ".circleci",
    ".drone.yml",
    ".forgejo",
    ".gitea",
    ".github",
    ".gitlab",
    ".gitlab-ci.yml",
    ".travis.yml",
    ".woodpecker",
    ".woodpecker.yml",
    "Jenkinsfile",
    "README",
    "appveyor.yml",
    "azure-pipelines.yml",
    "bitbucket-pipelines.yml",
    "doc",
    "docs",
    "third_party",
    "vendor",
];
const NOT_CODE_EXTENSIONS: &[&str] = &[
    "adoc", "csv", "example", "jsonl", "lock", "log", "map", "markdown", "md", "mdx", "rst",
    "sample", "txt",
];

/// What the searches of one work tree have found.
#[derive(Debug, Default)]
pub(super) struct Mentions {
    /// All that has been looked for.
    names: BTreeSet<String>,
    /// The tree of the last search.
    tree: Option<Node>,
    /// Its files that have not been read yet.
    unread: HashMap<PathBuf, Stat>,
    /// The files that hold any of the names.
    found: HashMap<PathBuf, BTreeSet<String>>,
}

impl Mentions {
    /// Those of `names` that stand as a whole word in the code of `tree`, which lies at `root`.
    pub fn among(&mut self, names: &[String], tree: &Node, root: &Path) -> Vec<String> {
        if !names.iter().all(|name| self.names.contains(name)) {
            let names = self.names.iter().chain(names).cloned().collect();
            *self = Self { names, ..Self::default() };
        }
        let earlier = self.tree.replace(tree.clone());
        self.note_changes(root, earlier.as_ref(), Some(tree));
        self.read_some();
        let is_found = |name: &&String| self.found.values().any(|held| held.contains(*name));
        names.iter().filter(is_found).cloned().collect()
    }

    fn note_changes(&mut self, path: &Path, before: Option<&Node>, after: Option<&Node>) {
        let [before_folder, after_folder] = [before, after].map(|node| node?.folder());
        let is_same = match (before_folder, after_folder) {
            (Some(before), Some(after)) => Arc::ptr_eq(before, after),
            _ => before.map(Node::leaf) == after.map(Node::leaf),
        };
        if is_same {
            return;
        }
        self.found.remove(path);
        self.unread.remove(path);
        if let Some(file) = after.filter(|it| it.content().is_some()) {
            self.unread.insert(path.into(), file.stat);
        }
        let entries =
            [before_folder, after_folder].into_iter().flatten().flat_map(|it| it.entries());
        for name in entries.map(|(name, _)| name).collect::<BTreeSet<_>>() {
            let [before, after] = [before_folder, after_folder]
                .map(|folder| folder?.get(name).filter(|node| is_code(name, node)));
            if before.or(after).is_some() {
                self.note_changes(&path.join(name), before, after);
            }
        }
    }

    fn read_some(&mut self) {
        let mut files: Vec<(PathBuf, Stat)> = self.unread.drain().collect();
        if files.len() > MAX_FILES_AT_ONCE {
            files.sort_by_cached_key(|(path, _)| path.components().count());
            self.unread.extend(files.drain(MAX_FILES_AT_ONCE..));
        }
        let Some(Ok(finder)) = (!files.is_empty()).then(|| AhoCorasick::new(&self.names)) else {
            return;
        };
        let found = files.into_par_iter().filter_map(|(path, stat)| {
            let mut bytes = Vec::new();
            stat.open(CWD, &path).ok()?.0.take(MAX_FILE_BYTES).read_to_end(&mut bytes).ok()?;
            let words = words_in(&bytes, &finder);
            (!words.is_empty()).then_some((path, words))
        });
        self.found.par_extend(found);
    }
}

fn is_code(name: &OsStr, node: &Node) -> bool {
    let is_among = |text: &OsStr, list: &[&str]| list.iter().any(|it| text == *it);
    let extension = Path::new(name).extension().unwrap_or_default();
    node.summary().own
        && !node.flags.secret
        && !node.flags.config
        && !is_among(name, NOT_CODE)
        && (node.is_folder()
            || (node.stat.size <= MAX_FILE_BYTES && !is_among(extension, NOT_CODE_EXTENSIONS)))
}

/// The names that stand in `text` as whole words. A binary file has none.
fn words_in(text: &[u8], finder: &AhoCorasick) -> BTreeSet<String> {
    let is_in_word =
        |byte: Option<&u8>| byte.is_some_and(|it| it.is_ascii_alphanumeric() || *it == b'_');
    let words = finder.find_overlapping_iter(text).filter(|found| {
        !is_in_word(text[..found.start()].last()) && !is_in_word(text.get(found.end()))
    });
    let words: BTreeSet<String> =
        words.map(|found| String::from_utf8_lossy(&text[found.range()]).into()).collect();
    if !words.is_empty() && text.contains(&0) { BTreeSet::new() } else { words }
}
