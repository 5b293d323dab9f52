//! Writing, from outside the sandbox, in a folder that confined code can change at the same time.
//!
//! Each name is looked up in a folder that is already open, and no link is followed. So nothing that
//! confined code puts there leads a write elsewhere.

use std::{
    ffi::{OsStr, OsString},
    fs::{File, FileTimes},
    io::{self, Write},
    os::{fd::OwnedFd, unix::ffi::OsStrExt},
    path::{Component, Path},
};

use rustix::fs::{self as at, AtFlags, Mode, OFlags, Stat};

const NO_LINK: OFlags = OFlags::NOFOLLOW.union(OFlags::CLOEXEC);

/// An open folder.
pub(super) struct Folder(OwnedFd);

impl Folder {
    /// Opens a folder whose path confined code cannot change.
    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Self(at::open(path, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?))
    }

    /// The folder at the relative `path`.
    pub fn below(&self, path: &Path) -> Option<Self> {
        self.walk(path, false)
    }

    /// The same, made if it is missing.
    pub fn make(&self, path: &Path) -> Option<Self> {
        self.walk(path, true)
    }

    fn walk(&self, path: &Path, makes: bool) -> Option<Self> {
        let mut folder: Option<Self> = None;
        for part in path.components() {
            let Component::Normal(name) = part else { return None };
            let parent = &folder.as_ref().unwrap_or(self).0;
            if makes {
                // Whether it exists shows next.
                let _ = at::mkdirat(parent, name, Mode::RWXU);
            }
            folder = Some(Self(
                at::openat(parent, name, OFlags::DIRECTORY | NO_LINK, Mode::empty()).ok()?,
            ));
        }
        folder.or_else(|| self.0.try_clone().ok().map(Self))
    }

    pub fn names(&self) -> io::Result<Vec<OsString>> {
        let mut names = Vec::new();
        for entry in at::Dir::read_from(&self.0)? {
            names.push(OsStr::from_bytes(entry?.file_name().to_bytes()).to_owned());
        }
        names.retain(|name| name != "." && name != "..");
        Ok(names)
    }

    pub fn stat(&self, name: &OsStr) -> Option<Stat> {
        at::statat(&self.0, name, AtFlags::SYMLINK_NOFOLLOW).ok()
    }

    /// Opens a regular file for reading.
    pub fn file(&self, name: &OsStr) -> Option<File> {
        let file =
            File::from(at::openat(&self.0, name, OFlags::NONBLOCK | NO_LINK, Mode::empty()).ok()?);
        file.metadata().is_ok_and(|it| it.is_file()).then_some(file)
    }

    /// Makes a link, unless the name is taken.
    pub fn link(&self, name: &OsStr, target: &Path) {
        let _ = at::symlinkat(target, &self.0, name);
    }

    pub fn write(&self, name: &OsStr, content: &[u8]) -> io::Result<()> {
        self.replace(name, |file| file.write_all(content))
    }

    /// Gives `name` the content, the mode and the time of `source`.
    pub fn copy(&self, name: &OsStr, mut source: File) -> io::Result<()> {
        let original = source.metadata()?;
        self.replace(name, |copy| {
            io::copy(&mut source, copy)?;
            copy.set_permissions(original.permissions())?;
            copy.set_times(FileTimes::new().set_modified(original.modified()?))
        })
    }

    /// Puts a new file at `name` in one step, once `fill` has written it.
    fn replace(
        &self,
        name: &OsStr,
        fill: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> io::Result<()> {
        let draft = format!(".approvald-{}", approvald_sdk::new_id());
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | NO_LINK;
        let mut file = File::from(at::openat(&self.0, &draft, flags, Mode::RUSR | Mode::WUSR)?);
        let replaced =
            fill(&mut file).and_then(|()| Ok(at::renameat(&self.0, &draft, &self.0, name)?));
        replaced.inspect_err(|_| _ = at::unlinkat(&self.0, &draft, AtFlags::empty()))
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, os::unix::fs::symlink};

    use super::*;

    #[test]
    fn no_link_leads_a_write_out_of_the_folder() {
        let dir = tempfile::tempdir().unwrap();
        let [cache, other, source] = ["cache", "other", "source"].map(|name| dir.path().join(name));
        [&cache, &other].iter().for_each(|it| fs::create_dir(it).unwrap());
        fs::write(&source, "new").unwrap();
        symlink(&other, cache.join("folder")).unwrap();
        symlink(other.join("file"), cache.join("file")).unwrap();

        let folder = Folder::open(&cache).unwrap();
        assert!(
            folder.make("folder/sub".as_ref()).is_none()
                && folder.make("../other".as_ref()).is_none()
        );
        folder.copy("file".as_ref(), File::open(source).unwrap()).unwrap();
        assert_eq!(fs::read_to_string(cache.join("file")).unwrap(), "new");
        assert_eq!(fs::read_dir(other).unwrap().count(), 0);
    }
}
