//! What toolchains need of the home, which the sandbox otherwise hides.

/// Files and folders that confined code can read, relative to the home. The entries of `PATH` are
/// visible too, and [`SECRET_HOME_PATHS`](super::SECRET_HOME_PATHS) never are.
pub const VISIBLE_IN_HOME: &[&str] = &[
    ".asdf",
    ".bun",
    ".cache",
    ".cargo",
    ".config/git",
    ".deno",
    ".dotnet",
    ".gitconfig",
    ".gradle",
    ".local/bin",
    ".local/lib",
    ".local/share/mise",
    ".local/share/pnpm",
    ".local/share/uv",
    ".m2",
    ".npm",
    ".nuget",
    ".nvm",
    ".pyenv",
    ".rbenv",
    ".rustup",
    ".sdkman",
    ".volta",
    "go",
];
