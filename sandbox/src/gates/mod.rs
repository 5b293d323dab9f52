//! The gates of one running command: where confined code asks for what lies beyond the sandbox.
//!
//! Each gate is a request like any other, so rules, modes, grants and the journal apply to it.

mod keeper;
pub(crate) mod network;
pub(crate) mod ports;

pub(crate) use self::keeper::Gates;
pub use self::keeper::Refusal;
