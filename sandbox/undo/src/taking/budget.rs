//! Chooses the files that get no copy when there are too many bytes to copy.
//!
//! Bulk comes in folders: a data set, a folder of images. Leaving out such a folder whole makes few
//! read-only places, and spares the one large database beside it.

use std::{
    cmp::Reverse,
    collections::HashSet,
    path::{Path, PathBuf},
};

use crate::scope::Allowance;

/// A file, and the bytes that its copy would take.
pub(super) type Weighed = (PathBuf, u64);

/// Those of `files`, which lie below `root`, that do not fit.
pub(super) fn left_out(root: &Path, files: Vec<Weighed>, allowance: Allowance) -> HashSet<PathBuf> {
    let (mut fitting, oversize): (Vec<_>, Vec<_>) =
        files.into_iter().partition(|(_, bytes)| *bytes <= allowance.file_bytes);
    let mut left_out: HashSet<PathBuf> = oversize.into_iter().map(|(path, _)| path).collect();
    let mut excess = weight(&fitting).saturating_sub(allowance.total_bytes);
    if excess == 0 {
        return left_out;
    }
    fitting.sort_unstable();
    let depth = root.iter().count();
    for entry in entries(&fitting, depth) {
        let bulk = bulk_in(entry, depth + 1, excess.min(weight(entry)));
        left_out.extend(bulk.iter().map(|(path, _)| path.clone()));
        excess = excess.saturating_sub(weight(bulk));
        if excess == 0 {
            break;
        }
    }
    left_out
}

/// The deepest folder among `files` that alone weighs at least `needed`, or else all of them.
fn bulk_in(files: &[Weighed], depth: usize, needed: u64) -> &[Weighed] {
    match entries(files, depth).first() {
        Some(heaviest) if files.len() > 1 && weight(heaviest) >= needed => {
            bulk_in(heaviest, depth + 1, needed)
        }
        _ => files,
    }
}

/// Sorted `files`, grouped by the name at `depth` in their paths, the heaviest group first.
fn entries(files: &[Weighed], depth: usize) -> Vec<&[Weighed]> {
    let groups =
        files.chunk_by(|left, right| left.0.iter().nth(depth) == right.0.iter().nth(depth));
    let mut groups: Vec<_> = groups.collect();
    groups.sort_by_cached_key(|group| Reverse(weight(group)));
    groups
}

fn weight(files: &[Weighed]) -> u64 {
    files.iter().map(|(_, bytes)| bytes).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_heavy_folder_is_left_out_whole_and_a_larger_file_beside_it_is_kept() {
        let images = (0..100).map(|number| (format!("/p/assets/raw/{number}.png"), 10));
        let others = [("/p/app.db", 90), ("/p/assets/logo.svg", 1), ("/p/huge", 101)];
        let files = images.chain(others.map(|(path, bytes)| (path.into(), bytes)));
        let files = files.map(|(path, bytes)| (path.into(), bytes)).collect();
        let left_out =
            left_out("/p".as_ref(), files, Allowance { file_bytes: 100, total_bytes: 500 });
        assert_eq!(left_out.len(), 101);
        assert!(left_out.iter().all(|it| it.starts_with("/p/assets/raw") || it.ends_with("huge")));
    }
}
