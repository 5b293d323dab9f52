//! The paths that have to be looked at again.

#![cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only a watcher reports"))]

use std::{
    collections::{BTreeMap, HashMap},
    ffi::OsString,
    path::{Path, PathBuf},
};

/// What is known of writes to a changed path.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Write {
    /// None was reported.
    None,
    /// It was written, and is still open.
    Open,
    /// It was written, and closed.
    Closed,
}

/// What a watcher has heard.
#[derive(Debug, Default)]
pub(crate) struct Report {
    pub paths: HashMap<PathBuf, Write>,
    /// Some changes went unheard.
    pub is_incomplete: bool,
}

impl Report {
    pub fn note(&mut self, path: PathBuf, write: Write, max_paths: usize) {
        if self.paths.len() >= max_paths {
            self.is_incomplete = true;
            return;
        }
        let known = self.paths.entry(path).or_insert(write);
        if write != Write::None {
            *known = write;
        }
    }

    pub fn give_up(&mut self) {
        self.is_incomplete = true;
    }
}

/// The same paths as a tree, for a scan to follow.
#[derive(Debug, Default)]
pub(crate) struct Suspects {
    /// This path itself has changed. If it is a folder, all of it is listed again.
    pub is_changed: bool,
    /// This file is read again, even if its times are as before.
    pub is_written: bool,
    pub below: BTreeMap<OsString, Suspects>,
}

impl Suspects {
    /// Adds `path`, which is relative to the top of this tree.
    pub fn add(&mut self, path: &Path, is_written: bool) {
        let mut suspect = self;
        for name in path {
            suspect = suspect.below.entry(name.into()).or_default();
        }
        suspect.is_changed = true;
        suspect.is_written |= is_written;
    }
}
