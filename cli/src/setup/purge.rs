//! Deleting approvald's own files.

use std::{
    collections::HashMap,
    fs::{self, DirEntry},
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use approvald_sdk::Home;
use walkdir::WalkDir;

use super::plan::Plan;

/// What approvald keeps in its state directory. `--home` may name a folder that holds other things too.
const FOLDERS: &[&str] =
    &["answer", "ask", "relay", "run", "sandbox", "store", "tickets", "turns", "undo"];
const FILES: &[&str] = &[
    "channels",
    "daemon.lock",
    "daemon.log",
    "handover.json",
    "service",
    "setup.json",
    "start.lock",
    "upgrade",
];
/// How the names of rotated logs and of stores that were set aside start.
const SET_ASIDE: &[&str] = &["daemon.log.", "store.damaged-", "store.replaced-"];

/// A folder that was there before approvald used it is the person's, and is not private.
fn is_ours(entry: &DirEntry) -> bool {
    let (Ok(found), Ok(name)) = (entry.metadata(), entry.file_name().into_string()) else {
        return false;
    };
    let is_private = found.mode() & 0o077 == 0;
    SET_ASIDE.iter().any(|it| name.starts_with(it))
        || if found.is_dir() {
            is_private && FOLDERS.contains(&&*name)
        } else {
            FILES.contains(&&*name)
        }
}

/// The state of `home`. There is none in a folder where no daemon has ever run.
pub(super) fn state_of(home: &Home) -> Vec<PathBuf> {
    if !home.lock_file().exists() {
        return Vec::new();
    }
    let ours = fs::read_dir(home.state_dir()).into_iter().flatten().flatten().filter(is_ours);
    let mut paths: Vec<_> = ours.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// Files and folders that are to be deleted, once the person has agreed to the plan.
#[derive(Default)]
pub(super) struct Removal(Vec<PathBuf>);

impl Removal {
    pub fn add(&mut self, subject: &'static str, paths: Vec<PathBuf>, plan: &mut Plan) {
        paths.iter().for_each(|path| plan.add_deletion(subject, path));
        self.0.extend(paths);
    }

    /// Deletes them, and each of their folders that this leaves empty. Returns the bytes freed.
    pub fn carry_out(self) -> Result<u64> {
        let freed = disk_usage(&self.0);
        for path in &self.0 {
            remove(path).with_context(|| format!("{} cannot be deleted", path.display()))?;
        }
        for dir in self.0.iter().filter_map(|path| path.parent()) {
            let _ = fs::remove_dir(dir);
        }
        Ok(freed)
    }
}

fn remove(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => approvald_sandbox::remove_tree(path),
        Ok(_) => fs::remove_file(path),
        // The daemon removes some files when it stops.
        Err(_) => Ok(()),
    }
}

/// Snapshots hold hard links to the person's files, and deleting one of those frees nothing.
fn disk_usage(paths: &[PathBuf]) -> u64 {
    let mut names_seen: HashMap<(u64, u64), u64> = HashMap::new();
    let mut bytes = 0;
    let entries =
        paths.iter().flat_map(|path| WalkDir::new(path).follow_root_links(false)).flatten();
    for found in entries.filter_map(|entry| entry.metadata().ok()) {
        let seen = names_seen.entry((found.dev(), found.ino())).or_default();
        *seen += 1;
        if found.is_dir() || *seen == found.nlink() {
            bytes += found.blocks() * 512;
        }
    }
    bytes
}
