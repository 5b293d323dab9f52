//! Completes a spec's lists of files, beyond what the workspace's snapshot has found.
//!
//! Secrets also lie in the temp folders, at the top of toolchains, in the system's settings and in
//! git's. The daemon keeps one [`Survey`], so that a file is read once and not for each command.

mod cache;
mod made;
mod output;
mod scan;
mod temp;

use std::{
    collections::HashSet,
    ffi::OsStr,
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use approvald_base::{
    links::{FileId, linked_secrets},
    places::{Content, Places, Secrecy, Workspace, has_secret_name, toolchains::VISIBLE_IN_HOME},
};
use approvald_git::{Config, Index, Layout};

use self::{
    cache::Cache,
    made::Made,
    output::OutputSearch,
    scan::{Memory, Scan},
    temp::Oversized,
};
use crate::{
    classifier::{Classifier, is_dependency_folder},
    error::Error,
    spec::SandboxSpec,
    stand_ins::StandIns,
};

/// Where the system's programs and services keep settings, and how deep each is searched.
const SYSTEM_SETTINGS: &[(&str, usize)] =
    &[("/etc", 5), ("/opt", 3), ("/usr/local/etc", 4), ("/var/lib", 2), ("/var/www", 3)];
const SYSTEM_BUDGET: usize = 5_000;
const SYSTEM_FRESH: Duration = Duration::from_mins(1);
/// The person's own settings lie this near to a toolchain's top.
const TOOLCHAIN_DEPTH: usize = 2;
const TOOLCHAIN_BUDGET: usize = 500;
/// How deep the git directories of submodules are looked for.
const SUBMODULE_DEPTH: usize = 6;

/// Finds the files that a sandbox has to cover. Every call blocks.
#[derive(Default)]
pub struct Survey {
    memory: Memory,
    cache: Cache,
    output: OutputSearch,
    oversized: Oversized,
    system_secrets: Mutex<Option<(Instant, Vec<PathBuf>)>>,
    /// Held while the list of a project's own secrets is rewritten.
    noting: Mutex<()>,
}

impl Survey {
    /// Adds to the lists in `spec`, and makes its stand-ins. `line` is the command, whose
    /// temp folders get a longer search.
    pub fn complete(&self, spec: &mut SandboxSpec, line: &str) -> Result<(), Error> {
        let classifier = Classifier::of(spec);
        let made = Made::read(spec);
        let mut scan = Scan::new(&classifier, &self.memory);
        let mut files = std::mem::take(&mut spec.files);
        self.cache.catch_up();

        // The snapshot reads no file in a tool's folder, so it has taken certificates there for keys.
        files.secrets.retain(|file| {
            classifier.places().secrecy(file) != Secrecy::UnlessPublic
                || file.is_symlink()
                || scan.content(file) != Content::Public
        });
        files.redacted = git_configs(spec, &files.config);
        files.redacted.retain(|file| scan.content(file) == Content::Secret);
        let linked = hard_links_to_secrets(&classifier, &files.secrets, &files.read_only, spec);
        files.secrets.extend(linked);
        let by_name = Scan::new(&classifier, &self.memory).by_name_only();
        files.secrets.extend(self.output.secrets(by_name, &files.build_output));
        if !spec.opened.private_tmp {
            let found = temp::search(spec, line, &made, &mut scan, &self.oversized, &self.cache);
            let tracked: HashSet<_> = approvald_git::tracked(&found.secrets).into_iter().collect();
            files.secrets.extend(found.secrets.into_iter().filter(|it| !tracked.contains(it)));
            files.temp_config = found.config;
            files.unsearched = found.unsearched;
        }
        if spec.only_searches {
            // Nothing is gained by showing a search's reader what confined code may see.
            files.secrets.extend(tracked_secrets(spec, &mut scan));
        } else {
            files.made = files.secrets.extract_if(.., |it| made.holds(it)).collect();
            if spec.holds_calls() {
                let is_tools = |path: &Path| {
                    let is_built = files.build_output.iter().any(|dir| path.starts_with(dir));
                    spec.in_workspace(path) && (is_built || classifier.is_in_package(path))
                };
                let of_tools = files.secrets.iter().filter(|it| is_tools(it) && !it.is_dir());
                files.disposable = of_tools.filter(|it| !it.is_symlink()).cloned().collect();
            }
        }

        let places = classifier.places();
        for file in toolchain_secrets(&places, &mut scan, &self.cache) {
            // A tool that cannot read its settings does not run at all.
            let is_settings = places.secrecy(&file) == Secrecy::ByContent;
            let list = if is_settings { &mut files.redacted } else { &mut files.secrets };
            list.extend(file.canonicalize());
        }
        files.system_secrets = self.system_secrets(&classifier);
        files.redacted.sort_unstable();
        files.redacted.dedup();
        spec.files = files;
        StandIns::in_scratch(&spec.scratch_dir()).create(&spec.files.redacted)
    }

    /// Notes which of the paths that a command has `created` are its own from now on. `secrets` are
    /// those that its workspace has now.
    pub fn note_made(&self, spec: &SandboxSpec, created: &[Vec<u8>], secrets: &[PathBuf]) {
        let classifier = Classifier::of(spec);
        let mut scan = Scan::new(&classifier, &self.memory);
        let secrets: HashSet<&Path> = secrets.iter().map(PathBuf::as_path).collect();
        // Whatever it made may hold a copy of a secret that it was given.
        let had_secret = spec.opened.env_files
            || !spec.opened.variables.is_empty()
            || spec.opened.paths().any(|path| path.is_file() && scan.is_secret(path));
        let mut paths: Vec<&Path> =
            created.iter().map(|it| OsStr::from_bytes(it).as_ref()).collect();
        paths.retain(|path| {
            let is_temp_entry = spec.temp_dirs.iter().any(|dir| path.parent() == Some(dir));
            if path.is_dir() {
                is_temp_entry
            } else if spec.in_workspace(path) {
                !had_secret && (secrets.contains(path) || has_secret_name(&path.to_string_lossy()))
            } else {
                !had_secret && path.is_file() && scan.is_secret(path)
            }
        });
        if !paths.is_empty() {
            let _noting = lock(&self.noting);
            Made::add(spec, &paths);
        }
    }

    /// Only names and modes are looked at here, and seldom: these folders change little.
    fn system_secrets(&self, classifier: &Classifier) -> Vec<PathBuf> {
        let mut known = lock(&self.system_secrets);
        if let Some((_, secrets)) = known.as_ref().filter(|(at, _)| at.elapsed() < SYSTEM_FRESH) {
            return secrets.clone();
        }
        let mut scan = Scan::new(classifier, &self.memory).by_name_only();
        for (dir, depth) in SYSTEM_SETTINGS {
            if let Ok(dir) = Path::new(dir).canonicalize() {
                scan.tree(&dir, *depth, SYSTEM_BUDGET, &mut |_| {});
            }
        }
        let mut secrets = scan.take().secrets;
        secrets.retain(|file| rustix::fs::access(file, rustix::fs::Access::READ_OK).is_ok());
        *known = Some((Instant::now(), secrets.clone()));
        secrets
    }
}

/// The settings files of the workspace's repositories: their own, their submodules', and those of
/// the nested ones among `config`.
fn git_configs(spec: &SandboxSpec, config: &[PathBuf]) -> Vec<PathBuf> {
    let nested = config.iter().filter(|path| path.ends_with(".git"));
    let mut files = Vec::new();
    for git_dir in spec.git_dirs.iter().chain(nested) {
        add_git_configs(git_dir, SUBMODULE_DEPTH, &mut files);
    }
    for layout in spec.workspaces.iter().filter_map(|root| Layout::at(root)) {
        files.extend(Config::read(&layout, &spec.user_home).map(|it| it.files).unwrap_or_default());
    }
    files.iter().filter_map(|file| file.canonicalize().ok()).collect()
}

fn add_git_configs(dir: &Path, depth: usize, files: &mut Vec<PathBuf>) {
    let is_git_dir = dir.join("HEAD").exists();
    let below = if is_git_dir {
        files.extend(["config", "config.worktree"].map(|name| dir.join(name)));
        vec![dir.join("modules"), dir.join("worktrees")]
    } else {
        fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
    };
    for dir in below.iter().filter(|_| depth > 0) {
        add_git_configs(dir, depth - 1, files);
    }
}

/// The tracked files with a secret's name. Other commands see them, since git would show them anyway.
fn tracked_secrets(spec: &SandboxSpec, scan: &mut Scan<'_>) -> Vec<PathBuf> {
    let mut secrets = Vec::new();
    for layout in spec.workspaces.iter().filter_map(|root| Layout::at(root)) {
        let Ok(index) = Index::read(&layout) else { continue };
        let named = index.tracked_paths().filter(|path| has_secret_name(&path.to_string_lossy()));
        secrets.extend(named.map(|it| layout.work_tree.join(it)).filter(|it| scan.is_secret(it)));
    }
    secrets
}

fn toolchain_secrets(places: &Places<'_>, scan: &mut Scan<'_>, cache: &Cache) -> Vec<PathBuf> {
    for top in VISIBLE_IN_HOME.iter().flat_map(|place| places.homes_of(place)) {
        // It may be a link into the person's dotfiles.
        match fs::metadata(&top) {
            Ok(found) if found.is_dir() => {
                let search = cache.tree(scan, &top, TOOLCHAIN_DEPTH, TOOLCHAIN_BUDGET);
                scan.add(search.found);
            }
            Ok(found) => scan.file(&top, &found),
            Err(_) => {}
        }
    }
    scan.take().secrets
}

/// The workspace's files that are a secret under another name. Few workspaces have a file with two
/// names outside their packages, and the others are not walked.
fn hard_links_to_secrets(
    classifier: &Classifier,
    secrets: &[PathBuf],
    shared: &[PathBuf],
    spec: &SandboxSpec,
) -> Vec<PathBuf> {
    let id_of = |file: &Path| FileId::if_linked(&fs::symlink_metadata(file).ok()?);
    let mut ids: HashSet<FileId> = secrets.iter().filter_map(|file| id_of(file)).collect();
    let is_packaged = |path: &Path| {
        path.ancestors().take_while(|it| spec.in_workspace(it)).any(is_dependency_folder)
    };
    if shared.iter().any(|path| spec.in_workspace(path) && !is_packaged(path)) {
        ids.extend(linked_secrets(&Places {
            workspace: &Workspace::default(),
            ..classifier.places()
        }));
    }
    let mut dirs = if ids.is_empty() { Vec::new() } else { spec.workspaces.clone() };
    let mut found = Vec::new();
    while let Some(dir) = dirs.pop() {
        for entry in fs::read_dir(dir).into_iter().flatten().flatten() {
            if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                found.extend(
                    Some(entry.path()).filter(|it| id_of(it).is_some_and(|id| ids.contains(&id))),
                );
            } else if !is_dependency_folder(entry.file_name()) {
                dirs.push(entry.path());
            }
        }
    }
    found
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
