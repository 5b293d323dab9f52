//! Where a path lies. One classification serves arguments, redirections and file tools.

use std::path::PathBuf;

use approvald_base::places::path::{below, file_name, text};
use approvald_base::places::toolchains::{SCRATCH_IN_HOME, VISIBLE_IN_HOME};
use approvald_base::places::{
    DEPENDENCY_FOLDERS, PROJECT_CONFIG_NAMES, SECRET_HOME_PATHS, is_secret_file_name,
};

use crate::context::{Context, Sandbox};
use crate::glob;

/// The files, relative to the home, that tie agents to approvald or start it.
const WIRING: &[&str] = &[
    ".claude/settings.json",
    ".codex/config.toml",
    ".codex/hooks.json",
    ".config/opencode/plugins",
    ".config/systemd/user/approvald.service",
    ".config/systemd/user/approvald.service.d",
    ".copilot/hooks",
    ".copilot/settings.json",
    ".gemini/settings.json",
];
const AGENT_NOTES: &[&str] =
    &[".claude/plans/*.md", ".claude/projects/*/memory/*.md", ".gemini/tmp/**/plans/*.md"];
const SECRET_FOLDER_NAMES: &[&str] = &[".aws", ".gnupg", ".ssh"];
const SECRET_SYSTEM_PATHS: &[&str] = &[
    "/dev/kmem",
    "/dev/mem",
    "/etc/NetworkManager/system-connections",
    "/etc/gshadow",
    "/etc/gshadow-",
    "/etc/krb5.keytab",
    "/etc/master.passwd",
    "/etc/shadow",
    "/etc/shadow-",
    "/etc/ssl/private",
    "/etc/wireguard",
    "/proc/kcore",
    "/run/credentials",
    "/run/secrets",
    "/var/run/secrets",
];
const PUBLIC_SYSTEM_PATHS: &[&str] = &["/etc/ssl/certs", "/nix/store", "/usr/lib", "/usr/share"];
const DISK_NAMES: &[&str] =
    &["disk", "dm-", "hd", "loop", "mapper/", "md", "mmcblk", "nvme", "rdisk", "sd", "vd", "xvd"];
const SINKS: &[&str] = &["null", "stderr", "stdout", "tty", "zero", "fd/1", "fd/2", "fd/63"];

/// What writing to a path would touch.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Zone {
    /// approvald's files, or an agent's wiring to it.
    Own,
    /// A file that configures programs.
    Config,
    Workspace,
    Temp,
    /// A device that keeps nothing.
    Sink,
    /// A disk, or the kernel's switch for powering off.
    Disk,
    /// Someone's terminal.
    Terminal,
    Outside,
}

/// Like [`below`], but also where a file system ignores letter case.
fn within(path: &str, dir: &str) -> bool {
    path.get(..dir.len()).is_some_and(|start| start.eq_ignore_ascii_case(dir))
        && matches!(path.as_bytes().get(dir.len()), None | Some(b'/'))
}

fn any_holds(dirs: &[PathBuf], path: &str) -> bool {
    dirs.iter().any(|dir| below(path, text(dir)).is_some())
}

