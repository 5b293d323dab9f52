//! The steps of an undo, as the person is shown them.

use std::path::PathBuf;

use serde::Serialize;

use crate::{git::state::Difference, record::PathChange, scope::Gap, tree::Leaf};

/// How far an undo goes.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Overwrite later edits too. They are saved first, so that undoing the undo brings them back.
    pub force: bool,
    /// Also remove what the command created.
    pub remove_created: bool,
    /// Only these paths and what they hold. They are absolute. Empty: everything.
    pub paths: Vec<PathBuf>,
}

/// What a command did to an item.
#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    /// Its content, kind or mode changed.
    Changed,
    /// It went.
    Deleted,
    /// It appeared.
    Created,
}

impl Change {
    pub(super) fn between<T>(before: &Option<T>, after: &Option<T>) -> Self {
        match (before, after) {
            (None, _) => Self::Created,
            (_, None) => Self::Deleted,
            _ => Self::Changed,
        }
    }
}

/// Something that undo can put back.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub enum Item {
    /// A file or a link.
    File(PathBuf),
    /// A folder.
    Folder(PathBuf),
    /// What git's index holds for this path.
    Staged(PathBuf),
    /// A branch, by its name.
    Branch(String),
    /// A tag, by its name.
    Tag(String),
    /// `HEAD`, with the branch or commit that it goes back to.
    Head(String),
    /// A stash, by its message.
    Stash(String),
}

impl Item {
    /// Its path, if it has one.
    pub fn path(&self) -> Option<&PathBuf> {
        match self {
            Self::File(path) | Self::Folder(path) | Self::Staged(path) => Some(path),
            _ => None,
        }
    }
}

/// Why an item stays as it is.
#[derive(Clone, Debug, Eq, PartialEq)]
pub enum Obstacle {
    /// It has changed again since the command.
    EditedSince,
    /// Somebody else edited it between two changes, so it goes back only that far.
    EditedBetween,
    /// The command's end was not recorded, so the change may be somebody else's.
    EndUnknown,
    /// It changed while the host's prompt waited, before the changes that look like the command's.
    WhileWaiting,
    /// Another command that ran meanwhile made the change. This is the id of its record.
    OtherCommand(String),
    /// The command could not write it, so the change came from outside.
    FromOutside,
    /// The command created it, and [`Options::remove_created`] is off.
    New,
    /// A program has it open for writing, and would not see the restored file.
    InUse {
        /// The program's name.
        program: String,
        /// Its process id.
        pid: u32,
    },
    /// There is no copy of what it held before.
    NeverSaved(Gap),
    /// What is there now cannot be saved, so replacing it could not be undone.
    Irreplaceable(Gap),
    /// Something that stays is in its way.
    InTheWay,
    /// The system refused.
    Failed(String),
}

/// One item that differs from what it was before the command.
#[derive(Clone, Debug)]
pub struct Step {
    /// The item.
    pub item: Item,
    /// What the command did to it.
    pub change: Change,
    /// Why it stays as it is. `None`: it is put back.
    pub obstacle: Option<Obstacle>,
    pub(super) action: Action,
    /// The position, in the plan, of the record that has the earlier state.
    pub(super) record: usize,
}

#[derive(Clone, Debug)]
pub(super) enum Action {
    Path {
        change: Box<PathChange>,
        now: Option<Box<Leaf>>,
    },
    /// The difference's `after` is the present value.
    Git {
        work_tree: PathBuf,
        difference: Difference,
    },
    /// The step only tells of something.
    None,
}

impl Action {
    /// Whether both start from the same present state.
    pub fn starts_like(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Path { now: Some(left), .. }, Self::Path { now: Some(right), .. }) => {
                (left.is_folder() && right.is_folder()) || left.stat.is_untouched(&right.stat)
            }
            (Self::Path { now: None, .. }, Self::Path { now: None, .. }) => true,
            (Self::Git { difference: left, .. }, Self::Git { difference: right, .. }) => {
                left == right
            }
            _ => false,
        }
    }
}
