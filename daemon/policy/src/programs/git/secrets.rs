//! The secrets that a git command would show or store.

use std::path::Path;

use approvald_base::places::path::{below, file_name, join, normalise, text};
use approvald_base::places::{Reading, has_secret_name, is_secret_file_name};

use super::Git;
use crate::analysis::Analysis;
use crate::arg::{Arg, Doubt, cite};
use crate::cause::Cause;
use crate::facts::{GitQuery, Node, Repository};
use crate::fs::{Purpose, Sweep};
use crate::glob;
use crate::step::{Effect, Usage};

/// Subcommands that print or store the content of the paths that they are given.
const TAKING_PATHS: &[&str] = &[
    "add",
    "annotate",
    "archive",
    "blame",
    "cat-file",
    "commit",
    "diff",
    "diff-files",
    "diff-index",
    "diff-tree",
    "format-patch",
    "grep",
    "hash-object",
    "log",
    "show",
    "whatchanged",
];
/// Subcommands that show changes only when asked for a patch.
const LISTING: &[&str] =
    &["diff-files", "diff-index", "diff-tree", "log", "stash list", "stash show", "whatchanged"];
/// Flags with which a listing of commits or changes shows content, or searches it.
const PATCH_FLAGS: &str = "-p -u --patch -L -U --unified --word-diff -G -S -W --function-context \
    --cc -c --patch-with-stat --patch-with-raw --color-words --binary --dd --remerge-diff \
    --diff-merges --check";
/// Flags that take the place of the patch.
const SUMMARY_FLAGS: &str =
    "--stat --name-only --name-status --numstat --shortstat --quiet -s --no-patch";
/// The starts of the flags that write, or that would change a list of names.
const NOT_FOR_QUERIES: &[&str] = &[
    "--check",
    "--color",
    "--decorate",
    "--exit-code",
    "--format",
    "--graph",
    "--line-prefix",
    "--name-status",
    "--notes",
    "--oneline",
    "--output",
    "--pretty",
    "--quiet",
    "--relative",
];

pub(super) fn analyse(analysis: &mut Analysis<'_>, git: &Git<'_>) {
    let call = git.call;
    let has_patch = call.has(PATCH_FLAGS);
    let is_summary = !has_patch && (LISTING.contains(&git.verb) || call.has(SUMMARY_FLAGS));
    // A blob, named as `REV:PATH`, is printed whatever the flags say.
    let has_blob = git.verb == "show" && call.operands.iter().any(is_blob);
    let stores = matches!(git.verb, "add" | "commit");
    if TAKING_PATHS.contains(&git.verb) && (stores || !is_summary || has_blob) {
        named_paths(analysis, git);
    }
    // A blob that is named by its id may be any file.
    for blob in call.values("--blob") {
        let path = blob.literal().and_then(|it| it.rsplit_once(':')).map(|it| it.1);
        if path.is_none_or(has_secret_name) {
            analysis.say(Cause::Secret, format!("{} may hold secrets.", cite(&blob.text)));
        }
    }
    let Some(repository) = &git.repository else { return };
    let tree = text(&repository.work_tree);
    let lists_names =
        matches!(git.verb, "ls-files" | "rev-parse" | "status") && !call.has("-v --verbose");
    if !lists_names && analysis.fs.reading(tree) != Reading::Free {
        analysis.uses(None, &Arg::known(tree), Usage::Read);
    }
    match git.verb {
        "add" if !call.has("-n --dry-run") => {
            if !call.has("-u --update") {
                stages_untracked(analysis, git, tree);
            }
            stages_tracked(analysis, git, repository);
        }
        "commit" => {
            if call.has("-a --all") || !call.operands.is_empty() {
                stages_tracked(analysis, git, repository);
            }
            if call.has("-v") {
                shows_changes(analysis, git, repository);
            }
        }
        "stash" | "stash create" | "stash push" | "stash save" => {
            if call.has("-u --include-untracked") {
                stages_untracked(analysis, git, tree);
            }
            stages_tracked(analysis, git, repository);
        }
        "update-index" if call.has("--again") || !call.operands.is_empty() => {
            stages_tracked(analysis, git, repository);
        }
        "merge" | "pull" | "rebase" if stashes_first(git, repository) => {
            stages_tracked(analysis, git, repository);
        }
        "mv" | "rm" => {
            analysis.fs.staged_secret |= tracked_secret(analysis, git, repository).is_some();
        }
        "status" if call.has("-v --verbose") => shows_changes(analysis, git, repository),
        "grep" => searches_tracked(analysis, git, repository),
        "diff" | "show" | "range-diff" if !is_summary => shows_changes(analysis, git, repository),
        verb if LISTING.contains(&verb) && !is_summary => shows_changes(analysis, git, repository),
        _ => {}
    }
}

