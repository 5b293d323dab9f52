//! Answers on disk, so that a restart neither loses one nor asks the person twice.
//!
//! Each is kept as it was posted: signed, and sealed so that only the requester can read it.

use std::{
    fs,
    path::{Path, PathBuf},
};

use approvald_sdk::proto::Device;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{Error, protocol::encoding::hash};

/// One sealed answer.
#[derive(Serialize, Deserialize)]
pub struct Kept {
    /// The signing key of the requester that it is for.
    pub to: String,
    pub id: String,
    pub sealed: String,
    pub forget_at: i64,
}

/// A directory with a file for each answer. The worst that losing one does is to ask again.
#[derive(Clone)]
pub struct Answers(PathBuf);

impl Answers {
    pub fn open(parent: &Path) -> Result<Self, Error> {
        let directory = parent.join("answers");
        fs::create_dir_all(&directory).map_err(Error::file(&directory))?;
        Ok(Self(directory))
    }

    pub fn save(&self, kept: &Kept) -> Result<(), Error> {
        let path = self.0.join(hash(&format!("{}\n{}", kept.to, kept.id)));
        fs::write(&path, json!(kept).to_string()).map_err(Error::file(path))
    }

    /// The answers for `device` that may still be needed.
    pub fn load(&self, device: &Device, now: i64) -> Vec<Kept> {
        self.sweep(now).into_iter().filter(|kept| kept.to == device.signing_key).collect()
    }

    /// Deletes the answers that are past their time or damaged, and returns the rest.
    pub fn sweep(&self, now: i64) -> Vec<Kept> {
        let read = |file: fs::DirEntry| {
            let kept = serde_json::from_slice::<Kept>(&fs::read(file.path()).ok()?).ok();
            let kept = kept.filter(|kept| kept.forget_at > now);
            if kept.is_none() {
                fs::remove_file(file.path()).ok()?;
            }
            kept
        };
        fs::read_dir(&self.0).into_iter().flatten().flatten().filter_map(read).collect()
    }
}
