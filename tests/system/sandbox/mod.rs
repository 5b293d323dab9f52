//! Confined commands, on the real bubblewrap. `APPROVALD_TEST_BWRAP` names another build of it.

mod agent;
mod agreement;
mod call_outs;
mod config;
mod drafts;
mod git;
mod installs;
mod jobs;
mod lfs;
mod listings;
mod network;
mod ports;
mod registry;
mod rewriting;
mod secret_gates;
mod secrets;
mod self_test;
mod streams;
mod tickets;
mod tool_folders;
mod toolchains;
mod undo;
mod walls;
mod workspace;

use std::{
    env, fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
    thread,
    time::Duration,
};

use approvald_harness::{Output, Running, Runs, TestHome};
use serde_json::Value;

fn user() -> TestHome {
    user_under(Path::new("/var/tmp"), "")
}

/// A user whose sandbox works. `opened` goes in its project's table in the config.
fn user_under(parent: &Path, opened: &str) -> TestHome {
    let user = TestHome::under(parent);
    use_launcher(&user, env::var("APPROVALD_TEST_BWRAP").ok().as_deref(), opened);
    user
}

/// A user whose bubblewrap has no overlays and no guard, and where asking for Landlock has no effect.
fn older_system(parent: &Path) -> TestHome {
    let user = TestHome::under(parent);
    let script = r#"#!/bin/bash
        for word; do
            case $word in
                --overlay-src) echo "bwrap: Unknown option $word" >&2; exit 1;;
                --guard=*) exit 1;;
                --block-sockets) ;;
                *) words+=("$word");;
            esac
        done
        exec bwrap "${words[@]}""#;
    let launcher = user.user_home.join("old-bwrap");
    user.write(&launcher, script);
    fs::set_permissions(&launcher, fs::Permissions::from_mode(0o755)).unwrap();
    use_launcher(&user, launcher.to_str(), "");
    user
}

fn use_launcher(user: &TestHome, launcher: Option<&str>, opened: &str) {
    let launcher = launcher.map(|path| format!("bubblewrap = {path:?}")).unwrap_or_default();
    user.config(&format!(
        "[sandbox]\n{launcher}\n[[sandbox.project]]\npath = \"~/project\"\n{opened}"
    ));
    let status = user.ctl(["--json", "status"]).run().ok().json();
    assert_eq!(status["sandbox"]["available"], true, "{status}");
}

/// Sends `payload` to the hook of `host`, and returns its answer.
fn hook(user: &TestHome, host: &str, payload: &Value) -> Value {
    let output = user.ctl(["hook", host]).run_with(payload.to_string()).ok();
    if output.stdout.is_empty() { Value::Null } else { output.json() }
}

/// The line that `host`, which speaks as Claude Code does, is told to run in place of `command`.
#[track_caller]
fn rewritten(user: &TestHome, host: &str, command: &str) -> String {
    // Where ours cannot nest, Codex gets a launcher only with the rule that `setup` adds.
    if host == "codex" && !nests(user) {
        user.write("../.codex/rules/approvald.rules", "");
    }
    let answer = hook(user, host, &user.claude_payload("s", command));
    let line = answer["hookSpecificOutput"]["updatedInput"]["command"].as_str();
    line.unwrap_or_else(|| panic!("{command} is not confined: {answer}")).into()
}

/// Whether the sandbox can start within another on this machine.
fn nests(user: &TestHome) -> bool {
    !user.ctl(["--json", "status"]).run().ok().stdout.contains("cannot start within")
}

fn bash(user: &TestHome, line: &str) -> Command {
    let mut command = user.command("bash");
    command.args(["-c", line]);
    command
}

/// Runs `script` from a file, which the policy cannot see through and so confines.
fn confined(user: &TestHome, script: &str) -> Command {
    user.write("script.sh", script);
    user.ctl(["run", "--", "bash script.sh"])
}

fn read(user: &TestHome, name: &str) -> Option<String> {
    fs::read_to_string(user.project.join(name)).ok()
}

/// A made-up token of a known shape.
fn token() -> String {
    format!("ghp_{}", "k7Qz".repeat(9))
}

/// A confined command that has run the first half of its script, and waits.
struct Paused {
    running: Running,
    /// The pipe that it waits on.
    pipe: PathBuf,
}

/// Runs `first` confined, and `then` in the same sandbox once it is resumed.
fn paused(user: &TestHome, first: &str, then: &str) -> Paused {
    let pipe = user.project.join("resume");
    user.command("mkfifo").arg(&pipe).run().ok();
    let script = format!("{{ {first}\n:; }} >&2\necho paused; read -r < resume\n{then}");
    let mut running = confined(user, &script).start();
    running.line();
    thread::sleep(REACTION_TIME);
    Paused { running, pipe }
}

/// A guard acts within about a millisecond, and gives no sign of it. This allows for a busy machine.
const REACTION_TIME: Duration = Duration::from_millis(500);

impl Paused {
    fn resume(self) -> Output {
        thread::sleep(REACTION_TIME);
        fs::write(&self.pipe, "\n").unwrap();
        fs::remove_file(&self.pipe).unwrap();
        self.running.finish()
    }
}
