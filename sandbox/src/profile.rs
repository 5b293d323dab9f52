//! Decides the layout of one sandbox.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use approvald_base::places::PROJECT_CONFIG_NAMES;
use approvald_undo::{Gap, Inventory};
use rustix::fs::Access as Right;

use crate::{
    Error, Setup, UserDirs,
    layout::{self, Access, Layout},
    toolchains::{self, Toolchains},
};

/// The most files of a workspace that are masked or made read-only one by one.
pub(crate) const MAX_COVERED: usize = 1000;
/// Past this many unsaved files, their folders are made read-only instead.
const MAX_UNSAVED: usize = 64;

/// Where services keep their sockets.
const RUNTIME_DIRS: &[&str] = &["/run", "/var/run", "/var/tmp"];
/// What only root can read, and must not when it is confined.
const SYSTEM_SECRETS: &[&str] = &[
    "/etc/gshadow",
    "/etc/gshadow-",
    "/etc/shadow",
    "/etc/shadow-",
    "/etc/ssh",
    "/etc/ssl/private",
];

/// The layout for a command that runs in `cwd`, after the snapshot that `saved` tells of.
pub(crate) fn layout(
    dirs: &UserDirs,
    setup: &Setup,
    cwd: &Path,
    saved: &Inventory,
) -> Result<Layout, Error> {
    let mut layout = Layout::default();
    lay_ground(&mut layout, dirs, setup);
    let opened = open(&mut layout, setup);
    let toolchains = Toolchains::of(dirs);
    toolchains.reveal(&mut layout, setup.backend.overlays);
    let is_opened = |path: &Path| opened.iter().any(|it| it == path);

    for dir in &setup.git_dirs {
        layout.reveal(dir);
        layout.protect(dir);
    }
    let shared = toolchains::shared_packages(saved);
    for path in config_paths(setup, cwd).chain(shared).filter(|path| !is_opened(path)) {
        layout.protect(&path);
    }
    cover_unsaved(&mut layout, setup, saved, &is_opened)?;

    let of_system = SYSTEM_SECRETS.iter().filter(|_| rustix::process::geteuid().is_root());
    for secret in toolchains.secrets().chain(of_system.map(PathBuf::from)) {
        if let Some(real) = layout::real(&secret).filter(|real| !is_opened(real)) {
            layout.hide(&real);
        }
    }
    shut_out_of_approvald(&mut layout, dirs, setup);
    layout.drop_shown_links();
    if !layout.shows(cwd) {
        return Err(Error::HiddenDirectory(cwd.into()));
    }
    Ok(layout)
}

fn lay_ground(layout: &mut Layout, dirs: &UserDirs, setup: &Setup) {
    let real = |dir: &Path| dir.canonicalize().ok().filter(|real| real.parent().is_some());
    let runtime = RUNTIME_DIRS.iter().map(Path::new);
    for dir in runtime.chain(dirs.variable("XDG_RUNTIME_DIR").map(Path::new)).filter_map(real) {
        layout.set(dir, Access::Scratch);
    }
    for dir in setup.temp_dirs.iter().filter_map(|dir| real(dir)) {
        layout.set(&dir, if setup.opened.private_tmp { Access::Scratch } else { Access::Write });
        let tmux = format!("tmux-{}", rustix::process::geteuid().as_raw());
        for sockets in [".X11-unix", &tmux].map(|name| dir.join(name)) {
            // Confined code could have put a link there.
            if !sockets.is_symlink() {
                layout.hide(&sockets);
            }
        }
    }
    for home in &dirs.homes {
        layout.set(home, Access::Hidden);
    }
    for dir in &setup.workspaces {
        layout.set(dir, Access::Write);
    }
}

/// Applies the person's own list, and returns where its paths really are.
fn open(layout: &mut Layout, setup: &Setup) -> Vec<PathBuf> {
    let (read, write) = (&setup.opened.read, &setup.opened.write);
    let paths = write.iter().map(|it| (it, true)).chain(read.iter().map(|it| (it, false)));
    let mut opened = Vec::new();
    for (path, writable) in paths {
        // A link that confined code could have made is not followed.
        let steered = path.ancestors().any(|it| {
            it.is_symlink() && it.parent().is_some_and(|parent| layout.lets_write(parent))
        });
        if !steered && let Some(real) = layout.reveal(path) {
            if writable || !opened.contains(&real) {
                layout.set(&real, if writable { Access::Write } else { Access::Read });
            }
            opened.push(real);
        }
    }
    opened
}

