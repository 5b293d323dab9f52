//! Which commands `undo` means when it is not told.

use std::{
    env,
    path::{Component, Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use approvald_git::Layout;
use approvald_undo::{Change, Options, Plan, Record, Store};

/// The working directory.
pub(super) struct Here(PathBuf);

impl Here {
    pub(super) fn find() -> Result<Self> {
        // The command may have deleted the directory from under the shell.
        let dir = env::current_dir().ok().or_else(|| env::var_os("PWD").map(PathBuf::from));
        dir.map(Self).context("the working directory cannot be found")
    }

    /// `path` as records spell it: absolute, and with no link in its folders. It need not exist.
    pub(super) fn resolve(&self, path: &Path) -> PathBuf {
        let mut resolved = self.0.clone();
        for component in path.components() {
            if let Ok(real) = resolved.canonicalize() {
                resolved = real;
            }
            match component {
                Component::CurDir => {}
                Component::ParentDir => drop(resolved.pop()),
                other => resolved.push(other),
            }
        }
        resolved
    }

    /// The records of the commands that ran in the work tree around here, the last to end first.
    pub(super) fn records(&self, store: &Store) -> Vec<Record> {
        // A linked work tree may lie inside the main one, and has a history of its own.
        let own = Layout::around(&self.0).filter(|layout| layout.git_dir != layout.common_dir);
        let is_here = |tree: &Path| {
            self.0.starts_with(tree)
                && own.as_ref().is_none_or(|it| tree.starts_with(&it.work_tree))
        };
        let mut records = store.records();
        records.retain(|record| !record.is_tentative && record.work_trees().any(is_here));
        records
    }

    /// The plan for the last command that took something away here, or from the picked paths.
    pub(super) fn last_plan(&self, store: &Store, options: &Options) -> Result<Plan> {
        for record in self.records(store) {
            let has_ended = record.ended.is_some();
            let counts_new = has_ended && (record.is_undo || options.remove_created);
            if has_ended && !record.is_lossy && !counts_new {
                continue;
            }
            let plan = store.plan(vec![record], options.clone())?;
            let is_meant = if has_ended && options.paths.is_empty() {
                true
            } else {
                plan.steps.iter().any(|step| counts_new || step.change != Change::Created)
            };
            if is_meant {
                return Ok(plan);
            }
        }
        if options.paths.is_empty() {
            bail!(
                "no saved command changed or deleted files here; \
                 `approvalctl undo --list --all` shows every project"
            );
        }
        bail!(
            "no saved command left those paths other than they were; \
             `approvalctl undo --list` shows the commands"
        )
    }
}
