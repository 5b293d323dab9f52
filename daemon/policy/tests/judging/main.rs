//! The judge against a file system in memory. No judged command runs.
#![expect(clippy::unwrap_used, reason = "a test may stop at its first fault")]

mod corpus;
mod failures;
mod fake;
mod files;
mod gates;
mod grants;
mod modes;
mod packages;
mod permissions;
mod private;
mod proofs;
mod properties;
mod rules;
mod sample;
mod secrets;
mod shape;
mod wording;
