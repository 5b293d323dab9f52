//! The memory that a request at the size limit takes, in the hook and in the daemon, under a cap.

use approvald_harness::{LARGE_REQUESTS, MAX_MEMORY_FACTOR, memory_use};

use crate::measure::figure;

/// Leaves room below 8 MiB for the rest of the request.
const SIZE: usize = (8 << 20) - (64 << 10);

pub fn run() {
    let mut worst = 0;
    for (name, make) in LARGE_REQUESTS {
        let used = memory_use(make(SIZE), SIZE);
        let [hook, daemon] = [used.hook, used.daemon].map(|bytes| bytes as f64 / SIZE as f64);
        figure(name, format_args!("hook {hook:4.1} times its size   daemon {daemon:4.1} times"));
        worst = worst.max(used.hook).max(used.daemon);
    }
    assert!(worst <= MAX_MEMORY_FACTOR * SIZE as u64, "a request took too much memory");
}
