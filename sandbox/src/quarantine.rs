//! Sets aside new files that would configure programs outside the sandbox.
//!
//! A name that does not exist when a command starts cannot be made read-only, and neither can a
//! link. A guard deals with them while the command runs. Afterwards, what is there is compared with
//! what was there before, in case it had no guard or its supervisor was killed.

use std::{
    collections::HashMap,
    fs::{self, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use approvald_base::places::PROJECT_CONFIG_NAMES;
use serde::{Deserialize, Serialize};

use crate::{classifier::Classifier, raw_paths, spec::SandboxSpec};

/// A file that was set aside, and the harmless name that it was given.
#[derive(Debug)]
pub struct Quarantined {
    /// Where it was.
    pub path: PathBuf,
    /// Where it is now, or why it could not be moved.
    pub moved_to: io::Result<PathBuf>,
}

/// The configuring files that a workspace had before a command.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Baseline {
    #[serde(with = "raw_paths")]
    paths: Vec<PathBuf>,
    /// For each of `paths`, the file that it led to.
    #[serde(with = "raw_paths")]
    targets: Vec<PathBuf>,
}

impl Baseline {
    /// Notes where each of `config` leads now.
    pub fn of(config: &[PathBuf]) -> Self {
        Self { paths: config.to_vec(), targets: config.iter().map(|path| target(path)).collect() }
    }

    /// Sets aside those of `config` that are new, or now lead elsewhere.
    pub fn set_aside_new(&self, spec: &SandboxSpec, config: &[PathBuf]) -> Vec<Quarantined> {
        let classifier = Classifier::of(spec);
        let before: HashMap<_, _> = self.paths.iter().zip(&self.targets).collect();
        let is_new = |path: &&PathBuf| before.get(path).is_none_or(|old| **old != target(path));
        let new = config.iter().filter(is_new).filter(|path| classifier.would_configure(path));
        new.map(|path| set_aside(path)).collect()
    }
}

/// The configuring files that an inventory of the workspace can miss: what ties an agent to approvald,
/// and what lies in a folder that has been locked, at the top of a work tree.
pub fn unlisted_config(spec: &SandboxSpec) -> Vec<PathBuf> {
    let mut paths = Classifier::of(spec).places().wiring();
    paths.retain(|path| spec.in_workspace(path));
    for root in &spec.workspaces {
        paths.extend(PROJECT_CONFIG_NAMES.iter().map(|name| root.join(name)));
    }
    paths.retain(|path| exists(path));
    paths
}

/// Gives `path` a harmless name.
pub(crate) fn set_aside(path: &Path) -> Quarantined {
    Quarantined { path: path.into(), moved_to: rename(path) }
}

fn exists(path: &Path) -> bool {
    // A folder that the command has locked may hold anything.
    if path.symlink_metadata().is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied) {
        path.ancestors().nth(2).into_iter().chain(path.parent()).for_each(unlock);
    }
    path.symlink_metadata().is_ok()
}

/// The file that `path` leads to or, for a link that leads nowhere, the link's text.
fn target(path: &Path) -> PathBuf {
    path.canonicalize().or_else(|_| path.read_link()).unwrap_or_else(|_| path.into())
}

/// Gives `path` the first free name among `NAME.held`, `NAME.held-2` and so on.
fn rename(path: &Path) -> io::Result<PathBuf> {
    // Through a link at `.github`, a rename would reach outside the workspace.
    let path = path.parent().filter(|dir| dir.is_symlink()).unwrap_or(path);
    let mut names = (1..).map(|copy| match copy {
        1 => path.with_added_extension("held"),
        _ => path.with_added_extension(format!("held-{copy}")),
    });
    let aside = names.find(|name| name.symlink_metadata().is_err()).unwrap_or_default();
    fs::rename(path, &aside).or_else(|_| {
        path.parent().into_iter().for_each(unlock);
        fs::rename(path, &aside)
    })?;
    Ok(aside)
}

/// Gives a folder's owner its rights back. Where that fails, so does what needed it.
fn unlock(dir: &Path) {
    if let Some(found) = dir.symlink_metadata().ok().filter(fs::Metadata::is_dir) {
        let mode = found.permissions().mode() | 0o700;
        let _ = fs::set_permissions(dir, Permissions::from_mode(mode));
    }
}
