//! Answering cards from another machine, over the `hush/relay/v1` protocol.
//!
//! The *requester* is the machine whose cards wait, and the *approver* the one with a person at it.
//! After [`pairing`], the requester's daemon runs the [`link`] and the approver runs [`listen`].
//! They talk through a [`mailbox`], which sees only what [`protocol`] has signed and sealed.
//! A phone is an approver whose page, and by default whose mailbox, is the requester's own [`site`].

mod card;
mod cut;
mod error;
mod keyring;
pub mod link;
pub mod listen;
pub mod mailbox;
pub mod pairing;
mod peer;
pub mod protocol;
#[cfg(test)]
mod simulation;
pub mod site;
mod web;

pub use error::Error;
