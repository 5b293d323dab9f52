//! What the daemon decides about one confined command, and hands to its supervisor.

use std::{
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use approvald_base::gates::Need;
use approvald_undo::{Gap, Inventory};
use serde::{Deserialize, Serialize};

use crate::{backend::Backend, raw_paths};

/// A file's time can lag behind the clock by this much.
const CLOCK_TICK: Duration = Duration::from_millis(20);

/// Everything about one sandbox that is not read off the machine when it starts.
///
/// It never holds the command's text, so it may be written to disk.
#[derive(Clone, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
pub struct SandboxSpec {
    /// Names this run, and its scratch folder.
    pub run: String,
    /// What is confined.
    pub task: Task,
    /// The command only searches files, and changes none. Secrets are then left out of what it finds.
    pub only_searches: bool,
    /// It runs code that the policy cannot see into.
    pub runs_code: bool,
    /// The supervisor's variables that look secret and that the project's code names.
    pub wanted_variables: Vec<String>,
    /// It is expected to keep running, or to leave something running.
    pub leaves_job: bool,
    /// Its session lasts, so that it can leave something running at all.
    pub keeps_jobs: bool,
    /// Other confined commands of its session are running, whose process ids it may have been told.
    pub has_neighbours: bool,
    /// The id and start time of the process that owns its session. It ends with that process.
    pub owner: Option<(u32, u64)>,
    /// approvald's own loopback ports, which it can neither reach nor take.
    pub own_ports: Vec<u16>,
    /// For a call-out: the files that it reads, each as it is written and where it was judged.
    pub pinned_files: Vec<(String, String)>,
    /// Its supervisor can reach the daemon, and so ask at a gate. Otherwise all gates stay shut.
    pub has_gates: bool,
    /// The files outside to which it redirects its output. They are made if they are missing.
    pub outputs: Vec<PathBuf>,
    /// When the run began, just before its snapshot.
    pub began_at: Option<SystemTime>,
    /// The directory for which the command was judged.
    pub cwd: PathBuf,
    /// How long it may wait for terminal input. Zero: no limit.
    pub input_wait: Duration,
    /// The person's home.
    pub user_home: PathBuf,
    /// The directory of approvald's config.
    pub config_dir: PathBuf,
    /// The directory of approvald's state.
    pub state_dir: PathBuf,
    /// The work trees that the command may change. The first is its project.
    pub workspaces: Vec<PathBuf>,
    /// The directories of the repository's own data.
    pub git_dirs: Vec<PathBuf>,
    /// The temp folders, which it shares with programs outside.
    pub temp_dirs: Vec<PathBuf>,
    /// The supervisor may find itself within an agent's own sandbox.
    pub in_host_sandbox: bool,
    /// What confines.
    pub backend: Backend,
    /// What the person has changed for this project.
    pub opened: Opened,
    /// The files that need rules of their own, as of the snapshot.
    pub files: FileLists,
}

/// What a supervisor is to confine.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
pub enum Task {
    /// A whole shell line.
    #[default]
    Line,
    /// Only the git hooks that a line starts. The line itself writes to git, and runs outside.
    HooksOfLine,
    /// One of those hooks.
    GitHook,
}

/// The person's changes to one project's sandbox. Paths are absolute.
#[derive(Clone, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
pub struct Opened {
    /// Paths that it may read.
    pub read: Vec<PathBuf>,
    /// Paths that it may change.
    pub write: Vec<PathBuf>,
    /// It may read the workspace's secret files.
    pub env_files: bool,
    /// Loopback ports outside that it may connect to.
    pub ports: Vec<u16>,
    /// Variables that it gets although they look secret.
    pub variables: Vec<String>,
    /// It gets empty temp folders of its own.
    pub private_tmp: bool,
    /// The other gates that are open from its start.
    pub gates: Vec<Need>,
}

impl Opened {
    /// Opens a gate from the start.
    pub fn add(&mut self, need: Need) {
        match need {
            Need::Port { port, .. } if self.ports.contains(&port) => {}
            Need::Port { port, .. } => self.ports.push(port),
            Need::Variable(name) => self.variables.push(name),
            // The daemon keeps track of these, and a spec holds no command.
            Need::CallOut(_) => {}
            need => self.gates.push(need),
        }
    }

    /// Whether `need` is open from the start.
    pub(crate) fn covers(&self, need: &Need) -> bool {
        match need {
            Need::Port { port, .. } => self.ports.contains(port),
            Need::Variable(name) => self.variables.contains(name),
            _ => self.gates.iter().any(|open| open.covers(need)),
        }
    }

    /// The secret files and folders of the workspace that are open from the start.
    pub(crate) fn secret_files(&self) -> impl Iterator<Item = &PathBuf> {
        self.gates.iter().filter_map(|need| match need {
            Need::SecretFile(path) => Some(path),
            _ => None,
        })
    }

    pub(crate) fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.read.iter().chain(&self.write)
    }
}

