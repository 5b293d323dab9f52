//! This installation of approvald, as one host's settings name it.

use std::{
    env,
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
};

use approvald_base::{file::behind_links, hosts::Host, programs::is_runnable};
use approvald_sdk::Home;
use serde_json::Value;

use super::{Draft, Error, Fault, TIMEOUT_SECS};
use crate::hook::Adapter;

const APPROVALCTL: &str = "approvalctl";
const HOOK: &str = "approvald-hook";

/// How one host's settings are made to run the hook.
pub(crate) trait Wiring: Adapter {
    /// Adds the hooks to the settings, in place of any earlier ones.
    fn wire(&self, config: &HostConfig, draft: &mut Draft) -> Result<(), Error>;

    /// Takes them out.
    fn unwire(&self, config: &HostConfig, draft: &mut Draft) -> Result<(), Error>;

    /// Why the hooks would not guard a session in `project`.
    fn faults(&self, config: &HostConfig, project: &Path) -> Result<Vec<Fault>, Error>;

    /// What the person's own settings for the host allow, as `approvalctl allow` takes it.
    fn allow_rules(&self, _config: &HostConfig) -> Vec<String> {
        Vec::new()
    }
}

/// An `approvalctl`, the hook beside it, and the home that they are to use.
#[derive(Clone)]
pub struct Installation {
    pub(super) approvalctl: PathBuf,
    pub(super) hook: PathBuf,
    pub(super) home: Home,
    pub(super) user_home: PathBuf,
    pub(super) adapters: &'static [&'static dyn Wiring],
}

impl Installation {
    pub(crate) fn running(
        home: &Home,
        user_home: PathBuf,
        adapters: &'static [&'static dyn Wiring],
    ) -> Result<Self, Error> {
        let running = env::current_exe().and_then(fs::canonicalize);
        let running = running.map_err(Error::at(Path::new(APPROVALCTL)))?;
        Ok(Self {
            hook: lasting_name(HOOK, running.with_file_name(HOOK)),
            approvalctl: lasting_name(APPROVALCTL, running),
            home: home.clone().for_user(&user_home),
            user_home,
            adapters,
        })
    }

    /// Where each host would be wired.
    pub fn host_configs(&self) -> impl Iterator<Item = HostConfig> {
        self.adapters.iter().map(|adapter| HostConfig {
            host: adapter.host(),
            dir: adapter.host().dir(&self.user_home),
            adapter: *adapter,
            installation: self.clone(),
        })
    }

    /// The argv that runs `program` with `args` for this home, whatever the environment says.
    pub(super) fn argv(&self, program: &Path, args: &[&str]) -> Result<Vec<String>, Error> {
        let words = [program.into()].into_iter().chain(self.home.flags());
        words.chain(args.iter().map(OsString::from)).map(as_text).collect()
    }
}

fn as_text(word: OsString) -> Result<String, Error> {
    match word.to_str() {
        Some(word) if !word.contains(char::is_control) => Ok(word.into()),
        _ => Err(Error::OddPath(word.into())),
    }
}

/// The link on `PATH` that leads to `file`, or else `file`. A package manager's link outlives the
/// versioned file behind it.
fn lasting_name(name: &str, file: PathBuf) -> PathBuf {
    on_path(name).find(|link| link.canonicalize().is_ok_and(|it| it == file)).unwrap_or(file)
}

fn on_path(name: &str) -> impl Iterator<Item = PathBuf> {
    let dirs: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    dirs.into_iter().map(move |dir| dir.join(name)).filter(|it| it.is_absolute() && is_runnable(it))
}

/// One host's settings.
#[derive(Clone)]
pub struct HostConfig {
    /// The host.
    pub host: &'static Host,
    /// The directory of its settings.
    pub dir: PathBuf,
    adapter: &'static dyn Wiring,
    installation: Installation,
}

impl HostConfig {
    /// Whether the host is installed, or has settings.
    pub fn is_present(&self) -> bool {
        self.dir.is_dir() || on_path(self.host.name).next().is_some()
    }

