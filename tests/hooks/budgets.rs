//! Paused runs and stalls, as each host reports its calls.

use approvald_harness::{Runs, TestHome};
use serde_json::Value;

use super::{HOSTS, payload, refusal, send, shell};

#[test]
fn a_paused_run_is_refused_and_stopped_where_the_host_allows() {
    let user = TestHome::new();
    user.config("[run_budget]\nturn_backstop = 1\nescalation = \"contain\"\n");
    for (host, ..) in HOSTS {
        let read = shell(&user, host, "ls");
        let session =
            ["session_id", "sessionId", "session"].iter().find_map(|key| read[key].as_str());
        user.ctl(["budget", "report", "--turns", "2", "--session", session.unwrap()]).run();
        let answer = send(&user, host, &read);
        assert!(refusal(host, &answer).unwrap().contains("paused"), "{answer}");
        // Codex would take `continue` for a failed hook, and run the command.
        let stops = answer["continue"] == false || answer["stop"] == true;
        assert_eq!(stops, !matches!(host, "codex" | "copilot"), "{answer}");
    }
}

/// Whether the last of these payloads, sent to a new session, is refused as a stall.
fn stalls(user: &TestHome, host: &str, payloads: &[Value]) -> bool {
    let session = approvald_sdk::new_id();
    let mut last = Value::Null;
    for mut payload in payloads.iter().cloned() {
        for key in ["session_id", "sessionId", "session"] {
            if let Some(id) = payload.get_mut(key) {
                *id = session.as_str().into();
            }
        }
        last = send(user, host, &payload);
    }
    refusal(host, &last).is_some_and(|why| why.contains("stalled"))
}

#[test]
fn searches_and_reads_that_differ_are_no_stall_and_identical_ones_are() {
    let user = TestHome::new();
    user.config("run_budget.escalation = \"pause\"");
    for (host, name, input, field) in [
        ("claude", "PreToolUse-Grep", "tool_input", "pattern"),
        ("claude", "PreToolUse-Glob", "tool_input", "pattern"),
        ("claude", "PreToolUse-Read", "tool_input", "offset"),
        ("gemini", "BeforeTool-grep_search", "tool_input", "pattern"),
        ("gemini", "BeforeTool-read_file", "tool_input", "start_line"),
        ("copilot", "preToolUse-grep", "toolArgs", "pattern"),
        ("copilot", "preToolUse-view", "toolArgs", "view_range"),
        ("opencode", "tool.execute.before-read", "args", "offset"),
    ] {
        let with = |field: &str, value: &str| {
            let mut payload = payload(&user, host, name);
            payload[input][field] = value.into();
            payload
        };
        let values = ["*1", "*2", "*3"];
        assert!(!stalls(&user, host, &values.map(|it| with(field, it))), "{host} {name}");
        assert!(stalls(&user, host, &values.map(|it| with("description", it))), "{host} {name}");
    }
}

#[test]
fn sub_agents_that_each_make_the_same_call_are_no_stall() {
    let user = TestHome::new();
    user.config("run_budget.escalation = \"pause\"");
    for (host, key) in [("claude", "agent_id"), ("codex", "agent_id"), ("copilot", "agentId")] {
        let by = |agent: &str| {
            let mut payload = shell(&user, host, "cat README.md");
            payload[key] = agent.into();
            payload
        };
        assert!(!stalls(&user, host, &["a", "b", "c"].map(by)), "{host}");
        assert!(stalls(&user, host, &["a", "a", "a"].map(by)), "{host}");
    }
}
