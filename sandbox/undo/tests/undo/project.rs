//! A work tree with a store beside it.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    process::Command,
};

use approvald_undo::{
    Allowance, Gap, Inventory, Item, Label, Limits, Obstacle, Options, Scope, Step, Store, Tally,
};
use rand::{Rng, SeedableRng, rngs::StdRng};
use tempfile::TempDir;

pub const PLAIN: Options = Options { force: false, remove_created: false, paths: Vec::new() };
pub const FORCE: Options = Options { force: true, remove_created: false, paths: Vec::new() };
pub const REMOVE_NEW: Options = Options { force: false, remove_created: true, paths: Vec::new() };

/// What stayed as it was, and why.
pub type Left = Vec<(String, Obstacle)>;

pub struct Project {
    pub home: PathBuf,
    pub root: PathBuf,
    pub store: Store,
    limits: Limits,
    _dir: TempDir,
}

impl Project {
    pub fn with(files: &[(&str, &str)]) -> Self {
        let dir = TempDir::new().unwrap();
        let home = dir.path().canonicalize().unwrap();
        let root = home.join("project");
        fs::create_dir(&root).unwrap();
        fs::create_dir(home.join("state")).unwrap();
        let store = Store::new(&home.join("state"), &home);
        let project = Self { home, root, store, limits: Limits::default(), _dir: dir };
        files.iter().for_each(|(name, text)| project.write(name, text));
        project
    }

    /// A repository in which `files` are committed.
    pub fn committed(files: &[(&str, &str)]) -> Self {
        let project = Self::with(files);
        project.sh("git init -qb main; git add -Af; git commit -qm Start --allow-empty");
        project
    }

    pub fn limited(mut self, limit: impl FnOnce(&mut Limits)) -> Self {
        limit(&mut self.limits);
        self.restart();
        self
    }

    /// The work tree is followed by its watcher, as a large one is.
    pub fn watched(self) -> Self {
        self.limited(|limits| limits.always_walked = 0)
    }

    /// Untracked files of over 100,000 bytes are too large to copy.
    pub fn frugal(self) -> Self {
        let allowance = Allowance { file_bytes: 100_000, total_bytes: 300_000 };
        self.limited(|limits| limits.untracked = allowance)
    }

    /// The store as another process sees it.
    pub fn other_process(&self) -> Store {
        Store::with_limits(&self.home.join("state"), &self.home, self.limits)
    }

    pub fn restart(&mut self) {
        self.store = self.other_process();
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.root.join(name)
    }

    pub fn name(&self, path: &Path) -> String {
        path.strip_prefix(&self.root).unwrap_or(path).display().to_string()
    }

    pub fn write(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(&name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: impl AsRef<Path>) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|_| "(missing)".into())
    }

    pub fn remove(&self, name: &str) {
        fs::remove_file(self.path(name)).or_else(|_| fs::remove_dir_all(self.path(name))).unwrap();
    }

    /// Runs a line in the work tree, and gives its output.
    pub fn sh(&self, line: &str) -> String {
        let mut command = Command::new("sh");
        command.args(["-ec", line]).current_dir(&self.root).env_clear();
        command.env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", &self.home);
        for role in ["AUTHOR", "COMMITTER"] {
            command.env(format!("GIT_{role}_NAME"), "Sample");
            command.env(format!("GIT_{role}_EMAIL"), "sample@example.com");
        }
        let output = command.env("GIT_CONFIG_NOSYSTEM", "1").output().unwrap();
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into()
    }

    /// The scope of a command that deletes these paths, outside the sandbox.
    pub fn deleting(&self, names: &[&str]) -> Scope {
        let deleted = names.iter().map(|name| self.path(name)).collect();
        Scope { work_trees: vec![self.root.clone()], deleted, ..Scope::default() }
    }

    /// The same, for one that writes them.
    pub fn writing(&self, names: &[&str]) -> Scope {
        Scope { written: self.deleting(names).deleted, ..self.deleting(&[]) }
    }

    /// Begins a confined command.
    pub fn begin(&self, id: &str) -> Inventory {
        self.store.begin(label(id), &Scope::confined(&self.root)).unwrap().inventory
    }

    /// Runs a confined command.
    pub fn command(&self, id: &str, act: impl FnOnce()) -> Tally {
        self.command_in(&Scope::confined(&self.root), id, act)
    }

    /// Runs a line outside the sandbox.
    pub fn unconfined(&self, id: &str, line: &str) -> Tally {
        self.command_in(&Scope::unconfined(&self.root), id, || drop(self.sh(line)))
    }

    pub fn command_in(&self, scope: &Scope, id: &str, act: impl FnOnce()) -> Tally {
        self.store.begin(label(id), scope).unwrap();
        act();
        self.store.finish(id).unwrap()
    }

    /// Undoes `id` under the id `un-ID`, from a process of its own.
    pub fn undo(&self, id: &str, options: Options) -> Left {
        let store = self.other_process();
        let plan = store.plan(vec![store.find(id).unwrap()], options).unwrap();
        self.left(store.undo(&plan, Label::new(&format!("un-{id}"), "", "undo")).unwrap())
    }

    pub fn left(&self, steps: Vec<Step>) -> Left {
        let name = |item: Item| match item {
            Item::File(path) | Item::Folder(path) => self.name(&path),
            other => format!("{other:?}"),
        };
        steps.into_iter().filter_map(|step| Some((name(step.item), step.obstacle?))).collect()
    }

    pub fn names(&self, paths: &[PathBuf]) -> Vec<String> {
        paths.iter().map(|path| self.name(path)).collect()
    }

    pub fn read_only(&self, inventory: &Inventory) -> Vec<(String, Gap)> {
        inventory.read_only.iter().map(|(path, gap)| (self.name(path), *gap)).collect()
    }

    /// The files of the store.
    pub fn stored_files(&self) -> Vec<PathBuf> {
        files_below(&self.home.join("state"))
    }

    /// The space that only the store takes up.
    pub fn stored_bytes(&self) -> u64 {
        let files = self.stored_files().into_iter().map(|file| file.metadata().unwrap());
        files.filter(|file| file.nlink() == 1).map(|file| file.len()).sum()
    }

    /// The file of the store that holds `text`.
    pub fn copy_of(&self, text: &str) -> Option<PathBuf> {
        let holds = |bytes: Vec<u8>| bytes.windows(text.len()).any(|it| it == text.as_bytes());
        self.stored_files().into_iter().find(|file| holds(fs::read(file).unwrap()))
    }
}

pub fn files_below(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files_below(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.into()],
    }
}

pub fn label(id: &str) -> Label {
    Label { id: id.into(), session: "session".into(), ..Label::default() }
}

/// Bytes that no other seed gives, and in which nothing repeats.
pub fn noise(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    StdRng::seed_from_u64(seed).fill_bytes(&mut bytes);
    bytes
}
