//! Follows each project's `.approvald.toml`.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use approvald_policy::ProjectRules;
use parking_lot::Mutex;

use super::watched::Watched;

const MAX_REMEMBERED: usize = 256;

/// Each project has a lock of its own, so one on a dead mount holds up no other.
#[derive(Default)]
pub(crate) struct Projects(Mutex<HashMap<PathBuf, Arc<Project>>>);

struct Project {
    file: Mutex<Watched<ProjectRules>>,
    last_read: Mutex<Option<Arc<ProjectRules>>>,
}

impl Projects {
    /// The rules of the workspace at `root`. It looks at the project's files, so it may block.
    pub(crate) fn rules(&self, root: &Path) -> Arc<ProjectRules> {
        let project = self.project(root);
        let rules = project.file.lock().get(|parsed| {
            parsed.unwrap_or_else(|fault| ProjectRules::unreadable(fault.to_string()))
        });
        *project.last_read.lock() = Some(rules.clone());
        rules
    }

    /// What [`Self::rules`] last gave for `root`.
    pub(crate) fn last_rules(&self, root: &Path) -> Option<Arc<ProjectRules>> {
        self.project(root).last_read.lock().clone()
    }

    fn project(&self, root: &Path) -> Arc<Project> {
        let mut projects = self.0.lock();
        if let Some(project) = projects.get(root) {
            return project.clone();
        }
        if projects.len() >= MAX_REMEMBERED {
            projects.clear();
        }
        let file = Mutex::new(Watched::new(root.join(ProjectRules::FILE_NAME)));
        let project = Arc::new(Project { file, last_read: Mutex::default() });
        projects.insert(root.into(), project.clone());
        project
    }
}
