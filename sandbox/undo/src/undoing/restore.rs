//! Puts files, links and folders back.
//!
//! The command may have put a link where a folder was, and may still be running. So every folder on
//! the way to a path is opened without following links, and the work is done relative to it.

use std::{
    collections::HashMap,
    ffi::OsStr,
    fs::{File, Permissions},
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::{
            ffi::OsStrExt,
            fs::{FileExt, PermissionsExt, fchown},
        },
    },
    path::{Path, PathBuf},
    process,
};

use rustix::{
    fs::{AtFlags, Dir, Mode, OFlags, Timespec, Timestamps, UTIME_OMIT},
    io::Errno,
};

use crate::{
    error::{At, Error},
    record::PathChange,
    source::Source,
    tree::{Body, Leaf, Stat},
};

/// Opens a folder that can be passed through but not listed, where the system has a way.
#[cfg(target_os = "linux")]
const PASS_THROUGH: OFlags = OFlags::PATH;
#[cfg(not(target_os = "linux"))]
const PASS_THROUGH: OFlags = OFlags::RDONLY;
const FOLDER: OFlags = OFlags::DIRECTORY.union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);

/// Carries out the steps of one undo.
#[derive(Default)]
pub(super) struct Restorer {
    /// Where each file that had several names has been put back.
    restored: HashMap<(u64, u64), PathBuf>,
}

/// Whether `now` is the very file that was saved as `before`, and has further names. It is then
/// written in place, so that they get the old content back too.
pub(super) fn is_restored_in_place(before: Option<&Leaf>, now: &Leaf) -> bool {
    before.is_some_and(|before| {
        let are_files = before.content().is_some() && now.content().is_some();
        are_files
            && before.stat.identity() == now.stat.identity()
            && before.stat.links > 1
            && now.stat.links > 1
    })
}

impl Restorer {
    /// Gives the path of `change` its earlier state. A folder is left open for its entries, until
    /// [`close_folder`]. `in_place` is what [`is_restored_in_place`] said.
    pub fn put_back(
        &mut self,
        change: &PathChange,
        in_place: bool,
        source: &Source<'_>,
    ) -> Result<(), Error> {
        let path = Path::new(&change.path);
        let (dir, name) = match open_parent(path, change.before.is_some()) {
            Err(Errno::NOENT | Errno::NOTDIR) if change.before.is_none() => return Ok(()),
            opened => opened.at(path)?,
        };
        let dir = dir.as_fd();
        let now = Leaf::look(dir, name.as_ref());
        let is_folder = now.as_ref().is_some_and(Leaf::is_folder);
        let Some(before) = &change.before else { return remove(dir, name).at(path) };
        match &before.body {
            Body::Folder(()) | Body::Unlisted(_) if is_folder => {
                rustix::fs::chmodat(dir, name, Mode::RWXU, AtFlags::empty()).at(path)
            }
            Body::Folder(()) | Body::Unlisted(_) => {
                remove(dir, name).and_then(|()| rustix::fs::mkdirat(dir, name, Mode::RWXU)).at(path)
            }
            Body::Link(target) => {
                remove(dir, name)
                    .and_then(|()| rustix::fs::symlinkat(target, dir, name))
                    .at(path)?;
                rustix::fs::utimensat(dir, name, &times(&before.stat), AtFlags::SYMLINK_NOFOLLOW)
                    .at(path)
            }
            Body::File(_)
                if in_place
                    && now.is_some_and(|it| it.stat.identity() == before.stat.identity()) =>
            {
                self.restored.insert(before.stat.identity(), path.into());
                write_in_place(dir, name, before, source, path)
            }
            Body::File(_) => self.replace(dir, name, change, before, source),
        }
    }

    /// Replaces what is there in one step, so that no other name of it is written through.
    fn replace(
        &mut self,
        dir: BorrowedFd<'_>,
        name: &OsStr,
        change: &PathChange,
        file: &Leaf,
        source: &Source<'_>,
    ) -> Result<(), Error> {
        let path = Path::new(&change.path);
        let draft = format!(".approvald-undo-{}", process::id());
        let draft = OsStr::new(&draft);
        let mut write = || {
            if !self.link_to_twin(dir, draft, change, file, source) {
                let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
                let opened =
                    rustix::fs::openat(dir, draft, flags, Mode::RUSR | Mode::WUSR).at(path)?;
                fill(&opened.into(), file, source, path)?;
            }
            if Leaf::look(dir, name.as_ref()).is_some_and(|it| it.is_folder()) {
                remove(dir, name).at(path)?;
            }
            rustix::fs::renameat(dir, draft, dir, name).at(path)?;
            if file.stat.links > 1 {
                self.restored.insert(file.stat.identity(), path.into());
            }
            Ok(())
        };
        let written = write();
        // It is still there after a failure, and after a rename onto another name of the same file.
        remove(dir, draft).at(path)?;
        written
    }

