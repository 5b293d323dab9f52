//! The store of snapshots, which the daemon and any number of commands share.
//!
//! Every file in it is replaced whole, so the only lock is against pruning: whoever writes or reads
//! copies holds it shared.

use std::{
    cmp::Reverse,
    fs::{self, File},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    time::SystemTime,
};

use approvald_base::places::is_secret_file_name;

use crate::{
    At, Error, Gap, Label, Limits, Record, Scope, Tally,
    manifest::{self, Chunks, Folder, State},
    objects::{self, Objects},
    plan,
};

/// The snapshots of one approvald home.
#[derive(Clone, Debug)]
pub struct Store {
    pub(crate) state_dir: PathBuf,
    pub(crate) limits: Limits,
    pub(crate) objects: Objects,
    dir: PathBuf,
}

/// What a snapshot met but does not hold.
#[derive(Clone, Debug, Default)]
pub struct Inventory {
    /// The id under which the snapshot is kept. It has a suffix if the label's was taken.
    pub id: String,
    /// The files and folders that were not saved.
    pub gaps: Vec<(PathBuf, Gap)>,
    /// Links that are named like secret files. They are saved, but not what they lead to.
    pub secret_links: Vec<PathBuf>,
}

impl Store {
    /// The store below approvald's state directory. Nothing is created until it is needed.
    pub fn in_state_dir(state_dir: &Path) -> Self {
        let state_dir = state_dir.canonicalize().unwrap_or_else(|_| state_dir.to_owned());
        let dir = state_dir.join("undo");
        let objects = Objects { dir: dir.join("objects") };
        Self { state_dir, limits: Limits::default(), objects, dir }
    }

    /// Changes the limits.
    #[must_use]
    pub fn with_limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Saves `scope` before a command.
    ///
    /// Files named like secrets are not copied, except those that `admit` returns when shown them.
    pub fn begin(
        &self,
        mut label: Label,
        scope: Scope,
        admit: impl Fn(&[PathBuf]) -> Vec<PathBuf>,
    ) -> Result<Inventory, Error> {
        let _lock = self.share()?;
        let (wanted, mut copies) = (label.id.clone(), 1);
        while self.record_path(&label.id)?.exists() {
            copies += 1;
            label.id = format!("{wanted}-{copies}");
        }
        let (at, mut admitted) = (SystemTime::now(), Vec::new());
        let folders = self.capture(&scope, &self.latest(&scope), &mut |secrets| {
            admitted = admit(secrets);
            admitted.clone()
        })?;
        let before = self.keep(&scope, &folders)?;
        let inventory = inventory(&label.id, &folders);
        let (tally, after) = (None, None);
        self.write(&Record { label, at, scope, is_undo: false, tally, admitted, before, after })?;
        Ok(inventory)
    }

    /// What the snapshot that was begun under `id` does not hold. It only reads the store.
    pub fn inventory(&self, id: &str) -> Result<Inventory, Error> {
        Ok(inventory(id, &manifest::load(&self.objects, &self.read(id)?.before)?))
    }

    /// Notes what the command left. Its record is dropped if it touched nothing.
    pub fn finish(&self, id: &str) -> Result<Tally, Error> {
        let _lock = self.share()?;
        let mut record = self.read(id)?;
        if let Some(tally) = record.tally {
            return Ok(tally);
        }
        let after = self.recapture(&record, &manifest::load(&self.objects, &record.before)?)?;
        let tally = plan::tally(
            &manifest::states_apart(&self.objects, &record.before, &after)?,
            &manifest::states_apart(&self.objects, &after, &record.before)?,
        );
        if tally == Tally::default() {
            let path = self.record_path(id)?;
            fs::remove_file(&path).at(&path)?;
        } else {
            (record.after, record.tally) = (Some(after), Some(tally));
            self.write(&record)?;
        }
        Ok(tally)
    }

    /// Every record that can be read, newest first.
    pub fn records(&self) -> Vec<Record> {
        let files = objects::files_in(&self.records_dir()).filter(|path| !is_temporary(path));
        let mut records: Vec<Record> =
            files.filter_map(|path| objects::read_value(&path).ok()).collect();
        records.sort_by_key(|record| Reverse(record.at));
        records
    }

