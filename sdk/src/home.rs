//! Where one daemon keeps its files.

use std::{
    env,
    ffi::{OsStr, OsString},
    fs::DirBuilder,
    io,
    os::unix::fs::DirBuilderExt,
    path::{self, Path, PathBuf},
    time::Duration,
};

use nix::unistd::{Uid, User};

use crate::Error;

/// Long enough for a daemon on a machine that is swapping.
const ACCEPT_TIMEOUT: Duration = Duration::from_secs(15);

/// What a client does when it finds no daemon. A service manager that `setup` named is tried first.
#[derive(Clone, Debug, Default)]
pub enum Launch {
    /// Start the `approvald` on `PATH`.
    #[default]
    FromPath,
    /// Start the daemon inside an `approvalctl` executable.
    Approvalctl {
        /// The executable. `None` is the one in the running program's folder.
        program: Option<PathBuf>,
        /// Whether the daemon inherits this process's variables. A hook's are not to be trusted.
        inherit_env: bool,
    },
    /// Fail with [`Error::NotRunning`].
    Never,
}

/// The files of one daemon, and how to start it.
///
/// The sockets lie in the state directory, not in `XDG_RUNTIME_DIR`: that variable is missing under
/// cron and `su`, and the directory goes at logout, and either would split clients from their
/// daemon.
#[derive(Clone, Debug)]
pub struct Home {
    config_dir: PathBuf,
    state_dir: PathBuf,
    user_home: Option<PathBuf>,
    pub(crate) launch: Launch,
    pub(crate) accept_timeout: Duration,
}

impl Home {
    /// The home that the environment names: `APPROVALD_HOME`, else the XDG directories.
    pub fn from_env() -> Result<Self, Error> {
        if let Some(dir) = env::var_os("APPROVALD_HOME").filter(|dir| !dir.is_empty()) {
            return Ok(Self::at(dir));
        }
        let user = env::home_dir().ok_or(Error::NoHome)?;
        let xdg = |variable, default| {
            let named = env::var_os(variable).map(PathBuf::from).filter(|dir| dir.is_absolute());
            named.unwrap_or_else(|| user.join(default)).join("approvald")
        };
        Ok(Self::split(xdg("XDG_CONFIG_HOME", ".config"), xdg("XDG_STATE_HOME", ".local/state")))
    }

    /// The default home of this account, whatever the environment says.
    pub fn of_account() -> Result<Self, Error> {
        let user = User::from_uid(Uid::effective()).ok().flatten().ok_or(Error::NoHome)?.dir;
        Ok(Self::default_for(&user))
    }

    fn default_for(user_home: &Path) -> Self {
        Self::split(user_home.join(".config/approvald"), user_home.join(".local/state/approvald"))
            .for_user(user_home)
    }

    /// Everything under one directory.
    pub fn at(dir: impl AsRef<Path>) -> Self {
        Self::split(&dir, &dir)
    }

    /// The config in one directory, and all else in another.
    pub fn split(config_dir: impl AsRef<Path>, state_dir: impl AsRef<Path>) -> Self {
        let absolute = |dir: &Path| path::absolute(dir).unwrap_or_else(|_| dir.to_owned());
        Self {
            config_dir: absolute(config_dir.as_ref()),
            state_dir: absolute(state_dir.as_ref()),
            user_home: None,
            launch: Launch::default(),
            accept_timeout: ACCEPT_TIMEOUT,
        }
    }

    /// Fixes the person's own home directory, which otherwise comes from `HOME`.
    #[must_use]
    pub fn for_user(self, user_home: impl Into<PathBuf>) -> Self {
        Self { user_home: Some(user_home.into()), ..self }
    }

    /// Sets what a client does when it finds no daemon.
    #[must_use]
    pub fn launching(self, launch: Launch) -> Self {
        Self { launch, ..self }
    }

