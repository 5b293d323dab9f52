//! Puts questions about one sandbox's files to the classifier of places, which the judge uses too.

use std::{
    env,
    ffi::OsString,
    fs,
    io::Read,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use approvald_base::{
    file::{is_absence, open_regular},
    places::{
        Area, Content, DEPENDENCY_FOLDERS, Lookups, MovedDir, Places, SECRET_HOME_PATHS, Workspace,
    },
};
use approvald_redact::MAX_CONTENT_BYTES;

use crate::spec::SandboxSpec;

/// A file with a NUL this near to its start is binary, and the classifier looks no further.
const FIRST_READ_BYTES: u64 = 8000;
/// The project's own rules. They can only tighten, so a new file of this name is harmless.
const PROJECT_RULES: &str = ".approvald.toml";

/// The inputs of [`Places`] for one sandbox.
pub(crate) struct Classifier {
    home: PathBuf,
    workspace: Workspace,
    temp_dirs: Vec<PathBuf>,
    own_paths: Vec<PathBuf>,
    moved: Vec<MovedDir>,
    search_path: String,
    opened_for_writing: Vec<PathBuf>,
}

impl Classifier {
    /// Toolchains are taken to be where this process's environment says.
    pub fn of(spec: &SandboxSpec) -> Self {
        Self::with_variables(spec, |name| env::var_os(name))
    }

    pub fn with_variables(spec: &SandboxSpec, variable: impl Fn(&str) -> Option<OsString>) -> Self {
        let real = |path: &PathBuf| path.canonicalize().unwrap_or_else(|_| path.clone());
        Self {
            moved: MovedDir::all(&spec.user_home, &variable),
            home: real(&spec.user_home),
            workspace: Workspace {
                roots: spec.workspaces.clone(),
                git_dirs: spec.git_dirs.clone(),
                ..Workspace::default()
            },
            temp_dirs: spec.temp_dirs.clone(),
            own_paths: [&spec.config_dir, &spec.state_dir].map(real).into(),
            search_path: variable("PATH").unwrap_or_default().to_string_lossy().into(),
            opened_for_writing: spec.opened.write.clone(),
        }
    }

    pub fn places(&self) -> Places<'_> {
        Places {
            temp_dirs: &self.temp_dirs,
            own_paths: &self.own_paths,
            moved: &self.moved,
            search_path: &self.search_path,
            ..Places::new(&self.home, &self.workspace)
        }
    }

    /// Whether `file` is a secret, unless git tracks it. `content` is asked only if that decides.
    pub fn is_secret(&self, file: &Path, content: impl FnMut(&Path) -> Content) -> bool {
        // Confined code could give itself the right to read a file that it owns.
        let is_ours = || fs::metadata(file).is_ok_and(|it| is_own(&it));
        self.places().is_secret(file, &mut Disk(content)).unwrap_or_else(is_ours)
    }

    /// Whether the secret at `path` is the project's, and so has a gate. The credentials in the home
    /// are not, even for a session that has started among them.
    pub fn has_gate(&self, path: &Path) -> bool {
        let places = self.places();
        let mut credentials = SECRET_HOME_PATHS.iter().flat_map(|place| places.homes_of(place));
        places.area(path) == Area::Workspace && !credentials.any(|it| path.starts_with(it))
    }

    /// Whether something new at `path` would configure a program outside the sandbox, in a way that
    /// the person has not opened to this project.
    pub fn would_configure(&self, path: &Path) -> bool {
        let places = self.places();
        let configures =
            |path: &Path| places.area(path) == Area::Workspace && places.configures(path);
        let is_opened =
            || self.opened_for_writing.iter().any(|it| path.starts_with(it) && configures(it));
        // Outside the workspace, what it can write of approvald's is its own cache and scratch.
        let is_lent = places.is_own(path) && places.area(path) != Area::Workspace;
        (places.is_protected(path) && !is_lent)
            || (configures(path)
                && !self.is_in_package(path)
                && !path.ends_with(PROJECT_RULES)
                && !is_opened())
    }

    /// Whether `path` lies deep in a dependency folder. That is left to confined code: packages come
    /// with sample keys and their editors' settings, and tests make repositories there.
    pub fn is_in_package(&self, path: &Path) -> bool {
        let (places, text) = (self.places(), path.to_string_lossy());
        let rest = places.in_workspace(&text).or_else(|| places.in_temp(&text));
        rest.is_some_and(|rest| rest.rsplit('/').skip(2).any(is_dependency_folder))
    }
}

impl SandboxSpec {
    /// Counts `dir`, the caller's `TMPDIR`, among the temp folders if it is an ordinary folder in one
    /// of them. It would otherwise be another program's entry, and read-only.
    pub fn share_temp_dir(&mut self, dir: &Path) -> bool {
        let classifier = Classifier::of(self);
        let places = classifier.places();
        let is_ordinary = dir.is_absolute()
            && places.area(dir) == Area::Temp
            && !places.configures(dir)
            && !places.is_secret_place(dir)
            && !self.temp_dirs.iter().any(|known| known == dir)
            && dir.canonicalize().is_ok_and(|real| real == dir && real.is_dir());
        if is_ordinary {
            self.temp_dirs.push(dir.into());
        }
        is_ordinary
    }
}

pub(crate) fn is_dependency_folder(name: impl AsRef<Path>) -> bool {
    let name = name.as_ref().file_name().unwrap_or_default();
    DEPENDENCY_FOLDERS.iter().any(|folder| name == *folder)
}

pub(crate) fn is_own(file: &fs::Metadata) -> bool {
    file.uid() == rustix::process::geteuid().as_raw()
}

/// What `path` holds.
pub(crate) fn read_content(path: &Path) -> Content {
    let read = || {
        let (file, mut bytes) = (open_regular(path)?, Vec::new());
        (&file).take(FIRST_READ_BYTES).read_to_end(&mut bytes)?;
        let is_utf16 = bytes.starts_with(b"\xff\xfe") || bytes.starts_with(b"\xfe\xff");
        if is_utf16 || !bytes.contains(&0) {
            file.take(MAX_CONTENT_BYTES as u64).read_to_end(&mut bytes)?;
        }
        std::io::Result::Ok(bytes)
    };
    match read() {
        Ok(bytes) => approvald_redact::content(path, &bytes),
        Err(cause) if is_absence(&cause) => Content::Missing,
        Err(_) => Content::Unknown,
    }
}

/// Answers the look-ups for one file. What git tracks, and hard links, are dealt with in bulk.
struct Disk<F>(F);

impl<F: FnMut(&Path) -> Content> Lookups for Disk<F> {
    fn content(&mut self, file: &Path) -> Content {
        self.0(file)
    }

    fn is_tracked(&mut self, _file: &Path) -> bool {
        false
    }

    fn is_work_tree(&mut self, _dir: &Path) -> bool {
        false
    }

    fn is_restricted(&mut self, file: &Path) -> bool {
        fs::metadata(file).is_ok_and(|it| it.is_file() && it.mode() & 0o004 == 0)
    }

    fn is_linked_to_secret(&mut self, _file: &Path) -> bool {
        false
    }

    fn text(&mut self, _file: &Path) -> Option<Arc<str>> {
        None
    }
}
