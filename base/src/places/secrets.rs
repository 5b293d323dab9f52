//! Which paths hold secrets, as far as the path alone shows.

use std::path::Path;

use super::{
    area::Area,
    classifier::Places,
    homes::{SECRET_HOME_PATHS, is_secret_in_home},
    names::{
        DEPENDENCY_FOLDERS, SECRET_FOLDER_NAMES, is_git_config, is_secret_file_name, may_be_public,
    },
    path::file_name,
    spelling::{fold, is_among, is_within_any, within},
    system::{self, Device, KERNEL_PATHS, PACKAGE_PATHS, SECRET_SYSTEM_PATHS},
};

/// What its name and its place say of whether a file is a secret.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Secrecy {
    /// It is none, whatever it holds: it is part of a package, or the kernel's.
    Never,
    /// It is one if git does not track it and it holds a key or a token.
    ByContent,
    /// It is one unless it holds only certificates or public keys.
    UnlessPublic,
    /// It is one. For a folder, that does not say that all files in it are.
    Always,
}

impl Places<'_> {
    /// What its name and its place say of `path`. It takes less than a microsecond.
    pub fn secrecy(&self, path: &Path) -> Secrecy {
        let folded = fold(path);
        let name = file_name(&folded);
        if self.is_secret_place(path) {
            // A key pair lies side by side.
            return if name.ends_with(".pub") { Secrecy::ByContent } else { Secrecy::Always };
        }
        let has_secret_name = is_secret_file_name(name);
        if has_secret_name && name.starts_with('.') {
            Secrecy::Always
        } else if self.is_packaged(path) {
            if is_git_config(path) { Secrecy::ByContent } else { Secrecy::Never }
        } else if !has_secret_name {
            Secrecy::ByContent
        } else if may_be_public(name) {
            Secrecy::UnlessPublic
        } else {
            Secrecy::Always
        }
    }

    /// Whether `path`, and all that lies below it, is a secret because of where it is.
    pub fn is_secret_place(&self, path: &Path) -> bool {
        let folded = fold(path);
        let exact = path.to_string_lossy();
        let in_workspace = self.in_workspace(&exact);
        // A project may lie below a folder of such a name.
        let own_names = in_workspace.map_or(folded.clone(), |rest| fold(Path::new(rest)));
        let is_of_system = || {
            is_within_any(&folded, SECRET_SYSTEM_PATHS)
                || system::exposes_process(&folded)
                || system::device(&folded) == Some(Device::Disk)
        };
        own_names.split('/').any(|name| is_among(name, SECRET_FOLDER_NAMES))
            || self.in_homes(&folded).any(|rest| is_secret_in_home(&rest))
            || (in_workspace.is_none() && is_of_system())
            || self.is_own_state(path)
    }

    /// Whether a place that is known to hold secrets lies below the directory `dir`.
    pub fn holds_secret_place(&self, dir: &Path) -> bool {
        let dir = fold(dir);
        let holds = |places: &[&str], dir: &str| places.iter().any(|it| within(it, dir).is_some());
        let holds_state =
            |own: &&Path| within(&fold(own), &dir).is_some() && self.is_own_state(own);
        within(&fold(self.home), &dir).is_some()
            || self.in_homes(&dir).any(|rest| holds(&SECRET_HOME_PATHS, &rest))
            || holds(SECRET_SYSTEM_PATHS, &dir)
            || within(&dir, "/proc").is_some()
            || self.own_paths.iter().any(|own| holds_state(&own.as_path()))
    }

    /// Whether `path` is one of approvald's own files or programs.
    pub fn is_own(&self, path: &Path) -> bool {
        // With `--home`, a repository may have been put into approvald's directory.
        let mut projects = self.workspace.roots.iter().filter(|root| path.starts_with(root));
        let project = projects.next().filter(|_| !self.workspace.git_dirs.is_empty());
        let path = fold(path);
        self.own_paths.iter().any(|own| {
            within(&path, &fold(own)).is_some() && project.is_none_or(|it| own.starts_with(it))
        })
    }

    /// All of approvald's files are secrets, except for its settings and its programs.
    fn is_own_state(&self, path: &Path) -> bool {
        const PUBLIC: &[&str] = &["approvalctl", "approvald-hook", "config.toml"];
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        // The daemon's program has the name of its state directory, and lies beside its client.
        let is_daemon =
            name == "approvald" && self.own_paths.contains(&path.with_file_name("approvalctl"));
        self.is_own(path) && !PUBLIC.contains(&&*name) && !is_daemon
    }

    /// Whether files of ordinary names in `dir` are no secrets, whatever they hold.
    pub fn is_packaged_below(&self, dir: &Path) -> bool {
        self.is_packaged(&dir.join("file"))
    }

    /// Whether `path` was fetched or built by a tool, or is made up by the kernel.
    fn is_packaged(&self, path: &Path) -> bool {
        let exact = path.to_string_lossy();
        let is_fetched = |rest: &str| {
            rest.rsplit('/').skip(1).any(|folder| DEPENDENCY_FOLDERS.contains(&folder))
        };
        match self.area(path) {
            Area::Workspace => self.in_workspace(&exact).is_none_or(is_fetched),
            Area::Temp => self.in_temp(&exact).is_some_and(is_fetched),
            Area::System => {
                let folded = fold(path);
                let is_kernels =
                    is_within_any(&folded, KERNEL_PATHS) && !path.starts_with("/dev/shm");
                is_kernels || is_within_any(&folded, PACKAGE_PATHS)
            }
            // The person's own settings lie at a toolchain's top.
            Area::Toolchain => self.in_toolchain(&exact).is_some_and(|depth| depth > 2),
            Area::Private => exact.contains("/node_modules/") || exact.contains("/site-packages/"),
        }
    }
}
