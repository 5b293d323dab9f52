//! What confined code may do at each path. Both backends are drawn from this.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Bound,
    path::{Path, PathBuf},
};

use crate::stand_ins::StandIns;

/// Whether the backend can put one file or folder in another's place. Seatbelt can only refuse.
pub(crate) const CAN_MOUNT: bool = cfg!(target_os = "linux");

/// What holds at a path and below it, down to the next rule.
#[derive(Clone, Debug, Eq, PartialEq)]
pub(crate) enum Access {
    Read,
    Write,
    /// It can be read, and takes writes that are thrown away.
    Cache,
    /// A new and empty folder takes its place, for as long as the command runs.
    Scratch,
    /// An empty folder that takes no writes takes its place.
    Hidden,
    /// A folder that cannot be opened takes its place.
    Locked,
    /// This file takes its place, read-only.
    Replaced(PathBuf),
    /// This copy takes its place, and takes the writes. Only the guard makes such a rule.
    #[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux has a guard"))]
    Draft(PathBuf),
    /// This file or folder takes its place, and takes writes. Confined code must not be able to
    /// change the path that leads to it.
    Redirected(PathBuf),
    /// It holds sockets that may be connected to.
    Sockets,
    /// A link that lies in a hidden folder, and is needed.
    Link(PathBuf),
}

/// The rules, a folder's before those below it. Their paths lead through no links.
#[derive(Clone, Debug, Default)]
pub(crate) struct Layout {
    pub rules: BTreeMap<PathBuf, Access>,
    pub stand_ins: StandIns,
    /// The gateway's port, where the sandbox shares the machine's loopback.
    pub gateway_port: Option<u16>,
    /// The command's own temp folder, where the backend can allow Unix sockets only by their path.
    pub own_temp_dir: Option<PathBuf>,
    /// The paths whose rules the guard puts into force, once the backend has built the rest.
    late: BTreeSet<PathBuf>,
}

impl Layout {
    pub fn new(stand_ins: StandIns) -> Self {
        Self { stand_ins, ..Self::default() }
    }

    pub fn set(&mut self, path: impl Into<PathBuf>, access: Access) {
        self.rules.insert(path.into(), access);
    }

    /// The rule in force at `path`. Without one, it can be read.
    pub fn rule(&self, path: &Path) -> Option<(&PathBuf, &Access)> {
        path.ancestors().find_map(|dir| self.rules.get_key_value(dir))
    }

    pub fn shows(&self, path: &Path) -> bool {
        use Access::{Hidden, Locked, Replaced, Scratch};
        !matches!(self.rule(path), Some((_, Scratch | Hidden | Locked | Replaced(_))))
    }

    /// Whether confined code gets nothing of the file at `path`, not even a copy without credentials.
    #[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux has a guard"))]
    pub fn withholds(&self, path: &Path) -> bool {
        match self.rule(path) {
            Some((_, Access::Replaced(stand_in))) => {
                *stand_in == self.stand_ins.unreadable()
                    || stand_in.starts_with(self.stand_ins.gated_dir())
            }
            _ => !self.shows(path),
        }
    }

    /// Whether confined code can change the real file at `path`.
    pub fn lets_write(&self, path: &Path) -> bool {
        matches!(self.rule(path), Some((_, Access::Write)))
    }

    /// Makes `path` readable, if it exists, also by way of a link. Returns where it really is.
    pub fn reveal(&mut self, path: &Path) -> Option<PathBuf> {
        let real = real(path)?;
        if !self.shows(&real) {
            self.set(&real, Access::Read);
        }
        if real != path && !self.shows(path) {
            self.set(path, Access::Link(real.clone()));
        }
        Some(real)
    }

    /// Puts a link to `target` at `path`, if that lies in a folder that the sandbox shows as empty.
    pub fn link_if_hidden(&mut self, path: &Path, target: &Path) -> bool {
        let is_hidden =
            matches!(self.rule(path), Some((dir, Access::Hidden | Access::Scratch)) if dir != path);
        // Seatbelt would take the rule for leave to read what is really there.
        let is_possible = CAN_MOUNT || path.is_symlink();
        let links = is_hidden && is_possible && !self.has_rules_below(path);
        if links {
            self.set(path, Access::Link(target.into()));
        }
        links
    }

    /// Makes what `path` leads to read-only, if it is writable.
    pub fn protect(&mut self, path: &Path) {
        if let Some(real) = real(path).filter(|real| self.lets_write(real)) {
            self.set(real, Access::Read);
        }
    }

    /// Hides what `path` leads to, if it shows.
    pub fn hide(&mut self, path: &Path) {
        if let Some(real) = real(path).filter(|real| self.shows(real)) {
            let access = if real.is_dir() {
                Access::Hidden
            } else {
                Access::Replaced(self.stand_ins.unreadable())
            };
            self.set(real, access);
        }
    }

    /// Makes opening what `path` leads to fail, if it shows, and returns where it really is. For a
    /// search it is empty instead, so that the search goes on.
    pub fn cover_secret(&mut self, path: &Path, for_search: bool) -> Option<PathBuf> {
        let real = real(path).filter(|real| self.shows(real))?;
        let access = match (real.is_dir(), for_search) {
            // The person may have opened one file in it.
            (true, false) if !self.has_rules_below(&real) => Access::Locked,
            (true, _) => Access::Hidden,
            (false, false) => Access::Replaced(self.stand_ins.unreadable()),
            (false, true) => Access::Replaced(self.stand_ins.empty()),
        };
        self.set(&real, access);
        Some(real)
    }

