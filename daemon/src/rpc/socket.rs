//! The sockets, and who the kernel says is at the other end.

use std::{
    fs::{self, DirBuilder},
    io::{self, IoSlice},
    os::{
        fd::OwnedFd,
        unix::{fs::DirBuilderExt, net},
    },
    path::Path,
    pin::Pin,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering},
    },
    task::{Context, Poll},
    time::Duration,
};

use approvald_proto::{Channel, Owner};
use futures_util::stream;
pub(crate) use interprocess::os::unix::uds_local_socket::tokio::Listener;
use interprocess::{
    local_socket::{GenericFilePath, ListenerOptions, ToFsName, traits::tokio::Listener as _},
    os::unix::uds_local_socket::tokio::Stream,
};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tonic::transport::server::Connected;

use crate::{
    card::shown,
    channels::Admission,
    os::{self, Found, Process},
};

/// What may stand between an agent and its hook.
const LAUNCHERS: [&str; 9] = ["sh", "bash", "dash", "zsh", "ksh", "fish", "ash", "env", "timeout"];

/// The process at the other end of one connection.
pub(crate) struct Peer {
    pub(crate) connection: u64,
    pub(crate) is_same_user: bool,
    pub(crate) found: Found,
    pub(crate) admission: Mutex<Admission>,
    parent: OnceLock<Process>,
    agent: OnceLock<Process>,
}

impl Peer {
    fn new(is_same_user: bool, pid: u32, admission: Admission) -> Arc<Self> {
        static CONNECTIONS: AtomicU64 = AtomicU64::new(0);
        Arc::new(Self {
            connection: CONNECTIONS.fetch_add(1, Ordering::Relaxed),
            is_same_user,
            found: os::find(pid).unwrap_or_default(),
            admission: Mutex::new(admission),
            parent: OnceLock::new(),
            agent: OnceLock::new(),
        })
    }

    pub(crate) fn owner(&self, owner: Owner) -> Process {
        let first = |wanted: fn(&Found) -> bool| {
            self.found.ancestors().find(wanted).unwrap_or_default().process
        };
        match owner {
            Owner::Caller => self.found.process,
            Owner::Parent => *self.parent.get_or_init(|| first(|_| true)),
            Owner::Agent => *self.agent.get_or_init(|| {
                first(|found| !LAUNCHERS.contains(&found.name.as_str()) || found.parent <= 1)
            }),
        }
    }

    pub(crate) fn describe(&self) -> String {
        format!("{} (pid {})", shown(&self.found.name), self.found.process.pid)
    }
}

pub(crate) struct Connection {
    stream: Stream,
    peer: Arc<Peer>,
}

impl Connection {
    pub(crate) fn of_helper(
        stream: net::UnixStream,
        pid: u32,
        channel: Channel,
    ) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        Ok(Self {
            stream: OwnedFd::from(stream).try_into()?,
            peer: Peer::new(true, pid, Admission::Held(channel)),
        })
    }

    fn accepted(stream: Stream) -> io::Result<Self> {
        let credentials = stream.inner().peer_cred()?;
        let is_same_user = credentials.uid() == rustix::process::geteuid().as_raw();
        Ok(Self {
            stream,
            peer: Peer::new(
                is_same_user,
                credentials.pid().map_or(0, i32::unsigned_abs),
                Admission::None,
            ),
        })
    }

    fn inner(self: Pin<&mut Self>) -> Pin<&mut tokio::net::UnixStream> {
        Pin::new(self.get_mut().stream.inner_mut())
    }
}

/// The sockets that the service manager has opened for the daemon.
pub(crate) fn activated_sockets() -> io::Result<Vec<net::UnixListener>> {
    let mut passed = listenfd::ListenFd::from_env();
    (0..passed.len()).filter_map(|at| passed.take_unix_listener(at).transpose()).collect()
}

/// Listens at `path`, on the activated socket of that name if there is one.
pub(crate) fn listen(path: &Path, activated: &mut Vec<net::UnixListener>) -> io::Result<Listener> {
    let is_at_path = |socket: &net::UnixListener| {
        let bound = socket
            .local_addr()
            .ok()
            .and_then(|address| fs::canonicalize(address.as_pathname()?).ok());
        bound.is_some() && bound == fs::canonicalize(path).ok()
    };
    if let Some(at) = activated.iter().position(is_at_path) {
        let socket = activated.swap_remove(at);
        socket.set_nonblocking(true)?;
        return OwnedFd::from(socket).try_into();
    }
    DirBuilder::new().recursive(true).mode(0o700).create(path.parent().unwrap_or(path))?;
    // This daemon holds the lock, so whatever is there was left by a dead one.
    let _ = fs::remove_file(path);
    ListenerOptions::new().name(path.to_fs_name::<GenericFilePath>()?).create_tokio_as()
}

pub(super) fn accept(listener: Listener) -> impl futures_util::Stream<Item = Connection> {
    stream::unfold(listener, async |listener| {
        loop {
            match listener.accept().await.and_then(Connection::accepted) {
                Ok(connection) => return Some((connection, listener)),
                // Out of descriptors, most likely. They come back as connections close.
                Err(_) => tokio::time::sleep(Duration::from_millis(10)).await,
            }
        }
    })
}

impl Connected for Connection {
    type ConnectInfo = Arc<Peer>;

    fn connect_info(&self) -> Arc<Peer> {
        self.peer.clone()
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.inner().poll_read(context, buffer)
    }
}

impl AsyncWrite for Connection {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.inner().poll_write(context, bytes)
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.inner().poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.inner().poll_flush(context)
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.inner().poll_shutdown(context)
    }
}
