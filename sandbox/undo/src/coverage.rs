//! What a snapshot leaves out.

use std::{ffi::OsStr, fs, path::Path};

use approvald_base::places::is_secret_file_name;
use rustix::fs::Access;
use serde::{Deserialize, Serialize};

/// Why a path is not saved.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Gap {
    /// It lies outside the workspace.
    Outside,
    /// It is build output or a fetched dependency.
    Derived,
    /// It is a repository's own data.
    Repository,
    /// It is named like a file of secrets, and secrets are not copied around.
    Secret,
    /// It is past one of the [`Limits`].
    TooLarge,
    /// It cannot be read.
    Unreadable,
}

impl Gap {
    /// The reason, as words that follow "it is".
    pub fn reason(self) -> &'static str {
        match self {
            Self::Outside => "outside the workspace",
            Self::Derived => "build output or a dependency",
            Self::Repository => "git's own data",
            Self::Secret => "a secret file",
            Self::TooLarge => "too large to save",
            Self::Unreadable => "unreadable",
        }
    }
}

/// How much one snapshot takes on.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// A larger file is not saved.
    pub file_bytes: u64,
    /// Past this sum, the largest files are not saved.
    pub total_bytes: u64,
    /// Past this many files and folders, the snapshot fails.
    pub entries: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { file_bytes: 256 << 20, total_bytes: 2 << 30, entries: 1_000_000 }
    }
}

/// Folders that only tools write.
const DERIVED_NAMES: &[&str] = &[
    ".angular",
    ".dart_tool",
    ".gradle",
    ".mypy_cache",
    ".next",
    ".nox",
    ".nuxt",
    ".parcel-cache",
    ".pnpm-store",
    ".pytest_cache",
    ".ruff_cache",
    ".stack-work",
    ".svelte-kit",
    ".tox",
    ".turbo",
    ".venv",
    ".zig-cache",
    "__pycache__",
    "dist-newstyle",
    "node_modules",
];

/// Names that mean build output only beside one of these files: `src/target` may well be source.
const DERIVED_BESIDE: &[(&str, &[&str])] = &[
    (".build", &["Package.swift"]),
    ("_build", &["dune-project", "mix.exs", "rebar.config"]),
    ("build", &["build.gradle", "build.gradle.kts", "pubspec.yaml"]),
    ("deps", &["mix.exs"]),
    ("Pods", &["Podfile"]),
    ("target", &["Cargo.toml", "build.sbt", "pom.xml", "project.clj"]),
];

/// Files by which a tool claims the folder that they lie in.
const DERIVED_MARKS: &[&str] = &["CACHEDIR.TAG", "conda-meta", "pyvenv.cfg"];

/// Folders that often hold build output. They are saved, except for what is too large.
const OUTPUT_NAMES: &[&str] = &["bin", "build", "dist", "obj", "out"];

/// Why undo would not bring back `path`, or `None` if it would. Both paths are absolute and hold no
/// links.
///
/// It costs a few `stat` calls for each folder between the two. For a folder it speaks of the
/// folder itself, not of all that it holds, and it does not know of [`Limits::total_bytes`].
pub fn gap(workspace: &Path, path: &Path) -> Option<Gap> {
    if !path.starts_with(workspace) {
        return Some(Gap::Outside);
    }
    let found = fs::symlink_metadata(path).ok();
    let is_dir = found.as_ref().is_some_and(fs::Metadata::is_dir);
    let folders = path.ancestors().skip(usize::from(!is_dir));
    let of_folder = |dir: &Path| {
        let marked = || DERIVED_MARKS.iter().any(|mark| dir.join(mark).exists());
        by_folder_name(dir)
            .or_else(|| (marked() || is_beside_its_tool(dir)).then_some(Gap::Derived))
    };
    if let Some(gap) = folders.take_while(|dir| *dir != workspace).find_map(of_folder) {
        return Some(gap);
    }
    let found = found.filter(|found| !found.is_symlink())?;
    if !is_dir && let Some(gap) = by_file_name(path.file_name()?) {
        Some(gap)
    } else if found.len() > Limits::default().file_bytes {
        Some(Gap::TooLarge)
    } else {
        rustix::fs::access(path, Access::READ_OK).err().map(|_| Gap::Unreadable)
    }
}

pub(crate) fn by_file_name(name: &OsStr) -> Option<Gap> {
    if name == ".git" {
        Some(Gap::Repository)
    } else {
        is_secret_file_name(&name.to_string_lossy()).then_some(Gap::Secret)
    }
}

pub(crate) fn by_folder_name(dir: &Path) -> Option<Gap> {
    match dir.file_name()?.to_str()? {
        ".git" => Some(Gap::Repository),
        name => DERIVED_NAMES.contains(&name).then_some(Gap::Derived),
    }
}

pub(crate) fn is_beside_its_tool(dir: &Path) -> bool {
    DERIVED_BESIDE
        .iter()
        .filter(|(name, _)| dir.file_name().is_some_and(|it| it == *name))
        .any(|(_, files)| files.iter().any(|file| dir.with_file_name(file).exists()))
}

pub(crate) fn is_mark(name: &OsStr) -> bool {
    DERIVED_MARKS.iter().any(|mark| name == *mark)
}

/// The gap that a file of `folder` leaves by being too large.
pub(crate) fn oversize(workspace: &Path, folder: &Path) -> Gap {
    let mut names = folder.strip_prefix(workspace).into_iter().flatten();
    if names.any(|name| OUTPUT_NAMES.iter().any(|output| name == *output)) {
        Gap::Derived
    } else {
        Gap::TooLarge
    }
}
