//! Short ways to build and read the messages that every client meets.

use std::path::Path;

use crate::{
    Action, Card, CardAnswer, Line, Offer, Outcome, Owner, Reach, Request, Session, Shell, action,
};

impl Request {
    /// A request to do `action` in the absolute directory `cwd`.
    pub fn new(action: action::Kind, cwd: impl AsRef<Path>) -> Self {
        let cwd = cwd.as_ref().to_string_lossy().into_owned();
        Self { action: Some(Action { kind: Some(action) }), cwd, ..Self::default() }
    }

    /// A request to run a shell line in the absolute directory `cwd`.
    pub fn shell(command: impl Into<String>, cwd: impl AsRef<Path>) -> Self {
        Self::new(action::Kind::Shell(Shell { command: command.into(), background: false }), cwd)
    }

    /// Makes the request part of a session.
    #[must_use]
    pub fn in_session(self, session: Session) -> Self {
        Self { session: Some(session), ..self }
    }

    /// What the request does.
    pub fn kind(&self) -> Option<&action::Kind> {
        self.action.as_ref()?.kind.as_ref()
    }
}

impl Session {
    /// A run of `agent` that the calling process owns.
    pub fn new(agent: impl Into<String>, id: impl Into<String>) -> Self {
        Self { id: id.into(), agent: agent.into(), owner: Owner::Caller.into(), ..Self::default() }
    }
}

impl CardAnswer {
    /// A denial of `card`, until `reach` is set.
    pub fn to(card: &Card) -> Self {
        Self { id: card.id.clone(), digest: card.digest.clone(), ..Self::default() }
    }
}

impl Line {
    /// The line's text, without its marks.
    pub fn text(&self) -> String {
        self.segments.iter().map(|segment| segment.text.as_str()).collect()
    }
}

impl Card {
    /// The offer of that reach, if the card makes it.
    pub fn offer(&self, reach: Reach) -> Option<&Offer> {
        self.offers.iter().find(|offer| offer.reach() == reach)
    }
}

impl Outcome {
    /// Whether the call may go ahead, as it is or confined.
    pub fn goes_ahead(self) -> bool {
        matches!(self, Self::Allowed | Self::Confined)
    }
}
