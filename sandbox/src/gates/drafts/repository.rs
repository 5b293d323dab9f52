//! Decides what a new repository needs: no card, as for `cargo new`, or a card that shows it.
//!
//! git starts programs that a repository's settings and hooks name, even for a shell's prompt. It
//! does the same for each nested repository in the index. So only an empty repository, whose files
//! and settings are all known to be harmless, needs no card.

use std::{io, path::Path};

use approvald_git::{Index, Layout};

use super::{
    Change,
    tree::{Entry, Tree},
};

/// What `git init` writes, besides its settings and its sample hooks.
const EMPTY_FILES: &[&str] = &["HEAD", "description", "info/exclude"];
/// The folders in which git keeps its history.
const HISTORY_FOLDERS: &[&str] = &["logs", "objects", "refs", "reftable"];
const SETTINGS: &[(&str, &[&str])] = &[
    ("[commit]", &["gpgsign"]),
    (
        "[core]",
        &[
            "autocrlf",
            "bare",
            "filemode",
            "ignorecase",
            "logallrefupdates",
            "precomposeunicode",
            "repositoryformatversion",
            "symlinks",
        ],
    ),
    ("[extensions]", &["objectformat", "refstorage"]),
    ("[user]", &["email", "name"]),
];

/// Whether the new `.git` folder at `git_dir`, which is to hold `tree`, needs no card.
pub(super) fn needs_no_card(git_dir: &Path, tree: &Tree) -> bool {
    is_empty_and_plain(tree) && !git_dir.parent().is_none_or(has_tracked_files)
}

fn is_empty_and_plain(tree: &Tree) -> bool {
    tree.iter().all(|(name, entry)| match entry {
        Entry::Folder => true,
        Entry::Link(_) => false,
        Entry::File { bytes, .. } if name == Path::new("config") => {
            str::from_utf8(bytes).is_ok_and(are_plain_settings)
        }
        Entry::File { .. } => {
            is_sample_hook(name) || EMPTY_FILES.iter().any(|file| name == Path::new(file))
        }
    })
}

/// Whether a repository around `dir` tracks files in it. A new one would take over git commands there.
fn has_tracked_files(dir: &Path) -> bool {
    let Some(outer) = dir.parent().and_then(Layout::around) else { return false };
    match (Index::read(&outer), dir.strip_prefix(&outer.work_tree)) {
        (Ok(index), Ok(name)) => index.tracks_below(name),
        _ => true,
    }
}

/// The `changes` in `git_dir` as a card shows them. The index becomes a list of its files, the
/// history becomes one line, and folders and sample hooks are left out.
pub(super) fn readable(git_dir: &Path, changes: Vec<Change>) -> io::Result<Vec<Change>> {
    let (mut shown, mut has_history) = (Vec::new(), false);
    for mut change in changes {
        let name = change.path.strip_prefix(git_dir).unwrap_or(&change.path);
        match &change.after {
            Some(Entry::Folder) if change.before.is_none() && change.path != git_dir => continue,
            Some(Entry::File { .. }) if is_sample_hook(name) => continue,
            Some(Entry::File { .. }) | None if is_history(name) => {
                has_history = true;
                continue;
            }
            _ if name == Path::new("index") => {
                change.before = change.before.map(list_of_files).transpose()?;
                change.after = change.after.map(list_of_files).transpose()?;
            }
            _ => {}
        }
        shown.push(change);
    }
    if has_history {
        let after = Some(text_file("(commits and branches, which this card does not show)\n"));
        shown.push(Change { path: git_dir.join("objects"), before: None, after });
    }
    Ok(shown)
}

fn list_of_files(index: Entry) -> io::Result<Entry> {
    let Entry::File { bytes, .. } = &index else { return Ok(index) };
    let index = Index::parse(bytes)
        .ok_or_else(|| io::Error::other("The new repository's index cannot be read"))?;
    if let Some(nested) = index.nested_repositories().next() {
        let nested = nested.display();
        return Err(io::Error::other(format!(
            "The new repository tracks the repository {nested}, whose settings no card shows"
        )));
    }
    let lines = index.entries().map(|it| format!("(tracks) {}\n", it.path().display()));
    Ok(text_file(&lines.collect::<String>()))
}

fn text_file(text: &str) -> Entry {
    Entry::File { bytes: text.into(), mode: 0o644 }
}

fn is_sample_hook(name: &Path) -> bool {
    name.starts_with("hooks") && name.extension().is_some_and(|it| it == "sample")
}

fn is_history(name: &Path) -> bool {
    // A file in `objects/info` can lend it the objects of any other repository.
    HISTORY_FOLDERS.iter().any(|folder| name.starts_with(folder))
        && !name.starts_with("objects/info")
}

/// Only lines as git writes them pass, so that no line can be read in two ways.
fn are_plain_settings(text: &str) -> bool {
    let mut keys: &[&str] = &[];
    text.split('\n').filter(|line| !line.is_empty()).all(|line| {
        if let Some((_, known)) = SETTINGS.iter().find(|(section, _)| *section == line) {
            keys = known;
            return true;
        }
        line.trim_start_matches('\t').split_once(" = ").is_some_and(|(key, value)| {
            keys.contains(&key) && !value.contains(|it: char| it == '\\' || it.is_control())
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn holds_only_plain(name: &str, text: &str) -> bool {
        is_empty_and_plain(&[(name.into(), text_file(text))].into())
    }

    #[test]
    fn nothing_that_names_a_program_a_remote_or_another_folder_is_plain() {
        assert!(holds_only_plain("config", "[core]\n\tbare = false\n[user]\n\tname = A B\n"));
        for settings in [
            "[core]\n\tfsmonitor = ./run",
            "[core] fsmonitor = ./run",
            "[core]\n\tworktree = /",
            "[core]\n\tbare = false\r\tpager = ./run",
            "[user]\n\tname = a\\\n[core]\n\tbare = x",
            "[include]\n\tpath = ../more",
            "[remote \"origin\"]\n\turl = https://git.example/a",
            "\tname = a",
        ] {
            assert!(!holds_only_plain("config", settings), "{settings}");
        }
        assert!(holds_only_plain("hooks/pre-push.sample", "") && holds_only_plain("HEAD", ""));
        for name in ["hooks/pre-push", "commondir", "objects/info/alternates", "CONFIG", "index"] {
            assert!(!holds_only_plain(name, ""), "{name}");
        }
        assert!(!is_empty_and_plain(&[("refs".into(), Entry::Link("/".into()))].into()));
    }
}
