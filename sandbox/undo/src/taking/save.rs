//! Finds a place for the content of each pending file of a tree: git, the packs, or none.

use std::{
    collections::HashSet,
    fs::{self, File},
    io::Read,
    path::{Path, PathBuf},
    time::SystemTime,
};

use rustix::{fs::CWD, io::Errno};

use super::budget;
use crate::{
    classes,
    error::Error,
    git::Repository,
    scope::{Allowance, Gap, Settings},
    source::link_name,
    storage::{Batch, Packs, WHOLE_BYTES, files},
    tree::{Body, Content, Node, Stat},
};

/// Outside git there is no telling source from data, so files up to this size are always copied.
const SOURCE_BYTES: u64 = 64 << 10;

/// How much of a tree is copied.
#[derive(Clone, Copy, Debug)]
pub(super) struct Allowances {
    /// For tracked and secret files.
    pub tracked: Allowance,
    pub untracked: Allowance,
    /// Small files do not count against them.
    pub spares_small_files: bool,
}

impl Allowances {
    pub const UNLIMITED: Self = Self::all(Allowance::UNLIMITED);

    pub const fn all(allowance: Allowance) -> Self {
        Self { tracked: allowance, untracked: allowance, spares_small_files: false }
    }

    pub fn for_work_tree(settings: &Settings, repository: &Repository) -> Self {
        Self {
            tracked: settings.limits.tracked,
            untracked: settings.limits.untracked,
            spares_small_files: !repository.tracked.has_repository(),
        }
    }
}

/// Points the pending files whose bytes git holds at their blobs.
pub(super) fn borrow(
    tree: &mut Node,
    root: &Path,
    repository: &Repository,
    home: &Path,
) -> Result<(), Error> {
    let pending = tree.count(|it| it.pending, &|node| node.flags.tracked);
    if pending == 0 {
        return Ok(());
    }
    let started = SystemTime::now();
    let lender = repository.lender(pending, home);
    tree.edit_files(root, |it| it.pending, &|path, node| {
        if node.flags.tracked
            && let Some(id) = lender.blob_for(path, &node.stat)
        {
            node.body = Body::File(Content::Git(id));
            node.flags.unsettled = !node.stat.is_settled(started);
        }
        Ok(())
    })
}

/// Copies the pending files that the allowances have room for. A file that was replaced since it
/// was listed stays pending.
pub(super) fn copy(
    tree: &mut Node,
    root: &Path,
    allowances: Allowances,
    batch: &Batch<'_>,
) -> Result<(), Error> {
    let started = SystemTime::now();
    let left_out = left_out(tree, root, allowances);
    tree.edit_files(root, |it| it.pending, &|path, node| {
        if !left_out.is_empty() && left_out.contains(path) {
            node.body = Body::File(Content::Missing(Gap::TooLarge));
            return Ok(());
        }
        match node.stat.open(CWD, path) {
            Ok((file, stat)) => {
                node.stat = stat;
                node.flags.unsettled = !stat.is_settled(started);
                node.body = Body::File(copy_file(&file, path, node, batch)?);
            }
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => {}
            Err(_) => node.body = Body::File(Content::Missing(Gap::Unreadable)),
        }
        Ok(())
    })
}

fn left_out(tree: &Node, root: &Path, allowances: Allowances) -> HashSet<PathBuf> {
    let mut tracked = Vec::new();
    let mut untracked = Vec::new();
    tree.visit(root, |it| it.pending, &mut |path, node| {
        let is_small = node.stat.allocated <= SOURCE_BYTES;
        let is_spared = is_small && (allowances.spares_small_files || node.flags.secret);
        if !node.is_folder() && !is_spared {
            let is_precious = node.flags.tracked || node.flags.secret;
            let files = if is_precious { &mut tracked } else { &mut untracked };
            files.push((path.to_owned(), node.stat.allocated));
        }
        true
    });
    let mut left_out = budget::left_out(root, tracked, allowances.tracked);
    left_out.extend(budget::left_out(root, untracked, allowances.untracked));
    left_out
}

