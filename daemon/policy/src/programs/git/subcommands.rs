//! The git subcommands whose effect depends on their flags and operands.

use std::path::PathBuf;

use approvald_base::places::PROJECT_CONFIG_NAMES;
use approvald_base::places::path::{below, file_name, normalise};

use super::Git;
use crate::analysis::Analysis;
use crate::arg::{Arg, Doubt, HOLE, cite};
use crate::catalogue::Does;
use crate::cause::Cause;
use crate::facts::Node;
use crate::glob;
use crate::impact::Impact;
use crate::programs::{files, table, transfer};
use crate::step::{Effect, Usage};

fn texts(args: &[Arg]) -> Vec<String> {
    args.iter().map(|arg| arg.text.clone()).collect()
}

/// What the command does, with the impact of a destructive one.
pub(super) fn class(analysis: &mut Analysis<'_>, git: &Git<'_>) -> Does {
    let call = git.call;
    let operands = &call.operands[..];
    match git.verb {
        "branch" => return branch(analysis, git),
        "checkout" => return checkout(analysis, git),
        "config" | "config get" | "config list" => return config(git),
        "fetch" | "ls-remote" | "remote show" | "remote update" if !git.names_own_remote() => {
            return Does::Network;
        }
        "fetch" if !git.destinations().all(|it| git.is_tracking_ref(it)) => return Does::Network,
        "push" => return push(analysis, git),
        "clean" if call.has("-n --dry-run") => return Does::Read,
        "clean" => {
            let flags = ["-d", "-x", "-X"].into_iter().filter(|flag| call.has(flag)).collect();
            add_impact(analysis, git, |dir| Impact::Clean {
                dir,
                flags,
                pathspecs: texts(operands),
            });
        }
        "reset" if call.has("--hard --merge") => return discards(analysis, git, &[], true),
        "reset" => {
            let moves = |it: &Arg| {
                let takes_no_path = call.has("--soft --keep");
                !it.is("HEAD")
                    && operands.len() == 1
                    && (takes_no_path || !is_surely_path(analysis, git, it))
            };
            if call.before_dashes != Some(0) && operands.first().is_some_and(moves) {
                return Does::History;
            }
        }
        "restore" if call.has("-W --worktree") || !call.has("-S --staged") => {
            return discards(analysis, git, operands, call.has("-S --staged -s --source"));
        }
        "switch" if call.has("-f --force --discard-changes") => {
            return discards(analysis, git, &[], true);
        }
        "switch" => {
            for name in call.values("-C --force-create") {
                moves_branch(analysis, git, name);
            }
        }
        "rm" if call.has("--cached -n --dry-run") => return Does::GitWrite,
        "rm" => {
            let recursive = call.has("-r");
            for path in operands.iter() {
                // git expands a pattern itself, so the files that it takes are not known.
                let doubt = if super::is_pattern(path) { Doubt::Word } else { Doubt::None };
                files::deletes(analysis, git.cwd, &Arg { doubt, ..path.clone() }, recursive);
            }
            if call.has("-f --force") {
                return Does::Destructive;
            }
        }
        "mv" => transfer::analyse(analysis, call, git.cwd),
        // git passes these on to `git log`, without the `--`.
        "stash list" if !operands.is_empty() => table::unexplained(analysis, call, &operands[0]),
        "stash drop" | "stash clear" => {
            let stash = operands.first().map_or("stash@{0}".into(), |it| it.text.clone());
            let stash = (git.verb == "stash drop").then_some(stash);
            add_impact(analysis, git, |dir| Impact::DropStash { dir, stash });
        }
        "stash" if !operands.is_empty() && call.before_dashes != Some(0) => {
            table::unexplained(analysis, call, &operands[0])
        }
        "tag" if call.has("-d --delete -f --force") => return Does::Destructive,
        "tag"
            if operands.is_empty()
                || call.has(
                    "-l --list -n --contains --no-contains --points-at --merged --no-merged",
                ) =>
        {
            return Does::Read;
        }
        "symbolic-ref" if operands.len() > 1 => return Does::History,
        "remote" | "worktree" | "submodule" | "notes" if !operands.is_empty() => {
            table::unexplained(analysis, call, &operands[0])
        }
        "apply" if call.has("--check --stat --numstat --summary") && !call.has("--apply") => {
            for patch in operands.iter() {
                analysis.uses(git.cwd, patch, Usage::Read);
            }
            return Does::Read;
        }
        "init" | "worktree add" => {
            let here = Arg::known(".");
            let made = analysis.uses(git.cwd, operands.first().unwrap_or(&here), Usage::Create);
            if let Some(dir) = made
                && git.verb == "worktree add"
            {
                analysis.fs.change(&dir, true);
            }
        }
        "worktree remove" => {
            for tree in operands {
                let real = analysis.target(git.cwd, tree, false).0.real;
                let paths = real.into_iter().map(PathBuf::from).collect();
                analysis.impact(Impact::Delete { paths, recursive: true });
            }
        }
        "clone" => clones_into(analysis, git),
        _ => {}
    }
    if call.entry.does == Does::Destructive
        || call.flags.iter().any(|it| it.does == Some(Does::Destructive))
    {
        analysis.add(Effect::ChangesWorkTree);
    }
    call.entry.does
}

