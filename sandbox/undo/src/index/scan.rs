//! Lists files into a tree, in parallel, and keeps what an earlier tree knew of the unchanged ones.
//!
//! Confined code may be running meanwhile, and may swap a folder for a link. So each name is looked
//! up in a folder that is already open, and no link is followed.

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    fs::File,
    os::{
        fd::{AsFd, BorrowedFd},
        unix::ffi::OsStrExt,
    },
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use approvald_base::places::is_secret_file_name;
use approvald_git::Layout;
use parking_lot::Mutex;
use rayon::prelude::*;
use rustix::{
    fs::{CWD, Dir},
    io::Errno,
};

use super::{Watcher, report::Suspects};
use crate::{
    classes::Classes,
    derived::{self, Zone},
    error::Error,
    git::Tracked,
    scope::{Gap, Settings},
    tree::{Body, Content, Flags, Folder, Leaf, Node},
};

/// A longer path leaves no room below it, within macOS's limit, for a name.
pub(crate) const MAX_FOLDER_BYTES: usize = 760;

/// One listing of a file, or of a folder and all below it.
pub(crate) struct Scan<'a> {
    root: &'a Path,
    /// The root is a work tree, whose repositories and nested work trees are not entered.
    is_work_tree: bool,
    /// The store's own surroundings, which are never entered.
    apart: &'a Path,
    tracked: &'a Tracked,
    classes: Classes<'a>,
    pub max_entries: usize,
    pub watcher: Option<&'a Watcher>,
    /// Every write since the earlier tree has been reported, and is among the suspects.
    pub writes_are_known: bool,
    seen: AtomicUsize,
    /// The files that were written without a report.
    unreported: Mutex<Vec<PathBuf>>,
}

/// What the scan brings along to one path.
#[derive(Clone, Copy)]
struct Place<'a> {
    /// The zone of the folder that the path lies in.
    zone: Zone,
    earlier: Option<&'a Node>,
    suspects: Option<&'a Suspects>,
    /// Everything here is listed again, suspect or not.
    is_walked: bool,
}

impl<'a> Scan<'a> {
    /// A scan of the work tree at `root`.
    pub fn of_work_tree(root: &'a Path, tracked: &'a Tracked, settings: &'a Settings) -> Self {
        let classes = Classes::new(&settings.home, root);
        Self { is_work_tree: true, classes, ..Self::of_path(root, tracked, settings) }
    }

    /// A scan of any other file or folder.
    pub fn of_path(root: &'a Path, tracked: &'a Tracked, settings: &'a Settings) -> Self {
        Self {
            root,
            is_work_tree: false,
            apart: &settings.state_dir,
            tracked,
            classes: Classes::new(&settings.home, root.parent().unwrap_or(root)),
            max_entries: settings.limits.entries,
            watcher: None,
            writes_are_known: false,
            seen: AtomicUsize::new(0),
            unreported: Mutex::default(),
        }
    }

    /// Lists all of the root.
    pub fn walk(&self, earlier: Option<&Node>) -> Result<Option<Node>, Error> {
        self.update(earlier, &Suspects { is_changed: true, ..Suspects::default() })
    }

    /// Looks again at the suspects, and takes the rest from `earlier`.
    pub fn update(
        &self,
        earlier: Option<&Node>,
        suspects: &Suspects,
    ) -> Result<Option<Node>, Error> {
        // A link above the root would lead somewhere that the scope does not name.
        let parent = self.root.parent().unwrap_or(self.root);
        if !parent.canonicalize().is_ok_and(|real| real == parent) {
            return Ok(None);
        }
        let place = Place { zone: Zone::Work, earlier, suspects: Some(suspects), is_walked: false };
        let node = self.node(CWD, self.root, self.root, place);
        let entries = node.as_ref().map_or(0, |node| node.summary().entries);
        if entries.max(self.seen.load(Ordering::Relaxed)) > self.max_entries {
            return Err(Error::TooManyFiles(self.max_entries));
        }
        Ok(node)
    }

    /// The files that the scan found written although no watcher had said so.
    pub fn into_unreported(self) -> Vec<PathBuf> {
        self.unreported.into_inner()
    }

    fn node(
        &self,
        dir: BorrowedFd<'_>,
        name: &Path,
        path: &Path,
        place: Place<'_>,
    ) -> Option<Node> {
        let Leaf { stat, body, .. } = Leaf::look(dir, name)?;
        let mut node =
            Node { stat, flags: Flags::default(), body: Body::Unlisted(Gap::Unreadable) };
        match body {
            Body::File(content) => node.body = Body::File(content),
            Body::Link(target) => node.body = Body::Link(target),
            Body::Folder(()) | Body::Unlisted(_) => {
                let zone = self.zone_by_place(path, place);
                node.body = match self.enter(dir, name, path, &node, zone, place) {
                    Ok(folder) => Body::Folder(folder?),
                    Err(gap) => Body::Unlisted(gap),
                };
                node.flags.derived = node.folder().map_or(zone, |it| it.zone) != Zone::Work;
                node.flags.config = self.is_config(path, node.flags.derived, place);
                node.flags.secret = !node.flags.derived
                    && !self.is_root(path)
                    && self.classes.is_secret_folder(path)
                    && !self.tracked.holds_below(path);
                return Some(node);
            }
        }
        self.classify_file(&mut node, path, place);
        self.keep_content(&mut node, path, place);
        Some(node)
    }

