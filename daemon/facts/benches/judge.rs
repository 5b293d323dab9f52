//! Judges a JSON-lines file of commands in a sample project, and times each verdict with its file
//! look-ups. No command runs.
//!
//!     cargo bench -p approvald-facts -- [FILE.jsonl] [--remote-reads] [--remote=URL]... [--list]
#![expect(clippy::unwrap_used, reason = "a benchmark may stop at its first fault")]

#[path = "../tests/disk/sample.rs"]
mod sample;
#[path = "../../policy/tests/judging/shape.rs"]
mod shape;

use std::time::Instant;
use std::{env, fs};

use approvald_policy::Verdict;
use serde_json::Value;

fn main() {
    let thread = std::thread::Builder::new().stack_size(approvald_policy::STACK_BYTES);
    thread.spawn(measure).unwrap().join().unwrap();
}

fn measure() {
    let args: Vec<String> = env::args().skip(1).collect();
    let file = args.iter().find(|arg| !arg.starts_with("--"));
    let text =
        fs::read_to_string(file.map_or("../policy/tests/judging/cases.jsonl", String::as_str))
            .unwrap();
    let mut sample = sample::Sample::new();
    sample.settings.remote_reads = args.iter().any(|arg| arg == "--remote-reads");

    for (number, url) in args.iter().filter_map(|arg| arg.strip_prefix("--remote=")).enumerate() {
        sample.git(&format!("remote add remote{number} {url}"));
    }

    let mut times = Vec::new();
    let mut verdicts = Vec::new();
    for line in text.lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        let command = &shape::command_of(&case);
        let mut request = sample.request(command);
        let cwd = sample.localise(case["cwd"].as_str().unwrap_or_default());
        if std::path::Path::new(&cwd).starts_with(&sample.root) {
            fs::create_dir_all(&cwd).unwrap();
            request.cwd = cwd.into();
        }
        let start = Instant::now();
        let judgement = sample.judge(&request);
        times.push(start.elapsed());
        verdicts.push(judgement.verdict);
        if args.iter().any(|arg| arg == "--list") {
            let reason = &judgement.reasons[0];
            println!(
                "{:?}\t{}\t{:?}\t{command:?}\t{}",
                judgement.verdict,
                reason.cause.name(),
                reason.text,
                times[times.len() - 1].as_micros()
            );
        }
    }
    times.sort();
    for verdict in [Verdict::Allow, Verdict::Confine, Verdict::Ask, Verdict::Deny] {
        let count = verdicts.iter().filter(|it| **it == verdict).count();
        print!("{verdict:?} {:.1}%  ", 100.0 * count as f64 / verdicts.len() as f64);
    }
    let at = |percent: usize| times[(times.len() - 1) * percent / 100];
    println!("median {:?}  p99 {:?}  max {:?}", at(50), at(99), at(100));
}
