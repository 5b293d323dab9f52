//! Opens the hidden home as far as toolchains need.

pub(crate) mod programs;

use std::{
    env,
    path::{Component, Path, PathBuf},
};

use approvald_base::places::{
    Area, Places,
    toolchains::{BESIDE_BIN, CACHES_IN_HOME, SCRATCH_IN_HOME, SHIMS, VISIBLE_IN_HOME},
};

use crate::layout::{self, Access, Layout};

/// Adds the toolchains' rules to a layout in which the homes are hidden and all else is settled.
pub(crate) fn reveal(layout: &mut Layout, places: &Places<'_>, caches_take_writes: bool) {
    for path in SCRATCH_IN_HOME.iter().flat_map(|name| places.homes_of(name)) {
        // In a hidden folder it need not exist, and a link of that name is not followed.
        let place = match layout.rule(&path) {
            Some((_, Access::Hidden)) => Some(path),
            Some(_) => None,
            None => path.canonicalize().ok().filter(|real| layout.rule(real).is_none()),
        };
        if let Some(place) = place.filter(|it| is_plain(it) && !places.home.starts_with(it)) {
            layout.set(place, Access::Scratch);
        }
    }
    for name in VISIBLE_IN_HOME.iter().chain(CACHES_IN_HOME) {
        let mut caches = CACHES_IN_HOME.iter().chain(SCRATCH_IN_HOME);
        let is_cache = caches_take_writes && caches.any(|dir| Path::new(name).starts_with(dir));
        for path in places.homes_of(name) {
            if let Some(real) = show(layout, places, &path)
                && is_cache
                && !layout.lets_write(&real)
            {
                layout.set(real, Access::Cache);
            }
        }
    }
    for dir in env::split_paths(places.search_path) {
        if let Some(manager) = dir.parent().filter(|it| dir.ends_with(SHIMS) && !layout.shows(it)) {
            show(layout, places, manager);
        }
        if !layout.shows(&dir) && show(layout, places, &dir).is_some() && is_installed_bin(&dir) {
            for name in BESIDE_BIN {
                show(layout, places, &dir.with_file_name(name));
            }
        }
    }
}

/// Makes a toolchain's file or folder readable, and returns where it really is.
fn show(layout: &mut Layout, places: &Places<'_>, path: &Path) -> Option<PathBuf> {
    let real = layout::real(path)?;
    let is_safe = match places.area(path) {
        Area::Private => false,
        // Confined code could have made `node_modules/.bin` a link to anything.
        Area::Workspace => false,
        Area::Temp => real == path && !layout.lets_write(path),
        Area::System | Area::Toolchain => !layout.lets_write(path),
    };
    if !is_safe || !is_plain(path) || places.is_too_wide(&real) {
        return None;
    }
    layout.reveal(path)
}

fn is_plain(path: &Path) -> bool {
    path.is_absolute() && !path.components().any(|part| part == Component::ParentDir)
}

/// Whether `dir` is the `bin` of an installation, and not of a project.
fn is_installed_bin(dir: &Path) -> bool {
    dir.ends_with("bin") && !dir.with_file_name(".git").exists()
}
