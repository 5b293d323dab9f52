//! Everything besides the request that a verdict depends on.

use std::path::PathBuf;

use crate::facts::Facts;
use crate::mode::Mode;
use crate::rule::{Rule, RuleAction, Subject};
use crate::settings::{ProjectRules, Settings};

pub use approvald_base::places::Workspace;
use approvald_base::places::{MovedDir, Places};

/// The circumstances of one request.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    /// The mode in force for the session.
    pub mode: Mode,
    /// The user's settings.
    pub settings: &'a Settings,
    /// The workspace's `.approvald.toml`.
    pub project: &'a ProjectRules,
    /// Where the session works.
    pub workspace: &'a Workspace,
    /// The user's and approvald's own places.
    pub machine: &'a Machine,
    /// Whether code can be confined.
    pub sandbox: &'a Sandbox,
    /// The session's grants: the rules of each [`Scope`](crate::Scope) that the person chose.
    pub grants: &'a [Rule],
    /// The file system.
    pub facts: &'a dyn Facts,
}

/// The places and settings that all sessions of one daemon share. Its paths hold no symbolic links.
#[derive(Clone, Debug, Default)]
pub struct Machine {
    /// The user's home.
    pub home: PathBuf,
    /// Scratch directories: `/tmp`, `/var/tmp` and the daemon's `TMPDIR`.
    pub temp_dirs: Vec<PathBuf>,
    /// The folders that the daemon's environment, or a link, has moved out of the home.
    pub moved: Vec<MovedDir>,
    /// approvald's directories (config, state, sockets) and its programs.
    pub own_paths: Vec<PathBuf>,
    /// The flags, with their values, that lead a client to this daemon.
    pub own_flags: Vec<String>,
    /// The daemon's `TOKENLESS_DATA_DIR`, if set.
    pub tokenless_data_dir: Option<PathBuf>,
    /// The daemon's process id.
    pub daemon_pid: u32,
}

impl Machine {
    /// Whether `folder`, which is absolute or starts with `~/`, is too wide to be allowed as a whole.
    pub fn is_too_wide(&self, folder: &str) -> bool {
        let path = folder.strip_prefix("~/").map_or(folder.into(), |rest| self.home.join(rest));
        let workspace = Workspace::default();
        Places { moved: &self.moved, ..Places::new(&self.home, &workspace) }.is_too_wide(&path)
    }
}

/// Whether code can be confined.
#[derive(Clone, Debug)]
pub enum Sandbox {
    /// It can.
    Works {
        /// Absolute paths that the person has opened to this project's confined code.
        opened: Vec<PathBuf>,
        /// What it guarantees.
        capabilities: Capabilities,
        /// Confined code is running in the workspace, and may change its files at any moment.
        code_is_running: bool,
        /// What the session's confined commands have running.
        jobs: Jobs,
    },
    /// The person turned it off.
    Off,
    /// It does not work here.
    Unavailable {
        /// The cause and its fix, as a sentence.
        cause: String,
    },
}

/// The confined commands that are still running for one session, or in its workspace.
#[derive(Clone, Debug, Default)]
pub struct Jobs {
    /// There are some.
    pub any: bool,
    /// The loopback ports that they serve.
    pub ports: Vec<u16>,
}

impl Context<'_> {
    pub(crate) fn jobs(&self) -> &Jobs {
        static NONE: Jobs = Jobs { any: false, ports: Vec::new() };
        match self.sandbox {
            Sandbox::Works { jobs, capabilities, .. } if capabilities.holds_calls => jobs,
            _ => &NONE,
        }
    }

    /// Whether a rule asks about or denies some path, so that harmless uses of paths count too.
    pub(crate) fn guards_paths(&self) -> bool {
        let mut rules = self.settings.rules.iter().chain(self.project.rules());
        rules.any(|it| it.action != RuleAction::Allow && matches!(it.subject, Subject::Path(..)))
    }
}

/// What only some sandboxes guarantee. Every one keeps writes in and the network out.
#[derive(Clone, Copy, Debug)]
pub struct Capabilities {
    /// Confined code cannot read secrets. An agent's own sandbox does not hide them.
    pub hides_secrets: bool,
    /// It can confine the hooks of a git command that itself runs outside.
    pub confines_git_hooks: bool,
    /// Its supervisor can ask while the command runs, so the gateway and call-outs work.
    pub has_gates: bool,
    /// It can hold a system call while a card waits, so ports and secret files are gates too, and a
    /// command can leave a server running.
    pub holds_calls: bool,
    /// Apple's build tools work in it. On macOS they start a sandbox of their own, which cannot nest.
    pub runs_apple_tools: bool,
}

impl Capabilities {
    /// Those of approvald's own sandbox at its best.
    pub const ALL: Self = Self {
        hides_secrets: true,
        confines_git_hooks: true,
        has_gates: true,
        holds_calls: true,
        runs_apple_tools: true,
    };
    /// Those of an agent's own.
    pub const NONE: Self = Self {
        hides_secrets: false,
        confines_git_hooks: false,
        has_gates: false,
        holds_calls: false,
        runs_apple_tools: false,
    };
}
