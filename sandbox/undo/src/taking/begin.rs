//! The snapshot before a command.

use std::{
    collections::{BTreeSet, HashMap},
    path::{Path, PathBuf},
    time::SystemTime,
};

use approvald_git::Layout;
use rayon::prelude::*;

use super::{
    inventory::{Inventory, shared_files},
    named::{Named, outermost},
    pauses::Pauses,
    project::{Project, Running},
    save::{self, Allowances},
    temp::{Foreign, IDLE, Listing},
    work_trees::{WorkTrees, note_latest},
};
use crate::{
    error::Error,
    git::{
        pins,
        state::{Git, OPERATION_FILES},
    },
    index::Effort,
    record::{Before, Details, Label, Part, PartKind, Record},
    scope::{Allowance, BEFORE_DELETION, Gap, Promise, Scope, Settings},
    source::links_dir,
    storage::{Batch, files},
    stored_tree,
    tree::Node,
};

/// The most paths and bytes of one entry of a temp folder that are saved, if the command names it.
const MENTIONED_TEMP: (usize, u64) = (20_000, 256 << 20);
/// The same, if it does not.
const OTHER_TEMP: (usize, u64) = (200, 1 << 20);

/// A snapshot that has been taken.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    /// The id of its record. It has a suffix if the label's was taken.
    pub id: String,
    /// What a sandbox has to enforce, if the scope is whole.
    pub inventory: Inventory,
    /// The paths among those that the command names whose change could not be undone.
    pub gaps: Vec<(PathBuf, Gap)>,
    /// For a [guarded](Scope::guarded) command, the files and folders that have still to be synced.
    pub unsynced: Vec<PathBuf>,
}

impl Project {
    /// Saves `scope`. An undo also saves the modes of the folders in `undo`.
    pub fn begin(
        &mut self,
        mut label: Label,
        scope: &Scope,
        undo: Option<&[PathBuf]>,
    ) -> Result<Snapshot, Error> {
        let wanted = label.id.clone();
        let mut copies = 1;
        while Record::file_in(self.dir(), &label.id)?.exists() {
            copies += 1;
            label.id = format!("{wanted}-{copies}");
        }
        let record = Record {
            file: Record::file_in(self.dir(), &label.id)?,
            label,
            at: SystemTime::now(),
            ended: None,
            tally: None,
            is_undo: undo.is_some(),
            is_tentative: scope.tentative,
            is_lossy: false,
            work_trees: scope.work_trees.iter().map(|tree| tree.into()).collect(),
            is_whole: scope.whole,
            is_confined: scope.confined,
            is_legacy: false,
        };
        let links = links_dir(self.dir(), &record.label.id);
        let taken =
            self.with_store(|project| project.take(&record, scope, undo.unwrap_or_default()));
        if taken.is_err() {
            files::remove(&links)?;
        }
        taken
    }

    fn take(
        &mut self,
        record: &Record,
        scope: &Scope,
        modes: &[PathBuf],
    ) -> Result<Snapshot, Error> {
        let id = record.label.id.clone();
        let batch = self.packs.batch(self.settings.limits.room);
        let mut taking = Taking {
            scope,
            settings: &self.settings,
            batch: &batch,
            links: links_dir(self.packs.dir(), &id),
            parts: Vec::new(),
            objects_dirs: BTreeSet::new(),
        };
        if scope.whole {
            taking.save_work_trees(&mut self.work_trees)?;
        }
        let temp = Listing::read(scope, &self.settings);
        let foreign = if scope.confined {
            self.owned_temp.sort_out(&temp, scope)
        } else {
            Foreign::default()
        };
        let temp_read_only = taking.save_temp(foreign, &mut self.temp_trees)?;
        let mut gaps = taking.save_named(&mut self.work_trees)?;
        let mode_of = |dir: &PathBuf| Part::new(dir, PartKind::Mode, Node::empty_folder_like(dir));
        taking.parts.extend(modes.iter().map(mode_of));
        let mut before = Before::default();
        if scope.git && !scope.confined {
            taking.save_git(&mut before)?;
        }
        let Taking { parts, objects_dirs, links, .. } = taking;
        // Confined code cannot touch git's objects.
        for dir in objects_dirs.iter().filter(|_| !scope.confined) {
            let is_pinned = pins::update(&pins::dir_for(self.packs.dir(), dir), dir)?;
            if !is_pinned && scope.drops_objects_in(dir) {
                gaps.push((dir.clone(), Gap::TooLarge));
            }
        }
        before.parts = stored_tree::write_parts(&parts, &batch)?;
        batch.seal()?;
        if links.exists() {
            files::sync_dir(&links)?;
        }
        note_latest(self.packs.dir(), &before.parts);
        let mut unsynced = Vec::new();
        if scope.guarded {
            unsynced = record.write_unsynced(&Details::Open(before))?;
        } else {
            record.write(&Details::Open(before))?;
        }

        let running = Running {
            scope: scope.clone(),
            parts,
            pauses: Pauses::default(),
            temp,
            temp_read_only,
        };
        let inventory = running.inventory(&mut self.work_trees, &self.settings);
        self.running.insert(id.clone(), running);
        Ok(Snapshot { id, inventory, gaps, unsynced })
    }
}

