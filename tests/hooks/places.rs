//! A secret or a protected file keeps its class, however a call names it.

use std::{fs, os::unix::fs::symlink, thread, time::Duration};

use approvald_harness::{Runs, TestHome};
use serde_json::json;

use super::{payload, refusal, send};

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
