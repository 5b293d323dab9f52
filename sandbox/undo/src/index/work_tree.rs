//! Decides which paths of a work tree have to be looked at again.
//!
//! The kernel reports every change that is made through a path of the work tree. It does not report
//! a write through a memory map before the file is closed, nor one through a hard link elsewhere.
//! So the files that are likely to be written in those ways are looked at every time, a small work
//! tree is always walked, and a large one is walked now and then.

use std::{
    collections::{HashSet, VecDeque},
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    Watcher,
    report::{Report, Suspects, Write},
    scan::Scan,
};
use crate::{error::Error, git::Tracked, scope::Settings, tree::Node};

/// The most files that are remembered as open for writing, of either kind.
const MAX_OPEN_FILES: usize = 256;
/// A file that is open for writing, and no larger, is read again for every snapshot.
const MAX_REREAD_BYTES: u64 = 1 << 20;
/// Glances at an unwatched work tree spend one part in so many of the time on walks.
const GLANCE_DUTY: u32 = 10;

/// How hard a refresh looks.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Effort {
    /// Only at what was reported. It is for watching a command that runs.
    Glance,
    /// At all that confined code may have changed. It cannot write through a link from elsewhere,
    /// and has closed its memory maps, so even a small tree needs no walk.
    AfterConfined,
    /// At all that may have changed.
    Snapshot,
    /// At everything.
    Audit,
}

#[derive(Debug)]
pub(crate) struct Index {
    pub root: PathBuf,
    /// `None` if there is nothing at the root.
    pub tree: Option<Node>,
    watcher: Option<Watcher>,
    /// What git tracked at the last refresh. `None` before the first.
    tracked: Option<Arc<Tracked>>,
    /// Files that were written and have not been closed since.
    open_files: VecDeque<PathBuf>,
    /// Files that were written with no report, and so are mapped into memory.
    mapped_files: VecDeque<PathBuf>,
    next_glance: Instant,
}

impl Index {
    /// An index that starts from `tree`, an earlier state of `root`.
    pub fn new(root: &Path, tree: Option<Node>, settings: &Settings) -> Self {
        Self {
            root: root.into(),
            tree,
            watcher: Watcher::start(&settings.limits),
            tracked: None,
            open_files: VecDeque::new(),
            mapped_files: VecDeque::new(),
            next_glance: Instant::now(),
        }
    }

    /// Brings the tree up to date. The content of changed files is left pending. After an error
    /// the index must be dropped.
    pub fn refresh(
        &mut self,
        effort: Effort,
        tracked: &Arc<Tracked>,
        settings: &Settings,
    ) -> Result<(), Error> {
        let started = Instant::now();
        if effort == Effort::Glance && self.watcher.is_none() && started < self.next_glance {
            return Ok(());
        }
        let report = self.watcher.as_ref().map(Watcher::take);
        let writes_are_known =
            self.tracked.is_some() && report.as_ref().is_some_and(|it| !it.is_incomplete);
        let mut suspects = self.reported(report.unwrap_or_default());
        if effort != Effort::Glance {
            self.add_elusive(&mut suspects);
        }
        self.add_newly_tracked(&mut suspects, tracked);
        let earlier = self.tree.as_ref().map(Node::summary).unwrap_or_default();
        let is_small = earlier.entries <= settings.limits.always_walked;
        suspects.is_changed |= !writes_are_known
            || effort == Effort::Audit
            || (effort == Effort::Snapshot && is_small);

        self.scan(&suspects, writes_are_known, tracked, settings)?;
        let hard_links = self.tree.as_ref().map_or(0, |tree| tree.summary().hard_links);
        if hard_links != earlier.hard_links && !suspects.is_changed {
            self.scan(&self.other_names(), false, tracked, settings)?;
        }
        if self.watcher.as_ref().is_some_and(Watcher::is_broken) {
            self.watcher = None;
        }
        let walked: Duration = started.elapsed();
        self.next_glance = Instant::now() + walked * GLANCE_DUTY;
        Ok(())
    }

    fn scan(
        &mut self,
        suspects: &Suspects,
        writes_are_known: bool,
        tracked: &Tracked,
        settings: &Settings,
    ) -> Result<(), Error> {
        let mut scan = Scan::of_work_tree(&self.root, tracked, settings);
        scan.watcher = self.watcher.as_ref();
        scan.writes_are_known = writes_are_known;
        self.tree = scan.update(self.tree.as_ref(), suspects)?;
        for path in scan.into_unreported() {
            remember(&mut self.mapped_files, path);
        }
        Ok(())
    }

    fn reported(&mut self, report: Report) -> Suspects {
        let is_open = |path: &PathBuf| report.paths.get(path) != Some(&Write::Closed);
        self.open_files.retain(is_open);
        self.mapped_files.retain(is_open);
        let mut suspects = Suspects::default();
        for (path, write) in report.paths {
            self.suspect(&mut suspects, &path, write != Write::None);
            if write == Write::Open {
                remember(&mut self.open_files, path);
            }
        }
        suspects
    }

    fn add_elusive(&self, suspects: &mut Suspects) {
        // A second write to a mapped page changes no time, so only reading the file can tell.
        for path in &self.mapped_files {
            self.suspect(suspects, path, true);
        }
        for path in &self.open_files {
            let is_small = path.symlink_metadata().is_ok_and(|it| it.len() <= MAX_REREAD_BYTES);
            self.suspect(suspects, path, is_small);
        }
        if let Some(tree) = &self.tree {
            tree.visit(&self.root, |it| it.elusive, &mut |path, node| {
                if !node.is_folder() {
                    self.suspect(suspects, path, false);
                }
                true
            });
        }
    }

    /// Whether git tracks a file decides whether it is secret, and whether it is derived.
    fn add_newly_tracked(&mut self, suspects: &mut Suspects, tracked: &Arc<Tracked>) {
        let earlier = self.tracked.replace(tracked.clone());
        let Some(earlier) = earlier.filter(|earlier| !Arc::ptr_eq(earlier, tracked)) else {
            return;
        };
        match earlier.differences(tracked) {
            Some(paths) => paths.iter().for_each(|path| self.suspect(suspects, path, false)),
            None => suspects.is_changed = true,
        }
    }

    /// The files that have gained a second name. The kernel reports only the new one.
    fn other_names(&self) -> Suspects {
        let mut suspects = Suspects::default();
        let Some(tree) = &self.tree else { return suspects };
        let mut linked = HashSet::new();
        tree.visit(&self.root, |it| it.hard_links != 0, &mut |_, node| {
            linked.insert(node.stat.identity());
            true
        });
        tree.visit(&self.root, |_| true, &mut |path, node| {
            if !node.is_folder() && node.stat.links == 1 && linked.contains(&node.stat.identity()) {
                self.suspect(&mut suspects, path, false);
            }
            true
        });
        suspects
    }

    fn suspect(&self, suspects: &mut Suspects, path: &Path, is_written: bool) {
        // An index can name any path at all.
        let is_plain = |it: &&Path| it.iter().all(|name| name != "..");
        if let Some(relative) = path.strip_prefix(&self.root).ok().filter(is_plain) {
            suspects.add(relative, is_written);
        }
    }
}

fn remember(files: &mut VecDeque<PathBuf>, path: PathBuf) {
    if !files.contains(&path) {
        files.push_front(path);
        files.truncate(MAX_OPEN_FILES);
    }
}
