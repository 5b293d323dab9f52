//! Looks through a tree for what a recursive command would meet there.

use crate::effect::{Arg, Doubt, HOLE};
use crate::fs_view::FsView;
use crate::zone::{below, file_name, join, parent};
use crate::{Entry, EntryKind, Listing, Node, glob};
use approvald_base::places::{DEPENDENCY_FOLDERS, is_secret_file_name};

/// Which files below a directory a command reads.
#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub(crate) struct Sweep {
    /// It follows symbolic links.
    pub follows_links: bool,
    /// It opens the links among the files that it takes, without going into linked directories.
    pub opens_links: bool,
    /// It skips names that start with a dot.
    pub skips_hidden: bool,
    /// It skips what ignore files name.
    pub skips_ignored: bool,
    /// It takes only what git tracks, which a secret file that git ignores is assumed not to be.
    pub tracked: bool,
    /// If any are given, it reads the files that match one, hidden or ignored, and no others.
    pub only: Vec<String>,
    /// It skips the files with these names.
    pub except_files: Vec<String>,
    /// It skips the directories with these names.
    pub except_dirs: Vec<String>,
    /// The names are passed on unquoted, so odd ones are a hazard.
    pub needs_plain_names: bool,
}

/// Why a sweep is not proved harmless.
pub(crate) enum Hazard {
    /// It meets this secret.
    Secret(String),
    /// The tree is too large, cannot be read or is about to change.
    Unseen,
}

impl Sweep {
    /// What stands for its files when they are not proved safe. It keeps the name of a secret that
    /// is sought.
    pub fn any_file(&self, doubt: Doubt) -> Arg {
        match self.only.iter().find(|name| is_secret_file_name(name.trim_end_matches('*'))) {
            Some(name) => {
                let text = format!("{HOLE}/{}", name.trim_end_matches('*'));
                Arg { text, ..Arg::unknown(doubt) }
            }
            None => Arg::unknown(doubt),
        }
    }

    fn wants(&self, name: &str) -> bool {
        // Letter case, braces and directories in a pattern only ever widen what is assumed read.
        let matches = |pattern: &str| {
            glob::matches(pattern, name)
                || glob::matches(&pattern.to_lowercase(), &name.to_lowercase())
        };
        let may_match = |pattern: &String| match file_name(pattern).split_once('{') {
            None => matches(file_name(pattern)),
            Some((start, rest)) => rest.split_once('}').is_none_or(|(choices, end)| {
                rest.contains('{')
                    || choices.split(',').any(|it| matches(&[start, it, end].concat()))
            }),
        };
        (self.only.is_empty() || self.only.iter().any(may_match))
            && !is_excepted(&self.except_files, name)
    }
}

fn is_excepted(patterns: &[String], name: &str) -> bool {
    patterns.iter().any(|pattern| !pattern.contains('[') && glob::matches(pattern, name))
}

impl FsView<'_> {
    /// The first hazard that `sweep` meets below the resolved directory `root`.
    pub fn sweep(&mut self, root: &str, sweep: &Sweep) -> Result<(), Hazard> {
        if self.is_replaced_below(root) {
            return Err(Hazard::Unseen);
        }
        if self.context.holds_secret_place(root) {
            return Err(Hazard::Unseen);
        }
        let (mut todo, mut linked) = (vec![root.to_owned()], Vec::new());
        while let Some(dir) = todo.pop() {
            let listing = self.list(&dir).ok_or(Hazard::Unseen)?;
            if sweep.needs_plain_names && listing.odd_names {
                return Err(Hazard::Unseen);
            }
            for entry in listing.notable.iter().map(|&index| &listing.entries[index]) {
                let path = join(&dir, &entry.name);
                let is_dir = entry.kind == EntryKind::Directory;
                let relevant = match entry.kind {
                    EntryKind::Directory => !is_excepted(&sweep.except_dirs, &entry.name),
                    EntryKind::Link => {
                        sweep.follows_links || (sweep.opens_links && sweep.wants(&entry.name))
                    }
                    EntryKind::Other => sweep.wants(&entry.name) && self.context.is_secret(&path),
                };
                if !relevant || self.is_skipped(&path, entry, sweep) {
                    continue;
                }
                if entry.kind == EntryKind::Link {
                    let target = self.resolve("/", &path, true).ok_or(Hazard::Unseen)?;
                    if self.context.is_secret(&target.path) {
                        return Err(Hazard::Secret(target.path));
                    } else if !sweep.follows_links {
                        continue;
                    } else if self.context.holds_secret_place(&target.path) {
                        return Err(Hazard::Unseen);
                    } else if target.node == Node::Directory && !linked.contains(&target.path) {
                        linked.push(target.path.clone());
                        todo.push(target.path);
                    }
                } else if !is_dir || self.context.is_secret(&join(&path, "x")) {
                    return Err(Hazard::Secret(path));
                } else if sweep.follows_links
                    || sweep.opens_links
                    || sweep.needs_plain_names
                    || !DEPENDENCY_FOLDERS.contains(&entry.name.as_str())
                {
                    todo.push(path);
                }
            }
        }
        Ok(())
    }

    fn is_skipped(&mut self, path: &str, entry: &Entry, sweep: &Sweep) -> bool {
        if sweep.tracked && entry.kind == EntryKind::Other {
            return self.ignore_status(path, false, &[".gitignore"]) == Status::Ignored;
        }
        let named = !sweep.only.is_empty() && sweep.wants(&entry.name);
        if named || !(sweep.skips_ignored || sweep.skips_hidden) {
            return false;
        }
        let hidden = sweep.skips_hidden && entry.name.starts_with('.');
        let is_dir = entry.kind == EntryKind::Directory;
        // Reading ignore files for each plain directory would cost more than it saves.
        if is_dir && !hidden && parent(path).len() > self.top_level(path) {
            return false;
        }
        match self.ignore_status(path, is_dir, &[".rgignore", ".ignore", ".gitignore"]) {
            Status::Ignored => sweep.skips_ignored || hidden,
            Status::Unmentioned => hidden,
            Status::Kept => false,
        }
    }

    /// The length of the workspace root that holds `path`.
    fn top_level(&self, path: &str) -> usize {
        self.context.in_workspace(path).map_or(0, |rest| path.len() - rest.len())
    }

    /// What the ignore files of the repository around `path` say of it. `files` are their names,
    /// the strongest first. In doubt, the path is kept.
    fn ignore_status(&mut self, path: &str, is_dir: bool, files: &[&str]) -> Status {
        let (mut dirs, mut dir, mut in_repository) = (Vec::new(), path, false);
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
enum Status {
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
