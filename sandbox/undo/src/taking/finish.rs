//! The snapshot after a command, which leaves a record of only what the command changed.

use std::{
    collections::{HashMap, HashSet},
    fs::File,
    path::{Path, PathBuf},
    time::{Instant, SystemTime},
};

use rayon::prelude::*;

use super::{
    named::Named,
    pauses::{Moment, Pauses},
    project::Project,
    save::{self, Allowances},
    temp::Listing,
    work_trees::{WorkTrees, note_latest},
};
use crate::{
    changes,
    error::{At, Error},
    git::state::{Git, State},
    index::Effort,
    record::{Before, Changes, Details, GitChanges, Part, PartKind, PathChange, Record, Tally},
    scope::{BEFORE_DELETION, Gap, Settings},
    source::{Source, link_name, links_dir},
    storage::{Batch, Packs, files},
    stored_tree,
    tree::{Body, Content, Leaf, Node, Stat},
};

/// What a command left at a named path is kept only to tell later edits from it. For a large file
/// its times will do.
const AFTERWARDS: Allowances = Allowances::all(BEFORE_DELETION);

impl Project {
    /// Takes another look at the files of a command that may not have started yet.
    pub fn follow(&mut self, id: &str) -> Result<(), Error> {
        self.with_store(|project| {
            let running = project.running.get_mut(id).ok_or_else(|| Error::Unknown(id.into()))?;
            let batch = project.packs.batch(project.settings.limits.room);
            let looking = Looking {
                effort: Effort::Glance,
                packs: &project.packs,
                batch: Some(&batch),
                settings: &project.settings,
            };
            let time = Instant::now();
            let latest = running.pauses.latest(&running.parts);
            let allowances = Allowances::all(project.settings.limits.untracked);
            let now = looking.again(
                &latest,
                &running.scope.work_trees,
                &mut project.work_trees,
                allowances,
            )?;
            batch.seal()?;
            running.pauses.note(&running.parts, now, time);
            Ok(())
        })
    }

    /// Notes when a command that has been followed really started.
    pub fn started_at(&mut self, id: &str, time: Instant) {
        if let Some(running) = self.running.get_mut(id) {
            running.pauses.started = Some(time);
        }
    }

    /// Notes what the command left. Its record is dropped if it touched nothing.
    pub fn finish(&mut self, id: &str, shut: &[PathBuf]) -> Result<Tally, Error> {
        let running = self.running.remove(id);
        let ended = SystemTime::now();
        self.with_store(|project| {
            let (mut record, details) = Record::read_whole(&Record::file_in(project.dir(), id)?)?;
            let Details::Open(before) = details else {
                return Ok(record.tally.unwrap_or_default());
            };
            record.ended = Some(ended);
            record.is_tentative = false;
            let (parts, pauses) = match running {
                Some(running) => {
                    let temp = Listing::read(&running.scope, &project.settings);
                    project.owned_temp.add(temp.made_since(&running.temp, &running.scope));
                    (running.parts, running.pauses)
                }
                None => {
                    (stored_tree::read_parts(&before.parts, &project.packs)?, Pauses::default())
                }
            };
            match project.conclude(record.clone(), &before, &parts, &pauses, shut, true) {
                // What undo needs is saved already, so the record matters more than new copies.
                Err(error) if error.is_lack_of_room() => {
                    project.forget_trees();
                    project.conclude(record, &before, &parts, &pauses, shut, false)
                }
                concluded => concluded,
            }
        })
    }

    /// Drops the record of a command that did not run.
    pub fn discard(&mut self, id: &str) -> Result<(), Error> {
        self.running.remove(id);
        files::remove(&Record::file_in(self.dir(), id)?)?;
        files::remove(&links_dir(self.dir(), id))
    }

