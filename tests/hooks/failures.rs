//! Bad input, a missing daemon and a broken pipe all refuse.

use std::{
    fs,
    net::Shutdown,
    os::{fd::OwnedFd, unix::net::UnixStream},
};

use approvald_harness::{Runs, TestHome};
use serde_json::Value;

use super::{DECIDING, HOSTS, answer, captured, hook, payload, refusal, send, shell};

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
