//! What is kept about one command, and the file that holds it.
//!
//! The file is a line that names the format, the length of the [`Record`], the record, and its
//! [`Details`]. So a list of records reads only the start of each.

use std::{
    ffi::OsString,
    fs::{self, File},
    io::{BufReader, Read, Write},
    path::{Path, PathBuf},
    time::SystemTime,
};

use approvald_base::file::write_atomically;
use serde::{Deserialize, Serialize};

use crate::{
    error::{At, Error},
    git::state::Difference,
    storage::{Blob, files},
    tree::{Leaf, StoredNode},
};

pub(crate) const EXTENSION: &str = "record";
const FORMAT: &[u8; 17] = b"approvald undo 2\n";
const MAX_COMMAND_CHARS: usize = 500;
const MAX_ID_BYTES: usize = 100;

/// What a snapshot is known by.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Label {
    /// The request's id: letters, digits and dashes.
    pub id: String,
    /// The request's code, if it has one.
    pub code: String,
    /// The command, with its secrets masked.
    pub command: String,
    /// The session that asked, if it has a name.
    pub session: String,
    /// The id of the request on whose behalf this one was made, if there is one.
    pub parent: String,
}

impl Label {
    /// The label of a request. Of a long command it keeps the start.
    pub fn new(id: &str, code: &str, command: &str) -> Self {
        let command = approvald_redact::mask(command).chars().take(MAX_COMMAND_CHARS).collect();
        Self { id: id.into(), code: code.into(), command, ..Self::default() }
    }
}

/// How much a command touched.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
pub struct Tally {
    /// Paths whose content, kind or mode changed.
    pub changed: usize,
    /// Paths that went.
    pub deleted: usize,
    /// Paths that appeared.
    pub created: usize,
    /// Branches, tags, stashes and paths of the index that changed, and `HEAD` if it did.
    pub git: usize,
}

/// One command that undo knows of.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Record {
    /// Its names.
    pub label: Label,
    /// When the snapshot was taken.
    pub at: SystemTime,
    /// When the command ended. `None` if it still runs, or its end was never reported.
    pub ended: Option<SystemTime>,
    /// What the command did. `None` as long as it has not ended.
    pub tally: Option<Tally>,
    /// The command was itself an undo.
    pub is_undo: bool,
    /// The command was left to its host's own prompt, and nothing says that it ran.
    pub is_tentative: bool,
    /// It changed or deleted a file, or took something from git that was nowhere else.
    pub is_lossy: bool,
    pub(crate) work_trees: Vec<OsString>,
    /// Any file of the work trees was at risk, and not only named ones.
    pub(crate) is_whole: bool,
    pub(crate) is_confined: bool,
    #[serde(skip)]
    pub(crate) file: PathBuf,
    /// The file is of format 1.
    #[serde(skip)]
    pub(crate) is_legacy: bool,
}

/// A file or folder that a snapshot saved, with all below it.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Part<N = StoredNode> {
    pub root: OsString,
    pub kind: PartKind,
    /// `None` if there was nothing.
    pub node: Option<N>,
}

impl<N> Part<N> {
    pub fn new(root: &Path, kind: PartKind, node: Option<N>) -> Self {
        Self { root: root.into(), kind, node }
    }

    /// The same part, with its node in another form.
    pub fn try_map<M>(
        &self,
        convert: impl FnOnce(&N) -> Result<M, Error>,
    ) -> Result<Part<M>, Error> {
        Ok(Part::new(self.root.as_ref(), self.kind, self.node.as_ref().map(convert).transpose()?))
    }
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub(crate) enum PartKind {
    WorkTree,
    Named,
    /// A file of git's own that goes with the state of its refs.
    GitFile,
    /// Only a folder's own mode.
    Mode,
}

/// A path that a command changed.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct PathChange {
    pub path: OsString,
    pub before: Option<Leaf>,
    pub after: Option<Leaf>,
    /// Another name that the file had before.
    pub twin: Option<OsString>,
    /// It is git's own, and goes back with the refs even if it is new.
    pub is_git_file: bool,
    /// It may have changed before the command started, while the host's prompt waited.
    pub is_early: bool,
}

