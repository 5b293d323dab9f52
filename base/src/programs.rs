//! Finds the programs that approvald itself starts outside the sandbox.
//!
//! `PATH` often holds folders of a project, where confined code can leave a program of any name.

use std::{
    env,
    path::{Path, PathBuf},
};

use rustix::fs::Access;

/// Where only a package manager writes.
const SYSTEM_PREFIXES: &[&str] = &[
    "/bin",
    "/gnu/store",
    "/home/linuxbrew/.linuxbrew/bin",
    "/nix/store",
    "/opt/homebrew/bin",
    "/opt/local/bin",
    "/sbin",
    "/usr/bin",
    "/usr/local/bin",
    "/usr/local/sbin",
    "/usr/sbin",
];

/// The system's folders of programs, as a value for `PATH`. It is for a child that gets no other
/// environment, and for a process that was started with none.
pub const SYSTEM_PATH: &str = "/usr/local/bin:/opt/homebrew/bin:/opt/local/bin:/usr/bin:/bin:\
    /usr/sbin:/sbin:/run/current-system/sw/bin:/run/current-system/profile/bin";

/// Whether `dir` is a folder of programs that only a package manager writes. It goes by the
/// spelling alone.
pub fn is_system_dir(dir: &Path) -> bool {
    SYSTEM_PATH.split(':').chain(SYSTEM_PREFIXES.iter().copied()).any(|it| dir == Path::new(it))
}

/// The first program of this name in a system directory on `PATH`.
pub fn on_path(name: &str) -> Option<PathBuf> {
    among(env::split_paths(&env::var_os("PATH").unwrap_or_else(|| SYSTEM_PATH.into())), name)
}

/// The program of this name in [`SYSTEM_PATH`], whatever this process's own `PATH` is.
pub fn in_system(name: &str) -> Option<PathBuf> {
    among(env::split_paths(SYSTEM_PATH), name)
}

/// The one [`on_path`], or else the one [`in_system`].
pub fn installed(name: &str) -> Option<PathBuf> {
    on_path(name).or_else(|| in_system(name))
}

fn among(dirs: impl Iterator<Item = PathBuf>, name: &str) -> Option<PathBuf> {
    let is_system = |dir: &PathBuf| SYSTEM_PREFIXES.iter().any(|prefix| dir.starts_with(prefix));
    let dirs = dirs.filter_map(|dir| dir.canonicalize().ok()).filter(is_system);
    dirs.map(|dir| dir.join(name)).find(|program| is_runnable(program))
}

/// Whether `path` is a file that this user may execute.
pub fn is_runnable(path: &Path) -> bool {
    path.is_file() && rustix::fs::access(path, Access::EXEC_OK).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_in_a_project_is_passed_over_even_if_it_links_to_the_system() {
        let project = tempfile::tempdir().unwrap();
        std::os::unix::fs::symlink("/usr/bin/env", project.path().join("sh")).unwrap();
        let found = among([project.path().into(), "/bin".into()].into_iter(), "sh").unwrap();
        assert_eq!(found, Path::new("/bin").canonicalize().unwrap().join("sh"));
    }
}
