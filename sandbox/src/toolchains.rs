//! Opens the hidden home as far as toolchains need.

use std::{
    env, fs,
    os::unix::fs::MetadataExt,
    path::{Component, Path, PathBuf},
};

use approvald_base::places::{
    SECRET_HOME_PATHS,
    toolchains::{
        BESIDE_BIN, CACHES_IN_HOME, SCRATCH_IN_HOME, TOOLCHAIN_VARIABLES, VISIBLE_IN_HOME,
    },
};

use crate::{
    layout::{self, Access, Layout},
    user_dirs::UserDirs,
};

/// A home, or a folder that a variable has moved out of one.
struct Base {
    dir: PathBuf,
    /// What it stands for, relative to a home.
    stands_for: &'static str,
}

impl Base {
    /// Where this base has those of `names`, which are relative to a home, that belong to it.
    fn places<'a>(&'a self, names: &'a [&'a str]) -> impl Iterator<Item = (&'a Path, PathBuf)> {
        names.iter().map(Path::new).filter_map(|name| {
            let rest = name.strip_prefix(self.stands_for).ok()?;
            Some((name, self.dir.iter().chain(rest).collect()))
        })
    }
}

/// The toolchains of one person.
pub(crate) struct Toolchains<'a> {
    dirs: &'a UserDirs,
    bases: Vec<Base>,
}

impl<'a> Toolchains<'a> {
    pub fn of(dirs: &'a UserDirs) -> Self {
        let homes = dirs.homes.iter().map(|home| Base { dir: home.clone(), stands_for: "" });
        let moved = TOOLCHAIN_VARIABLES.iter().filter_map(|(name, place)| {
            let dir = PathBuf::from(dirs.variable(name)?);
            is_toolchain(dirs, &dir).then_some(Base { dir, stands_for: (*place)? })
        });
        Self { dirs, bases: homes.chain(moved).collect() }
    }

    /// Adds their rules to a layout in which the homes are hidden and all else is settled.
    pub fn reveal(&self, layout: &mut Layout, overlays: bool) {
        for (_, path) in self.places(SCRATCH_IN_HOME) {
            // In a hidden folder it need not exist, and a link of that name is not followed.
            let place = match layout.rule(&path) {
                Some((_, Access::Hidden)) => Some(path),
                Some(_) => None,
                None => path.canonicalize().ok().filter(|real| layout.rule(real).is_none()),
            };
            if let Some(place) = place.filter(|place| is_toolchain(self.dirs, place)) {
                layout.set(place, Access::Scratch);
            }
        }
        for (name, path) in self.places(&VISIBLE_IN_HOME).chain(self.places(CACHES_IN_HOME)) {
            let is_cache =
                CACHES_IN_HOME.iter().chain(SCRATCH_IN_HOME).any(|it| name.starts_with(it));
            if let Some(real) = self.show(layout, &path)
                && is_cache
                && overlays
                && !layout.lets_write(&real)
            {
                layout.set(real, Access::Cache);
            }
        }
        let whole = TOOLCHAIN_VARIABLES.iter().filter(|(_, place)| place.is_none());
        for dir in whole.filter_map(|(name, _)| self.dirs.variable(name)) {
            self.show(layout, Path::new(dir));
        }
        for dir in env::split_paths(self.dirs.variable("PATH").unwrap_or_default()) {
            if !layout.shows(&dir) && self.show(layout, &dir).is_some() && is_installed_bin(&dir) {
                for name in BESIDE_BIN {
                    self.show(layout, &dir.with_file_name(name));
                }
            }
        }
    }

    /// The credentials that lie among them.
    pub fn secrets(&self) -> impl Iterator<Item = PathBuf> {
        self.places(&SECRET_HOME_PATHS).map(|(_, path)| path)
    }

    fn places<'b>(&'b self, names: &'b [&'b str]) -> impl Iterator<Item = (&'b Path, PathBuf)> {
        self.bases.iter().flat_map(|base| base.places(names))
    }

    fn show(&self, layout: &mut Layout, path: &Path) -> Option<PathBuf> {
        let real = layout::real(path)?;
        // Confined code could have made `node_modules/.bin` a link to anything.
        let steerable = layout.lets_write(path);
        (!steerable && is_toolchain(self.dirs, path) && is_toolchain(self.dirs, &real))
            .then(|| layout.reveal(path))?
    }
}

/// Whether showing `dir` would leave the homes hidden.
fn is_toolchain(dirs: &UserDirs, dir: &Path) -> bool {
    dir.is_absolute()
        && !dir.components().any(|part| part == Component::ParentDir)
        && !dirs.homes.iter().any(|home| home.starts_with(dir))
}

/// Whether `dir` is the `bin` of an installation, and not of a project.
fn is_installed_bin(dir: &Path) -> bool {
    dir.ends_with("bin") && !dir.with_file_name(".git").exists()
}

/// The workspace's installed packages that are hard links into a store which other projects share.
/// A write to one would reach them all.
pub(crate) fn shared_packages(derived: &[PathBuf]) -> impl Iterator<Item = PathBuf> {
    derived.iter().filter_map(|dir| {
        if dir.ends_with("node_modules") {
            Some(dir.join(".pnpm")).filter(|packages| packages.is_dir())
        } else {
            is_linked_environment(dir).then(|| dir.join("lib"))
        }
    })
}

/// Whether `dir` is a Python environment whose packages are hard links, as uv makes them.
fn is_linked_environment(dir: &Path) -> bool {
    let list = |dir: PathBuf| fs::read_dir(dir).into_iter().flatten().flatten().map(|it| it.path());
    dir.join("pyvenv.cfg").exists()
        && list(dir.join("lib"))
            .flat_map(|version| list(version.join("site-packages")))
            .filter(|entry| entry.extension().is_some_and(|it| it == "dist-info"))
            .any(|package| package.join("METADATA").metadata().is_ok_and(|it| it.nlink() > 1))
}
