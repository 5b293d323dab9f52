//! The hooks, on payloads captured from the real agents.
#![cfg(test)]

use std::{
    fs,
    net::Shutdown,
    os::{
        fd::OwnedFd,
        unix::{fs::symlink, net::UnixStream},
    },
    process::Command,
    thread,
    time::Duration,
};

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
fn dot_files_keep_their_class_behind_a_link_whenever_that_is_made() {
    for (link, line, behind_link) in [
        (".claude/settings.json", "cp README.md kept", "deny"),
        (".netrc", "cat kept", "ask"),
        (".config/gh/hosts.yml", "git add -A", "ask"),
    ] {
        for is_link_first in [false, true] {
            let user = TestHome::new();
            let verdict =
                || user.ctl(["--json", "check", "--", line]).run().json()["verdict"].take();
            let link = user.user_home.join(link);
            let make_file = || user.write("kept", "{}");
            let make_link = || {
                fs::create_dir_all(link.parent().unwrap()).unwrap();
                symlink(user.project.join("kept"), &link).unwrap();
            };
            if is_link_first {
                make_link()
            } else {
                make_file()
            }
            // The daemon remembers only what has not just changed.
            verdict();
            thread::sleep(Duration::from_millis(100));
            assert_ne!(verdict(), behind_link, "{line}");
            if is_link_first {
                make_file()
            } else {
                make_link()
            }
            assert_eq!(verdict(), behind_link, "{line}");
        }
    }
}

#[test]
fn a_config_that_becomes_a_link_into_the_project_is_still_protected() {
    let user = TestHome::new();
    let verdict = || user.ctl(["--json", "check", "--", "cp README.md kept"]).run().json();
    user.write("kept", "");
    user.config("");
    assert_ne!(verdict()["verdict"], "deny");
    fs::remove_file(user.home.config_file()).unwrap();
    symlink(user.project.join("kept"), user.home.config_file()).unwrap();
    assert_eq!(verdict()["verdict"], "deny");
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
fn bad_input_is_refused_with_its_cause_and_the_daemon_lives_on() {
    let user = TestHome::new();
    let daemon = user.daemon_pid();
    for (host, _, pointer) in HOSTS {
        let text = |command: &str| shell(&user, host, command).to_string().into_bytes();
        let mut numeric = shell(&user, host, "");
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
            let answer = answer(hook(&user, host).start_with(input));
            assert!(
                refusal(host, &answer).is_some_and(|why| why.contains(cause)),
                "{host}, {cause}: {answer}"
            );
        }
    }
    assert_eq!(user.daemon_pid(), daemon);
}

#[test]
fn a_daemon_that_cannot_start_refuses_calls_but_not_prompts() {
    let user = TestHome::new();
    fs::create_dir_all(user.home.lock_file()).unwrap();
    for (host, ..) in HOSTS {
        let answer = send(&user, host, &shell(&user, host, "ls"));
        assert!(refusal(host, &answer).unwrap().contains("could not start"), "{answer}");
    }
    assert_eq!(send(&user, "claude", &payload(&user, "claude", "UserPromptSubmit")), Value::Null);
}

#[test]
fn the_hook_refuses_before_its_host_gives_up() {
    let user = TestHome::with_passphrase();
    let mut hook = user.hook("gemini");
    hook.args(["--host-timeout", "8"]);
    let waiting = hook.start_with(shell(&user, "gemini", "rm -rf sub").to_string());
    let code = user.cards(1)[0]["code"].as_str().unwrap().to_owned();
    assert!(refusal("gemini", &answer(waiting)).unwrap().contains(&code));
    user.cards(0);
}

#[test]
fn the_hook_and_the_daemon_that_it_starts_ignore_the_environment() {
    let user = TestHome::new();
    let mut hook = hook(&user, "claude");
    hook.env("APPROVALD_APPROVAL_MODE", "always").env("APPROVALD_HOME", user.project.join("own"));
    let answer = answer(hook.start_with(shell(&user, "claude", "rm -rf sub").to_string()));
    assert!(refusal("claude", &answer).is_some());
    assert!(!user.project.join("own").exists());
}

