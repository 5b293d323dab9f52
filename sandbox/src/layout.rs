//! What confined code may do at each path. Both backends are drawn from this.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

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
    /// An empty file takes its place.
    Blank,
    /// It holds sockets that may be connected to.
    Sockets,
    /// A link that lies in a hidden folder, and is needed.
    Link(PathBuf),
}

/// The rules, a folder's before those below it. Their paths lead through no links.
#[derive(Clone, Debug, Default)]
pub(crate) struct Layout {
    pub rules: BTreeMap<PathBuf, Access>,
}

impl Layout {
    pub fn set(&mut self, path: impl Into<PathBuf>, access: Access) {
        self.rules.insert(path.into(), access);
    }

    /// The rule in force at `path`. Without one, it can be read.
    pub fn rule(&self, path: &Path) -> Option<(&PathBuf, &Access)> {
        path.ancestors().find_map(|dir| self.rules.get_key_value(dir))
    }

    pub fn shows(&self, path: &Path) -> bool {
        !matches!(self.rule(path), Some((_, Access::Scratch | Access::Hidden | Access::Blank)))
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

    /// Makes what `path` leads to read-only, if it is writable.
    pub fn protect(&mut self, path: &Path) {
        if let Some(real) = real(path).filter(|real| self.lets_write(real)) {
            self.set(real, Access::Read);
        }
    }

    /// Hides what `path` leads to, if it shows.
    pub fn hide(&mut self, path: &Path) {
        if let Some(real) = real(path).filter(|real| self.shows(real)) {
            let access = if real.is_dir() { Access::Hidden } else { Access::Blank };
            self.set(real, access);
        }
    }

    /// Drops the rules for links whose folder has been revealed since, and so holds them already.
    pub fn drop_shown_links(&mut self) {
        let earlier = self.clone();
        self.rules.retain(|path, access| {
            !matches!(access, Access::Link(_))
                || !path.parent().is_some_and(|dir| earlier.shows(dir))
        });
    }

    /// The writable folders on the way from `top` down to a rule. They must not be renamed, or the
    /// next command's rule would miss what this one's covers.
    pub fn pins(&self, top: &Path) -> BTreeSet<&Path> {
        let below = self.rules.keys().filter(|path| path.starts_with(top));
        let parents = below.filter_map(|path| path.parent());
        let parents = parents.filter(|dir| self.rule(dir).is_some_and(|(at, _)| at == top));
        parents.flat_map(|dir| dir.ancestors().take_while(|dir| *dir != top)).collect()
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
        layout.set("/tmp/a/b/home/w/api/.env", Access::Blank);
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
