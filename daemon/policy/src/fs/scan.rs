//! Looks through a tree for the secrets that a recursive command would meet there.

use std::path::Path;
use std::sync::Arc;

use approvald_base::places::path::{below, file_name, join, parent, text};
use approvald_base::places::{Area, DEPENDENCY_FOLDERS, Reading};

use super::ignore::{GIT_IGNORE_FILES, SEARCH_IGNORE_FILES, Status};
use super::sweep::{Purpose, Sweep, is_excepted};
use super::view::FsView;
use crate::facts::{EntryKind, Node, Repository};

/// Why a sweep is not proved harmless. A later variant is worse.
#[derive(Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) enum Hazard {
    /// The tree is too large, cannot be read or is about to change.
    Unseen,
    /// It meets this secret, which the sandbox would keep from it.
    Hidden(String),
    /// It stages this repository in a dependency folder, whose settings confined code can change.
    Repository(String),
    /// It meets this secret or private file, and only a card can stop that.
    Exposed(String),
}

impl FsView<'_> {
    /// The worst hazard that `sweep` meets below the resolved directory `root`.
    pub fn sweep(&mut self, root: &str, sweep: &Sweep) -> Result<(), Hazard> {
        let repository = self.known_repository(root);
        let mut scan =
            Scan { fs: self, sweep, pending: Vec::new(), linked: Vec::new(), worst: None };
        // What git has checked out is tracked, and so is not staged anew.
        let may_change = match sweep.purpose {
            Purpose::Stage => scan.fs.imported,
            Purpose::Search | Purpose::Copy => scan.fs.is_replaced_below(root),
        };
        if may_change {
            scan.note(Hazard::Unseen);
        }
        scan.start_at(root.to_owned(), repository);
        while !matches!(scan.worst, Some(Hazard::Exposed(_)))
            && let Some(dir) = scan.pending.pop()
        {
            scan.visit(dir);
        }
        scan.worst.map_or(Ok(()), Err)
    }
}

struct Scan<'s, 'a> {
    fs: &'s mut FsView<'a>,
    sweep: &'s Sweep,
    pending: Vec<Dir>,
    /// The directories that links have led to.
    linked: Vec<String>,
    worst: Option<Hazard>,
}

struct Dir {
    path: String,
    repository: Option<Arc<Repository>>,
}

impl Scan<'_, '_> {
    fn note(&mut self, hazard: Hazard) {
        if self.worst.as_ref().is_none_or(|worst| *worst < hazard) {
            self.worst = Some(hazard);
        }
    }

    fn start_at(&mut self, path: String, repository: Option<Arc<Repository>>) {
        let is_kernels = ["/proc", "/sys"].iter().any(|dir| below(&path, dir).is_some());
        if is_kernels || self.fs.places.holds_private(Path::new(&path)) {
            return self.note(Hazard::Unseen);
        }
        // The system may make its keys at any time, and with another user's rights.
        let dir = Path::new(&path);
        if self.fs.places.area(dir) == Area::System && self.fs.places.holds_secret_place(dir) {
            self.note(Hazard::Unseen);
        }
        self.pending.push(Dir { path, repository });
    }

    fn visit(&mut self, mut dir: Dir) {
        let Some(listing) = self.fs.list(&dir.path) else { return self.note(Hazard::Unseen) };
        if self.sweep.needs_plain_names && listing.odd_names {
            self.note(Hazard::Unseen);
        }
        let is_packaged = self.fs.places.is_packaged_below(Path::new(&dir.path));
        if is_packaged && self.sweep.purpose == Purpose::Stage && listing.has(".git") {
            let outer = self.fs.known_repository(parent(&dir.path));
            if outer.is_some_and(|outer| !outer.tracks(&dir.path)) {
                self.note(Hazard::Repository(dir.path.clone()));
            }
        }
        let is_top = dir.repository.as_ref().is_some_and(|it| text(&it.work_tree) == dir.path);
        if !is_top && listing.has(".git") {
            if self.sweep.purpose == Purpose::Stage && dir.repository.is_some() {
                // Git stores a nested repository as the id of its commit.
                if self.fs.known_repository(&dir.path).is_some() {
                    return;
                }
            } else {
                dir.repository = self.fs.known_repository(&dir.path);
            }
        }
        let holds_secret_place = self.fs.places.holds_secret_place(Path::new(&dir.path));
        for (entry, &is_notable) in listing.entries.iter().zip(&listing.notable) {
            let needs_look = is_notable || holds_secret_place || entry.name.starts_with("config");
            if is_packaged && !needs_look {
                continue;
            }
            let path = join(&dir.path, &entry.name);
            match entry.kind {
                _ if self.sweep.except_paths.contains(&path) => {}
                EntryKind::Directory => self.meet_dir(path, &dir),
                EntryKind::Link => self.meet_link(&path, &dir),
                EntryKind::Other if !self.sweep.wants(&path) => {}
                EntryKind::Other => self.meet_file(path, &dir, needs_look),
            }
        }
    }

