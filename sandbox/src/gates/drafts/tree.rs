//! Reads a small file or folder into memory, and writes single entries back.
//!
//! Confined code may be running, and may swap a folder for a link. So no link is ever followed.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    fs::{File, Permissions},
    io::{self, Write},
    os::unix::{ffi::OsStrExt, fs::PermissionsExt},
    path::{Path, PathBuf},
};

use approvald_base::file::{is_absence, open_without_links, read_without_links};
use rustix::{
    fs::{AtFlags, Dir, FileType, Mode, OFlags},
    io::Errno,
};

const MAX_ENTRIES: usize = 2000;
const MAX_BYTES: u64 = 16 << 20;
/// Nobody else may write to what configures the person's programs, and nothing runs as its owner.
const MODE_BITS: u32 = 0o775;

/// What lies at one path.
#[derive(Clone, Debug, Eq, PartialEq)]
pub(crate) enum Entry {
    Folder,
    File { bytes: Vec<u8>, mode: u32 },
    Link(PathBuf),
}

/// The entries at and below one path, by their names relative to it.
pub(super) type Tree = BTreeMap<PathBuf, Entry>;

impl Entry {
    /// What a card shows of it. `None` if it is not text.
    pub(super) fn as_text(&self) -> Option<String> {
        match self {
            Self::Folder => Some("(a folder)\n".into()),
            Self::Link(target) => Some(format!("(a link to {})\n", target.to_str()?)),
            Self::File { bytes, mode } => {
                let text = str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'))?;
                Some(match mode {
                    0o644 | 0o664 => text.into(),
                    0o755 | 0o775 => format!("(executable)\n{text}"),
                    _ => format!("(mode {mode:o})\n{text}"),
                })
            }
        }
    }
}

/// `name` below `top`. An empty name is `top` itself, which may be a file.
pub(super) fn join(top: &Path, name: &Path) -> PathBuf {
    top.iter().chain(name).collect()
}

/// All that lies at and below `top`, which is nothing if it is missing.
pub(super) fn read(top: &Path) -> io::Result<Tree> {
    let too_large = || io::Error::other("It holds too much for a draft");
    let (mut tree, mut bytes_left) = (Tree::new(), MAX_BYTES);
    let mut pending = vec![PathBuf::new()];
    while let Some(name) = pending.pop() {
        let path = join(top, &name);
        let (dir, last) = split(&path)?;
        let found = match rustix::fs::statat(&dir, last, AtFlags::SYMLINK_NOFOLLOW) {
            Err(Errno::NOENT) => continue,
            found => found?,
        };
        let entry = match FileType::from_raw_mode(found.st_mode) {
            FileType::Directory => {
                for inner in Dir::new(open_folder(&path)?)? {
                    match inner?.file_name().to_bytes() {
                        b"." | b".." => {}
                        inner => pending.push(name.join(OsStr::from_bytes(inner))),
                    }
                    if tree.len() + pending.len() > MAX_ENTRIES {
                        return Err(too_large());
                    }
                }
                Entry::Folder
            }
            FileType::Symlink => {
                let target = rustix::fs::readlinkat(&dir, last, Vec::new())?;
                Entry::Link(OsStr::from_bytes(target.as_bytes()).into())
            }
            FileType::RegularFile if found.st_size as u64 > bytes_left => return Err(too_large()),
            FileType::RegularFile => {
                let (bytes, found) = read_without_links(&path, bytes_left)?;
                bytes_left -= bytes.len() as u64;
                Entry::File { bytes, mode: found.permissions().mode() & MODE_BITS }
            }
            // A socket or a pipe holds nothing.
            _ => continue,
        };
        tree.insert(name, entry);
    }
    Ok(tree)
}

/// Puts `entry` at `path`, in place of any file or link. `None` removes what is there, unless that
/// is a folder with something in it.
pub(super) fn put(path: &Path, entry: Option<&Entry>) -> io::Result<()> {
    let (dir, name) = split(path)?;
    // A program that reads the file meanwhile finds the old one or the new one, and never a part.
    let temporary = format!(".approvald-{}", approvald_sdk::new_id());
    match entry {
        None => {
            let removed = rustix::fs::unlinkat(&dir, name, AtFlags::REMOVEDIR)
                .or_else(|_| rustix::fs::unlinkat(&dir, name, AtFlags::empty()))
                .map_err(io::Error::from);
            return removed.or_else(|cause| if is_absence(&cause) { Ok(()) } else { Err(cause) });
        }
        Some(Entry::Folder) => {
            return match rustix::fs::mkdirat(&dir, name, Mode::from_raw_mode(0o777)) {
                Err(Errno::EXIST) => open_folder(path).map(drop),
                made => Ok(made?),
            };
        }
        Some(Entry::Link(target)) => rustix::fs::symlinkat(target, &dir, &temporary)?,
        Some(Entry::File { bytes, mode }) => {
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL;
            let mut file = open_without_links(&path.with_file_name(&temporary), flags)?;
            file.write_all(bytes)?;
            file.set_permissions(Permissions::from_mode(mode & MODE_BITS))?;
        }
    }
    Ok(rustix::fs::renameat(&dir, &temporary, &dir, name).inspect_err(|_| {
        let _ = rustix::fs::unlinkat(&dir, &temporary, AtFlags::empty());
    })?)
}

/// The open folder that `path` lies in, and its name there.
fn split(path: &Path) -> io::Result<(File, &OsStr)> {
    let (dir, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    Ok((open_folder(dir)?, name))
}

fn open_folder(path: &Path) -> io::Result<File> {
    open_without_links(path, OFlags::RDONLY | OFlags::DIRECTORY)
}
