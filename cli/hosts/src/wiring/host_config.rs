//! This installation of approvald, as one host's settings name it.

use std::{
    env,
    ffi::OsString,
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use approvald_sdk::Home;
use serde_json::Value;

use super::{Draft, Error, Fault, TIMEOUT_SECS};
use crate::Host;

/// An `approvalctl` and the home that it is to use.
#[derive(Clone)]
pub struct Installation {
    pub(super) program: PathBuf,
    pub(super) home: Home,
    pub(super) user_home: PathBuf,
}

impl Installation {
    /// The running `approvalctl`, for the person whose home directory is `user_home`.
    pub fn running(home: &Home, user_home: PathBuf) -> Result<Self, Error> {
        let running = env::current_exe().and_then(fs::canonicalize);
        let running = running.map_err(Error::at(Path::new("approvalctl")))?;
        // A package manager's link outlives the versioned file behind it.
        let link =
            on_path("approvalctl").find(|it| it.canonicalize().is_ok_and(|it| it == running));
        let home = home.clone().for_user(&user_home);
        Ok(Self { program: link.unwrap_or(running), home, user_home })
    }

    /// Where `host` would be wired.
    pub fn site(&self, host: Host) -> HostConfig {
        HostConfig { host, dir: host.dir(&self.user_home), installation: self.clone() }
    }

    /// The hosts that are installed, or have settings.
    pub fn sites(&self) -> Vec<HostConfig> {
        let all = Host::ALL.into_iter().map(|host| self.site(host));
        all.filter(|site| site.dir.is_dir() || on_path(site.host.name).next().is_some()).collect()
    }

    /// The argv that runs `command` for this home, whatever the environment says.
    pub(super) fn argv(&self, command: &[&str]) -> Result<Vec<String>, Error> {
        let words = [self.program.clone().into()].into_iter().chain(self.home.flags());
        words
            .chain(command.iter().map(OsString::from))
            .map(|word| match word.to_str() {
                Some(word) if !word.contains(char::is_control) => Ok(word.into()),
                _ => Err(Error::OddPath(word.into())),
            })
            .collect()
    }
}

fn on_path(name: &str) -> impl Iterator<Item = PathBuf> {
    let dirs: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    dirs.into_iter().map(move |dir| dir.join(name)).filter(|it| it.is_absolute() && can_run(it))
}

fn can_run(file: &Path) -> bool {
    fs::metadata(file).is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

/// One host's settings.
#[derive(Clone)]
pub struct HostConfig {
    /// The host.
    pub host: Host,
    /// The directory of its settings.
    pub dir: PathBuf,
    installation: Installation,
}

impl HostConfig {
    /// The changes that wire the hooks. None if they are wired already.
    pub fn wired(&self) -> Result<Draft, Error> {
        let mut draft = Draft::default();
        self.host.adapter.wire(self, &mut draft)?;
        Ok(draft)
    }

    /// The changes that take them out.
    pub(super) fn unwired(&self) -> Result<Draft, Error> {
        let mut draft = Draft::default();
        self.host.adapter.unwire(self, &mut draft)?;
        Ok(draft)
    }

    /// Why the hooks would not guard a session that starts in `project`.
    pub fn faults(&self, project: &Path) -> Vec<Fault> {
        self.host.adapter.faults(self, project).unwrap_or_else(|error| vec![error.into()])
    }

    pub(crate) fn argv(&self) -> Result<Vec<String>, Error> {
        let timeout = TIMEOUT_SECS.to_string();
        self.installation.argv(&["hook", self.host.name, "--host-timeout", &timeout])
    }

    /// The hook as a shell line.
    pub(crate) fn line(&self) -> Result<String, Error> {
        shlex::try_join(self.argv()?.iter().map(String::as_str))
            .map_err(|_| Error::OddPath(self.installation.program.clone()))
    }

    /// Whether a handler in the host's settings runs our hook, whoever wrote it.
    pub(crate) fn runs_hook(&self, handler: &Value) -> bool {
        let words = words_of(handler);
        let program = words.first().and_then(|program| Path::new(program).file_name());
        program.is_some_and(|it| {
            it == "approvalctl" || Some(it) == self.installation.program.file_name()
        }) && words.windows(2).any(|pair| pair == ["hook", self.host.name])
    }

    /// What is wrong with the hook's argv, as the settings have it.
    pub(crate) fn faults_of(&self, argv: &[String]) -> Vec<Fault> {
        let program = argv.first().map_or("", String::as_str);
        let state_dir = self.installation.home.state_dir();
        let named = argv.windows(2).find(|pair| pair[0] == "--home" || pair[0] == "--state-dir");
        let problem = if !program.starts_with('/') {
            format!("the hook finds `{program}` by PATH, which a project can change")
        } else if !can_run(Path::new(program)) {
            format!("the hook runs {program}, which is gone")
        } else if let Some([_, other]) = named
            && Path::new(other) != state_dir
        {
            format!("the hook asks the daemon of {other}, not that of {}", state_dir.display())
        } else {
            return Vec::new();
        };
        vec![Fault::mended_by_setup(problem)]
    }
}

/// The words of a handler's command.
pub(super) fn words_of(handler: &Value) -> Vec<String> {
    let line = handler["command"].as_str().or(handler["bash"].as_str()).unwrap_or_default();
    match handler["args"].as_array() {
        Some(args) => [line]
            .into_iter()
            .chain(args.iter().filter_map(Value::as_str))
            .map(Into::into)
            .collect(),
        None => shlex::split(line).unwrap_or_default(),
    }
}
