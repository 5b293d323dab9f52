//! An undo from the records to the disk.

use std::{
    collections::{BTreeMap, HashMap},
    io::Read,
    path::{Path, PathBuf},
    sync::Arc,
};

use rustix::fs::CWD;

use super::{
    history::History,
    paths::Planner,
    refs,
    restore::{Restorer, close_folder, is_restored_in_place},
    step::{Action, Obstacle, Options, Step},
};
use crate::{
    classes::{self, Classes},
    error::{At, Error},
    record::Record,
    scope::{Gap, Scope, Settings},
    source::Source,
    storage::Packs,
    taking::{DirLock, share},
    tree::{Body, Leaf},
};

/// A larger file is not shown line by line.
const MAX_TEXT_BYTES: u64 = 1 << 20;

/// What undoing some commands would do.
#[derive(Debug)]
pub struct Plan {
    /// The commands, in the order in which they ended.
    pub records: Vec<Record>,
    /// The steps: each folder before what it holds, and git last.
    pub steps: Vec<Step>,
    pub(crate) options: Options,
    /// The packs of the records' projects, which are not pruned meanwhile.
    projects: BTreeMap<PathBuf, (Packs, DirLock)>,
    settings: Arc<Settings>,
}

/// The content of a file now, and after an undo.
#[derive(Clone, Debug, Eq, PartialEq)]
pub enum Texts {
    /// Both are text. A file that is absent is empty.
    Lines {
        /// What it holds.
        now: String,
        /// What it would hold.
        restored: String,
    },
    /// One is binary, or too large to show.
    Binary,
    /// One is secret.
    Secret,
}

impl Plan {
    /// `all` is every record of the store.
    pub(crate) fn new(
        mut records: Vec<Record>,
        all: &[Record],
        mut options: Options,
        settings: Arc<Settings>,
    ) -> Result<Self, Error> {
        records.sort_by_key(Record::latest_time);
        options.remove_created |= records.iter().all(|record| record.is_undo);
        let mut projects = BTreeMap::new();
        for dir in records.iter().map(Record::project_dir) {
            if !projects.contains_key(dir) {
                let lock = share(dir)?;
                let mut packs = Packs::new(dir);
                packs.refresh();
                projects.insert(dir.to_owned(), (packs, lock));
            }
        }
        let is_other = |other: &&Record| records.iter().all(|record| record.file != other.file);
        let others: Vec<&Record> = all.iter().filter(is_other).collect();
        let mut history = History::default();
        for (position, record) in records.iter().enumerate() {
            let packs = &projects[record.project_dir()].0;
            history.add(record, position, packs, &others, options.force, &settings)?;
        }

        let mut plan = Self { records, steps: Vec::new(), options, projects, settings };
        let Self { options, settings, .. } = &plan;
        let by_project = plan.sources();
        let sources: Vec<_> = plan.records.iter().map(|it| &by_project[it.project_dir()]).collect();
        let mut steps =
            Planner { changes: &history.paths, sources: &sources, options, settings }.steps();
        steps.extend(refs::steps(&history.git, options, settings)?);
        drop(by_project);
        plan.steps = steps;
        Ok(plan)
    }

    /// The steps that nothing stands in the way of.
    pub fn doable(&self) -> impl Iterator<Item = &Step> {
        self.steps.iter().filter(|step| step.obstacle.is_none())
    }

    /// What `step` would change in a file. `None` if it is not about one.
    pub fn texts(&self, step: &Step) -> Result<Option<Texts>, Error> {
        let Action::Path { change, now } = &step.action else { return Ok(None) };
        let path = Path::new(&change.path);
        let is_file = |leaf: &&Leaf| leaf.content().is_some();
        let [before, now] = [change.before.as_ref(), now.as_deref()].map(|it| it.filter(is_file));
        if before.is_none() && now.is_none() {
            return Ok(None);
        }
        let sides = || [before, now, change.after.as_ref()].into_iter().flatten();
        let classes = Classes::new(&self.settings.home, self.records[step.record].workspace());
        if sides().any(|it| it.flags.secret) || classes.is_secret(path) {
            return Ok(Some(Texts::Secret));
        }
        if sides().any(|it| it.stat.size > MAX_TEXT_BYTES) {
            return Ok(Some(Texts::Binary));
        }
        let mut restored = Vec::new();
        if let Some(before) = before {
            let source = self.sources().remove(self.records[step.record].project_dir());
            let length = source.map_or(Ok(0), |source| {
                source.read(before, &mut |offset, bytes| {
                    restored.resize(offset as usize, 0);
                    restored.extend_from_slice(bytes);
                    Ok(())
                })
            })?;
            restored.resize(length as usize, 0);
        }
        let mut present = Vec::new();
        if let Some(now) = now {
            let (file, _) = now.stat.open(CWD, path).at(path)?;
            file.take(MAX_TEXT_BYTES).read_to_end(&mut present).at(path)?;
        }
        if [&present, &restored].iter().any(|bytes| classes::holds_secret(path, bytes)) {
            return Ok(Some(Texts::Secret));
        }
        let text = |bytes| String::from_utf8(bytes).ok().filter(|it: &String| !it.contains('\0'));
        let texts = text(present).zip(text(restored));
        Ok(Some(texts.map_or(Texts::Binary, |(now, restored)| Texts::Lines { now, restored })))
    }

