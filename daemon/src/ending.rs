//! How a request ends, and how that is put to the agent.

use approvald_policy::Verdict;
use approvald_proto::{Channel, Entry, Outcome, Reach, Settled};
use tokio::sync::oneshot;
use tonic::Status;

use crate::{card, judge::Ruling, queue::Exit};

/// A decision that is not on disk yet. Its default lets nothing through.
#[derive(Default)]
pub(crate) struct Ending {
    pub(crate) outcome: Outcome,
    pub(crate) channel: Channel,
    /// The process or device that answered.
    pub(crate) by: String,
    pub(crate) reach: Reach,
    pub(crate) note: String,
    /// The cause, in masked and escaped sentences.
    pub(crate) why: String,
    /// The journal has it already, under this `seq`.
    pub(crate) recorded_as: Option<u64>,
    /// Tells whoever answered, once the decision is on disk.
    pub(crate) acknowledge: Option<oneshot::Sender<Result<Settled, Status>>>,
}

impl Ending {
    pub(crate) fn new(outcome: Outcome, why: impl Into<String>) -> Self {
        Self { outcome, why: why.into(), ..Self::default() }
    }

    pub(crate) fn blocked(why: impl ToString) -> Self {
        Self { channel: Channel::Policy, ..Self::new(Outcome::Blocked, why.to_string()) }
    }

    /// The ending of a call that needs no card.
    pub(crate) fn of_policy(ruling: &Ruling) -> Self {
        let channel = if ruling.judgement.granted { Channel::Grant } else { Channel::Policy };
        match ruling.judgement.verdict {
            Verdict::Allow => Self { channel, ..Self::new(Outcome::Allowed, "") },
            Verdict::Confine => Self { channel, ..Self::new(Outcome::Confined, "") },
            Verdict::Ask | Verdict::Deny => Self::blocked(card::reasons(ruling).join(" ")),
        }
    }

    pub(crate) fn of_exit(exit: Exit<Self>) -> Self {
        match exit {
            Exit::Answered(ending) => ending,
            Exit::Delegated => Self { channel: Channel::Host, ..Self::new(Outcome::Delegated, "") },
            Exit::Lapsed => Self::new(Outcome::Lapsed, ""),
            Exit::Unattended(why) => Self::new(Outcome::Unattended, card::shown(&why)),
            Exit::Covered | Exit::Withdrawn => Self::new(Outcome::Withdrawn, ""),
        }
    }

    /// The ending that `entry` records.
    pub(crate) fn recalled(entry: &Entry) -> Self {
        let (channel, reach, note) = (entry.channel(), entry.reach(), entry.note.clone());
        Self {
            channel,
            reach,
            note,
            recorded_as: Some(entry.seq),
            ..Self::new(entry.outcome(), "")
        }
    }

    /// Adds why a card was due, for an asker that never gets to see one.
    pub(crate) fn because(mut self, reasons: &[String]) -> Self {
        if self.outcome == Outcome::Unattended {
            self.why = format!("{} {}", reasons.join(" "), self.why);
        }
        self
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
                    "The user denied this, so it did not run (approvald code {code}). Do not retry it or work around it.{note}"
                )
            }
            Outcome::Lapsed => format!(
                "Nobody answered in time, so the request lapsed and did not run (approvald code {code}). Do not work around it. \
                 Tell the user, who can answer requests with `approvalctl watch`."
            ),
            Outcome::Unattended => {
                format!(
                    "This needs the user's approval and nobody could answer, so it did not run (approvald code {code}).{why}"
                )
            }
            Outcome::Paused => format!(
                "This run is paused by its budget, so the call did not run (approvald code {code}).{why}"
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
