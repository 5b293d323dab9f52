//! Reads the snapshots of format 1, which approvald 0.1.0 took. Nothing writes that format.
//!
//! Its `records` folder has a file for each command, which names two manifests. They and the copies
//! of files lie in `objects`, each under its SHA-256 digest. The types below fix the encoding, so
//! their fields and variants must stay in this order.

use std::{
    collections::HashMap,
    ffi::OsString,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime},
};

use serde::Deserialize;

use crate::{
    derived::Zone,
    error::Error,
    record::{Label, Part, PartKind, Record, Tally},
    scope::Gap,
    source::legacy_copy,
    storage::files,
    tree::{Body, Content, Flags, Folder, Node, Stat},
};

type Manifest = Vec<[u8; 32]>;

#[derive(Deserialize)]
struct OldRecord {
    id: String,
    code: String,
    command: String,
    at: SystemTime,
    workspace: PathBuf,
    paths: Vec<PathBuf>,
    is_undo: bool,
    /// The paths that were changed, deleted and created.
    tally: Option<(usize, usize, usize)>,
    _saved_secrets: Vec<PathBuf>,
    before: Manifest,
    after: Option<Manifest>,
}

#[derive(Deserialize)]
struct OldEntry {
    name: OsString,
    state: OldState,
    device: u64,
    inode: u64,
    size: u64,
    modified_ns: i64,
    changed_ns: i64,
}

#[derive(Deserialize)]
enum OldState {
    File { mode: u32, content: [u8; 32] },
    Link { target: OsString },
    Folder { mode: u32 },
    Unsaved(Gap),
}

/// The records of the store at `store_dir` that can be read.
pub(crate) fn records(store_dir: &Path) -> impl Iterator<Item = Record> + use<> {
    files::list(&store_dir.join("records")).filter_map(|file| {
        let old: OldRecord = files::read_value(&file).ok()?;
        let tally = old.tally.map(|(changed, deleted, created)| Tally {
            changed,
            deleted,
            created,
            git: 0,
        });
        Some(Record {
            label: Label { id: old.id, code: old.code, command: old.command, ..Label::default() },
            at: old.at,
            ended: tally.map(|_| old.at),
            tally,
            is_undo: old.is_undo,
            // Format 1 does not tell a command that was killed from one that never ran.
            is_tentative: tally.is_none(),
            is_lossy: tally.is_some_and(|it| it.changed + it.deleted > 0),
            is_whole: old.paths.contains(&old.workspace),
            work_trees: vec![old.workspace.into()],
            is_confined: false,
            file,
            is_legacy: true,
        })
    })
}

/// The trees of one record.
pub(crate) struct Trees {
    pub before: Vec<Part<Node>>,
    /// `None` if the command's end was never reported.
    pub after: Option<Vec<Option<Node>>>,
}

pub(crate) fn trees(record: &Record) -> Result<Trees, Error> {
    let old: OldRecord = files::read_value(&record.file)?;
    let load = |manifest: &Manifest| {
        let mut folders = HashMap::new();
        for digest in manifest {
            let chunk: Vec<(OsString, Vec<OldEntry>)> =
                files::read_value(&legacy_copy(record.project_dir(), digest))?;
            folders.extend(chunk);
        }
        let top = |root: &PathBuf| {
            let siblings = folders.get(root.parent()?.as_os_str())?;
            let entry = siblings.iter().find(|entry| Some(&*entry.name) == root.file_name())?;
            Some(node(entry, root, &folders))
        };
        Ok::<Vec<_>, Error>(old.paths.iter().map(top).collect())
    };
    let part = |(root, node): (&PathBuf, _)| {
        let kind = if *root == old.workspace { PartKind::WorkTree } else { PartKind::Named };
        Part { root: root.into(), kind, node }
    };
    let before = old.paths.iter().zip(load(&old.before)?).map(part).collect();
    Ok(Trees { before, after: old.after.as_ref().map(load).transpose()? })
}

fn node(entry: &OldEntry, path: &Path, folders: &HashMap<OsString, Vec<OldEntry>>) -> Node {
    let (mode, body) = match &entry.state {
        OldState::File { mode, content } => (*mode, Body::File(Content::Legacy(*content))),
        OldState::Link { target } => (0o777, Body::Link(target.clone())),
        OldState::Folder { mode } => {
            let entries = folders.get(path.as_os_str()).into_iter().flatten();
            let entries =
                entries.map(|it| (it.name.clone(), node(it, &path.join(&it.name), folders)));
            (*mode, Body::Folder(Arc::new(Folder::new(Zone::Work, entries.collect()))))
        }
        // Only a file has a stamp.
        OldState::Unsaved(gap) if entry.inode == 0 => (0, Body::Unlisted(*gap)),
        OldState::Unsaved(gap) => (0, Body::File(Content::Missing(*gap))),
    };
    let OldEntry { device, inode, size, modified_ns, changed_ns, .. } = *entry;
    let user = rustix::process::geteuid().as_raw();
    let group = rustix::process::getegid().as_raw();
    let stat = Stat {
        device,
        inode,
        size,
        allocated: size,
        modified_ns,
        changed_ns,
        links: 1,
        mode,
        user,
        group,
    };
    let derived = matches!(entry.state, OldState::Unsaved(Gap::Derived));
    Node { stat, flags: Flags { derived, ..Flags::default() }, body }
}

/// Drops the records that are older than `age`, and all the copies once no record is left.
pub(crate) fn prune(store_dir: &Path, age: Duration) -> Result<(), Error> {
    let (kept, old): (Vec<_>, Vec<_>) =
        records(store_dir).partition(|record| record.at.elapsed().unwrap_or_default() < age);
    old.iter().try_for_each(|record| files::remove(&record.file))?;
    if kept.is_empty() {
        ["records", "latest", "objects"]
            .iter()
            .try_for_each(|name| files::remove(&store_dir.join(name)))?;
    }
    Ok(())
}
