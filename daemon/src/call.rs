//! A request that has been checked and tied to its session.

use std::{borrow::Cow, path::Path, sync::Arc};

use approvald_base::text::escape;
use approvald_proto::{Access, CredentialKind, MAX_REQUEST_BYTES, Request, Word, action::Kind};
use prost::Message;
use tonic::Status;

use crate::{Daemon, card::shown, large::Large, now_millis, rpc::Peer, sessions::Session};

pub(crate) const MAX_PATH: usize = 4096;
const MAX_NAME: usize = 200;
const MAX_ACCESSES: usize = 10_000;
const MAX_SETS: usize = 64;
/// The most that Linux passes to a program in one variable.
const MAX_SEARCH_PATH: usize = 128 << 10;
/// Work on a request larger than this is done off the daemon's thread.
const SMALL_BYTES: usize = 2048;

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
    _large: Option<Large>,
}

impl Call {
    pub(crate) fn new(
        daemon: &Daemon,
        peer: Arc<Peer>,
        mut request: Request,
    ) -> Result<Self, Status> {
        let size = request.encoded_len();
        if size > MAX_REQUEST_BYTES {
            return Err(Status::resource_exhausted("the request is over the limit of 8 MiB"));
        }
        let large = Large::admit(size)?;
        request.id = checked_id(std::mem::take(&mut request.id))?;
        let action = request.action.take().and_then(|action| action.kind);
        let action = action.ok_or_else(|| Status::invalid_argument("the request has no action"))?;
        check(daemon, &request, &action).map_err(Status::invalid_argument)?;

        // A command that was given credentials or a way out of the sandbox is its agent's own.
        let joins = request.unconfined || !request.credential_sets.is_empty();
        let session = daemon.sessions.of(&peer, request.session.as_ref(), joins)?;

        let mut bytes = Vec::with_capacity(size + 16);
        action.encode(&mut bytes);
        for text in [&request.cwd].into_iter().chain(&request.credential_sets) {
            bytes.extend(text.bytes().chain([0]));
        }
        let fingerprint = daemon.store.salted_hash(&bytes);
        let asker = format!("{:?}", peer.found.process);
        let digest = daemon
            .store
            .salted_hash(&[&fingerprint[..], asker.as_bytes(), &request.encode_to_vec()].concat());
        Ok(Self {
            request,
            action,
            peer,
            session,
            digest: hex::encode(&digest[..16]),
            fingerprint,
            asked_at: now_millis(),
            _large: large,
        })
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

    /// Whether judging and masking it take so little time that nobody else would notice the wait.
    pub(crate) fn is_small(&self) -> bool {
        match &self.action {
            _ if self.request.search_path.len() > 4 * SMALL_BYTES => false,
            Kind::Files(files) => files.accesses.len() < 16,
            action => action.encoded_len() <= SMALL_BYTES,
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
            Kind::Remote(remote) => remote.card.as_ref().map_or("", |card| &card.preview).into(),
        }
    }
}

/// The asker's id for a request, or a new one.
pub(crate) fn checked_id(id: String) -> Result<String, Status> {
    match id.len() {
        0 => Ok(approvald_sdk::new_id()),
        8..=64 if id.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') => Ok(id),
        _ => Err(Status::invalid_argument("a request's id is 8 to 64 letters, digits or dashes")),
    }
}

fn check(daemon: &Daemon, request: &Request, action: &Kind) -> Result<(), String> {
    let is_path = |path: &str| !path.is_empty() && path.len() <= MAX_PATH && !path.contains('\0');
    let fault = match action {
        _ if !is_path(&request.cwd) || !Path::new(&request.cwd).is_absolute() => {
            "the working directory must be an absolute path"
        }
        _ if request.tool.len().max(request.call.len()) > MAX_NAME => {
            "a tool's name and a call's key are at most 200 bytes"
        }
        _ if request.search_path.len() > MAX_SEARCH_PATH => "PATH is at most 128 KiB",
        _ if request.credential_sets.len() > MAX_SETS => {
            "a request names at most 64 credential sets"
        }
        _ if request.credential_sets.iter().any(|name| name.len() > MAX_NAME) => {
            "the name of a credential set is at most 200 bytes"
        }
        Kind::Shell(shell) if shell.command.trim().is_empty() => "the command is empty",
        Kind::Shell(shell) if shell.command.contains('\0') => {
            "the command holds a NUL byte, which no shell can run"
        }
        Kind::Files(files) if !(1..=MAX_ACCESSES).contains(&files.accesses.len()) => {
            "a request names 1 to 10,000 files"
        }
        Kind::Files(files) if files.accesses.iter().any(|file| !is_path(&file.path)) => {
            "a file's path is empty, too long or holds a NUL byte"
        }
        Kind::Files(files)
            if files.accesses.iter().any(|file| file.access() == Access::Unspecified) =>
        {
            "a file's kind of access is missing"
        }
        Kind::Tool(tool) if tool.name.is_empty() => "the tool has no name",
        Kind::Credential(usage) if usage.kind() == CredentialKind::Unspecified => {
            "the kind of credential use is missing"
        }
        Kind::Question(question) if question.text.trim().is_empty() => "the question is empty",
        Kind::Remote(remote) if remote.card.is_none() || remote.host.is_empty() => {
            "a remote request needs its host and its card"
        }
        _ if request.credential_sets.is_empty() => return Ok(()),
        _ => {
            // A broken config names no sets. The refusal should name that fault, not this one.
            let config = daemon.config();
            let unknown = request
                .credential_sets
                .iter()
                .find(|name| config.fault.is_none() && !config.credentials.contains_key(*name));
            let file = daemon.home.config_file();
            return unknown.map_or(Ok(()), |name| {
                let name = shown(&approvald_redact::mask(name));
                Err(format!("there is no [credentials.{name}] in {}", file.display()))
            });
        }
    };
    Err(fault.into())
}
