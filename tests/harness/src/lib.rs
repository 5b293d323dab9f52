//! Runs the real programs in a private home, for tests and benchmarks.
//!
//! A [`TestHome`] is a throw-away user home with one git project. Its commands get an environment of
//! their own, with no desktop and no service manager. Dropping it ends its daemon.
#![expect(clippy::unwrap_used, clippy::panic, reason = "here a panic is how a test fails")]

mod browser;
mod load;
#[cfg(target_os = "linux")]
mod memory;
mod pairing;
mod person;
mod phone;
mod process;
mod terminal;
mod test_home;

use std::{
    thread,
    time::{Duration, Instant},
};

pub use browser::Browser;
pub use load::{Load, rounds, seeded};
#[cfg(target_os = "linux")]
pub use memory::{LARGE_REQUESTS, LargeRequest, MAX_MEMORY_FACTOR, MemoryUse, memory_use};
pub use pairing::Relay;
pub use person::Person;
pub use phone::Phone;
pub use process::{Output, Running, Runs};
pub use terminal::Terminal;
pub use test_home::{PASSPHRASE, TestHome, program};

/// How long anything may take on a slow, busy machine before a test fails.
pub const TIMEOUT: Duration = Duration::from_secs(60);

/// Polls until `poll` gives a value. `what` names it in the failure.
#[track_caller]
pub fn eventually<T>(what: &str, mut poll: impl FnMut() -> Option<T>) -> T {
    let (deadline, mut pause) = (Instant::now() + TIMEOUT, Duration::from_millis(2));
    loop {
        if let Some(value) = poll() {
            return value;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(100));
    }
}
