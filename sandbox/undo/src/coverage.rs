//! Tells beforehand what a snapshot would cover, so that a card can say so.

use std::{
    collections::HashMap,
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use approvald_git::Layout;
use rustix::fs::Access;

use crate::{
    classes::Classes,
    derived::Zone,
    git::{Tracked, pins},
    index::{MAX_FOLDER_BYTES, is_linked_work_tree},
    scope::{BEFORE_DELETION, Gap, Scope, Settings},
    source::OwnLinks,
    storage::files,
};

/// What a snapshot of one scope would save, if a card had promised it.
#[derive(Debug)]
pub struct Coverage {
    scope: Scope,
    settings: Arc<Settings>,
    tracked: HashMap<PathBuf, Tracked>,
    /// The zone of each folder that was looked at, or why it would not be entered.
    folders: HashMap<PathBuf, Result<Zone, Gap>>,
    covered_bytes: u64,
    /// The work trees whose objects in git are too large to be kept from `git gc`.
    unpinned: Vec<Layout>,
}

impl Coverage {
    pub(crate) fn new(scope: Scope, settings: Arc<Settings>, project_dir: &Path) -> Self {
        let layouts = scope.work_trees.iter().filter_map(|tree| Layout::at(tree));
        let unpinned = layouts.filter(|layout| {
            let objects = layout.common_dir.join("objects");
            !pins::would_fit(&pins::dir_for(project_dir, &objects), &objects, &settings.state_dir)
        });
        Self {
            unpinned: unpinned.collect(),
            scope,
            settings,
            tracked: HashMap::new(),
            folders: HashMap::new(),
            covered_bytes: 0,
        }
    }

    /// Whether the commits that the repository at `work_tree` drops would outlast a `git gc`.
    pub fn keeps_commits(&self, work_tree: &Path) -> bool {
        !self.unpinned.iter().any(|layout| layout.work_tree == work_tree)
    }

    /// Why undo would not bring back the file at `path`, or `None` if it would. The path is
    /// absolute and holds no links.
    pub fn gap(&mut self, path: &Path) -> Option<Gap> {
        let Scope { written, deleted, work_trees, temp_dirs, whole, .. } = &self.scope;
        let around =
            |roots: &[PathBuf]| roots.iter().filter(|it| path.starts_with(it)).max().cloned();
        let is_written = around(written).is_some();
        let work_tree = around(work_trees);
        let (top, is_work_tree) = match around(written).or_else(|| around(deleted)) {
            Some(top) => (top, false),
            None => match work_tree.clone() {
                Some(top) if *whole => (top, true),
                None if around(temp_dirs).is_none() => return Some(Gap::Outside),
                _ => return Some(Gap::NotInScope),
            },
        };
        let found = fs::symlink_metadata(path).ok()?;
        // What git holds is not copied.
        if let Some(tree) = work_tree.clone().filter(|tree| self.loses_objects(tree))
            && self.tracks(tree, path)
        {
            return Some(Gap::TooLarge);
        }
        if path != top {
            let zone = match self.zone(path.parent()?, &top, is_work_tree) {
                Ok(zone) => zone,
                Err(gap) => return Some(gap),
            };
            let is_secret =
                !zone.is_tools_alone() && Classes::new(&self.settings.home, &top).is_secret(path);
            let is_derived = !is_secret && zone.is_derived_file(path.file_name()?, found.mode());
            if is_derived && !work_tree.is_some_and(|tree| self.tracks(tree, path)) {
                return Some(Gap::Derived);
            }
        }
        if found.is_file() && rustix::fs::access(path, Access::READ_OK).is_err() {
            Some(Gap::Unreadable)
        } else if is_written && found.is_file() && found.nlink() > 1 + self.own_links(&found) {
            Some(Gap::Shared)
        } else {
            self.covered_bytes += found.len().min(found.blocks() * 512);
            None
        }
    }

    /// Whether there is room for the files that [`Self::gap`] has called covered.
    pub fn has_room(&self) -> bool {
        let bytes = self.covered_bytes;
        let Settings { state_dir, limits, .. } = &*self.settings;
        let device = |path: &PathBuf| fs::metadata(path).ok().map(|it| it.dev());
        let Scope { written, deleted, work_trees, confined, .. } = &self.scope;
        let mut at_risk = deleted.iter().chain(work_trees).filter_map(device);
        let can_link = !confined
            && !written.iter().any(|path| path.exists())
            && at_risk.all(|it| Some(it) == device(state_dir));
        let copied = if can_link { bytes.min(BEFORE_DELETION.total_bytes) } else { bytes };
        copied <= files::room(state_dir).min(limits.room)
    }

    fn loses_objects(&self, work_tree: &Path) -> bool {
        self.unpinned.iter().any(|layout| {
            layout.work_tree == work_tree
                && self.scope.drops_objects_in(&layout.common_dir.join("objects"))
        })
    }

    fn own_links(&self, file: &fs::Metadata) -> u64 {
        OwnLinks::read(&self.settings.state_dir).to((file.dev(), file.ino()))
    }

    fn tracks(&mut self, work_tree: PathBuf, path: &Path) -> bool {
        self.tracked.entry(work_tree).or_insert_with_key(|tree| Tracked::read(tree)).holds(path)
    }

    fn zone(&mut self, dir: &Path, top: &Path, is_work_tree: bool) -> Result<Zone, Gap> {
        if let Some(known) = self.folders.get(dir) {
            return *known;
        }
        let zone = self.find_zone(dir, top, is_work_tree);
        self.folders.insert(dir.into(), zone);
        zone
    }

    fn find_zone(&mut self, dir: &Path, top: &Path, is_work_tree: bool) -> Result<Zone, Gap> {
        let outer = match dir.parent().filter(|_| dir != top) {
            Some(parent) => self.zone(parent, top, is_work_tree)?,
            None if is_work_tree => return Ok(Zone::Work),
            None => Zone::Work,
        };
        if dir == self.settings.state_dir || (is_work_tree && is_linked_work_tree(dir)) {
            Err(Gap::Outside)
        } else if is_work_tree && dir.ends_with(".git") {
            Err(Gap::Repository)
        } else if dir.as_os_str().len() > MAX_FOLDER_BYTES {
            Err(Gap::TooLarge)
        } else {
            Ok(outer.of_folder(dir).with_marks(|name| dir.join(name).symlink_metadata().is_ok()))
        }
    }
}
