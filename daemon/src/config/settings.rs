//! Follows the user's config file, and changes it.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;
use tokio::sync::watch;

use super::{
    edit::Edit,
    values::{Config, Overrides},
    watched::Watched,
};
use crate::{
    error::{Error, Result},
    workers::off_thread,
};

type Listener = Box<dyn Fn(&Config) + Send + Sync>;

pub(crate) struct Settings {
    path: PathBuf,
    overrides: Arc<Overrides>,
    /// Locked while the file is read or written.
    file: Arc<tokio::sync::Mutex<Watched<Config>>>,
    current: Mutex<Arc<Config>>,
    on_load: Listener,
    /// Counts the changes.
    policy_changed: watch::Sender<u64>,
}

impl Settings {
    /// Reads the file at `path`. `on_load` gets each new config before anything else sees it.
    pub(crate) fn load(path: PathBuf, on_load: impl Fn(&Config) + Send + Sync + 'static) -> Self {
        let overrides = Arc::new(Overrides::from_env());
        let mut file = Watched::new(path.clone());
        let config = file.get(|file| Config::new(file, &overrides));
        let settings = Self {
            path,
            overrides,
            file: Arc::new(file.into()),
            current: Mutex::new(config.clone()),
            on_load: Box::new(on_load),
            policy_changed: watch::Sender::default(),
        };
        settings.put_in_force(config);
        settings
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// The config as of the last [`Self::refresh`].
    pub(crate) fn current(&self) -> Arc<Config> {
        self.current.lock().clone()
    }

    /// The config as it is on disk now. It costs one `stat` unless the file has changed.
    pub(crate) async fn refresh(&self) -> Result<Arc<Config>> {
        let mut file = self.file.clone().lock_owned().await;
        let (config, _file) = match file.unchanged() {
            Some(config) => (config, file),
            None => {
                let overrides = self.overrides.clone();
                off_thread(move || (file.get(|file| Config::new(file, &overrides)), file)).await?
            }
        };
        if !Arc::ptr_eq(&config, &self.current()) {
            self.put_in_force(config.clone());
        }
        Ok(config)
    }

    /// Makes all of `edits` and puts them in force, or leaves the file alone and says why.
    pub(crate) async fn edit(&self, edits: Vec<Edit>) -> Result<()> {
        let file = self.file.clone().lock_owned().await;
        let path = self.path.clone();
        let edited = off_thread(move || {
            let _file = file;
            Edit::apply(&path, edits)
        });
        edited.await?.map_err(|fault| Error::Failed(fault.to_string()))?;
        self.refresh().await.map(drop)
    }

    /// Fires whenever a waiting call might now get another verdict.
    pub(crate) fn policy_changes(&self) -> watch::Receiver<u64> {
        self.policy_changed.subscribe()
    }

    /// A number that grows with each of the [`Self::policy_changes`].
    pub(crate) fn policy_version(&self) -> u64 {
        *self.policy_changed.borrow()
    }

    /// Announces a change that is not in the file: a session's grant, its mode or its budget.
    pub(crate) fn announce_policy_change(&self) {
        self.policy_changed.send_modify(|version| *version += 1);
    }

    fn put_in_force(&self, config: Arc<Config>) {
        if let Some(fault) = &config.fault {
            tracing::error!("nothing runs until the config is fixed: {fault}");
        }
        (self.on_load)(&config);
        *self.current.lock() = config;
        self.announce_policy_change();
    }
}
