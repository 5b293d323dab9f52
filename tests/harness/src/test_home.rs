//! A private home, and the commands that tests use most.

use std::{
    env,
    ffi::OsStr,
    fs::{self, File},
    os::unix::net::UnixStream,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use approvald_sdk::{Answerer, Asker, Home, Launch};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Output, Running, Runs, eventually};

/// The passphrase of [`TestHome::with_passphrase`].
pub const PASSPHRASE: &str = "correct horse";

/// The path of one of the package's executables, such as `approvalctl`, as cargo has just built it.
/// `APPROVALD_PROGRAMS` names a directory to take them from instead, such as `target/release`.
pub fn program(name: &str) -> PathBuf {
    if let Some(dir) = env::var_os("APPROVALD_PROGRAMS") {
        return Path::new(&dir).join(name);
    }
    env::var_os(format!("CARGO_BIN_EXE_{name}"))
        .unwrap_or_else(|| panic!("run this through cargo"))
        .into()
}

/// A user home that holds approvald's own, and a git project with `README.md` and `sub/keep.txt`.
pub struct TestHome {
    /// The user's home.
    pub user_home: PathBuf,
    /// The project, in which commands start.
    pub project: PathBuf,
    /// approvald's home. A client starts its daemon on demand.
    pub home: Home,
    _root: TempDir,
}

impl Default for TestHome {
    fn default() -> Self {
        // Not under /tmp, which the policy treats as scratch space, and short enough for a socket.
        Self::under(Path::new("/var/tmp"))
    }
}

impl TestHome {
    /// A home where nobody can answer cards.
    pub fn new() -> Self {
        Self::default()
    }

    /// A home in a new directory under `parent`.
    pub fn under(parent: &Path) -> Self {
        let root = tempfile::Builder::new().prefix("approvald-").tempdir_in(parent).unwrap();
        let user_home = root.path().canonicalize().unwrap().join("home");
        let launch =
            Launch::Approvalctl { program: Some(program("approvalctl")), inherit_env: false };
        let home = Home::at(user_home.join(".approvald")).for_user(&user_home).launching(launch);
        let user = Self { project: user_home.join("project"), user_home, home, _root: root };
        user.write("README.md", "# Sample\n");
        user.write("sub/keep.txt", "keep\n");
        user.write("../.gitconfig", "[user]\nname = Test\nemail = test@example.com\n");
        for step in [&["init", "-qb", "main"][..], &["add", "."], &["commit", "-qm", "Start"]] {
            user.command("git").args(step).run().ok();
        }
        user
    }

    /// A home whose cards wait, and can be answered with [`PASSPHRASE`].
    pub fn with_passphrase() -> Self {
        let user = Self::new();
        user.as_person(["passphrase"]).ok();
        user
    }

    /// Writes a file, at a path relative to the project.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.project.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    /// Replaces the config.
    pub fn config(&self, text: &str) {
        let new = self.home.config_dir().join("config.new");
        self.write(&new, text);
        fs::rename(new, self.home.config_file()).unwrap();
    }

