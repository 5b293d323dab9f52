//! Searches the temp folders, which confined code shares with every other program of the person's.
//!
//! They can be of any size, and are searched before each command. So each of their entries gets a
//! budget, and one that cannot be searched within it is hidden.

use std::{
    cmp::Reverse,
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
    sync::Mutex,
    time::{Duration, Instant},
};

use super::{
    cache::Cache,
    lock,
    made::Made,
    scan::{Found, Scan},
};
use crate::spec::SandboxSpec;

/// For a folder that the command names, or that the project's confined code has made.
const WANTED_BUDGET: usize = 50_000;
/// For any other folder, and for all of those together.
const FOLDER_BUDGET: usize = 2_000;
const SHARED_BUDGET: usize = 6_000;
const OVERSIZED_FOR: Duration = Duration::from_mins(10);

/// The folders that were too large for a budget, so that it is not spent on them again at once.
pub(super) type Oversized = Mutex<HashMap<(PathBuf, usize), Instant>>;

pub(super) fn search(
    spec: &SandboxSpec,
    line: &str,
    made: &Made,
    scan: &mut Scan<'_>,
    oversized: &Oversized,
    cache: &Cache,
) -> Found {
    lock(oversized).retain(|_, since| since.elapsed() < OVERSIZED_FOR);
    let listings = spec.temp_dirs.iter().filter_map(|dir| fs::read_dir(dir).ok());
    let entries =
        listings.flatten().flatten().filter_map(|it| Some((it.path(), it.metadata().ok()?)));
    let mut entries: Vec<_> = entries.filter(|(path, _)| !spec.temp_dirs.contains(path)).collect();
    entries.sort_by_cached_key(|(_, found)| Reverse(found.modified().ok()));

    let mut all = Found::default();
    let mut shared_left = SHARED_BUDGET;
    for (path, entry) in entries {
        let is_made = made.holds(&path);
        let is_wanted =
            is_made || spec.cwd.starts_with(&path) || line.contains(&*path.to_string_lossy());
        let budget = if is_wanted { WANTED_BUDGET } else { FOLDER_BUDGET.min(shared_left) };
        let spent_before = scan.spent;
        let is_searched =
            !scan.entry(&path, &entry) || folder(&path, budget, scan, oversized, cache);
        if !is_wanted && entry.is_dir() {
            shared_left = shared_left.saturating_sub(scan.spent - spent_before);
        }
        let found = scan.take();
        if !is_searched {
            all.unsearched.push(path);
            continue;
        }
        all.secrets.extend(found.secrets);
        all.unsearched.extend(found.unsearched);
        // A repository that a test has made for itself is the next run's to remove.
        if !is_made {
            all.config.extend(found.config);
        }
    }
    all
}

/// Searches all of `dir`. False if that is past the budget.
fn folder(
    dir: &Path,
    budget: usize,
    scan: &mut Scan<'_>,
    oversized: &Oversized,
    cache: &Cache,
) -> bool {
    let kind = if budget > FOLDER_BUDGET { WANTED_BUDGET } else { FOLDER_BUDGET };
    let key = (dir.to_owned(), kind);
    if lock(oversized).contains_key(&key) {
        return false;
    }
    let search = cache.tree(scan, dir, usize::MAX, budget);
    scan.add(search.found);
    let is_searched = search.is_whole;
    if !is_searched && budget == kind {
        lock(oversized).insert(key, Instant::now());
    }
    is_searched
}
