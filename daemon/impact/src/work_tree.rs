//! What git's own commands throw away in the work tree.

use approvald_base::figures::{count, size};

use crate::{consequence::Consequence, git::Git};

/// `staged`: changes that are only staged go too.
pub fn discard(git: Git, pathspecs: &[String], staged: bool) -> Option<Consequence> {
    let query =
        ["status", "--porcelain", "-z", "-uno", "--no-renames", "--ignore-submodules=all", "--"];
    let output = git.query(query.into_iter().chain(pathspecs.iter().map(String::as_str)))?;
    let changed = output.split(0).filter_map(|entry| match entry {
        [_, b' ', ..] if !staged => None,
        [_, _, b' ', name @ ..] => Some(git.file(name)),
        _ => None,
    });
    let mut files: Vec<_> = changed.collect();
    let partial = output.partial;
    let text = match files.len() {
        0 if !partial => "discards nothing: there are no such changes now".into(),
        number => format!("discards uncommitted changes in {}", count(number, "file", partial)),
    };
    // A file that was deleted has no content to lose.
    files.retain(|file| file.symlink_metadata().is_ok());
    Some(Consequence { files, partial, ..text.into() })
}

/// Lists what `git clean` would delete. That command is never run, not even with `--dry-run`.
pub fn clean(git: Git, flags: &[&str], pathspecs: &[String]) -> Option<Consequence> {
    let mut query = vec!["ls-files", "-z", "--others", "--full-name"];
    if flags.contains(&"-X") {
        query.extend(["--ignored", "--exclude-standard"]);
    } else if !flags.contains(&"-x") {
        query.push("--exclude-standard");
    }
    if !flags.contains(&"-d") && pathspecs.is_empty() {
        query.push("--directory");
    }
    query.push("--");
    query.extend(pathspecs.iter().map(String::as_str));

    let output = git.in_half_the_time().query(query)?;
    let mut files = Vec::new();
    let mut bytes = 0;
    let mut partial = output.partial;
    // Directories that it does not enter, and nested repositories, are listed with a slash.
    for name in output.split(0).filter(|name| !name.ends_with(b"/")) {
        if git.is_over() {
            partial = true;
            break;
        }
        let file = git.file(name);
        bytes += file.symlink_metadata().map_or(0, |file| file.len());
        files.push(file);
    }
    let text = match files.len() {
        0 if partial => return None,
        0 => "deletes no file that exists now".into(),
        number => format!("deletes {} ({})", count(number, "untracked file", partial), size(bytes)),
    };
    Some(Consequence { files, bytes, partial, ..text.into() })
}
