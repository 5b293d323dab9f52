//! One connection, and who the kernel says is at its other end.

use std::{
    io::{self, IoSlice},
    os::fd::OwnedFd,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use interprocess::os::unix::uds_local_socket::tokio::Stream;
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

    pub(super) fn accepted(stream: Stream) -> io::Result<Self> {
        let credentials = stream.inner().peer_cred()?;
        let is_same_user = credentials.uid() == rustix::process::geteuid().as_raw();
        let pid = credentials.pid().map_or(0, i32::unsigned_abs);
        Ok(Self { stream, peer: Peer::new(is_same_user, pid, Admission::None) })
    }

    fn inner(self: Pin<&mut Self>) -> Pin<&mut tokio::net::UnixStream> {
        Pin::new(self.get_mut().stream.inner_mut())
    }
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
