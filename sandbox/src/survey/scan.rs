//! Searches folders for secrets, within a budget.

use std::{
    collections::{HashMap, VecDeque},
    fs::{self, Metadata},
    hash::Hash,
    path::{Path, PathBuf},
    sync::Mutex,
    time::SystemTime,
};

use approvald_base::{
    places::{Content, Secrecy},
    stamp::Stamp,
};
use approvald_redact::MAX_CONTENT_BYTES;

use super::lock;
use crate::classifier::{Classifier, is_dependency_folder, is_own, read_content};

/// A budget counts directory entries. Reading this many bytes costs as much as one of those.
const BYTES_PER_ENTRY: u64 = 4096;
const MAX_REMEMBERED: usize = 60_000;

/// What earlier scans have learnt.
#[derive(Default)]
pub(super) struct Memory {
    /// What files held when they were last read.
    contents: Mutex<HashMap<Stamp, Content>>,
    /// The files that needed no rule. Most do not, and classifying one costs more than its look-up.
    ordinary: Mutex<HashMap<PathBuf, Stamp>>,
}

#[derive(Clone, Default)]
pub(super) struct Found {
    pub secrets: Vec<PathBuf>,
    pub config: Vec<PathBuf>,
    /// Folders that could not be searched.
    pub unsearched: Vec<PathBuf>,
}

pub(super) struct Scan<'a> {
    pub classifier: &'a Classifier,
    memory: &'a Memory,
    reads_every_file: bool,
    /// The work done so far, in directory entries.
    pub spent: usize,
    found: Found,
}

impl<'a> Scan<'a> {
    pub fn new(classifier: &'a Classifier, memory: &'a Memory) -> Self {
        Self { classifier, memory, reads_every_file: true, spent: 0, found: Found::default() }
    }

    /// Reads only the files whose name leaves a doubt, such as `*.pem`.
    pub fn by_name_only(self) -> Self {
        Self { reads_every_file: false, ..self }
    }

    /// What has been found since the last call.
    pub fn take(&mut self) -> Found {
        std::mem::take(&mut self.found)
    }

    pub fn add(&mut self, found: Found) {
        self.found.secrets.extend(found.secrets);
        self.found.config.extend(found.config);
        self.found.unsearched.extend(found.unsearched);
    }

    /// Searches `top`, `depth` levels down and the nearest first. False if the budget ran out.
    /// `entering` is told of each folder before it is listed.
    pub fn tree(
        &mut self,
        top: &Path,
        depth: usize,
        budget: usize,
        entering: &mut dyn FnMut(&Path),
    ) -> bool {
        let limit = self.spent + budget;
        let mut dirs = VecDeque::from([(top.to_owned(), depth)]);
        while let Some((dir, depth)) = dirs.pop_front() {
            entering(&dir);
            let Ok(entries) = fs::read_dir(&dir) else {
                self.note_unlisted(dir);
                continue;
            };
            // Of a dependency folder, only the top can hold the person's own files.
            let goes_deeper = depth > 1 && !is_dependency_folder(&dir);
            for entry in entries.flatten() {
                self.spent += 1;
                if self.spent > limit {
                    return false;
                }
                let (path, Ok(found)) = (entry.path(), entry.metadata()) else { continue };
                if self.entry(&path, &found) && goes_deeper {
                    dirs.push_back((path, depth - 1));
                }
            }
        }
        true
    }

    /// Classifies one entry. True for a folder whose own entries have to be classified too.
    pub fn entry(&mut self, path: &Path, found: &Metadata) -> bool {
        let stamp = Stamp::from(found);
        if !found.is_file() || !self.reads_every_file || !stamp.is_settled(SystemTime::now()) {
            return self.classify(path, found);
        }
        if lock(&self.memory.ordinary).get(path) != Some(&stamp) {
            let count = |found: &Found| found.secrets.len() + found.config.len();
            let before = count(&self.found);
            self.classify(path, found);
            if count(&self.found) == before {
                remember(&self.memory.ordinary, path.into(), stamp);
            }
        }
        false
    }

    fn classify(&mut self, path: &Path, found: &Metadata) -> bool {
        let places = self.classifier.places();
        // These have rules of their own.
        let is_work_tree = places.workspace.roots.iter().any(|root| root == path);
        if found.is_symlink() || is_work_tree || path == places.home || places.is_own(path) {
            return false;
        }
        if places.configures(path) && !path.parent().is_some_and(|dir| places.configures(dir)) {
            self.found.config.push(path.into());
        }
        if !found.is_dir() {
            self.file(path, found);
            return false;
        }
        let is_secret = places.is_secret_place(path);
        if is_secret {
            self.found.secrets.push(path.into());
        }
        !is_secret
    }

    pub fn file(&mut self, path: &Path, found: &Metadata) {
        if found.is_file() && self.is_secret(path) {
            self.found.secrets.push(path.into());
        }
    }

    pub fn is_secret(&mut self, file: &Path) -> bool {
        let classifier = self.classifier;
        classifier.is_secret(file, |file| {
            if self.reads_every_file || classifier.places().secrecy(file) == Secrecy::UnlessPublic {
                self.content(file)
            } else {
                Content::Plain
            }
        })
    }

    pub fn content(&mut self, file: &Path) -> Content {
        let Some(stamp) = Stamp::of(file) else { return Content::Missing };
        if let Some(content) = lock(&self.memory.contents).get(&stamp) {
            return *content;
        }
        let is_settled = stamp.is_settled(SystemTime::now());
        let content = read_content(file);
        self.spent += (stamp.size.min(MAX_CONTENT_BYTES as u64) / BYTES_PER_ENTRY) as usize;
        if is_settled && content != Content::Unknown {
            remember(&self.memory.contents, stamp, content);
        }
        content
    }

    /// Confined code could still get into such a folder, if it owns it or knows a name in it.
    pub fn note_unlisted(&mut self, dir: PathBuf) {
        let can_enter = rustix::fs::access(&dir, rustix::fs::Access::EXEC_OK).is_ok();
        if can_enter || fs::metadata(&dir).is_ok_and(|found| is_own(&found)) {
            self.found.unsearched.push(dir);
        }
    }
}

pub(super) fn remember<K: Eq + Hash, V>(table: &Mutex<HashMap<K, V>>, key: K, value: V) {
    let mut table = lock(table);
    if table.len() >= MAX_REMEMBERED {
        table.clear();
    }
    table.insert(key, value);
}
