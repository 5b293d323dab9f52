//! The wire formats of `hush/relay/v1`, and approvald's additions to them. Nothing here does I/O.

mod code;
pub(crate) mod encoding;
mod envelope;
mod hello;
mod keys;
mod message;
#[cfg(test)]
mod vectors;

pub use code::{Code, Rendezvous};
pub use envelope::{Opened, open, seal};
pub use hello::{Greeting, Hello, HelloExtra, Role};
pub use keys::{Keys, PublicKeys};
pub use message::{
    Answer, AnswerExtra, Decision, Held, Holding, Message, Request, RequestExtra, Waiting,
};

/// The protocol's name, which also begins each of its labels.
pub const NAME: &str = "hush/relay/v1";
/// The largest message, in bytes.
pub const MAX_MESSAGE_BYTES: usize = 65_536;
/// The longest that one request is valid, in milliseconds.
pub const MAX_LIFETIME_MS: i64 = 600_000;
/// How far a request's `created` may lie ahead of the approver's clock, in milliseconds.
pub const MAX_AHEAD_MS: i64 = 300_000;
/// The longest timed grant that a request can offer, in seconds.
pub const MAX_TTL_SECS: u32 = 86_400;

/// The time as the protocol writes it: Unix milliseconds.
pub fn now() -> i64 {
    let elapsed = std::time::SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    i64::try_from(elapsed.as_millis()).unwrap_or(i64::MAX)
}