    /// Programs also read their settings at the top of a tool's folder, but not deep in a package.
    fn is_config(&self, path: &Path, is_derived: bool, place: Place<'_>) -> bool {
        !(is_derived && place.zone.is_tools_alone()) && self.classes.is_config(path)
    }

    fn is_root(&self, path: &Path) -> bool {
        path.as_os_str().len() == self.root.as_os_str().len()
    }

    fn classify_file(&self, node: &mut Node, path: &Path, place: Place<'_>) {
        let name = path.file_name().unwrap_or_default();
        let flags = &mut node.flags;
        flags.tracked = self.tracked.holds(path);
        if !flags.tracked {
            self.classes.mark_secrecy(path, flags);
        } else if is_secret_file_name(&name.to_string_lossy()) {
            self.classes.mark_secrecy(path, flags);
            flags.unsearched &= flags.secret;
        }
        // What was saved once stays saved, whatever has happened around it.
        let was_own = place.earlier.is_some_and(|it| !it.flags.derived && it.gap().is_none());
        let is_own_secret = flags.secret && !place.zone.is_tools_alone();
        let is_own = flags.tracked || is_own_secret || was_own || self.is_root(path);
        flags.derived = !is_own && place.zone.is_derived_file(name, node.stat.mode);
        flags.config = self.is_config(path, flags.derived, place);
        flags.unsearched &= !flags.derived && matches!(node.body, Body::File(Content::Pending));
        if flags.derived && matches!(node.body, Body::File(_)) {
            node.body = Body::File(Content::Missing(Gap::Derived));
        }
    }

    /// Takes over what was known of a file's content, if that is sure to be the same.
    fn keep_content(&self, node: &mut Node, path: &Path, place: Place<'_>) {
        let Some(earlier) = place.earlier.filter(|it| it.flags.tracked == node.flags.tracked)
        else {
            return;
        };
        let (Some(Content::Pending), Some(content)) = (node.content(), earlier.content()) else {
            return;
        };
        let is_reported = place.suspects.is_some_and(|it| it.is_written);
        let writes_are_known = self.writes_are_known && node.stat.links == 1;
        let is_same = match content {
            // Linking it for a record changes its change time, and should not get it copied.
            Content::Missing(Gap::TooLarge) => earlier.stat.is_unwritten(&node.stat),
            Content::Missing(_) => false,
            _ if earlier.flags.unsettled && !writes_are_known => false,
            _ => earlier.stat.is_untouched(&node.stat),
        };
        if is_same && !is_reported {
            node.body = earlier.body.clone();
            node.flags.unsettled = earlier.flags.unsettled;
            if node.flags.unsearched {
                node.flags.unsearched = earlier.flags.unsearched;
                node.flags.secret = earlier.flags.secret;
            }
        } else if writes_are_known
            && !is_reported
            && earlier.stat.inode == node.stat.inode
            && earlier.stat.modified_ns != node.stat.modified_ns
        {
            self.unreported.lock().push(path.into());
        }
    }

    fn zone_by_place(&self, path: &Path, place: Place<'_>) -> Zone {
        if self.stays_work(path, place) { Zone::Work } else { place.zone.of_folder(path) }
    }

    /// A folder with saved files stays the person's, whatever mark appears in it or beside it.
    /// Otherwise one `touch` would take it out of every later snapshot.
    fn stays_work(&self, path: &Path, place: Place<'_>) -> bool {
        let was_saved = place.earlier.is_some_and(|earlier| {
            earlier.summary().saved && earlier.folder().is_some_and(|it| it.zone == Zone::Work)
        });
        was_saved || (self.is_work_tree && self.is_root(path))
    }

    /// The entries of a folder. `None` if it has gone.
    fn enter(
        &self,
        parent: BorrowedFd<'_>,
        name: &Path,
        path: &Path,
        node: &Node,
        zone: Zone,
        place: Place<'_>,
    ) -> Result<Option<Arc<Folder>>, Gap> {
        self.check_may_enter(path, zone, place)?;
        let dir = match node.stat.open(parent, name) {
            Ok((dir, _)) => dir,
            Err(Errno::NOENT) => return Ok(None),
            Err(_) => return Err(Gap::Unreadable),
        };
        let earlier = place.earlier.and_then(Node::folder);
        let is_same_folder =
            place.earlier.is_some_and(|it| it.stat.identity() == node.stat.identity());
        let changes_zone = |name: &OsString| derived::is_mark(name) || name == ".git";
        let suspects = place.suspects.filter(|it| {
            !it.is_changed
                && !place.is_walked
                && is_same_folder
                && !it.below.keys().any(changes_zone)
        });
        let folder = match earlier.zip(suspects) {
            Some((earlier, suspects)) => self.revise(&dir, path, earlier, suspects),
            None => self.list(&dir, path, zone, place)?,
        };
        Ok(Some(match earlier {
            Some(earlier) if is_same_listing(earlier, &folder) => earlier.clone(),
            _ => Arc::new(folder),
        }))
    }

