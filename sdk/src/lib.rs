//! The Rust client of approvald.
//!
//! An [`Asker`] asks whether a tool call may run, and waits while the person decides:
//!
//! ```no_run
//! use approvald_sdk::{Asker, Home, Request};
//!
//! # async fn example() -> Result<(), approvald_sdk::Error> {
//! let asker = Asker::connect(&Home::from_env()?).await?;
//! let decision = asker.ask(Request::shell("rm -rf build", "/home/ada/site")).await?;
//! if decision.outcome().goes_ahead() {
//!     // Run it.
//! } else {
//!     eprintln!("{}", decision.message);
//! }
//! # Ok(()) }
//! ```
//!
//! An error is always a refusal. Dropping the future withdraws the card. [`blocking::Asker`] does
//! the same without an async runtime, and an [`Answerer`] is the person's side of the queue.

mod answerer;
#[cfg(feature = "args")]
#[doc(hidden)]
pub mod args;
mod asker;
pub mod blocking;
mod error;
mod home;
mod launch;
mod pending;
mod request;
mod resend;
mod socket;
mod tickets;
mod transport;
#[doc(hidden)]
pub mod upgrade;

pub use answerer::{Answerer, Feed};
pub use approvald_proto::{self as proto, Card, Decision, Outcome, Reach, Request, Session, Word};
pub use asker::Asker;
pub use error::{Error, Unresponsive};
pub use home::{Home, Launch};
pub use pending::Pending;
pub use request::new_id;
pub use resend::Step;
