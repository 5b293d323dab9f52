//! The approvald daemon.
//!
//! A request flows one way: `rpc` → `pipeline` → reply. `pipeline/mod.rs` shows its stages on one
//! page. Each part of the daemon holds only the other parts that it uses, and `services` puts them
//! together.
//!
//! One thread serves. It never touches a file in an agent's directory, because such a call can
//! block for ever: that is what `workers` is for. A `parking_lot` lock is never held across an
//! `await`.

mod budgets;
mod call;
mod cards;
mod changes;
mod channels;
mod config;
mod confinement;
mod error;
mod feed;
mod grants;
mod helpers;
mod installation;
mod journal;
mod judge;
mod lifecycle;
mod logging;
mod memory;
mod peer;
mod pipeline;
mod queue;
mod reply;
mod resolution;
mod rpc;
mod services;
mod sessions;
mod snapshots;
mod start;
mod status;
mod supervision;
mod text;
mod user_hooks;
mod wire;
mod workers;

pub use crate::start::{main, run};
