//! Keeps a repository that confined code can set up out of the project's index.
//!
//! `git status` starts the programs that each nested repository in the index names. Deep in a
//! dependency folder, confined code may write a `.git`. The policy sees a `git add` of that coming,
//! but a patch or a merge can stage one too. So the index is checked after each call-out.

use std::{
    collections::{HashMap, HashSet},
    io,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::{Mutex, MutexGuard, PoisonError},
};

use approvald_base::stamp::Stamp;
use approvald_git::{Index, Layout};

use crate::classifier::Classifier;

/// Watches the indexes that one run's call-outs use.
pub(super) struct NestedRepositories {
    classifier: Classifier,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// By the path of the index.
    known: HashMap<PathBuf, Known>,
    /// One was staged, so the run gets no second try.
    was_staged: bool,
}

struct Known {
    /// The version of the index that was last found in order.
    stamp: Option<Stamp>,
    /// Those that it had before the run's first call-out. `None` if it could not be read then, in
    /// which case the policy proves no git command there.
    nested: Option<HashSet<PathBuf>>,
}

impl NestedRepositories {
    pub fn new(classifier: Classifier) -> Self {
        Self { classifier, state: Mutex::default() }
    }

    /// To be called before a call-out in `repository`.
    pub fn before_call(&self, repository: &Layout) -> io::Result<()> {
        let mut state = self.state();
        if state.was_staged {
            return Err(io::Error::other("an earlier call has staged a repository"));
        }
        let read = || Known { stamp: stamp(repository), nested: self.in_packages(repository).ok() };
        state.known.entry(repository.index_file()).or_insert_with(read);
        Ok(())
    }

    /// Unstages those that the call has added, and then fails.
    pub fn after_call(&self, repository: &Layout, git: &Path) -> io::Result<()> {
        let mut state = self.state();
        let Some(known) = state.known.get_mut(&repository.index_file()) else { return Ok(()) };
        let stamp = stamp(repository);
        let Some(before) = known.nested.as_ref().filter(|_| known.stamp != stamp) else {
            return Ok(());
        };
        let mut added = self.in_packages(repository)?;
        added.retain(|path| !before.contains(path));
        let Some(first) = added.iter().next() else {
            known.stamp = stamp;
            return Ok(());
        };
        state.was_staged = true;
        let is_undone = unstage(git, repository, &added)?;
        Err(io::Error::other(format!(
            "it staged the repository {}, whose settings confined code can change. {}",
            first.display(),
            if is_undone { "That was taken back" } else { "Unstage it with `git rm --cached`" }
        )))
    }

    /// The nested repositories in the index whose `.git` lies deep in a dependency folder.
    fn in_packages(&self, repository: &Layout) -> io::Result<HashSet<PathBuf>> {
        let index = Index::read(repository).map_err(io::Error::other)?;
        let mut nested: HashSet<PathBuf> = index.nested_repositories().map(Into::into).collect();
        nested.retain(|it| {
            self.classifier.is_in_package(&repository.work_tree.join(it).join(".git"))
        });
        Ok(nested)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn unstage(git: &Path, repository: &Layout, paths: &HashSet<PathBuf>) -> io::Result<bool> {
    let mut command = Command::new(git);
    command.args(["-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false"]);
    command.args(["update-index", "--force-remove", "--"]).args(paths);
    command.env_clear().env("GIT_DIR", &repository.git_dir).current_dir(&repository.work_tree);
    Ok(command.stdin(Stdio::null()).status()?.success())
}

fn stamp(repository: &Layout) -> Option<Stamp> {
    repository.index_file().metadata().ok().map(|found| Stamp::from(&found))
}