    fn check_may_enter(&self, path: &Path, zone: Zone, place: Place<'_>) -> Result<(), Gap> {
        let holds_own =
            || self.tracked.holds_below(path) || place.earlier.is_some_and(|it| it.summary().own);
        if path == self.apart {
            Err(Gap::Outside)
        } else if self.is_work_tree && path.ends_with(".git") {
            Err(Gap::Repository)
        } else if (zone == Zone::Cache || (zone == Zone::Packages && !self.is_work_tree))
            && !holds_own()
        {
            Err(Gap::Derived)
        } else if path.as_os_str().len() > MAX_FOLDER_BYTES
            || self.seen.load(Ordering::Relaxed) > self.max_entries
        {
            Err(Gap::TooLarge)
        } else {
            Ok(())
        }
    }

    /// Lists every entry of a folder.
    fn list(
        &self,
        dir: &File,
        path: &Path,
        mut zone: Zone,
        place: Place<'_>,
    ) -> Result<Folder, Gap> {
        if let Some(watcher) = self.watcher {
            watcher.watch(dir, path);
        }
        let names = names_in(dir).map_err(|_| Gap::Unreadable)?;
        self.seen.fetch_add(names.len(), Ordering::Relaxed);
        let holds =
            |name: &str| names.binary_search_by(|it| it.as_os_str().cmp(name.as_ref())).is_ok();
        if self.is_work_tree && !self.is_root(path) && holds(".git") && is_linked_work_tree(path) {
            return Err(Gap::Outside);
        }
        if !self.stays_work(path, place) {
            zone = zone.with_marks(holds);
        }
        let earlier = place.earlier.and_then(Node::folder);
        let entries = names.into_par_iter().filter_map(|name| {
            let place = Place {
                zone,
                earlier: earlier.and_then(|folder| folder.get(&name)),
                suspects: place.suspects.and_then(|it| it.below.get(&name)),
                is_walked: true,
            };
            let node = self.node(dir.as_fd(), name.as_ref(), &path.join(&name), place)?;
            Some((name, node))
        });
        Ok(Folder::new(zone, entries.collect()))
    }

    /// Looks only at the suspect entries of a folder.
    fn revise(&self, dir: &File, path: &Path, earlier: &Folder, suspects: &Suspects) -> Folder {
        let looked = suspects.below.par_iter().map(|(name, suspects)| {
            let place = Place {
                zone: earlier.zone,
                earlier: earlier.get(name),
                suspects: Some(suspects),
                is_walked: false,
            };
            (name, self.node(dir.as_fd(), name.as_ref(), &path.join(name), place))
        });
        let looked: BTreeMap<_, _> = looked.collect();
        let kept = earlier.entries().iter().filter(|(name, _)| !looked.contains_key(name));
        let mut entries: Vec<_> = kept.cloned().collect();
        entries.extend(looked.into_iter().filter_map(|(name, node)| Some((name.clone(), node?))));
        entries.sort_by(|(left, _), (right, _)| left.cmp(right));
        Folder::new(earlier.zone, entries)
    }
}

/// Whether `dir` is a further work tree of some repository, in which other commands work.
pub(crate) fn is_linked_work_tree(dir: &Path) -> bool {
    Layout::at(dir).is_some_and(|layout| layout.git_dir != layout.common_dir)
}

fn is_same_listing(left: &Folder, right: &Folder) -> bool {
    let is_same = |(left, right): (&(OsString, Node), &(OsString, Node))| {
        let is_same_body = match (left.1.folder(), right.1.folder()) {
            (Some(left), Some(right)) => Arc::ptr_eq(left, right),
            _ => true,
        };
        left.0 == right.0 && is_same_body && left.1.leaf() == right.1.leaf()
    };
    left.zone == right.zone
        && left.entries().len() == right.entries().len()
        && left.entries().iter().zip(right.entries()).all(is_same)
}

fn names_in(dir: &File) -> Result<Vec<OsString>, Errno> {
    let mut names = Vec::new();
    for entry in Dir::read_from(dir)? {
        match entry?.file_name().to_bytes() {
            b"." | b".." => {}
            name => names.push(OsStr::from_bytes(name).to_owned()),
        }
    }
    names.sort_unstable();
    Ok(names)
}
