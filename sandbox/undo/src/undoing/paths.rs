//! Decides what an undo does with each path.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    path::{Path, PathBuf},
};

use rustix::fs::CWD;

use super::{
    history::Traced,
    in_use,
    step::{Action, Change, Item, Obstacle, Options, Step},
};
use crate::{
    git::Tracked,
    index::Scan,
    record::PathChange,
    scope::Settings,
    source::Source,
    tree::{Body, Leaf},
};

pub(super) struct Planner<'a> {
    pub changes: &'a BTreeMap<PathBuf, Traced<PathChange>>,
    /// For each record of the plan, where its content is.
    pub sources: &'a [&'a Source<'a>],
    pub options: &'a Options,
    pub settings: &'a Settings,
}

impl<'a> Planner<'a> {
    /// The steps, each folder before what it holds.
    pub fn steps(&self) -> Vec<Step> {
        let mut steps = Vec::new();
        // The folders that earlier steps put back in place of a file or a link.
        let mut reopened = HashSet::new();
        let mut non_folders = HashMap::new();
        for (path, traced) in
            self.changes.iter().filter(|(path, traced)| self.is_picked(path, traced))
        {
            let in_the_way = non_folder_above(path, &mut non_folders);
            let now = if in_the_way.is_some() { None } else { Leaf::look(CWD, path) };
            let PathChange { before, after, .. } = &traced.change;
            let is_folder = before.as_ref().or(after.as_ref()).is_some_and(Leaf::is_folder);
            let item =
                if is_folder { Item::Folder(path.clone()) } else { Item::File(path.clone()) };
            let change = Change::between(before, after);
            let step = |obstacle, action| Step {
                item: item.clone(),
                change,
                obstacle,
                action,
                record: traced.record,
            };
            if !self.is_as_before(path, traced, now.as_ref()) {
                let is_blocked = in_the_way.is_some_and(|it| !reopened.contains(it));
                let obstacle = self.obstacle(path, traced, now.as_ref(), is_blocked);
                if obstacle.is_none() && is_folder {
                    reopened.insert(path.as_path());
                }
                let change = Box::new(traced.change.clone());
                steps.push(step(obstacle, Action::Path { change, now: now.map(Box::new) }));
            }
            if traced.was_interrupted && !is_folder {
                steps.push(step(Some(Obstacle::EditedBetween), Action::None));
            }
        }
        if !self.options.force {
            spare_files_in_use(&mut steps);
        }
        steps
    }

    /// Whether the person has picked the path, or needs it as the folder of one that they have.
    fn is_picked(&self, path: &Path, traced: &Traced<PathChange>) -> bool {
        let PathChange { before, after, .. } = &traced.change;
        let is_lost_folder = before.as_ref().is_some_and(Leaf::is_folder) && after.is_none();
        let picks = |picked: &PathBuf| {
            path.starts_with(picked) || (is_lost_folder && picked.starts_with(path))
        };
        self.options.paths.is_empty() || self.options.paths.iter().any(picks)
    }

    fn is_as_before(&self, path: &Path, traced: &Traced<PathChange>, now: Option<&Leaf>) -> bool {
        let PathChange { before, after, .. } = &traced.change;
        // Somebody has made the deleted folder again, and its mode is theirs to choose.
        let is_remade = after.is_none()
            && [before.as_ref(), now].iter().all(|it| it.is_some_and(Leaf::is_folder));
        is_remade || self.is_like(before.as_ref(), path, now, traced.record)
    }

    /// Whether `now`, which is at `path`, is the same as the `saved` state, times aside.
    fn is_like(
        &self,
        saved: Option<&Leaf>,
        path: &Path,
        now: Option<&Leaf>,
        record: usize,
    ) -> bool {
        let (Some(saved), Some(now)) = (saved, now) else {
            return saved.is_none() && now.is_none();
        };
        match (&saved.body, &now.body) {
            (Body::Link(saved), Body::Link(now)) => saved == now,
            _ if saved.stat.mode != now.stat.mode => false,
            (Body::File(_), Body::File(_)) if saved.gap().is_some() => {
                saved.stat.is_unwritten(&now.stat)
            }
            (Body::File(_), Body::File(_)) => {
                let is_untouched = saved.stat.is_untouched(&now.stat) && !saved.flags.unsettled;
                // In a session, the later state may be another project's to keep.
                let mut sources =
                    [self.sources[record]].into_iter().chain(self.other_sources(record));
                is_untouched || sources.any(|source| source.has_same_bytes(saved, path, &now.stat))
            }
            _ => saved.is_folder() && now.is_folder(),
        }
    }