    /// Any program, in the project, with this home's environment.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs([
            ("HOME", self.user_home.as_os_str()),
            ("LANG", "C.UTF-8".as_ref()),
            ("SHELL", "/bin/bash".as_ref()),
        ]);
        command.env("PATH", env::var_os("PATH").unwrap_or_default()).current_dir(&self.project);
        command
    }

    /// `approvalctl` for this home.
    pub fn ctl(&self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
        let mut command = self.command(program("approvalctl"));
        command.args(self.home.flags()).args(args);
        command
    }

    /// `approvald-hook` for this home, as `host` would call it.
    pub fn hook(&self, host: &str) -> Command {
        let mut command = self.command(program("approvald-hook"));
        command.args(self.home.flags()).arg(host);
        command
    }

    /// Runs `approvalctl` with the passphrase.
    #[track_caller]
    pub fn as_person<'a>(&self, args: impl IntoIterator<Item = &'a str>) -> Output {
        self.ctl(args).arg("--passphrase-stdin").run_with(format!("{PASSPHRASE}\n"))
    }

    /// The verdict of `check` on a shell line.
    #[track_caller]
    pub fn verdict(&self, line: &str) -> String {
        self.ctl(["--json", "check", "--", line]).run().ok().json()["verdict"]
            .as_str()
            .unwrap()
            .into()
    }

    /// Starts `ask --json` with `args`, and waits for its card. Returns the process and the card's code.
    #[track_caller]
    pub fn queued<'a>(&self, args: impl IntoIterator<Item = &'a str>) -> (Running, String) {
        let mut asker = self.ctl(["--json", "ask"]).args(args).start();
        let queued = asker.json();
        assert_eq!(queued["type"], "queued", "{queued}");
        (asker, queued["code"].as_str().unwrap().into())
    }

    /// The waiting cards, once there are `count` of them.
    #[track_caller]
    pub fn cards(&self, count: usize) -> Vec<Value> {
        let cards = || self.ctl(["--json", "queue"]).run().ok().json().as_array().cloned();
        eventually(&format!("{count} waiting cards"), || {
            cards().filter(|cards| cards.len() == count)
        })
    }

    /// The whole journal.
    #[track_caller]
    pub fn log(&self) -> Vec<Value> {
        self.ctl(["log", "--limit", "0"]).run().ok().lines()
    }

    /// What Claude Code sends its hook before a shell command.
    pub fn claude_payload(&self, session: &str, command: &str) -> Value {
        json!({
            "session_id": session, "transcript_path": self.user_home.join(format!("{session}.jsonl")), "cwd": self.project,
            "permission_mode": "default", "hook_event_name": "PreToolUse", "tool_name": "Bash",
            "tool_input": {"command": command}, "tool_use_id": approvald_sdk::new_id(),
        })
    }

    /// An SDK connection that asks.
    pub async fn asker(&self) -> Asker {
        Asker::connect(&self.home).await.unwrap()
    }

    /// An SDK connection that has given [`PASSPHRASE`].
    pub async fn person(&self) -> Answerer {
        let answerer = Answerer::connect(&self.home).await.unwrap();
        answerer.admit(PASSPHRASE).await.unwrap();
        answerer
    }

    /// Starts `approvald` in the foreground with these extra variables, and waits until it listens.
    #[track_caller]
    pub fn daemon<'a>(&self, variables: impl IntoIterator<Item = (&'a str, &'a str)>) -> Running {
        let mut daemon =
            self.command(program("approvald")).args(self.home.flags()).envs(variables).start();
        eventually("the daemon to listen", || {
            (!daemon.is_running() || self.is_listening()).then_some(())
        });
        assert!(daemon.is_running(), "{:#?}", daemon.finish());
        daemon
    }

    /// Whether a daemon listens.
    pub fn is_listening(&self) -> bool {
        UnixStream::connect(self.home.answer_socket()).is_ok()
    }

    /// The daemon's process id, starting it if need be.
    #[track_caller]
    pub fn daemon_pid(&self) -> u32 {
        self.ctl(["--json", "status"]).run().ok().json()["pid"]
            .as_u64()
            .unwrap()
            .try_into()
            .unwrap()
    }

    /// Ends the daemon with SIGKILL, and waits until it is gone.
    #[track_caller]
    pub fn kill_daemon(&self) {
        kill_process(Pid::from_raw(self.daemon_pid().cast_signed()).unwrap(), Signal::KILL)
            .unwrap();
        eventually("the daemon to die", || {
            File::open(self.home.lock_file()).unwrap().try_lock_shared().ok()
        });
    }
}

impl Drop for TestHome {
    fn drop(&mut self) {
        if self.is_listening() {
            let _ = self.ctl(["stop"]).current_dir("/").stdout(Stdio::null()).status();
        }
    }
}
