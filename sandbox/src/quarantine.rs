//! Catches files that would configure programs outside the sandbox, and did not exist to be
//! protected when the command started.

use std::{
    fs::{self, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use crate::layout::Layout;

/// Such a file, and the harmless name that it was given.
#[derive(Debug)]
pub struct Quarantined {
    /// Where the command put it.
    pub path: PathBuf,
    /// Where it is now, or why it could not be moved.
    pub moved_to: io::Result<PathBuf>,
}

/// What a name leads to, and by which link.
type Lead = Option<(Option<PathBuf>, Option<PathBuf>)>;

/// The names that no mount holds in place: those that are missing, and links.
pub(crate) struct Watched(Vec<(PathBuf, Lead)>);

impl Watched {
    pub fn before(paths: impl Iterator<Item = PathBuf>, layout: &Layout) -> Self {
        let loose =
            paths.filter(|path| layout.lets_write(path) && !layout.rules.contains_key(path));
        Self(loose.map(|path| (path.clone(), lead(&path))).collect())
    }

    /// Moves aside whatever has appeared, or now leads elsewhere.
    pub fn set_aside(self) -> Vec<Quarantined> {
        let changed = self.0.into_iter().filter(|(path, before)| {
            let now = lead(path);
            now.is_some() && now != *before
        });
        changed.map(|(path, _)| Quarantined { moved_to: move_aside(&path), path }).collect()
    }
}

fn lead(path: &Path) -> Lead {
    // A folder that the command has locked may hold anything.
    if path.symlink_metadata().is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied) {
        path.ancestors().skip(1).take(2).collect::<Vec<_>>().into_iter().rev().for_each(unlock);
    }
    path.symlink_metadata().ok()?;
    Some((path.canonicalize().ok(), path.read_link().ok()))
}

fn move_aside(path: &Path) -> io::Result<PathBuf> {
    // Through a link at `.github`, a rename would reach outside the workspace.
    let path = path.parent().filter(|dir| dir.is_symlink()).unwrap_or(path);
    let free = (1..).map(|copy| match copy {
        1 => path.with_added_extension("held"),
        _ => path.with_added_extension(format!("held-{copy}")),
    });
    let aside = free.into_iter().find(|name| name.symlink_metadata().is_err()).unwrap_or_default();
    fs::rename(path, &aside).or_else(|_| {
        path.parent().into_iter().for_each(unlock);
        fs::rename(path, &aside)
    })?;
    Ok(aside)
}

/// Gives a folder's owner its rights back. Where that fails, so does what needed it.
fn unlock(dir: &Path) {
    if let Some(found) = dir.symlink_metadata().ok().filter(fs::Metadata::is_dir) {
        let _ =
            fs::set_permissions(dir, Permissions::from_mode(found.permissions().mode() | 0o700));
    }
}
