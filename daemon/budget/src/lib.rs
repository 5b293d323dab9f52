//! Run budgets, in integers.
//!
//! [`Ledger`], [`WorkClock`], [`Prices`] and [`Tally`] are pure: they are told what happened and
//! when. Only [`Transcripts`] reads files. What is serialisable here is stored, so fields may be
//! added but never renamed.

mod clock;
mod ledger;
mod limits;
mod prices;
mod tally;

pub use approvald_transcripts::{ModelCall, Tokens, Transcripts, fingerprint};
pub use clock::{Activity, WorkClock};
pub use ledger::{Effect, Evidence, Ledger, Meter, Spend};
pub use limits::{Escalation, Limit, Limits};
pub use prices::Prices;
pub use tally::Tally;
