//! `setup`, `uninstall` and `doctor`, in a home with an awkward name and with no real agent or
//! service manager in reach.
#![cfg(test)]

mod manuals;
mod permissions;
#[cfg(target_os = "linux")]
mod service;
mod uninstall;
mod upgrade;
mod wiring;

use std::{collections::BTreeMap, fs, os::unix::fs::MetadataExt, path::PathBuf, process::Command};

use approvald_harness::{Output, PASSPHRASE, Runs, TestHome, program};

const CLAUDE: &str = ".claude/settings.json";
const CODEX: &str = ".codex/hooks.json";
const CODEX_CONFIG: &str = ".codex/config.toml";
const GEMINI: &str = ".gemini/settings.json";
const OWN_HOOK: &str = r#"{"hooks": [{"type": "command", "command": "lint"}]}"#;

struct Machine {
    user: TestHome,
    home: PathBuf,
}

impl Machine {
    /// A machine on which every agent has been started once.
    fn new() -> Self {
        let user = TestHome::new();
        let home = user.user_home.join("Zoë's 100% $home");
        for dir in [".claude", ".codex", ".gemini", ".copilot", ".config/opencode", ".pi/agent"] {
            fs::create_dir_all(home.join(dir)).unwrap();
        }
        Self { user, home }
    }

    fn write(&self, name: &str, text: &str) {
        self.user.write(self.home.join(name), text);
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.home.join(name)).unwrap()
    }

    fn replace(&self, name: &str, old: &str, new: &str) {
        assert!(self.read(name).contains(old), "no {old} in {name}");
        self.write(name, &self.read(name).replace(old, new));
    }

    fn ctl(&self, args: &[&str]) -> Command {
        let mut command = self.user.command(program("approvalctl"));
        command.env("HOME", &self.home).env("PATH", self.user.user_home.join("bin"));
        command.arg("--home").arg(self.user.home.state_dir()).args(args);
        command
    }

    /// There is no bubblewrap on its `PATH`, so it uses the mode in which that is no problem.
    fn setup(&self) -> Output {
        self.user.config("[shell]\napproval_mode = \"always\"\n");
        self.ctl(&["setup", "--yes", "--passphrase-stdin"]).run_with(PASSPHRASE)
    }

    fn uninstall(&self) -> Output {
        self.ctl(&["uninstall", "--yes"]).run()
    }

    /// What `doctor` finds wrong with one subject.
    fn faults(&self, subject: &str) -> String {
        let report = self.ctl(&["doctor", "--json"]).run().json();
        let check = report["checks"].as_array().unwrap().iter().find(|it| it["subject"] == subject);
        check.unwrap()["faults"].to_string()
    }

    /// Everything in the home: mode, and content or target.
    fn tree(&self) -> BTreeMap<PathBuf, (u32, String)> {
        let (mut tree, mut left) = (BTreeMap::new(), vec![self.home.clone()]);
        while let Some(path) = left.pop() {
            let about = fs::symlink_metadata(&path).unwrap();
            if about.is_dir() {
                left.extend(fs::read_dir(&path).unwrap().map(|entry| entry.unwrap().path()));
            }
            let link = fs::read_link(&path).map(|target| target.display().to_string());
            let content = link.or_else(|_| fs::read_to_string(&path)).unwrap_or_default();
            tree.insert(path, (about.mode(), content));
        }
        tree
    }

    /// Puts a `systemctl` on the path that notes its calls, and then does `then`.
    #[cfg(target_os = "linux")]
    fn stand_in_for_systemd(&self, then: &str) -> PathBuf {
        use std::os::unix::fs::PermissionsExt;

        let [program, calls] =
            ["bin/systemctl", "calls"].map(|name| self.user.user_home.join(name));
        self.user
            .write(&program, format!("#!/bin/sh\necho \"$*\" >>{}\n{then}\n", calls.display()));
        fs::set_permissions(program, fs::Permissions::from_mode(0o755)).unwrap();
        calls
    }
}