#[test]
fn claude_prompts_beside_the_card_until_the_person_answers_there() {
    let user = TestHome::with_passphrase();
    let attended = |payload: &Value| {
        let variables = [("CLAUDE_CODE_SESSION_ATTENDED", "1"), ("CLAUDE_PID", "7")];
        hook(&user, "claude").envs(variables).start_with(payload.to_string())
    };
    let mut payload = shell(&user, "claude", "rm -rf sub");
    let prompt = answer(attended(&payload))["hookSpecificOutput"].take();
    assert_eq!(prompt["permissionDecision"], "ask");

    payload["hook_event_name"] = "PermissionRequest".into();
    let racing = attended(&payload);
    let (card, why) =
        (user.cards(1).remove(0), prompt["permissionDecisionReason"].as_str().unwrap());
    for shown in [&card["code"], &card["reasons"][0], &card["consequences"][0]] {
        assert!(why.contains(shown.as_str().unwrap()), "no {shown} in {why}");
    }
    user.write(
        "../.claude/sessions/7.json",
        json!({"status": "busy", "statusUpdatedAt": i64::MAX}).to_string(),
    );
    assert_eq!(answer(racing), Value::Null);
    user.cards(0);
    let rows = || user.log().into_iter().filter(|it| it["tool"] == "Bash").collect::<Vec<_>>();
    assert_eq!(rows()[0]["ran"], false);

    payload["hook_event_name"] = "PostToolUse".into();
    answer(attended(&payload));
    let [row] = &rows()[..] else { panic!("not one row: {:?}", rows()) };
    assert_eq!((&row["outcome"], &row["ran"]), (&json!("delegated"), &json!(true)));
}

/// Sends Claude Code's `event` about a call, as its terminal UI does.
fn attended(user: &TestHome, event: &str, payload: &Value) -> Value {
    let mut payload = payload.clone();
    payload["hook_event_name"] = event.into();
    let mut hook = hook(user, "claude");
    answer(hook.env("CLAUDE_CODE_SESSION_ATTENDED", "1").start_with(payload.to_string()))
}

#[test]
fn claudes_own_prompt_stays_when_the_card_beside_it_lapses() {
    let user = TestHome::with_passphrase();
    user.config("[approval]\ntimeout_secs = 1\n");
    let payload = shell(&user, "claude", "rm -rf sub");
    attended(&user, "PreToolUse", &payload);
    assert_eq!(attended(&user, "PermissionRequest", &payload), Value::Null);
    assert_eq!(user.log().iter().filter(|it| it["tool"] == "Bash").count(), 1);
}

#[test]
fn the_second_yes_at_claudes_own_prompt_tells_the_person_how_to_stop_being_asked() {
    let user = TestHome::new();
    let say_yes = |command| {
        let payload = shell(&user, "claude", command);
        attended(&user, "PreToolUse", &payload);
        attended(&user, "PostToolUse", &payload)
    };
    assert_eq!(say_yes("echo a > a.txt"), Value::Null);
    let told = say_yes("rm -rf sub");
    assert!(told["systemMessage"].as_str().unwrap().contains("allow undoable`"), "{told}");
    assert!(!told["hookSpecificOutput"].to_string().contains("undoable"), "the agent heard it");
    assert_eq!(say_yes("echo b > b.txt"), Value::Null);
}

