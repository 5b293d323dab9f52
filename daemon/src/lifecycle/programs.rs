//! Notices when approvald's programs are upgraded or removed under a running daemon.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
    time::SystemTime,
};

use super::file_id::FileId;

/// This daemon's own executable and the `approvalctl` beside it, as they were when it started.
pub(super) struct Programs {
    pub(super) own: PathBuf,
    seen: Vec<(PathBuf, Option<Build>)>,
}

/// An upgrade replaces a file or writes to it. Linking to it or changing its mode is no upgrade.
type Build = (FileId, SystemTime);

impl Programs {
    pub(super) fn of_this_process() -> io::Result<Self> {
        let own = env::current_exe()?;
        let mut paths = vec![own.with_file_name("approvalctl"), own.clone()];
        paths.dedup();
        let seen = paths.into_iter().map(|path| (path.clone(), build(&path))).collect();
        Ok(Self { own, seen })
    }

    pub(super) fn have_changed(&self) -> bool {
        self.seen.iter().any(|(path, seen)| build(path) != *seen)
    }

    pub(super) fn are_present(&self) -> bool {
        self.seen.iter().all(|(path, _)| path.exists())
    }
}

fn build(path: &Path) -> Option<Build> {
    let file = fs::metadata(path).ok()?;
    Some((FileId::from(&file), file.modified().ok()?))
}
