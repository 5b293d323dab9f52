//! Keeps confined code from choosing where Git LFS uploads to.
//!
//! `.lfsconfig` can name the server. Confined code cannot write that file unasked. But where it is
//! missing, Git LFS looks for it in the index and in the last commit, and confined code can stage.

use std::{fs, io, path::Path, process::Command};

use approvald_base::file::is_absence;
use tempfile::TempDir;

use super::route::Git;

const SETTINGS: &str = ".lfsconfig";

/// Whether `argv` is the call that the `pre-push` hook of Git LFS makes.
pub(super) fn is_upload(argv: &[String]) -> bool {
    argv[0] == "git"
        && Git::parse(argv).is_some_and(|git| {
            git.verb == "lfs" && git.words.first().is_some_and(|word| word == "pre-push")
        })
}

/// Gives `command` a work tree that holds only the settings in `work_tree`, or empty ones. It lasts
/// as long as the folder that is returned.
pub(super) fn pin_settings(
    command: &mut Command,
    work_tree: &Path,
    scratch_dir: &Path,
) -> io::Result<TempDir> {
    let settings = match fs::read(work_tree.join(SETTINGS)) {
        Err(cause) if is_absence(&cause) => Vec::new(),
        read => read?,
    };
    let stand_in = TempDir::new_in(scratch_dir)?;
    fs::write(stand_in.path().join(SETTINGS), settings)?;
    command.env("GIT_WORK_TREE", stand_in.path());
    Ok(stand_in)
}