/// What a command changed in the repository of one work tree.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct GitChanges {
    pub work_tree: OsString,
    pub differences: Vec<Difference>,
}

/// What a command changed.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(crate) struct Changes {
    pub paths: Vec<PathChange>,
    pub git: Vec<GitChanges>,
}

/// The state before a command that has not ended.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(crate) struct Before {
    pub parts: Vec<Part>,
    /// The state of each work tree's repository.
    pub git: Vec<(OsString, Blob)>,
}

#[derive(Debug, Deserialize, Serialize)]
pub(crate) enum Details {
    Open(Before),
    Finished(Changes),
}

impl Record {
    /// The work tree that the command ran in.
    pub fn workspace(&self) -> &Path {
        self.work_trees().next().unwrap_or(Path::new("/"))
    }

    /// That one, and the others that it could change.
    pub fn work_trees(&self) -> impl Iterator<Item = &Path> {
        self.work_trees.iter().map(Path::new)
    }

    /// The last that was heard of the command.
    pub fn latest_time(&self) -> SystemTime {
        self.ended.unwrap_or(self.at)
    }

    /// The folder that keeps the record's content.
    pub(crate) fn project_dir(&self) -> &Path {
        self.file.ancestors().nth(if self.is_legacy { 2 } else { 1 }).unwrap_or(&self.file)
    }

    /// The file for the record with this id in `project_dir`.
    pub(crate) fn file_in(project_dir: &Path, id: &str) -> Result<PathBuf, Error> {
        let is_plain = id.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        if !is_plain || !(1..=MAX_ID_BYTES).contains(&id.len()) {
            return Err(Error::BadId(id.into()));
        }
        Ok(project_dir.join(id).with_extension(EXTENSION))
    }

    /// The records in `project_dir` that can be read.
    pub(crate) fn all_in(project_dir: &Path) -> impl Iterator<Item = Self> + use<> {
        files::list_of(project_dir, EXTENSION).filter_map(|file| Self::read(&file).ok())
    }

    pub(crate) fn read(file: &Path) -> Result<Self, Error> {
        Self::read_start(&mut BufReader::new(File::open(file).at(file)?), file)
    }

    /// The record in `file` as it is now, and its details.
    pub(crate) fn read_whole(file: &Path) -> Result<(Self, Details), Error> {
        let bytes = fs::read(file).at(file)?;
        let mut rest = &bytes[..];
        let record = Self::read_start(&mut rest, file)?;
        Ok((record, files::decode(rest, file)?))
    }

    fn read_start(reader: &mut impl Read, file: &Path) -> Result<Self, Error> {
        let mut format = [0; FORMAT.len()];
        let mut length = [0; 4];
        let read = reader.read_exact(&mut format).and_then(|()| reader.read_exact(&mut length));
        if read.is_err() || format != *FORMAT {
            return Err(Error::Damaged(file.into()));
        }
        let mut bytes = Vec::new();
        reader.take(u32::from_le_bytes(length).into()).read_to_end(&mut bytes).at(file)?;
        Ok(Self { file: file.into(), ..files::decode(&bytes, file)? })
    }

    /// Replaces the record's file, and syncs it and the names of the packs beside it.
    pub(crate) fn write(&self, details: &Details) -> Result<(), Error> {
        write_atomically(&self.file, &self.to_bytes(details)?).at(&self.file)
    }

    /// Writes a new record, and returns what has to be synced for it to last. Until then, a power
    /// cut can leave it damaged, and so unlisted.
    pub(crate) fn write_unsynced(&self, details: &Details) -> Result<Vec<PathBuf>, Error> {
        let dir = self.project_dir();
        let mut file = tempfile::NamedTempFile::new_in(dir).at(dir)?;
        file.write_all(&self.to_bytes(details)?).at(&self.file)?;
        file.persist(&self.file).at(&self.file)?;
        Ok(vec![self.file.clone(), dir.into()])
    }

    fn to_bytes(&self, details: &Details) -> Result<Vec<u8>, Error> {
        let record = files::encode(self, &self.file)?;
        let length = (record.len() as u32).to_le_bytes();
        Ok([&FORMAT[..], &length, &record, &files::encode(details, &self.file)?].concat())
    }
}
