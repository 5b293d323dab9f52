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

#[test]
fn every_tool_of_a_session_is_played_and_each_permission_shows_what_it_saves() {
    let user = TestHome::new();
    let claude = |tool: &str, input: Value| {
        let call = json!({"type": "tool_use", "name": tool, "input": input});
        json!({"cwd": user.project, "message": {"content": [call]}})
    };
    let fetch = || claude("WebFetch", json!({"url": "https://example.com/a"}));
    let edit = claude("Write", json!({"file_path": user.project.join("a"), "content": "a"}));
    user.write(
        "claude.jsonl",
        lines(&[fetch(), fetch(), edit, claude("mcp__docs__find", json!({}))]),
    );
    let script = r#"await tools.exec_command({cmd: "rm -rf sub"});
        await tools.exec_command({cmd: `echo a > a.txt`});
        for (const dir of dirs) await tools.exec_command({cmd: `ls ${dir}`});"#;
    let exec = json!({"type": "custom_tool_call", "name": "exec", "call_id": "1", "input": script});
    user.write("codex.jsonl", lines(&[json!({"payload": exec})]));

    let mut replay = user.ctl(["replay", "claude.jsonl", "codex.jsonl"]);
    replay.run().ok().says("2 shell commands and 4 other calls, in 2 sessions").says("computed");
    let tally = replay.arg("--json").run().ok().json();
    let counts = ["asked", "asked_with_session_grants", "unreadable_calls"].map(|key| &tally[key]);
    assert_eq!(counts, [5, 3, 1]);
    assert_eq!(
        tally["permissions"],
        json!([
            {"name": "host:example.com", "cards": 2},
            {"name": "undoable", "cards": 2},
            {"name": "mcp:docs", "cards": 1},
        ])
    );
}
