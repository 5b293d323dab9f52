//! Times the real programs through each interface.
//!
//! `cargo bench` runs every topic, and `cargo bench -- hook sdk` only those named. Topics that take
//! minutes run only when named.
#![expect(clippy::unwrap_used, reason = "a benchmark that cannot run should stop")]

mod budget;
mod hook;
mod hosts;
mod inbox;
mod installs;
mod measure;
#[cfg(target_os = "linux")]
mod memory;
mod phone;
mod records;
mod relay;
mod sandbox;
mod sdk;
mod undo;
mod work;

struct Topic {
    name: &'static str,
    run: fn(),
    is_long: bool,
}

const TOPICS: &[Topic] = &[
    Topic { name: "hook", run: hook::run, is_long: false },
    Topic { name: "hosts", run: hosts::run, is_long: false },
    Topic { name: "sdk", run: sdk::run, is_long: false },
    Topic { name: "budget", run: budget::run, is_long: false },
    #[cfg(target_os = "linux")]
    Topic { name: "memory", run: memory::run, is_long: false },
    Topic { name: "sandbox", run: sandbox::run, is_long: false },
    Topic { name: "installs", run: installs::run, is_long: true },
    Topic { name: "work", run: work::run, is_long: true },
    Topic { name: "cold", run: records::run_cold, is_long: false },
    Topic { name: "undo", run: undo::run, is_long: true },
    Topic { name: "records", run: records::run, is_long: false },
    Topic { name: "million", run: records::run_million, is_long: true },
    Topic { name: "crowded", run: records::run_crowded, is_long: false },
    Topic { name: "inbox", run: inbox::run, is_long: false },
    Topic { name: "relay", run: relay::run, is_long: false },
    Topic { name: "phone", run: phone::run, is_long: false },
];

fn main() {
    let named: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let known: Vec<_> = TOPICS.iter().map(|topic| topic.name).collect();
    assert!(
        named.iter().all(|name| known.contains(&name.as_str())),
        "the topics are {}",
        known.join(", ")
    );
    for topic in TOPICS.iter().filter(|topic| {
        if named.is_empty() { !topic.is_long } else { named.iter().any(|name| name == topic.name) }
    }) {
        println!("\n{}", topic.name);
        (topic.run)();
    }
}