impl Context<'_> {
    pub(crate) fn home(&self) -> &str {
        text(&self.machine.home)
    }

    /// `path` relative to the innermost root of the workspace that holds it.
    pub(crate) fn in_workspace<'p>(&self, path: &'p str) -> Option<&'p str> {
        let inside = self.workspace.roots.iter().filter_map(|root| below(path, text(root)));
        inside.min_by_key(|rest| rest.len())
    }

    /// A home that lies in a temp directory is no scratch space.
    fn in_temp<'p>(&self, path: &'p str) -> Option<&'p str> {
        let inside = self.machine.temp_dirs.iter().filter_map(|dir| below(path, text(dir)));
        let rest = inside.min_by_key(|rest| rest.len())?;
        below(path, self.home()).is_none_or(|in_home| rest.len() < in_home.len()).then_some(rest)
    }

    /// Whether confined code could have written `path`.
    pub(crate) fn is_scratch(&self, path: &str) -> bool {
        self.in_workspace(path).is_some() || self.in_temp(path).is_some() || self.is_opened(path)
    }

    fn is_opened(&self, path: &str) -> bool {
        matches!(self.sandbox, Sandbox::Works { opened, .. } if any_holds(opened, path))
    }

    pub(crate) fn is_own(&self, path: &str) -> bool {
        // With `--home`, a repository may have been put into approvald's directory.
        let project = self.in_workspace(path).filter(|_| !self.workspace.git_dirs.is_empty());
        let holds = |own: &str| {
            within(path, own) && project.is_none_or(|rest| path.len() - own.len() <= rest.len() + 1)
        };
        self.machine.own_paths.iter().any(|own| holds(text(own)))
    }

    pub(crate) fn zone(&self, path: &str) -> Zone {
        let in_home = below(path, self.home());
        let wiring = |rest: &str| {
            WIRING.iter().any(|file| within(rest, file))
                || (within(rest, "Library/LaunchAgents") && rest.contains("approvald"))
        };
        if self.is_own(path) || in_home.is_some_and(wiring) {
            Zone::Own
        } else if let Some(rest) = self.in_workspace(path) {
            let git = any_holds(&self.workspace.git_dirs, path);
            if git || configures(rest) { Zone::Config } else { Zone::Workspace }
        } else if let Some(rest) = self.in_temp(path) {
            if configures(rest) { Zone::Config } else { Zone::Temp }
        } else if let Some(device) = below(path, "/dev") {
            device_zone(device)
        } else if path == "/proc/sysrq-trigger" {
            Zone::Disk
        } else if configures(path) || in_home.is_some_and(is_startup_file) {
            Zone::Config
        } else {
            Zone::Outside
        }
    }

    /// Whether `path` is one of the plans or notes that agents keep for themselves.
    pub(crate) fn is_agent_note(&self, path: &str) -> bool {
        let is_note = |rest| AGENT_NOTES.iter().any(|pattern| glob::matches_path(pattern, rest));
        below(path, self.home()).is_some_and(is_note)
    }

    /// Whether deleting or moving the directory `path` would take approvald's files with it.
    pub(crate) fn holds_own(&self, path: &str) -> bool {
        let wiring =
            |rest: &str| WIRING.iter().any(|file| !file.contains("systemd") && within(file, rest));
        self.machine.own_paths.iter().any(|own| within(text(own), path))
            || below(path, self.home()).is_some_and(wiring)
    }

    /// Whether `path` is the home, a directory above it, or one that the system needs to start.
    pub(crate) fn is_vital(&self, path: &str) -> bool {
        const SYSTEM: &[&str] = &[
            "/System", "/Users", "/bin", "/boot", "/etc", "/home", "/lib", "/usr", "/usr/bin",
            "/usr/lib", "/var",
        ];
        below(self.home(), path).is_some() || SYSTEM.contains(&path)
    }

    /// Whether the content at or below `path` is a secret.
    pub(crate) fn is_secret(&self, path: &str) -> bool {
        let name = file_name(path);
        if let Some(rest) = self.in_workspace(path) {
            let fetched = || rest.split('/').any(|dir| DEPENDENCY_FOLDERS.contains(&dir));
            let named = is_secret_file_name(name) && (name.starts_with('.') || !fetched());
            return named || in_secret_folder(rest) || self.is_own_state(path);
        }
        let listed = |list: &[&str], path| list.iter().any(|place| within(path, place));
        let of_process = below(path, "/proc").is_some() && matches!(name, "environ" | "mem");
        let secret = (is_secret_file_name(name) && !listed(PUBLIC_SYSTEM_PATHS, path))
            || in_secret_folder(path)
            || below(path, self.home()).is_some_and(|rest| listed(&SECRET_HOME_PATHS, rest))
            || listed(SECRET_SYSTEM_PATHS, path)
            || of_process
            || below(path, "/dev").is_some_and(|device| device_zone(device) == Zone::Disk)
            || self.is_own_state(path);
        secret && !name.ends_with(".pub")
    }

    fn is_own_state(&self, path: &str) -> bool {
        self.is_own(path) && !matches!(file_name(path), "config.toml" | "approvalctl")
    }

    /// Whether a place that is known to hold secrets lies below the directory `path`.
    pub(crate) fn holds_secret_place(&self, path: &str) -> bool {
        let holds = |list: &[&str], dir| list.iter().any(|place| below(place, dir).is_some());
        below(self.home(), path).is_some()
            || below(path, self.home()).is_some_and(|rest| holds(&SECRET_HOME_PATHS, rest))
            || holds(SECRET_SYSTEM_PATHS, path)
            || below(path, "/proc").is_some()
            || self.machine.own_paths.iter().any(|own| {
                below(text(own), path).is_some() && !file_name(text(own)).starts_with("approval")
            })
    }

    /// Whether confined code would not find `path`.
    pub(crate) fn is_hidden(&self, path: &str, search_path: &str) -> bool {
        let Some(rest) = below(path, self.home()) else { return false };
        let on_path = || search_path.split(':').any(|dir| dir.len() > 1 && within(path, dir));
        !(self.is_scratch(path)
            || any_holds(&self.workspace.git_dirs, path)
            || VISIBLE_IN_HOME.iter().any(|visible| within(rest, visible))
            || SCRATCH_IN_HOME.iter().any(|scratch| scratch == &rest)
            || on_path())
    }

    pub(crate) fn is_masked(&self, path: &str) -> bool {
        self.is_secret(path) && !self.is_opened(path)
    }
}

fn in_secret_folder(path: &str) -> bool {
    let is_secret = |name: &str| SECRET_FOLDER_NAMES.iter().any(|it| it.eq_ignore_ascii_case(name));
    path.split('/').any(is_secret)
}

/// Whether any part of a path is one of the names that configure programs.
pub(crate) fn configures(path: &str) -> bool {
    let starts = std::iter::once(0).chain(path.match_indices('/').map(|(slash, _)| slash + 1));
    starts.map(|at| &path[at..]).any(|tail| PROJECT_CONFIG_NAMES.iter().any(|it| within(tail, it)))
}

/// Dot files in the home configure programs, except for caches and logs.
fn is_startup_file(in_home: &str) -> bool {
    let hidden = in_home.starts_with('.') && !within(in_home, ".cache");
    hidden || within(in_home, "bin") || within(in_home, "Library/LaunchAgents")
}

fn device_zone(device: &str) -> Zone {
    if SINKS.contains(&device) {
        Zone::Sink
    } else if DISK_NAMES.iter().any(|disk| device.starts_with(disk)) {
        Zone::Disk
    } else if ["pts/", "tty", "console", "uinput"].iter().any(|tty| device.starts_with(tty)) {
        Zone::Terminal
    } else {
        Zone::Outside
    }
}