    /// Gives up the steps that `shown` did not have, or had from another state.
    pub(crate) fn keep_to(&mut self, shown: &Self) {
        let mut agreed: HashMap<_, Vec<&Action>> = HashMap::new();
        for step in shown.doable() {
            agreed.entry(&step.item).or_default().push(&step.action);
        }
        for step in self.steps.iter_mut().filter(|step| step.obstacle.is_none()) {
            if !agreed.get(&step.item).into_iter().flatten().any(|it| it.starts_like(&step.action))
            {
                step.obstacle = Some(Obstacle::EditedSince);
            }
        }
    }

    /// What the undo itself puts at risk, and the folders of which it changes only the mode.
    pub(crate) fn scope(&self) -> (Scope, Vec<PathBuf>) {
        let mut scope = Scope::default();
        for tree in self.records.iter().rev().flat_map(Record::work_trees) {
            if !scope.work_trees.iter().any(|it| it == tree) {
                scope.work_trees.push(tree.into());
            }
        }
        let mut modes = Vec::new();
        for step in self.doable() {
            let Action::Path { change, now } = &step.action else {
                scope.git = true;
                continue;
            };
            let before = change.before.as_ref();
            let paths = match now {
                Some(now) if now.is_folder() && before.is_some_and(Leaf::is_folder) => &mut modes,
                Some(now) if is_restored_in_place(before, now) => &mut scope.written,
                _ => &mut scope.deleted,
            };
            paths.push(PathBuf::from(&change.path));
        }
        (scope, modes)
    }

    /// Takes the steps, and tells how each went. `unsaved` is what the undo's own snapshot lacks.
    pub(crate) fn carry_out(mut self, unsaved: &[(PathBuf, Gap)]) -> Vec<Step> {
        let mut steps = std::mem::take(&mut self.steps);
        let sources = self.sources();
        let mut restorer = Restorer::default();
        for step in steps.iter_mut().filter(|step| step.obstacle.is_none()) {
            let Action::Path { change, now } = &step.action else { continue };
            let blocks = |(path, gap): &&(PathBuf, Gap)| {
                *gap != Gap::Shared && path.starts_with(&change.path)
            };
            let is_mode_only = now.as_ref().is_some_and(|it| it.is_folder())
                && change.before.as_ref().is_some_and(Leaf::is_folder);
            if let Some((_, gap)) = unsaved.iter().find(blocks).filter(|_| !is_mode_only) {
                step.obstacle = Some(Obstacle::Irreplaceable(*gap));
                continue;
            }
            let in_place =
                now.as_ref().is_some_and(|now| is_restored_in_place(change.before.as_ref(), now));
            let source = &sources[self.records[step.record].project_dir()];
            step.obstacle = failure(restorer.put_back(change, in_place, source));
        }
        // Last and from the inside out, since a folder's own mode may forbid filling it.
        for step in steps.iter_mut().rev().filter(|step| step.obstacle.is_none()) {
            if let Action::Path { change, .. } = &step.action
                && let Some(Leaf { body: Body::Folder(()), stat, .. }) = &change.before
            {
                step.obstacle = failure(close_folder(change.path.as_ref(), stat));
            }
        }
        let project_dirs: Vec<&Path> = self.projects.keys().map(PathBuf::as_path).collect();
        refs::put_back(&mut steps, &project_dirs, &self.settings);
        // What lay in a folder that has made way for a file has gone with it.
        steps.retain(|step| match &step.action {
            Action::Path { change, .. } if step.obstacle == Some(Obstacle::New) => {
                Path::new(&change.path).symlink_metadata().is_ok()
            }
            _ => true,
        });
        steps
    }

    /// Where the content of each project is.
    fn sources(&self) -> HashMap<&Path, Source<'_>> {
        let mut work_trees: Vec<&Path> = self.records.iter().flat_map(Record::work_trees).collect();
        work_trees.sort_unstable();
        work_trees.dedup();
        let projects = self.projects.iter();
        projects
            .map(|(dir, (packs, _))| {
                (dir.as_path(), Source::new(packs, work_trees.iter().copied()))
            })
            .collect()
    }
}

fn failure(outcome: Result<(), Error>) -> Option<Obstacle> {
    outcome.err().map(|error| Obstacle::Failed(error.to_string()))
}