/// The names that configure programs outside the sandbox: at the top of each work tree, and on the
/// way from there to `cwd`. They need not exist.
pub(crate) fn config_paths<'a>(setup: &'a Setup, cwd: &'a Path) -> impl Iterator<Item = PathBuf> {
    let inside = |dir: &&Path| setup.workspaces.iter().any(|root| dir.starts_with(root));
    let roots = setup.workspaces.iter().map(PathBuf::as_path);
    let dirs: BTreeSet<&Path> = roots.chain(cwd.ancestors().take_while(inside)).collect();
    dirs.into_iter().flat_map(|dir| PROJECT_CONFIG_NAMES.iter().map(|name| dir.join(name)))
}

/// What undo could not bring back must not be lost, and a secret must not be read either.
fn cover_unsaved(
    layout: &mut Layout,
    setup: &Setup,
    saved: &Inventory,
    is_opened: &dyn Fn(&Path) -> bool,
) -> Result<(), Error> {
    let of = |gaps: &'static [Gap]| {
        saved.gaps.iter().filter(|(_, gap)| gaps.contains(gap)).map(|(path, _)| path.as_path())
    };
    let secrets = of(&[Gap::Secret]).chain(saved.secret_links.iter().map(PathBuf::as_path));
    let secrets: Vec<&Path> = secrets.filter(|path| !path.is_dir()).collect();
    let mut read_only = gather(of(&[Gap::TooLarge, Gap::Unreadable]), &setup.workspaces);
    read_only.extend(of(&[Gap::Repository]));
    let count = secrets.len() + read_only.len();
    if count > MAX_COVERED {
        return Err(Error::TooManyCovered(count));
    }
    for path in read_only.into_iter().filter(|path| !is_opened(path)) {
        layout.protect(path);
    }
    for path in secrets.into_iter().filter(|path| !is_opened(path)) {
        if setup.opened.env_files { layout.protect(path) } else { layout.hide(path) }
    }
    Ok(())
}

/// `paths`, with the deepest replaced by their folders until they are few. A work tree's own top
/// never stands in.
fn gather<'a>(paths: impl Iterator<Item = &'a Path>, roots: &[PathBuf]) -> BTreeSet<&'a Path> {
    let reachable =
        |path: &'a Path| path.ancestors().find(|it| rustix::fs::access(*it, Right::EXISTS).is_ok());
    let mut paths: BTreeSet<&Path> = paths.filter_map(reachable).collect();
    let folder = |path: &'a Path| {
        path.parent().filter(|dir| roots.iter().any(|root| dir.starts_with(root) && dir != root))
    };
    let depth = |path: &Path| path.components().count();
    while paths.len() > MAX_UNSAVED
        && let Some(deepest) =
            paths.iter().filter(|it| folder(it).is_some()).map(|it| depth(it)).max()
    {
        let lift = |path: &'a Path| folder(path).filter(|_| depth(path) == deepest).unwrap_or(path);
        paths = paths.into_iter().map(lift).collect();
    }
    paths
}

