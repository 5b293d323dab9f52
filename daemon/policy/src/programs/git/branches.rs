//! Which pushes the permission `branches` covers.

use approvald_base::places::path::{below, join, text};

use super::refs::Refs;
use super::{Git, changed_paths, remote_urls, secrets};
use crate::analysis::Analysis;
use crate::cause::Cause;
use crate::facts::{Node, Repository};
use crate::step::{Effect, GitUse};

const BEYOND_ONE_BRANCH: &str =
    "-d --delete -f --force --mirror --prune --all --tags --follow-tags --repo -o";

/// The files and folders that tell a forge what to run, with its secrets, when a branch is pushed.
const CI_PATHS: &[&str] = &[
    ".buildkite",
    ".circleci",
    ".drone.yml",
    ".forgejo/workflows",
    ".gitea/workflows",
    ".github/actions",
    ".github/workflows",
    ".gitlab-ci.yml",
    ".gitlab/ci",
    ".travis.yml",
    ".woodpecker",
    ".woodpecker.yml",
    "Jenkinsfile",
    "azure-pipelines.yml",
    "bitbucket-pipelines.yml",
];

/// What the earlier parts of the line do to the repository.
#[derive(Default)]
struct Earlier {
    switches: bool,
    commits: bool,
    /// Code that is not checked runs, before a commit.
    commits_unseen_work: bool,
}

/// Whether the push only adds to, or leases, branches that are this clone's own. It runs in the
/// project's own `repository`.
pub(super) fn covers(analysis: &mut Analysis<'_>, git: &Git<'_>, repository: &Repository) -> bool {
    !git.call.has(BEYOND_ONE_BRANCH) && check(analysis, git, repository) == Some(true)
}

/// `None`: something that matters cannot be known.
fn check(analysis: &mut Analysis<'_>, git: &Git<'_>, repository: &Repository) -> Option<bool> {
    let earlier = earlier(analysis)?;
    let mut refs = Refs { analysis, repository };
    let current = if earlier.switches { None } else { refs.current_branch() };
    let remote = match git.call.operands.first() {
        Some(remote) => remote.text.as_str(),
        None => default_remote(repository, current.as_deref()?),
    };
    if remote_urls(repository).all(|(name, _)| name != remote) || pushes_more(repository, remote) {
        return Some(false);
    }

    let mut refspecs: Vec<&str> = git.call.operands.iter().skip(1).map(|it| &*it.text).collect();
    if refspecs.is_empty() {
        refspecs.push("HEAD");
    }
    let mut sources = Vec::new();
    for refspec in refspecs {
        let (source, branch) = ends(&mut refs, refspec, current.as_deref())?;
        // A lease that names its own expectation holds on a branch that was never fetched.
        let is_new = !refs.has(&format!("refs/remotes/{remote}/{branch}"))?
            && git.call.value("--force-with-lease").is_none();
        if refs.is_default(remote, &branch)?
            || !(is_new || refs.was_first_pushed(remote, &branch)?)
        {
            return Some(false);
        }
        sources.push(source);
    }
    if earlier.switches {
        sources.push("HEAD".into());
    }
    Some(!sends_guarded(analysis, git, repository, remote, &sources, &earlier)?)
}

fn earlier(analysis: &Analysis<'_>) -> Option<Earlier> {
    let mut earlier = Earlier::default();
    let mut ran_code = false;
    for step in &analysis.steps[..analysis.current] {
        match step.git {
            None | Some(GitUse::KeepsBranches) => {}
            Some(GitUse::StartsBranch) => earlier.switches = true,
            Some(GitUse::Commits) => {
                earlier.commits = true;
                earlier.commits_unseen_work |= ran_code;
            }
            Some(GitUse::Other) => return None,
        }
        ran_code |= step.effects.iter().any(|effect| {
            matches!(effect, Effect::Plain(cause, _) if cause.is_opaque() && *cause != Cause::GitHooks)
        });
    }
    Some(earlier)
}

/// What a command does to the branches that a later push on the line would send.
pub(super) fn use_of(git: &Git<'_>, only_reads: bool) -> GitUse {
    let is_remote_branch = |name: &str| {
        let mut remotes = git.repository.iter().flat_map(|it| remote_urls(it));
        remotes.any(|(remote, _)| below(name, remote).is_some())
    };
    let operands = &git.call.operands;
    let takes_remote_work = !git.call.has("--onto")
        && matches!(&operands[..], [upstream] if is_remote_branch(&upstream.text));
    match git.verb {
        _ if only_reads => GitUse::KeepsBranches,
        "add" | "mv" | "push" | "rm" => GitUse::KeepsBranches,
        "fetch" if operands.iter().all(|it| !it.text.contains(':')) => GitUse::KeepsBranches,
        "checkout" | "switch" if git.only_branches() => GitUse::StartsBranch,
        "commit" => GitUse::Commits,
        "merge" | "rebase" if takes_remote_work => GitUse::Commits,
        _ => GitUse::Other,
    }
}

fn default_remote<'r>(repository: &'r Repository, branch: &str) -> &'r str {
    let keys = [
        format!("branch.{branch}.pushremote"),
        "remote.pushdefault".into(),
        format!("branch.{branch}.remote"),
    ];
    keys.iter().find_map(|key| repository.setting(key)).unwrap_or("origin")
}

