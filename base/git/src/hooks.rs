//! The hooks that a command on a local repository can start.

/// One of git's hooks.
#[derive(Clone, Copy, Debug)]
pub struct Hook {
    /// The name of its file.
    pub name: &'static str,
    /// The subcommands that start it.
    started_by: &'static [&'static str],
    /// Every subcommand that writes can start it too.
    on_any_write: bool,
    /// Its first argument is a file in `.git`, with the commit message, which it may rewrite.
    pub edits_message: bool,
}

impl Hook {
    const fn new(name: &'static str, started_by: &'static [&'static str]) -> Self {
        Self { name, started_by, on_any_write: false, edits_message: false }
    }

    /// Whether `verb` can start it. That is a subcommand, perhaps with more words: `stash branch`.
    pub fn is_started_by(&self, verb: &str, writes: bool) -> bool {
        let is_verb = |name: &&str| {
            verb.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with(' '))
        };
        (writes && self.on_any_write) || self.started_by.iter().any(is_verb)
    }
}

/// These start each other: `merge --continue` runs `commit`, and `pull` may run `rebase`, which may run
/// `merge` or `am`.
pub const COMMITTING: &[&str] =
    &["am", "cherry-pick", "commit", "merge", "pull", "rebase", "revert"];
const MERGING: &[&str] = &["merge", "pull", "rebase"];
const PATCHING: &[&str] = &["am", "pull", "rebase"];
const CHECKING_OUT: &[&str] =
    &["bisect", "checkout", "pull", "rebase", "restore", "stash branch", "switch", "worktree"];
const TIDYING: &[&str] = &[
    "am",
    "cherry-pick",
    "commit",
    "fetch",
    "gc",
    "maintenance",
    "merge",
    "pull",
    "rebase",
    "revert",
];

/// Every hook, with those of a commit first.
pub const HOOKS: &[Hook] = &[
    Hook::new("pre-commit", COMMITTING),
    Hook { edits_message: true, ..Hook::new("prepare-commit-msg", COMMITTING) },
    Hook { edits_message: true, ..Hook::new("commit-msg", COMMITTING) },
    Hook::new("post-commit", COMMITTING),
    Hook::new("post-rewrite", COMMITTING),
    Hook::new("pre-merge-commit", MERGING),
    Hook::new("post-merge", MERGING),
    Hook::new("post-checkout", CHECKING_OUT),
    Hook::new("pre-rebase", &["pull", "rebase"]),
    Hook::new("pre-push", &["push"]),
    Hook { edits_message: true, ..Hook::new("applypatch-msg", PATCHING) },
    Hook::new("pre-applypatch", PATCHING),
    Hook::new("post-applypatch", PATCHING),
    Hook::new("pre-auto-gc", TIDYING),
    Hook { on_any_write: true, ..Hook::new("reference-transaction", &[]) },
    Hook { on_any_write: true, ..Hook::new("post-index-change", &["describe", "diff", "status"]) },
];