fn stashes_first(git: &Git<'_>, repository: &Repository) -> bool {
    git.call.has("--autostash")
        || repository.settings.iter().any(|it| it.key.ends_with(".autostash"))
}

fn is_blob(operand: &Arg) -> bool {
    operand.text.contains(':') && !operand.text.starts_with(":/") && !is_exclusion(operand)
}

fn is_exclusion(pathspec: &Arg) -> bool {
    [":!", ":^", ":(exclude"].iter().any(|start| pathspec.text.starts_with(start))
}

/// Whether a pathspec is a plain path, and no pattern.
fn is_plain(pathspec: &Arg) -> bool {
    pathspec.literal().is_some_and(|it| !glob::has_wildcard(it) && !it.starts_with(':'))
}

/// The operands that may be pathspecs.
fn pathspecs<'g>(git: &Git<'g>) -> &'g [Arg] {
    let operands = &git.call.operands[..];
    match git.verb {
        "merge" | "pull" | "rebase" | "stash create" | "stash save" => &[],
        "grep" if !git.call.has("-e -f") => operands.get(1..).unwrap_or_default(),
        _ => operands,
    }
}

/// Adds the files that the command names.
fn named_paths(analysis: &mut Analysis<'_>, git: &Git<'_>) {
    let call = git.call;
    let operands = pathspecs(git);
    let is_outside = |arg: &Arg| arg.text.starts_with('/') || arg.text.starts_with("..");
    // `git diff` compares any two paths if one of them lies outside the repository.
    let compares = git.verb == "diff"
        && operands.len() == 2
        && (git.repository.is_none() || operands.iter().any(is_outside));
    let takes_untracked = compares || call.has("--no-index --untracked --no-exclude-standard");
    let sweep = if git.verb == "grep" { Sweep::default() } else { Sweep::copying(false) };
    for operand in operands.iter().chain(call.values("-L")) {
        let path = operand.part(operand.text.rsplit([':', ')']).next().unwrap_or_default());
        let name = file_name(&path.text);
        let seeks_env =
            name.len() > 2 && name.starts_with(['.', '*']) && glob::matches(name, ".env");
        if takes_untracked {
            analysis.sweeps(git.cwd, operand, &sweep);
        } else if is_exclusion(operand) {
            continue;
        } else if seeks_env || (git.cwd.is_none() && is_secret_file_name(name)) {
            analysis.say(Cause::Secret, format!("{} holds secrets.", cite(&path.text)));
        } else if has_secret_name(&path.text)
            || is_outside(&path)
            || operand.doubt >= Doubt::Word
            || git.verb == "hash-object"
            || (git.verb == "add" && is_plain(operand))
        {
            analysis.uses(git.cwd, &path, Usage::Read);
        } else if analysis.context.guards_paths() && path.literal().is_some() {
            analysis.uses(git.cwd, &path, Usage::Mention);
        }
    }
    if takes_untracked && (operands.is_empty() || !operands.iter().all(is_plain)) {
        let top = git.repository.as_ref().map_or(".", |it| text(&it.work_tree));
        analysis.sweeps(git.cwd, &Arg::known(top), &sweep);
    }
}