    /// Makes `name` a further name of the file that it was one with, if that has the right content.
    fn link_to_twin(
        &self,
        dir: BorrowedFd<'_>,
        name: &OsStr,
        change: &PathChange,
        file: &Leaf,
        source: &Source<'_>,
    ) -> bool {
        let restored = self.restored.get(&file.stat.identity()).filter(|_| file.stat.links > 1);
        let Some(twin) = restored.map(PathBuf::as_path).or(change.twin.as_ref().map(Path::new))
        else {
            return false;
        };
        let Ok((twin_dir, twin_name)) = open_parent(twin, false) else { return false };
        let is_fit = Leaf::look(&twin_dir, twin_name.as_ref()).is_some_and(|now| {
            now.content().is_some()
                && now.stat.mode == file.stat.mode
                && source.has_same_bytes(file, twin, &now.stat)
        });
        is_fit && rustix::fs::linkat(&twin_dir, twin_name, dir, name, AtFlags::empty()).is_ok()
    }
}

fn write_in_place(
    dir: BorrowedFd<'_>,
    name: &OsStr,
    file: &Leaf,
    source: &Source<'_>,
    path: &Path,
) -> Result<(), Error> {
    // A damaged copy must show before anything is overwritten.
    source.read(file, &mut |_, _| Ok(()))?;
    let flags = OFlags::WRONLY | OFlags::TRUNC | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let open = || rustix::fs::openat(dir, name, flags, Mode::empty());
    let opened = open().or_else(|_| {
        rustix::fs::chmodat(dir, name, Mode::RUSR | Mode::WUSR, AtFlags::empty())?;
        open()
    });
    fill(&opened.at(path)?.into(), file, source, path)
}

/// Gives the empty file `target` the content, holes, owner, mode and time of `file`.
fn fill(target: &File, file: &Leaf, source: &Source<'_>, path: &Path) -> Result<(), Error> {
    let length =
        source.read(file, &mut |offset, bytes| target.write_all_at(bytes, offset).at(path))?;
    target.set_len(length).at(path)?;
    set_attributes(target, &file.stat, path)
}

fn set_attributes(target: &File, stat: &Stat, path: &Path) -> Result<(), Error> {
    // Only root can give a file away, and a user can give it only to a group of theirs.
    let _ = fchown(target, Some(stat.user), Some(stat.group));
    target.set_permissions(Permissions::from_mode(stat.mode)).at(path)?;
    rustix::fs::futimens(target, &times(stat)).at(path)
}

/// The modification time in `stat`, if it has one. The time of the last access stays.
fn times(stat: &Stat) -> Timestamps {
    let omitted = Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT };
    let modified = Timespec {
        tv_sec: stat.modified_ns.div_euclid(1_000_000_000),
        tv_nsec: stat.modified_ns.rem_euclid(1_000_000_000),
    };
    Timestamps {
        last_access: omitted,
        last_modification: if stat.modified_ns == 0 { omitted } else { modified },
    }
}

/// Gives a folder that has been filled its own mode and time.
pub(super) fn close_folder(path: &Path, stat: &Stat) -> Result<(), Error> {
    let (dir, name) = open_parent(path, false).at(path)?;
    let folder = rustix::fs::openat(dir, name, FOLDER, Mode::empty()).at(path)?;
    set_attributes(&folder.into(), stat, path)
}

/// Removes what is at `name`, with all that it holds.
fn remove(dir: BorrowedFd<'_>, name: &OsStr) -> Result<(), Errno> {
    match rustix::fs::unlinkat(dir, name, AtFlags::empty()) {
        Ok(()) | Err(Errno::NOENT) => return Ok(()),
        // macOS says the latter of a folder.
        Err(Errno::ISDIR | Errno::PERM) => {}
        Err(error) => return Err(error),
    }
    let folder = rustix::fs::openat(dir, name, FOLDER, Mode::empty())?;
    let entries: Vec<_> = Dir::read_from(&folder)?.collect::<Result<_, _>>()?;
    for entry in entries.iter().map(|entry| entry.file_name().to_bytes()) {
        if entry != b"." && entry != b".." {
            remove(folder.as_fd(), OsStr::from_bytes(entry))?;
        }
    }
    rustix::fs::unlinkat(dir, name, AtFlags::REMOVEDIR)
}

fn open_parent(path: &Path, create: bool) -> Result<(OwnedFd, &OsStr), Errno> {
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
    let flags = PASS_THROUGH | FOLDER;
    let mut dir = rustix::fs::open("/", flags, Mode::empty())?;
    for folder in parent.iter().skip(1) {
        dir = match rustix::fs::openat(&dir, folder, flags, Mode::empty()) {
            Err(Errno::NOENT) if create => {
                rustix::fs::mkdirat(&dir, folder, Mode::from_raw_mode(0o777))?;
                rustix::fs::openat(&dir, folder, flags, Mode::empty())?
            }
            opened => opened?,
        };
    }
    Ok((dir, name))
}