    fn other_sources(&self, record: usize) -> impl Iterator<Item = &'a Source<'a>> {
        let mut seen = vec![self.sources[record]];
        self.sources.iter().copied().filter(move |source| {
            let is_new = !seen.iter().any(|it| std::ptr::eq(*it, *source));
            if is_new {
                seen.push(source);
            }
            is_new
        })
    }

    fn obstacle(
        &self,
        path: &Path,
        traced: &Traced<PathChange>,
        now: Option<&Leaf>,
        is_blocked: bool,
    ) -> Option<Obstacle> {
        let PathChange { before, after, is_git_file, .. } = &traced.change;
        if let Some(gap) = before.as_ref().and_then(Leaf::gap) {
            return Some(Obstacle::NeverSaved(gap));
        }
        let is_others = matches!(traced.doubt, Some(Obstacle::OtherCommand(_)));
        if before.is_none() && !self.options.remove_created && !is_git_file && !is_others {
            return Some(Obstacle::New);
        }
        if is_blocked {
            return Some(Obstacle::InTheWay);
        }
        if self.options.force {
            return None;
        }
        match &traced.doubt {
            // Bringing back what is missing overwrites nothing.
            Some(Obstacle::EndUnknown) if now.is_none() => return None,
            Some(doubt) => return Some(doubt.clone()),
            None => {}
        }
        let clears_folder =
            now.is_some_and(Leaf::is_folder) && !before.as_ref().is_some_and(Leaf::is_folder);
        let is_tools = before.is_some() && after.as_ref().is_some_and(|it| it.flags.derived);
        let is_as_left = self.is_like(after.as_ref(), path, now, traced.record)
            && (!clears_folder || is_tools || self.holds_only_what_was_left(path));
        if is_as_left { None } else { Some(Obstacle::EditedSince) }
    }

    /// Whether all that the folder at `path` holds is as the command left it, or is derived.
    fn holds_only_what_was_left(&self, path: &Path) -> bool {
        let untracked = Tracked::default();
        let scan = Scan::of_path(path, &untracked, self.settings);
        let Ok(Some(tree)) = scan.walk(None) else { return false };
        let mut is_as_left = true;
        tree.visit(path, |it| it.own, &mut |path, node| {
            is_as_left &= self.changes.get(path).is_some_and(|traced| {
                let after = traced.change.after.as_ref();
                traced.doubt.is_none()
                    && self.is_like(after, path, Some(&node.leaf()), traced.record)
            });
            is_as_left
        });
        is_as_left
    }
}

/// The file or link that stands where one of the folders above `path` should.
fn non_folder_above<'p>(
    path: &'p Path,
    known: &mut HashMap<&'p Path, Option<&'p Path>>,
) -> Option<&'p Path> {
    let parent = path.parent()?;
    if let Some(found) = known.get(parent) {
        return *found;
    }
    let is_other = |dir: &&Path| dir.symlink_metadata().is_ok_and(|it| !it.is_dir());
    let found = non_folder_above(parent, known).or(Some(parent).filter(is_other));
    known.insert(parent, found);
    found
}

/// Leaves the files that a program has open for writing, and the folders around them.
fn spare_files_in_use(steps: &mut [Step]) {
    let present = |step: &Step| match &step.action {
        Action::Path { change, now: Some(now) } if step.obstacle.is_none() => {
            let stays = now.is_folder() && change.before.as_ref().is_some_and(Leaf::is_folder);
            Some(PathBuf::from(&change.path)).filter(|_| !stays)
        }
        _ => None,
    };
    let paths: HashSet<PathBuf> = steps.iter().filter_map(present).collect();
    if paths.is_empty() {
        return;
    }
    let writers = in_use::writers(&paths);
    for step in steps {
        let Some(path) = present(step) else { continue };
        if let Some(writer) = writers.iter().find(|writer| writer.path.starts_with(&path)) {
            step.obstacle =
                Some(Obstacle::InUse { program: writer.program.clone(), pid: writer.pid });
        }
    }
}