#[test]
fn only_the_person_answers_a_prompt_that_the_hosts_rules_call_for() {
    let user = TestHome::with_passphrase();
    for host in ["claude", "codex"] {
        let prompt = |command| {
            let mut payload = shell(&user, host, command);
            payload["hook_event_name"] = "PermissionRequest".into();
            send(&user, host, &payload)
        };
        assert_eq!(prompt("ls"), Value::Null);
        assert_eq!(
            prompt("approvalctl confine 1a2b -- 'rm -rf sub'; exit\nrm -rf sub"),
            Value::Null
        );

        let waiting = hook(&user, host).start_with(shell(&user, host, "rm -rf sub").to_string());
        user.as_person(["approve", user.cards(1)[0]["code"].as_str().unwrap()]).ok();
        answer(waiting);
        assert_eq!(prompt("rm -rf sub")["hookSpecificOutput"]["decision"]["behavior"], "allow");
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
fn a_secret_is_guarded_under_every_spelling_that_a_host_accepts() {
    let user = TestHome::new();
    user.write(".env", "TOKEN=1\n");
    user.write("../.ssh/id_ed25519", "key\n");
    for path in [".env", "%2eenv", "@.env", "missing/../.env", "~/.ssh/id_ed25519"] {
        let mut read = payload(&user, "gemini", "BeforeTool-read_file");
        read["tool_input"]["file_path"] = path.into();
        assert!(refusal("gemini", &send(&user, "gemini", &read)).is_some(), "{path}");
    }
}

#[test]
fn a_search_tools_glob_is_judged_on_every_host() {
    let user = TestHome::new();
    user.write(".gitignore", ".env\n");
    user.write(".env", "KEY=hush");
    for (host, event, tool, key) in [
        ("claude", "PreToolUse-Bash", "Grep", "glob"),
        ("gemini", "BeforeTool-run_shell_command", "grep_search", "include_pattern"),
        ("copilot", "preToolUse-bash", "grep", "glob"),
        ("opencode", "tool.execute.before-bash", "grep", "include"),
        ("pi", "tool_call-bash", "grep", "glob"),
    ] {
        let is_refused = |glob: &str| {
            let mut payload = payload(&user, host, event);
            let fields = [("tool_name", "tool_input"), ("toolName", "toolArgs"), ("tool", "args")];
            let (name, input) = fields.into_iter().find(|it| payload.get(it.0).is_some()).unwrap();
            payload[name] = json!(tool);
            payload[input] = json!({ "pattern": "KEY", key: glob });
            refusal(host, &send(&user, host, &payload)).is_some()
        };
        assert_eq!(["*.rs", ".env*"].map(is_refused), [false, true], "{host}");
    }
}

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

#[test]
fn a_payload_that_cannot_be_read_gets_the_answer_of_its_own_event() {
    let user = TestHome::new();
    for (host, ..) in HOSTS {
        for (name, payload) in captured(&user, host) {
            let whole = payload.to_string();
            let start = whole.strip_suffix('}').unwrap().as_bytes();
            for end in [&br#", "more": {"cut": "#[..], b", \"more\": \"\xff\"}"] {
                let answer = answer(hook(&user, host).start_with([start, end].concat()));
                let specific = &answer["hookSpecificOutput"];
                if DECIDING.iter().any(|event| name.contains(event)) {
                    let why = refusal(host, &answer).unwrap_or_default();
                    assert!(why.contains("is not valid"), "{host} {name}: {answer}");
                } else if name.contains("PermissionRequest") && !name.contains("Question") {
                    assert_eq!(specific["hookEventName"], "PermissionRequest", "{host} {name}");
                    assert_eq!(specific["decision"]["behavior"], "deny", "{host} {name}");
                } else {
                    assert!(answer.is_null() || answer["go"] == true, "{host} {name}: {answer}");
                }
            }
        }
    }
}

#[test]
fn a_call_that_names_too_much_is_refused_and_never_judged_by_a_part_of_it() {
    let user = TestHome::new();
    let mut search = payload(&user, "claude", "PreToolUse-Grep");
    for padding in 0..60_000 {
        search["tool_input"][format!("a{padding}")] = 0.into();
    }
    search["tool_input"]["path"] = "../.ssh".into();
    assert!(refusal("claude", &send(&user, "claude", &search)).unwrap().contains("50,000 fields"));

    let mut patch = shell(&user, "codex", &"*** Add File: a\n".repeat(20_000));
    patch["tool_name"] = "apply_patch".into();
    assert!(refusal("codex", &send(&user, "codex", &patch)).unwrap().contains("10,000 files"));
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

#[test]
fn a_hook_that_cannot_print_its_answer_exits_with_a_refusal() {
    let user = TestHome::new();
    user.write("../payload.json", user.claude_payload("s", "ls").to_string());
    let payload = fs::File::open(user.user_home.join("payload.json")).unwrap();
    let (output, closed) = UnixStream::pair().unwrap();
    output.shutdown(Shutdown::Write).unwrap();
    drop(closed);
    let output = OwnedFd::from(output);
    assert_eq!(user.hook("claude").stdin(payload).stdout(output).status().unwrap().code(), Some(2));
}
