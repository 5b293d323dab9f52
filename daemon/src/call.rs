//! A request that has been checked and tied to its session.

use std::{borrow::Cow, sync::Arc};

use approvald_base::text::escape;
use approvald_policy::{Need, Origin};
use approvald_proto::{OwnPrompt, Request, Word, action::Kind};
use tokio::sync::Semaphore;

use crate::{
    error::{Error, Result},
    memory::Reservation,
    peer::Peer,
    sessions::{ExactCall, Running, Session},
    wire,
    workers::off_thread,
};

/// Masking a request of this size takes so little time that nobody else notices the wait.
const SMALL_BYTES: usize = 2048;
const SMALL_ACCESSES: usize = 16;

/// Large calls get only a few threads, so that a flood of them leaves memory for everyone else.
static LARGE_AT_ONCE: Semaphore = Semaphore::const_new(4);

pub(crate) struct Call {
    /// The request, without its action.
    pub(crate) request: Request,
    pub(crate) action: Kind,
    pub(crate) peer: Arc<Peer>,
    pub(crate) session: Arc<Session>,
    /// Names this request from this process.
    pub(crate) digest: String,
    /// The same for calls that do the same thing in the same place.
    pub(crate) fingerprint: [u8; 32],
    pub(crate) asked_at: i64,
    /// The confined command that makes it, if one does.
    pub(crate) parent: Option<Parent>,
    pub(crate) _memory: Option<Reservation>,
}

/// What a gate or a call-out has to do with the command that is held for it.
pub(crate) struct Parent {
    /// That command's request.
    pub(crate) request_id: String,
    /// Its fingerprint, unless it began under an earlier daemon.
    pub(crate) fingerprint: Option<[u8; 32]>,
    pub(crate) origin: Origin,
}

impl Call {
    /// What it asks for on behalf of confined code, if anything.
    pub(crate) fn need(&self) -> Option<Need> {
        match &self.action {
            Kind::Gate(gate) => wire::to_need(gate),
            Kind::Shell(shell) if self.parent.is_some() => {
                Some(Need::CallOut(shell.command.clone()))
            }
            _ => None,
        }
    }

    /// Runs `work`, which reads no file: at once for a small call, and else on another thread.
    pub(crate) async fn compute<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> Result<T> {
        if self.is_small() {
            return Ok(work(self));
        }
        self.compute_with_content(work).await
    }

    /// Runs `work`, which reads no file, on another thread. Use it for work on the content that a
    /// file tool writes, which can be large even in a small call.
    pub(crate) async fn compute_with_content<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> Result<T> {
        let _turn = self.session.large_turn.lock().await;
        let _thread = LARGE_AT_ONCE.acquire().await;
        let call = self.clone();
        off_thread(move || work(&call)).await
    }

    fn is_small(&self) -> bool {
        match &self.action {
            Kind::Files(files) => files.accesses.len() < SMALL_ACCESSES,
            action => action.encoded_len() <= SMALL_BYTES,
        }
    }

    /// Whether the host is asking for a second time about one call. That adds nothing to the
    /// budget's counts, and needs no second snapshot.
    pub(crate) fn is_repeat(&self) -> bool {
        self.request.again || self.request.own_prompt() == OwnPrompt::Showing
    }

    /// For such a second request, the first one, if that was let through and has not finished.
    pub(crate) fn first_request(&self) -> Option<Running> {
        if !self.is_repeat() {
            return None;
        }
        let mut state = self.session.state.lock();
        state
            .running(self.key())
            .filter(|first| first.call.fingerprint == self.fingerprint)
            .cloned()
    }

    /// What a timed grant for this call covers.
    pub(crate) fn exactly(&self) -> ExactCall {
        ExactCall { fingerprint: self.fingerprint, unconfined: self.request.unconfined }
    }

    /// The `PATH` under which it would run, where the daemon's own is `fallback`.
    pub(crate) fn search_path<'a>(&'a self, fallback: &'a str) -> &'a str {
        if self.request.search_path.is_empty() { fallback } else { &self.request.search_path }
    }

    /// The key under which the asker will report that the call has finished.
    pub(crate) fn key(&self) -> &str {
        if self.request.call.is_empty() { &self.request.id } else { &self.request.call }
    }

    pub(crate) fn command(&self) -> Option<&str> {
        match &self.action {
            Kind::Shell(shell) => Some(&shell.command),
            _ => None,
        }
    }

    pub(crate) fn action_name(&self) -> &'static str {
        match self.action {
            Kind::Shell(_) => "shell",
            Kind::Files(_) => "files",
            Kind::Fetch(_) => "fetch",
            Kind::Tool(_) => "tool",
            Kind::Credential(_) => "credential",
            Kind::Question(_) => "question",
            Kind::Bookkeeping(_) => "bookkeeping",
            Kind::Remote(_) => "remote",
            Kind::Gate(_) => "gate",
        }
    }

    pub(crate) fn tool(&self) -> &str {
        match self.action {
            Kind::Question(_) => "ask_user",
            _ if self.request.tool.is_empty() => self.action_name(),
            _ => &self.request.tool,
        }
    }

    /// What the call does, as text. Of a file's content it holds nothing.
    pub(crate) fn input(&self) -> Cow<'_, str> {
        let lines = |lines: Vec<String>| lines.join("\n").into();
        match &self.action {
            Kind::Shell(shell) => shell.command.as_str().into(),
            Kind::Files(files) => lines(
                files
                    .accesses
                    .iter()
                    .map(|file| format!("{} {}", file.access().word(), escape(&file.path)))
                    .collect(),
            ),
            Kind::Fetch(fetch) => lines(
                fetch
                    .urls
                    .iter()
                    .chain([&fetch.query])
                    .filter(|text| !text.is_empty())
                    .cloned()
                    .collect(),
            ),
            Kind::Tool(tool) if tool.server.is_empty() => tool.name.as_str().into(),
            Kind::Tool(tool) => format!("{}/{}", tool.server, tool.name).into(),
            Kind::Credential(usage) => usage.subject.as_str().into(),
            Kind::Question(question) => question.text.as_str().into(),
            Kind::Bookkeeping(_) => "".into(),
            Kind::Gate(gate) => gate.command.as_str().into(),
            Kind::Remote(remote) => remote.card.as_ref().map_or("", |card| &card.preview).into(),
        }
    }
}

/// The asker's id for a request, or a new one if it gave none.
pub(crate) fn checked_id(id: String) -> Result<String> {
    match id.len() {
        0 => Ok(approvald_sdk::new_id()),
        8..=64 if id.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') => Ok(id),
        _ => Err(Error::invalid("a request's id is 8 to 64 letters, digits or dashes")),
    }
}
