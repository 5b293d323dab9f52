//! Decides what an undo does, from three states: before the command, after it, and now.

use std::{
    collections::BTreeSet,
    ops::Bound,
    path::{Path, PathBuf},
};

use serde::Serialize;

use crate::{
    Gap, Record, Tally,
    manifest::{Chunks, State, States},
};

/// How far an undo goes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// Overwrite later edits too. They are saved first, so that undoing the undo brings them back.
    pub force: bool,
    /// Also remove what the command created.
    pub remove_created: bool,
}

/// What a command did to a path.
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

/// Why a path stays as it is.
#[derive(Clone, Debug, Eq, PartialEq)]
pub enum Obstacle {
    /// It has changed again since the command.
    EditedSince,
    /// The command's end was not recorded, so the change may be somebody else's.
    EndUnknown,
    /// The command created it, and [`Options::remove_created`] is off.
    New,
    /// There is no copy of what it held before.
    NeverSaved(Gap),
    /// What is there now cannot be saved, so replacing it could not be undone.
    Irreplaceable(Gap),
    /// Something that stays is in its way.
    InTheWay,
    /// The system refused.
    Failed(String),
}

/// One path that differs from what it was before the command.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Step {
    /// The path.
    pub path: PathBuf,
    /// What the command did to it.
    pub change: Change,
    /// Why it stays as it is. `None`: it is put back.
    pub obstacle: Option<Obstacle>,
    pub(crate) before: Option<State>,
    pub(crate) now: Option<State>,
}

impl Step {
    /// Whether the path was a folder before the command or, if it is new, is one.
    pub fn is_folder(&self) -> bool {
        is_folder(self.before.as_ref().or(self.now.as_ref()))
    }
}

/// What undoing one command would do.
#[derive(Clone, Debug)]
pub struct Plan {
    /// The command.
    pub record: Record,
    /// The paths, each folder before what it holds.
    pub steps: Vec<Step>,
    pub(crate) options: Options,
    pub(crate) now: Chunks,
}

impl Plan {
    /// The steps that nothing stands in the way of.
    pub fn doable(&self) -> impl Iterator<Item = &Step> {
        self.steps.iter().filter(|step| step.obstacle.is_none())
    }
}

pub(crate) fn tally(before: &States, after: &States) -> Tally {
    let mut tally = Tally::default();
    for (_, change) in changes(before, after) {
        *match change {
            Change::Changed => &mut tally.changed,
            Change::Deleted => &mut tally.deleted,
            Change::Created => &mut tally.created,
        } += 1;
    }
    tally
}

pub(crate) fn steps(
    before: &States,
    after: Option<&States>,
    now: &States,
    options: Options,
) -> Vec<Step> {
    let planner = Planner { before, after, now, options };
    let mut steps = Vec::new();
    let mut reopened = BTreeSet::new();
    for (path, change) in changes(before, after.unwrap_or(now)) {
        let (was, is) = (before.get(path), now.get(path));
        if was == is {
            continue;
        }
        let obstacle = planner.obstacle(path, change, &reopened);
        if obstacle.is_none() && is_folder(was) {
            reopened.insert(path);
        }
        let (before, now) = (was.cloned(), is.cloned());
        steps.push(Step { path: path.into(), change, obstacle, before, now });
    }
    steps
}

/// The paths that differ, each folder before what it holds.
fn changes<'a>(before: &'a States, after: &'a States) -> Vec<(&'a Path, Change)> {
    let unsaved = |state: Option<&State>| matches!(state, Some(State::Unsaved(_)));
    let paths: BTreeSet<&PathBuf> = before.keys().chain(after.keys()).collect();
    let change = |path: &Path| match (before.get(path), after.get(path)) {
        (was, is) if was == is => None,
        (Some(State::Unsaved(Gap::Derived)), _) | (None, Some(State::Unsaved(_))) => None,
        (_, None) => Some(Change::Deleted),
        // What lies in a folder that was not listed before may have been there all along.
        (None, _) => {
            (!path.ancestors().any(|dir| unsaved(before.get(dir)))).then_some(Change::Created)
        }
        (was @ Some(_), Some(_)) => (!unsaved(was)).then_some(Change::Changed),
    };
    paths.into_iter().filter_map(|path| Some((path.as_path(), change(path)?))).collect()
}

fn is_folder(state: Option<&State>) -> bool {
    matches!(state, Some(State::Folder { .. }))
}

struct Planner<'a> {
    before: &'a States,
    after: Option<&'a States>,
    now: &'a States,
    options: Options,
}

impl Planner<'_> {
    /// `reopened` holds the folders that earlier steps put back.
    fn obstacle(
        &self,
        path: &Path,
        change: Change,
        reopened: &BTreeSet<&Path>,
    ) -> Option<Obstacle> {
        let (was, is) = (self.before.get(path), self.now.get(path));
        if let Some(State::Unsaved(gap)) = was {
            return Some(Obstacle::NeverSaved(*gap));
        }
        if change == Change::Created && !self.options.remove_created {
            return Some(Obstacle::New);
        }
        for dir in path.ancestors().skip(1) {
            match self.now.get(dir) {
                // Nobody has looked at what that folder holds now.
                Some(State::Unsaved(gap)) => return Some(Obstacle::Irreplaceable(*gap)),
                Some(State::File { .. } | State::Link { .. }) if !reopened.contains(dir) => {
                    return Some(Obstacle::InTheWay);
                }
                _ => {}
            }
        }
        // Putting a folder back where one stands only sets its mode.
        let unlisted = matches!(is, Some(State::Unsaved(Gap::Unreadable | Gap::Derived)));
        let mode_only = is_folder(was) && (is_folder(is) || unlisted);
        let below = self.now.range::<Path, _>((Bound::Included(path), Bound::Unbounded));
        let displaced: Vec<_> =
            below.take_while(|(it, _)| !mode_only && it.starts_with(path)).collect();
        for (_, state) in &displaced {
            if let State::Unsaved(gap) = state
                && *gap != Gap::Derived
            {
                return Some(Obstacle::Irreplaceable(*gap));
            }
        }
        match self.after {
            _ if self.options.force => None,
            None => is.map(|_| Obstacle::EndUnknown),
            Some(after) => {
                let edited = displaced.iter().any(|(it, state)| after.get(*it) != Some(state));
                let mode_edited =
                    !(mode_only && change == Change::Deleted) && after.get(path) != is;
                (edited || mode_edited).then_some(Obstacle::EditedSince)
            }
        }
    }
}
