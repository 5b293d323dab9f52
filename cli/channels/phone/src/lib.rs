//! What a phone needs to answer cards. Nothing here does I/O: the relay link carries it all.
//!
//! The phone runs the [`page`], which is an approver of the relay protocol. It is sent each card as
//! a [`Screen`], signs an allow with a [`passkey`], and is woken by a [`push`].

pub mod page;
pub mod passkey;
pub mod push;
mod screen;

pub use screen::Screen;
