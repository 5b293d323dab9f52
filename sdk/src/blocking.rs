//! Asking from code that has no async runtime.
//!
//! This client starts no runtime and no thread, and sends a small call in one write. That makes it
//! the fastest way for a short-lived program, such as a hook, to ask.

mod connection;
mod frame;
mod protocol;

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use approvald_proto::{
    Card, Decision, Judgement, Mode, Progress, Receipt, Request, Session, event,
};
use prost::Message;

use self::{connection::Connection, protocol::Reply};
use crate::{
    Error, Home, Step, launch, request,
    resend::{Attempts, Next},
};

const ASK: &str = "/approvald.v1.Asking/Ask";
const CHECK: &str = "/approvald.v1.Asking/Check";
pub(crate) const REPORT: &str = "/approvald.v1.Asking/Report";

/// [`crate::Asker`], with calls that block. Calls that overlap each get a connection of their own.
pub struct Asker {
    home: Home,
    deadline: Option<Instant>,
    /// The connection that the next call takes.
    idle: Mutex<Option<Connection>>,
}

impl Asker {
    /// Connects to the daemon of `home`, starting it if need be.
    pub fn connect(home: &Home) -> Result<Self, Error> {
        let asker = Self::lazy(home);
        asker.keep(asker.open(Duration::ZERO)?);
        Ok(asker)
    }

    /// Connects if the daemon of `home` listens, and never waits. Starting the daemon, and any
    /// error, is left to the first call. The daemon accepts while the caller prepares that call.
    pub fn new(home: &Home) -> Self {
        let stream = launch::try_connect(home, &home.ask_socket()).ok().flatten();
        Self { home: home.clone(), deadline: None, idle: Mutex::new(stream.map(Connection::new)) }
    }

    /// Connects, and starts the daemon if need be, only when the first call is made.
    pub fn lazy(home: &Home) -> Self {
        Self { home: home.clone(), deadline: None, idle: Mutex::default() }
    }

    /// Makes a call that still waits at `deadline` fail with [`Error::TimedOut`].
    #[must_use]
    pub fn with_deadline(self, deadline: Instant) -> Self {
        Self { deadline: Some(deadline), ..self }
    }

    /// Asks, and waits for the decision.
    pub fn ask(&self, request: Request) -> Result<Decision, Error> {
        self.ask_with(request, |_| {})
    }

    /// Asks, calling `queued` if a card is raised, and waits for the decision.
    pub fn ask_with(
        &self,
        request: Request,
        mut queued: impl FnMut(&Card),
    ) -> Result<Decision, Error> {
        let mut pending = self.start(request);
        loop {
            match pending.next_before(None)? {
                Some(Step::Decided(decision)) => return Ok(decision),
                Some(Step::Queued(card)) => queued(&card),
                None => {}
            }
        }
    }

    /// Asks, for a caller that has something else to look after while it waits.
    pub fn start(&self, request: Request) -> Pending<'_> {
        let request = request::with_id(request);
        Pending { asker: self, request, connection: None, attempts: Attempts::default() }
    }

    /// Judges a request under `mode`, or the mode in force, without asking anyone.
    pub fn check(&self, request: Request, mode: Option<Mode>) -> Result<Judgement, Error> {
        self.unary(CHECK, &request::check(request, mode)?)
    }

    /// Tells the daemon what a session has done.
    pub fn report(&self, session: Option<Session>, kind: event::Kind) -> Result<Receipt, Error> {
        self.unary(REPORT, &request::event(session, kind))
    }

    /// Makes a call that has one reply, and once more on a new connection if the old one has
    /// broken.
    pub(crate) fn unary<R: Message + Default>(
        &self,
        method: &str,
        message: &impl Message,
    ) -> Result<R, Error> {
        let call = |mut connection: Connection| {
            connection.send(method, message);
            let reply = connection.receive(&self.home, self.deadline)?;
            let reply = decode(reply.ok_or(Error::TimedOut)?)?.ok_or(Error::Disconnected)?;
            self.keep(connection);
            Ok(reply)
        };
        match call(self.take()?) {
            Err(Error::Disconnected) => call(self.open(Duration::ZERO)?),
            reply => reply,
        }
    }

    fn take(&self) -> Result<Connection, Error> {
        let idle = self.idle().take();
        idle.map_or_else(|| self.open(Duration::ZERO), Ok)
    }

    fn open(&self, grace: Duration) -> Result<Connection, Error> {
        let socket = self.home.ask_socket();
        launch::connect(&self.home, &socket, grace, self.deadline).map(Connection::new)
    }

    fn keep(&self, connection: Connection) {
        if connection.is_reusable() {
            *self.idle() = Some(connection);
        }
    }

    fn idle(&self) -> MutexGuard<'_, Option<Connection>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A request that has not been decided yet. Dropping it withdraws its card.
///
/// It outlives a daemon restart: the request is sent again, and gets the same card.
#[must_use = "nothing is sent until this is waited for"]
pub struct Pending<'a> {
    asker: &'a Asker,
    request: Request,
    connection: Option<Connection>,
    attempts: Attempts,
}

impl Pending<'_> {
    /// Waits for the next step, and gives `None` if there was none within `timeout`. The request
    /// then stays open. Starting a daemon may take longer than `timeout`.
    pub fn next_within(&mut self, timeout: Duration) -> Result<Option<Step>, Error> {
        self.next_before(Instant::now().checked_add(timeout))
    }

    fn next_before(&mut self, until: Option<Instant>) -> Result<Option<Step>, Error> {
        let deadline = self.asker.deadline;
        let until = until.into_iter().chain(deadline).min();
        loop {
            let read = match self.receive(until) {
                Ok(None) if until == deadline => return Err(Error::TimedOut),
                Ok(None) => return Ok(None),
                Ok(Some(reply)) => decode::<Progress>(reply),
                Err(error) => Err(error),
            };
            match self.attempts.after(read)? {
                Next::Report(step) => {
                    if matches!(step, Step::Decided(_))
                        && let Some(connection) = self.connection.take()
                    {
                        self.asker.keep(connection);
                    }
                    return Ok(Some(step));
                }
                Next::Read => {}
                Next::Resend => self.connection = None,
            }
        }
    }

    fn receive(&mut self, until: Option<Instant>) -> Result<Option<Reply>, Error> {
        let connection = match &mut self.connection {
            Some(connection) => connection,
            None => {
                request::within_limit(&self.request)?;
                let mut connection = match self.attempts.reconnect_grace() {
                    Some(grace) => self.asker.open(grace)?,
                    None => self.asker.take()?,
                };
                connection.send(ASK, &self.request);
                self.connection.insert(connection)
            }
        };
        connection.receive(&self.asker.home, until)
    }
}

fn decode<M: Message + Default>(reply: Reply) -> Result<Option<M>, Error> {
    match reply {
        Reply::Message(bytes) => {
            M::decode(&bytes[..]).map(Some).map_err(|_| Error::unknown_reply())
        }
        Reply::End => Ok(None),
    }
}
