//! Taking and printing measurements.

use std::{
    fmt::Display,
    fs,
    io::Write,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

/// Prints one figure.
pub fn figure(what: &str, value: impl Display) {
    println!("  {what:<58} {value}");
}

/// Prints the median and the 99th percentile of `samples`.
pub fn spread(what: &str, mut samples: Vec<Duration>) {
    samples.sort();
    let at = |percent: usize| samples[(samples.len() - 1) * percent / 100].as_secs_f64() * 1000.0;
    figure(
        what,
        format_args!("median {:8.3} ms   p99 {:8.3} ms   n={}", at(50), at(99), samples.len()),
    );
}

/// Times `count` rounds of `work`, after one to warm up, and prints their spread.
pub fn time(what: &str, count: usize, mut work: impl FnMut(usize)) {
    spread(what, (0..=count).map(|round| timed(|| work(round))).skip(1).collect());
}

/// How long `work` takes.
pub fn timed(work: impl FnOnce()) -> Duration {
    let start = Instant::now();
    work();
    start.elapsed()
}

/// Runs `command` with `input`, with nothing in between that would add to its time.
pub fn output(command: &mut Command, input: &[u8]) -> String {
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let _ = child.stdin.take().unwrap().write_all(input);
    String::from_utf8_lossy(&child.wait_with_output().unwrap().stdout).into()
}

/// The resident memory of a process, in MB.
pub fn resident_mb(pid: u32) -> f64 {
    let kib = output(Command::new("ps").args(["-o", "rss=", "-p", &pid.to_string()]), b"");
    kib.trim().parse::<f64>().unwrap() * 1024.0 / 1e6
}

/// Runs async work on a runtime like a client's.
pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work)
}

/// The program of this name on `PATH`.
pub fn installed(name: &str) -> Option<std::path::PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH")?)
        .map(|dir| dir.join(name))
        .find(|path| fs::metadata(path).is_ok())
}
