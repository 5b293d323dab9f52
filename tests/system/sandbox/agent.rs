//! An agent's session, and the person who answers its cards.

use std::{fs, net::TcpListener, os::unix::fs::PermissionsExt};

use approvald_harness::{Output, Running, Runs, TestHome};
use serde_json::{Value, json};

use super::{bash, hook, user};

/// A session of Claude Code, whose owner is the test's own process.
pub struct Agent {
    pub user: TestHome,
}

impl Agent {
    pub fn new() -> Self {
        let user = user();
        user.as_person(["passphrase"]).ok();
        Self { user }
    }

    /// Starts a command that needs no card before it runs.
    #[track_caller]
    pub fn start(&self, command: &str) -> Running {
        let answer = hook(&self.user, "claude", &self.user.claude_payload("s", command));
        self.start_as_told(command, &answer)
    }

    /// Starts a command once the person has allowed its card, which is returned too.
    #[track_caller]
    pub fn start_allowed(&self, command: &str) -> (Running, Value) {
        let payload = self.user.claude_payload("s", command).to_string();
        let asking = self.user.hook("claude").start_with(payload);
        let card = self.allow("once");
        (self.start_as_told(command, &asking.finish().ok().json()), card)
    }

    #[track_caller]
    fn start_as_told(&self, command: &str, answer: &Value) -> Running {
        let answer = &answer["hookSpecificOutput"];
        assert_eq!(answer["permissionDecision"], "allow", "{command}: {answer}");
        bash(&self.user, answer["updatedInput"]["command"].as_str().unwrap_or(command)).start()
    }

    #[track_caller]
    pub fn run(&self, command: &str) -> Output {
        self.start(command).finish()
    }

    /// Starts `script` from a file, which the policy cannot see into.
    #[track_caller]
    pub fn start_script(&self, script: &str) -> Running {
        self.user.write("script.sh", script);
        self.start("bash script.sh")
    }

    /// Allows the one card that waits, and returns it.
    #[track_caller]
    pub fn allow(&self, reach: &str) -> Value {
        let card = self.user.cards(1).remove(0);
        self.user.as_person(["approve", card["id"].as_str().unwrap(), "--for", reach]).ok();
        card
    }

    /// Denies the one card that waits, and returns it.
    #[track_caller]
    pub fn deny(&self) -> Value {
        let card = self.user.cards(1).remove(0);
        self.user.ctl(["deny", card["id"].as_str().unwrap()]).run().ok();
        card
    }

    pub fn end_session(&self) {
        let mut payload = self.user.claude_payload("s", "");
        payload["hook_event_name"] = json!("SessionEnd");
        hook(&self.user, "claude", &payload);
    }

    #[track_caller]
    pub fn git(&self, args: &[&str]) -> String {
        self.user.command("git").args(args).run().ok().stdout
    }

    pub fn write_program(&self, path: &str, script: &str) {
        self.user.write(path, script);
        fs::set_permissions(self.user.project.join(path), fs::Permissions::from_mode(0o755))
            .unwrap();
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        self.user.ctl(["jobs", "stop", "--all"]).run();
    }
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}