    /// The changes that wire the hooks. None if they are wired already.
    pub fn wired(&self) -> Result<Draft, Error> {
        let mut draft = Draft::default();
        self.adapter.wire(self, &mut draft)?;
        Ok(draft)
    }

    /// The changes that take them out.
    pub(super) fn unwired(&self) -> Result<Draft, Error> {
        let mut draft = Draft::default();
        self.adapter.unwire(self, &mut draft)?;
        Ok(draft)
    }

    /// Why the hooks would not guard a session that starts in `project`.
    pub fn faults(&self, project: &Path) -> Vec<Fault> {
        self.adapter.faults(self, project).unwrap_or_else(|error| vec![error.into()])
    }

    /// The allow rules of the host's own settings that approvald can take over: permissions, and
    /// patterns of one plain command that name a program and hold no secret.
    pub fn own_allow_rules(&self) -> Vec<String> {
        let is_plain = |rule: &String| {
            let program = rule.split(' ').next().unwrap_or_default().trim_end_matches(":*");
            rule.contains([' ', ':'])
                && !program.contains('*')
                && !rule.contains(|c: char| c.is_control() || ";&|<>$`()#\\".contains(c))
                && shlex::split(rule).is_some()
                && approvald_redact::mask(rule) == *rule
        };
        let mut rules = self.adapter.allow_rules(self);
        rules.retain(is_plain);
        rules.sort();
        rules.dedup();
        rules
    }

    /// The hook as a program and its arguments.
    pub(crate) fn argv(&self) -> Result<Vec<String>, Error> {
        let hook = &self.installation.hook;
        if !is_runnable(hook) {
            return Err(Error::NoHook(hook.clone()));
        }
        let timeout = TIMEOUT_SECS.to_string();
        self.installation.argv(hook, &[self.host.name, "--host-timeout", &timeout])
    }

    /// The words with which the daemon starts every confined command.
    pub(crate) fn launcher(&self) -> Result<Vec<String>, Error> {
        let Installation { approvalctl, home, .. } = &self.installation;
        let real = approvalctl.canonicalize().map_err(Error::at(approvalctl))?;
        home.launcher(&real).into_iter().map(as_text).collect()
    }

    /// The hook as a shell line.
    pub(crate) fn line(&self) -> Result<String, Error> {
        shlex::try_join(self.argv()?.iter().map(String::as_str))
            .map_err(|_| Error::OddPath(self.installation.hook.clone()))
    }

    /// Whether a handler in the host's settings runs our hook, in either spelling, whoever wrote
    /// it.
    pub(crate) fn runs_hook(&self, handler: &Value) -> bool {
        let words = words_of(handler);
        let Some((program, args)) = words.split_first() else { return false };
        let name = Path::new(program).file_name().unwrap_or_default();
        if name == HOOK {
            return args.iter().any(|word| word == self.host.name);
        }
        let is_approvalctl =
            name == APPROVALCTL || Some(name) == self.installation.approvalctl.file_name();
        is_approvalctl && args.windows(2).any(|pair| pair == ["hook", self.host.name])
    }

    /// What is wrong with the hook's argv, as the settings have it.
    pub(crate) fn faults_of(&self, argv: &[String]) -> Vec<Fault> {
        let program = argv.first().map_or("", String::as_str);
        let launcher = behind_links(Path::new(program)).with_file_name(APPROVALCTL);
        let state_dir = self.installation.home.state_dir();
        let named = argv.windows(2).find(|pair| pair[0] == "--home" || pair[0] == "--state-dir");
        let problem = if !program.starts_with('/') {
            format!("the hook finds `{program}` by PATH, which a project can change")
        } else if !is_runnable(Path::new(program)) {
            format!("the hook runs {program}, which is gone")
        } else if !is_runnable(&launcher) {
            format!("the hook cannot start the daemon, as {} is gone", launcher.display())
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
