//! The state of a set of files at one moment.
//!
//! A manifest is stored in chunks of whole folders, cut where a folder's name says so. A change to
//! one file thus costs one new chunk, and two manifests are compared by the chunks that differ.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{
    Error, Gap,
    objects::{Digest, Objects},
};

const FOLDERS_PER_CHUNK: u32 = 16;
const MAX_CHUNK_ENTRIES: usize = 1024;

/// What a path holds.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub(crate) enum State {
    File { mode: u32, content: Digest },
    Link { target: OsString },
    Folder { mode: u32 },
    Unsaved(Gap),
}

/// What `stat` says of a file. While it stays the same, so does the content.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
pub(crate) struct Stamp {
    pub device: u64,
    pub inode: u64,
    pub size: u64,
    pub modified_ns: i64,
    pub changed_ns: i64,
}

#[derive(Debug, Deserialize, Serialize)]
pub(crate) struct Entry {
    pub name: OsString,
    pub state: State,
    pub stamp: Stamp,
}

/// The entries of one folder, sorted by name.
#[derive(Debug, Deserialize, Serialize)]
pub(crate) struct Folder {
    pub path: OsString,
    pub entries: Vec<Entry>,
}

impl Folder {
    pub fn path_of(&self, entry: &Entry) -> PathBuf {
        Path::new(&self.path).join(&entry.name)
    }

    fn ends_chunk(&self) -> bool {
        let mix = |hash: u32, byte: &u8| (hash ^ u32::from(*byte)).wrapping_mul(0x0100_0193);
        (self.path.as_bytes().iter().fold(0, mix) >> 16).is_multiple_of(FOLDERS_PER_CHUNK)
    }
}

/// The digests of a stored manifest's chunks.
pub(crate) type Chunks = Vec<Digest>;

/// Every path of a manifest. A folder comes before what it holds.
pub(crate) type States = BTreeMap<PathBuf, State>;

pub(crate) fn save(objects: &Objects, folders: &[Folder]) -> Result<Chunks, Error> {
    let mut entries = 0;
    let cuts = folders.split_inclusive(|folder| {
        entries += folder.entries.len();
        let cut = entries >= MAX_CHUNK_ENTRIES || folder.ends_chunk();
        if cut {
            entries = 0;
        }
        cut
    });
    cuts.collect::<Vec<_>>().into_par_iter().map(|chunk| objects.put_value(&chunk)).collect()
}

pub(crate) fn load(objects: &Objects, chunks: &[Digest]) -> Result<Vec<Folder>, Error> {
    let chunks: Result<Vec<Vec<Folder>>, _> =
        chunks.par_iter().map(|chunk| objects.value(chunk)).collect();
    Ok(chunks?.into_iter().flatten().collect())
}

pub(crate) fn states(objects: &Objects, chunks: &[Digest]) -> Result<States, Error> {
    let mut states = States::new();
    for Folder { path, entries } in load(objects, chunks)? {
        states.extend(entries.into_iter().map(|it| (Path::new(&path).join(it.name), it.state)));
    }
    Ok(states)
}

/// The paths of `chunks` that may be different in `other`.
pub(crate) fn states_apart(
    objects: &Objects,
    chunks: &[Digest],
    other: &[Digest],
) -> Result<States, Error> {
    let own: Chunks = chunks.iter().filter(|chunk| !other.contains(chunk)).copied().collect();
    states(objects, &own)
}