/// Adds the folder that `git clone` fills.
fn clones_into(analysis: &mut Analysis<'_>, git: &Git<'_>) {
    let dir = match &git.call.operands[..] {
        [_, dir] => dir.clone(),
        [address] => {
            let name = address.text.trim_end_matches('/').trim_end_matches("/.git");
            address.part(name.rsplit(['/', ':']).next().unwrap_or(name).trim_end_matches(".git"))
        }
        _ => return,
    };
    if let Some(dir) = analysis.uses(git.cwd, &dir, Usage::Create) {
        let holds = |name: &&str| name.split_once('/').is_some_and(|it| it.0 == file_name(&dir));
        if PROJECT_CONFIG_NAMES.iter().any(holds) {
            analysis.say(
                Cause::Configures,
                format!("{} can hold what configures programs.", cite(&dir)),
            );
        }
        analysis.fs.change(&dir, true);
    }
}

fn add_impact(analysis: &mut Analysis<'_>, git: &Git<'_>, impact: impl FnOnce(PathBuf) -> Impact) {
    if let Some(dir) = git.cwd.and_then(|cwd| analysis.fs.resolve("/", cwd, true)) {
        analysis.impact(impact(dir.path.into()));
    }
}

fn discards(analysis: &mut Analysis<'_>, git: &Git<'_>, pathspecs: &[Arg], staged: bool) -> Does {
    add_impact(analysis, git, |dir| Impact::DiscardChanges {
        dir,
        pathspecs: texts(pathspecs),
        staged,
    });
    analysis.add(Effect::ChangesWorkTree);
    Does::Destructive
}

fn moves_branch(analysis: &mut Analysis<'_>, git: &Git<'_>, name: &Arg) {
    analysis.say(Cause::Destructive, format!("The branch {} may lose commits.", cite(&name.text)));
    add_impact(analysis, git, |dir| Impact::DropBranch { dir, branch: name.text.clone() });
}

/// Whether git may take the word as a path, and not as a revision.
fn is_pathspec(analysis: &mut Analysis<'_>, git: &Git<'_>, word: &Arg) -> bool {
    let extension = file_name(&word.text).rsplit_once('.').map(|(_, extension)| extension);
    let like_file =
        extension.is_some_and(|it| it.len() > 1 && it.bytes().all(|b| b.is_ascii_alphabetic()));
    let special = glob::has_wildcard(&word.text)
        || word.text.starts_with(':')
        || word.text.contains('\\')
        || word.text.ends_with('/');
    // An earlier checkout on the line does not turn a branch's name into a file's.
    let now = git.cwd.zip(word.literal()).map(|(cwd, path)| normalise(cwd, path));
    like_file
        || special
        || now.is_none_or(|path| {
            analysis.fs.node(&path) != Node::Missing || analysis.fs.is_written(&path)
        })
}

/// Whether git cannot take the word as a revision.
fn is_surely_path(analysis: &mut Analysis<'_>, git: &Git<'_>, word: &Arg) -> bool {
    let Some((cwd, name)) = git.cwd.zip(word.literal()) else { return false };
    if name.starts_with(":/") || !is_pathspec(analysis, git, word) {
        return false;
    }
    // git refuses a word that is both a file and a revision. A missing file may be a branch.
    let is_revision = |analysis: &mut Analysis<'_>, repository| {
        super::query(analysis, repository, git.cwd, "log", &["-0", "--end-of-options", name, "--"])
            .is_some()
    };
    analysis.fs.node(&normalise(cwd, name)) != Node::Missing
        || git
            .repository
            .as_deref()
            .is_none_or(|it| it.tracks(&normalise(cwd, name)) || !is_revision(analysis, it))
}

