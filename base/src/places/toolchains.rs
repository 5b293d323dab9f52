//! What toolchains need of the home, which the sandbox otherwise hides.

use std::sync::LazyLock;

use crate::hosts;

/// Files and folders that confined code can read, relative to the home: toolchains, and the agents'
/// skills, which come with scripts. The entries of `PATH` are visible too, and secrets never are.
pub static VISIBLE_IN_HOME: LazyLock<Vec<&str>> =
    LazyLock::new(|| TOOLCHAINS.iter().copied().chain(SKILLS.iter().map(String::as_str)).collect());
static SKILLS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let of_host = |host: &'static hosts::Host| {
        host.skills.iter().map(move |name| format!("{}/{name}", host.settings_dir))
    };
    hosts::ALL.into_iter().flat_map(of_host).chain([".agents/skills".into()]).collect()
});
const TOOLCHAINS: &[&str] = &[
    ".asdf",
    ".bun",
    ".cabal",
    ".cache/Cypress",
    ".cache/bazelisk",
    ".cache/ccache",
    ".cache/composer",
    ".cache/coursier",
    ".cache/deno",
    ".cache/huggingface/hub",
    ".cache/mise",
    ".cache/ms-playwright",
    ".cache/node",
    ".cache/node-gyp",
    ".cache/pip",
    ".cache/pnpm",
    ".cache/pre-commit",
    ".cache/prek",
    ".cache/prisma",
    ".cache/puppeteer",
    ".cache/pypoetry",
    ".cache/sccache",
    ".cache/torch",
    ".cache/uv",
    ".cache/yarn",
    ".cache/zig",
    ".cargo",
    ".conda/envs",
    ".config/git",
    ".config/go/env",
    ".config/mise",
    ".config/ruff",
    ".config/rustfmt",
    ".deno",
    ".dotnet",
    ".editorconfig",
    ".gem",
    ".ghcup",
    ".gitconfig",
    ".gitignore_global",
    ".goenv",
    ".gradle/caches",
    ".gradle/jdks",
    ".gradle/wrapper",
    ".hex/packages",
    ".ivy2/cache",
    ".jdks",
    ".jenv",
    ".julia",
    ".local/bin",
    ".local/lib",
    ".local/pipx",
    ".local/share/fnm",
    ".local/share/gem",
    ".local/share/hatch",
    ".local/share/mise",
    ".local/share/pipx",
    ".local/share/pnpm",
    ".local/share/pypoetry",
    ".local/share/uv",
    ".local/share/virtualenvs",
    ".local/state/mise",
    ".local/state/nix",
    ".m2/repository",
    ".m2/wrapper",
    ".mix",
    ".nix-profile",
    ".nodenv",
    ".npm/_cacache",
    ".npm/_npx",
    ".nuget/packages",
    ".nvm",
    ".opam",
    ".pixi",
    ".pub-cache",
    ".pyenv",
    ".rbenv",
    ".rustup",
    ".rvm",
    ".sdkman",
    ".stack",
    ".tool-versions",
    ".virtualenvs",
    ".volta",
    ".yarn/berry",
    "Library/Application Support/fnm",
    "Library/Caches/Cypress",
    "Library/Caches/deno",
    "Library/Caches/ms-playwright",
    "Library/Caches/pypoetry",
    "Library/Developer",
    "Library/Java",
    "Library/Python",
    "Library/pnpm",
    "go/bin",
    "go/pkg",
    "sdk",
];

/// Folders that tools expect to write. In the sandbox each is a new and empty one, except for what
/// [`VISIBLE_IN_HOME`] names below it.
pub const SCRATCH_IN_HOME: &[&str] = &[".cache", ".gradle", ".m2", ".npm"];

/// Caches that take writes in the sandbox and keep none, besides those in [`SCRATCH_IN_HOME`].
pub const CACHES_IN_HOME: &[&str] = &[
    ".bun/install/cache",
    ".cargo/git",
    ".cargo/registry",
    ".local/share/pnpm/store",
    ".nuget/packages",
    ".yarn/berry",
    "go/pkg",
];

/// Variables that move a toolchain, each with the place in the home that it stands for, if any.
pub const TOOLCHAIN_VARIABLES: &[(&str, Option<&str>)] = &[
    ("ANDROID_HOME", None),
    ("ASDF_DATA_DIR", None),
    ("BUN_INSTALL", Some(".bun")),
    ("CARGO_HOME", Some(".cargo")),
    ("CONDA_PREFIX", None),
    ("DOTNET_ROOT", None),
    ("GEM_HOME", Some(".gem")),
    ("GOMODCACHE", Some("go/pkg")),
    ("GOPATH", Some("go")),
    ("GOROOT", None),
    ("GRADLE_USER_HOME", Some(".gradle")),
    ("JAVA_HOME", None),
    ("MISE_DATA_DIR", None),
    ("NUGET_PACKAGES", Some(".nuget/packages")),
    ("NVM_DIR", None),
    ("PNPM_HOME", Some(".local/share/pnpm")),
    ("PYENV_ROOT", None),
    ("RUSTUP_HOME", None),
    ("UV_CACHE_DIR", Some(".cache/uv")),
    ("VIRTUAL_ENV", None),
    ("XDG_CACHE_HOME", Some(".cache")),
];

/// What the programs in a `bin` folder load from beside it.
pub const BESIDE_BIN: &[&str] = &["conf", "include", "lib", "lib64", "libexec", "pyvenv.cfg"];

/// A version manager's folder on `PATH`. Its programs need all of the folder above it.
pub const SHIMS: &str = "shims";
