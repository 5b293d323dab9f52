//! The hooks that a command on a local repository can start.

/// One of git's hooks.
#[derive(Clone, Copy, Debug)]
pub struct Hook {
    /// The name of its file.
    pub name: &'static str,
    /// The subcommands that start it.
    pub started_by: &'static [&'static str],
    /// Every subcommand that writes can start it too.
    pub on_any_write: bool,
    /// Its first argument is a file in `.git`, with the commit message, which it may rewrite.
    pub edits_message: bool,
}

impl Hook {
    const fn new(name: &'static str, started_by: &'static [&'static str]) -> Self {
        Self { name, started_by, on_any_write: false, edits_message: false }
    }
}

const COMMITTING: &[&str] = &["cherry-pick", "commit", "merge", "pull", "rebase", "revert"];

/// Every hook, with those of a commit first.
pub const HOOKS: &[Hook] = &[
    Hook::new("pre-commit", &["commit"]),
    Hook { edits_message: true, ..Hook::new("prepare-commit-msg", COMMITTING) },
    Hook { edits_message: true, ..Hook::new("commit-msg", COMMITTING) },
    Hook::new("post-commit", COMMITTING),
    Hook::new("post-rewrite", &["commit", "pull", "rebase"]),
    Hook::new("pre-merge-commit", &["merge", "pull"]),
    Hook::new("post-merge", &["merge", "pull"]),
    Hook::new(
        "post-checkout",
        &["bisect", "checkout", "pull", "rebase", "restore", "switch", "worktree"],
    ),
    Hook::new("pre-rebase", &["pull", "rebase"]),
    Hook::new("pre-push", &["push"]),
    Hook::new("pre-auto-gc", &["commit", "fetch", "merge", "pull", "rebase"]),
    Hook { edits_message: true, ..Hook::new("applypatch-msg", &["am"]) },
    Hook::new("pre-applypatch", &["am"]),
    Hook::new("post-applypatch", &["am"]),
    Hook { on_any_write: true, ..Hook::new("reference-transaction", &[]) },
    Hook { on_any_write: true, ..Hook::new("post-index-change", &["describe", "diff", "status"]) },
];
