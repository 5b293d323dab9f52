//! The store's directory, and how its sled is replaced in a way that a crash cannot tear.
//!
//! | Name | Is |
//! |---|---|
//! | `format` | The version, outside sled, so that a newer store is refused unopened |
//! | `wal`, `wal.mirror` | The write-ahead log |
//! | `sled/` | The values |
//! | `sled.new/` | A replacement that is being built |
//! | `sled.next/` | A replacement that is complete, and counts in place of `sled/` |
//! | `sled.copy/` | A copy of format 1's sled, while that is being migrated |
//! | `sled.before-*` | What sled might overwrite, until it has been found undamaged |

use std::{
    fs::{self, DirBuilder, File, Metadata},
    io,
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::{Path, PathBuf},
};

use approvald_base::{clock::now_millis, file::write_atomically};

use crate::{
    Error, FORMAT_VERSION,
    layout::State,
    tree::{DATA_FILE, Tree},
    wal,
};

/// sled stays broken after it meets a full disk, so writes stop this far short of one.
const RESERVE_BYTES: u64 = 1 << 20;
/// The files that only format 1 has.
const FORMAT_1_FILES: [&str; 2] = ["ahead", "ready"];
const SAVED_PREFIX: &str = "sled.before-";

/// What a directory holds, judged by its files' names.
#[derive(PartialEq, Eq)]
pub(crate) enum Contents {
    Nothing,
    Format1,
    Current,
}

/// Which file an open handle or a path refers to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Inode(u64, u64);

impl Inode {
    pub(crate) fn of(file: &File) -> io::Result<Self> {
        Ok(Self::from(&file.metadata()?))
    }

    pub(crate) fn at(path: &Path) -> Option<Self> {
        fs::metadata(path).ok().as_ref().map(Self::from)
    }
}

impl From<&Metadata> for Inode {
    fn from(metadata: &Metadata) -> Self {
        Self(metadata.dev(), metadata.ino())
    }
}

pub(crate) struct Directory {
    pub(crate) path: PathBuf,
    pub(crate) sled: PathBuf,
    pub(crate) data_file: PathBuf,
    pub(crate) log_file: PathBuf,
    /// The directory that holds the store. While it is open, no other can get its inode number.
    parent: File,
}

