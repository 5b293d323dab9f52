//! The five hooks, on payloads captured from the real agents.
#![cfg(test)]

use std::{fs, process::Command};

use approvald_harness::{Running, Runs, TestHome, eventually};
use serde_json::{Value, json};

/// Each host, the name of its payload before a shell command, and where that holds the command.
const HOSTS: [(&str, &str, &str); 5] = [
    ("claude", "PreToolUse-Bash", "/tool_input/command"),
    ("codex", "PreToolUse-Bash", "/tool_input/command"),
    ("gemini", "BeforeTool-run_shell_command", "/tool_input/command"),
    ("copilot", "preToolUse-bash", "/toolArgs/command"),
    ("opencode", "tool.execute.before-bash", "/args/command"),
];

/// A host's captured payloads by name, moved into the site.
fn captured(site: &TestHome, host: &str) -> Vec<(String, Value)> {
    let file = format!("{}/tests/payloads/{host}.jsonl", env!("CARGO_MANIFEST_DIR"));
    let text =
        fs::read_to_string(file).unwrap().replace("/home/user", site.user_home.to_str().unwrap());
    let records = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    records.map(|it| (it["name"].as_str().unwrap().into(), it["payload"].clone())).collect()
}

fn payload(site: &TestHome, host: &str, name: &str) -> Value {
    captured(site, host).into_iter().find(|found| found.0 == name).unwrap().1
}

fn shell(site: &TestHome, host: &str, command: &str) -> Value {
    let (_, name, pointer) = HOSTS.iter().find(|known| known.0 == host).unwrap();
    let mut payload = payload(site, host, name);
    *payload.pointer_mut(pointer).unwrap() = command.into();
    payload
}