/// One snapshot while it is being taken.
struct Taking<'a> {
    scope: &'a Scope,
    settings: &'a Settings,
    batch: &'a Batch<'a>,
    links: PathBuf,
    /// Of two parts that hold a path, the later one counts.
    parts: Vec<Part<Node>>,
    /// The folders of git objects that the snapshot relies on.
    objects_dirs: BTreeSet<PathBuf>,
}

impl Taking<'_> {
    fn save_work_trees(&mut self, known: &mut WorkTrees) -> Result<(), Error> {
        for root in &self.scope.work_trees {
            let mut tree = known.capture(
                root,
                Effort::Snapshot,
                self.batch.packs,
                Some(self.batch),
                self.settings,
            )?;
            // In the sandbox, a file with no copy is read-only.
            if let Some(tree) = tree.as_mut().filter(|_| !self.scope.confined) {
                self.link_or_copy(tree, root, self.scope.promise)?;
                known.adopt(root, tree);
            }
            self.objects_dirs.extend(known.known_repository(root).and_then(|it| it.objects_dir()));
            self.parts.push(Part::new(root, PartKind::WorkTree, tree));
        }
        Ok(())
    }

    /// Links the files that were too large to copy. Where that fails, it copies the promised ones.
    fn link_or_copy(&self, tree: &mut Node, root: &Path, promise: Promise) -> Result<(), Error> {
        let is_promised = |node: &Node| match promise {
            Promise::Nothing => false,
            Promise::Tracked => node.flags.tracked,
            Promise::Everything => true,
        };
        let unlinked = save::link(tree, root, &self.links, is_promised);
        if unlinked.is_empty() {
            return Ok(());
        }
        save::reconsider(tree, root, &unlinked)?;
        save::copy(tree, root, Allowances::UNLIMITED, self.batch)
    }

    /// Saves what the command deletes or writes, and returns what of it is not covered.
    fn save_named(&mut self, known: &mut WorkTrees) -> Result<Vec<(PathBuf, Gap)>, Error> {
        let Scope { deleted, written, work_trees, confined, .. } = self.scope;
        let written = outermost(written.iter());
        let is_written =
            |path: &Path| path.ancestors().any(|it| written.binary_search(&it).is_ok());
        let mut deleted = outermost(deleted.iter());
        deleted.retain(|path| !is_written(path));
        let roots = [&deleted[..], &written].concat();
        let named = Named::new(&roots, work_trees, known, self.settings);
        let save_one = |root: &&Path| {
            let mut tree = named.list(root, None, self.settings.limits.entries)?;
            match &mut tree {
                // Code that we cannot see into may write to a file before it deletes it.
                Some(tree) if *confined || is_written(root) => {
                    named.save(tree, root, Allowances::UNLIMITED, self.batch)?;
                }
                Some(tree) => {
                    named.save(tree, root, Allowances::all(BEFORE_DELETION), self.batch)?;
                    self.link_or_copy(tree, root, Promise::Everything)?;
                }
                None => {}
            }
            Ok(Part::new(root, PartKind::Named, tree))
        };
        let parts: Vec<_> = roots.par_iter().map(save_one).collect::<Result<_, Error>>()?;
        let mut gaps = Vec::new();
        for part in &parts {
            let (root, Some(tree)) = (Path::new(&part.root), &part.node) else { continue };
            tree.visit(root, |it| it.unsaved, &mut |path, node| {
                let is_linked = node.content().is_some() && node.gap() == Some(Gap::TooLarge);
                let gap = node.gap().filter(|_| !is_linked && !node.flags.derived);
                gaps.extend(gap.map(|gap| (path.to_owned(), gap)));
                true
            });
            if is_written(root) {
                gaps.extend(
                    shared_files(tree, root, &self.settings.state_dir)
                        .into_iter()
                        .map(|path| (path, Gap::Shared)),
                );
            }
        }
        self.objects_dirs.extend(named.lenders());
        self.parts.extend(parts);
        Ok(gaps)
    }

    /// Saves the foreign entries of the temp folders that can be saved, and returns the others.
    fn save_temp(
        &mut self,
        foreign: Foreign,
        known: &mut HashMap<PathBuf, Option<Node>>,
    ) -> Result<Vec<(PathBuf, Gap)>, Error> {
        let mut no_repositories = WorkTrees::default();
        let named = Named::new(&[], &[], &mut no_repositories, self.settings);
        let mentioned = foreign.mentioned.into_par_iter().map(|path| (path, true));
        let entries = mentioned.chain(foreign.others.into_par_iter().map(|path| (path, false)));
        let listed = entries.map(|(path, is_mentioned)| {
            let earlier = known.get(&path);
            if matches!(earlier, Some(None)) && !is_mentioned {
                return Ok((path, None, false));
            }
            let (max_entries, max_bytes) = if is_mentioned { MENTIONED_TEMP } else { OTHER_TEMP };
            let tree =
                named.list(&path, earlier.and_then(Option::as_ref), max_entries).ok().flatten();
            let Some(mut tree) = tree.filter(|tree| bytes_in(tree) <= max_bytes) else {
                return Ok((path, None, false));
            };
            let is_wanted = is_mentioned || is_idle(&tree);
            if is_wanted {
                let allowance = Allowance { file_bytes: max_bytes, total_bytes: max_bytes };
                named.save(&mut tree, &path, Allowances::all(allowance), self.batch)?;
            }
            let is_saved = is_wanted && !tree.summary().unsaved;
            Ok((path, Some(tree), is_saved))
        });
        let listed: Vec<_> = listed.collect::<Result<_, Error>>()?;
        let mut read_only = foreign.protected;
        known.clear();
        for (path, tree, is_saved) in listed {
            if is_saved {
                self.parts.push(Part::new(&path, PartKind::Named, tree.clone()));
            } else if !path.is_symlink() {
                read_only.push(path.clone());
            }
            known.insert(path, tree);
        }
        Ok(read_only.into_iter().map(|path| (path, Gap::Outside)).collect())
    }

    fn save_git(&mut self, before: &mut Before) -> Result<(), Error> {
        let scope = self.scope;
        let is_deleted = |dir: &Path| scope.deleted.iter().any(|path| dir.starts_with(path));
        // A repository that is about to be deleted is saved as the files that it is made of.
        let layouts = scope.work_trees.iter().filter_map(|tree| Layout::at(tree));
        let (going, mut staying): (Vec<_>, Vec<_>) = layouts
            .filter(|it| !is_deleted(&it.common_dir))
            .partition(|it| it.git_dir != it.common_dir && is_deleted(&it.work_tree));
        // So is git's folder for a linked work tree. Another work tree then tells of the branches.
        for layout in going {
            self.objects_dirs.insert(layout.common_dir.join("objects"));
            self.save_git_files(&layout.git_dir)?;
            if !staying.iter().any(|it| it.common_dir == layout.common_dir) {
                let other = layout.work_trees().find(|tree| !is_deleted(tree));
                staying.extend(other.and_then(|tree| Layout::at(&tree)));
            }
        }
        for Layout { work_tree, git_dir, common_dir } in staying {
            let Some(git) = Git::open(&work_tree, self.settings)? else { continue };
            before.git.push((work_tree.into(), self.batch.put_value(&git.state()?)?));
            self.objects_dirs.insert(common_dir.join("objects"));
            for name in OPERATION_FILES {
                self.save_git_files(&git_dir.join(name))?;
            }
            self.save_git_files(&common_dir.join("config"))?;
        }
        Ok(())
    }

    fn save_git_files(&mut self, root: &Path) -> Result<(), Error> {
        let mut no_repositories = WorkTrees::default();
        let named = Named::new(&[], &[], &mut no_repositories, self.settings);
        let mut tree = named.list(root, None, self.settings.limits.entries)?;
        if let Some(tree) = &mut tree {
            named.save(tree, root, Allowances::UNLIMITED, self.batch)?;
        }
        self.parts.push(Part::new(root, PartKind::GitFile, tree));
        Ok(())
    }
}

fn bytes_in(tree: &Node) -> u64 {
    let mut bytes = 0;
    tree.visit(Path::new(""), |it| it.own, &mut |_, node| {
        bytes += node.content().map_or(0, |_| node.stat.allocated);
        true
    });
    bytes
}

fn is_idle(tree: &Node) -> bool {
    let long_ago = SystemTime::now() - IDLE;
    let mut is_idle = true;
    tree.visit(Path::new(""), |_| true, &mut |_, node| {
        is_idle &= node.stat.modified() < long_ago;
        is_idle
    });
    is_idle
}
