//! What the judge needs to know of a repository: the programs that git would start in it, and the
//! files that it tracks.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use approvald_base::places::has_secret_name;
use approvald_git::{Config, Index, Layout, Runner};
use approvald_policy::{ChangedPaths, Discovery, GitQuery, Repository, Tracked};

use crate::cache::{Cache, Sources};

/// How long git may take to list the files of a diff.
const QUERY_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Debug)]
struct TrackedByIndex(Index);

impl Tracked for TrackedByIndex {
    fn has_file(&self, path: &str) -> bool {
        self.0.tracks(Path::new(path))
    }

    fn has_files_below(&self, dir: &str) -> bool {
        self.0.tracks_below(Path::new(dir))
    }
}

pub(crate) fn discover(dir: &Path, home: &Path, cache: &Cache<Repository>) -> Discovery {
    for dir in dir.ancestors() {
        if fs::symlink_metadata(dir.join(".git")).is_ok() {
            return cache
                .get(dir, |sources| load(dir, home, sources))
                .map_or(Discovery::Unknown, Discovery::Found);
        }
        // git may take a directory with a `HEAD` as a bare repository, with a config of its own.
        if fs::symlink_metadata(dir.join("HEAD")).is_ok()
            && dir.file_name().is_none_or(|it| it != ".git")
        {
            return Discovery::Unknown;
        }
    }
    Discovery::Absent
}

fn load(work_tree: &Path, home: &Path, sources: &mut Sources) -> Option<(usize, Arc<Repository>)> {
    sources.add(&work_tree.join(".git"));
    let layout = Layout::at(work_tree)?;
    sources.add(&layout.git_dir.join("HEAD"));
    if !layout.is_valid() {
        return None;
    }
    if layout.git_dir != work_tree.join(".git") {
        sources.add(&layout.git_dir);
    }
    let config = Config::read_noting(&layout, home, |file| sources.add(file)).ok()?;
    if config.moves_work_tree(&layout) {
        return None;
    }
    sources.add(&layout.index_file());
    let index = Index::read(&layout).ok()?;
    let weight = 64 + 2 * config.settings.len() + index.entries().len();
    let names = index.entries().map(|entry| entry.path().to_string_lossy());
    let repository = Repository {
        secret_named: names.filter(|name| has_secret_name(name)).map(String::from).collect(),
        work_tree: work_tree.to_owned(),
        nested: index.nested_repositories().map(|dir| work_tree.join(dir)).collect(),
        sources: sources.paths(),
        hook_dirs: config.hook_dirs(&layout, home).ok()?,
        git_dir: layout.git_dir,
        common_dir: layout.common_dir,
        settings: config.settings,
        tracked: Some(Arc::new(TrackedByIndex(index))),
    };
    Some((weight, Arc::new(repository)))
}

pub(crate) fn changed_paths(query: &GitQuery<'_>, private_dir: &Path) -> Option<ChangedPaths> {
    let GitQuery { repository, dir, home, verb, args } = query;
    let layout = Layout::at(&repository.work_tree)?;
    let settings = repository.settings.iter().map(|it| (it.key.clone(), it.value.clone()));
    let runner = Runner::with_settings(layout, settings.collect(), home, private_dir)?;
    // `--name-only` outranks every flag that asks for a patch.
    let listing = [*verb, "--name-only", "-z", "--format=", "--no-renames", "--ignore-submodules"];
    let words = listing.into_iter().chain(args.iter().copied());
    let deadline = Instant::now() + QUERY_TIMEOUT;
    let Some(output) = runner.query(dir, words, deadline) else {
        return (Instant::now() >= deadline).then(ChangedPaths::default);
    };
    let names = output.split(0).map(|name| String::from_utf8_lossy(name).trim_start().to_owned());
    let mut paths: Vec<String> = names.filter(|name| !name.is_empty()).collect();
    paths.sort_unstable();
    paths.dedup();
    Some(ChangedPaths { paths, complete: !output.partial })
}
