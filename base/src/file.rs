//! Reading and saving small files.

use std::{
    fs::{self, DirBuilder, File},
    io::{self, Read, Write},
    os::unix::fs::{DirBuilderExt, MetadataExt, fchown},
    path::{Path, PathBuf},
};

use rustix::fs::{Mode, OFlags};

/// As many links as the kernel follows.
const MAX_LINKS: usize = 40;

/// Replaces the file at `path`, or the one that it links to, durably and in one step. It keeps its
/// owner and mode, and a new one is private.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let path = behind_links(path);
    let dir = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
    let mut file = tempfile::NamedTempFile::new_in(dir)?;
    if let Ok(old) = fs::metadata(&path) {
        // Only root can give a file away, and only root's new file would have the wrong owner.
        let _ = fchown(&file, Some(old.uid()), Some(old.gid()));
        file.as_file().set_permissions(old.permissions())?;
    }
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    file.persist(&path)?;
    File::open(dir)?.sync_all()
}

/// The file that `path` leads to, which need not exist.
pub fn behind_links(path: &Path) -> PathBuf {
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS {
        let Ok(next) = fs::read_link(&path) else { break };
        path = path.with_file_name("").join(next);
    }
    path
}

/// The bytes of a regular file of at most `max_bytes`. A pipe or a device is an error, and is never
/// waited for.
pub fn read_bounded(path: &Path, max_bytes: u64) -> io::Result<Vec<u8>> {
    read_at_most(open_regular(path)?, max_bytes)
}

/// Opens a regular file for reading. A pipe or a device is an error, and is never waited for.
pub fn open_regular(path: &Path) -> io::Result<File> {
    // Opening a device can have effects of its own, so the kind is checked first.
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    Ok(rustix::fs::open(path, flags, Mode::empty())?.into())
}

/// Opens `path` only if no link lies on the way to it or at its end, and without waiting. It is for
/// paths that somebody else can rearrange meanwhile. A file that this creates is private.
pub fn open_without_links(path: &Path, flags: OFlags) -> io::Result<File> {
    let flags = flags | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let mode = if flags.contains(OFlags::CREATE) { Mode::RUSR | Mode::WUSR } else { Mode::empty() };
    #[cfg(target_os = "linux")]
    let opened = rustix::fs::openat2(
        rustix::fs::CWD,
        path,
        flags,
        mode,
        rustix::fs::ResolveFlags::NO_SYMLINKS,
    );
    #[cfg(not(target_os = "linux"))]
    let opened = rustix::fs::open(path, flags | OFlags::NOFOLLOW_ANY, mode);
    Ok(opened?.into())
}

/// The bytes and the metadata of a regular file of at most `max_bytes`, reached through no link.
pub fn read_without_links(path: &Path, max_bytes: u64) -> io::Result<(Vec<u8>, fs::Metadata)> {
    let file = open_without_links(path, OFlags::RDONLY)?;
    let found = file.metadata()?;
    if !found.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    Ok((read_at_most(file, max_bytes)?, found))
}

fn read_at_most(file: File, max_bytes: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(max_bytes + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > max_bytes {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    Ok(bytes)
}

/// Whether a failed look-up shows that nothing lies at the path.
pub fn is_absence(error: &io::Error) -> bool {
    use io::ErrorKind::{InvalidFilename, NotADirectory, NotFound};
    matches!(error.kind(), NotFound | NotADirectory | InvalidFilename)
}
