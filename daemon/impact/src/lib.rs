//! Measures what a tool call would destroy, without running it.
//!
//! The policy names what is at [`Stake`]. This crate counts it on the disk and in git, and words
//! the result: "deletes 214 files (3.1 MB); 3 are not in git". A count that could not be finished
//! says "at least", and what could not be measured at all says so.

mod files;
mod git;
mod history;
mod work_tree;

use std::{
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use approvald_policy::Stake;

use crate::git::Repositories;

/// How long a card waits for its measurements.
pub const TIME_LIMIT: Duration = Duration::from_millis(100);

/// Where and for how long to measure.
#[derive(Clone, Debug)]
pub struct Bounds {
    /// A directory that confined code cannot write, for short-lived files.
    pub private_dir: PathBuf,
    /// The person's home, for git's own settings.
    pub user_home: PathBuf,
    /// When to stop counting.
    pub deadline: Instant,
}

impl Bounds {
    fn is_over(&self) -> bool {
        Instant::now() >= self.deadline
    }
}

/// One consequence of a call.
#[derive(Clone, Debug, Default)]
pub struct Consequence {
    /// It, in words. Names in it are raw: mask them and escape them.
    pub text: String,
    /// The files whose present content would be lost, as far as they were counted.
    pub files: Vec<PathBuf>,
    /// The size of those files, where it was added up.
    pub bytes: u64,
    /// It concerns commits or stashes, and not the work tree.
    pub in_history: bool,
    /// There may be more than was counted.
    pub partial: bool,
}

impl Consequence {
    fn in_history(text: String) -> Self {
        Self { in_history: true, ..text.into() }
    }
}

impl From<String> for Consequence {
    fn from(text: String) -> Self {
        Self { text, ..Self::default() }
    }
}

/// Measures `stakes`. It blocks until the deadline at most, unless the file system itself hangs.
pub fn measure(stakes: &[Stake], bounds: &Bounds) -> Vec<Consequence> {
    let mut repositories = Repositories::new(bounds);
    let mut found = Vec::new();
    let (mut deleted, mut deletes_more, mut overwritten) = (Vec::new(), false, Vec::<&Path>::new());
    for stake in stakes {
        match stake {
            Stake::Delete { paths, recursive } => {
                deleted.extend(paths.iter().map(|path| (path.as_path(), *recursive)));
            }
            Stake::DeleteUnknown => deletes_more = true,
            Stake::Overwrite { path } => overwritten.push(path),
            Stake::ThroughLink { written, target } => {
                found.push(format!("the link points to {} ({written})", target.display()).into());
            }
            Stake::DiscardChanges { dir, pathspecs, staged } => {
                found.extend(repositories.with(dir, "discards uncommitted changes", |git| {
                    work_tree::discard(git, pathspecs, *staged)
                }))
            }
            Stake::Clean { dir, flags, pathspecs } => {
                found.extend(repositories.with(dir, "deletes untracked files", |git| {
                    work_tree::clean(git, flags, pathspecs)
                }));
            }
            Stake::DropStash { dir, stash } => {
                found.extend(repositories.with(dir, "drops stashed work", |git| {
                    history::drop_stash(git, stash.as_deref()).map(Consequence::in_history)
                }));
            }
            Stake::DropBranch { dir, branch } => {
                found.extend(repositories.with(dir, "may drop commits", |git| {
                    history::drop_branch(git, branch).map(Consequence::in_history)
                }));
            }
            Stake::ForcePush { dir, remote, refspecs } => {
                // An empty refspec stands for what a bare `git push` sends.
                let current = [String::new()];
                for refspec in if refspecs.is_empty() { &current[..] } else { refspecs } {
                    found.extend(repositories.with(dir, "may overwrite pushed commits", |git| {
                        history::force_push(git, remote.as_deref(), refspec)
                            .map(Consequence::in_history)
                    }));
                }
            }
        }
    }
    // Deletions come last, since a large one uses all the time that is left, and are shown first.
    let overwrites = files::overwrite(overwritten, &mut repositories, bounds);
    let deletions = files::delete(deleted, deletes_more, &mut repositories, bounds);
    let mut all: Vec<_> = deletions.into_iter().chain(overwrites).chain(found).collect();
    all.dedup_by(|later, earlier| later.text == earlier.text && later.files == earlier.files);
    all
}