    /// Sets how long the daemon may take to accept a connection, in place of 15 s. After that, a
    /// client gives [`Error::Unresponsive`]. A daemon that is starting always has 15 s.
    #[must_use]
    pub fn accept_timeout(self, accept_timeout: Duration) -> Self {
        Self { accept_timeout, ..self }
    }

    /// The person's own home directory.
    pub fn user_home(&self) -> Result<PathBuf, Error> {
        self.user_home.clone().or_else(env::home_dir).ok_or(Error::NoHome)
    }

    /// The directory of the config file.
    pub fn config_dir(&self) -> &Path {
        &self.config_dir
    }

    /// The config file, which need not exist.
    pub fn config_file(&self) -> PathBuf {
        self.config_dir.join("config.toml")
    }

    /// The directory of the store, the sockets and all other state.
    pub fn state_dir(&self) -> &Path {
        &self.state_dir
    }

    /// The socket of the `Asking` service.
    pub fn ask_socket(&self) -> PathBuf {
        self.state_dir.join("ask/sock")
    }

    /// The socket of the `Answering` and `Control` services.
    pub fn answer_socket(&self) -> PathBuf {
        self.state_dir.join("answer/sock")
    }

    /// Where a daemon that a client started writes its log.
    pub fn log_file(&self) -> PathBuf {
        self.state_dir.join("daemon.log")
    }

    /// The file on which the daemon holds a lock for as long as it runs. It holds its process id.
    pub fn lock_file(&self) -> PathBuf {
        self.state_dir.join("daemon.lock")
    }

    /// The file in which `approvalctl setup` names the service manager: `systemd` or `launchd`.
    pub fn service_file(&self) -> PathBuf {
        self.state_dir.join("service")
    }

    /// Creates the state directory, for this user alone.
    pub fn create(&self) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.state_dir)
    }

    /// The flags that give any of approvald's programs this home, whatever its environment.
    pub fn flags(&self) -> Vec<OsString> {
        let mut flags: Vec<OsString> = if self.config_dir == self.state_dir {
            vec!["--home".into(), (&self.state_dir).into()]
        } else {
            vec![
                "--config-dir".into(),
                (&self.config_dir).into(),
                "--state-dir".into(),
                (&self.state_dir).into(),
            ]
        };
        if let Some(user_home) = &self.user_home {
            flags.extend(["--user-home".into(), user_home.into()]);
        }
        flags
    }

    /// The words that run `approvalctl` on this home, for a message that tells someone what to
    /// type. They leave out the program's folder if `search_path` leads to it, and the home if that
    /// is the default one.
    pub fn invocation(&self, approvalctl: &Path, search_path: &OsStr) -> Vec<String> {
        let is_it = |dir: PathBuf| {
            dir.join("approvalctl").canonicalize().is_ok_and(|found| found == approvalctl)
        };
        let is_on_path = env::split_paths(search_path).any(is_it);
        let mut words = vec![if is_on_path { "approvalctl".into() } else { approvalctl.into() }];
        let default = Self::default_for(&self.user_home().unwrap_or_default());
        if self.state_dir != default.state_dir {
            words.extend(Self::split(&self.config_dir, &self.state_dir).flags());
        }
        words.iter().map(|word| word.to_string_lossy().into()).collect()
    }

    /// [`Self::invocation`] followed by `args`, as a shell line.
    pub fn command_line(&self, approvalctl: &Path, search_path: &OsStr, args: &[&str]) -> String {
        let invocation = self.invocation(approvalctl, search_path);
        let words = invocation.iter().map(String::as_str).chain(args.iter().copied());
        shlex::try_join(words).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_line_names_the_home_only_if_it_is_not_the_default() {
        let line =
            |home: Home| home.command_line("/opt/a b/approvalctl".as_ref(), "".as_ref(), &["stop"]);
        assert_eq!(line(Home::default_for("/u".as_ref())), "'/opt/a b/approvalctl' stop");
        assert_eq!(line(Home::at("/h").for_user("/u")), "'/opt/a b/approvalctl' --home /h stop");
    }
}
