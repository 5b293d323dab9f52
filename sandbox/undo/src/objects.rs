//! Copies of files, each kept once under the digest of its content.

use std::{
    fs::{self, DirBuilder, File},
    io::{self, Read, Seek, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use serde::{Serialize, de::DeserializeOwned};
use sha2::{Digest as _, Sha256};
use tempfile::NamedTempFile;

use crate::{At, Error};

/// A file up to this size is hashed in memory, and is not written if the store has it.
const SMALL_BYTES: u64 = 1 << 20;

pub(crate) type Digest = [u8; 32];

pub(crate) fn digest(bytes: &[u8]) -> Digest {
    Sha256::digest(bytes).into()
}

#[derive(Clone, Debug)]
pub(crate) struct Objects {
    pub dir: PathBuf,
}

impl Objects {
    pub fn path(&self, digest: &Digest) -> PathBuf {
        self.dir.join(hex::encode(&digest[..1])).join(hex::encode(&digest[1..]))
    }

    /// Copies the first `size` bytes of `file`. `None` if they cannot be read.
    pub fn put_file(&self, file: File, size: u64) -> Result<Option<Digest>, Error> {
        let mut content = file.take(size);
        if size <= SMALL_BYTES {
            let mut bytes = Vec::with_capacity(size as usize);
            return content.read_to_end(&mut bytes).ok().map(|_| self.put(&bytes)).transpose();
        }
        // The kernel makes this copy, as a reflink where it can. The copy is what gets hashed,
        // since the original may be changing.
        let mut copy = temporary(&self.dir)?;
        io::copy(&mut content, copy.as_file_mut()).at(&self.dir)?;
        let digest = digest_of(copy.as_file_mut()).at(&self.dir)?;
        let path = self.path(&digest);
        create_dir(path.parent().unwrap_or(&self.dir))?;
        copy.persist(&path).at(&path)?;
        Ok(Some(digest))
    }

    pub fn put_value(&self, value: &impl Serialize) -> Result<Digest, Error> {
        self.put(&encode(value).at(&self.dir)?)
    }

    fn put(&self, bytes: &[u8]) -> Result<Digest, Error> {
        let digest = digest(bytes);
        let path = self.path(&digest);
        // A power cut can leave a copy short.
        if !fs::metadata(&path).is_ok_and(|copy| copy.len() == bytes.len() as u64) {
            replace(&path, bytes)?;
        }
        Ok(digest)
    }

    pub fn value<T: DeserializeOwned>(&self, digest: &Digest) -> Result<T, Error> {
        read_value(&self.path(digest))
    }

    /// Opens a copy, after checking that it is intact.
    pub fn open(&self, digest: &Digest) -> Result<File, Error> {
        let path = self.path(digest);
        let mut file = File::open(&path).at(&path)?;
        if digest_of(&mut file).at(&path)? != *digest {
            return Err(Error::Damaged(path));
        }
        file.rewind().at(&path)?;
        Ok(file)
    }
}

fn digest_of(file: &mut File) -> io::Result<Digest> {
    file.rewind()?;
    let (mut hasher, mut buffer) = (Sha256::new(), vec![0; 1 << 16]);
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(hasher.finalize().into()),
            count => hasher.update(&buffer[..count]),
        }
    }
}

fn encode(value: &impl Serialize) -> io::Result<Vec<u8>> {
    postcard::to_stdvec(value).map_err(io::Error::other)
}

pub(crate) fn read_value<T: DeserializeOwned>(path: &Path) -> Result<T, Error> {
    postcard::from_bytes(&fs::read(path).at(path)?).map_err(|_| Error::Damaged(path.to_owned()))
}

pub(crate) fn write_value(path: &Path, value: &impl Serialize) -> Result<(), Error> {
    replace(path, &encode(value).at(path)?)
}

/// Writes a file so that no reader sees a part of it.
fn replace(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    let mut file = temporary(path.parent().unwrap_or(path))?;
    file.write_all(bytes).at(path)?;
    file.persist(path).at(path).map(drop)
}

fn temporary(dir: &Path) -> Result<NamedTempFile, Error> {
    NamedTempFile::new_in(dir).or_else(|_| {
        create_dir(dir)?;
        NamedTempFile::new_in(dir).at(dir)
    })
}

pub(crate) fn create_dir(dir: &Path) -> Result<(), Error> {
    DirBuilder::new().recursive(true).mode(0o700).create(dir).at(dir)
}

/// What `dir` holds; nothing if it is missing.
pub(crate) fn files_in(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path())
}
