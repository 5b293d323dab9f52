//! Tells what a tool can make again: build output, caches and fetched dependencies.
//!
//! Nothing that git tracks is derived, wherever it lies. That is for the callers to check.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt, path::Path};

use serde::{Deserialize, Serialize};

/// Folders that hold nothing but what a tool put there.
const CACHES: &[&str] = &[
    ".angular",
    ".dart_tool",
    ".gradle",
    ".mypy_cache",
    ".next",
    ".nuxt",
    ".parcel-cache",
    ".pytest_cache",
    ".ruff_cache",
    ".stack-work",
    ".svelte-kit",
    ".turbo",
    ".zig-cache",
    "__pycache__",
    "dist-newstyle",
];

/// The same, for installed packages.
const PACKAGE_CACHES: &[&str] = &[".nox", ".pnpm-store", ".tox"];

/// Names that mean build output only beside one of these files: `src/target` may well be source.
const OUTPUT_BESIDE: &[(&str, &[&str])] = &[
    (".build", &["Package.swift"]),
    ("_build", &["dune-project", "mix.exs", "rebar.config"]),
    ("build", &["build.gradle", "build.gradle.kts", "pubspec.yaml"]),
    ("deps", &["mix.exs"]),
    ("Pods", &["Podfile"]),
    ("target", &["Cargo.toml", "build.sbt", "pom.xml", "project.clj"]),
];

/// Files by which a tool claims the folder that they lie in.
const MARKS: &[(&str, Zone)] = &[
    ("pyvenv.cfg", Zone::Environment),
    ("conda-meta", Zone::Modules),
    ("CACHEDIR.TAG", Zone::Output),
    ("meson-private", Zone::Output),
    ("CMakeCache.txt", Zone::Output),
];

/// The folders of a Python environment that its tools fill.
const ENVIRONMENT_FOLDERS: &[&str] = &["bin", "etc", "include", "lib", "lib64", "man", "share"];

/// What compilers write, wherever it lies.
const OBJECT_EXTENSIONS: &[&str] = &["class", "dwo", "gch", "o", "pch", "pyc", "rlib", "rmeta"];
/// What build tools write at the top of their folder.
const OUTPUT_EXTENSIONS: &[&str] = &["a", "cmake", "dylib", "jar", "ninja", "so", "war"];
const OUTPUT_NAMES: &[&str] = &["Makefile", "compile_commands.json"];

/// Whose files a folder holds.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
pub(crate) enum Zone {
    /// The person's.
    #[default]
    Work,
    /// The top of a build's output. Its folders are the tool's, but people leave files here.
    Output,
    /// The top of installed packages, such as `node_modules`, with the same rule.
    Modules,
    /// The top of a Python environment, where people leave files and folders.
    Environment,
    /// A tool's alone.
    Cache,
    /// A package manager's alone. It is listed for its hard links into stores that projects share.
    Packages,
}

impl Zone {
    /// The zone of the folder at `path`, which lies in this zone, as far as its place tells.
    pub fn of_folder(self, path: &Path) -> Self {
        let name = path.file_name().unwrap_or_default();
        let is_beside_its_tool = |(folder, files): &(&str, &[&str])| {
            name == *folder && files.iter().any(|file| path.with_file_name(file).exists())
        };
        match self {
            Self::Output | Self::Cache => Self::Cache,
            Self::Modules | Self::Packages => Self::Packages,
            Self::Environment if is_among(name, ENVIRONMENT_FOLDERS) => Self::Packages,
            _ if name == "node_modules" => Self::Modules,
            _ if is_among(name, CACHES) => Self::Cache,
            _ if is_among(name, PACKAGE_CACHES) => Self::Packages,
            _ if OUTPUT_BESIDE.iter().any(is_beside_its_tool) => Self::Output,
            _ => Self::Work,
        }
    }

    /// The zone of a folder that has this one by its place, given which names it `holds`.
    pub fn with_marks(self, holds: impl Fn(&str) -> bool) -> Self {
        // CMake can also build in the folder of the sources.
        if self != Self::Work || holds("CMakeLists.txt") {
            return self;
        }
        MARKS.iter().find(|(mark, _)| holds(mark)).map_or(self, |(_, zone)| *zone)
    }

    /// Whether nobody but a tool puts anything here.
    pub fn is_tools_alone(self) -> bool {
        matches!(self, Self::Cache | Self::Packages)
    }

    /// Whether a tool made the file or link of this name and mode, which lies in this zone.
    pub fn is_derived_file(self, name: &OsStr, mode: u32) -> bool {
        let extension = Path::new(name).extension().unwrap_or_default();
        let is_bookkeeping = || name.as_bytes().starts_with(b".") || is_mark(name);
        let is_product = || {
            let is_program = mode & 0o111 != 0 && extension.is_empty();
            is_program || is_among(extension, OUTPUT_EXTENSIONS) || is_among(name, OUTPUT_NAMES)
        };
        match self {
            Self::Cache | Self::Packages => true,
            _ if is_among(extension, OBJECT_EXTENSIONS) => true,
            Self::Work => false,
            Self::Output | Self::Modules => is_bookkeeping() || is_product(),
            Self::Environment => is_bookkeeping() || is_among(name, ENVIRONMENT_FOLDERS),
        }
    }
}

/// Whether a file of this name can change the zone of its folder.
pub(crate) fn is_mark(name: &OsStr) -> bool {
    MARKS.iter().any(|(mark, _)| name == *mark)
}

fn is_among(name: &OsStr, names: &[&str]) -> bool {
    names.iter().any(|it| name == *it)
}