/// Nothing that the person opens leads to approvald's files, and its programs cannot be replaced.
fn shut_out_of_approvald(layout: &mut Layout, dirs: &UserDirs, setup: &Setup) {
    for dir in [&dirs.config_dir, &dirs.state_dir] {
        let is_work = |path: &Path| {
            let mut places = setup.workspaces.iter().chain(&setup.git_dirs).chain(&dirs.homes);
            places.any(|place| path.starts_with(place) && place.starts_with(dir) && place != dir)
        };
        layout.rules.retain(|path, _| !path.starts_with(dir) || is_work(path));
        layout.hide(dir);
    }
    // A config file that is a link into the person's dotfiles.
    layout.hide(&dirs.config_dir.join("config.toml"));
    layout.reveal(&dirs.program);
    for program in [&dirs.program, &dirs.program.with_file_name("approvald")] {
        layout.protect(program);
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, os::unix::fs::symlink};

    use tempfile::TempDir;

    use super::*;

    /// A home with a project, in a scratch directory that confined code shares.
    struct Machine {
        _dir: TempDir,
        home: PathBuf,
        dirs: UserDirs,
        setup: Setup,
    }

    impl Machine {
        fn with(files: &[&str]) -> Self {
            let dir = TempDir::new().unwrap();
            let home = dir.path().canonicalize().unwrap().join("home");
            for file in files.iter().chain(&["project/a"]).map(|name| home.join(name)) {
                fs::create_dir_all(file.parent().unwrap()).unwrap();
                fs::write(file, "").unwrap();
            }
            let mut dirs = UserDirs::new(&home, &home.join(".own"), &home.join(".own")).unwrap();
            dirs.environment.clear();
            let (workspaces, temp_dirs) = (vec![home.join("project")], vec![dir.path().into()]);
            Self {
                home,
                dirs,
                setup: Setup { workspaces, temp_dirs, ..Setup::default() },
                _dir: dir,
            }
        }

        fn export(&mut self, name: &str, dirs: &[&str]) {
            let value = std::env::join_paths(dirs.iter().map(|dir| self.home.join(dir))).unwrap();
            self.dirs.environment.insert(name.into(), value);
        }

        fn shown<'a>(&self, names: &[&'a str]) -> Vec<&'a str> {
            let cwd = self.home.join("project");
            let layout = layout(&self.dirs, &self.setup, &cwd, &Inventory::default()).unwrap();
            names.iter().copied().filter(|name| layout.shows(&self.home.join(name))).collect()
        }
    }

    #[test]
    fn of_the_home_only_the_project_and_toolchains_show() {
        let files = [
            ".cargo/bin/cargo",
            ".cache/uv/x",
            "conda/bin/python",
            "conda/lib/libz.so",
            "moved/config.toml",
            ".cargo/credentials.toml",
            ".cache/mozilla/x",
            ".ssh/id_rsa",
            "moved/credentials.toml",
            "other/src/main.rs",
        ];
        let mut machine = Machine::with(&files);
        machine.export("PATH", &["conda/bin", "", "conda/.."]);
        machine.export("CARGO_HOME", &["moved"]);
        assert_eq!(machine.shown(&files), files[..5]);
    }

    #[test]
    fn a_link_in_the_workspace_reveals_nothing() {
        let mut machine = Machine::with(&["other/notes"]);
        for link in ["project/bin", "project/.vscode", "project/data"] {
            symlink("../other", machine.home.join(link)).unwrap();
        }
        machine.export("PATH", &["project/bin"]);
        machine.export("VIRTUAL_ENV", &["project/bin"]);
        machine.setup.opened.write = vec![machine.home.join("project/data")];
        assert!(machine.shown(&["other/notes"]).is_empty());
    }

    #[test]
    fn opening_the_home_opens_no_secret_but_the_one_named_and_never_approvald() {
        let files = ["notes", ".npmrc", ".ssh/id_rsa", ".own/ask/sock"];
        let mut machine = Machine::with(&files);
        machine.setup.opened.read =
            ["", ".npmrc", ".own/ask"].map(|it| machine.home.join(it)).into();
        assert_eq!(machine.shown(&files), files[..2]);
    }

    #[test]
    fn many_unsaved_files_are_covered_by_their_folder() {
        let names: Vec<_> = (0..=MAX_UNSAVED).map(|n| format!("project/data/raw/{n}")).collect();
        let mut names: Vec<&str> = names.iter().map(String::as_str).collect();
        names.push("project/big");
        let Machine { home, setup, _dir, .. } = Machine::with(&names);
        let paths: Vec<_> = names.iter().map(|name| home.join(name)).collect();
        let gathered = gather(paths.iter().map(PathBuf::as_path), &setup.workspaces);
        assert_eq!(
            Vec::from_iter(gathered),
            ["project/big", "project/data/raw"].map(|it| home.join(it))
        );
    }
}
