//! Gathers what decides which programs git starts in a repository.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use approvald_git::{Config, Index, Layout};
use approvald_policy::{Discovery, Repository};

use crate::cache::{Cache, Sources};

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
    let repository = Repository {
        work_tree: work_tree.to_owned(),
        nested: index.nested_repositories().map(|dir| work_tree.join(dir)).collect(),
        sources: sources.paths(),
        hook_dirs: config.hook_dirs(&layout, home).ok()?,
        common_dir: layout.common_dir,
        settings: config.settings,
    };
    Some((64 + repository.settings.len() * 2, Arc::new(repository)))
}
