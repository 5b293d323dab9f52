//! Reads saved content, wherever it is kept.

use std::{
    collections::HashMap,
    ffi::{OsStr, OsString},
    fs::File,
    io::Read,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::OnceLock,
};

use approvald_git::Layout;
use rustix::fs::CWD;
use sha2::{Digest, Sha256};

use crate::{
    error::{At, Error},
    git::{Objects, as_checked_out, blob_id, pins},
    storage::{Packs, Take, WHOLE_BYTES, files, next_data},
    tree::{Content, GitId, Leaf, Stat},
};

/// The folder of the links that the record with this id holds.
pub(crate) fn links_dir(project_dir: &Path, id: &str) -> PathBuf {
    project_dir.join("links").join(id)
}

/// The name of the link to a file in [`links_dir`].
pub(crate) fn link_name(stat: &Stat) -> String {
    name_of(stat.identity())
}

fn name_of((device, inode): (u64, u64)) -> String {
    format!("{device}-{inode}")
}

/// The links that records hold, which are no sign that a file is shared with anybody.
pub(crate) struct OwnLinks(HashMap<OsString, u64>);

impl OwnLinks {
    pub fn read(state_dir: &Path) -> Self {
        let projects = files::list(&files::projects_dir(state_dir));
        let records = projects.flat_map(|project| files::list(&links_dir(&project, "")));
        let mut counts = HashMap::new();
        for link in records.flat_map(|record| files::list(&record)) {
            *counts.entry(link.file_name().unwrap_or_default().to_owned()).or_default() += 1;
        }
        Self(counts)
    }

    /// How many lead to the file with this device and inode.
    pub fn to(&self, identity: (u64, u64)) -> u64 {
        self.0.get(OsStr::new(&name_of(identity))).copied().unwrap_or_default()
    }
}

/// Where a store of format 1, whose top is `store_dir`, keeps the copy with this digest.
pub(crate) fn legacy_copy(store_dir: &Path, digest: &[u8; 32]) -> PathBuf {
    store_dir.join("objects").join(hex::encode(&digest[..1])).join(hex::encode(&digest[1..]))
}

/// The places that hold the content of one project's records.
pub(crate) struct Source<'a> {
    packs: &'a Packs,
    work_trees: Vec<PathBuf>,
    git: OnceLock<Vec<Objects>>,
}

impl<'a> Source<'a> {
    pub fn new<'p>(packs: &'a Packs, work_trees: impl Iterator<Item = &'p Path>) -> Self {
        Self { packs, work_trees: work_trees.map(PathBuf::from).collect(), git: OnceLock::new() }
    }

    /// Passes the content of `file` to `take` piece by piece, in order and without its holes, and
    /// returns its length. An error may come after some pieces, which then must not be used.
    pub fn read(&self, file: &Leaf, take: Take<'_>) -> Result<u64, Error> {
        let dir = self.packs.dir();
        match file.content() {
            Some(Content::Stored(blob)) => self.packs.read(*blob, take),
            Some(Content::Git(id)) => {
                let bytes =
                    self.git_blob(*id).and_then(|blob| as_checked_out(blob, file.stat.size));
                let bytes = bytes.ok_or_else(|| Error::Damaged(dir.join("git")))?;
                take(0, &bytes)?;
                Ok(bytes.len() as u64)
            }
            Some(Content::Linked(id)) => {
                read_link(&links_dir(dir, id).join(link_name(&file.stat)), &file.stat, take)
            }
            Some(Content::Legacy(digest)) => read_legacy(&legacy_copy(dir, digest), digest, take),
            Some(Content::Pending | Content::Missing(_)) | None => Err(Error::Damaged(dir.into())),
        }
    }

    fn git_blob(&self, id: GitId) -> Option<Vec<u8>> {
        let folders = self.git.get_or_init(|| {
            let layouts = self.work_trees.iter().filter_map(|tree| Layout::at(tree));
            let live = layouts.map(|layout| layout.common_dir.join("objects"));
            let pinned = files::list(&pins::parent_dir(self.packs.dir()));
            live.chain(pinned).map(|dir| Objects::open(&dir, id)).collect()
        });
        folders.iter().find_map(|objects| objects.blob(id))
    }

    /// Whether the file at `path`, which was seen as `present`, has the bytes that `saved` had.
    pub fn has_same_bytes(&self, saved: &Leaf, path: &Path, present: &Stat) -> bool {
        let is_legacy = matches!(saved.content(), Some(Content::Legacy(_)));
        if saved.stat.size != present.size && !is_legacy {
            return false;
        }
        let Ok((mut file, present)) = present.open(CWD, path) else { return false };
        if let Some(Content::Git(id)) = saved.content() {
            let mut bytes = Vec::new();
            return file.read_to_end(&mut bytes).is_ok() && blob_id(&bytes, *id) == *id;
        }
        let differs = || Error::Damaged(path.into());
        let mut compared = 0;
        let mut buffer = Vec::new();
        let length = self.read(saved, &mut |offset, bytes| {
            buffer.resize(bytes.len(), 0);
            file.read_exact_at(&mut buffer, offset).at(path)?;
            if buffer != bytes || !is_zero(&file, compared, offset) {
                return Err(differs());
            }
            compared = offset + bytes.len() as u64;
            Ok(())
        });
        length.is_ok_and(|length| length == present.size && is_zero(&file, compared, length))
    }
}

/// Whether `file` holds only zeros from `start` to `end`.
fn is_zero(file: &File, start: u64, end: u64) -> bool {
    let mut found_other = false;
    let read = read_data(file, start, end, Path::new(""), &mut |_, bytes| {
        found_other |= bytes.iter().any(|byte| *byte != 0);
        Ok(())
    });
    read.is_ok() && !found_other
}

fn read_data(
    file: &File,
    mut offset: u64,
    end: u64,
    path: &Path,
    take: Take<'_>,
) -> Result<(), Error> {
    while offset < end
        && let Some((start, stop)) = next_data(file, offset, end)
    {
        let mut buffer = vec![0; WHOLE_BYTES];
        for at in (start..stop).step_by(WHOLE_BYTES) {
            let piece = &mut buffer[..(stop - at).min(WHOLE_BYTES as u64) as usize];
            file.read_exact_at(piece, at).at(path)?;
            take(at, piece)?;
        }
        offset = stop;
    }
    Ok(())
}

/// A link does not survive a write, so the file must show no sign of one.
fn read_link(path: &Path, saved: &Stat, take: Take<'_>) -> Result<u64, Error> {
    let file = File::open(path).at(path)?;
    read_data(&file, 0, saved.size, path, take)?;
    let present = Stat::new(&rustix::fs::fstat(&file).at(path)?);
    if present.size != saved.size || present.modified_ns != saved.modified_ns {
        return Err(Error::Damaged(path.into()));
    }
    Ok(saved.size)
}

fn read_legacy(path: &Path, digest: &[u8; 32], take: Take<'_>) -> Result<u64, Error> {
    let mut file = File::open(path).at(path)?;
    let mut hasher = Sha256::new();
    let mut buffer = vec![0; WHOLE_BYTES];
    let mut length = 0;
    while let count @ 1.. = file.read(&mut buffer).at(path)? {
        hasher.update(&buffer[..count]);
        take(length, &buffer[..count])?;
        length += count as u64;
    }
    if hasher.finalize()[..] != *digest {
        return Err(Error::Damaged(path.into()));
    }
    Ok(length)
}
