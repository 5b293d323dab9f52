//! `git`: what each subcommand does here, in this repository.

mod aliases;
mod branches;
mod checkout;
mod permissions;
mod refs;
mod secrets;
mod settings;
mod subcommands;
mod undoable;

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use approvald_base::places::path::{below, file_name, normalise, text};

use crate::analysis::Analysis;
use crate::arg::{Arg, Doubt, HOLE, cite};
use crate::catalogue::{Call, Does};
use crate::cause::Cause;
use crate::facts::{ChangedPaths, Discovery, GitQuery, Node, Repository};
use crate::fs::Sweep;
use crate::glob;
use crate::programs::table;
use crate::request::Origin;
use crate::stream::{Launch, Names, Stream};
use crate::zone::Zone;

pub(super) use self::permissions::{forge_hosts, is_own};
pub(super) use self::settings::{hooks_behind, remote_urls};

/// One git command, and where it runs.
struct Git<'g> {
    call: &'g Call<'g>,
    /// The subcommand, such as `stash pop`.
    verb: &'g str,
    /// The words after it.
    words: &'g [Arg],
    cwd: Option<&'g str>,
    repository: Option<Arc<Repository>>,
}

pub(crate) fn analyse(
    analysis: &mut Analysis<'_>,
    call: &Call<'_>,
    argv: &[Arg],
    launch: &Launch<'_>,
) -> Stream {
    let verb = match call.name.strip_prefix("git ") {
        Some("stage") => "add",
        verb => verb.unwrap_or_default(),
    };
    let words = &argv[call.subcommands.last().map_or(argv.len(), |last| last + 1)..];
    let discovery = repository(analysis, launch.cwd);
    let repository = match &discovery {
        Discovery::Found(repository) => Some(Arc::clone(repository)),
        _ => None,
    };
    let git = &Git { call, verb, words, cwd: launch.cwd, repository };
    let does = subcommands::class(analysis, git);
    permissions::note(analysis, git, &discovery, does);
    if let Some(words) = aliases::written_out(git) {
        analysis.current().plain_argv = words;
    }
    match own_sentence(git, does) {
        Some(sentence) => {
            analysis.say(does.cause(), sentence);
            table::by_traits(analysis, call);
        }
        None => table::by_class(analysis, call, does),
    }
    table::by_flags(analysis, call, launch);
    for flag in call.flags.iter().filter(|flag| flag.global && flag.name == "-c") {
        if !flag.value.as_ref().and_then(Arg::literal).is_some_and(settings::is_cosmetic) {
            analysis.say(Cause::InlineCode, "A setting given with `git -c` can start a program.");
        }
    }
    if let Some(word) = call
        .unexplained
        .filter(|_| !does.needs_proof() && !call.entry.flags.is_empty() && does != Does::Code)
    {
        table::unexplained(analysis, call, word);
    }
    secrets::analyse(analysis, git);
    if !matches!(does, Does::Read | Does::Code) {
        written_places(analysis, git, does);
    }
    match &discovery {
        Discovery::Absent => settings::shown_outside_repository(analysis, git),
        Discovery::Found(repository) => {
            settings::started_programs(analysis, repository, git, does, 0)
        }
        Discovery::Unknown => {
            analysis.say(Cause::GitSetting, "The repository's settings cannot be known in advance.")
        }
    }
    checkout::analyse(analysis, git, does);
    git.output()
}

/// What a command does, where its class would mislead. A remote may be a folder on this machine.
fn own_sentence(git: &Git<'_>, does: Does) -> Option<String> {
    let remote = git.call.operands.first().map_or("its remote".into(), |it| cite(&it.text));
    let deed = match (git.verb, does) {
        ("push", Does::Network) => format!("sends commits to {remote}"),
        ("pull", Does::Network) => format!("brings in commits from {remote}"),
        ("fetch", Does::Network) => format!("downloads commits from {remote}"),
        ("am", Does::History) => "applies patches as commits".into(),
        ("bisect" | "bisect run", Does::History) => "checks out other commits".into(),
        ("sparse-checkout", Does::History) => "changes which files are checked out".into(),
        ("submodule foreach", Does::History) => "runs a command in each submodule".into(),
        _ => return None,
    };
    Some(format!("`git {}` {deed}.", git.verb))
}

/// Whether git takes a pathspec for more than one path's name.
fn is_pattern(pathspec: &Arg) -> bool {
    pathspec.literal().is_none_or(|it| glob::has_wildcard(it) || it.starts_with(':'))
}

/// All the files that `git VERB ARGS` shows in `cwd`. `None`: git cannot say.
fn changed_paths(
    analysis: &mut Analysis<'_>,
    repository: &Repository,
    cwd: Option<&str>,
    verb: &str,
    args: &[&str],
) -> Option<Vec<String>> {
    query(analysis, repository, cwd, verb, args)
        .filter(|changed| changed.complete)
        .map(|it| it.paths)
}

/// The same, or as many as could be listed in time. `None`: git has refused.
fn query(
    analysis: &mut Analysis<'_>,
    repository: &Repository,
    cwd: Option<&str>,
    verb: &str,
    args: &[&str],
) -> Option<ChangedPaths> {
    let home = &analysis.context.machine.home;
    let query = GitQuery { repository, dir: Path::new(cwd?), home, verb, args };
    analysis.fs.changed_paths(&query)
}

