//! Moves bytes between a socket and the [`Protocol`], and waits with `poll`.

use std::{
    io::{ErrorKind, Write},
    os::unix::net::UnixStream,
    time::{Duration, Instant},
};

use prost::Message;
use rustix::{
    buffer::spare_capacity,
    event::{PollFd, PollFlags, Timespec, poll},
    io::Errno,
};

use super::protocol::{Protocol, Reply};
use crate::{Error, Home, socket};

const READ_BYTES: usize = 32 << 10;
/// `poll` takes no more than 32 bits of milliseconds on macOS.
const MAX_WAIT: Duration = Duration::from_secs(3600);

/// One connection to the ask socket. Dropping it ends its call.
pub(super) struct Connection {
    socket: UnixStream,
    protocol: Protocol,
    /// The start of a frame that has not all arrived yet.
    input: Vec<u8>,
    opened_at: Instant,
}

impl Connection {
    /// `socket` must not block.
    pub(super) fn new(socket: UnixStream) -> Self {
        Self { socket, protocol: Protocol::new(), input: Vec::new(), opened_at: Instant::now() }
    }

    /// Starts a call, which goes out during [`Self::receive`].
    pub(super) fn send(&mut self, method: &str, message: &impl Message) {
        self.protocol.call(method, message);
    }

    /// The next part of the daemon's answer. `None` means that `until` came first.
    pub(super) fn receive(
        &mut self,
        home: &Home,
        until: Option<Instant>,
    ) -> Result<Option<Reply>, Error> {
        loop {
            if let Some(reply) = self.protocol.reply()? {
                return Ok(Some(reply));
            }
            let mut events = PollFlags::IN;
            if !self.write()? {
                events |= PollFlags::OUT;
            }
            let left = until.map_or(MAX_WAIT, |until| until.duration_since(Instant::now()));
            let most = if self.protocol.is_accepted { MAX_WAIT } else { socket::ACCEPT_POLL };
            if self.wait(events, left.min(most))? {
                self.read()?;
                continue;
            }
            if !self.protocol.is_accepted {
                socket::check_accept_wait(home, self.opened_at.elapsed())?;
            }
            if until.is_some_and(|until| until <= Instant::now()) {
                return Ok(None);
            }
        }
    }

    /// Whether another call can follow this one.
    pub(super) fn is_reusable(&self) -> bool {
        self.protocol.is_reusable()
    }

    /// Writes what is due, and says whether the socket took all of it.
    fn write(&mut self) -> Result<bool, Error> {
        while self.protocol.prepare_output() {
            match self.socket.write(&self.protocol.output) {
                Ok(written) => drop(self.protocol.output.drain(..written)),
                Err(cause) if cause.kind() == ErrorKind::WouldBlock => return Ok(false),
                // The daemon has closed its end, but may have answered first. Reading shows which.
                Err(cause) if cause.kind() == ErrorKind::BrokenPipe => return Ok(true),
                Err(_) => return Err(Error::Disconnected),
            }
        }
        Ok(true)
    }

    /// Waits for one of `events`, and says whether it came in time.
    fn wait(&self, events: PollFlags, timeout: Duration) -> Result<bool, Error> {
        let timeout = Timespec::try_from(timeout).ok();
        match poll(&mut [PollFd::new(&self.socket, events)], timeout.as_ref()) {
            Ok(ready) => Ok(ready > 0),
            Err(Errno::INTR) => Ok(false),
            Err(_) => Err(Error::Disconnected),
        }
    }

    fn read(&mut self) -> Result<(), Error> {
        self.input.reserve(READ_BYTES);
        match rustix::io::read(&self.socket, spare_capacity(&mut self.input)) {
            Ok(1..) => {}
            Err(Errno::AGAIN | Errno::INTR) => return Ok(()),
            Ok(0) | Err(_) => return Err(Error::Disconnected),
        }
        let taken = self.protocol.take_input(&self.input)?;
        self.input.drain(..taken);
        Ok(())
    }
}
