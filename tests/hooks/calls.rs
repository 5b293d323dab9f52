//! Each host's calls are understood, judged and answered in its own terms.

use approvald_harness::{Runs, TestHome};
use serde_json::{Value, json};

use super::{DECIDING, HOSTS, answer, captured, hook, payload, refusal, send, shell};

/// What the journal should show for a call of this tool, and whether it needs the person.
fn expected(tool: &str) -> (&'static str, bool) {
    match tool.to_lowercase().as_str() {
        "bash" | "monitor" | "run_shell_command" => ("", false),
        "read" | "read_file" | "view" | "view_image" => ("read ", false),
        "write" | "write_file" | "create" | "apply_patch" => ("write ", false),
        "edit" | "replace" | "notebookedit" => ("edit ", false),
        "glob" | "list_directory" | "ls" => ("list ", false),
        "grep" | "grep_search" => ("search ", false),
        "webfetch" | "web_fetch" => ("http://127.0.0.1", true),
        name if name.contains("demo") && name != "codemode" => ("demo", true),
        _ => ("", false),
    }
}

#[test]
fn every_captured_payload_is_understood() {
    for (host, ..) in HOSTS {
        let user = TestHome::new();
        user.config(
            "[shell]\nworkspace_redirects = true\n[run_budget]\nescalation = \"disabled\"\n",
        );
        user.write(".gitignore", ".env\n");
        user.write(".env", "TOKEN=1\n");
        for (name, payload) in captured(&user, host) {
            let answer = send(&user, host, &payload);
            if !DECIDING.iter().any(|event| name.contains(event)) {
                assert_eq!(refusal(host, &answer), None, "{host} {name}");
                continue;
            }
            let entry = user.log().pop().unwrap();
            let tool =
                ["tool_name", "toolName", "tool"].iter().find_map(|key| payload[key].as_str());
            assert_eq!(entry["tool"].as_str(), tool, "{host} {name}: {answer}");
            let (input, asks) = expected(tool.unwrap());
            assert!(entry["input"].as_str().unwrap().starts_with(input), "{host} {name}: {entry}");
            assert_eq!(refusal(host, &answer).is_some(), asks, "{host} {name}: {answer}");
        }
    }
}

#[test]
fn in_the_sandbox_of_gemini_unknown_code_asks_since_ours_cannot_start_there() {
    let user = TestHome::new();
    let payload = shell(&user, "gemini", "python3 -c 1").to_string();
    let in_seatbelt =
        answer(hook(&user, "gemini").env("SANDBOX", "sandbox-exec").start_with(payload.clone()));
    user.write("../.gemini/settings.json", r#"{"security": {"toolSandboxing": true}}"#);
    for answer in [in_seatbelt, answer(hook(&user, "gemini").start_with(payload))] {
        assert!(refusal("gemini", &answer).unwrap().contains("nobody could answer"), "{answer}");
    }
}

#[test]
fn a_risky_command_waits_and_the_agent_hears_the_answer() {
    let user = TestHome::with_passphrase();
    for (host, ..) in HOSTS {
        let risky = shell(&user, host, "rm -rf sub").to_string();
        let waiting = hook(&user, host).start_with(risky.clone());
        let card = user.cards(1).remove(0);
        assert_eq!(card["agent"], host);
        let code = card["code"].as_str().unwrap();
        user.as_person(["deny", code, "--note", "not \"now\""]).ok();
        let denied = answer(waiting);
        let why = refusal(host, &denied).unwrap();
        assert!(why.contains(code) && why.contains("not \"now\""), "{why}");

        let waiting = hook(&user, host).start_with(risky);
        user.as_person(["approve", user.cards(1)[0]["code"].as_str().unwrap()]).ok();
        assert_eq!(refusal(host, &answer(waiting)), None);
    }
}

#[test]
fn leaving_the_hosts_sandbox_needs_the_person_even_for_a_read() {
    let user = TestHome::new();
    let mut claude = shell(&user, "claude", "ls");
    claude["tool_input"]["dangerouslyDisableSandbox"] = true.into();
    assert!(refusal("claude", &send(&user, "claude", &claude)).is_some());

    let codex = shell(&user, "codex", "ls");
    let arguments = json!({"cmd": "ls", "sandbox_permissions": "require_escalated"}).to_string();
    let call = format!(
        r#"{{"payload":{{"type":"function_call","name":"exec_command","arguments":{}}}}}"#,
        json!(arguments)
    );
    user.write(codex["transcript_path"].as_str().unwrap(), format!("{{}}\n{call}\n"));
    assert!(refusal("codex", &send(&user, "codex", &codex)).is_some());
}

#[test]
fn copilot_gets_no_allow_that_would_override_its_deny_rules() {
    let user = TestHome::new();
    let read = shell(&user, "copilot", "ls");
    assert_eq!(send(&user, "copilot", &read)["permissionDecision"], "allow");
    user.write("../.copilot/settings.json", r#"{"deniedUrls": ["example.com"]}"#);
    assert_eq!(send(&user, "copilot", &read), Value::Null);
}

#[test]
fn the_journal_gets_the_exit_status_of_a_call() {
    let user = TestHome::new();
    let failure = payload(&user, "claude", "PostToolUseFailure-Bash");
    let mut before = failure.clone();
    before["hook_event_name"] = "PreToolUse".into();
    send(&user, "claude", &before);
    send(&user, "claude", &failure);
    assert_eq!(user.log()[0]["exit_status"], 1);
}

#[test]
fn half_an_emoji_in_a_payload_is_judged_like_any_other_text() {
    let user = TestHome::new();
    for (host, ..) in HOSTS {
        let payload = shell(&user, host, "echo HALF").to_string();
        let (before, after) = payload.split_once("HALF").unwrap();
        for half in [&br"\ud83d"[..], br"\uDE00", b"\xf0\x9f\x98"] {
            let payload = [before.as_bytes(), half, after.as_bytes()].concat();
            let answer = answer(hook(&user, host).start_with(payload));
            assert_eq!(refusal(host, &answer), None, "{host}: {answer}");
            assert_eq!(user.log().pop().unwrap()["input"], "echo \u{fffd}");
        }
    }
}
