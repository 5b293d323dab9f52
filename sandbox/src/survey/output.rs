//! Searches build output for secrets by their names. Builds copy `.env` files beside what they make.
//!
//! The snapshot does not enter these folders, and they can be large. So a folder is listed again only
//! when its stamp says that an entry has come or gone.

use std::{
    collections::HashMap,
    fs::{self, Metadata},
    io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::SystemTime,
};

use approvald_base::{file::is_absence, places::has_secret_name, stamp::Stamp};
use rustix::fs::Access;

use super::{
    lock,
    scan::{Scan, remember},
};

#[derive(Default)]
pub(super) struct OutputSearch {
    listings: Mutex<HashMap<Stamp, Arc<Listing>>>,
}

/// The entries of one folder that matter.
#[derive(Default)]
struct Listing {
    /// Those with a secret's name.
    suspects: Vec<PathBuf>,
    /// The other folders.
    folders: Vec<PathBuf>,
}

impl OutputSearch {
    /// The secrets at any depth in `tops`, and the folders there that could be hiding one.
    pub fn secrets(&self, mut scan: Scan<'_>, tops: &[PathBuf]) -> Vec<PathBuf> {
        let mut dirs = tops.to_vec();
        while let Some(dir) = dirs.pop() {
            let Some(found) = fs::symlink_metadata(&dir).ok().filter(Metadata::is_dir) else {
                continue;
            };
            let listing = match self.listing(&dir, Stamp::from(&found)) {
                Ok(listing) => listing,
                Err(cause) if is_absence(&cause) => continue,
                Err(_) => {
                    scan.note_unlisted(dir);
                    continue;
                }
            };
            dirs.extend(listing.folders.iter().map(|name| dir.join(name)));
            for path in listing.suspects.iter().map(|name| dir.join(name)) {
                if fs::symlink_metadata(&path).is_ok_and(|found| scan.entry(&path, &found)) {
                    dirs.push(path);
                }
            }
        }
        let found = scan.take();
        [found.secrets, found.unsearched].concat()
    }

    fn listing(&self, dir: &Path, stamp: Stamp) -> io::Result<Arc<Listing>> {
        if let Some(listing) = lock(&self.listings).get(&stamp) {
            return Ok(listing.clone());
        }
        let is_settled = stamp.is_settled(SystemTime::now());
        let listing = Arc::new(list(dir)?);
        if is_settled {
            remember(&self.listings, stamp, listing.clone());
        }
        Ok(listing)
    }
}

fn list(dir: &Path) -> io::Result<Listing> {
    // Without this right the names can be listed, but no file behind one can be covered.
    rustix::fs::access(dir, Access::EXEC_OK)?;
    let mut listing = Listing::default();
    for entry in fs::read_dir(dir)? {
        let entry = entry?;
        let name = entry.file_name();
        if has_secret_name(&name.to_string_lossy()) {
            listing.suspects.push(name.into());
        } else if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            listing.folders.push(name.into());
        }
    }
    Ok(listing)
}
