//! The file system as the judge sees it when time is limited.

use std::{cell::Cell, collections::HashSet, path::Path, sync::Arc, time::Instant};

use approvald_base::{
    links::FileId,
    places::{Content, Places},
};
use approvald_facts::Disk;
use approvald_policy::{ChangedPaths, Discovery, Facts, GitQuery, Listing, Node};

use crate::workers::{DEADLINE, SlowLanes};

/// The real disk, for one judgement. Once that has run for a while it takes turns with other slow
/// ones. Past the deadline nobody waits for it any more, so every look-up fails and it soon ends.
pub(super) struct Paced<'a> {
    /// `None`: every look-up fails.
    disk: Option<&'a Disk>,
    lanes: &'a SlowLanes,
    slice_ends: Cell<Instant>,
    deadline: Instant,
}

impl<'a> Paced<'a> {
    pub(super) fn new(disk: Option<&'a Disk>, lanes: &'a SlowLanes) -> Self {
        let slice_ends = Cell::new(SlowLanes::first_slice());
        Self { disk, lanes, slice_ends, deadline: Instant::now() + DEADLINE }
    }

    fn disk(&self) -> Option<&Disk> {
        let disk = self.disk?;
        let now = Instant::now();
        if now >= self.deadline {
            return None;
        }
        if now >= self.slice_ends.get() {
            self.slice_ends.set(self.lanes.next_slice());
        }
        Some(disk)
    }
}

impl Facts for Paced<'_> {
    fn node(&self, path: &Path) -> Node {
        self.disk().map_or(Node::Unknown, |disk| disk.node(path))
    }

    fn list(&self, dir: &Path) -> Option<Arc<Listing>> {
        self.disk()?.list(dir)
    }

    fn text(&self, file: &Path) -> Option<Arc<str>> {
        self.disk()?.text(file)
    }

    fn content(&self, file: &Path) -> Content {
        self.disk().map_or(Content::Unknown, |disk| disk.content(file))
    }

    fn linked_secrets(&self, places: &Places<'_>) -> Option<HashSet<FileId>> {
        self.disk()?.linked_secrets(places)
    }

    fn changed_paths(&self, query: &GitQuery<'_>) -> Option<ChangedPaths> {
        self.disk()?.changed_paths(query)
    }

    fn repository(&self, dir: &Path, home: &Path) -> Discovery {
        self.disk().map_or(Discovery::Unknown, |disk| disk.repository(dir, home))
    }
}
