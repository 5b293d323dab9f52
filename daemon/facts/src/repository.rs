//! Gathers what decides which programs git starts in a repository.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use approvald_policy::{Discovery, GitSetting, Repository};

use crate::cache::{Cache, Sources};
use crate::workspace::Layout;
use crate::{git_config, git_index, read, read_text};

const MAX_INDEX_BYTES: u64 = 256 << 20;
const MAX_CONFIG_FILES: usize = 64;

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
    let Layout { git_dir, common_dir, .. } = Layout::at(work_tree)?;
    // git passes over a directory that is no valid repository, and uses one further up.
    let head = read_text(&git_dir.join("HEAD"), sources)?;
    let valid = head.starts_with("ref: refs/")
        || (head.len() > 40 && head.trim().bytes().all(|b| b.is_ascii_hexdigit()));
    (valid && common_dir.join("objects").is_dir() && common_dir.join("refs").is_dir())
        .then_some(())?;
    if git_dir != work_tree.join(".git") {
        sources.add(&git_dir);
    }
    let mut todo = vec![
        (git_dir.join("config.worktree"), true),
        (common_dir.join("config"), true),
        (home.join(".gitconfig"), false),
        (home.join(".config/git/config"), false),
        (PathBuf::from("/etc/gitconfig"), false),
    ];
    let (mut settings, mut files) = (Vec::new(), 0);
    while let Some((file, local)) = todo.pop() {
        files += 1;
        (files <= MAX_CONFIG_FILES).then_some(())?;
        for (key, value) in git_config::parse(&read_text(&file, sources)?)? {
            if key == "include.path" || (key.starts_with("includeif.") && key.ends_with(".path")) {
                let included = path_value(&value, file.parent()?, home)?;
                let local = local || included.starts_with(work_tree);
                todo.push((included, local));
            }
            settings.push(GitSetting { key, value, local });
        }
    }
    let values = |key: &'static str| {
        settings.iter().filter(move |it| it.key == key).map(|it| it.value.as_str())
    };
    let stays = |tree: &str| {
        git_dir.join(tree).canonicalize().is_ok_and(|it| it == work_tree || git_dir != common_dir)
    };
    values("core.worktree").all(stays).then_some(())?;
    let hook_paths = values("core.hookspath").map(|dir| path_value(dir, work_tree, home));
    let hook_dirs = hook_paths.chain([Some(common_dir.join("hooks"))]).collect::<Option<_>>()?;
    let id_bytes = if values("extensions.objectformat").any(|it| it == "sha256") { 32 } else { 20 };
    let links =
        git_index::gitlinks(&read(&git_dir.join("index"), MAX_INDEX_BYTES, sources)?, id_bytes)?;
    let repository = Repository {
        work_tree: work_tree.to_owned(),
        nested: links.iter().map(|link| work_tree.join(link)).collect(),
        sources: sources.paths(),
        common_dir,
        hook_dirs,
        settings,
    };
    Some((64 + repository.settings.len() * 2, Arc::new(repository)))
}

/// The path that a setting names. `None`: it is in another user's home or git's own prefix.
fn path_value(value: &str, base: &Path, home: &Path) -> Option<PathBuf> {
    match value.strip_prefix("~/") {
        Some(rest) => Some(home.join(rest)),
        None => (!value.starts_with(['~', '%'])).then(|| base.join(value)),
    }
}