/// Whether a setting makes a push send other refs than those that it names.
fn pushes_more(repository: &Repository, remote: &str) -> bool {
    let is_off = |value: &str| matches!(value, "0" | "check" | "false" | "no" | "off");
    repository.settings.iter().any(|setting| {
        let of_remote = setting.key.strip_prefix(&format!("remote.{remote}."));
        match (setting.key.as_str(), of_remote) {
            ("push.default", _) => setting.value == "matching",
            ("push.followtags" | "push.recursesubmodules", _) | (_, Some("mirror")) => {
                !is_off(&setting.value)
            }
            ("push.pushoption", _) | (_, Some("push")) => true,
            _ => false,
        }
    })
}

/// The revision that `refspec` sends, and the branch that it goes to. `None`: it is no plain branch.
fn ends(refs: &mut Refs<'_, '_>, refspec: &str, current: Option<&str>) -> Option<(String, String)> {
    let (source, destination) = match refspec.split_once(':') {
        Some((source, destination)) => (source, Some(destination)),
        None => (refspec, None),
    };
    let (revision, local) = match source {
        "HEAD" | "@" => ("HEAD".to_owned(), current),
        _ => {
            let branch = branch_name(refs, source)?;
            let full_name = format!("refs/heads/{branch}");
            match (refs.has(&full_name)?, destination) {
                (true, _) => (full_name, Some(branch)),
                (false, Some(_)) => return None,
                // Either the line makes it where HEAD is, or the push fails.
                (false, None) => ("HEAD".to_owned(), Some(branch)),
            }
        }
    };
    let repository = refs.repository;
    let follows_upstream =
        matches!(repository.setting("push.default"), Some("upstream" | "tracking"));
    let destination = match destination {
        Some(destination) => destination,
        None if follows_upstream => {
            repository.setting(&format!("branch.{}.merge", local?)).or(local)?
        }
        None => local?,
    };
    Some((revision, branch_name(refs, destination)?.to_owned()))
}

/// `name` without `refs/heads/`, if git can take it for nothing but a branch.
fn branch_name<'n>(refs: &mut Refs<'_, '_>, name: &'n str) -> Option<&'n str> {
    let name = name.strip_prefix("refs/heads/").unwrap_or(name);
    let first = name.split('/').next().unwrap_or_default();
    let is_plain = name.starts_with(char::is_alphanumeric)
        && name.chars().all(|c| c.is_alphanumeric() || "#+-./_".contains(c))
        && !name.contains("..")
        && !name.ends_with("HEAD")
        && !matches!(first, "heads" | "notes" | "refs" | "remotes" | "stash" | "tags");
    if !is_plain {
        return None;
    }
    let is_other_ref =
        refs.has(&format!("refs/tags/{name}"))? || refs.has(&format!("refs/remotes/{name}"))?;
    (!is_other_ref).then_some(name)
}

/// Whether a commit that `remote` lacks, or that the line makes, changes what CI runs, or a secret.
fn sends_guarded(
    analysis: &mut Analysis<'_>,
    git: &Git<'_>,
    repository: &Repository,
    remote: &str,
    sources: &[String],
    earlier: &Earlier,
) -> Option<bool> {
    let is_ci = |path: &str| CI_PATHS.iter().any(|ci| below(path, ci).is_some());
    let mut args = vec!["--diff-merges=combined"];
    args.extend(sources.iter().map(String::as_str));
    let known = format!("--remotes={remote}");
    args.extend(["--not", &known, "--"]);
    let outgoing = changed_paths(analysis, repository, git.cwd, "log", &args)?;
    if outgoing.iter().any(|it| is_ci(it) || secrets::is_secret(analysis, repository, it)) {
        return Some(true);
    }
    if !earlier.commits {
        return Some(false);
    }
    let top = text(&repository.work_tree);
    let touches_ci = |path: &String| {
        let Some(path) = below(path, top).filter(|path| !path.is_empty()) else { return false };
        is_ci(path) || CI_PATHS.iter().any(|ci| below(ci, path).is_some())
    };
    if earlier.commits_unseen_work
        || analysis.fs.written.iter().chain(&analysis.fs.replaced).any(touches_ci)
    {
        return Some(true);
    }
    for against in [&["HEAD", "--"][..], &["--cached", "HEAD", "--"]] {
        if changed_paths(analysis, repository, git.cwd, "diff", against)?.iter().any(|it| is_ci(it))
        {
            return Some(true);
        }
    }
    has_untracked(analysis, repository, CI_PATHS.iter().map(|ci| join(top, ci)).collect())
}

/// Whether a file at or below one of `paths` is not tracked.
fn has_untracked(
    analysis: &mut Analysis<'_>,
    repository: &Repository,
    mut paths: Vec<String>,
) -> Option<bool> {
    while let Some(path) = paths.pop() {
        match analysis.fs.node(&path) {
            Node::Missing => {}
            Node::Directory => {
                let listing = analysis.fs.list(&path)?;
                paths.extend(listing.entries.iter().map(|entry| join(&path, &entry.name)));
            }
            _ if repository.tracks(&path) => {}
            _ => return Some(true),
        }
    }
    Some(false)
}
