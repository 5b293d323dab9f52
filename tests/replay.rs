//! `approvalctl replay`.
#![cfg(test)]

use approvald_harness::{Runs, TestHome};
use serde_json::{Value, json};

fn lines(records: &[Value]) -> String {
    records.iter().map(|record| format!("{record}\n")).collect()
}

#[test]
fn both_agents_transcripts_are_judged_once_each_and_nothing_runs() {
    let user = TestHome::new();
    let claude = |id: &str, command: &str| {
        let call =
            json!({"type": "tool_use", "id": id, "name": "Bash", "input": {"command": command}});
        json!({"type": "assistant", "cwd": user.project, "message": {"content": [call]}})
    };
    let codex = |id: &str, name: &str, input: Value| json!({"payload": {"type": "function_call", "call_id": id, "name": name, "arguments": input.to_string()}});
    let first = lines(&[claude("1", "touch marker"), claude("2", "git push")]);
    user.write(user.user_home.join(".claude/projects/a/first.jsonl"), &first);
    user.write(user.user_home.join(".claude/projects/a/resumed.jsonl"), first + "{\"cut");
    let rollout = lines(&[
        json!({"type": "session_meta", "payload": {"cwd": user.project}}),
        codex("3", "exec_command", json!({"cmd": "git push origin main"})),
        codex("4", "shell", json!({"command": ["bash", "-lc", "ls | wc -l"]})),
    ]);
    user.write(user.user_home.join(".codex/sessions/2026/rollout.jsonl"), rollout);

    let tally = user.ctl(["replay", "--json"]).run().ok().json();
    assert_eq!(
        [&tally["commands"], &tally["proved"], &tally["asked"], &tally["unreadable_lines"]],
        [4, 2, 2, 1]
    );
    assert_eq!(tally["reasons"], json!([{"cause": "network", "cards": 2, "example": "git push"}]));
    assert_eq!(tally["rules"][0], json!({"covers": ["git push"], "cards": 1}));
    assert!(!user.project.join("marker").exists() && user.log().is_empty());
}

#[test]
fn a_file_with_a_bom_and_crlf_reads_like_a_clean_one() {
    let user = TestHome::new();
    user.write(
        "past.txt",
        "\u{feff}{\"command\": \"ls\"}\r\n\r\n{\"command\": \"pwd\", \"cwd\": \"/gone\"}\r\n",
    );
    user.ctl(["replay", "past.txt"])
        .run()
        .ok()
        .says("Judged 2 shell commands")
        .says("1 ran in a directory that is gone");
}

#[test]
fn having_nothing_to_judge_is_an_error_that_says_what_to_name() {
    let user = TestHome::new();
    user.ctl(["replay"]).run().says("found no shell commands");
    user.ctl(["replay", "missing.jsonl"]).run().says("missing.jsonl");
}
