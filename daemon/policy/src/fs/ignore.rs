//! What ignore files say of a path.

use approvald_base::places::DEPENDENCY_FOLDERS;
use approvald_base::places::path::{below, file_name, join, parent};

use super::view::FsView;
use crate::facts::{EntryKind, Listing, Node};
use crate::glob;

impl FsView<'_> {
    /// What the ignore files of the repository around `path` say of it. `files` are their names,
    /// the strongest first. In doubt, the path is kept.
    pub(super) fn ignore_status(&mut self, path: &str, is_dir: bool, files: &[&str]) -> Status {
        let mut dirs = Vec::new();
        let mut dir = path;
        let mut in_repository = false;
        while dir != "/" && !in_repository {
            dir = parent(dir);
            dirs.push(dir);
            in_repository = self.node(&join(dir, ".git")) != Node::Missing;
        }
        for file in files {
            for dir in &dirs {
                let Some(rules) = self.text(&join(dir, file)) else { return Status::Kept };
                let relative = below(path, dir).unwrap_or(path);
                match rules.lines().rev().find_map(|line| Status::by(line, relative, is_dir)) {
                    Some(Status::Ignored) if !in_repository => return Status::Unmentioned,
                    Some(status) => return status,
                    None => {}
                }
            }
        }
        Status::Unmentioned
    }

    /// Calls `visit` for each directory at or below `root` that git does not ignore. `None`: the
    /// tree could not be seen in full.
    pub fn visit_unignored(
        &mut self,
        root: &str,
        mut visit: impl FnMut(&str, &Listing),
    ) -> Option<()> {
        let mut todo = vec![root.to_owned()];
        while let Some(dir) = todo.pop() {
            let listing = self.list(&dir)?;
            visit(&dir, &listing);
            for entry in listing.notable.iter().map(|&index| &listing.entries[index]) {
                if entry.kind != EntryKind::Directory || entry.name == ".git" {
                    continue;
                }
                let path = join(&dir, &entry.name);
                let often_ignored =
                    dir == root || DEPENDENCY_FOLDERS.contains(&entry.name.as_str());
                if !often_ignored
                    || self.ignore_status(&path, true, &[".gitignore"]) != Status::Ignored
                {
                    todo.push(path);
                }
            }
        }
        Some(())
    }
}

#[derive(Clone, Copy, Eq, PartialEq)]
pub(super) enum Status {
    Ignored,
    Unmentioned,
    Kept,
}

impl Status {
    /// What one line of an ignore file says of a path that is relative to the file.
    fn by(line: &str, path: &str, is_dir: bool) -> Option<Self> {
        let (status, pattern) = match line.trim_end().strip_prefix('!') {
            Some(pattern) => (Self::Kept, pattern),
            None => (Self::Ignored, line.trim_end()),
        };
        if pattern.is_empty() || line.starts_with('#') || (pattern.ends_with('/') && !is_dir) {
            return None;
        }
        // Braces and named classes are read differently by different tools.
        if pattern.contains('{') || pattern.contains("[:") {
            return (status == Self::Kept).then_some(status);
        }
        let pattern = pattern.trim_end_matches('/');
        let matched = match pattern.strip_suffix("/**") {
            Some(dir) => glob::matches_path(&format!("{dir}/*/**"), path),
            None if pattern.contains('/') => glob::matches_path(pattern, path),
            None => glob::matches(pattern, file_name(path)),
        };
        matched.then_some(status)
    }
}