    fn conclude(
        &mut self,
        mut record: Record,
        before: &Before,
        parts: &[Part<Node>],
        pauses: &Pauses,
        shut: &[PathBuf],
        may_copy: bool,
    ) -> Result<Tally, Error> {
        let (git, loses_from_git) = self.git_changes(before)?;
        let batch = self.packs.batch(self.settings.limits.room);
        let copies = Some(&batch).filter(|_| may_copy);

        let work_trees: Vec<PathBuf> = record.work_trees().map(PathBuf::from).collect();
        let looking = Looking {
            effort: if record.is_confined { Effort::AfterConfined } else { Effort::Snapshot },
            packs: &self.packs,
            batch: copies,
            settings: &self.settings,
        };
        let after =
            looking.again(&pauses.latest(parts), &work_trees, &mut self.work_trees, AFTERWARDS)?;

        let source = Source::new(&self.packs, record.work_trees());
        let paths = pauses.changes(parts, &after).into_par_iter();
        let mut paths: Vec<_> = paths.filter(|it| !only_seems_changed(it, &source)).collect();
        let shut: HashSet<_> = shut.iter().map(PathBuf::as_path).collect();
        paths.retain(|it| !Path::new(&it.path).ancestors().any(|path| shut.contains(path)));
        let links = links_dir(self.packs.dir(), &record.label.id);
        let mut needed_links = keep_links(&mut paths, &links, &record.label.id);
        if let Some(batch) = copies {
            paths.par_iter_mut().try_for_each(|change| copy_out_of_git(change, &source, batch))?;
            let allowance = self.settings.limits.untracked.total_bytes;
            copy_living_links(&mut paths, &links, &mut needed_links, allowance, batch)?;
            let trees = parts.iter().zip(after).filter(|(part, _)| part.kind == PartKind::WorkTree);
            let trees: Vec<_> = trees.map(|(part, node)| Part { node, ..part.clone() }).collect();
            note_latest(self.packs.dir(), &stored_tree::write_parts(&trees, batch)?);
        }
        batch.seal()?;

        let changes = Changes { paths, git };
        let tally = changes::tally(&changes);
        if tally == Tally::default() {
            self.discard(&record.label.id)?;
            return Ok(tally);
        }
        record.tally = Some(tally);
        record.is_lossy = loses_from_git || tally.changed + tally.deleted > 0;
        record.write(&Details::Finished(changes))?;
        files::list(&links)
            .filter(|it| !needed_links.contains(it))
            .try_for_each(|it| files::remove(&it))?;
        Ok(tally)
    }

    /// What has changed in git, and whether any of it is a loss.
    fn git_changes(&self, before: &Before) -> Result<(Vec<GitChanges>, bool), Error> {
        let mut changes = Vec::new();
        let mut is_lossy = false;
        for (work_tree, blob) in &before.git {
            let earlier: State = self.packs.value(*blob)?;
            // A repository that the command has wrecked holds nothing any more.
            let git = Git::open(work_tree.as_ref(), &self.settings).ok().flatten();
            let later = git.as_ref().and_then(|git| git.state().ok()).unwrap_or_default();
            let differences = earlier.differences(&later);
            is_lossy |= differences
                .iter()
                .any(|it| git.as_ref().is_none_or(|git| git.is_loss(it, &earlier)));
            if !differences.is_empty() {
                changes.push(GitChanges { work_tree: work_tree.clone(), differences });
            }
        }
        Ok((changes, is_lossy))
    }
}

/// Looks at the parts of a snapshot again.
struct Looking<'a> {
    effort: Effort,
    packs: &'a Packs,
    /// Takes the content that has changed, unless there is no room for it.
    batch: Option<&'a Batch<'a>>,
    settings: &'a Settings,
}

impl Looking<'_> {
    /// What is at the root of each part now. `allowances` are for the named ones.
    fn again(
        &self,
        parts: &[Part<Node>],
        work_trees: &[PathBuf],
        known: &mut WorkTrees,
        allowances: Allowances,
    ) -> Result<Moment, Error> {
        let (indexed, named) =
            parts.split_at(parts.partition_point(|it| it.kind == PartKind::WorkTree));
        let mut now = Vec::new();
        for part in indexed {
            now.push(known.capture(
                part.root.as_ref(),
                self.effort,
                self.packs,
                self.batch,
                self.settings,
            )?);
        }
        let roots: Vec<&Path> = named.iter().map(|part| Path::new(&part.root)).collect();
        let saver = Named::new(&roots, work_trees, known, self.settings);
        let named = named.par_iter().map(|part| {
            let mut tree = saver.list_again(part)?;
            if let Some((tree, batch)) = tree.as_mut().zip(self.batch) {
                saver.save(tree, part.root.as_ref(), allowances, batch)?;
            }
            Ok(tree)
        });
        now.extend(named.collect::<Result<Vec<_>, Error>>()?);
        Ok(now)
    }
}