/// Adds the secrets among the untracked files that the command stores.
fn stages_untracked(analysis: &mut Analysis<'_>, git: &Git<'_>, tree: &str) {
    let operands = pathspecs(git);
    let (exclusions, operands): (Vec<_>, Vec<_>) = operands.iter().partition(|it| is_exclusion(it));
    let excluded = exclusions.iter().filter_map(|it| it.literal());
    let excluded =
        excluded.filter_map(|it| it.strip_prefix(":!").or(it.strip_prefix(":(exclude)")));
    let sweep = Sweep {
        purpose: Purpose::Stage,
        skips_ignored: !git.call.has("-f --force"),
        except_paths: excluded.filter_map(|path| Some(normalise(git.cwd?, path))).collect(),
        ..Sweep::default()
    };
    if operands.is_empty() {
        analysis.meets_below(tree, tree, &sweep);
    }
    for operand in operands {
        if is_plain(operand) {
            let (target, node) = analysis.target(git.cwd, operand, false);
            if let Some(dir) = target.real.filter(|_| node == Node::Directory) {
                analysis.meets_below(&dir, &operand.text, &sweep);
            } else if node.is_unknown() {
                analysis.meets_below(tree, tree, &sweep);
            }
            continue;
        }
        // In a pathspec a star crosses folders, so only an extension narrows the files.
        let extension =
            operand.literal().filter(|it| !it.starts_with(':')).and_then(|it| it.rsplit_once("*."));
        let extension = extension
            .map(|(_, end)| end)
            .filter(|end| end.bytes().all(|b| b.is_ascii_alphanumeric()));
        let only = extension.map(|end| format!("*.{end}")).into_iter().collect();
        analysis.meets_below(tree, tree, &Sweep { only, ..sweep.clone() });
    }
}

/// Adds the tracked secrets whose changes the command stores.
fn stages_tracked(analysis: &mut Analysis<'_>, git: &Git<'_>, repository: &Repository) {
    let Some(secret) = tracked_secret(analysis, git, repository) else { return };
    let pathspecs: Option<Vec<&str>> = pathspecs(git).iter().map(Arg::literal).collect();
    let args = [&["--"], &pathspecs.unwrap_or_default()[..]].concat();
    if let Some(secret) =
        changed_secret(analysis, git, repository, "diff", &args).unwrap_or(Some(secret))
    {
        let text =
            format!("Staging would take the changes to {}, which holds secrets.", cite(&secret));
        analysis.add(Effect::MeetsSecret(text));
    }
}

fn searches_tracked(analysis: &mut Analysis<'_>, git: &Git<'_>, repository: &Repository) {
    let Some(secret) = tracked_secret(analysis, git, repository) else { return };
    let text = format!("Searching the repository would meet {}.", cite(&secret));
    // The sandbox can keep a file from the search, but not what the repository holds of it.
    let is_revision = |it: &Arg| is_plain(it) && !analysis.target(git.cwd, it, false).0.exists;
    if git.call.has("--cached") || pathspecs(git).iter().any(is_revision) {
        analysis.add(Effect::MeetsSecret(text));
    } else {
        analysis.say(Cause::MaySeeSecret, text);
    }
}

/// Adds the secret that a diff or a log would show.
fn shows_changes(analysis: &mut Analysis<'_>, git: &Git<'_>, repository: &Repository) {
    let call = git.call;
    let only_blobs =
        git.verb == "show" && !call.operands.is_empty() && call.operands.iter().all(is_blob);
    if only_blobs || call.has("--no-index") {
        return;
    }
    let tracked = tracked_secret(analysis, git, repository);
    let has_revisions = call.before_dashes.unwrap_or(call.operands.len()) > 0;
    let is_of_work_tree = git.verb == "diff" && !has_revisions && !call.has("--cached --staged");
    if is_of_work_tree && tracked.is_none() {
        return;
    }
    let listed =
        if analysis.fs.staged_secret { None } else { listed_secret(analysis, git, repository) };
    let text = match (listed, tracked) {
        (Some(Some(secret)), _) => format!("It would show {}, which holds secrets.", cite(&secret)),
        (None, Some(secret)) => format!("It could show {}, which holds secrets.", cite(&secret)),
        (Some(None), _) | (None, None) => return,
    };
    analysis.add(Effect::MeetsSecret(text));
}

