//! Decides the layout of one sandbox.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use rustix::fs::Access as Right;

use crate::{
    error::Error,
    layout::{self, Access, Layout},
    spec::SandboxSpec,
    toolchains::{self, Toolchains},
    user_dirs::UserDirs,
};

/// The most files of a workspace that are masked or made read-only one by one.
const MAX_COVERED: usize = 1000;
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

/// The layout for the command that `spec` describes.
pub(crate) fn layout(dirs: &UserDirs, spec: &SandboxSpec) -> Result<Layout, Error> {
    let mut layout = Layout::default();
    lay_ground(&mut layout, dirs, spec);
    let opened = open(&mut layout, spec);
    let toolchains = Toolchains::of(dirs);
    toolchains.reveal(&mut layout, spec.backend.capabilities.discards_cache_writes);
    let is_opened = |path: &Path| opened.iter().any(|it| it == path);

    for dir in &spec.git_dirs {
        layout.reveal(dir);
        layout.protect(dir);
    }
    let shared = toolchains::shared_packages(&spec.files.derived);
    for path in spec.files.config.iter().cloned().chain(shared).filter(|path| !is_opened(path)) {
        layout.protect(&path);
    }
    cover_unsaved(&mut layout, spec, &is_opened)?;

    let of_system = SYSTEM_SECRETS.iter().filter(|_| rustix::process::geteuid().is_root());
    for secret in toolchains.secrets().chain(of_system.map(PathBuf::from)) {
        if let Some(real) = layout::real(&secret).filter(|real| !is_opened(real)) {
            layout.hide(&real);
        }
    }
    shut_out_of_approvald(&mut layout, dirs, spec);
    layout.drop_shown_links();
    if !layout.shows(&spec.cwd) {
        return Err(Error::HiddenDirectory(spec.cwd.clone()));
    }
    Ok(layout)
}

fn lay_ground(layout: &mut Layout, dirs: &UserDirs, spec: &SandboxSpec) {
    let real = |dir: &Path| dir.canonicalize().ok().filter(|real| real.parent().is_some());
    let runtime = RUNTIME_DIRS.iter().map(Path::new);
    for dir in runtime.chain(dirs.variable("XDG_RUNTIME_DIR").map(Path::new)).filter_map(real) {
        layout.set(dir, Access::Scratch);
    }
    for dir in spec.temp_dirs.iter().filter_map(|dir| real(dir)) {
        layout.set(&dir, if spec.opened.private_tmp { Access::Scratch } else { Access::Write });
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
    for dir in &spec.workspaces {
        layout.set(dir, Access::Write);
    }
}

/// Applies the person's own list, and returns where its paths really are.
fn open(layout: &mut Layout, spec: &SandboxSpec) -> Vec<PathBuf> {
    let (read, write) = (&spec.opened.read, &spec.opened.write);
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

/// What undo could not bring back must not be lost, and a secret must not be read either.
fn cover_unsaved(
    layout: &mut Layout,
    spec: &SandboxSpec,
    is_opened: &dyn Fn(&Path) -> bool,
) -> Result<(), Error> {
    let secrets = spec.files.secrets.iter().map(PathBuf::as_path);
    let secrets: Vec<&Path> = secrets.filter(|path| !path.is_dir()).collect();
    let read_only = gather(spec.files.unsaved.iter().map(PathBuf::as_path), &spec.workspaces);
    let count = secrets.len() + read_only.len();
    if count > MAX_COVERED {
        return Err(Error::TooManyRules { count, max: MAX_COVERED });
    }
    for path in read_only.into_iter().filter(|path| !is_opened(path)) {
        layout.protect(path);
    }
    for path in secrets.into_iter().filter(|path| !is_opened(path)) {
        if spec.opened.env_files { layout.protect(path) } else { layout.hide(path) }
    }
    Ok(())
}

/// `paths`, with the deepest replaced by their folders until they are few. A work tree's own top
/// never stands in.
fn gather<'a>(paths: impl Iterator<Item = &'a Path>, roots: &[PathBuf]) -> BTreeSet<&'a Path> {
    let reachable =
        |path: &'a Path| path.ancestors().find(|it| rustix::fs::access(*it, Right::EXISTS).is_ok());
    // One that has gone since it was listed must not make its whole folder read-only.
    let paths = paths.filter(|path| !matches!(path.try_exists(), Ok(false)));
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
fn shut_out_of_approvald(layout: &mut Layout, dirs: &UserDirs, spec: &SandboxSpec) {
    for dir in [&dirs.config_dir, &dirs.state_dir] {
        let is_work = |path: &Path| {
            let mut places = spec.workspaces.iter().chain(&spec.git_dirs).chain(&dirs.homes);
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
        spec: SandboxSpec,
    }

    impl Machine {
        fn with(files: &[&str]) -> Self {
            let dir = TempDir::new().unwrap();
            let home = dir.path().canonicalize().unwrap().join("home");
            for file in files.iter().chain(&["project/a"]).map(|name| home.join(name)) {
                fs::create_dir_all(file.parent().unwrap()).unwrap();
                fs::write(file, "").unwrap();
            }
            fs::create_dir_all(home.join(".own")).unwrap();
            let spec = SandboxSpec {
                cwd: home.join("project"),
                user_home: home.clone(),
                config_dir: home.join(".own"),
                state_dir: home.join(".own"),
                workspaces: vec![home.join("project")],
                temp_dirs: vec![dir.path().into()],
                ..SandboxSpec::default()
            };
            let mut dirs = UserDirs::of(&spec).unwrap();
            dirs.environment.clear();
            Self { home, dirs, spec, _dir: dir }
        }

        fn export(&mut self, name: &str, dirs: &[&str]) {
            let value = std::env::join_paths(dirs.iter().map(|dir| self.home.join(dir))).unwrap();
            self.dirs.environment.insert(name.into(), value);
        }

        fn shown<'a>(&self, names: &[&'a str]) -> Vec<&'a str> {
            let layout = layout(&self.dirs, &self.spec).unwrap();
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
        machine.spec.opened.write = vec![machine.home.join("project/data")];
        assert!(machine.shown(&["other/notes"]).is_empty());
    }

    #[test]
    fn opening_the_home_opens_no_secret_but_the_one_named_and_never_approvald() {
        let files = ["notes", ".npmrc", ".ssh/id_rsa", ".own/ask/sock"];
        let mut machine = Machine::with(&files);
        machine.spec.opened.read =
            ["", ".npmrc", ".own/ask"].map(|it| machine.home.join(it)).into();
        assert_eq!(machine.shown(&files), files[..2]);
    }

    #[test]
    fn many_unsaved_files_are_covered_by_their_folder() {
        let names: Vec<_> = (0..=MAX_UNSAVED).map(|n| format!("project/data/raw/{n}")).collect();
        let mut names: Vec<&str> = names.iter().map(String::as_str).collect();
        names.push("project/big");
        let Machine { home, spec, _dir, .. } = Machine::with(&names);
        let paths: Vec<_> = names.iter().map(|name| home.join(name)).collect();
        let gathered = gather(paths.iter().map(PathBuf::as_path), &spec.workspaces);
        assert_eq!(
            Vec::from_iter(gathered),
            ["project/big", "project/data/raw"].map(|it| home.join(it))
        );
    }
}