impl Directory {
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(path)?;
        let parent = File::open(parent_of(path))?;
        parent.sync_all()?;
        let sled = path.join("sled");
        let (data_file, log_file) = (sled.join(DATA_FILE), path.join(wal::FILES[0]));
        Ok(Self { path: path.into(), sled, data_file, log_file, parent })
    }

    /// Refuses a store from a later release, and completes a replacement that was interrupted.
    pub(crate) fn inspect(&self) -> Result<Contents, Error> {
        let format = match fs::read(self.path.join("format")) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => None,
            read => Some(String::from_utf8_lossy(&read?).into_owned()),
        };
        if let Some(version) = format.as_deref().and_then(newer_version) {
            return Err(Error::Newer { dir: self.path.clone(), version });
        }
        let has = |name: &str| self.path.join(name).exists();
        if has("sled.next") {
            self.switch_to_next()?;
            return Ok(Contents::Current);
        }
        self.discard_new()?;
        let has_data = fs::metadata(&self.data_file).is_ok_and(|file| file.len() > 0);
        Ok(if wal::FILES.into_iter().any(has) {
            Contents::Current
        } else if FORMAT_1_FILES.into_iter().any(has) || format.as_deref() == Some("1\n") {
            Contents::Format1
        } else if has_data || format.is_some() {
            Contents::Current
        } else {
            Contents::Nothing
        })
    }

    /// Writes the `format` file, unless it is as it should be.
    pub(crate) fn write_format(&self) -> io::Result<()> {
        let path = self.path.join("format");
        let text = format_text(FORMAT_VERSION);
        if fs::read(&path).is_ok_and(|found| found == text.as_bytes()) {
            return Ok(());
        }
        write_atomically(&path, text.as_bytes())
    }

    /// Starts an empty tree that is to replace the present one.
    pub(crate) fn new_tree(&self, state: State) -> Result<Tree, Error> {
        self.discard_new()?;
        let dir = self.path.join("sled.new");
        fs::create_dir(&dir)?;
        Tree::create(&dir, state)
    }

    pub(crate) fn discard_new(&self) -> io::Result<()> {
        remove(&self.path.join("sled.new"))
    }

    /// Puts a [new tree](Self::new_tree) in the place of the present one. That one's files are
    /// deleted, or else moved into the directory `keep_in`.
    pub(crate) fn install(&self, tree: &Tree, keep_in: Option<&Path>) -> Result<(), Error> {
        tree.sync()?;
        if let Some(aside) = keep_in {
            DirBuilder::new().recursive(true).mode(0o700).create(aside)?;
            self.parent.sync_all()?;
        }
        remove(&self.path.join("sled.next"))?;
        fs::rename(self.path.join("sled.new"), self.path.join("sled.next"))?;
        self.sync()?;
        if let Some(aside) = keep_in {
            let named = FORMAT_1_FILES.into_iter().chain(["sled"]).map(|name| self.path.join(name));
            for path in named.chain(self.saved_files()).filter(|path| path.exists()) {
                fs::rename(&path, aside.join(path.file_name().unwrap_or_default()))?;
            }
        }
        Ok(self.switch_to_next()?)
    }

    /// Each step can be repeated after a crash.
    fn switch_to_next(&self) -> io::Result<()> {
        self.write_format()?;
        for name in FORMAT_1_FILES {
            remove(&self.path.join(name))?;
        }
        self.discard_saved()?;
        remove(&self.sled)?;
        self.sync()?;
        fs::rename(self.path.join("sled.next"), &self.sled)?;
        self.sync()
    }

    /// A name under which to save a part of sled's file.
    pub(crate) fn new_saved_file(&self) -> PathBuf {
        self.path.join(format!("{SAVED_PREFIX}{:x}", rand::random::<u64>()))
    }

    pub(crate) fn saved_files(&self) -> Vec<PathBuf> {
        names_starting(&self.path, SAVED_PREFIX)
    }

    pub(crate) fn discard_saved(&self) -> io::Result<()> {
        self.saved_files().iter().try_for_each(|path| remove(path))
    }

    /// Fails if the directory that held the store is no longer at its path. Another daemon may be
    /// using that path by now, so nothing there may be touched.
    fn check_parent(&self) -> Result<(), Error> {
        let parent = parent_of(&self.path);
        if Inode::at(parent) != Some(Inode::of(&self.parent)?) {
            return Err(Error::Gone(parent.into()));
        }
        Ok(())
    }

    /// Makes the directory again, if it was deleted while the store was open. Unless it `is_ours`,
    /// what is there is another store, and is moved aside.
    pub(crate) fn reclaim(&self, is_ours: bool) -> Result<(), Error> {
        self.check_parent()?;
        if !is_ours {
            fs::rename(&self.path, aside(&self.path, REPLACED, now_millis()))?;
        }
        match DirBuilder::new().mode(0o700).create(&self.path) {
            Err(cause) if cause.kind() != io::ErrorKind::AlreadyExists => Err(cause.into()),
            _ => Ok(self.parent.sync_all()?),
        }
    }

    /// Fails unless the disk that holds `file` has room for `bytes` of values, as sled writes them.
    pub(crate) fn check_room(&self, file: &File, bytes: usize) -> Result<(), Error> {
        let disk = rustix::fs::fstatvfs(file).map_err(io::Error::from)?;
        let free = disk.f_bavail.saturating_mul(disk.f_frsize);
        // Some network and overlay file systems report no size at all.
        if disk.f_blocks > 0 && free < RESERVE_BYTES + 8 * bytes as u64 {
            return Err(Error::DiskFull(self.path.clone()));
        }
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        File::open(&self.path)?.sync_all()
    }
}

/// A version is followed by as many line breaks as its number. So a flipped bit, which can turn a
/// 2 into a 3, does not make a file that a later release could have written.
fn format_text(version: u32) -> String {
    format!("{version}{}", "\n".repeat(version as usize))
}

fn newer_version(text: &str) -> Option<u32> {
    let version = text.trim().parse().ok()?;
    let is_ours_but_damaged = text.matches('\n').count() == FORMAT_VERSION as usize;
    (version > FORMAT_VERSION && !is_ours_but_damaged).then_some(version)
}

/// Why files lie beside the store: they were damaged.
pub(crate) const DAMAGED: &str = "damaged";
/// Why files lie beside the store: they were put in its place while it was open.
pub(crate) const REPLACED: &str = "replaced";

/// The directory beside `store` for what is set aside at the time `at`.
pub(crate) fn aside(store: &Path, why: &str, at: i64) -> PathBuf {
    store.with_extension(format!("{why}-{at}"))
}

/// All the directories beside `store` that were set aside for this reason.
pub(crate) fn all_aside(store: &Path, why: &str) -> Vec<PathBuf> {
    let prefix = store.with_extension(why);
    names_starting(parent_of(store), &prefix.file_name().unwrap_or_default().to_string_lossy())
}

/// Removes a file or a directory, if it is there.
pub(crate) fn remove(path: &Path) -> io::Result<()> {
    match fs::symlink_metadata(path) {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(cause) => Err(cause),
    }
}

pub(crate) fn names_starting(dir: &Path, prefix: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    let matching = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix));
    let mut paths: Vec<PathBuf> = matching.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

fn parent_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