/// Whether a file has the bytes that it had, although they are kept in another way.
fn only_seems_changed(change: &PathChange, source: &Source<'_>) -> bool {
    let (Some(before), Some(after)) = (&change.before, &change.after) else { return false };
    let is_comparable = match (before.content(), after.content()) {
        (Some(Content::Stored(_)), Some(Content::Stored(_)))
        | (Some(Content::Git(_)), Some(Content::Git(_)))
        | (None, _)
        | (_, None) => false,
        _ => before.stat.mode == after.stat.mode,
    };
    is_comparable
        && !change.is_early
        && source.has_same_bytes(before, change.path.as_ref(), &after.stat)
}

fn is_too_large(file: &Leaf) -> bool {
    file.content() == Some(&Content::Missing(Gap::TooLarge))
}

/// Points the changed files that have no copy at their links in `dir`, and returns those links.
fn keep_links(changes: &mut [PathChange], dir: &Path, id: &str) -> HashSet<PathBuf> {
    // Confined code cannot change such a file, but it can move the folder around it.
    let present =
        changes.iter().filter_map(|it| Some((it.after.as_ref()?.stat.identity(), it.path.clone())));
    let present: HashMap<_, _> = present.collect();
    let mut kept = HashSet::new();
    for file in changes.iter_mut().filter_map(|it| it.before.as_mut()).filter(|it| is_too_large(it))
    {
        let link = dir.join(link_name(&file.stat));
        let moved_to = present.get(&file.stat.identity()).map_or(link.as_path(), Path::new);
        if (link.exists() || moved_to != link) && save::link_file(moved_to, &file.stat, dir) {
            file.body = Body::File(Content::Linked(id.into()));
            kept.insert(link);
        }
    }
    kept
}

/// A file that was moved and not deleted can still be written, so its link makes way for a copy.
fn copy_living_links(
    changes: &mut [PathChange],
    dir: &Path,
    links: &mut HashSet<PathBuf>,
    mut allowance: u64,
    batch: &Batch<'_>,
) -> Result<(), Error> {
    let mut copies = HashMap::new();
    for file in changes.iter_mut().filter_map(|it| it.before.as_mut()) {
        let link = dir.join(link_name(&file.stat));
        if links.contains(&link) && file.stat.allocated <= allowance {
            let opened = File::open(&link).at(&link)?;
            let is_alive = Stat::new(&rustix::fs::fstat(&opened).at(&link)?).links > 1;
            if is_alive && let Some(blob) = batch.put_file(&opened, file.stat.size)? {
                allowance -= file.stat.allocated;
                links.remove(&link);
                copies.insert(link.clone(), blob);
            }
        }
        if let Some(blob) = copies.get(&link) {
            file.body = Body::File(Content::Stored(*blob));
        }
    }
    Ok(())
}

/// Copies the old content of a changed file out of git, which is free to drop it from now on.
fn copy_out_of_git(
    change: &mut PathChange,
    source: &Source<'_>,
    batch: &Batch<'_>,
) -> Result<(), Error> {
    let is_in_git = |file: &&mut Leaf| matches!(file.content(), Some(Content::Git(_)));
    let Some(file) = change.before.as_mut().filter(is_in_git) else { return Ok(()) };
    let mut blob = None;
    let read = source.read(file, &mut |_, bytes| {
        blob = Some(batch.put(bytes)?);
        Ok(())
    });
    match (read, blob) {
        (Ok(_), Some(blob)) => file.body = Body::File(Content::Stored(blob)),
        // The other files can still be brought back, and undo will name this one.
        (Ok(_) | Err(Error::Damaged(_)), _) => {}
        (Err(error), _) => return Err(error),
    }
    Ok(())
}
