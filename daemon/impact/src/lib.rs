//! Measures what a tool call would destroy, without running it.
//!
//! The policy names what is at stake, as [`Impact`]s. This crate counts it on the disk and in git, and words
//! the result: "deletes 214 files (3.1 MB); 3 are not in git". A count that could not be finished
//! says "at least", and what could not be measured at all says so.

mod bounds;
mod consequence;
mod files;
mod git;
mod history;
mod work_tree;

use std::{path::Path, time::Duration};

use approvald_policy::Impact;

use crate::git::Repositories;
pub use crate::{bounds::Bounds, consequence::Consequence};

/// How long a card waits for its measurements.
pub const TIME_LIMIT: Duration = Duration::from_millis(100);

/// Measures `impacts`. It blocks until the deadline at most, unless the file system itself hangs.
pub fn measure(impacts: &[Impact], bounds: &Bounds) -> Vec<Consequence> {
    let mut repositories = Repositories::new(bounds);
    let mut found = Vec::new();
    let mut deleted = Vec::new();
    let mut deletes_more = false;
    let mut overwritten: Vec<&Path> = Vec::new();
    for impact in impacts {
        match impact {
            Impact::Delete { paths, recursive } => {
                deleted.extend(paths.iter().map(|path| (path.as_path(), *recursive)));
            }
            Impact::DeleteUnknown => deletes_more = true,
            Impact::Overwrite { path } => overwritten.push(path),
            Impact::ThroughLink { written, target } => {
                found.push(format!("the link points to {} ({written})", target.display()).into());
            }
            Impact::DiscardChanges { dir, pathspecs, staged } => {
                found.extend(repositories.with(dir, "discards uncommitted changes", |git| {
                    work_tree::discard(git, pathspecs, *staged)
                }))
            }
            Impact::Clean { dir, flags, pathspecs } => {
                found.extend(repositories.with(dir, "deletes untracked files", |git| {
                    work_tree::clean(git, flags, pathspecs)
                }));
            }
            Impact::DropStash { dir, stash } => {
                found.extend(repositories.with(dir, "drops stashed work", |git| {
                    history::drop_stash(git, stash.as_deref()).map(Consequence::in_history)
                }));
            }
            Impact::DropBranch { dir, branch } => {
                found.extend(repositories.with(dir, "may drop commits", |git| {
                    history::drop_branch(git, branch).map(Consequence::in_history)
                }));
            }
            Impact::ForcePush { dir, remote, refspecs } => {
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
