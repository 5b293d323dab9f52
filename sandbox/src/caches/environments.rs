//! Lets an install change the project's environments that were made outside the sandbox.

use std::{
    collections::HashSet,
    ffi::OsStr,
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use approvald_base::{gates::Need, places::Places};
use base64::{Engine, prelude::BASE64_URL_SAFE};
use rustix::fs::FileType;
use sha2::{Digest, Sha256};

use super::{folder::Folder, persons};
use crate::{
    environment::Changes,
    layout::{self, Access, Layout},
    spec::SandboxSpec,
    user_dirs::UserDirs,
};

/// Deeper folders are taken for shared.
const MAX_DEPTH: usize = 64;

/// Makes writable the virtual environment that Poetry or Pipenv keeps for this project in the home.
/// It is as much the project's own as a `.venv` in it.
pub(super) fn open(
    places: &Places<'_>,
    dirs: &UserDirs,
    spec: &SandboxSpec,
    layout: &mut Layout,
    changes: &mut Changes,
) {
    let named = |variable| dirs.variable(variable).map(PathBuf::from).filter(|it| it.is_absolute());
    let of_poetry = named("POETRY_VIRTUALENVS_PATH")
        .or_else(|| Some(named("POETRY_CACHE_DIR")?.join("virtualenvs")))
        .unwrap_or_else(|| persons(places, ".cache/pypoetry").join("virtualenvs"));
    let of_pipenv =
        named("WORKON_HOME").unwrap_or_else(|| persons(places, ".local/share/virtualenvs"));
    let projects: Vec<_> = spec.cwd.ancestors().take_while(|dir| spec.in_workspace(dir)).collect();

    // Both name an environment after a hash of a path.
    let mut open_for = |dir: &Path, paths: Vec<PathBuf>| {
        let Some(dir) = layout::real(dir).filter(|it| layout.shows(it) && !layout.lets_write(it))
        else {
            return false;
        };
        let hash = |path: &PathBuf| {
            BASE64_URL_SAFE.encode(&Sha256::digest(path.as_os_str().as_bytes())[..6])
        };
        let marks: Vec<_> = paths.iter().map(|path| format!("-{}", hash(path))).collect();
        let mut is_found = false;
        for entry in fs::read_dir(dir).into_iter().flatten().flatten() {
            let is_ours =
                marks.iter().any(|mark| entry.file_name().to_string_lossy().contains(mark));
            if is_ours && entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                layout.set(entry.path(), Access::Write);
                is_found = true;
            }
        }
        is_found
    };
    if open_for(&of_poetry, projects.iter().map(PathBuf::from).collect()) {
        changes.remove(OsStr::new("POETRY_VIRTUALENVS_IN_PROJECT"));
    }
    if !open_for(&of_pipenv, projects.iter().map(|dir| dir.join("Pipfile")).collect()) {
        changes.insert("PIPENV_VENV_IN_PROJECT".into(), Some("1".into()));
    }
    changes.insert("POETRY_VIRTUALENVS_PATH".into(), Some(of_poetry.into()));
}

/// Before an install, gives the project its own copy of the packages that pnpm, uv or Bun have
/// hard-linked from the person's cache. They are read-only until then, since a write would reach that.
pub(crate) fn unshare(spec: &mut SandboxSpec) {
    let installs = spec.opened.covers(&Need::Packages);
    if !spec.has_gates || spec.only_searches {
        return;
    }
    let secrets: HashSet<&Path> = spec.files.secrets.iter().map(PathBuf::as_path).collect();
    let workspaces = &spec.workspaces;
    spec.files.read_only.retain(|path| {
        let unshared = workspaces.iter().find_map(|root| {
            let rest = path.strip_prefix(root).ok()?;
            let mut dirs = path.ancestors().take_while(|dir| dir != root);
            let top =
                dirs.find(|dir| dir.ends_with("node_modules") || dir.join("pyvenv.cfg").exists())?;
            if !installs && !is_out_of_date(top) {
                return None;
            }
            let parent = Folder::open(root).ok()?.below(rest.parent()?)?;
            unshare_entry(&parent, path, &secrets, MAX_DEPTH)
        });
        unshared.is_none()
    });
}

/// Whether `uv run` would install into `environment` first, because its project has changed.
fn is_out_of_date(environment: &Path) -> bool {
    let changed_at = |path: PathBuf| path.metadata().and_then(|it| it.modified()).ok();
    let Some(locked_at) = changed_at(environment.with_file_name("uv.lock")) else { return false };
    let wanted_at = changed_at(environment.with_file_name("pyproject.toml")).max(Some(locked_at));
    let pythons = fs::read_dir(environment.join("lib")).into_iter().flatten().flatten();
    pythons
        .filter_map(|it| changed_at(it.path().join("site-packages")))
        .any(|at| Some(at) <= wanted_at)
}

/// `None` if anything at `path`, which lies in `parent`, still has another name.
fn unshare_entry(
    parent: &Folder,
    path: &Path,
    secrets: &HashSet<&Path>,
    depth: usize,
) -> Option<()> {
    let name = path.file_name()?;
    let found = parent.stat(name)?;
    match FileType::from_raw_mode(found.st_mode) {
        FileType::Directory => {
            let (folder, depth) = (parent.below(name.as_ref())?, depth.checked_sub(1)?);
            let names = folder.names().ok()?;
            names
                .iter()
                .try_for_each(|name| unshare_entry(&folder, &path.join(name), secrets, depth))
        }
        // A copy of a secret would no longer be known for one.
        FileType::RegularFile if found.st_nlink > 1 && secrets.contains(path) => None,
        FileType::RegularFile if found.st_nlink > 1 => parent.copy(name, parent.file(name)?).ok(),
        _ => Some(()),
    }
}
