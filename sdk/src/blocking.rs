//! Asking from code that has no async runtime.

use approvald_proto::{Card, Decision, Judgement, Mode, Receipt, Request, Session, event};
use tokio::runtime::{Builder, Runtime};

use crate::{Error, Home};

/// [`crate::Asker`], with calls that block. Do not use it inside an async runtime.
pub struct Asker {
    inner: crate::Asker,
    runtime: Runtime,
}

impl Asker {
    /// Connects to the daemon of `home`, starting it if need be.
    pub fn connect(home: &Home) -> Result<Self, Error> {
        let runtime = Builder::new_current_thread().enable_all().build();
        let runtime =
            runtime.map_err(|cause| Error::Unreachable { socket: home.ask_socket(), cause })?;
        Ok(Self { inner: runtime.block_on(crate::Asker::connect(home))?, runtime })
    }

    /// Asks, and waits for the decision.
    pub fn ask(&self, request: Request) -> Result<Decision, Error> {
        self.ask_with(request, |_| {})
    }

    /// Asks, calling `queued` if a card is raised, and waits for the decision.
    pub fn ask_with(&self, request: Request, queued: impl FnMut(&Card)) -> Result<Decision, Error> {
        self.runtime.block_on(self.inner.start(request).decision(queued))
    }

    /// Judges a request without asking anyone.
    pub fn check(&self, request: Request, mode: Option<Mode>) -> Result<Judgement, Error> {
        self.runtime.block_on(self.inner.check(request, mode))
    }

    /// Tells the daemon what a session has done.
    pub fn report(&self, session: Option<Session>, kind: event::Kind) -> Result<Receipt, Error> {
        self.runtime.block_on(self.inner.report(session, kind))
    }
}
