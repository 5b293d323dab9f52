//! A socket on which the daemon listens, and that it makes again if it is deleted.

use std::{
    fs::{self, DirBuilder},
    future::pending,
    io,
    os::{
        fd::OwnedFd,
        unix::{fs::DirBuilderExt, net::UnixListener},
    },
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use futures_util::{Stream, stream};
use interprocess::{
    local_socket::{GenericFilePath, ListenerOptions, ToFsName, traits::tokio::Listener as _},
    os::unix::uds_local_socket::tokio::Listener,
};
use tokio::time::{sleep, timeout};

use super::connection::Connection;
use crate::lifecycle::{FileId, LOOK_EVERY, Lifecycle};

pub(crate) struct Socket {
    listener: Listener,
    path: PathBuf,
    file: Option<FileId>,
    /// It is the service manager's, and stays when the daemon ends.
    is_activated: bool,
    lifecycle: Arc<Lifecycle>,
}

/// The sockets that the service manager has opened for the daemon.
pub(crate) fn activated_sockets() -> io::Result<Vec<UnixListener>> {
    let mut passed = listenfd::ListenFd::from_env();
    (0..passed.len()).filter_map(|at| passed.take_unix_listener(at).transpose()).collect()
}

impl Socket {
    /// Listens at `path`, on the activated socket of that name if there is one.
    pub(crate) fn listen(
        path: &Path,
        activated: &mut Vec<UnixListener>,
        lifecycle: Arc<Lifecycle>,
    ) -> io::Result<Self> {
        let is_at_path = |socket: &UnixListener| {
            let bound = socket.local_addr().ok().and_then(|at| FileId::at(at.as_pathname()?));
            bound.is_some() && bound == FileId::at(path)
        };
        let found = activated.iter().position(is_at_path);
        let listener = match found {
            Some(at) => {
                let socket = activated.swap_remove(at);
                socket.set_nonblocking(true)?;
                OwnedFd::from(socket).try_into()?
            }
            None => bind(path)?,
        };
        let file = FileId::at(path);
        Ok(Self { listener, path: path.into(), file, is_activated: found.is_some(), lifecycle })
    }

    pub(super) fn connections(self) -> impl Stream<Item = Connection> {
        stream::unfold(self, async |mut socket| Some((socket.accept().await, socket)))
    }

    async fn accept(&mut self) -> Connection {
        let mut was_lost = false;
        loop {
            let Ok(accepted) = timeout(LOOK_EVERY, self.listener.accept()).await else {
                // Only at the second look, so as not to get in the way of a running `rm -r`.
                if was_lost && !self.is_in_place() {
                    self.listen_again();
                }
                was_lost = !self.is_in_place();
                continue;
            };
            if !self.lifecycle.may_serve() {
                // The client dials again as soon as its connection closes. By then the path must
                // be gone, so that it finds the next daemon, and never this one again.
                self.remove_file();
                return pending().await;
            }
            match accepted.and_then(Connection::accepted) {
                Ok(connection) => return connection,
                // Out of descriptors, most likely. They come back as connections close.
                Err(_) => sleep(Duration::from_millis(10)).await,
            }
        }
    }

    fn is_in_place(&self) -> bool {
        FileId::at(&self.path) == self.file
    }

    fn listen_again(&mut self) {
        if !self.lifecycle.owns_state() {
            return;
        }
        match bind(&self.path) {
            Ok(listener) => {
                tracing::warn!("{} was removed, and has been made again", self.path.display());
                self.listener = listener;
                self.file = FileId::at(&self.path);
                self.is_activated = false;
            }
            Err(cause) => tracing::warn!("{} cannot be made again: {cause}", self.path.display()),
        }
    }

    fn remove_file(&self) {
        // Whatever else lies at the path is another daemon's.
        if !self.is_activated && self.is_in_place() {
            let _ = fs::remove_file(&self.path);
        }
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        self.remove_file();
    }
}

fn bind(path: &Path) -> io::Result<Listener> {
    DirBuilder::new().recursive(true).mode(0o700).create(path.parent().unwrap_or(path))?;
    // This daemon holds the lock, so whatever is there was left by a dead one.
    let _ = fs::remove_file(path);
    let name = path.to_fs_name::<GenericFilePath>()?;
    ListenerOptions::new().name(name).reclaim_name(false).create_tokio_as()
}
