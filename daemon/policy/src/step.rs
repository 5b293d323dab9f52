//! What analysis finds: a request is a list of steps, and each step has effects.

use std::ops::Range;

use approvald_base::gates::Need;
use approvald_base::places::Reading;

use crate::arg::Arg;
use crate::cause::Cause;
use crate::impact::Impact;
use crate::permission::Permission;

/// One command, redirection, file access, fetch or tool call.
#[derive(Clone, Debug, Default)]
pub(crate) struct Step {
    /// Its text, as written.
    pub text: String,
    /// Where the shell line holds it.
    pub span: Range<usize>,
    /// A command's words after expansion.
    pub argv: Vec<Arg>,
    /// The same without the options that come before a subcommand, where there are any.
    pub plain_argv: Vec<Arg>,
    /// How many of its words name what it does, as `cargo test` does. Zero: all of them.
    pub name_words: usize,
    /// The catalogue knows each of its words, so a grant for its name can take any further ones.
    pub is_described: bool,
    /// It works outside the session's project, or in another repository.
    pub is_elsewhere: bool,
    /// The permission that covers what its command does, apart from the paths that it names.
    pub permission: Option<Permission>,
    /// What it runs on another machine.
    pub remote: Option<Remote>,
    /// For git, what it does to the branches.
    pub git: Option<GitUse>,
    /// It is `git worktree add`.
    pub adds_work_tree: bool,
    /// Its trust key, if its words are fixed.
    pub key: Option<String>,
    /// The step that runs this one, as `timeout` or `sh -c` does.
    pub parent: Option<usize>,
    /// It will reach the daemon as a request of its own, and is judged in full then.
    pub deferred: bool,
    /// It only sends such a request.
    pub forwards: bool,
    /// Its program's name comes from an expansion, which could be resolved.
    pub indirect: bool,
    /// It reads the files below a folder, to search them.
    pub searches: bool,
    /// For a program that confined code can call out to, the directory in which it starts.
    pub call_out_dir: Option<String>,
    /// The loopback ports that it contacts.
    pub ports: Vec<u16>,
    /// What it does.
    pub effects: Vec<Effect>,
}

/// A script that is run on another machine.
#[derive(Clone, Debug)]
pub(crate) struct Remote {
    pub host: String,
    pub script: String,
    /// The way in which it is started leaves it a mere read, if the script is one.
    pub may_be_read: bool,
}

/// What a git command does to the branches that a later push on its line would send.
#[derive(Clone, Copy, Debug)]
pub(crate) enum GitUse {
    KeepsBranches,
    /// It makes a branch where `HEAD` is, and switches to it.
    StartsBranch,
    /// It commits the work tree's changes, or takes in what a remote already has.
    Commits,
    Other,
}

/// One thing that a step does.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Effect {
    /// Something that needs no further weighing, with the sentence that says so.
    Plain(Cause, String),
    /// It uses a path.
    Path { usage: Usage, target: Target, redirect: bool },
    /// It shows or copies a secret among other files, with the sentence that says so.
    MeetsSecret(String),
    /// It contacts a host, and perhaps sends it data.
    Host { host: String, sends: bool },
    /// Confined, it would want this gate opened.
    Needs(Need),
    /// It calls a tool, named as `server/name`.
    Tool(String),
    /// It may change any file of the workspace.
    ChangesWorkTree,
    /// It puts something at stake.
    Impact(Impact),
}

/// What is done with a path.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Usage {
    /// Only names and metadata are seen.
    List,
    /// Opaque code is given it.
    Mention,
    /// Its content is read.
    Read,
    /// It is created if missing, or its metadata changes.
    Create,
    /// Its content is changed or added to.
    Edit,
    /// Its content is replaced.
    Replace,
    /// It is moved elsewhere, with all that it holds.
    MoveAway,
    /// It is deleted, unless it is a directory.
    Delete,
    /// It is deleted with all that it holds.
    DeleteTree,
}

impl Usage {
    pub fn writes(self) -> bool {
        !matches!(self, Self::List | Self::Mention | Self::Read)
    }
}

/// A path that a step names.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Target {
    /// As the step gives it.
    pub written: String,
    /// Absolute and without `.` or `..`, with links left as they are. `None`: it is computed.
    pub named: Option<String>,
    /// With links resolved. `None`: it cannot be resolved ahead of time.
    pub real: Option<String>,
    /// Something is there now.
    pub exists: bool,
    /// What its content is. It is looked into only where the use makes that matter.
    pub reading: Reading,
    /// Confined code would miss what is there.
    pub is_hidden: bool,
    /// An agent's file tool writes it, and it is one of that agent's plans or notes.
    pub is_own_note: bool,
    /// It is a tree that is deleted, and may hold a secret or a file that configures programs.
    pub holds_guarded: bool,
}
