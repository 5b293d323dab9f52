//! What a payload means, whichever host sent it.

use std::{
    env,
    hash::{DefaultHasher, Hash, Hasher},
    path::Path,
};

use approvald_sdk::{
    Request, Session,
    proto::{Access, Finished, Owner, Stage, Transcript, action, event::Kind},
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
pub(crate) struct HostSession {
    session: Session,
    /// The sub-agent that acts for the session. Empty for the main agent.
    sub_agent: String,
}

impl HostSession {
    pub(crate) fn new(agent: &str, id: &str) -> Self {
        let session = Session { owner: Owner::Agent.into(), ..Session::new(agent, id) };
        Self { session, sub_agent: String::new() }
    }

    /// Names the sub-agent that acts. Several that each make the same call once are no loop.
    pub(crate) fn by_sub_agent(self, id: &str) -> Self {
        Self { sub_agent: id.into(), ..self }
    }

    /// Takes the starting directory from a variable that the host sets.
    pub(crate) fn started_in(self, variable: &str) -> Self {
        let dir = env::var(variable).ok().filter(|dir| dir.starts_with('/'));
        self.started_at(&dir.unwrap_or_default())
    }

    pub(crate) fn started_at(mut self, dir: &str) -> Self {
        self.session.start_dir = dir.into();
        self
    }

    /// Names the transcript that the session's agent writes.
    pub(crate) fn recorded_in(mut self, path: &str) -> Self {
        if path.starts_with('/') {
            self.session.transcript =
                Some(Transcript { path: path.into(), ..Transcript::default() });
        }
        self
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
        let variant = variant(&self.sub_agent, input, &action);
        let request = Request::new(action, cwd).in_session(self.session);
        Request {
            variant,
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
        self.finished_after(action, exit_status, None)
    }

    /// The same, from a host that says for how many milliseconds the call ran.
    pub(crate) fn finished_after(
        self,
        action: action::Kind,
        exit_status: Option<i32>,
        duration_ms: Option<u32>,
    ) -> Event {
        let call = key(&Request::new(rewrite::original(&action).unwrap_or(action), ""));
        self.report(Kind::Finished(Finished { call, exit_status, duration_ms }))
    }

    pub(crate) fn report(self, kind: Kind) -> Event {
        Event::Report(Box::new(self.session), kind)
    }
}

/// What tells calls with the same action apart. The action of a read, a search or a fetch says only
/// where it looks, so all of its input counts, whatever the host calls the fields.
fn variant(sub_agent: &str, input: Fields, action: &action::Kind) -> String {
    let only_looks = match action {
        action::Kind::Files(files) => files
            .accesses
            .iter()
            .all(|file| matches!(file.access(), Access::Read | Access::List | Access::Search)),
        action::Kind::Fetch(_) => true,
        _ => false,
    };
    let mut hasher = DefaultHasher::new();
    sub_agent.hash(&mut hasher);
    if only_looks {
        // A model words its description anew each time, and may order the fields anew too.
        let mut fields: Vec<_> = input.entries().filter(|(key, _)| *key != "description").collect();
        fields.sort_unstable();
        fields.hash(&mut hasher);
    }
    format!("{:016x}", hasher.finish())
}

/// Names a call by what it does, since not every event of a call carries an id. The key only pairs
/// events up: nothing is allowed on the strength of it.
fn key(request: &Request) -> String {
    let mut hasher = DefaultHasher::new();
    hasher.write(&request.action.as_ref().map(Message::encode_to_vec).unwrap_or_default());
    format!("{:016x}", hasher.finish())
}
