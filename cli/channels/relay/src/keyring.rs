//! This machine's private keys on disk.

use std::{
    fs::{self, DirBuilder, File},
    io::{self, ErrorKind, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use approvald_sdk::Home;
use tempfile::NamedTempFile;
use zeroize::Zeroizing;

use crate::{Error, protocol::Keys};

/// The directory of everything that this crate keeps, made for this user alone.
pub fn directory(home: &Home) -> Result<PathBuf, Error> {
    let directory = home.state_dir().join("relay");
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(&directory)
        .map_err(Error::file(&directory))?;
    Ok(directory)
}

/// The keys under which this machine was paired.
pub fn load(home: &Home) -> Result<Keys, Error> {
    let path = directory(home)?.join("keys");
    match fs::read(&path).map(Zeroizing::new) {
        Ok(secret) => Keys::from_secret(&secret).ok_or(Error::BadKeys(path)),
        Err(cause) if cause.kind() == ErrorKind::NotFound => Err(Error::BadKeys(path)),
        Err(cause) => Err(Error::File { path, cause }),
    }
}

/// The keys for a new pairing. They are made once, and never replaced.
pub fn load_or_create(home: &Home) -> Result<Keys, Error> {
    let directory = directory(home)?;
    let path = directory.join("keys");
    if !path.exists() {
        create(&directory, &path).map_err(Error::file(&path))?;
    }
    load(home)
}

fn create(directory: &Path, path: &Path) -> io::Result<()> {
    let mut file = NamedTempFile::new_in(directory)?;
    file.write_all(&*Zeroizing::new(rand::random::<[u8; 64]>()))?;
    file.as_file().sync_all()?;
    match file.persist_noclobber(path) {
        Err(failure) if failure.error.kind() != ErrorKind::AlreadyExists => Err(failure.error),
        _ => File::open(directory)?.sync_all(),
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn keys_are_private_made_once_and_never_replaced() {
        let dir = tempfile::tempdir().unwrap();
        let (home, path) = (Home::at(dir.path()), dir.path().join("relay/keys"));
        assert!(matches!(load(&home), Err(Error::BadKeys(_))));
        assert_eq!(
            load_or_create(&home).unwrap().public(),
            load_or_create(&home).unwrap().public()
        );
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        fs::write(&path, [1; 63]).unwrap();
        assert!(matches!(load_or_create(&home), Err(Error::BadKeys(_))));
        assert_eq!(fs::read(path).unwrap(), [1; 63]);
    }
}
