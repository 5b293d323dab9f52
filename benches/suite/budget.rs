//! What a session's transcript adds to a hook call.

use std::{
    fs::File,
    io::{BufWriter, Write},
};

use approvald_harness::TestHome;
use serde_json::json;

use crate::measure::{figure, output, resident_mb, spread, timed};

fn turn(n: usize) -> String {
    let usage = json!({"input_tokens": 10, "output_tokens": 5});
    let answer = json!({"type": "assistant", "message": {"id": format!("msg_{n}"), "model": "claude-sonnet-4-5", "usage": usage}});
    let result =
        json!({"type": "user", "message": {"content": "a line of a tool's output ".repeat(150)}});
    format!("{answer}\n{result}\n")
}

pub fn run() {
    let user = TestHome::new();
    let daemon = user.daemon([]);
    let call = |session: &str, n: usize| {
        let payload = user.claude_payload(session, &format!("head -n {n} README.md")).to_string();
        timed(|| {
            assert!(output(&mut user.hook("claude"), payload.as_bytes()).contains("\"allow\""))
        })
    };
    let mut files = ["empty", "large"].map(|session| {
        (
            session,
            BufWriter::new(File::create(user.user_home.join(format!("{session}.jsonl"))).unwrap()),
        )
    });
    let turns = 200_000_000 / turn(0).len();
    (0..turns).for_each(|n| files[1].1.write_all(turn(n).as_bytes()).unwrap());
    files[1].1.flush().unwrap();
    files[1].1.get_ref().sync_all().unwrap();

    call("empty", 0);
    let before = resident_mb(daemon.child.id());
    figure("the first call, reading 200 MB", format_args!("{:.0?}", call("large", 0)));
    figure(
        "the daemon's memory, before and after",
        format_args!("{before:.1} MB, {:.1} MB", resident_mb(daemon.child.id())),
    );
    let mut samples = [Vec::new(), Vec::new()];
    for n in 1..=300 {
        for ((session, file), samples) in files.iter_mut().zip(&mut samples) {
            file.write_all(turn(turns + n).as_bytes()).and_then(|()| file.flush()).unwrap();
            samples.push(call(session, n));
        }
    }
    for (start, samples) in ["empty", "200 MB"].into_iter().zip(samples) {
        spread(&format!("a call after each new turn, from a transcript of {start}"), samples);
    }
}