fn hook(site: &TestHome, host: &str) -> Command {
    site.ctl(["hook", host, "--host-timeout", "600"])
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
fn send(site: &TestHome, host: &str, payload: &Value) -> Value {
    answer(hook(site, host).start_with(payload.to_string()))
}

/// The reason, if `host` would take `answer` for a refusal.
fn refusal<'a>(host: &str, answer: &'a Value) -> Option<&'a str> {
    let (fields, decision, refuses, why) = match host {
        "gemini" => (answer, "decision", json!("deny"), "reason"),
        "opencode" => (answer, "go", json!(false), "why"),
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

/// What the journal should show for a call of this tool, and whether it needs the person.
fn expected(tool: &str) -> (&'static str, bool) {
    match tool.to_lowercase().as_str() {
        "bash" | "monitor" | "run_shell_command" => ("", false),
        "read" | "read_file" | "view" | "view_image" => ("read ", false),
        "write" | "write_file" | "create" | "apply_patch" => ("write ", false),
        "edit" | "replace" | "notebookedit" => ("edit ", false),
        "glob" | "list_directory" => ("list ", false),
        "grep" | "grep_search" => ("search ", false),
        "webfetch" | "web_fetch" => ("http://127.0.0.1", true),
        name if name.contains("demo") => ("demo", true),
        _ => ("", false),
    }
}

#[test]
fn every_captured_payload_is_understood() {
    for (host, ..) in HOSTS {
        let site = TestHome::new();
        site.config(
            "[shell]\nworkspace_redirects = true\n[run_budget]\nescalation = \"disabled\"\n",
        );
        site.write(".gitignore", ".env\n");
        site.write(".env", "TOKEN=1\n");
        for (name, payload) in captured(&site, host) {
            let answer = send(&site, host, &payload);
            let gates = ["PreToolUse", "preToolUse", "BeforeTool", "execute.before"];
            if !gates.iter().any(|gate| name.contains(gate)) {
                assert_eq!(refusal(host, &answer), None, "{host} {name}");
                continue;
            }
            let entry = site.log().pop().unwrap();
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
fn a_risky_command_waits_and_the_agent_hears_the_answer() {
    let site = TestHome::with_passphrase();
    for (host, ..) in HOSTS {
        let risky = shell(&site, host, "rm -rf sub").to_string();
        let waiting = hook(&site, host).start_with(risky.clone());
        let card = site.cards(1).remove(0);
        assert_eq!(card["agent"], host);
        let code = card["code"].as_str().unwrap();
        site.as_person(["deny", code, "--note", "not \"now\""]).ok();
        let denied = answer(waiting);
        let why = refusal(host, &denied).unwrap();
        assert!(why.contains(code) && why.contains("not \"now\""), "{why}");

        let waiting = hook(&site, host).start_with(risky);
        site.as_person(["approve", site.cards(1)[0]["code"].as_str().unwrap()]).ok();
        assert_eq!(refusal(host, &answer(waiting)), None);
    }
}

#[test]
fn bad_input_is_refused_with_its_cause_and_the_daemon_lives_on() {
    let site = TestHome::new();
    let daemon = site.daemon_pid();
    for (host, _, pointer) in HOSTS {
        let text = |command: &str| shell(&site, host, command).to_string().into_bytes();
        let mut numeric = shell(&site, host, "");
        *numeric.pointer_mut(pointer).unwrap() = 7.into();
        for (input, cause) in [
            (b"".to_vec(), "not valid JSON"),
            (b"{\"tool_name\": \"Bash\"".to_vec(), "not valid JSON"),
            (b"[".repeat(100_000), "not valid JSON"),
            (b"{\"a\": \"\xff\"}".to_vec(), "not valid UTF-8"),
            (b"[]".to_vec(), "has no text in its field"),
            (numeric.to_string().into(), "field `command`"),
            (text(" "), "empty"),
            (text("ls\0"), "NUL"),
            (text(&"a".repeat(9 << 20)), "8 MiB"),
            (
                text(&format!("{}ls{}", "$(".repeat(10_000), ")".repeat(10_000))),
                "nobody could answer",
            ),
        ] {
            let answer = answer(hook(&site, host).start_with(input));
            assert!(
                refusal(host, &answer).is_some_and(|why| why.contains(cause)),
                "{host}, {cause}: {answer}"
            );
        }
    }
    assert_eq!(site.daemon_pid(), daemon);
}

#[test]
fn a_daemon_that_cannot_start_refuses_calls_but_not_prompts() {
    let site = TestHome::new();
    fs::create_dir_all(site.home.lock_file()).unwrap();
    for (host, ..) in HOSTS {
        let answer = send(&site, host, &shell(&site, host, "ls"));
        assert!(refusal(host, &answer).unwrap().contains("could not start"), "{answer}");
    }
    assert_eq!(send(&site, "claude", &payload(&site, "claude", "UserPromptSubmit")), Value::Null);
}

#[test]
fn the_hook_refuses_before_its_host_gives_up() {
    let site = TestHome::with_passphrase();
    let mut hook = site.ctl(["hook", "gemini", "--host-timeout", "8"]);
    let waiting = hook.start_with(shell(&site, "gemini", "rm -rf sub").to_string());
    let code = site.cards(1)[0]["code"].as_str().unwrap().to_owned();
    assert!(refusal("gemini", &answer(waiting)).unwrap().contains(&code));
    site.cards(0);
}

#[test]
fn the_hook_and_the_daemon_that_it_starts_ignore_the_environment() {
    let site = TestHome::new();
    let mut hook = hook(&site, "claude");
    hook.env("APPROVALD_APPROVAL_MODE", "always").env("APPROVALD_HOME", site.project.join("own"));
    let answer = answer(hook.start_with(shell(&site, "claude", "rm -rf sub").to_string()));
    assert!(refusal("claude", &answer).is_some());
    assert!(!site.project.join("own").exists());
}

#[test]
fn claude_prompts_beside_the_card_until_the_person_answers_there() {
    let site = TestHome::with_passphrase();
    let attended = |payload: &Value| {
        let variables = [("CLAUDE_CODE_SESSION_ATTENDED", "1"), ("CLAUDE_PID", "7")];
        hook(&site, "claude").envs(variables).start_with(payload.to_string())
    };
    let mut payload = shell(&site, "claude", "rm -rf sub");
    let prompt = answer(attended(&payload))["hookSpecificOutput"].take();
    assert_eq!(prompt["permissionDecision"], "ask");

    payload["hook_event_name"] = "PermissionRequest".into();
    let racing = attended(&payload);
    let (card, why) =
        (site.cards(1).remove(0), prompt["permissionDecisionReason"].as_str().unwrap());
    for shown in [&card["code"], &card["reasons"][0], &card["consequences"][0]] {
        assert!(why.contains(shown.as_str().unwrap()), "no {shown} in {why}");
    }
    site.write(
        "../.claude/sessions/7.json",
        json!({"status": "busy", "statusUpdatedAt": i64::MAX}).to_string(),
    );
    assert_eq!(answer(racing), Value::Null);
    site.cards(0);
    eventually("the journal", || {
        site.log().pop().filter(|it| it["carded"] == true && it["outcome"] == "delegated")
    });
}

#[test]
fn only_the_person_answers_a_prompt_that_the_hosts_rules_call_for() {
    let site = TestHome::with_passphrase();
    for host in ["claude", "codex"] {
        let prompt = |command| {
            let mut payload = shell(&site, host, command);
            payload["hook_event_name"] = "PermissionRequest".into();
            send(&site, host, &payload)
        };
        assert_eq!(prompt("ls"), Value::Null);
        assert_eq!(prompt(": approvald-confined-0; rm -rf sub"), Value::Null);

        let waiting = hook(&site, host).start_with(shell(&site, host, "rm -rf sub").to_string());
        site.as_person(["approve", site.cards(1)[0]["code"].as_str().unwrap()]).ok();
        answer(waiting);
        assert_eq!(prompt("rm -rf sub")["hookSpecificOutput"]["decision"]["behavior"], "allow");
    }
}

#[test]
fn leaving_the_hosts_sandbox_needs_the_person_even_for_a_read() {
    let site = TestHome::new();
    let mut claude = shell(&site, "claude", "ls");
    claude["tool_input"]["dangerouslyDisableSandbox"] = true.into();
    assert!(refusal("claude", &send(&site, "claude", &claude)).is_some());

    let codex = shell(&site, "codex", "ls");
    let arguments = json!({"cmd": "ls", "sandbox_permissions": "require_escalated"}).to_string();
    let call = format!(
        r#"{{"payload":{{"type":"function_call","name":"exec_command","arguments":{}}}}}"#,
        json!(arguments)
    );
    site.write(codex["transcript_path"].as_str().unwrap(), format!("{{}}\n{call}\n"));
    assert!(refusal("codex", &send(&site, "codex", &codex)).is_some());
}

#[test]
fn copilot_gets_no_allow_that_would_override_its_deny_rules() {
    let site = TestHome::new();
    let read = shell(&site, "copilot", "ls");
    assert_eq!(send(&site, "copilot", &read)["permissionDecision"], "allow");
    site.write("../.copilot/settings.json", r#"{"deniedUrls": ["example.com"]}"#);
    assert_eq!(send(&site, "copilot", &read), Value::Null);
}

#[test]
fn a_secret_is_guarded_under_every_spelling_that_a_host_accepts() {
    let site = TestHome::new();
    site.write(".env", "TOKEN=1\n");
    site.write("../.ssh/id_ed25519", "key\n");
    for path in [".env", "%2eenv", "@.env", "missing/../.env", "~/.ssh/id_ed25519"] {
        let mut read = payload(&site, "gemini", "BeforeTool-read_file");
        read["tool_input"]["file_path"] = path.into();
        assert!(refusal("gemini", &send(&site, "gemini", &read)).is_some(), "{path}");
    }
}

#[test]
fn a_paused_run_is_refused_and_stopped_where_the_host_allows() {
    let site = TestHome::new();
    site.config("[run_budget]\nturn_backstop = 1\nescalation = \"contain\"\n");
    for (host, ..) in HOSTS {
        let read = shell(&site, host, "ls");
        let session =
            ["session_id", "sessionId", "session"].iter().find_map(|key| read[key].as_str());
        site.ctl(["budget", "report", "--turns", "2", "--session", session.unwrap()]).run();
        let answer = send(&site, host, &read);
        assert!(refusal(host, &answer).unwrap().contains("paused"), "{answer}");
        // Codex would take `continue` for a failed hook, and run the command.
        let stops = answer["continue"] == false || answer["stop"] == true;
        assert_eq!(stops, !matches!(host, "codex" | "copilot"), "{answer}");
    }
}

#[test]
fn the_journal_gets_the_exit_status_of_a_call() {
    let site = TestHome::new();
    let failure = payload(&site, "claude", "PostToolUseFailure-Bash");
    let mut before = failure.clone();
    before["hook_event_name"] = "PreToolUse".into();
    send(&site, "claude", &before);
    send(&site, "claude", &failure);
    assert_eq!(site.log()[0]["exit_status"], 1);
}
