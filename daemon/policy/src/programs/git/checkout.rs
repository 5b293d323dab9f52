//! What a git command puts into the work tree.
//!
//! That may be a link in place of a file, which a later part of the line must not be proved on, or
//! a file that configures programs.

use approvald_base::places::has_config_name;
use approvald_base::places::path::{file_name, join, text};

use super::{Git, changed_paths, remote_urls};
use crate::analysis::Analysis;
use crate::arg::{Arg, cite};
use crate::catalogue::Does;
use crate::cause::Cause;
use crate::facts::{Node, Repository};
use crate::impact::Impact;
use crate::request::Origin;
use crate::step::Effect;

/// Subcommands that put another commit's content into the work tree.
const CHECKING_OUT: &[&str] = &[
    "checkout",
    "cherry-pick",
    "merge",
    "pull",
    "rebase",
    "revert",
    "stash apply",
    "stash branch",
    "stash pop",
    "switch",
];
const STASHING: &[&str] = &["stash", "stash push", "stash save"];
/// The project's own rules, which may be all that forbids something.
const OWN_RULES: &str = ".approvald.toml";

pub(super) fn analyse(analysis: &mut Analysis<'_>, git: &Git<'_>, does: Does) {
    if does == Does::Read || git.only_branches() {
        return;
    }
    let checks_out = CHECKING_OUT.contains(&git.verb);
    if checks_out {
        analysis.add(Effect::ChangesWorkTree);
    }
    let Some(repository) = git.repository.as_deref() else { return };
    let tree = text(&repository.work_tree);
    let revisions = incoming_revisions(analysis, git);
    for revision in &revisions {
        check_incoming(analysis, git, repository, revision);
    }
    if STASHING.contains(&git.verb) && git.call.has("-u --include-untracked") {
        let rules = join(tree, OWN_RULES);
        if analysis.fs.node(&rules) != Node::Missing && !repository.tracks(&rules) {
            analysis.say(Cause::Configures, format!("It would take `{OWN_RULES}` away."));
        }
    }
    if checks_out || !revisions.is_empty() {
        analysis.fs.change(tree, true);
    } else if STASHING.contains(&git.verb) || discarded(analysis).is_some() {
        takes_changes_back(analysis, git, repository);
    }
    let operands = &git.call.operands;
    let is_foreign = |it: &Arg| it.text.contains(':') || it.text.contains("/head");
    analysis.fs.fetched_foreign |= git.verb == "fetch" && operands.iter().any(is_foreign);
}

/// The pathspecs whose changes the command discards, if it does.
pub(super) fn discarded(analysis: &mut Analysis<'_>) -> Option<Vec<String>> {
    analysis.current().effects.iter().find_map(|effect| match effect {
        Effect::Impact(Impact::DiscardChanges { pathspecs, .. }) => Some(pathspecs.clone()),
        _ => None,
    })
}

/// Notes the files that get their committed content back.
fn takes_changes_back(analysis: &mut Analysis<'_>, git: &Git<'_>, repository: &Repository) {
    let tree = text(&repository.work_tree);
    let is_ignore_file = |path: &String| file_name(path) == ".gitignore";
    let changed = changed_paths(analysis, repository, git.cwd, "diff", &["HEAD", "--"]);
    match changed.filter(|paths| !paths.iter().any(is_ignore_file)) {
        Some(paths) => paths.iter().for_each(|path| analysis.fs.change(&join(tree, path), true)),
        None => analysis.fs.change(tree, true),
    }
}

/// The revisions whose files the command writes, as it spells them.
fn incoming_revisions(analysis: &mut Analysis<'_>, git: &Git<'_>) -> Vec<String> {
    let call = git.call;
    let operands = call.operands.iter();
    let named: Vec<&Arg> = match git.verb {
        "checkout" => {
            let paths = discarded(analysis).unwrap_or_default().len();
            operands.take(call.operands.len().saturating_sub(paths).min(1)).collect()
        }
        "switch" => operands.take(1).collect(),
        "reset" if call.has("--hard --merge --keep") => operands.take(1).collect(),
        "restore" => call.values("-s --source").collect(),
        "cherry-pick" | "merge" | "rebase" | "revert" => {
            operands.chain(call.values("--onto")).collect()
        }
        "stash apply" | "stash branch" | "stash pop" => {
            let stash = call.operands.get(usize::from(git.verb == "stash branch"));
            let stash = stash.map_or("0", |it| it.text.as_str());
            let is_number = stash.parse::<u32>().is_ok();
            return vec![if is_number { format!("stash@{{{stash}}}") } else { stash.into() }];
        }
        _ => Vec::new(),
    };
    let spelled = |it: &Arg| if it.is("-") { "@{-1}".into() } else { it.text.clone() };
    named.into_iter().filter(|it| !it.is("HEAD")).map(spelled).collect()
}

/// Adds the file that configures programs, if `revision` would change one.
fn check_incoming(
    analysis: &mut Analysis<'_>,
    git: &Git<'_>,
    repository: &Repository,
    revision: &str,
) {
    if analysis.fs.fetched_foreign {
        let text = "It checks out commits that are not fetched yet, and may change what configures programs.";
        return analysis.say(Cause::Configures, text);
    }
    // git takes a branch that only a remote has from there.
    let guesses = matches!(git.verb, "checkout" | "switch");
    let of_remotes =
        remote_urls(repository).filter(|_| guesses).map(|(it, _)| format!("{it}/{revision}"));
    let mut spellings = [revision.to_owned()].into_iter().chain(of_remotes);
    // A revision that git does not know makes the command fail.
    let Some(changed) = spellings.find_map(|it| {
        let (verb, words) = query(analysis, git, &it);
        let args: Vec<&str> = words.iter().map(String::as_str).collect();
        super::query(analysis, repository, git.cwd, verb, &args)
    }) else {
        return;
    };
    // Agents' instructions and commands are text, which starts nothing. An agent's own are checked
    // out all the time, but confined code has no business with them.
    let is_text = |path: &str| path.ends_with(".md") && analysis.request.origin != Origin::Script;
    let text = match changed.paths.iter().find(|path| has_config_name(path) && !is_text(path)) {
        Some(path) => format!("{} configures programs, and would change.", cite(path)),
        None if changed.complete => return,
        None => "The files that it would change cannot be listed in time.".into(),
    };
    analysis.say(Cause::Configures, text);
}

/// The query that lists what the command changes for `revision`.
fn query(
    analysis: &mut Analysis<'_>,
    git: &Git<'_>,
    revision: &str,
) -> (&'static str, Vec<String>) {
    let merged = format!("HEAD...{revision}");
    let (verb, words) = match git.verb {
        "cherry-pick" | "revert" => ("show", vec!["-m", "--end-of-options", revision]),
        // A stash's third parent, if it has one, holds its untracked files.
        verb if verb.starts_with("stash") => (
            "log",
            vec![
                "--first-parent",
                "-m",
                "--ignore-missing",
                "--no-walk",
                "--end-of-options",
                revision,
            ],
        ),
        "merge" | "rebase" => ("diff", vec!["--end-of-options", &merged]),
        _ => ("diff", vec!["--end-of-options", "HEAD", revision]),
    };
    let mut words: Vec<String> = words.into_iter().map(String::from).collect();
    if verb == "log" {
        words.push(format!("{revision}^3"));
    }
    words.push("--".into());
    words.extend(discarded(analysis).unwrap_or_default());
    (verb, words)
}
