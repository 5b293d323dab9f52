//! What ignore files say of a path.

use std::path::Path;

use approvald_base::places::path::{below, file_name, join, text};
use approvald_base::places::{DEPENDENCY_FOLDERS, Places};

use super::view::FsView;
use crate::facts::{EntryKind, Listing, Repository};
use crate::glob;

pub(super) const GIT_IGNORE_FILES: &[&str] = &[".gitignore"];
/// Those that ripgrep reads, the strongest first.
pub(super) const SEARCH_IGNORE_FILES: &[&str] = &[".rgignore", ".ignore", ".gitignore"];

impl FsView<'_> {
    /// What the ignore files of `repository` say of `path`, which lies in it. `names` are theirs,
    /// the strongest first. In doubt, the path is kept.
    pub(super) fn ignore_status(
        &mut self,
        path: &str,
        is_dir: bool,
        names: &[&str],
        repository: Option<&Repository>,
    ) -> Status {
        let top = repository.map_or("/", |repository| text(&repository.work_tree));
        let dirs = Path::new(path).ancestors().skip(1).map(text);
        let dirs: Vec<&str> = dirs.take_while(|dir| below(dir, top).is_some()).collect();
        let beside = names.iter().flat_map(|name| dirs.iter().map(|dir| (join(dir, name), *dir)));
        let places = self.places;
        let excludes = repository.into_iter().flat_map(|it| exclude_files(it, &places));
        for (file, dir) in beside.chain(excludes.map(|file| (file, top))) {
            let Some(rules) = self.text(&file) else { return Status::Kept };
            let relative = below(path, dir).unwrap_or(path);
            match rules.lines().rev().find_map(|line| Status::by(line, relative, is_dir)) {
                // Outside a repository, not every tool honours ignore files.
                Some(Status::Ignored) if repository.is_none() => return Status::Unmentioned,
                Some(status) => return status,
                None => {}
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
        let repository = self.known_repository(root);
        let mut todo = vec![root.to_owned()];
        while let Some(dir) = todo.pop() {
            let listing = self.list(&dir)?;
            visit(&dir, &listing);
            for entry in &listing.entries {
                if entry.kind != EntryKind::Directory || entry.name == ".git" {
                    continue;
                }
                let path = join(&dir, &entry.name);
                let often_ignored =
                    dir == root || DEPENDENCY_FOLDERS.contains(&entry.name.as_str());
                if !often_ignored
                    || self.ignore_status(&path, true, GIT_IGNORE_FILES, repository.as_deref())
                        != Status::Ignored
                {
                    todo.push(path);
                }
            }
        }
        Some(())
    }
}

/// The ignore files that apply to all of `repository` from outside its work tree: its own, and the
/// user's if there is no doubt which that is.
fn exclude_files(repository: &Repository, places: &Places<'_>) -> Vec<String> {
    let home = text(places.home);
    let mut files = vec![join(text(&repository.common_dir), "info/exclude")];
    let mut named = repository.settings.iter().filter(|it| it.key == "core.excludesfile");
    match (named.next(), named.next()) {
        (None, _) => {
            let usual = places.homes_of(".config/git/ignore").next();
            files.extend(usual.map(|file| text(&file).to_owned()));
        }
        (Some(only), None) if !only.local => match only.value.strip_prefix("~/") {
            Some(rest) => files.push(join(home, rest)),
            None if only.value.starts_with('/') => files.push(only.value.clone()),
            None => {}
        },
        _ => {}
    }
    files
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