    /// The record with this id, the newest with this code, or the one whose id starts so.
    pub fn find(&self, name: &str) -> Result<Record, Error> {
        let mut records = self.records();
        let exact = |it: &Record| it.label.id == name || it.label.code == name;
        if !name.is_empty()
            && let Some(at) = records.iter().position(exact)
        {
            return Ok(records.swap_remove(at));
        }
        records.retain(|record| !name.is_empty() && record.label.id.starts_with(name));
        match (records.pop(), records.is_empty()) {
            (Some(record), true) => Ok(record),
            (Some(_), false) => Err(Error::Ambiguous(name.into())),
            (None, _) => Err(Error::Unknown(name.into())),
        }
    }

    /// Saves the present state of a record's scope.
    pub(crate) fn recapture(&self, record: &Record, known: &[Folder]) -> Result<Chunks, Error> {
        let folders = self.capture(&record.scope, known, &mut |_| record.admitted.clone())?;
        self.keep(&record.scope, &folders)
    }

    /// The workspace's last whole manifest, where it could save reading a folder's files again.
    pub(crate) fn latest(&self, scope: &Scope) -> Vec<Folder> {
        if !scope.paths.iter().any(|path| path.is_dir()) {
            return Vec::new();
        }
        objects::read_value(&self.latest_path(&scope.workspace))
            .and_then(|chunks: Chunks| manifest::load(&self.objects, &chunks))
            .unwrap_or_default()
    }

    fn keep(&self, scope: &Scope, folders: &[Folder]) -> Result<Chunks, Error> {
        let chunks = manifest::save(&self.objects, folders)?;
        let path = self.latest_path(&scope.workspace);
        if scope.is_whole() && !objects::read_value(&path).is_ok_and(|old: Chunks| old == chunks) {
            objects::write_value(&path, &chunks)?;
        }
        Ok(chunks)
    }

    pub(crate) fn write(&self, record: &Record) -> Result<(), Error> {
        objects::write_value(&self.record_path(&record.label.id)?, record)
    }

    fn read(&self, id: &str) -> Result<Record, Error> {
        let path = self.record_path(id)?;
        if path.exists() { objects::read_value(&path) } else { Err(Error::Unknown(id.into())) }
    }

    pub(crate) fn share(&self) -> Result<File, Error> {
        let lock = self.lock_file()?;
        lock.lock_shared().at(&self.dir)?;
        Ok(lock)
    }

    pub(crate) fn lock_file(&self) -> Result<File, Error> {
        objects::create_dir(&self.dir)?;
        File::open(&self.dir).at(&self.dir)
    }

    pub(crate) fn records_dir(&self) -> PathBuf {
        self.dir.join("records")
    }

    pub(crate) fn latest_dir(&self) -> PathBuf {
        self.dir.join("latest")
    }

    pub(crate) fn record_path(&self, id: &str) -> Result<PathBuf, Error> {
        let plain = id.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        if plain && (1..=100).contains(&id.len()) {
            Ok(self.records_dir().join(id))
        } else {
            Err(Error::BadId(id.into()))
        }
    }

    fn latest_path(&self, workspace: &Path) -> PathBuf {
        self.latest_dir().join(hex::encode(objects::digest(workspace.as_os_str().as_bytes())))
    }
}

fn is_temporary(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_bytes().starts_with(b"."))
}

fn inventory(id: &str, folders: &[Folder]) -> Inventory {
    let mut inventory = Inventory { id: id.into(), ..Inventory::default() };
    for folder in folders {
        for entry in &folder.entries {
            match entry.state {
                State::Unsaved(gap) => inventory.gaps.push((folder.path_of(entry), gap)),
                State::Link { .. } if is_secret_file_name(&entry.name.to_string_lossy()) => {
                    inventory.secret_links.push(folder.path_of(entry));
                }
                _ => {}
            }
        }
    }
    inventory
}
