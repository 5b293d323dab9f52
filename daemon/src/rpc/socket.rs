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
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use futures_util::stream;
pub(crate) use interprocess::os::unix::uds_local_socket::tokio::Listener;
use interprocess::{
    local_socket::{GenericFilePath, ListenerOptions, ToFsName, traits::tokio::Listener as _},
    os::unix::uds_local_socket::tokio::Stream,
};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tonic::transport::server::Connected;

use crate::{
    helpers::HelperConnection,
    peer::{Admission, Peer},
};

pub(super) struct Connection {
    stream: Stream,
    peer: Arc<Peer>,
}

impl Connection {
    pub(super) fn of_helper((stream, peer): HelperConnection) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        Ok(Self { stream: OwnedFd::from(stream).try_into()?, peer })
    }

    fn accepted(stream: Stream) -> io::Result<Self> {
        let credentials = stream.inner().peer_cred()?;
        let is_same_user = credentials.uid() == rustix::process::geteuid().as_raw();
        let pid = credentials.pid().map_or(0, i32::unsigned_abs);
        Ok(Self { stream, peer: Peer::new(is_same_user, pid, Admission::None) })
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
