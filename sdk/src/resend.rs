//! When a request is sent again after the daemon went away. Both clients do the I/O themselves.

use std::time::Duration;

use approvald_proto::{Card, Decision, Progress, progress};

use crate::Error;

/// How often a request is sent again, with no word from the daemon in between.
const MAX_RESENDS: u8 = 3;
/// How long whoever stopped the daemon gets to start it again, before this client does.
const RESTART_GRACE: Duration = Duration::from_secs(1);

/// News of a request.
#[derive(Debug)]
#[allow(
    clippy::large_enum_variant,
    reason = "made once or twice for a request, and matched at once"
)]
pub enum Step {
    /// A card waits for the person.
    Queued(Card),
    /// The end.
    Decided(Decision),
}

/// What a client does after one read from the daemon.
#[allow(clippy::large_enum_variant, reason = "matched at once")]
pub(crate) enum Next {
    /// Tell the caller.
    Report(Step),
    /// Read on. The daemon has only repeated a card that the caller knows.
    Read,
    /// Connect anew, and send the request again.
    Resend,
}

/// What has become of one request so far.
#[derive(Default)]
pub(crate) struct Attempts {
    /// The id and code of the last card that was reported.
    shown: Option<(String, String)>,
    failures: u8,
}

impl Attempts {
    /// Takes in the result of one read, in which `None` is the end of the daemon's replies.
    pub(crate) fn after(&mut self, read: Result<Option<Progress>, Error>) -> Result<Next, Error> {
        let progress = match read.and_then(|progress| progress.ok_or(Error::Disconnected)) {
            Err(Error::Disconnected) if self.failures < MAX_RESENDS => {
                self.failures += 1;
                return Ok(Next::Resend);
            }
            read => read?,
        };
        match progress.step.ok_or_else(Error::unknown_reply)? {
            progress::Step::Decision(decision) => Ok(Next::Report(Step::Decided(decision))),
            progress::Step::Queued(card) => {
                self.failures = 0;
                let name = Some((card.id.clone(), card.code.clone()));
                if self.shown == name {
                    return Ok(Next::Read);
                }
                self.shown = name;
                Ok(Next::Report(Step::Queued(card)))
            }
        }
    }

    /// If the connection was lost, how long to wait for a daemon before starting one.
    pub(crate) fn reconnect_grace(&self) -> Option<Duration> {
        if self.failures == 0 {
            None
        } else if self.shown.is_some() {
            Some(RESTART_GRACE)
        } else {
            Some(Duration::ZERO)
        }
    }
}
