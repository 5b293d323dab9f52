//! The two clocks that approvald reads.

use std::time::SystemTime;

use rustix::time::{ClockId, clock_gettime};

#[cfg(target_os = "macos")]
const UPTIME: ClockId = ClockId::Monotonic;
#[cfg(not(target_os = "macos"))]
const UPTIME: ClockId = ClockId::Boottime;

/// Unix time in milliseconds. Use it for what people read, and [`uptime_millis`] for deadlines.
pub fn now_millis() -> i64 {
    let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    i64::try_from(since_epoch.as_millis()).unwrap_or(i64::MAX)
}

/// Milliseconds on a clock that nobody can set, and that runs on while the machine sleeps.
pub fn uptime_millis() -> u64 {
    let time = clock_gettime(UPTIME);
    time.tv_sec.unsigned_abs() * 1000 + time.tv_nsec.unsigned_abs() / 1_000_000
}
