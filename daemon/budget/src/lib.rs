//! Run budgets, in integers.
//!
//! Everything here is told what happened and when, and reads no file. What is serialisable is
//! stored, so fields may be added but never renamed.

mod clock;
mod ledger;
mod limits;
mod prices;
mod repeats;
mod tally;

pub use clock::{Activity, WorkClock};
pub use ledger::{Evidence, Ledger, Meter, Spend};
pub use limits::{Escalation, Limit, Limits};
pub use prices::Prices;
pub use repeats::{Effect, Stall};
pub use tally::Tally;
