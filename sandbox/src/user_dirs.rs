//! The person's and approvald's own places, and the files that sandboxes keep there.

use std::{
    collections::BTreeMap,
    env,
    ffi::{OsStr, OsString},
    fs::{self, DirBuilder, File},
    os::unix::{
        ffi::OsStrExt,
        fs::{DirBuilderExt, PermissionsExt},
    },
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use nix::unistd::{Uid, User};
use sha2::{Digest, Sha256};

use crate::{
    error::{At, Error},
    spec::{SandboxSpec, runs_dir},
    stand_ins::StandIns,
};

const PROJECTS: &str = "sandbox/projects";
/// What is kept for each project out of confined code's reach, and the caches that are mounted.
const PRIVATE: &str = "sandbox/private";
/// The lists of what each project's confined code has made.
pub(crate) const MADE: &str = "sandbox/made";
const UNUSED_FOR: Duration = Duration::from_hours(14 * 24);

/// Where and by whom a command is started. The paths hold no links.
#[derive(Clone, Debug)]
pub(crate) struct UserDirs {
    /// The person's home, then any other that `HOME` or the account names.
    pub(crate) homes: Vec<PathBuf>,
    pub(crate) config_dir: PathBuf,
    pub(crate) state_dir: PathBuf,
    scratch_dir: PathBuf,
    /// This program.
    pub(crate) program: PathBuf,
    pub(crate) environment: BTreeMap<OsString, OsString>,
}

impl UserDirs {
    /// The places of the run that `spec` describes, as this process finds them.
    pub(crate) fn of(spec: &SandboxSpec) -> Result<Self, Error> {
        let account = User::from_uid(Uid::effective()).ok().flatten().map(|user| user.dir);
        let mut homes = Vec::new();
        for home in [Some(spec.user_home.clone()), env::home_dir(), account].into_iter().flatten() {
            let Ok(home) = home.canonicalize() else { continue };
            // A service account's home may be `/` or `/bin`.
            let is_personal = home.parent().is_some() && !home.starts_with("/usr");
            if is_personal && !homes.contains(&home) {
                homes.push(home);
            }
        }
        let state_dir = spec.state_dir.canonicalize().at(&spec.state_dir)?;
        Ok(Self {
            homes,
            config_dir: spec.config_dir.canonicalize().unwrap_or_else(|_| spec.config_dir.clone()),
            scratch_dir: runs_dir(&state_dir).join(&spec.run),
            state_dir,
            program: env::current_exe().and_then(fs::canonicalize).at("approvalctl")?,
            environment: env::vars_os().collect(),
        })
    }

    pub(crate) fn can_write_state(&self) -> bool {
        rustix::fs::access(&self.scratch_dir, rustix::fs::Access::WRITE_OK).is_ok()
    }

    pub(crate) fn variable(&self, name: &str) -> Option<&OsStr> {
        self.environment.get(OsStr::new(name)).map(OsString::as_os_str)
    }

    /// A new folder that lasts for this run. Confined code cannot reach it, unless a rule says so.
    pub(crate) fn scratch(&self, name: &str) -> Result<PathBuf, Error> {
        let dir = self.scratch_dir.join(name);
        create_dir(&dir)?;
        Ok(dir)
    }

    /// The folder in which a project's confined commands keep their caches. Nothing outside the
    /// sandbox may use what is in it.
    pub(crate) fn project_cache(&self, project: &Path) -> Result<PathBuf, Error> {
        self.project_dir(PROJECTS, project)
    }

    /// A project's folder that confined code cannot reach, unless a rule says so.
    pub(crate) fn project_private(&self, project: &Path) -> Result<PathBuf, Error> {
        self.project_dir(PRIVATE, project)
    }

    /// The file that remembers where the programs on `PATH` lead.
    pub(crate) fn programs_file(&self) -> PathBuf {
        self.state_dir.join("sandbox/programs.json")
    }

    fn project_dir(&self, kind: &str, project: &Path) -> Result<PathBuf, Error> {
        let dir = self.state_dir.join(kind).join(project_key(project));
        create_dir(&dir)?;
        File::open(&dir).and_then(|used| used.set_modified(SystemTime::now())).at(&dir)?;
        Ok(dir)
    }

    pub(crate) fn stand_ins(&self) -> StandIns {
        StandIns::in_scratch(&self.scratch_dir)
    }
}

/// Whether `path` lies in a project's caches.
#[cfg(target_os = "linux")]
pub(crate) fn is_in_project_cache(state_dir: &Path, path: &Path) -> bool {
    path.strip_prefix(state_dir).is_ok_and(|rest| rest.starts_with(PROJECTS))
}

/// The name under which a project's files are kept.
pub(crate) fn project_key(project: &Path) -> String {
    hex::encode(&Sha256::digest(project.as_os_str().as_bytes())[..8])
}

pub(crate) fn create_dir(dir: &Path) -> Result<(), Error> {
    DirBuilder::new().recursive(true).mode(0o700).create(dir).at(dir)
}

/// Removes the caches of projects that have long been idle, and what killed commands left behind.
pub fn prune(state_dir: &Path) -> Result<(), Error> {
    for dir in [PROJECTS, PRIVATE, MADE]
        .map(|it| state_dir.join(it))
        .into_iter()
        .chain([runs_dir(state_dir)])
    {
        for entry in fs::read_dir(dir).into_iter().flatten().flatten() {
            let used = entry.metadata().and_then(|it| it.modified()).at(entry.path())?;
            if used.elapsed().is_ok_and(|idle| idle > UNUSED_FOR) {
                let path = entry.path();
                let removed =
                    if path.is_dir() { remove_tree(&path) } else { fs::remove_file(&path) };
                removed.at(path)?;
            }
        }
    }
    Ok(())
}

/// Removes a folder of the state with all in it. Go makes the folders of its cache read-only.
pub fn remove_tree(dir: &Path) -> std::io::Result<()> {
    fs::remove_dir_all(dir).or_else(|_| {
        let mut dirs = vec![dir.to_owned()];
        while let Some(dir) = dirs.pop() {
            fs::set_permissions(&dir, fs::Permissions::from_mode(0o700))?;
            let entries = fs::read_dir(dir)?.flatten();
            dirs.extend(
                entries.filter(|it| it.file_type().is_ok_and(|it| it.is_dir())).map(|it| it.path()),
            );
        }
        fs::remove_dir_all(dir)
    })
}
