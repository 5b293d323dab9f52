//! What `setup` has changed, so that `uninstall` can put back the very bytes.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use approvald_sdk::Home;
use serde::{Deserialize, Serialize};

use super::{
    Change, Draft, Error, HostConfig, Installation,
    draft::{on_disk, store},
};

/// The record of one home's wiring.
#[derive(Default, Deserialize, Serialize)]
pub struct Ledger {
    #[serde(skip)]
    path: PathBuf,
    /// Each wired host and its settings directory, which a variable may have moved.
    #[serde(rename = "sites")]
    wired: BTreeSet<(String, PathBuf)>,
    /// Each file without the hooks, and as it was written.
    files: BTreeMap<PathBuf, Change>,
    created_dirs: BTreeSet<PathBuf>,
}

impl Ledger {
    /// The ledger of `home`. Without a readable one, the hooks can still be edited out.
    pub fn of(home: &Home) -> Self {
        let path = home.state_dir().join("setup.json");
        let saved = fs::read(&path).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        Self { path, ..saved.unwrap_or_default() }
    }

    /// Every place that may hold hooks.
    pub fn host_configs(&self, installation: &Installation) -> Vec<HostConfig> {
        let mut configs: Vec<_> = installation.host_configs().collect();
        for (name, dir) in &self.wired {
            let current = installation.host_configs().find(|config| config.host.name == name);
            if let Some(mut moved) = current.filter(|config| config.dir != *dir) {
                moved.dir.clone_from(dir);
                configs.push(moved);
            }
        }
        configs
    }

    /// The changes that take the hooks out of `config`. A file that nobody has touched since
    /// `setup` becomes what it was, and any other keeps all but the hooks.
    pub fn unwired(&self, config: &HostConfig) -> Result<Draft, Error> {
        let mut draft = config.unwired()?;
        for (path, change) in &mut draft.0 {
            if let Some(written) = self.files.get(path)
                && written.after == change.before
            {
                change.after.clone_from(&written.before);
            }
        }
        Ok(draft)
    }

    /// Writes a draft from [`HostConfig::wired`].
    pub fn wire(&mut self, config: &HostConfig, draft: &Draft) -> Result<(), Error> {
        let mut without = self.unwired(config)?;
        self.wired.insert((config.host.name.into(), config.dir.clone()));
        for (path, change) in draft.changes() {
            let before = without.0.remove(path).map_or(change.before.clone(), |it| it.after);
            self.files.insert(path.into(), Change { before, after: change.after.clone() });
        }
        self.write(draft)
    }

    /// Writes a draft from [`Self::unwired`].
    pub fn unwire(&mut self, config: &HostConfig, draft: &Draft) -> Result<(), Error> {
        self.write(draft)?;
        self.wired.remove(&(config.host.name.into(), config.dir.clone()));
        self.files.retain(|path, _| !draft.0.contains_key(path));
        self.save()
    }

    /// Writes all of a draft, or puts back what it can and fails.
    pub fn write(&mut self, draft: &Draft) -> Result<(), Error> {
        for (path, change) in draft.changes() {
            if on_disk(path)? != change.before {
                return Err(Error::Changed(path.into()));
            }
            let missing = path.ancestors().skip(1).take_while(|dir| !dir.exists());
            self.created_dirs.extend(missing.map(Path::to_owned));
        }
        self.save()?;
        for (done, (path, change)) in draft.changes().enumerate() {
            if let Err(cause) = store(path, change.after.as_deref()) {
                for (path, change) in draft.changes().take(done) {
                    let _ = store(path, change.before.as_deref());
                }
                return Err(Error::at(path)(cause));
            }
        }
        // Deepest first. One that still holds something stays.
        for dir in self.created_dirs.clone().iter().rev() {
            if fs::remove_dir(dir).is_ok() {
                self.created_dirs.remove(dir);
            }
        }
        self.save()
    }

    fn save(&self) -> Result<(), Error> {
        if self.wired.is_empty() && self.created_dirs.is_empty() {
            let _ = fs::remove_file(&self.path);
            return Ok(());
        }
        let text = serde_json::to_string(self).map_err(|why| Error::unparsed(&self.path, why))?;
        store(&self.path, Some(&text)).map_err(Error::at(&self.path))
    }
}
