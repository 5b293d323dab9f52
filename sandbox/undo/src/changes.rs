//! Compares two trees.

use std::{
    collections::{BTreeMap, HashMap},
    ffi::OsString,
    path::{Path, PathBuf},
    sync::Arc,
};

use crate::{
    record::{Changes, Part, PartKind, PathChange, Tally},
    scope::Gap,
    tree::{Body, Content, Leaf, Node},
};

/// The paths that differ between each part and its later node, each folder before what it holds.
///
/// A file counts as changed unless it is known to be the same. One whose old content lies in git,
/// or whose new content is pending, may yet turn out to have the same bytes.
pub(crate) fn between(before: &[Part<Node>], after: &[Option<Node>]) -> Vec<PathChange> {
    let mut found = BTreeMap::new();
    for (part, later) in before.iter().zip(after) {
        let root = Path::new(&part.root);
        // A named part is saved more fully than the work tree around it.
        if part.kind == PartKind::Named {
            let covered = found.range(root.to_owned()..).map(|(path, _): (&PathBuf, _)| path);
            let covered: Vec<_> = covered.take_while(|it| it.starts_with(root)).cloned().collect();
            for path in covered {
                found.remove(&path);
            }
        }
        let mut changes = BTreeMap::new();
        compare(root, part.node.as_ref(), later.as_ref(), &mut changes);
        let is_git_file = part.kind == PartKind::GitFile;
        found
            .extend(changes.into_iter().map(|(path, it)| (path, PathChange { is_git_file, ..it })));
    }
    let mut changes: Vec<PathChange> = found.into_values().collect();
    find_twins(before, &mut changes);
    changes
}

fn compare(
    path: &Path,
    before: Option<&Node>,
    after: Option<&Node>,
    found: &mut BTreeMap<PathBuf, PathChange>,
) {
    let mut note = |before: Option<Leaf>, after: Option<&Node>| {
        let change = PathChange {
            path: path.into(),
            before,
            after: after.map(Node::leaf),
            twin: None,
            is_git_file: false,
            is_early: false,
        };
        found.insert(path.into(), change);
    };
    match (before, after) {
        (None, None) => return,
        (Some(before), None) if !before.summary().own => {
            if before.is_folder() {
                note(Some(Leaf { body: Body::Unlisted(Gap::Derived), ..before.leaf() }), None);
            }
            return;
        }
        (Some(before), Some(after)) if !before.summary().own => {
            // A tool's folder may have gained a file of the person's.
            if before.folder().is_none() || after.folder().is_none() || !after.summary().own {
                return;
            }
        }
        (None, Some(after)) if !after.summary().own || matches!(after.body, Body::Unlisted(_)) => {
            return;
        }
        (Some(before), Some(after)) if is_same(&before.leaf(), &after.leaf()) => {}
        _ => note(before.map(Node::leaf), after),
    }
    // Nothing is known of what a folder holds that was not listed.
    if [before, after].iter().flatten().any(|node| matches!(node.body, Body::Unlisted(_))) {
        return;
    }
    let [before, after] = [before, after].map(|node| node.and_then(Node::folder));
    if before.zip(after).is_some_and(|(before, after)| Arc::ptr_eq(before, after)) {
        return;
    }
    for (name, earlier) in before.iter().flat_map(|folder| folder.entries()) {
        let later = after.and_then(|folder| folder.get(name));
        if earlier.is_folder() || later.is_none_or(|later| later.leaf() != earlier.leaf()) {
            compare(&path.join(name), Some(earlier), later, found);
        }
    }
    for (name, later) in after.iter().flat_map(|folder| folder.entries()) {
        if before.is_none_or(|folder| folder.get(name).is_none()) {
            compare(&path.join(name), None, Some(later), found);
        }
    }
}

/// Whether two states of a path are known to be the same, times aside.
pub(crate) fn is_same(earlier: &Leaf, later: &Leaf) -> bool {
    let is_same_body = match (&earlier.body, &later.body) {
        (Body::Link(earlier), Body::Link(later)) => return earlier == later,
        (Body::File(left), Body::File(right)) => match (left, right) {
            (Content::Stored(_), Content::Stored(_))
            | (Content::Git(_), Content::Git(_))
            | (Content::Legacy(_), Content::Legacy(_)) => left == right,
            (Content::Missing(_) | Content::Linked(_), _) | (_, Content::Missing(_)) => {
                earlier.stat.is_unwritten(&later.stat)
            }
            _ => earlier.stat.is_untouched(&later.stat) && !earlier.flags.unsettled,
        },
        _ => earlier.is_folder() && later.is_folder(),
    };
    is_same_body && (earlier.stat.mode == later.stat.mode || earlier.gap().is_some())
}

/// Notes another name for each changed file that had several.
fn find_twins(before: &[Part<Node>], changes: &mut [PathChange]) {
    let linked = |change: &PathChange| {
        let file = change.before.as_ref().filter(|it| !it.is_folder() && it.stat.links > 1)?;
        Some(file.stat.identity())
    };
    let mut names: HashMap<_, Vec<OsString>> =
        changes.iter().filter_map(linked).map(|identity| (identity, Vec::new())).collect();
    for part in before.iter().filter(|_| !names.is_empty()).collect::<Vec<_>>() {
        let Some(tree) = &part.node else { continue };
        tree.visit(part.root.as_ref(), |it| it.hard_links != 0, &mut |path, node| {
            if let Some(names) = names.get_mut(&node.stat.identity()) {
                names.push(path.into());
            }
            true
        });
    }
    let changed: Vec<&Path> = changes.iter().map(|change| Path::new(&change.path)).collect();
    for names in names.values_mut() {
        names.retain(|name| changed.binary_search(&Path::new(name)).is_err());
    }
    for change in changes {
        change.twin = linked(change).and_then(|identity| names.get(&identity)?.first().cloned());
    }
}

/// Counts the changes. The loss of what a tool can make again is none.
pub(crate) fn tally(changes: &Changes) -> Tally {
    let git = changes.git.iter().map(|git| git.differences.len()).sum();
    let mut tally = Tally { git, ..Tally::default() };
    for change in &changes.paths {
        match (&change.before, &change.after) {
            _ if change.is_early => {}
            _ if change.is_git_file => tally.git += 1,
            (Some(before), _) if before.gap() == Some(Gap::Derived) => {}
            (None, _) => tally.created += 1,
            (_, None) => tally.deleted += 1,
            _ => tally.changed += 1,
        }
    }
    tally
}
