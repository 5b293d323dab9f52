//! Each host's hook from spawn to exit, on that host's own payload for a shell command.

use approvald_harness::TestHome;
use serde_json::Value;

use crate::measure::{output, spread, timed};

const PAYLOADS: [(&str, &str, &str); 6] = [
    ("claude", "PreToolUse-Bash", include_str!("../../tests/payloads/claude.jsonl")),
    ("codex", "PreToolUse-Bash", include_str!("../../tests/payloads/codex.jsonl")),
    ("gemini", "BeforeTool-run_shell_command", include_str!("../../tests/payloads/gemini.jsonl")),
    ("copilot", "preToolUse-bash", include_str!("../../tests/payloads/copilot.jsonl")),
    ("opencode", "tool.execute.before-bash", include_str!("../../tests/payloads/opencode.jsonl")),
    ("pi", "tool_call-bash", include_str!("../../tests/payloads/pi.jsonl")),
];
const ROUNDS: usize = 300;

pub fn run() {
    let user = TestHome::new();
    let _daemon = user.daemon([]);
    let mut hooks = PAYLOADS.map(|(host, name, captured)| {
        let captured = captured.replace("/home/user", user.user_home.to_str().unwrap());
        let mut records = captured.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let payload = records.find(|record| record["name"] == name).unwrap()["payload"].take();
        if let Some(transcript) = payload["transcript_path"].as_str() {
            user.write(transcript, "{\"type\":\"other\"}\n".repeat(10_000));
        }
        (user.hook(host), payload, Vec::new())
    });
    // The hooks take turns, so that all meet the same machine.
    for round in 0..ROUNDS {
        for (hook, payload, samples) in &mut hooks {
            let input =
                ["tool_input", "toolArgs", "args"].into_iter().find(|key| payload[key].is_object());
            payload[input.unwrap()]["command"] =
                format!("git status --short && git log -{round}").into();
            let payload = payload.to_string();
            samples.push(timed(|| drop(output(hook, payload.as_bytes()))));
        }
    }
    let allowed = user.log().iter().filter(|entry| entry["outcome"] == "allowed").count();
    assert_eq!(allowed, ROUNDS * hooks.len(), "every call was proved and recorded");
    for ((host, ..), (.., samples)) in PAYLOADS.iter().zip(hooks) {
        spread(host, samples);
    }
}
