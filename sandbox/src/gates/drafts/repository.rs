//! Tells a new repository that configures nothing, as `cargo new` and its kind make one.
//!
//! git starts programs that a repository's settings and hooks name, even for a shell's prompt. So
//! only files and settings that are known to be inert are accepted.

use std::path::Path;

use super::tree::{Entry, Tree};

const FILES: &[&str] = &[
    "AUTO_MERGE",
    "COMMIT_EDITMSG",
    "HEAD",
    "ORIG_HEAD",
    "description",
    "index",
    "info/exclude",
    "packed-refs",
];
/// Any file may lie in these.
const FOLDERS: &[&str] = &["logs", "objects", "refs", "reftable"];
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

/// Whether `tree`, the content of a `.git` folder, names no program, remote or other folder.
pub(super) fn is_plain(tree: &Tree) -> bool {
    tree.iter().all(|(name, entry)| match entry {
        Entry::Folder => true,
        Entry::Link(_) => false,
        Entry::File { bytes, .. } if name == Path::new("config") => {
            str::from_utf8(bytes).is_ok_and(are_plain_settings)
        }
        Entry::File { .. } => is_plain_file(name),
    })
}

fn is_plain_file(name: &Path) -> bool {
    let is_sample = name.starts_with("hooks") && name.extension().is_some_and(|it| it == "sample");
    // This can lend it the objects of any other repository.
    let is_pointer = name.starts_with("objects/info");
    let is_known = FILES.iter().any(|file| name == Path::new(file))
        || FOLDERS.iter().any(|folder| name.starts_with(folder));
    is_sample || (is_known && !is_pointer)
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
        is_plain(&[(name.into(), Entry::File { bytes: text.into(), mode: 0o644 })].into())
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
        assert!(holds_only_plain("hooks/pre-push.sample", "") && holds_only_plain("refs/a", ""));
        for name in
            ["hooks/pre-push", "commondir", "objects/info/alternates", "CONFIG", "branches/a"]
        {
            assert!(!holds_only_plain(name, ""), "{name}");
        }
        assert!(!is_plain(&[("refs".into(), Entry::Link("/".into()))].into()));
    }
}
