//! The person's and approvald's own places, and the files that sandboxes keep there.

use std::{
    collections::BTreeMap,
    env,
    ffi::{OsStr, OsString},
    fs::{self, DirBuilder, File},
    os::unix::{ffi::OsStrExt, fs::DirBuilderExt},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use nix::unistd::{Uid, User};
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use crate::{At, Error};

const PROJECTS: &str = "sandbox/projects";
const SCRATCH: &str = "run";
const UNUSED_FOR: Duration = Duration::from_hours(14 * 24);

/// Where and by whom a command is started. The paths hold no links.
#[derive(Clone, Debug)]
pub struct UserDirs {
    /// The person's home, then any other that `HOME` or the account names.
    pub(crate) homes: Vec<PathBuf>,
    pub(crate) config_dir: PathBuf,
    pub(crate) state_dir: PathBuf,
    /// This program.
    pub(crate) program: PathBuf,
    pub(crate) environment: BTreeMap<OsString, OsString>,
}

impl UserDirs {
    /// The dirs of this process, which is `approvalctl`.
    pub fn new(home: &Path, config_dir: &Path, state_dir: &Path) -> Result<Self, Error> {
        let account = User::from_uid(Uid::effective()).ok().flatten().map(|user| user.dir);
        let mut homes = Vec::new();
        for home in [Some(home.to_owned()), env::home_dir(), account].into_iter().flatten() {
            // A service account's home may be `/` or `/bin`.
            let personal = |it: &PathBuf| it.parent().is_some() && !it.starts_with("/usr");
            homes.extend(home.canonicalize().ok().filter(|it| personal(it) && !homes.contains(it)));
        }
        create_dir(state_dir)?;
        Ok(Self {
            homes,
            config_dir: config_dir.canonicalize().unwrap_or_else(|_| config_dir.into()),
            state_dir: state_dir.canonicalize().at(state_dir)?,
            program: env::current_exe().and_then(fs::canonicalize).at("approvalctl")?,
            environment: env::vars_os().collect(),
        })
    }

    pub(crate) fn variable(&self, name: &str) -> Option<&OsStr> {
        self.environment.get(OsStr::new(name)).map(OsString::as_os_str)
    }

    /// A directory that lasts for one command, where confined code cannot reach unless it is let.
    pub(crate) fn scratch(&self) -> Result<TempDir, Error> {
        let dir = self.state_dir.join(SCRATCH);
        create_dir(&dir)?;
        tempfile::Builder::new().prefix("").tempdir_in(&dir).at(&dir)
    }

    /// The folder in which a project's confined commands keep build caches. Nothing outside the
    /// sandbox may use what is in it.
    pub(crate) fn project_cache(&self, project: &Path) -> Result<PathBuf, Error> {
        let name = hex::encode(&Sha256::digest(project.as_os_str().as_bytes())[..8]);
        let dir = self.state_dir.join(PROJECTS).join(name);
        create_dir(&dir)?;
        File::open(&dir).and_then(|used| used.set_modified(SystemTime::now())).at(&dir)?;
        Ok(dir)
    }

    /// An empty file to lay over secrets. `/dev/null` would make `. ./.env` fail.
    #[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "Seatbelt has no mounts"))]
    pub(crate) fn blank_file(&self) -> Result<PathBuf, Error> {
        let dir = self.state_dir.join("sandbox");
        let path = dir.join("blank");
        if !path.exists() {
            create_dir(&dir)?;
            File::create(&path).at(&path)?;
        }
        Ok(path)
    }
}

fn create_dir(dir: &Path) -> Result<(), Error> {
    DirBuilder::new().recursive(true).mode(0o700).create(dir).at(dir)
}

/// Removes the caches of projects that have long been idle, and what killed commands left behind.
pub fn prune(state_dir: &Path) -> Result<(), Error> {
    for dir in [PROJECTS, SCRATCH] {
        for entry in fs::read_dir(state_dir.join(dir)).into_iter().flatten().flatten() {
            let used = entry.metadata().and_then(|it| it.modified()).at(entry.path())?;
            if used.elapsed().is_ok_and(|idle| idle > UNUSED_FOR) {
                fs::remove_dir_all(entry.path()).at(entry.path())?;
            }
        }
    }
    Ok(())
}