/// The files that confined code may not treat like the rest.
#[derive(Clone, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
pub struct FileLists {
    /// The secrets of the workspace, the temp folders and toolchains, which it may not read.
    #[serde(with = "raw_paths")]
    pub secrets: Vec<PathBuf>,
    /// Those of the secrets that lie deep in a tool's folder. It may remove or overwrite them, so
    /// that the tool can clear its folder.
    #[serde(with = "raw_paths")]
    pub disposable: Vec<PathBuf>,
    /// The files with a secret's name that git holds as they are. It may read them, as it may git.
    #[serde(with = "raw_paths")]
    pub committed_secrets: Vec<PathBuf>,
    /// The folders of build output, which the snapshot has not searched. The survey takes them.
    #[serde(skip)]
    pub build_output: Vec<PathBuf>,
    /// The secrets among the system's settings.
    #[serde(with = "raw_paths")]
    pub system_secrets: Vec<PathBuf>,
    /// Settings that hold a credential, such as git's. It reads a copy that holds none.
    #[serde(with = "raw_paths")]
    pub redacted: Vec<PathBuf>,
    /// Files that look secret, and that confined code has made itself.
    #[serde(with = "raw_paths")]
    pub made: Vec<PathBuf>,
    /// Folders in the temp folders that could not be searched for secrets, and so are hidden.
    #[serde(with = "raw_paths")]
    pub unsearched: Vec<PathBuf>,
    /// What configures programs outside, in the workspace. It may not change that.
    #[serde(with = "raw_paths")]
    pub config: Vec<PathBuf>,
    /// The same in the temp folders.
    #[serde(with = "raw_paths")]
    pub temp_config: Vec<PathBuf>,
    /// The snapshot's last files. The supervisor syncs them while its sandbox is being built.
    #[serde(with = "raw_paths")]
    pub unsynced: Vec<PathBuf>,
    /// What undo has no copy of, which it may not change either.
    #[serde(with = "raw_paths")]
    pub unsaved: Vec<PathBuf>,
    /// What it may not change because that would reach further, as through a hard link.
    #[serde(with = "raw_paths")]
    pub read_only: Vec<PathBuf>,
}

impl From<Inventory> for FileLists {
    fn from(inventory: Inventory) -> Self {
        let Inventory { secrets, committed_secrets, unlisted, config, read_only } = inventory;
        let mut files =
            Self { secrets, committed_secrets, build_output: unlisted, config, ..Self::default() };
        for (path, gap) in read_only {
            let has_no_copy = matches!(gap, Gap::TooLarge | Gap::Unreadable);
            if has_no_copy { files.unsaved.push(path) } else { files.read_only.push(path) }
        }
        files
    }
}

impl SandboxSpec {
    /// The folder that lasts for this run. Confined code cannot reach it, unless a rule says so.
    pub fn scratch_dir(&self) -> PathBuf {
        runs_dir(&self.state_dir).join(&self.run)
    }

    /// Whether a system call can be held while a card waits.
    pub fn holds_calls(&self) -> bool {
        self.has_gates && self.backend.capabilities.guards_files
    }

    /// Whether a file whose time is `at` may date from this run.
    pub(crate) fn has_begun_by(&self, at: SystemTime) -> bool {
        self.began_at.is_none_or(|began_at| began_at <= at + CLOCK_TICK)
    }

    /// Whether `path` lies in one of the work trees.
    pub fn in_workspace(&self, path: &Path) -> bool {
        self.workspaces.iter().any(|root| path.starts_with(root))
    }
}

/// The directory of every run's scratch folder.
pub fn runs_dir(state_dir: &Path) -> PathBuf {
    state_dir.join("run")
}

#[cfg(test)]
mod tests {
    use std::{ffi::OsStr, os::unix::ffi::OsStrExt};

    use super::*;

    #[test]
    fn a_secret_whose_name_is_not_utf8_survives_the_journey() {
        let mut spec = SandboxSpec::default();
        spec.files.secrets = vec!["/w/.env".into(), OsStr::from_bytes(b"/w/\xff.pem").into()];
        let sent = serde_json::to_vec(&spec).unwrap();
        assert_eq!(serde_json::from_slice::<SandboxSpec>(&sent).unwrap(), spec);
    }
}
