//! The first stage: checks a request, and ties it to its session.

use std::{path::Path, sync::Arc};

use approvald_base::{clock::now_millis, text::escape};
use approvald_proto::{Access, CredentialKind, MAX_REQUEST_BYTES, Request, action::Kind};
use approvald_redact::mask;
use approvald_store::Store;
use prost::Message;

use crate::{
    call::{Call, checked_id},
    config::Settings,
    error::{Error, Result},
    memory::Reservation,
    peer::Peer,
    sessions::{MAX_PATH, Sessions},
    supervision::Supervision,
    text::shown,
    wire,
};

const MAX_NAME: usize = 200;
const MAX_ACCESSES: usize = 10_000;
/// Each path and address is judged and shown on its own, which takes several copies of it.
const MAX_TARGET_BYTES: usize = 2 << 20;
const MAX_SETS: usize = 64;
/// The most that Linux passes to a program in one variable.
const MAX_SEARCH_PATH: usize = 128 << 10;

pub(crate) struct Validator {
    pub(crate) settings: Arc<Settings>,
    pub(crate) sessions: Arc<Sessions>,
    pub(crate) supervision: Arc<Supervision>,
    /// Its salt goes into digests.
    pub(crate) store: Arc<Store>,
}

impl Validator {
    pub(super) async fn validate(
        &self,
        peer: Arc<Peer>,
        mut request: Request,
    ) -> Result<Arc<Call>> {
        let size = request.encoded_len();
        if size > MAX_REQUEST_BYTES {
            return Err(Error::OverLimit("the request is over the limit of 8 MiB".into()));
        }
        let memory = Reservation::take(size)?;
        request.id = checked_id(request.id)?;
        let action = request.action.take().and_then(|action| action.kind);
        let action = action.ok_or_else(|| Error::invalid("the request has no action"))?;
        check_form(&request, &action)?;
        self.check_credential_sets(&request.credential_sets).await?;

        // A command that was given credentials or a way out of the sandbox is its agent's own.
        let joins = request.unconfined || !request.credential_sets.is_empty();
        let (session, parent) = if request.parent.is_empty() {
            (self.sessions.of(&peer, request.session.as_ref(), joins)?, None)
        } else {
            let (caller, parent) = self.supervision.parent_of(&peer, &request, &action)?;
            (self.sessions.resume(&caller), Some(parent))
        };

        let mut bytes = Vec::with_capacity(size + 16);
        action.encode(&mut bytes);
        for text in [&request.cwd].into_iter().chain(&request.credential_sets) {
            bytes.extend(text.bytes().chain([0]));
        }
        let fingerprint = self.store.salted_hash(&bytes);
        let asker = peer.digest_text();
        let digested = [&fingerprint[..], asker.as_bytes(), &request.encode_to_vec()].concat();
        Ok(Arc::new(Call {
            request,
            action,
            peer,
            session,
            digest: hex::encode(&self.store.salted_hash(&digested)[..16]),
            fingerprint,
            asked_at: now_millis(),
            parent,
            _memory: memory,
        }))
    }

    async fn check_credential_sets(&self, names: &[String]) -> Result<()> {
        if names.is_empty() {
            return Ok(());
        }
        let config = self.settings.refresh().await?;
        match names.iter().find(|name| !config.credentials.contains_key(*name)) {
            // A broken config names no sets. The refusal should name that fault, not this one.
            Some(name) if config.fault.is_none() => Err(Error::Invalid(format!(
                "there is no [credentials.{}] in {}",
                shown(&mask(name)),
                self.settings.path().display()
            ))),
            _ => Ok(()),
        }
    }
}

fn is_path(path: &str) -> bool {
    !path.is_empty() && path.len() <= MAX_PATH && !path.contains('\0')
}

/// Whether these paths or addresses are past [`MAX_TARGET_BYTES`], as a card would show them.
fn are_too_long<'a>(targets: impl Iterator<Item = &'a String> + Clone) -> bool {
    targets.clone().map(String::len).sum::<usize>() > MAX_TARGET_BYTES
        || targets.map(|target| escape(target).len()).sum::<usize>() > MAX_TARGET_BYTES
}

fn check_form(request: &Request, action: &Kind) -> Result<()> {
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
        Kind::Files(files) if are_too_long(files.accesses.iter().map(|file| &file.path)) => {
            "the paths of a request are at most 2 MiB in all"
        }
        Kind::Fetch(fetch)
            if fetch.urls.len() > MAX_ACCESSES || are_too_long(fetch.urls.iter()) =>
        {
            "a request names at most 10,000 addresses, of 2 MiB in all"
        }
        Kind::Tool(tool) if tool.name.is_empty() => "the tool has no name",
        Kind::Credential(usage) if usage.kind() == CredentialKind::Unspecified => {
            "the kind of credential use is missing"
        }
        Kind::Question(question) if question.text.trim().is_empty() => "the question is empty",
        Kind::Remote(remote) if remote.card.is_none() || remote.host.is_empty() => {
            "a remote request needs its host and its card"
        }
        Kind::Gate(gate) if request.parent.is_empty() || wire::to_need(gate).is_none() => {
            "a gate needs its parent, and what it wants"
        }
        _ => return Ok(()),
    };
    Err(Error::invalid(fault))
}
