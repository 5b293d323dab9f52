//! The hooks, on payloads captured from the real agents.
#![cfg(test)]

mod budgets;
mod calls;
mod failures;
mod places;
mod prompts;

use std::{fs, process::Command};

use approvald_harness::{Running, Runs, TestHome};
use serde_json::{Value, json};

/// Each host, the name of its payload before a shell command, and where that holds the command.
const HOSTS: [(&str, &str, &str); 6] = [
    ("claude", "PreToolUse-Bash", "/tool_input/command"),
    ("codex", "PreToolUse-Bash", "/tool_input/command"),
    ("gemini", "BeforeTool-run_shell_command", "/tool_input/command"),
    ("copilot", "preToolUse-bash", "/toolArgs/command"),
    ("opencode", "tool.execute.before-bash", "/args/command"),
    ("pi", "tool_call-bash", "/args/command"),
];

/// The events that decide a call, as the names of payloads have them.
const DECIDING: [&str; 5] =
    ["PreToolUse", "preToolUse", "BeforeTool", "execute.before", "tool_call"];

/// A host's captured payloads by name, moved into the test home.
fn captured(user: &TestHome, host: &str) -> Vec<(String, Value)> {
    let file = format!("{}/tests/payloads/{host}.jsonl", env!("CARGO_MANIFEST_DIR"));
    let text =
        fs::read_to_string(file).unwrap().replace("/home/user", user.user_home.to_str().unwrap());
    let records = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    records.map(|it| (it["name"].as_str().unwrap().into(), it["payload"].clone())).collect()
}

fn payload(user: &TestHome, host: &str, name: &str) -> Value {
    captured(user, host).into_iter().find(|found| found.0 == name).unwrap().1
}

fn shell(user: &TestHome, host: &str, command: &str) -> Value {
    let (_, name, pointer) = HOSTS.iter().find(|known| known.0 == host).unwrap();
    let mut payload = payload(user, host, name);
    *payload.pointer_mut(pointer).unwrap() = command.into();
    payload
}

fn hook(user: &TestHome, host: &str) -> Command {
    let mut hook = user.hook(host);
    hook.args(["--host-timeout", "600"]);
    hook
}

/// The hook's answer, or null if it printed none.
#[track_caller]
fn answer(hook: Running) -> Value {
    let mut lines = hook.finish().ok().lines();
    lines.retain(|line| line.get("waiting").is_none());
    assert!(lines.len() <= 1, "a second line makes hosts ignore the first: {lines:?}");
    lines.pop().unwrap_or_default()
}

#[track_caller]
fn send(user: &TestHome, host: &str, payload: &Value) -> Value {
    answer(hook(user, host).start_with(payload.to_string()))
}

/// The reason, if `host` would take `answer` for a refusal.
fn refusal<'a>(host: &str, answer: &'a Value) -> Option<&'a str> {
    let (fields, decision, refuses, why) = match host {
        "gemini" => (answer, "decision", json!("deny"), "reason"),
        "opencode" | "pi" => (answer, "go", json!(false), "why"),
        "copilot" => (answer, "permissionDecision", json!("deny"), "permissionDecisionReason"),
        _ => (
            &answer["hookSpecificOutput"],
            "permissionDecision",
            json!("deny"),
            "permissionDecisionReason",
        ),
    };
    fields[why].as_str().filter(|_| fields[decision] == refuses)
}
