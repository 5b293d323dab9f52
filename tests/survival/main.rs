//! The daemon under kills, races and abuse, and what it leaves on disk.
//!
//! `APPROVALD_ROUNDS=1000 cargo test --test survival kills -- --nocapture` is the long run, and
//! `APPROVALD_SEED` varies it.
#![cfg(test)]

mod crowds;
mod kills;
mod secrets;
mod store;
