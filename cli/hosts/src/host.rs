//! What an adapter supplies, and the list of hosts.

use std::{
    env,
    path::{Path, PathBuf},
    time::Duration,
};

use approvald_sdk::Card;
use serde_json::Value;

use crate::{
    adapters::{claude, codex, copilot, gemini, opencode},
    hook::{BadPayload, Event, Fields, Reply},
    wiring::{Draft, Error, Fault, HostConfig},
};

/// An agent that can call `approvalctl hook`.
#[derive(Clone, Copy)]
pub struct Host {
    /// Its name on the command line and on cards, which is also the name of its program.
    pub name: &'static str,
    /// Its name for people.
    pub title: &'static str,
    /// How long it waits for a hook whose entry names no timeout.
    pub(crate) default_timeout: Duration,
    /// Where its settings are, below the user's home.
    pub(crate) settings_dir: &'static str,
    /// The variable that moves them, and the path from its value to them.
    pub(crate) moved_by: (&'static str, &'static str),
    pub(crate) adapter: &'static dyn Adapter,
}

impl Host {
    /// Every host.
    pub const ALL: [Self; 5] =
        [claude::HOST, codex::HOST, gemini::HOST, copilot::HOST, opencode::HOST];

    /// The host of that name.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|host| host.name == name)
    }

    /// The settings directory as the host itself finds it, whose environment a hook has.
    pub(crate) fn dir_in_hook(&self) -> PathBuf {
        self.dir(&env::home_dir().unwrap_or_default())
    }

    /// The directory of the user's settings for this host.
    pub(crate) fn dir(&self, user_home: &Path) -> PathBuf {
        let (variable, below) = self.moved_by;
        match env::var_os(variable).map(PathBuf::from).filter(|dir| dir.is_absolute()) {
            Some(dir) => dir.join(below).components().collect(),
            None => user_home.join(self.settings_dir),
        }
    }
}

/// One host's dialect and settings.
pub(crate) trait Adapter: Sync {
    /// What a payload says has happened.
    fn read(&self, payload: Fields) -> Result<Event, BadPayload>;

    /// `reply` as the host wants it. `None` prints nothing. The payload is null if it was unreadable.
    fn write(&self, payload: Fields, reply: &Reply) -> Option<Value>;

    /// A line to print when a card is raised. Most hosts would take it for a broken answer.
    fn announce(&self, _card: &Card) -> Option<Value> {
        None
    }

    /// Whether the host has closed its own prompt since `since`, in Unix milliseconds.
    fn prompt_closed(&self, _since: u128) -> bool {
        false
    }

    /// Adds the hooks to the settings, in place of any earlier ones.
    fn wire(&self, site: &HostConfig, draft: &mut Draft) -> Result<(), Error>;

    /// Takes them out.
    fn unwire(&self, site: &HostConfig, draft: &mut Draft) -> Result<(), Error>;

    /// Why the hooks would not guard a session in `project`.
    fn faults(&self, site: &HostConfig, project: &Path) -> Result<Vec<Fault>, Error>;
}
