//! The judge against a real file system. No judged command runs.
#![expect(clippy::unwrap_used, reason = "a test may stop at its first fault")]

mod corpus;
mod sample;