fn checkout(analysis: &mut Analysis<'_>, git: &Git<'_>) -> Does {
    let call = git.call;
    let operands = &call.operands[..];
    for name in call.values("-B") {
        moves_branch(analysis, git, name);
    }
    let revisions = match (call.before_dashes, operands.first()) {
        (Some(count), _) => count,
        (None, Some(_)) if call.has("-b -B --detach --orphan -t --track") => 1,
        (None, Some(first)) => usize::from(!is_pathspec(analysis, git, first)),
        (None, None) => 0,
    };
    let paths = &operands[revisions..];
    if !paths.is_empty() || call.has("-f --force -p --patch --ours --theirs --pathspec-from-file") {
        return discards(analysis, git, paths, revisions > 0 || paths.is_empty());
    }
    Does::GitWrite
}

fn branch(analysis: &mut Analysis<'_>, git: &Git<'_>) -> Does {
    let call = git.call;
    if call.has("-D -M -C -f --force") {
        let count = if call.has("-D -d --delete") { call.operands.len() } else { 1 };
        let skipped =
            if call.has("-M -C -m -c") { call.operands.len().saturating_sub(1) } else { 0 };
        for name in call.operands.iter().skip(skipped).take(count) {
            moves_branch(analysis, git, name);
        }
        return Does::Destructive;
    }
    if call.has("-d --delete") {
        analysis.say(Cause::Delete, "It deletes a branch that git finds merged.");
    }
    if call.has("-m --move") {
        analysis.say(Cause::History, "It renames a branch.");
    }
    let changes = call.has("-d --delete -m --move -c --copy -u --set-upstream-to --unset-upstream");
    let lists = call
        .has("-l --list --contains --no-contains --merged --no-merged --points-at --show-current");
    if !changes && (lists || call.operands.is_empty()) { Does::Read } else { Does::GitWrite }
}

fn config(git: &Git<'_>) -> Does {
    let call = git.call;
    let gets =
        git.verb != "config" || call.has("--get --get-all --get-regexp -l --list --get-urlmatch");
    let lone_key = matches!(&call.operands[..], [key] if key.text.contains('.'));
    if (gets || lone_key) && call.unexplained.is_none() { Does::Read } else { Does::Configures }
}

fn push(analysis: &mut Analysis<'_>, git: &Git<'_>) -> Does {
    let call = git.call;
    let refspecs = call.operands.get(1..).unwrap_or_default();
    let forced = call.has("-f --force --force-with-lease --mirror")
        || refspecs.iter().any(|it| it.text.starts_with('+'));
    let removes = call.has("-d --delete");
    let deletes =
        removes || call.has("--prune") || refspecs.iter().any(|it| it.text.starts_with(':'));
    if forced || deletes {
        let remote = call.operands.first().map(|remote| remote.text.clone());
        let refspecs = refspecs
            .iter()
            .map(|it| [if removes { ":" } else { "" }, it.text.trim_start_matches('+')].concat())
            .collect();
        add_impact(analysis, git, |dir| Impact::ForcePush { dir, remote, refspecs });
    }

    let elsewhere = call.has("--repo")
        || call.operands.first().is_some_and(|it| it.text.contains([':', '/', HOLE]));
    if forced || deletes || elsewhere { Does::RemoteLoss } else { Does::Network }
}

impl Git<'_> {
    /// The refs that the refspecs of a fetch or a pull write.
    pub(super) fn destinations(&self) -> impl Iterator<Item = &str> {
        self.call.operands.iter().skip(1).filter_map(|it| Some(it.text.split_once(':')?.1))
    }

    /// Whether `name` records a branch of the very remote that the command names.
    pub(super) fn is_tracking_ref(&self, name: &str) -> bool {
        let mut remotes = self.repository.iter().flat_map(|it| super::remote_urls(it));
        let named = self.call.operands.first().filter(|named| remotes.any(|it| named.is(it.0)));
        named.is_some_and(|remote| below(name, &format!("refs/remotes/{}", remote.text)).is_some())
    }

    /// Whether the command names no address: only a remote of the project, or none.
    pub(super) fn names_own_remote(&self) -> bool {
        let Some(repository) = &self.repository else { return false };
        let count = if self.call.has("--multiple") || self.verb.starts_with("remote") {
            usize::MAX
        } else {
            1
        };
        self.call.operands.iter().take(count).all(|remote| {
            let listed =
                super::remote_urls(repository).any(|(name, url)| remote.is(name) || remote.is(url));
            // git takes an unknown bare name as a local directory, which reaches no network.
            listed
                || remote
                    .literal()
                    .is_some_and(|it| it.chars().all(|c| c.is_alphanumeric() || "-_".contains(c)))
        })
    }
}
