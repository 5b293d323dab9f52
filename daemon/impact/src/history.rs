//! Commits and stashes that would be lost.

use approvald_base::figures::count;

use crate::git::Git;

pub fn drop_stash(git: Git, stash: Option<&str>) -> Option<String> {
    if !exists(git, "refs/stash")? {
        return Some("drops nothing: there is no stash now".into());
    }
    let Some(stash) = stash else {
        let (stashes, partial) = commits(git, &["--walk-reflogs", "refs/stash"])?;
        return Some(format!("drops {}", count(stashes, "stash", partial)));
    };
    let stash = if stash.parse::<u32>().is_ok() { &format!("stash@{{{stash}}}") } else { stash };
    let changes = |from_to: &[&str]| {
        let query = ["diff-tree", "-r", "-z", "--root", "--no-commit-id", "--name-only"];
        let output = git.query([&query, &["--end-of-options"][..], from_to, &["--"]].concat())?;
        Some((output.split(0).count(), output.partial))
    };
    let (tracked, partial) = changes(&[&format!("{stash}^"), stash])?;
    // Its third parent, if it has one, holds the untracked files.
    let (untracked, more) = changes(&[&format!("{stash}^3")]).unwrap_or((0, git.is_over()));
    let files = count(tracked + untracked, "file", partial || more);
    Some(format!("drops {stash}, which holds changes to {files}"))
}

pub fn drop_branch(git: Git, branch: &str) -> Option<String> {
    let name = format!("refs/heads/{branch}");
    if !exists(git, &name)? {
        return Some(format!("drops nothing: there is no branch {branch} now"));
    }
    let others = ["--not", &format!("--exclude={branch}"), "--branches", "--remotes", "--tags"];
    Some(match commits(git, &[&[name.as_str()][..], &others].concat())? {
        (0, _) => format!("every commit of {branch} is also on another branch or tag"),
        (number, partial) => {
            format!("{branch} holds {} on no other branch or tag", count(number, "commit", partial))
        }
    })
}

/// Compares with the remote as it was last fetched: measuring never uses the network.
pub fn force_push(git: Git, remote: Option<&str>, refspec: &str) -> Option<String> {
    let current = git.line(&["symbolic-ref", "--quiet", "HEAD"]);
    let current = current.as_deref().and_then(|name| name.strip_prefix("refs/heads/"));
    let of_branch = |key| git.setting(&format!("branch.{}.{key}", current?));
    let remote = remote
        .or_else(|| of_branch("pushremote"))
        .or_else(|| git.setting("remote.pushdefault"))
        .or_else(|| of_branch("remote"))
        .unwrap_or("origin");
    let (source, target) = match refspec.split_once(':') {
        Some(both) => both,
        None if refspec.is_empty() => match git.setting("push.default") {
            _ if git.setting(&format!("remote.{remote}.push")).is_some() => return None,
            Some("matching") => return None,
            Some("upstream" | "tracking") => ("HEAD", of_branch("merge")?),
            _ => ("HEAD", current?),
        },
        None if matches!(refspec, "HEAD" | "@") => ("HEAD", current?),
        None => (refspec, refspec),
    };
    let target = format!("{remote}/{}", target.strip_prefix("refs/heads/").unwrap_or(target));
    let theirs = format!("refs/remotes/{target}");
    if !exists(git, &theirs)? {
        return Some(format!("{target} has never been fetched, so what it holds is not known"));
    }
    if source.is_empty() {
        return Some(format!("deletes {target}"));
    }
    Some(match commits(git, &[&theirs, &format!("^{source}")])? {
        (0, _) => format!("overwrites no commit on {target}, as last fetched"),
        (number, partial) => {
            format!("overwrites {} on {target}, as last fetched", count(number, "commit", partial))
        }
    })
}

fn exists(git: Git, name: &str) -> Option<bool> {
    let listed = git.query(["for-each-ref", "--format=%(refname)", name])?;
    let found = listed.split(b'\n').any(|line| line == name.as_bytes());
    (found || !listed.partial).then_some(found)
}

/// How many commits are in `range`, and whether time ran out first.
fn commits(git: Git, range: &[&str]) -> Option<(usize, bool)> {
    let output = git.query([&["rev-list"], range, &["--"]].concat())?;
    let number = output.split(b'\n').count();
    (number > 0 || !output.partial).then_some((number, output.partial))
}
