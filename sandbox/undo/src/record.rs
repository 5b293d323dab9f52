//! What is kept about one command.

use std::{
    path::{Path, PathBuf},
    time::SystemTime,
};

use serde::{Deserialize, Serialize};

use crate::manifest::Chunks;

const MAX_COMMAND: usize = 500;

/// The files that a snapshot is about. The paths are absolute, and hold no links.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Scope {
    /// The project, under which the snapshot is listed.
    pub workspace: PathBuf,
    /// The files and folders to save, with all that they hold. They need not exist.
    pub paths: Vec<PathBuf>,
}

impl Scope {
    /// All of a workspace.
    pub fn whole(workspace: &Path) -> Self {
        Self { workspace: workspace.into(), paths: vec![workspace.into()] }
    }

    pub(crate) fn is_whole(&self) -> bool {
        self.paths.contains(&self.workspace)
    }
}

/// What a snapshot is known by.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Label {
    /// The request's id: letters, digits and dashes.
    pub id: String,
    /// The request's code, if it has one.
    pub code: String,
    /// The command, with its secrets masked.
    pub command: String,
}

impl Label {
    /// The label of a request. Of a long command it keeps the start.
    pub fn new(id: &str, code: &str, command: &str) -> Self {
        let command = approvald_redact::mask(command).chars().take(MAX_COMMAND).collect();
        Self { id: id.into(), code: code.into(), command }
    }
}

/// How many paths a command touched.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
pub struct Tally {
    /// Paths whose content, kind or mode changed.
    pub changed: usize,
    /// Paths that went.
    pub deleted: usize,
    /// Paths that appeared.
    pub created: usize,
}

/// The snapshots around one command.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Record {
    /// Its names.
    pub label: Label,
    /// When the first snapshot was taken.
    pub at: SystemTime,
    /// What was saved.
    pub scope: Scope,
    /// The command was itself an undo.
    pub is_undo: bool,
    /// What the command did. `None` if it still runs, or its end was never reported.
    pub tally: Option<Tally>,
    /// Files that are saved although they are named like secrets.
    pub(crate) admitted: Vec<PathBuf>,
    pub(crate) before: Chunks,
    pub(crate) after: Option<Chunks>,
}
