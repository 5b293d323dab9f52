//! The judge against a real file system. No judged command runs.
#![expect(clippy::unwrap_used, reason = "a test may stop at its first fault")]

mod checks;
mod corpus;
mod grants;
mod modes;
mod proofs;
mod properties;
mod rules;
mod sample;
