//! Run budgets, in integers.
//!
//! [`Ledger`], [`WorkClock`], [`Prices`] and [`Tally`] are pure: they are told what happened and
//! when. Only [`Transcripts`] reads files. What is serialisable here is stored, so fields may be
//! added but never renamed.

mod clock;
mod formats;
mod ledger;
mod limits;
mod prices;
mod tally;
mod transcripts;

pub use clock::{Activity, WorkClock};
pub use formats::Format;
pub use ledger::{Effect, Evidence, Ledger, Meter, Spend};
pub use limits::{Escalation, Limit, Limits};
pub use prices::{Prices, Tokens};
pub use tally::{ModelCall, Tally};
pub use transcripts::Transcripts;

/// FNV-1a. Stored fingerprints must mean the same in every release, which rules out `std`'s hasher.
pub fn fingerprint(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
        (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3)
    })
}
