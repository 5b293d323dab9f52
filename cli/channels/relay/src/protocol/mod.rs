//! The wire formats of `hush/relay/v1`, and approvald's additions to them. Nothing here does I/O.

mod code;
pub(crate) mod encoding;
mod envelope;
mod hello;
mod keys;
mod message;
mod url;
#[cfg(test)]
mod vectors;

/// The time as the protocol writes it: Unix milliseconds.
pub use approvald_base::clock::now_millis as now;
pub use code::{Code, Rendezvous, qr};
pub use envelope::{Opened, open, seal};
pub use hello::{Greeting, Hello, HelloExtra, Role};
pub use keys::{Keys, PublicKeys};
pub use message::{
    Answer, AnswerExtra, Choice, Held, Holding, Message, PhoneReport, PhoneStatus, Rejected,
    Request, RequestExtra, Waiting,
};
pub use url::Url;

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
