//! Connecting to one of the daemon's sockets, and naming a daemon that does not accept.

use std::{
    fs::{self, File},
    io::{self, ErrorKind},
    os::{fd::OwnedFd, unix::net::UnixStream},
    path::Path,
    time::Duration,
};

use approvald_base::process::{Process, State};
use interprocess::{
    ConnectWaitMode,
    local_socket::{ConnectOptions, GenericFilePath, ToFsName},
    os::unix::uds_local_socket::Stream,
};
use nix::unistd::Uid;

use crate::{Error, Home, Unresponsive};

/// How often a client that has not been accepted yet calls [`check_accept_wait`].
pub(crate) const ACCEPT_POLL: Duration = Duration::from_millis(250);
/// How long a daemon may take to start.
pub(crate) const START_TIMEOUT: Duration = Duration::from_secs(15);
/// How long a suspended daemon is waited for. Debuggers and profilers suspend one for less.
const STOPPED_TIMEOUT: Duration = Duration::from_secs(2);

/// Connects to `socket`, and never blocks. Nor does the stream. `None` means that nobody listens.
pub(crate) fn dial(home: &Home, socket: &Path) -> Result<Option<UnixStream>, Error> {
    let cause = match connect(socket) {
        Ok(stream) => return Ok(Some(stream)),
        Err(cause) => cause,
    };
    let cause = match cause.kind() {
        ErrorKind::NotFound | ErrorKind::ConnectionRefused => return Ok(None),
        // The queue of connections that wait to be accepted is full.
        ErrorKind::WouldBlock => return Err(Error::Unresponsive(diagnose(home))),
        ErrorKind::InvalidInput => {
            io::Error::other("the path is too long for a Unix socket; choose a shorter home")
        }
        _ => cause,
    };
    Err(Error::Unreachable { socket: socket.to_owned(), cause })
}

fn connect(socket: &Path) -> io::Result<UnixStream> {
    let stream: Stream = ConnectOptions::new()
        .name(socket.to_fs_name::<GenericFilePath>()?)
        .wait_mode(ConnectWaitMode::Deferred)
        .nonblocking_stream(true)
        .connect_sync_as()?;
    let stream = UnixStream::from(OwnedFd::from(stream));
    if peer_uid(&stream)? != Uid::effective() {
        return Err(io::Error::other("another user's process listens there"));
    }
    Ok(stream)
}

/// interprocess's own look-up fails where the daemon is outside this process's pid namespace.
#[cfg(target_os = "linux")]
fn peer_uid(stream: &UnixStream) -> nix::Result<Uid> {
    use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};
    Ok(getsockopt(stream, PeerCredentials)?.uid().into())
}

#[cfg(not(target_os = "linux"))]
fn peer_uid(stream: &UnixStream) -> nix::Result<Uid> {
    Ok(nix::unistd::getpeereid(stream)?.0)
}

/// Fails once a client has `waited` long enough to be accepted.
///
/// The kernel queues a connection even for a frozen daemon. The sign that the daemon has accepted
/// it is the `SETTINGS` frame, which an HTTP/2 server sends unasked.
pub(crate) fn check_accept_wait(home: &Home, waited: Duration) -> Result<(), Error> {
    let timeout = if is_starting(home) {
        home.accept_timeout.max(START_TIMEOUT)
    } else {
        home.accept_timeout
    };
    if waited >= timeout {
        return Err(Error::Unresponsive(diagnose(home)));
    }
    check_not_stopped(home, waited)
}

/// Whether the daemon has yet to take its lock, or took it only just now. A service manager listens
/// for it before it runs, and opening a large store takes seconds.
fn is_starting(home: &Home) -> bool {
    let locked_at = fs::metadata(home.lock_file()).and_then(|lock| lock.modified());
    let is_new = locked_at.is_ok_and(|at| at.elapsed().is_ok_and(|age| age < START_TIMEOUT));
    is_new || !daemon_holds_lock(home)
}

/// Fails if the daemon is suspended, once a client has `waited` a little for it.
pub(crate) fn check_not_stopped(home: &Home, waited: Duration) -> Result<(), Error> {
    if waited >= STOPPED_TIMEOUT
        && let stopped @ Unresponsive::Stopped(_) = diagnose(home)
    {
        return Err(Error::Unresponsive(stopped));
    }
    Ok(())
}

pub(crate) fn daemon_holds_lock(home: &Home) -> bool {
    File::open(home.lock_file()).is_ok_and(|lock| lock.try_lock_shared().is_err())
}

fn diagnose(home: &Home) -> Unresponsive {
    match daemon_process(home) {
        Some(daemon) if daemon.state == State::Stopped => Unresponsive::Stopped(daemon.id.pid),
        Some(daemon) => Unresponsive::Stuck(daemon.id.pid),
        None => Unresponsive::Unknown,
    }
}

/// The person will be told to signal this process, so a process id that is stale, or is another
/// pid namespace's, must not name a stranger.
fn daemon_process(home: &Home) -> Option<Process> {
    let pid = fs::read_to_string(home.lock_file()).ok()?.split(' ').next()?.parse().ok()?;
    let process = Process::find(pid)?;
    let is_ours = matches!(process.name.as_str(), "approvald" | "approvalctl");
    if is_ours && daemon_holds_lock(home) { Some(process) } else { None }
}
