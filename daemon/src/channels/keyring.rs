//! The passphrase's hash and the pairings. They have a file of their own, so that setting a damaged
//! store aside does not leave the daemon open to whoever sets a passphrase first.

use std::{fs, io, path::PathBuf};

use approvald_base::file::write_atomically;
use approvald_proto::Device;
use prost::Message;

use crate::error::{Error, Result};

#[derive(Clone, PartialEq, Message)]
pub(super) struct Keys {
    /// A PHC string. Empty: no passphrase is set.
    #[prost(string, tag = "1")]
    pub(super) passphrase: String,
    #[prost(message, repeated, tag = "2")]
    pub(super) devices: Vec<Device>,
}

pub(super) struct Keyring {
    path: PathBuf,
    keys: Keys,
}

impl Keyring {
    pub(super) fn open(path: PathBuf) -> io::Result<Self> {
        let bytes = match fs::read(&path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Vec::new(),
            read => read?,
        };
        let damaged = |_| {
            io::Error::other(
                "it is damaged; remove it, then set the passphrase and pair devices again",
            )
        };
        Ok(Self { keys: Keys::decode(bytes.as_slice()).map_err(damaged)?, path })
    }

    pub(super) fn passphrase(&self) -> &str {
        &self.keys.passphrase
    }

    pub(super) fn devices(&self) -> &[Device] {
        &self.keys.devices
    }

    /// A change takes effect only once it is on disk.
    pub(super) fn change(&mut self, change: impl FnOnce(&mut Keys)) -> Result<()> {
        let mut keys = self.keys.clone();
        change(&mut keys);
        write_atomically(&self.path, &keys.encode_to_vec()).map_err(|cause| {
            Error::Failed(format!("{} was not changed: {cause}", self.path.display()))
        })?;
        self.keys = keys;
        Ok(())
    }
}
