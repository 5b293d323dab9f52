//! What stays the same for as long as one daemon runs.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
};

use approvald_base::{places::MovedDir, programs::SYSTEM_PATH};
use approvald_policy::Machine;
use approvald_sdk::Home;

/// This daemon's files and programs, and the person's home.
pub(crate) struct Installation {
    pub(crate) home: Home,
    /// The `approvalctl` beside this daemon. It is the helpers and the supervisor too.
    pub(crate) approvalctl: PathBuf,
    /// The words by which the person calls `approvalctl` for this daemon, from any terminal.
    pub(crate) invocation: Vec<String>,
    pub(crate) machine: Machine,
    /// The daemon's own `PATH`.
    pub(crate) search_path: String,
}

impl Installation {
    pub(crate) fn of_this_process(home: Home) -> io::Result<Self> {
        let approvalctl = env::current_exe()?.canonicalize()?.with_file_name("approvalctl");
        let user_home = home.user_home().map_err(io::Error::other)?;
        let search_path = env::var("PATH").unwrap_or_else(|_| SYSTEM_PATH.into());

        let programs = ["approvalctl", "approvald", "approvald-hook"];
        let programs = programs.map(|name| approvalctl.with_file_name(name));
        // The config may be a link into a repository of dotfiles, or not be there yet.
        let dirs = [home.config_dir().to_owned(), home.config_file(), home.state_dir().to_owned()];
        let mut temp_dirs =
            [Path::new("/tmp"), Path::new("/var/tmp"), &env::temp_dir()].map(real).to_vec();
        temp_dirs.sort();
        temp_dirs.dedup();
        let moved = MovedDir::all(&real(&user_home), |name| {
            env::var_os(name).map(|dir| real(Path::new(&dir)).into())
        });
        let machine = Machine {
            home: real(&user_home),
            temp_dirs,
            moved,
            own_paths: dirs.iter().chain(&programs).map(|path| real(path)).collect(),
            own_flags: home.flags().iter().map(|word| word.to_string_lossy().into()).collect(),
            tokenless_data_dir: env::var_os("TOKENLESS_DATA_DIR").map(PathBuf::from),
            daemon_pid: std::process::id(),
        };
        let invocation = home.invocation(&approvalctl, search_path.as_ref());
        Ok(Self { home, approvalctl, invocation, machine, search_path })
    }

    /// The shell line by which the person runs `approvalctl` with `args`.
    pub(crate) fn command_line(&self, args: &[&str]) -> String {
        self.home.command_line(&self.approvalctl, self.search_path.as_ref(), args)
    }

    /// A path from the config: from the home if it starts with `~` or is relative.
    pub(crate) fn expand(&self, path: &Path) -> PathBuf {
        self.machine.home.join(path.strip_prefix("~").unwrap_or(path))
    }
}

fn real(path: &Path) -> PathBuf {
    fs::canonicalize(path).unwrap_or_else(|_| path.into())
}