    pub fn has_rules_below(&self, dir: &Path) -> bool {
        self.ruled_within(dir).any(|path| path != dir)
    }

    /// The paths that have a rule, among `top` and all below it.
    pub fn ruled_within<'a>(&'a self, top: &'a Path) -> impl Iterator<Item = &'a PathBuf> {
        let from_top = self.rules.range::<Path, _>((Bound::Included(top), Bound::Unbounded));
        from_top.map(|(path, _)| path).take_while(move |path| path.starts_with(top))
    }

    /// Leaves to the guard the rules that only take something away from a folder that shows.
    pub fn leave_to_guard(&mut self) {
        use Access::{Hidden, Locked, Read, Replaced};
        // From the inside out, since a folder's rule has to be in force before those below it.
        let mut has_early_below = BTreeSet::new();
        for (path, access) in self.rules.iter().rev() {
            let takes_away = match access {
                Read => !has_early_below.contains(path.as_path()),
                Hidden | Locked | Replaced(_) => !self.has_rules_below(path),
                _ => false,
            };
            if takes_away && path.parent().is_some_and(|dir| self.shows(dir)) {
                self.late.insert(path.clone());
            } else {
                has_early_below.extend(path.ancestors());
            }
        }
    }

    /// Drops the rules for paths that have gone since they were made. False if there were none.
    pub fn drop_vanished(&mut self) -> bool {
        let count = self.rules.len();
        self.rules.retain(|path, access| {
            matches!(access, Access::Scratch | Access::Link(_) | Access::Redirected(_))
                || path.symlink_metadata().is_ok()
        });
        self.rules.len() < count
    }

    /// The rules that the backend itself puts into force.
    pub fn early_rules(&self) -> impl Iterator<Item = (&PathBuf, &Access)> {
        self.rules.iter().filter(|(path, _)| !self.late.contains(*path))
    }

    #[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux has a guard"))]
    pub fn late_rules(&self) -> impl Iterator<Item = &Path> {
        self.late.iter().map(PathBuf::as_path)
    }

    /// Drops the rules for links whose folder has been revealed since, and so holds them already.
    pub fn drop_shown_links(&mut self) {
        let links = self.rules.iter().filter(|(_, access)| matches!(access, Access::Link(_)));
        let shown = links.filter(|(path, _)| path.parent().is_some_and(|dir| self.shows(dir)));
        for path in shown.map(|(path, _)| path.clone()).collect::<Vec<_>>() {
            self.rules.remove(&path);
        }
    }

    /// The writable folders on the way down to `paths`. They must not be renamed, or the next
    /// command's rules would miss what this one's cover.
    pub fn pins_for<'a>(&self, paths: impl Iterator<Item = &'a Path>) -> BTreeSet<&'a Path> {
        let mut pins = BTreeSet::new();
        for parent in paths.filter_map(Path::parent) {
            if let Some((top, Access::Write)) = self.rule(parent) {
                pins.extend(parent.ancestors().take_while(|dir| dir != top));
            }
        }
        pins
    }

    /// The pins that the early rules need, of the folders that the rule at `top` makes writable.
    pub fn pins(&self, top: &Path) -> BTreeSet<&Path> {
        let below =
            self.early_rules().map(|(path, _)| path.as_path()).filter(|it| it.starts_with(top));
        let mut pins = self.pins_for(below);
        pins.retain(|dir| self.rule(dir).is_some_and(|(at, _)| at == top));
        pins
    }
}

/// Where `path` leads, if it exists. Most of the places that are tried do not, and one call says so
/// sooner than one for each folder on the way.
pub(crate) fn real(path: &Path) -> Option<PathBuf> {
    path.exists().then(|| path.canonicalize().ok())?
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample() -> Layout {
        let mut layout = Layout::default();
        layout.set("/tmp", Access::Write);
        layout.set("/tmp/a/b/home", Access::Hidden);
        layout.set("/tmp/a/b/home/w", Access::Write);
        layout.set("/tmp/a/b/home/w/api/.env", Access::Replaced("/unreadable".into()));
        layout
    }

    #[test]
    fn the_nearest_rule_decides() {
        let layout = sample();
        let says = |path| (layout.shows(Path::new(path)), layout.lets_write(Path::new(path)));
        assert_eq!(says("/etc/hosts"), (true, false));
        assert_eq!(says("/tmp/a/b/home2"), (true, true));
        assert_eq!(says("/tmp/a/b/home/.ssh"), (false, false));
        assert_eq!(says("/tmp/a/b/home/w/api/x"), (true, true));
        assert_eq!(says("/tmp/a/b/home/w/api/.env"), (false, false));
    }

    #[test]
    fn the_folders_above_a_rule_are_pinned() {
        let layout = sample();
        let pins = |top| Vec::from_iter(layout.pins(Path::new(top)));
        assert_eq!(pins("/tmp"), ["/tmp/a", "/tmp/a/b"].map(Path::new));
        assert_eq!(pins("/tmp/a/b/home/w"), [Path::new("/tmp/a/b/home/w/api")]);
    }
}
