//! Remembers what a project's confined code has made: files that look secret, and its folders in the
//! temp folders. Such a file is no secret to that code, for as long as it stays unchanged.

use std::{
    collections::HashSet,
    fs::{self, Metadata},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::SystemTime,
};

use serde::{Deserialize, Serialize};

use crate::{
    spec::SandboxSpec,
    user_dirs::{MADE, create_dir, project_key},
};

/// Past this many, the oldest are forgotten, and are secrets again.
const MAX_REMEMBERED: usize = 50_000;

/// Names one version of a file, or one folder. It survives a rename and a change of mode.
#[derive(Clone, Copy, Deserialize, Eq, Hash, PartialEq, Serialize)]
struct Version {
    device: u64,
    inode: u64,
    size: u64,
    /// When the file was last written, or the folder made.
    at: SystemTime,
}

impl Version {
    fn of(found: &Metadata) -> Option<Self> {
        let (size, at) =
            if found.is_dir() { (0, found.created()) } else { (found.len(), found.modified()) };
        Some(Self { device: found.dev(), inode: found.ino(), size, at: at.ok()? })
    }

    fn at(path: &Path) -> Option<Self> {
        Self::of(&fs::symlink_metadata(path).ok()?)
    }
}

pub(super) struct Made(HashSet<Version>);

impl Made {
    pub fn read(spec: &SandboxSpec) -> Self {
        Self(list_file(spec).map(|file| read_list(&file)).unwrap_or_default().into_iter().collect())
    }

    pub fn holds(&self, path: &Path) -> bool {
        !self.0.is_empty() && Version::at(path).is_some_and(|version| self.0.contains(&version))
    }

    /// Adds those of `paths` that date from the run of `spec`. If the list cannot be written, they
    /// are secrets to the next command.
    pub fn add(spec: &SandboxSpec, paths: &[&Path]) {
        let Some(file) = list_file(spec) else { return };
        let mut list = read_list(&file);
        // `tar` and `cp -p` give a new file the time of an old one.
        let is_new = |found: &Metadata| {
            let written = found.modified().ok().filter(|_| !found.is_dir());
            written.into_iter().chain(found.created()).any(|at| spec.has_begun_by(at))
        };
        let found = paths.iter().filter_map(|path| fs::symlink_metadata(path).ok());
        list.extend(found.filter(is_new).filter_map(|found| Version::of(&found)));
        list.drain(..list.len().saturating_sub(MAX_REMEMBERED));
        let new = file.with_extension("new");
        if create_dir(&spec.state_dir.join(MADE)).is_ok()
            && let Ok(bytes) = serde_json::to_vec(&list)
        {
            let _ = fs::write(&new, bytes).and_then(|()| fs::rename(&new, &file));
        }
    }
}

fn list_file(spec: &SandboxSpec) -> Option<PathBuf> {
    Some(spec.state_dir.join(MADE).join(project_key(spec.workspaces.first()?)))
}

fn read_list(file: &Path) -> Vec<Version> {
    fs::read(file).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default()
}
