//! Which permission covers a git command.

use approvald_base::places::path::{below, text};

use super::{Git, branches, remote_urls, undoable};
use crate::analysis::Analysis;
use crate::catalogue::Does;
use crate::facts::{Discovery, Repository};
use crate::permission::Permission;

/// Records the permission that covers the command, and whether it works in another repository.
pub(super) fn note(analysis: &mut Analysis<'_>, git: &Git<'_>, found: &Discovery, does: Does) {
    let own = git.repository.as_deref().filter(|it| is_own(analysis, it));
    let is_plain =
        git.call.unexplained.is_none() && git.words.iter().all(|it| it.literal().is_some());
    let permission = match (git.verb, own) {
        _ if does == Does::Read || git.call.unexplained.is_some() => None,
        // A commit's message may be anything.
        ("commit", Some(_)) => Some(Permission::Undoable),
        _ if !is_plain => None,
        ("push", Some(own)) => branches::covers(analysis, git, own).then_some(Permission::Branches),
        ("clone" | "fetch" | "ls-remote" | "pull" | "remote show" | "remote update", _) => {
            reads_forge(analysis, git, own).then_some(Permission::ForgeReads)
        }
        (_, Some(own)) => undoable::covers(analysis, git, own).then_some(Permission::Undoable),
        (_, None) => None,
    };
    let needs_repository = git.verb != "clone" && !matches!(found, Discovery::Absent);
    let step = analysis.current();
    step.permission = permission;
    step.is_elsewhere |= needs_repository && own.is_none();
    step.adds_work_tree = git.verb == "worktree add";
    step.git = Some(branches::use_of(git, does == Does::Read));
    // Its operands say where it connects, and what it sends there.
    if matches!(does, Does::Network | Does::RemoteLoss | Does::RemoteRead) {
        step.name_words = 0;
    }
}

/// Whether `repository` is the project's, and not one that is nested in it or lies elsewhere.
pub(crate) fn is_own(analysis: &Analysis<'_>, repository: &Repository) -> bool {
    let store = text(&repository.common_dir);
    analysis.context.in_workspace(text(&repository.work_tree)) == Some("")
        && analysis.context.workspace.git_dirs.iter().any(|dir| below(store, text(dir)).is_some())
}

/// The hosts of the project's remotes.
pub(crate) fn forge_hosts(analysis: &mut Analysis<'_>) -> Vec<String> {
    let root = analysis.context.workspace.root().map(text);
    let repository = root.and_then(|root| analysis.fs.known_repository(root));
    let urls = repository.iter().flat_map(|it| remote_urls(it));
    urls.filter_map(|(_, url)| forge_of(url)).collect()
}

/// The host of a git address. `None`: it is a local path, needs a helper program, or is spelled in a
/// way that git may read otherwise.
fn forge_of(address: &str) -> Option<String> {
    let authority = match address.split_once("://") {
        Some(("git" | "http" | "https" | "ssh", rest)) => rest.split('/').next()?,
        Some(_) => return None,
        None => address.split_once(':').filter(|(_, path)| !path.starts_with(':'))?.0,
    };
    let (user, place) = authority.rsplit_once('@').unwrap_or(("", authority));
    let (host, port) = place.split_once(':').unwrap_or((place, ""));
    let is_plain =
        |word: &str| word.bytes().all(|b| b.is_ascii_alphanumeric() || b"-._".contains(&b));
    let is_plain_user = user.split(':').all(is_plain) || is_web_login(address, user);
    let is_sure = is_plain_user && is_plain(host) && port.bytes().all(|b| b.is_ascii_digit());
    (is_sure && !host.is_empty()).then(|| host.to_ascii_lowercase())
}

/// Over HTTP, a name or a password may be percent-encoded.
fn is_web_login(address: &str, user: &str) -> bool {
    ["http://", "https://"].iter().any(|it| address.starts_with(it))
        && user.bytes().all(|b| b.is_ascii_alphanumeric() || b"%-.:_".contains(&b))
}

fn reads_forge(analysis: &mut Analysis<'_>, git: &Git<'_>, own: Option<&Repository>) -> bool {
    let operands = &git.call.operands;
    // A refspec may make a branch or advance one, but not force it.
    let forces = |refspec: &str| refspec.starts_with('+') && !refspec.contains(":refs/remotes/");
    if operands.iter().skip(1).any(|refspec| forces(&refspec.text)) {
        return false;
    }
    // With a wildcard, `--prune` deletes branches. And `branches` goes by the refs of remotes.
    let is_one_branch = |name: &str| !name.contains('*') && !name.contains("remotes/");
    if !git.destinations().all(|name| git.is_tracking_ref(name) || is_one_branch(name)) {
        return false;
    }
    let names_remote = own.is_some() && git.verb != "clone" && git.names_own_remote();
    let host = operands.first().and_then(|address| forge_of(&address.text));
    let names_forge = host.is_some_and(|host| forge_hosts(analysis).contains(&host));
    match git.verb {
        "clone" | "ls-remote" => names_remote || names_forge,
        "fetch" => names_remote || (names_forge && own.is_some() && !git.call.has("--multiple")),
        "pull" => {
            let is_listed = |name: &str| {
                own.is_some_and(|own| remote_urls(own).any(|(remote, _)| remote == name))
            };
            names_remote && operands.first().is_none_or(|remote| is_listed(&remote.text))
        }
        _ => names_remote,
    }
}
