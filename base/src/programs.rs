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
const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin:/run/current-system/sw/bin";

/// The first program of this name in a system directory on `PATH`.
pub fn on_path(name: &str) -> Option<PathBuf> {
    among(env::split_paths(&env::var_os("PATH").unwrap_or_else(|| DEFAULT_PATH.into())), name)
}

/// The same, or else the one in the usual places.
pub fn installed(name: &str) -> Option<PathBuf> {
    on_path(name).or_else(|| among(env::split_paths(DEFAULT_PATH), name))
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
