//! Redeems a ticket from within an agent's own sandbox, where the supervisor can neither use a
//! socket nor write to approvald's state. It can still read from a named pipe.
//!
//! The daemon makes one pipe for each such ticket. The pipe's name is a hash of the ticket and the
//! command, so an altered command finds none, and neither is ever on disk. The supervisor opens
//! its pipe, and then opens the pipe named `bell`, which wakes the daemon. The daemon looks for
//! pipes that have a reader, and sends each its [`Reply`].

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use nix::{sys::stat::Mode, unistd::mkfifo};
use rustix::{
    event::{PollFd, PollFlags},
    fs::OFlags,
};
use sha2::{Digest, Sha256};

use crate::{
    error::{At, Error},
    spec::SandboxSpec,
    user_dirs::create_dir,
};

const DIR: &str = "tickets";
const BELL: &str = "bell";
/// How long the daemon may take to notice a reader. The snapshot that follows has no limit.
const TIMEOUT: Duration = Duration::from_secs(10);
const RING_EVERY: Duration = Duration::from_millis(2);

/// What is said of a ticket that the daemon does not hold.
pub const UNKNOWN_TICKET: &str = "its ticket is not valid. A ticket runs one command once, within \
                                  15 minutes, in its own directory and session. Run the command \
                                  itself again";

/// The sandbox, or why the command may not run.
pub type Reply = Result<SandboxSpec, String>;

/// The pipe by which supervisors wake the daemon.
pub struct Bell(PathBuf);

impl Bell {
    /// Makes it, and removes the pipes of an earlier daemon, whose tickets have ended.
    pub fn install(state_dir: &Path) -> Result<Self, Error> {
        let dir = state_dir.join(DIR);
        if dir.exists() {
            fs::remove_dir_all(&dir).at(&dir)?;
        }
        create_dir(&dir)?;
        let path = dir.join(BELL);
        make_pipe(&path)?;
        Ok(Self(path))
    }

    /// Blocks until a supervisor rings.
    pub fn wait(&self) -> io::Result<()> {
        File::options().write(true).open(&self.0).map(drop)
    }
}

/// The pipe of one ticket. Dropping it withdraws the ticket's offer.
pub struct Offer(PathBuf);

impl Offer {
    /// Makes the pipe for `ticket`, which is for `command`.
    pub fn new(state_dir: &Path, ticket: &str, command: &str) -> Result<Self, Error> {
        let path = pipe_path(state_dir, ticket, command);
        make_pipe(&path)?;
        Ok(Self(path))
    }

    /// The line to the supervisor, if one is waiting.
    pub fn taker(&self) -> Option<Taker> {
        open_if_read(&self.0).map(Taker)
    }

    /// Moves the pipe to `path`. Its supervisor keeps it open, so [`has_reader`] then tells whether
    /// that is still alive.
    pub fn keep_as(self, path: &Path) -> io::Result<()> {
        fs::rename(&self.0, path)
    }
}

impl Drop for Offer {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

/// A supervisor that waits for its reply.
pub struct Taker(File);

impl Taker {
    /// Sends the reply. It blocks until all but a pipe's worth of it has been read.
    pub fn send(mut self, reply: &Reply) -> io::Result<()> {
        rustix::io::ioctl_fionbio(&self.0, false)?;
        self.0.write_all(&serde_json::to_vec(reply)?)
    }
}

/// Whether some process has the pipe at `path` open for reading.
pub fn has_reader(path: &Path) -> bool {
    open_if_read(path).is_some()
}

/// Gets the sandbox for `ticket`. The file has to stay open for as long as the command runs.
/// `None`: no pipe is there for this ticket and command.
pub(crate) fn receive(
    state_dir: &Path,
    ticket: &str,
    command: &str,
) -> Result<Option<(SandboxSpec, File)>, Error> {
    let path = pipe_path(state_dir, ticket, command);
    let mut pipe = match open_without_waiting(&path, OFlags::RDONLY) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
        opened => opened.at(&path)?,
    };
    // Two readers would each get a part of the reply.
    if pipe.try_lock().is_err() {
        return Ok(None);
    }
    let (deadline, mut bytes) = (Instant::now() + TIMEOUT, Vec::new());
    loop {
        match pipe.read_to_end(&mut bytes) {
            // The daemon has opened the other end, and has not finished writing.
            Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => {
                let _ = rustix::event::poll(&mut [PollFd::new(&pipe, PollFlags::IN)], None);
            }
            Err(cause) => return Err(cause).at(&path),
            Ok(_) if !bytes.is_empty() => break,
            Ok(_) if Instant::now() > deadline => return Err(Error::Ticket(UNKNOWN_TICKET.into())),
            Ok(_) => {
                let bell = path.with_file_name(BELL);
                let _ringing = open_without_waiting(&bell, OFlags::RDONLY).at(&bell)?;
                thread::sleep(RING_EVERY);
            }
        }
    }
    let spec = serde_json::from_slice::<Reply>(&bytes)?.map_err(Error::Ticket)?;
    Ok(Some((spec, pipe)))
}

fn pipe_path(state_dir: &Path, ticket: &str, command: &str) -> PathBuf {
    let hash = Sha256::new().chain_update(ticket).chain_update([0]).chain_update(command);
    state_dir.join(DIR).join(hex::encode(&hash.finalize()[..16]))
}

fn make_pipe(path: &Path) -> Result<(), Error> {
    mkfifo(path, Mode::S_IRUSR | Mode::S_IWUSR).at(path)
}

/// Opening a pipe's writing end without waiting fails unless it has a reader.
fn open_if_read(path: &Path) -> Option<File> {
    open_without_waiting(path, OFlags::WRONLY).ok()
}

fn open_without_waiting(path: &Path, access: OFlags) -> io::Result<File> {
    let flags = access | OFlags::NONBLOCK | OFlags::CLOEXEC;
    Ok(rustix::fs::open(path, flags, rustix::fs::Mode::empty())?.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pipe_hands_a_large_spec_to_its_own_command_once() {
        let state = tempfile::tempdir().unwrap();
        let (state, kept) = (state.path(), state.path().join("kept"));
        let bell = Bell::install(state).unwrap();
        let offer = Offer::new(state, "t1", "make").unwrap();
        assert!(receive(state, "t1", "make install").unwrap().is_none());
        assert!(receive(state, "t2", "make").unwrap().is_none());
        assert!(offer.taker().is_none());

        let mut spec = SandboxSpec::default();
        spec.files.secrets = (0..20_000).map(|n| format!("/w/{n}.pem").into()).collect();
        let (received, pipe) = thread::scope(|scope| {
            scope.spawn(|| {
                bell.wait().unwrap();
                let taker = offer.taker().unwrap();
                offer.keep_as(&kept).unwrap();
                taker.send(&Ok(spec.clone())).unwrap();
            });
            receive(state, "t1", "make").unwrap().unwrap()
        });
        assert_eq!(received, spec);
        assert!(receive(state, "t1", "make").unwrap().is_none());
        assert!(has_reader(&kept));
        drop(pipe);
    }
}