/// The secret among the files that the command shows, if any. `None`: git cannot say.
fn listed_secret(
    analysis: &mut Analysis<'_>,
    git: &Git<'_>,
    repository: &Repository,
) -> Option<Option<String>> {
    if git.call.unexplained.is_some() {
        return None;
    }
    let words = git
        .words
        .iter()
        .filter(|word| git.verb != "show" || word.text.starts_with('-') || !is_blob(word));
    let mut args = words.map(Arg::literal).collect::<Option<Vec<_>>>()?;
    args.retain(|word| !NOT_FOR_QUERIES.iter().any(|start| word.starts_with(start)));
    match git.verb {
        "range-diff" => None,
        // `git status -vv` shows what is staged and what is not.
        "commit" | "status" => changed_secret(analysis, git, repository, "diff", &["HEAD", "--"]),
        "stash list" => changed_secret(
            analysis,
            git,
            repository,
            "log",
            &["-g", "-m", "--first-parent", "refs/stash", "--"],
        ),
        "stash show" => {
            let stash = git.call.operands.first().map_or("0", |it| it.text.as_str());
            let stash =
                if stash.parse::<u32>().is_ok() { &format!("stash@{{{stash}}}") } else { stash };
            changed_secret(
                analysis,
                git,
                repository,
                "show",
                &["-m", "--end-of-options", stash, "--"],
            )
        }
        verb => changed_secret(analysis, git, repository, verb, &args),
    }
}

/// The same for the files that `git VERB ARGS` shows.
fn changed_secret(
    analysis: &mut Analysis<'_>,
    git: &Git<'_>,
    repository: &Repository,
    verb: &str,
    args: &[&str],
) -> Option<Option<String>> {
    let dir = Path::new(git.cwd?);
    let query = GitQuery { repository, dir, home: &analysis.context.machine.home, verb, args };
    let changed = analysis.fs.changed_paths(&query)?;
    let secret = changed.paths.into_iter().find(|path| is_secret(analysis, repository, path));
    (secret.is_some() || changed.complete).then_some(secret)
}

/// A tracked secret that the command's operands may cover, relative to the work tree.
fn tracked_secret(
    analysis: &mut Analysis<'_>,
    git: &Git<'_>,
    repository: &Repository,
) -> Option<String> {
    if repository.secret_named.is_empty() {
        return None;
    }
    // One operand that is a revision or a pattern may lead anywhere.
    let existing = |operand: &Arg| {
        let (target, node) = analysis.target(git.cwd, operand, false);
        target.real.filter(|_| node != Node::Missing)
    };
    let named: Option<Vec<String>> = pathspecs(git).iter().map(existing).collect();
    let named = named.unwrap_or_default();
    let is_covered = |name: &&String| {
        let path = join(text(&repository.work_tree), name);
        named.is_empty() || named.iter().any(|dir| below(&path, dir).is_some())
    };
    let mut covered = repository.secret_named.iter().filter(is_covered);
    covered.find(|name| is_secret(analysis, repository, name)).cloned()
}

/// Whether a file that git has, or once had, is a secret. Only its name can make it one.
pub(super) fn is_secret(analysis: &mut Analysis<'_>, repository: &Repository, name: &str) -> bool {
    has_secret_name(name)
        && analysis.fs.is_secret(&join(text(&repository.work_tree), name)) != Some(false)
}
