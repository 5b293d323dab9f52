//! How a request ends, and how that is put to the agent.

use approvald_proto::{Card, Channel, Entry, Outcome, Reach, Settled};
use tokio::sync::oneshot;

use crate::{error::Result, peer::Peer};

/// A decision that is not on disk yet. Its default lets nothing through.
#[derive(Default)]
pub(crate) struct Resolution {
    pub(crate) outcome: Outcome,
    pub(crate) channel: Channel,
    /// The process or device that answered.
    pub(crate) by: String,
    pub(crate) reach: Reach,
    pub(crate) note: String,
    /// The cause, in masked and escaped sentences.
    pub(crate) why: String,
    pub(crate) history: History,
    /// Tells whoever answered, once the decision is on disk.
    pub(crate) acknowledge: Option<oneshot::Sender<Result<Settled>>>,
}

/// What the person or the journal has already seen of a request.
#[derive(Default)]
pub(crate) enum History {
    #[default]
    None,
    /// It had a card.
    Carded { code: String, created_at: i64 },
    /// It had a card beside the host's own prompt, and the journal says already that it is left to
    /// that prompt.
    LeftToHost { code: String, seq: u64 },
    /// The journal has its decision already.
    Recorded { code: String, seq: u64 },
}

impl Resolution {
    pub(crate) fn new(outcome: Outcome, channel: Channel) -> Self {
        Self { outcome, channel, ..Self::default() }
    }

    /// An outcome that nobody chose, such as a lapse.
    pub(crate) fn unanswered(outcome: Outcome, why: impl Into<String>) -> Self {
        Self { outcome, why: why.into(), ..Self::default() }
    }

    pub(crate) fn blocked(why: impl ToString) -> Self {
        Self { why: why.to_string(), ..Self::new(Outcome::Blocked, Channel::Policy) }
    }

    /// A change that the person makes on an admitted connection, and that so needs no card.
    pub(crate) fn by_person(peer: &Peer, channel: Channel) -> Self {
        Self { by: peer.describe(), reach: Reach::Once, ..Self::new(Outcome::Allowed, channel) }
    }

    /// The resolution that `entry` records.
    pub(crate) fn recalled(entry: &Entry) -> Self {
        Self {
            reach: entry.reach(),
            note: entry.note.clone(),
            history: History::Recorded { code: entry.code.clone(), seq: entry.seq },
            ..Self::new(entry.outcome(), entry.channel())
        }
    }

    /// Marks it as the end of `card`.
    pub(crate) fn of_card(self, card: &Card) -> Self {
        let history = History::Carded { code: card.code.clone(), created_at: card.created_at };
        Self { history, ..self }
    }

    /// Replaces the outcome with that of `other`. Whoever answered the card is told the new one.
    pub(crate) fn overruled_by(self, other: Self) -> Self {
        Self { history: self.history, acknowledge: self.acknowledge, ..other }
    }

    /// What happened and what to do next, for the agent.
    pub(crate) fn message(&self, code: &str) -> String {
        let why = match self.why.trim_end() {
            "" => String::new(),
            why if why.ends_with(['.', '!', '?']) => format!(" {why}"),
            why => format!(" {why}."),
        };
        let note = if self.note.is_empty() {
            String::new()
        } else {
            format!(" Their note: {}", self.note)
        };
        match self.outcome {
            Outcome::Allowed if self.reach == Reach::Unspecified => {
                format!("approvald allowed this (code {code}).")
            }
            Outcome::Allowed => format!("The user allowed this (approvald code {code}).{note}"),
            Outcome::Confined => format!("approvald runs this in its sandbox (code {code})."),
            Outcome::Denied => {
                format!(
                    "The user denied this, so it did not run (approvald code {code}). Do not \
                 retry it or work around it.{note}"
                )
            }
            Outcome::Lapsed => format!(
                "Nobody answered in time, so the request lapsed and did not run (approvald code \
                 {code}). Do not work around it. Tell the user, who can answer requests with \
                 `approvalctl watch`, and can let your next try of this exact call through with \
                 `approvalctl approve {code}`."
            ),
            Outcome::Unattended => {
                format!(
                    "This needs the user's approval and nobody could answer, so it did not run \
                 (approvald code {code}).{why}"
                )
            }
            Outcome::Paused => format!(
                "This run is paused by its budget, so the call did not run (approvald code \
                 {code}).{why}"
            ),
            Outcome::Delegated => format!("{} (approvald code {code})", why.trim_start()),
            Outcome::Withdrawn => {
                format!("The request was withdrawn, and did not run (approvald code {code}).")
            }
            Outcome::Blocked | Outcome::Unspecified => {
                format!("approvald blocked this, so it did not run (code {code}).{why}")
            }
        }
    }
}