fn copy_file(
    file: &File,
    path: &Path,
    node: &mut Node,
    batch: &Batch<'_>,
) -> Result<Content, Error> {
    let unreadable = Content::Missing(Gap::Unreadable);
    if node.stat.size > WHOLE_BYTES as u64 {
        return Ok(batch.put_file(file, node.stat.size)?.map_or(unreadable, Content::Stored));
    }
    let mut bytes = Vec::with_capacity(node.stat.size as usize);
    if file.take(node.stat.size).read_to_end(&mut bytes).is_err() {
        return Ok(unreadable);
    }
    if node.flags.unsearched {
        classes::mark_content(path, &bytes, &mut node.flags);
    }
    Ok(Content::Stored(batch.put(&bytes)?))
}

/// Searches the files for secrets that were not searched while they were copied.
pub(super) fn search(tree: &mut Node, root: &Path) -> Result<(), Error> {
    tree.edit_files(root, |it| it.unsearched, &|path, node| {
        node.flags.unsearched = false;
        if let Ok((file, _)) = node.stat.open(CWD, path)
            && let Some(bytes) = classes::read_for_search(&file)
        {
            classes::mark_content(path, &bytes, &mut node.flags);
        }
        Ok(())
    })
}

/// Links the files that are too large to copy into `dir`, and returns the promised ones that cannot
/// be linked.
pub(super) fn link(
    tree: &Node,
    root: &Path,
    dir: &Path,
    is_promised: impl Fn(&Node) -> bool,
) -> HashSet<PathBuf> {
    let mut failed = HashSet::new();
    tree.visit(root, |it| it.unsaved, &mut |path, node| {
        let is_too_large = node.content() == Some(&Content::Missing(Gap::TooLarge));
        if is_too_large && !link_file(path, &node.stat, dir) && is_promised(node) {
            failed.insert(path.to_owned());
        }
        true
    });
    failed
}

/// Links the file that was seen at `path` as `stat` into `dir`. Returns whether it is there.
pub(super) fn link_file(path: &Path, stat: &Stat, dir: &Path) -> bool {
    let link = dir.join(link_name(stat));
    // Whether it worked shows below, and another name of the file may have been linked already.
    let _ = fs::hard_link(path, &link).or_else(|error| {
        files::create_dir(dir).map_or(Err(error), |()| fs::hard_link(path, &link))
    });
    rustix::fs::lstat(&link).is_ok_and(|linked| stat.is_unwritten(&Stat::new(&linked)))
}

/// Makes these files pending again.
pub(super) fn reconsider(
    tree: &mut Node,
    root: &Path,
    paths: &HashSet<PathBuf>,
) -> Result<(), Error> {
    tree.edit_files(root, |it| it.unsaved, &|path, node| {
        if paths.contains(path) {
            node.body = Body::File(Content::Pending);
        }
        Ok(())
    })
}

/// Makes the files pending again whose blobs git no longer holds.
pub(super) fn recheck_git(
    tree: &mut Node,
    root: &Path,
    repository: &Repository,
    home: &Path,
) -> Result<(), Error> {
    let lender = repository.lender(0, home);
    let is_lost =
        |node: &Node| matches!(node.content(), Some(Content::Git(id)) if !lender.holds(*id));
    forget(tree, root, is_lost)
}

/// Makes the files pending again whose chunks the packs no longer hold.
pub(super) fn recheck_packs(tree: &mut Node, root: &Path, packs: &Packs) -> Result<(), Error> {
    let is_lost = |node: &Node| match &node.body {
        Body::File(Content::Stored(blob)) => !packs.holds(*blob),
        Body::Folder(folder) => folder.stored.get().is_some_and(|blob| !packs.holds(*blob)),
        _ => false,
    };
    forget(tree, root, is_lost)
}

/// If anything is lost, this also forgets where each folder is stored.
fn forget(
    tree: &mut Node,
    root: &Path,
    is_lost: impl Fn(&Node) -> bool + Sync,
) -> Result<(), Error> {
    if tree.count(|_| true, &is_lost) == 0 {
        return Ok(());
    }
    tree.edit_files(root, |_| true, &|_, node| {
        if is_lost(node) {
            node.body = Body::File(Content::Pending);
        }
        Ok(())
    })
}
