//! The async clients' gRPC, over one Unix stream.

use std::{
    future::ready,
    io,
    os::{fd::OwnedFd, unix::net::UnixStream},
    path::{Path, PathBuf},
    pin::Pin,
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use approvald_proto::{asking_client::AskingClient, control_client::ControlClient};
use http::Uri;
use hyper_util::rt::TokioIo;
use interprocess::os::unix::uds_local_socket::tokio::Stream;
use tokio::{io::Interest, task::spawn_blocking, time::timeout};
use tonic::transport::{Channel, Endpoint};

use crate::{Error, Home, Launch, launch, socket};

const HANDOVER_TIMEOUT: Duration = Duration::from_secs(2);

type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// Connects to `path`. Waits up to `grace` for a daemon to listen, and then does as `home` says.
async fn open(home: &Home, path: &Path, grace: Duration) -> Result<Channel, Error> {
    if let Some(stream) = accepted(home, path, grace).await? {
        return channel(stream).await;
    }
    // A daemon that hands over closes the connection. A client that starts none waits for the next.
    let grace =
        if matches!(home.launch, Launch::Never) { HANDOVER_TIMEOUT } else { Duration::ZERO };
    channel(accepted(home, path, grace).await?.ok_or(Error::Disconnected)?).await
}

/// A connection on which the daemon has begun to speak. `None`: it closed it without a word.
async fn accepted(home: &Home, path: &Path, grace: Duration) -> Result<Option<Stream>, Error> {
    let stream = match launch::try_connect(home, path)? {
        Some(stream) => stream,
        None => {
            let (home, path) = (home.clone(), path.to_owned());
            let connected = spawn_blocking(move || launch::connect(&home, &path, grace, None));
            connected.await.map_err(|cause| Error::StartFailed(cause.to_string()))??
        }
    };
    let stream =
        into_async(stream).map_err(|cause| Error::Unreachable { socket: path.into(), cause })?;
    let began = Instant::now();
    loop {
        match timeout(socket::ACCEPT_POLL, stream.inner().ready(Interest::READABLE)).await {
            Ok(Ok(ready)) if !ready.is_read_closed() => return Ok(Some(stream)),
            Ok(_) => return Ok(None),
            Err(_) => socket::check_accept_wait(home, began.elapsed())?,
        }
    }
}

/// Hands a stream that does not block to the runtime.
pub(crate) fn into_async(stream: UnixStream) -> io::Result<Stream> {
    OwnedFd::from(stream).try_into()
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
        let channel = open(home, &socket, Duration::ZERO).await?;
        Ok(Self::new(home, socket, channel))
    }

    pub(crate) fn channel(&self) -> Channel {
        self.channel.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(crate) fn asking(&self) -> AskingClient<Channel> {
        AskingClient::new(self.channel()).max_decoding_message_size(usize::MAX)
    }

    pub(crate) fn control(&self) -> ControlClient<Channel> {
        ControlClient::new(self.channel()).max_decoding_message_size(usize::MAX)
    }

    /// Replaces the connection. Waits up to `grace` for a daemon, and then does as `home` says.
    pub(crate) async fn renew(&self, home: &Home, grace: Duration) -> Result<(), Error> {
        let channel = open(home, &self.socket, grace).await?;
        *self.channel.lock().unwrap_or_else(PoisonError::into_inner) = channel;
        Ok(())
    }
}
