//! Shows what the programs on `PATH` need of the hidden home: what a link leads to, and a script's
//! interpreter.

use std::{
    collections::BTreeMap,
    env,
    ffi::OsStr,
    fs,
    io::Read,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use approvald_base::{
    file::open_regular,
    places::{Area, Places, Secrecy, path::normalise, toolchains::BESIDE_BIN},
};
use serde::{Deserialize, Serialize};

use super::is_installed_bin;
use crate::layout::{self, Layout};

/// A script can change its first line without its folder changing.
const FRESH_FOR: Duration = Duration::from_hours(1);
/// Links and interpreters are followed this far.
const MAX_HOPS: usize = 12;
/// The kernel reads no more of a script's first line.
const MAX_FIRST_LINE: u64 = 256;

/// What was found in one folder of `PATH`.
#[derive(Deserialize, Serialize)]
struct Found {
    changed_at: SystemTime,
    read_at: SystemTime,
    /// For each program that leaves the system's folders, the files on its way.
    routes: Vec<Vec<PathBuf>>,
}

/// Adds the rules. `memory` is the file that saves reading every program for every command.
pub(crate) fn reveal(layout: &mut Layout, places: &Places<'_>, memory: &Path) {
    let known = fs::read(memory).ok().and_then(|json| serde_json::from_slice(&json).ok());
    let mut known: BTreeMap<PathBuf, Found> = known.unwrap_or_default();
    known.retain(|_, found| found.read_at.elapsed().is_ok_and(|age| age < FRESH_FOR));
    let mut has_changed = false;
    for dir in env::split_paths(places.search_path).filter(|dir| dir.is_absolute()) {
        let Ok(changed_at) = dir.metadata().and_then(|it| it.modified()) else { continue };
        if !layout.shows(&dir) || is_steered(layout, places, &dir) {
            continue;
        }
        if known.get(&dir).is_none_or(|found| found.changed_at != changed_at) {
            let routes = routes_from(&dir, places);
            known.insert(dir.clone(), Found { changed_at, read_at: SystemTime::now(), routes });
            has_changed = true;
        }
        for route in known.get(&dir).into_iter().flat_map(|found| &found.routes) {
            for file in route {
                if is_steered(layout, places, file) {
                    break;
                }
                show_program(layout, places, file);
            }
        }
    }
    if has_changed && let Ok(json) = serde_json::to_vec(&known) {
        // Without it, or with half of it, the next command reads the programs again.
        let _ = fs::write(memory, json);
    }
}

/// Whether confined code could have chosen where `path` leads.
fn is_steered(layout: &Layout, places: &Places<'_>, path: &Path) -> bool {
    layout.lets_write(path) || matches!(places.area(path), Area::Workspace | Area::Temp)
}

fn routes_from(dir: &Path, places: &Places<'_>) -> Vec<Vec<PathBuf>> {
    let programs = fs::read_dir(dir).into_iter().flatten().flatten();
    let is_system = places.area(dir) == Area::System && !dir.starts_with("/usr/local");
    // The system's own scripts have the system's interpreters.
    let programs =
        programs.filter(|it| !is_system || it.file_type().is_ok_and(|kind| kind.is_symlink()));
    let mut routes: Vec<_> = programs.map(|program| route(&program.path())).collect();
    routes.retain(|route| route.iter().any(|file| places.area(file) == Area::Private));
    routes.sort_unstable();
    routes.dedup();
    routes
}

/// The files through which the kernel goes to start `program`, with the links to folders on the way.
fn route(program: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    let mut file = program.to_owned();
    for _ in 0..MAX_HOPS {
        let next = match fs::read_link(&file) {
            Ok(target) => file.parent().and_then(layout::real).map(|dir| dir.join(target)),
            Err(_) => interpreter(&file),
        };
        let Some(next) = next.map(|path| PathBuf::from(normalise("/", &path.to_string_lossy())))
        else {
            break;
        };
        let links = next.ancestors().skip(1).filter(|dir| dir.is_symlink());
        files.extend(links.last().map(PathBuf::from));
        let real_dir = next.parent().and_then(layout::real);
        let Some((dir, name)) = real_dir.zip(next.file_name()) else { break };
        file = dir.join(name);
        files.push(file.clone());
    }
    files
}

fn interpreter(script: &Path) -> Option<PathBuf> {
    let mut start = Vec::new();
    open_regular(script).ok()?.take(MAX_FIRST_LINE).read_to_end(&mut start).ok()?;
    // Where the path is too long for the first line, pip and uv put it on the second.
    let rest = start.strip_prefix(b"#!/bin/sh\n'''exec' ").or_else(|| start.strip_prefix(b"#!"))?;
    let mut words = rest.split(|byte| byte.is_ascii_whitespace() || b"'\"".contains(byte));
    let path = Path::new(OsStr::from_bytes(words.find(|word| !word.is_empty())?));
    path.is_absolute().then(|| path.into())
}

/// Shows the program at `file`, and the installation that it is part of.
fn show_program(layout: &mut Layout, places: &Places<'_>, file: &Path) {
    if layout.shows(file) {
        return;
    }
    let Ok(found) = file.metadata() else { return };
    if found.mode() & 0o111 == 0 || places.secrecy(file) == Secrecy::Always {
        return;
    }
    let dir = file.parent().unwrap_or(file);
    let packages = file.ancestors().filter(|it| it.ends_with("node_modules")).last();
    let mut parts = Vec::new();
    if let Some(packages) = packages {
        parts.push(packages.to_owned());
    } else if found.is_file()
        && is_installed_bin(dir)
        && !places.is_too_wide(&dir.with_file_name(""))
    {
        parts.push(dir.to_owned());
        parts.extend(BESIDE_BIN.iter().map(|name| dir.with_file_name(name)));
    }
    for part in parts.iter().filter(|part| !part.is_symlink() || part.ends_with("lib64")) {
        if layout::real(part).is_some_and(|real| !places.is_too_wide(&real)) {
            layout.reveal(part);
        }
    }
    match fs::read_link(file) {
        // What it leads to comes next on the route.
        Ok(target) => _ = layout.link_if_hidden(file, &target),
        Err(_) => _ = layout.reveal(file),
    }
}
