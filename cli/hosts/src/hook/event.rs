//! What a payload means, whichever host sent it.

use std::{
    env,
    hash::{DefaultHasher, Hasher},
    path::Path,
};

use approvald_sdk::{
    Request, Session, Word,
    proto::{Finished, Owner, Stage, Transcript, TranscriptFormat, action, event::Kind},
};
use prost::Message;

use super::{fields::Fields, rewrite};

/// What the hook is to do.
pub(crate) enum Event {
    /// Get a decision.
    Ask(Box<Request>),
    /// Tell the daemon, and pass on its news.
    Report(Box<Session>, Kind),
    /// Stay out of it.
    Nothing,
}

impl From<Request> for Event {
    fn from(request: Request) -> Self {
        Self::Ask(Box::new(request))
    }
}

/// The session that a payload comes from, from which its event is built.
pub(crate) struct HostSession(Session);

impl HostSession {
    pub(crate) fn new(agent: &str, id: &str) -> Self {
        Self(Session { owner: Owner::Agent.into(), ..Session::new(agent, id) })
    }

    /// Takes the starting directory from a variable that the host sets.
    pub(crate) fn started_in(self, variable: &str) -> Self {
        let dir = env::var(variable).ok().filter(|dir| dir.starts_with('/'));
        self.started_at(&dir.unwrap_or_default())
    }

    pub(crate) fn started_at(self, dir: &str) -> Self {
        Self(Session { start_dir: dir.into(), ..self.0 })
    }

    /// Names the transcript that the session's agent writes.
    pub(crate) fn recorded_in(self, path: &str) -> Self {
        let format = TranscriptFormat::from_word(&self.0.agent).unwrap_or_default();
        let transcript = Transcript { format: format.into(), path: path.into() };
        Self(Session { transcript: path.starts_with('/').then_some(transcript), ..self.0 })
    }

    /// A request for one call of `tool`, whose `input` comes down to `action`.
    pub(crate) fn request(
        self,
        tool: &str,
        input: Fields,
        action: action::Kind,
        cwd: impl AsRef<Path>,
    ) -> Request {
        // An unknown tool's input is shown whole, and need not be looked into.
        let is_known = !matches!(action, action::Kind::Tool(_));
        let request = Request::new(action, cwd).in_session(self.0);
        Request {
            description: if is_known { input.text("description").into() } else { String::new() },
            call: key(&request),
            tool: tool.into(),
            can_confine: true,
            search_path: env::var("PATH").unwrap_or_default(),
            ..request
        }
    }

    pub(crate) fn reached(self, stage: Stage) -> Event {
        self.report(Kind::Stage(stage.into()))
    }

    /// The call that does `action` has run, perhaps in its rewritten form.
    pub(crate) fn finished(self, action: action::Kind, exit_status: Option<i32>) -> Event {
        let call = match rewrite::call_behind(&action) {
            Some(call) => call.into(),
            None => key(&Request::new(action, "")),
        };
        self.report(Kind::Finished(Finished { call, exit_status }))
    }

    pub(crate) fn report(self, kind: Kind) -> Event {
        Event::Report(Box::new(self.0), kind)
    }
}

/// Names a call by what it does, since not every event of a call carries an id. The key only pairs
/// events up: nothing is allowed on the strength of it.
fn key(request: &Request) -> String {
    let mut hasher = DefaultHasher::new();
    hasher.write(&request.action.as_ref().map(Message::encode_to_vec).unwrap_or_default());
    format!("{:016x}", hasher.finish())
}