/// The repository that git would use in `cwd` once the earlier parts of the line have run.
pub(crate) fn repository(analysis: &mut Analysis<'_>, cwd: Option<&str>) -> Discovery {
    let Some(dir) = cwd.and_then(|cwd| analysis.fs.resolve("/", cwd, true)) else {
        return Discovery::Unknown;
    };
    // A directory with a `HEAD` may have become a repository.
    if analysis.fs.written.iter().any(|path| file_name(path) == "HEAD") {
        return Discovery::Unknown;
    }
    let found = analysis.fs.repository(&dir.path);
    let Discovery::Found(repository) = &found else { return found };
    // git's own directory is out of reach of plain edits, but an included file may not be.
    let own = |file: &&PathBuf| {
        file.starts_with(&repository.common_dir) && !text(file).contains("..")
            || file.ends_with(".git")
    };
    for file in repository.sources.iter().filter(|file| !own(file)) {
        if analysis.context.may_change_meanwhile(&normalise("/", text(file))) {
            return Discovery::Unknown;
        }
        if analysis.fs.changes() > 0
            && analysis
                .fs
                .resolve("/", text(file), true)
                .is_none_or(|it| analysis.fs.is_written(&it.path))
        {
            return Discovery::Unknown;
        }
    }
    found
}

/// Adds where a command that is no mere query writes.
fn written_places(analysis: &mut Analysis<'_>, git: &Git<'_>, does: Does) {
    let Some(repository) = &git.repository else { return };
    let tree = text(&repository.work_tree);
    let store = text(&repository.common_dir);
    let git_dirs = &analysis.context.workspace.git_dirs;
    let uses_own_store = git_dirs.iter().any(|dir| below(store, text(dir)).is_some());
    // Any folder can hold a `.git` that points at the project's. A submodule's store points back.
    let is_submodule = uses_own_store && repository.setting("core.worktree").is_some();
    let is_projects = is_own(analysis, repository) || is_submodule;
    // A call-out runs on the project's repository, so any other was planted while it waited.
    let is_scratch = !uses_own_store
        && analysis.context.is_scratch(store)
        && analysis.request.origin == Origin::Agent;
    let inside = matches!(analysis.context.zone(tree), Zone::Workspace | Zone::Temp)
        && (is_projects || is_scratch);
    if git.verb == "worktree add" && analysis.request.origin == Origin::Script {
        analysis
            .say(Cause::MadeUp, "Confined code makes this call, and could redirect its folder.");
    }
    if !inside && !matches!(does, Does::Network | Does::RemoteLoss) {
        analysis.say(
            Cause::Outside,
            format!("The repository {} lies outside the workspace.", cite(tree)),
        );
    }
    if git.verb == "add" {
        let whole = git.call.operands.is_empty() || git.call.operands.iter().any(is_pattern);
        let found =
            git.call.operands.iter().map(|operand| analysis.target(git.cwd, operand, false));
        let dirs: Vec<String> =
            found.filter(|it| it.1 == Node::Directory).filter_map(|it| it.0.real).collect();
        analysis.fs.staged.extend(if whole { vec![tree.to_owned()] } else { dirs });
    }
}

impl Git<'_> {
    /// Whether it makes a branch where HEAD is, which leaves every file as it was.
    fn only_branches(&self) -> bool {
        matches!(self.verb, "checkout" | "switch")
            && self.call.has("-b -c --create")
            && self.call.operands.is_empty()
    }

    fn output(&self) -> Stream {
        let call = self.call;
        let only = |allowed: &str| {
            call.flags.iter().all(|it| it.global || allowed.split(' ').any(|name| name == it.name))
        };
        let revisions = call.operands.iter().all(|it| {
            it.literal().is_some_and(|it| !it.contains([' ', '*', '?', '[']) && !it.contains(".."))
        });
        match (self.verb, &self.repository, self.cwd) {
            ("rev-parse", Some(it), _)
                if call.operands.is_empty()
                    && only("--show-toplevel")
                    && call.has("--show-toplevel") =>
            {
                Stream::text(text(&it.work_tree))
            }
            ("merge-base", ..) if only("") => Stream::one(Doubt::Token),
            ("log", ..)
                if only("-NUM -n --max-count --reverse --no-merges --format")
                    && call.value("--format").is_some_and(|it| it.is("%H") || it.is("%h")) =>
            {
                Stream::one(Doubt::Token)
            }
            ("rev-list", ..) if only("--count") && call.has("--count") => {
                Stream::one(Doubt::Numbers)
            }
            ("rev-list", ..)
                if only("-NUM -n --max-count --reverse --no-merges --first-parent") =>
            {
                Stream::one(Doubt::Token)
            }
            ("rev-parse", ..)
                if only("--short --verify")
                    && revisions
                    && call.before_dashes.is_none()
                    && call.operands.len() == 1 =>
            {
                Stream::one(Doubt::Token)
            }
            ("ls-files", _, Some(cwd))
                if only("-z")
                    && call.operands.iter().all(|it| {
                        !it.text.contains("..") && !it.text.starts_with([':', '/', HOLE])
                    }) =>
            {
                let named = call
                    .operands
                    .iter()
                    .map(|it| it.literal().filter(|it| it.starts_with("*.")).map(str::to_owned));
                let only = named.collect::<Option<_>>().unwrap_or_default();
                let sweep = Sweep { only, opens_links: true, tracked: true, ..Sweep::default() };
                Stream::Names(Rc::new(Names {
                    cwd: cwd.into(),
                    roots: vec![Arg::known(".")],
                    sweep,
                    null: call.has("-z"),
                }))
            }
            _ => Stream::Unknown,
        }
    }
}
