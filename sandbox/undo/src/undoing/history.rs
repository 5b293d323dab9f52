//! Gathers what the commands of an undo changed, and tells their changes from those of others.

use std::{
    collections::{BTreeMap, HashMap, btree_map, hash_map},
    ffi::OsString,
    path::{Path, PathBuf},
    time::SystemTime,
};

use super::step::Obstacle;
use crate::{
    changes,
    error::Error,
    git::{
        Tracked,
        state::{Difference, Git, Key, State},
    },
    index::Scan,
    legacy,
    record::{Changes, Details, GitChanges, Part, PartKind, PathChange, Record},
    scope::Settings,
    source::{link_name, links_dir},
    storage::Packs,
    stored_tree,
    tree::{Body, Content, Leaf, Node},
};

/// A change from the first command that made one to the last.
#[derive(Debug)]
pub(super) struct Traced<T> {
    pub change: T,
    /// The position of the record that has the earlier state.
    pub record: usize,
    /// Why the change may not be the command's own. A forced undo has no doubts.
    pub doubt: Option<Obstacle>,
    /// An earlier command changed it too, but somebody else did in between.
    pub was_interrupted: bool,
}

/// All that some commands changed.
#[derive(Debug, Default)]
pub(super) struct History {
    pub paths: BTreeMap<PathBuf, Traced<PathChange>>,
    /// Each with its work tree, in the order in which they are put back.
    pub git: Vec<(PathBuf, Traced<Difference>)>,
    git_positions: HashMap<(OsString, Key), usize>,
}

impl History {
    /// Adds the command of `record`, which has this `position` in the plan and ended after those
    /// that were added before. `others` are the records that are not being undone.
    pub fn add(
        &mut self,
        record: &Record,
        position: usize,
        packs: &Packs,
        others: &[&Record],
        force: bool,
        settings: &Settings,
    ) -> Result<(), Error> {
        let (changes, has_ended) = changes_of(record, packs, settings)?;
        let meanwhile = Meanwhile::of(record, others);
        let unknown = Some(Obstacle::EndUnknown).filter(|_| !has_ended);
        for mut change in changes.paths {
            let is_protected =
                record.is_confined && change.before.as_ref().is_some_and(|it| it.flags.config);
            let doubt = meanwhile
                .claim_path(&mut change, record)
                .or(Some(Obstacle::FromOutside).filter(|_| is_protected))
                .or(Some(Obstacle::WhileWaiting).filter(|_| change.is_early))
                .or(unknown.clone())
                .filter(|_| !force);
            let next = Traced { change, record: position, doubt, was_interrupted: false };
            match self.paths.entry(PathBuf::from(&next.change.path)) {
                btree_map::Entry::Vacant(entry) => drop(entry.insert(next)),
                btree_map::Entry::Occupied(entry) => {
                    let earlier = entry.into_mut();
                    // Two commands that ran at once have both recorded it.
                    let is_repeat = is_same(&earlier.change.after, &next.change.after);
                    let follows = is_repeat || is_same(&earlier.change.after, &next.change.before);
                    earlier
                        .extend(next, follows || force, |earlier, next| earlier.after = next.after);
                }
            }
        }
        for GitChanges { work_tree, differences } in changes.git {
            for change in differences {
                let doubt = meanwhile.claim_git(&change).or(unknown.clone()).filter(|_| !force);
                let next = Traced { change, record: position, doubt, was_interrupted: false };
                match self.git_positions.entry((work_tree.clone(), next.change.key.clone())) {
                    hash_map::Entry::Vacant(entry) => {
                        entry.insert(self.git.len());
                        self.git.push((PathBuf::from(&work_tree), next));
                    }
                    hash_map::Entry::Occupied(entry) => {
                        let earlier = &mut self.git[*entry.get()].1;
                        let follows = [&next.change.before, &next.change.after]
                            .contains(&&earlier.change.after);
                        earlier.extend(next, follows || force, |earlier, next| {
                            earlier.after = next.after
                        });
                    }
                }
            }
        }
        Ok(())
    }
}

impl<T> Traced<T> {
    /// Takes in a later change of the same item. One that `follows` starts where this one ends.
    fn extend(&mut self, next: Self, follows: bool, take_end: impl FnOnce(&mut T, T)) {
        if follows && self.doubt.is_none() {
            take_end(&mut self.change, next.change);
            self.doubt = next.doubt;
        } else {
            let may_be_own = matches!(self.doubt, None | Some(Obstacle::WhileWaiting));
            let was_interrupted = may_be_own || self.was_interrupted;
            *self = Self { was_interrupted, ..next };
        }
    }
}

fn is_same(earlier: &Option<Leaf>, later: &Option<Leaf>) -> bool {
    match (earlier, later) {
        (Some(earlier), Some(later)) => {
            changes::is_same(earlier, later)
                || (!earlier.is_folder() && earlier.stat.is_untouched(&later.stat))
        }
        (earlier, later) => earlier.is_none() && later.is_none(),
    }
}