    fn meet_dir(&mut self, path: String, around: &Dir) {
        let name = file_name(&path);
        let is_tracked = around.repository.as_ref().map(|it| it.tracks_below(&path));
        let is_git_data = if name == ".git" {
            self.sweep.purpose == Purpose::Stage
        } else {
            name == "objects" && around.path.contains("/.git")
        };
        if is_git_data
            || is_excepted(&self.sweep.except_dirs, name)
            || (self.sweep.tracked && is_tracked == Some(false))
        {
            return;
        }
        // A folder with tracked files is seldom ignored, and finding out costs more than a visit.
        let may_be_skipped = name.starts_with('.') || is_tracked != Some(true);
        if may_be_skipped && self.is_skipped(&path, true, around) {
            return;
        }
        let is_staged_already = self.sweep.purpose == Purpose::Stage && is_tracked == Some(true);
        if !is_staged_already && self.fs.places.is_secret_place(Path::new(&path)) {
            self.meet_secret(path);
        } else {
            self.pending.push(Dir { path, repository: around.repository.clone() });
        }
    }

    fn meet_file(&mut self, path: String, dir: &Dir, needs_look: bool) {
        let is_tracked = dir.repository.as_ref().map(|repository| repository.tracks(&path));
        let is_passed_over = match is_tracked {
            Some(true) => !needs_look || self.sweep.purpose == Purpose::Stage,
            Some(false) => self.sweep.tracked,
            None => false,
        };
        // One more secret that the sandbox hides would change nothing.
        let is_moot = matches!(self.worst, Some(Hazard::Hidden(_))) && self.is_hidden(&path);
        if is_passed_over || is_moot {
            return;
        }
        let is_secret = self.fs.is_secret(&path);
        if is_secret == Some(false) || self.is_skipped(&path, false, dir) {
            return;
        }
        match is_secret {
            Some(_) => self.meet_secret(path),
            None => self.note(Hazard::Unseen),
        }
    }

    fn meet_link(&mut self, path: &str, dir: &Dir) {
        let is_opened =
            self.sweep.follows_links || (self.sweep.opens_links && self.sweep.wants(path));
        if !is_opened || self.is_skipped(path, false, dir) {
            return;
        }
        let Some(target) = self.fs.resolve("/", path, true) else {
            return self.note(Hazard::Unseen);
        };
        let is_dir = target.node == Node::Directory;
        if is_dir && (!self.sweep.follows_links || self.linked.contains(&target.path)) {
            return;
        }
        match self.fs.reading(&target.path) {
            Reading::Secret | Reading::Private => self.meet_secret(target.path),
            Reading::Unknown => self.note(Hazard::Unseen),
            Reading::Free if is_dir => {
                self.linked.push(target.path.clone());
                let repository = self.fs.known_repository(&target.path);
                self.start_at(target.path, repository);
            }
            Reading::Free => {}
        }
    }

    fn meet_secret(&mut self, path: String) {
        self.note(if self.is_hidden(&path) { Hazard::Hidden(path) } else { Hazard::Exposed(path) });
    }

    /// Whether a search in the sandbox would go on without the secret at `path`. The sandbox knows
    /// the system's secrets by their places, and does not look inside packages.
    fn is_hidden(&self, path: &str) -> bool {
        if self.sweep.purpose != Purpose::Search {
            return false;
        }
        let folder = parent(path);
        match self.fs.places.area(Path::new(path)) {
            Area::Workspace => {
                DEPENDENCY_FOLDERS.contains(&file_name(folder))
                    || !self.fs.places.is_packaged_below(Path::new(folder))
            }
            Area::System | Area::Toolchain => self.fs.places.is_secret_place(Path::new(path)),
            Area::Temp | Area::Private => false,
        }
    }

    /// Whether the sweep passes over `path` because it is hidden or ignored.
    fn is_skipped(&mut self, path: &str, is_dir: bool, dir: &Dir) -> bool {
        let repository = dir.repository.as_deref();
        if self.sweep.purpose == Purpose::Stage {
            return self.sweep.skips_ignored
                && self.fs.ignore_status(path, is_dir, GIT_IGNORE_FILES, repository)
                    == Status::Ignored;
        }
        let is_hidden = self.sweep.skips_hidden && file_name(path).starts_with('.');
        if self.sweep.picks(path) || !(self.sweep.skips_ignored || is_hidden) {
            return false;
        }
        match self.fs.ignore_status(path, is_dir, SEARCH_IGNORE_FILES, repository) {
            Status::Ignored => true,
            Status::Unmentioned => is_hidden,
            Status::Kept => false,
        }
    }
}
