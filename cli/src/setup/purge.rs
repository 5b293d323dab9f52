//! Deleting approvald's own files.

use std::{
    collections::HashMap,
    fs, io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use approvald_sdk::Home;
use walkdir::WalkDir;

use super::plan::Plan;

/// What approvald keeps in its state directory. `--home` may name a folder that holds other things too.
const STATE: &[&str] = &[
    "answer",
    "ask",
    "channels",
    "daemon.lock",
    "daemon.log",
    "handover.json",
    "relay",
    "run",
    "sandbox",
    "service",
    "setup.json",
    "start.lock",
    "store",
    "tickets",
    "turns",
    "undo",
    "upgrade",
];
/// How the names of rotated logs and of damaged stores start.
const SET_ASIDE: &[&str] = &["daemon.log.", "store.damaged-", "store.replaced-"];

/// The state of `home`. There is none in a folder where no daemon has ever run.
pub(super) fn state_of(home: &Home) -> Vec<PathBuf> {
    if !home.lock_file().exists() {
        return Vec::new();
    }
    let is_ours =
        |name: &str| STATE.contains(&name) || SET_ASIDE.iter().any(|it| name.starts_with(it));
    let entries = fs::read_dir(home.state_dir()).into_iter().flatten().flatten();
    let ours = entries.filter(|entry| entry.file_name().to_str().is_some_and(is_ours));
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
