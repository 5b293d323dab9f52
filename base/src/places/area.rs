//! Whose a path is.

use std::path::Path;

use super::{
    classifier::Places,
    homes::{in_any_home, is_shared_in_home},
    path::{below, file_name, parent, text},
    spelling::{fold, within},
    system::{PRIVATE_SYSTEM_PATHS, is_system},
    toolchains::{BESIDE_BIN, SHIMS, VISIBLE_IN_HOME},
};

/// The part of the machine in which a path lies. Secrets can lie in any of them.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Area {
    /// A work tree of the session, or its git directory.
    Workspace,
    /// A temp directory.
    Temp,
    /// The operating system and its packages.
    System,
    /// A toolchain or a package cache, or a folder of `PATH`.
    Toolchain,
    /// All else: the home, other homes, and data mounts. Confined code sees none of it.
    Private,
}

impl Places<'_> {
    /// The area in which `path` lies.
    pub fn area(&self, path: &Path) -> Area {
        let exact = path.to_string_lossy();
        let in_git_dir = || self.workspace.git_dirs.iter().any(|dir| path.starts_with(dir));
        if self.in_workspace(&exact).is_some() || in_git_dir() {
            return Area::Workspace;
        }
        if self.in_temp(&exact).is_some() {
            return Area::Temp;
        }
        let folded = fold(path);
        // In a container, the home can be the root directory.
        let in_home = self.home.parent().is_some() && within(&folded, &fold(self.home)).is_some();
        if !in_home && is_system(&folded) {
            Area::System
        } else if self.in_toolchain(&exact).is_some() {
            Area::Toolchain
        } else {
            Area::Private
        }
    }

    /// How many names deep `path` lies in the toolchain that holds it.
    pub(super) fn in_toolchain(&self, path: &str) -> Option<usize> {
        let depth = |rest: &str| rest.split_terminator('/').count();
        if let Some(in_home) = self.in_home_exactly(path)
            && let Some(rest) = VISIBLE_IN_HOME.iter().find_map(|dir| below(&in_home, dir))
        {
            return Some(depth(rest));
        }
        let on_path = |dir: &str| {
            let dir = dir.trim_end_matches('/');
            let is_managed = file_name(dir) == SHIMS && !self.is_too_wide(Path::new(parent(dir)));
            let dir = if is_managed { parent(dir) } else { dir };
            let beside = below(path, parent(dir))
                .filter(|_| file_name(dir) == "bin")
                .and_then(|rest| BESIDE_BIN.iter().find_map(|name| below(rest, name)));
            let rest = below(path, dir).or(beside)?;
            (dir.starts_with('/') && !self.is_too_wide(Path::new(dir))).then(|| depth(rest))
        };
        self.search_path.split(':').find_map(on_path)
    }

    /// Whether `dir` holds too much to be opened as one folder: a home or what lies above it, a
    /// folder that many programs share such as `~/.config`, or a whole drive.
    pub fn is_too_wide(&self, dir: &Path) -> bool {
        let dir = fold(dir);
        let is_drive = within(&dir, "/mnt").is_some_and(|rest| rest.len() <= 1);
        within(&fold(self.home), &dir).is_some()
            || self.in_homes(&dir).any(|rest| is_shared_in_home(&rest))
            || is_drive
    }

    /// Whether private files lie below `dir`, which is not private itself.
    pub fn holds_private(&self, dir: &Path) -> bool {
        let dir = fold(dir);
        within(&fold(self.home), &dir).is_some()
            || PRIVATE_SYSTEM_PATHS.iter().any(|private| within(private, &dir).is_some())
    }

    /// The folders that could be the top of another of the person's repositories around `path`,
    /// which is private. A repository at a home or among its programs' data does not count.
    pub(super) fn possible_work_trees<'p>(&self, path: &'p Path) -> impl Iterator<Item = &'p Path> {
        let is_possible = |dir: &&Path| {
            let folded = fold(dir);
            let rest = match below(text(dir), text(self.home)) {
                Some(rest) => rest,
                // Under WSL, the home on the Windows drive is the person's own.
                None if in_any_home(&folded).is_some() && !dir.starts_with("/mnt") => return false,
                None => in_any_home(&folded).unwrap_or(&folded),
            };
            !is_program_data(rest) && !self.is_too_wide(dir)
        };
        // A dot-folder between the repository and the path is the repository's own.
        path.ancestors().filter(is_possible)
    }
}

/// Whether `in_home`, a path relative to a home, is where programs keep their settings and data.
pub(super) fn is_program_data(in_home: &str) -> bool {
    in_home.split('/').any(|name| name.starts_with('.'))
        || ["AppData", "Library", "snap"].iter().any(|dir| within(in_home, dir).is_some())
}
