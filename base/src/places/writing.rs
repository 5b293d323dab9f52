//! What a write to a path would change.

use std::path::{Path, PathBuf};

use super::{
    classifier::Places,
    names::has_config_name,
    spelling::{fold, is_among, is_within_any, within},
    system::{self, Device, VITAL_PATHS},
};
use crate::hosts;

/// The files, relative to the home, that start approvald as a service.
const SERVICE_FILES: &[&str] = &[
    ".config/systemd/user/approvald.service",
    ".config/systemd/user/approvald.service.d",
    ".config/systemd/user/approvald.socket",
    "Library/LaunchAgents/dev.approvald.daemon.plist",
];

impl Places<'_> {
    /// Whether `path` is approvald's, starts it, or ties an agent to it. No agent may change it,
    /// wherever its session started.
    pub fn is_protected(&self, path: &Path) -> bool {
        let is_wiring = |rest: &str| {
            let of_host = |host: &&hosts::Host| {
                within(rest, host.settings_dir).is_some_and(|it| is_within_any(it, host.wiring))
            };
            hosts::ALL.iter().any(of_host)
                || is_within_any(rest, SERVICE_FILES)
                || within(rest, "Library/LaunchAgents").is_some_and(|it| it.contains("approvald"))
        };
        self.is_own(path) || self.in_home(&fold(path)).any(|rest| is_wiring(&rest))
    }

    /// The files and folders that start approvald or tie agents to it. They need not exist.
    pub fn wiring(&self) -> Vec<PathBuf> {
        let mut paths = self.agent_wiring();
        paths.extend(SERVICE_FILES.iter().flat_map(|file| self.homes_of(file)));
        paths
    }

    fn agent_wiring(&self) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        for host in hosts::ALL {
            for dir in self.homes_of(host.settings_dir) {
                paths.extend(host.wiring.iter().map(|file| dir.join(file)));
            }
        }
        paths
    }

    /// Where `place`, which is relative to the home, lies: there, and in any folder that was moved.
    pub fn homes_of(&self, place: &str) -> impl Iterator<Item = PathBuf> {
        let moved = self.moved.iter().filter_map(move |moved| {
            let rest = Path::new(place).strip_prefix(moved.stands_for).ok()?;
            Some(moved.dir.iter().chain(rest).collect())
        });
        moved.chain([self.home.join(place)])
    }

    /// Whether deleting or moving the directory `dir` would take approvald's files with it, or an
    /// agent's tie to it.
    pub fn holds_protected(&self, dir: &Path) -> bool {
        let dir = fold(dir);
        let wiring = self.agent_wiring();
        self.own_paths.iter().chain(&wiring).any(|path| within(&fold(path), &dir).is_some())
    }

    /// Whether `path` configures a program that runs outside the sandbox, or lies in a folder that
    /// does.
    pub fn configures(&self, path: &Path) -> bool {
        let exact = path.to_string_lossy();
        if let Some(rest) = self.in_workspace(&exact) {
            let in_git_dir = self.workspace.git_dirs.iter().any(|dir| path.starts_with(dir));
            return in_git_dir || has_config_name(rest);
        }
        if let Some(rest) = self.in_temp(&exact) {
            return has_config_name(rest);
        }
        has_config_name(&exact) || self.in_home(&fold(path)).any(|rest| is_startup_file(&rest))
    }

    /// Whether `path` is the home, a directory above it, or one that the system needs to start.
    pub fn is_vital(&self, path: &Path) -> bool {
        let path = fold(path);
        within(&fold(self.home), &path).is_some() || is_among(&path, VITAL_PATHS)
    }

    /// The kind of device at `path`, if it is one of a known kind.
    pub fn device(&self, path: &Path) -> Option<Device> {
        system::device(&fold(path))
    }
}

/// Dot-files in the home configure programs, except for caches.
fn is_startup_file(in_home: &str) -> bool {
    let is_hidden = in_home.starts_with('.') && within(in_home, ".cache").is_none();
    is_hidden || is_within_any(in_home, &["bin", "Library/LaunchAgents"])
}
