//! Drops a project's old records, and the copies that only they need.

use std::{
    cmp::Reverse,
    collections::HashSet,
    fs::{self, File},
    path::Path,
    time::{Duration, SystemTime},
};

use super::{
    project::{DirLock, Project},
    work_trees::{LATEST, note_latest},
};
use crate::{
    error::{At, Error},
    git::pins,
    index::Effort,
    record::{Details, Part, PartKind, Record},
    scope::Retention,
    source::links_dir,
    storage::{Blob, Digest, Packs, files},
    stored_tree::{self, Listing},
    tree::{Body, Content, StoredNode},
};

/// After so long without a command, a project gives back its memory and its watches.
const IDLE: Duration = Duration::from_mins(30);

impl Project {
    /// Whether [`Self::tend`] would find work, the passing of time aside.
    pub fn needs_tending(&self) -> bool {
        self.needs_tending
    }

    /// Whether it holds nothing that a command relies on or would be slow without.
    pub fn is_unused(&self) -> bool {
        self.running.is_empty() && self.work_trees.roots().is_empty()
    }

    /// Gives back the indexes of an idle project. Returns whether it is one.
    pub fn rest_if_idle(&mut self) -> bool {
        let is_idle = self.last_used.elapsed() > IDLE;
        if is_idle {
            self.forget_trees();
            // Their records are still there to be finished from.
            self.running.clear();
        }
        is_idle
    }

    /// Prunes the project unless an undo is using it, and walks its work trees for changes that
    /// went unreported.
    pub fn tend(&mut self, retention: Retention) -> Result<(), Error> {
        let dir = self.dir().to_owned();
        let lock = DirLock(File::open(&dir).at(&dir)?);
        if lock.0.try_lock().is_err() {
            return Ok(());
        }
        self.refresh_packs();
        // No record names those states yet, so pruning would drop their chunks.
        let is_followed = self.running.values().any(|running| running.pauses.is_recent());
        let pruned = if is_followed { Ok(()) } else { self.prune(retention) };
        self.refresh_packs();
        let audited = self.audit().inspect_err(|_| self.forget_trees());
        self.needs_tending = false;
        pruned.and(audited)
    }

    fn audit(&mut self) -> Result<(), Error> {
        let batch = self.packs.batch(self.settings.limits.room);
        let mut parts = Vec::new();
        for root in self.work_trees.roots() {
            let tree = self.work_trees.capture(
                &root,
                Effort::Audit,
                &self.packs,
                Some(&batch),
                &self.settings,
            )?;
            parts.push(Part::new(&root, PartKind::WorkTree, tree));
        }
        let stored = stored_tree::write_parts(&parts, &batch)?;
        batch.seal()?;
        note_latest(self.dir(), &stored);
        Ok(())
    }

    fn prune(&mut self, retention: Retention) -> Result<(), Error> {
        let dir = self.packs.dir();
        let is_fresh = |time: SystemTime| time.elapsed().unwrap_or_default() < retention.age;
        let mut live =
            Live { packs: &self.packs, chunks: HashSet::new(), folders: HashSet::new(), bytes: 0 };
        let mut is_empty = true;
        for file in files::list_of(dir, LATEST) {
            match files::read_value::<StoredNode>(&file) {
                Ok(tree)
                    if fs::metadata(&file).and_then(|it| it.modified()).is_ok_and(is_fresh) =>
                {
                    live.keep_tree(&tree);
                    is_empty = false;
                }
                _ => files::remove(&file)?,
            }
        }
        // The present state of the work trees is not history, and pushes none out.
        live.bytes = 0;

        let mut records: Vec<Record> = Record::all_in(dir).collect();
        records.sort_by_key(|record| Reverse(record.latest_time()));
        let mut kept_links = HashSet::new();
        let mut oldest_with_git = None;
        for (count, record) in records.into_iter().enumerate() {
            let id = &record.label.id;
            let fits = count < retention.records && live.bytes <= retention.bytes;
            if !is_fresh(record.latest_time()) || !(fits || self.running.contains_key(id)) {
                self.running.remove(id);
                files::remove(&record.file)?;
                continue;
            }
            let details = match Record::read_whole(&record.file) {
                Ok((_, details)) => details,
                Err(Error::Damaged(_)) => continue,
                Err(error) => return Err(error),
            };
            if live.keep_details(&details) {
                oldest_with_git = Some(oldest_with_git.map_or(record.at, |at| record.at.min(at)));
            }
            let links = links_dir(dir, id);
            live.bytes += files::list(&links)
                .filter_map(|it| it.metadata().ok())
                .map(|it| it.len())
                .sum::<u64>();
            kept_links.insert(links);
            is_empty = false;
        }

        // Whatever names copies has gone before they do, in case this is cut short.
        let stale_links = files::list(&links_dir(dir, "")).filter(|it| !kept_links.contains(it));
        stale_links
            .chain(files::list(dir).filter(|it| is_draft(it)))
            .try_for_each(|it| files::remove(&it))?;
        files::list(&pins::parent_dir(dir)).try_for_each(|it| pins::prune(&it, oldest_with_git))?;
        if is_empty {
            self.forget_trees();
            return files::remove(self.dir());
        }
        self.packs.compact(&live.chunks)
    }
}

/// Whether a writer that was killed left this file behind.
fn is_draft(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".tmp"))
}

/// The chunks that are still needed.
struct Live<'a> {
    packs: &'a Packs,
    chunks: HashSet<Digest>,
    /// The folders whose entries are kept too. A file may have the bytes of a folder's listing.
    folders: HashSet<Blob>,
    bytes: u64,
}

impl Live<'_> {
    /// Returns whether the record may need git's objects as well.
    fn keep_details(&mut self, details: &Details) -> bool {
        match details {
            Details::Open(before) => {
                before
                    .parts
                    .iter()
                    .filter_map(|it| it.node.as_ref())
                    .for_each(|it| self.keep_tree(it));
                before.git.iter().for_each(|(_, state)| self.keep(*state));
                true
            }
            Details::Finished(changes) => {
                let mut needs_git = !changes.git.is_empty();
                for change in &changes.paths {
                    let [before, after] =
                        [&change.before, &change.after].map(|it| it.as_ref()?.content());
                    needs_git |= change.is_git_file || matches!(before, Some(Content::Git(_)));
                    for content in before.into_iter().chain(after) {
                        if let Content::Stored(blob) = content {
                            self.keep(*blob);
                        }
                    }
                }
                needs_git
            }
        }
    }

    fn keep_tree(&mut self, node: &StoredNode) {
        match node.body {
            Body::File(Content::Stored(blob)) => self.keep(blob),
            Body::Folder(blob) if self.folders.insert(blob) => {
                self.keep(blob);
                let entries =
                    self.packs.value(blob).map(|it: Listing| it.entries).unwrap_or_default();
                entries.iter().for_each(|(_, node)| self.keep_tree(node));
            }
            _ => {}
        }
    }

    fn keep(&mut self, blob: Blob) {
        for digest in self.packs.chunks_of(blob) {
            if self.chunks.insert(digest) {
                self.bytes += self.packs.length(&digest).unwrap_or_default();
            }
        }
    }
}
