//! One approved command at a time.

use std::{
    env,
    fs::{self, DirBuilder, File, TryLockError},
    io::{self, IsTerminal},
    os::{
        fd::AsFd,
        unix::fs::{DirBuilderExt, MetadataExt},
    },
    path::{Path, PathBuf},
    process::Command,
};

use sha2::{Digest, Sha256};

/// Tells a command's own descendants that the turn is theirs, or they would wait for themselves.
const HOLDER: &str = "APPROVALD_TURN";

/// The right to run an approved command in one session or terminal. It ends with its process.
#[derive(Debug)]
pub struct Turn {
    path: PathBuf,
    _lock: File,
}

impl Turn {
    /// Waits for the turn of `session`, or else of this process's terminal, and calls `waiting` if
    /// that takes a while. `None` if there is neither, or an ancestor holds the turn.
    pub fn take(dir: &Path, session: &str, waiting: impl FnOnce()) -> io::Result<Option<Self>> {
        let key = if session.is_empty() { terminal() } else { Some(format!("session {session}")) };
        let Some(key) = key else { return Ok(None) };
        let path = dir.join(hex::encode(&Sha256::digest(key)[..12]));
        if env::var_os(HOLDER).is_some_and(|held| held == path) {
            return Ok(None);
        }
        DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
        let mut waiting = Some(waiting);
        loop {
            let lock = File::create(&path)?;
            if let Err(TryLockError::WouldBlock) = lock.try_lock() {
                waiting.take().into_iter().for_each(|tell| tell());
            }
            lock.lock()?;
            // The last holder has removed the file that it held.
            let inode = lock.metadata()?.ino();
            if fs::metadata(&path).is_ok_and(|current| current.ino() == inode) {
                return Ok(Some(Self { path, _lock: lock }));
            }
        }
    }

    /// Lets `command` run approved commands of its own within this turn.
    pub fn lend_to(&self, command: &mut Command) {
        command.env(HOLDER, &self.path);
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        // A file that stays is simply used again.
        let _ = fs::remove_file(&self.path);
    }
}

fn terminal() -> Option<String> {
    let (input, output, errors) = (io::stdin(), io::stdout(), io::stderr());
    let stream =
        [input.as_fd(), errors.as_fd(), output.as_fd()].into_iter().find(|it| it.is_terminal());
    Some(format!("terminal {}", rustix::fs::fstat(stream?).ok()?.st_rdev))
}

#[cfg(test)]
mod tests {
    use std::{sync::mpsc, thread};

    use super::*;

    #[test]
    fn a_session_waits_for_its_own_command_and_no_other() {
        let dir = tempfile::tempdir().unwrap();
        let take = |session| Turn::take(dir.path(), session, || panic!("waited")).unwrap().unwrap();
        let (first, _other) = (take("a"), take("b"));
        let (tell, told) = mpsc::channel();
        thread::scope(|scope| {
            let second = scope.spawn(|| Turn::take(dir.path(), "a", || tell.send(()).unwrap()));
            told.recv().unwrap();
            assert!(!second.is_finished());
            drop(first);
            assert!(second.join().unwrap().unwrap().is_some());
        });
    }
}