/// What the command changed, and whether it has ended. If it has not, all that has changed since
/// it began stands in.
fn changes_of(
    record: &Record,
    packs: &Packs,
    settings: &Settings,
) -> Result<(Changes, bool), Error> {
    if record.is_legacy {
        let legacy::Trees { before, after } = legacy::trees(record)?;
        let has_ended = after.is_some();
        let after = after.map_or_else(|| present(&before, settings), Ok)?;
        return Ok((
            Changes { paths: changes::between(&before, &after), git: Vec::new() },
            has_ended,
        ));
    }
    let before = match Record::read_whole(&record.file)?.1 {
        Details::Finished(changes) => return Ok((changes, true)),
        Details::Open(before) => before,
    };
    let parts = stored_tree::read_parts(&before.parts, packs)?;
    let mut paths = changes::between(&parts, &present(&parts, settings)?);
    let links = links_dir(packs.dir(), &record.label.id);
    for file in paths.iter_mut().filter_map(|change| change.before.as_mut()) {
        if file.gap().is_some() && links.join(link_name(&file.stat)).exists() {
            file.body = Body::File(Content::Linked(record.label.id.clone()));
        }
    }
    let mut git = Vec::new();
    for (work_tree, state) in before.git {
        let now = Git::open(work_tree.as_ref(), settings)?.map(|git| git.state()).transpose()?;
        let differences = packs.value::<State>(state)?.differences(&now.unwrap_or_default());
        git.push(GitChanges { work_tree, differences });
    }
    Ok((Changes { paths, git }, false))
}

/// What is at the root of each part now.
fn present(parts: &[Part<Node>], settings: &Settings) -> Result<Vec<Option<Node>>, Error> {
    let look = |part: &Part<Node>| {
        let root = Path::new(&part.root);
        let earlier = part.node.as_ref();
        match part.kind {
            PartKind::WorkTree => {
                Scan::of_work_tree(root, &Tracked::read(root), settings).walk(earlier)
            }
            PartKind::Named | PartKind::GitFile => {
                Scan::of_path(root, &Tracked::default(), settings).walk(earlier)
            }
            PartKind::Mode => Ok(Node::empty_folder_like(root)),
        }
    };
    parts.iter().map(look).collect()
}

/// The changes of the other commands that ran while one did.
///
/// A change shows in the record of every command that was running. It is put down to the one that
/// named the path, or else to the one that ended first.
#[derive(Default)]
struct Meanwhile<'a> {
    paths: HashMap<OsString, Vec<(&'a Record, PathChange)>>,
    git: HashMap<Key, Vec<(&'a Record, Difference)>>,
}

impl<'a> Meanwhile<'a> {
    fn of(record: &Record, others: &[&'a Record]) -> Self {
        let end = record.ended.unwrap_or_else(SystemTime::now);
        let has_better_claim = |other: &&&Record| {
            let overlaps = other.at < end && other.ended.is_some_and(|ended| ended > record.at);
            let is_better = match (record.is_whole, other.is_whole) {
                (true, false) => true,
                (false, true) => false,
                _ => other.latest_time() < end,
            };
            overlaps && is_better && other.label.parent != record.label.id && !other.is_legacy
        };
        let mut meanwhile = Self::default();
        for other in others.iter().filter(has_better_claim) {
            let Ok((_, Details::Finished(changes))) = Record::read_whole(&other.file) else {
                continue;
            };
            for change in changes.paths {
                meanwhile.paths.entry(change.path.clone()).or_default().push((other, change));
            }
            for change in changes.git.into_iter().flat_map(|git| git.differences) {
                meanwhile.git.entry(change.key.clone()).or_default().push((other, change));
            }
        }
        meanwhile
    }

    /// Names the command that made `change`, if another did. If another made only the first part of
    /// it, that part is taken out.
    fn claim_path(&self, change: &mut PathChange, record: &Record) -> Option<Obstacle> {
        let claims = self.paths.get(&change.path)?;
        if let Some((other, _)) = claims.iter().find(|(_, it)| is_same(&it.after, &change.after)) {
            return Some(Obstacle::OtherCommand(other.label.id.clone()));
        }
        for (other, theirs) in claims.iter().rev() {
            let is_at_hand = other.project_dir() == record.project_dir()
                && theirs
                    .after
                    .as_ref()
                    .is_some_and(|it| matches!(it.content(), Some(Content::Stored(_))));
            if !other.is_whole && is_at_hand && is_same(&theirs.before, &change.before) {
                change.before.clone_from(&theirs.after);
            }
        }
        None
    }

    fn claim_git(&self, change: &Difference) -> Option<Obstacle> {
        let (other, _) =
            self.git.get(&change.key)?.iter().find(|(_, it)| it.after == change.after)?;
        Some(Obstacle::OtherCommand(other.label.id.clone()))
    }
}
