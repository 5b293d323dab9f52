//! The lock that makes this the only daemon in its state directory.

use std::{
    fs::{self, File, Permissions, TryLockError},
    io::{self, Write},
    os::{
        fd::AsFd,
        unix::fs::{MetadataExt, PermissionsExt},
    },
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use approvald_sdk::Home;

use super::file_id::FileId;

/// Marks a directory such as /tmp, which root could otherwise close to everyone else.
const STICKY: u32 = 0o1000;

#[derive(Debug, thiserror::Error)]
pub(crate) enum LockError {
    #[error("a daemon is already running for {}; `approvalctl stop` ends it", .0.display())]
    AlreadyRunning(PathBuf),
    #[error("{} belongs to another user", .0.display())]
    Foreign(PathBuf),
    #[error("{} is shared with other users; give approvald a directory of its own", .0.display())]
    Shared(PathBuf),
    #[error("{}: {}", .0.display(), .1)]
    File(PathBuf, io::Error),
}

pub(crate) struct StateLock {
    pub(super) file: File,
    path: PathBuf,
}

impl StateLock {
    /// Makes the state directory private, and takes its lock.
    pub(crate) fn take(home: &Home) -> Result<Self, LockError> {
        let dir = home.state_dir();
        home.create().map_err(at(dir))?;
        let metadata = fs::metadata(dir).map_err(at(dir))?;
        if metadata.uid() != rustix::process::geteuid().as_raw() {
            return Err(LockError::Foreign(dir.into()));
        }
        if metadata.mode() & STICKY != 0 {
            return Err(LockError::Shared(dir.into()));
        }
        fs::set_permissions(dir, Permissions::from_mode(0o700)).map_err(at(dir))?;

        let path = home.lock_file();
        let file = match handed_over(&path) {
            Some(file) => file,
            None => File::options().create(true).append(true).open(&path).map_err(at(&path))?,
        };
        // A client that looks whether a daemon is starting holds the lock for an instant.
        for _ in 0..30 {
            match file.try_lock() {
                Ok(()) => {
                    // Clients read this. A full disk must not keep the daemon from starting.
                    let holder = format!("{} {}", std::process::id(), env!("CARGO_PKG_VERSION"));
                    let _ = file.set_len(0).and_then(|()| (&file).write_all(holder.as_bytes()));
                    return Ok(Self { file, path });
                }
                Err(TryLockError::WouldBlock) => thread::sleep(Duration::from_millis(10)),
                Err(TryLockError::Error(cause)) => return Err(at(&path)(cause)),
            }
        }
        Err(LockError::AlreadyRunning(dir.into()))
    }

    /// False once the lock file has been deleted or moved, usually with its directory. Another
    /// daemon may then own everything at these paths.
    pub(crate) fn is_held(&self) -> bool {
        is_at(&self.file, &self.path)
    }
}

/// The lock that a daemon passes to its successor as standard input, so that no other daemon can
/// start in between.
fn handed_over(path: &Path) -> Option<File> {
    let input = File::from(io::stdin().as_fd().try_clone_to_owned().ok()?);
    is_at(&input, path).then_some(input)
}

fn is_at(file: &File, path: &Path) -> bool {
    file.metadata().is_ok_and(|open| FileId::at(path) == Some(FileId::from(&open)))
}

fn at(path: &Path) -> impl Fn(io::Error) -> LockError {
    move |cause| LockError::File(path.to_owned(), cause)
}
