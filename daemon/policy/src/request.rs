//! The tool call to be judged.

use std::path::PathBuf;

use approvald_base::{gates::Need, hosts::Host};
use serde::Deserialize;

/// One tool call.
#[derive(Clone, Debug)]
pub struct Request {
    /// What it does.
    pub action: Action,
    /// The absolute directory in which it would run.
    pub cwd: PathBuf,
    /// The `PATH` under which it would run.
    pub search_path: String,
    /// The agent that makes the call, if it is one whose files are known.
    pub agent: Option<&'static Host>,
    /// The credential sets to inject.
    pub credential_sets: Vec<String>,
    /// It is to run outside the sandbox.
    pub unconfined: bool,
    /// Judge it as in [`Mode::Trust`](crate::Mode::Trust), and deny what would still ask.
    pub auto_approve: bool,
    /// The asker can run it in the sandbox. If not, what would be confined asks.
    pub can_confine: bool,
    /// A timed grant covers exactly this call. It answers the card if the card could offer one.
    pub timed_grant: bool,
    /// What the user's hook programs and the daemon have found out about it.
    pub findings: Vec<Finding>,
    /// What the same command wanted when it last ran, with nobody there to answer.
    pub needs: Vec<Need>,
    /// Who makes the call.
    pub origin: Origin,
}

/// Who makes a call.
#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub enum Origin {
    /// An agent, or the person.
    #[default]
    Agent,
    /// Confined code, by a call-out that stands in the line which was judged.
    Line {
        /// The reasons that have been answered for it, as [`CallOut`](crate::CallOut) lists them.
        answered: Vec<String>,
    },
    /// Confined code, by a call-out that the line's card has named as a [`Need::CallOut`].
    Card,
    /// Confined code, by a call-out of its own making.
    Script,
}

impl Request {
    /// A plain request from an asker that can confine.
    pub fn new(action: Action, cwd: impl Into<PathBuf>, search_path: impl Into<String>) -> Self {
        Self {
            action,
            cwd: cwd.into(),
            search_path: search_path.into(),
            agent: None,
            credential_sets: Vec::new(),
            unconfined: false,
            auto_approve: false,
            can_confine: true,
            timed_grant: false,
            findings: Vec::new(),
            needs: Vec::new(),
            origin: Origin::Agent,
        }
    }
}

/// What a call does.
#[derive(Clone, Debug)]
pub enum Action {
    /// Runs a shell line.
    Shell {
        /// The line.
        command: String,
        /// The host will leave it running in the background.
        background: bool,
    },
    /// Reads or changes files without a shell.
    Files(Vec<FileAccess>),
    /// Fetches from the network.
    Fetch {
        /// The addresses. Empty for a web search.
        urls: Vec<String>,
    },
    /// Calls a tool whose effect is not known.
    Tool {
        /// The MCP server. Empty for a tool of the host's own.
        server: String,
        /// The tool.
        name: String,
    },
    /// Uses a live credential.
    Credential(CredentialKind),
    /// Puts a question to the person.
    Question,
    /// Only touches the host's own state.
    Bookkeeping,
    /// Opens a gate for a command that is running confined.
    Gate(Need),
}

/// One access to one path.
#[derive(Clone, Debug)]
pub struct FileAccess {
    /// Absolute, or relative to [`Request::cwd`].
    pub path: String,
    /// What happens to it.
    pub access: Access,
    /// For a search: the globs that choose the files, whatever ignore files say of those.
    pub globs: Vec<String>,
    /// For a search: ignore files are not honoured.
    pub includes_ignored: bool,
}

impl FileAccess {
    /// A plain access.
    pub fn new(path: impl Into<String>, access: Access) -> Self {
        Self { path: path.into(), access, globs: Vec::new(), includes_ignored: false }
    }
}

/// What happens to a path.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Access {
    /// The content of one file is read.
    Read,
    /// Names below a directory are listed.
    List,
    /// The content of every file below it is searched.
    Search,
    /// The file is created or replaced.
    Write,
    /// Part of the file is replaced.
    Edit,
    /// The file is deleted.
    Delete,
}

/// The kinds of credential use that the `require` setting lists.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum CredentialKind {
    /// Inject it into a process.
    Run,
    /// Store it.
    Add,
    /// Show it.
    Reveal,
    /// Send it to a host.
    Request,
}

impl CredentialKind {
    /// Every kind.
    pub const ALL: [Self; 4] = [Self::Run, Self::Add, Self::Reveal, Self::Request];
}

/// Something that the policy cannot see for itself, with a message for the person.
#[derive(Clone, Debug)]
pub enum Finding {
    /// A hook program asks for a card, whatever the grants say. One that failed counts as this.
    Ask(String),
    /// A hook program refuses the call.
    Deny(String),
    /// The call is not safe to run unasked, in any mode and whatever the grants say: for example,
    /// what it would overwrite cannot be saved. The message is a sentence, and the first reason.
    Doubt(String),
    /// approvald's settings cannot be read, for this cause. Nothing runs, as in mode `recommend`.
    SettingsFault(String),
}
