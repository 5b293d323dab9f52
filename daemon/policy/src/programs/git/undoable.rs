//! Which git commands change only what undo saves: the work tree, the index, branches, tags and
//! stashes.

use std::path::Path;

use approvald_base::places::path::{file_name, join, parent, text};

use super::Git;
use crate::analysis::Analysis;
use crate::arg::Arg;
use crate::facts::{Node, Repository};
use crate::fs::Deleted;

/// Whether undo takes the command back in full. It runs in the project's own `repository`.
pub(super) fn covers(analysis: &mut Analysis<'_>, git: &Git<'_>, repository: &Repository) -> bool {
    let recurses = repository.setting("submodule.recurse").is_some();
    if recurses && !repository.nested.is_empty() {
        return false;
    }
    match git.verb {
        // Undo does not save what is known of a remote, and `branches` goes by that.
        "branch" => !git.call.has("-r --remotes --remote -a --all"),
        "commit" | "mv" | "rm" | "stash branch" | "stash clear" | "stash drop" | "tag"
        | "worktree prune" => true,
        "checkout" | "reset" | "restore" | "switch" => !discards_guarded(analysis, git, repository),
        "cherry-pick" | "merge" | "rebase" | "revert" => {
            !git.call.has("--abort --skip")
                || !has_guarded_change(analysis, repository, git.cwd, &[])
        }
        "clean" => !cleans_guarded(analysis, git, repository),
        "worktree add" => adds_beside_project(analysis, git),
        "worktree remove" => removes_own_tree(analysis, git),
        _ => false,
    }
}

fn discards_guarded(analysis: &mut Analysis<'_>, git: &Git<'_>, repository: &Repository) -> bool {
    let Some(pathspecs) = super::checkout::discarded(analysis) else { return false };
    let names_guarded = pathspecs.iter().any(|pathspec| {
        let real = analysis.target(git.cwd, &Arg::known(pathspec), false).0.real;
        real.is_none_or(|path| analysis.fs.is_guarded(&path))
    });
    names_guarded
        || git.call.has("--pathspec-from-file")
        || has_guarded_change(analysis, repository, git.cwd, &pathspecs)
}

/// Whether a guarded file among `pathspecs` may have changes that are not committed.
fn has_guarded_change(
    analysis: &mut Analysis<'_>,
    repository: &Repository,
    cwd: Option<&str>,
    pathspecs: &[String],
) -> bool {
    let mut args = vec!["HEAD", "--"];
    args.extend(pathspecs.iter().map(String::as_str));
    let Some(changed) = super::changed_paths(analysis, repository, cwd, "diff", &args) else {
        return true;
    };
    changed.iter().any(|path| analysis.fs.is_guarded(&join(text(&repository.work_tree), path)))
}

fn cleans_guarded(analysis: &mut Analysis<'_>, git: &Git<'_>, repository: &Repository) -> bool {
    let deleted = if git.call.has("-x -X -e --exclude") {
        Deleted::Untracked(repository)
    } else {
        Deleted::Unignored(repository)
    };
    let here = [Arg::known(".")];
    let roots = if git.call.operands.is_empty() { &here[..] } else { &git.call.operands };
    roots.iter().any(|root| {
        let root = if super::is_pattern(root) {
            Some(text(&repository.work_tree).to_owned())
        } else {
            analysis.target(git.cwd, root, false).0.real
        };
        root.is_none_or(|root| {
            analysis.fs.is_guarded(&root) || analysis.fs.holds_guarded(&root, deleted)
        })
    })
}

/// A work tree becomes part of the workspace, where confined code writes. So a new one must lie
/// beside the project. In the home, where programs look for folders by name, it must also be named
/// after the project.
fn adds_beside_project(analysis: &mut Analysis<'_>, git: &Git<'_>) -> bool {
    let Some(dir) = git.call.operands.first() else { return false };
    let Some(path) = analysis.target(git.cwd, dir, false).0.real else { return false };
    let Some(project) = analysis.context.workspace.root().map(text) else { return false };
    let is_shared = analysis.fs.places.is_too_wide(Path::new(parent(&path)));
    parent(&path) == parent(project)
        && analysis.fs.node(&path) == Node::Missing
        && !analysis.fs.is_guarded(&path)
        && (!is_shared || file_name(&path).starts_with(file_name(project)))
}

fn removes_own_tree(analysis: &mut Analysis<'_>, git: &Git<'_>) -> bool {
    let [dir] = &git.call.operands[..] else { return false };
    let Some(path) = analysis.target(git.cwd, dir, false).0.real else { return false };
    let Some(tree) = analysis.fs.known_repository(&path) else { return false };
    analysis.context.in_workspace(&path) == Some("")
        && tree.nested.is_empty()
        && !analysis.fs.holds_guarded(&path, Deleted::Untracked(&tree))
        && !has_guarded_change(analysis, &tree, Some(&path), &[])
}
