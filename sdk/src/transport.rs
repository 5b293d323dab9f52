//! gRPC over one Unix stream.

use std::{
    future::ready,
    io,
    path::{Path, PathBuf},
    pin::Pin,
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use http::Uri;
use hyper_util::rt::TokioIo;
use interprocess::{
    local_socket::{GenericFilePath, ToFsName, traits::tokio::Stream as _},
    os::unix::uds_local_socket::tokio::Stream,
};
use nix::unistd::Uid;
use tonic::transport::{Channel, Endpoint};

use crate::{Error, Home, launch};

type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// Connects to `socket`, starting the daemon if `home` says to.
async fn open(home: &Home, socket: &Path) -> Result<Channel, Error> {
    match dial(socket).await? {
        Some(stream) => channel(stream).await,
        None => channel(Box::pin(launch::start(home, socket)).await?).await,
    }
}

/// Connects to `socket`. `None` means that nobody listens.
pub(crate) async fn dial(socket: &Path) -> Result<Option<Stream>, Error> {
    let connect = async {
        let stream = Stream::connect(socket.to_fs_name::<GenericFilePath>()?).await?;
        // interprocess's own look-up fails where the daemon is outside this process's pid namespace.
        if stream.inner().peer_cred()?.uid() != Uid::effective().as_raw() {
            return Err(io::Error::other("another user's process listens there"));
        }
        Ok(stream)
    };
    match connect.await {
        Ok(stream) => Ok(Some(stream)),
        Err(cause)
            if matches!(
                cause.kind(),
                io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused
            ) =>
        {
            Ok(None)
        }
        Err(cause) if cause.kind() == io::ErrorKind::InvalidInput => {
            let cause =
                io::Error::other("the path is too long for a Unix socket; choose a shorter home");
            Err(Error::Unreachable { socket: socket.to_owned(), cause })
        }
        Err(cause) => Err(Error::Unreachable { socket: socket.to_owned(), cause }),
    }
}

/// A channel that never dials again: admission and card ownership belong to one connection, so a
/// silent reconnect would hide their loss.
///
/// The future is boxed so that HTTP/2 is compiled once, here, and not again in each caller's crate.
pub(crate) fn channel(stream: Stream) -> BoxFuture<'static, Result<Channel, Error>> {
    let mut stream = Some(TokioIo::new(stream));
    let once = tower::service_fn(move |_: Uri| {
        ready(stream.take().ok_or_else(|| io::Error::other("closed")))
    });
    Box::pin(async {
        Endpoint::from_static("http://localhost")
            .connect_with_connector(once)
            .await
            .map_err(|_| Error::Disconnected)
    })
}

/// The current connection to one socket, shared by a client's clones.
pub(crate) struct Link {
    pub(crate) home: Home,
    socket: PathBuf,
    channel: Mutex<Channel>,
}

impl Link {
    pub(crate) fn new(home: &Home, socket: PathBuf, channel: Channel) -> Arc<Self> {
        Arc::new(Self { home: home.clone(), socket, channel: Mutex::new(channel) })
    }

    pub(crate) async fn connect(home: &Home, socket: PathBuf) -> Result<Arc<Self>, Error> {
        let channel = open(home, &socket).await?;
        Ok(Self::new(home, socket, channel))
    }

    pub(crate) fn channel(&self) -> Channel {
        self.channel.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Replaces the connection. Waits up to `grace` for a daemon, and then does as `home` says.
    pub(crate) async fn renew(&self, home: &Home, grace: Duration) -> Result<(), Error> {
        let deadline = Instant::now() + grace;
        while Instant::now() < deadline && dial(&self.socket).await?.is_none() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        let channel = open(home, &self.socket).await?;
        *self.channel.lock().unwrap_or_else(PoisonError::into_inner) = channel;
        Ok(())
    }
}
