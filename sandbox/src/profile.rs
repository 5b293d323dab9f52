//! Decides the layout of one sandbox, by what the classifier of places says.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use approvald_base::places::{
    Area, PRIVATE_SYSTEM_PATHS, Places, SECRET_HOME_PATHS, SECRET_SYSTEM_PATHS,
};

use crate::{
    classifier::Classifier,
    error::Error,
    layout::{self, Access, CAN_MOUNT, Layout},
    spec::SandboxSpec,
    toolchains,
    user_dirs::UserDirs,
};

/// The most rules that a backend is given with a guard, and without one.
const MAX_RULES: usize = 40_000;
const MAX_RULES_UNGUARDED: usize = 1_000;

/// Where services keep their sockets.
const RUNTIME_DIRS: &[&str] = &["/run", "/var/run"];
/// The sandbox has these of its own.
const KERNEL_DIRS: &[&str] = &["/dev", "/proc"];
/// Part of the system, though it lies among the homes.
const HOMEBREW: &str = "/home/linuxbrew/.linuxbrew";
const OWN_PROGRAMS: &[&str] = &["approvalctl", "approvald", "approvald-hook"];

/// The layout for the command that `spec` describes.
pub(crate) fn layout(dirs: &UserDirs, spec: &SandboxSpec) -> Result<Layout, Error> {
    let classifier = Classifier::with_variables(spec, |name| dirs.variable(name).map(Into::into));
    let places = classifier.places();
    let capabilities = spec.backend.capabilities;
    let max = if capabilities.guards_files { MAX_RULES } else { MAX_RULES_UNGUARDED };

    let mut layout = Layout::new(dirs.stand_ins());
    hide_private_places(&mut layout, dirs, &places);
    share_temp_dirs(&mut layout, spec);
    for home in &dirs.homes {
        layout.set(home, Access::Hidden);
    }
    for dir in &spec.workspaces {
        layout.set(dir, Access::Write);
    }
    for dir in &spec.files.unsearched {
        layout.hide(dir);
    }
    let opened = open(&mut layout, spec);
    toolchains::reveal(&mut layout, &places, capabilities.discards_cache_writes);
    toolchains::programs::reveal(&mut layout, &places, &dirs.programs_file());
    for dir in &spec.git_dirs {
        layout.reveal(dir);
        layout.protect(dir);
        lend_lfs_folder(&mut layout, dir, capabilities.discards_cache_writes);
    }
    // Secrets go first. A rule that made something in a secret folder read-only would also show it.
    cover_secrets(&mut layout, spec, &places, &opened, max / 2);
    protect_files(&mut layout, spec, &opened);
    shut_out_of_approvald(&mut layout, dirs, spec, &places);
    layout.drop_shown_links();

    if layout.rules.len() > max {
        return Err(Error::TooManyRules { count: layout.rules.len(), max });
    }
    if !layout.shows(&spec.cwd) {
        return Err(Error::HiddenDirectory(spec.cwd.clone()));
    }
    Ok(layout)
}

/// Hides all that is not the system's: homes, data mounts, and the sockets of services.
fn hide_private_places(layout: &mut Layout, dirs: &UserDirs, places: &Places<'_>) {
    let runtime = RUNTIME_DIRS.iter().map(Path::new);
    for dir in runtime.chain(dirs.variable("XDG_RUNTIME_DIR").map(Path::new)) {
        if let Some(real) = layout::real(dir).filter(|real| real.parent().is_some()) {
            layout.set(real, Access::Scratch);
        }
    }
    let tops = fs::read_dir("/").into_iter().flatten().flatten().map(|entry| entry.path());
    for path in tops.chain(PRIVATE_SYSTEM_PATHS.iter().map(PathBuf::from)) {
        if !path.is_symlink() && places.area(&path) == Area::Private {
            layout.hide(&path);
        }
    }
    layout.reveal(Path::new(HOMEBREW));
}

fn share_temp_dirs(layout: &mut Layout, spec: &SandboxSpec) {
    let tmux = format!("tmux-{}", rustix::process::geteuid().as_raw());
    let real_dirs = spec.temp_dirs.iter().filter_map(|dir| layout::real(dir));
    for dir in real_dirs.filter(|dir| dir.parent().is_some()) {
        layout.set(&dir, if spec.opened.private_tmp { Access::Scratch } else { Access::Write });
        for sockets in [".X11-unix", &tmux].map(|name| dir.join(name)) {
            // Confined code could have put a link there.
            if !sockets.is_symlink() {
                layout.hide(&sockets);
            }
        }
    }
}

/// Git LFS stores a file whenever git compares it, as for `git status`. Staging is a call-out, which
/// stores it again, so what is stored inside can be thrown away.
fn lend_lfs_folder(layout: &mut Layout, git_dir: &Path, has_overlays: bool) {
    let dir = git_dir.join("lfs");
    if CAN_MOUNT && layout::real(&dir).as_ref() == Some(&dir) && dir.is_dir() {
        layout.set(dir, if has_overlays { Access::Cache } else { Access::Scratch });
    }
}

/// Applies the person's own list, and returns where its paths really are.
fn open(layout: &mut Layout, spec: &SandboxSpec) -> BTreeSet<PathBuf> {
    let (read, write) = (&spec.opened.read, &spec.opened.write);
    let paths = write.iter().map(|it| (it, true)).chain(read.iter().map(|it| (it, false)));
    let mut opened = BTreeSet::new();
    for (path, writable) in paths {
        // A link that confined code could have made is not followed.
        let steered = path.ancestors().any(|it| {
            it.is_symlink() && it.parent().is_some_and(|parent| layout.lets_write(parent))
        });
        if !steered && let Some(real) = layout.reveal(path) {
            if writable || !opened.contains(&real) {
                layout.set(&real, if writable { Access::Write } else { Access::Read });
            }
            opened.insert(real);
        }
    }
    opened
}

/// Makes read-only what configures programs outside, and what undo could not bring back.
fn protect_files(layout: &mut Layout, spec: &SandboxSpec, opened: &BTreeSet<PathBuf>) {
    let files = &spec.files;
    let lists = [&files.read_only, &files.unsaved, &files.config, &files.temp_config];
    for path in lists.into_iter().flatten().filter(|path| !opened.contains(*path)) {
        layout.protect(path);
    }
}

fn cover_secrets(
    layout: &mut Layout,
    spec: &SandboxSpec,
    places: &Places<'_>,
    opened: &BTreeSet<PathBuf>,
    max: usize,
) {
    let is_shut = |path: &&PathBuf| !opened.contains(*path);
    let (mut readable, mut shut) = (Vec::new(), Vec::new());
    for path in spec.files.secrets.iter().filter(is_shut) {
        let is_readable = spec.in_workspace(path)
            && (spec.opened.env_files || spec.opened.secret_files().any(|it| it == path));
        if is_readable { readable.push(path.as_path()) } else { shut.push(path.as_path()) }
    }
    // One file of a secret folder can be opened too.
    for file in spec.opened.secret_files().filter(|it| spec.in_workspace(it)) {
        if layout::real(file).as_ref() == Some(file) && layout.shows(file) {
            layout.set(file, Access::Read);
        }
    }
    let disposable: BTreeSet<&Path> = spec.files.disposable.iter().map(PathBuf::as_path).collect();
    readable.retain(|path| !disposable.contains(path));
    for path in gather(readable, spec, max) {
        layout.protect(path);
    }
    // A link named `.env` to a folder says nothing of that folder.
    for path in gather(shut, spec, max).into_iter().filter(|it| !(it.is_symlink() && it.is_dir())) {
        layout.cover_secret(path, spec.only_searches);
    }
    for (number, file) in spec.files.redacted.iter().enumerate().filter(|(_, it)| is_shut(it)) {
        if layout.shows(file) {
            layout.set(file, Access::Replaced(layout.stand_ins.redacted(number)));
        }
    }
    let in_homes = SECRET_HOME_PATHS.iter().flat_map(|place| places.homes_of(place));
    let of_system = SECRET_SYSTEM_PATHS.iter().map(PathBuf::from);
    let of_system = of_system.filter(|path| !KERNEL_DIRS.iter().any(|dir| path.starts_with(dir)));
    for secret in in_homes.chain(of_system).chain(spec.files.system_secrets.iter().cloned()) {
        if let Some(real) = layout::real(&secret).filter(|real| is_shut(&real)) {
            layout.cover_secret(&real, spec.only_searches);
        }
    }
}

/// `paths`, with the deepest replaced by their folders until there are at most `max`. A work tree's
/// own top never stands in, and neither does a temp folder.
fn gather<'a>(paths: Vec<&'a Path>, spec: &SandboxSpec, max: usize) -> BTreeSet<&'a Path> {
    let mut paths = BTreeSet::from_iter(paths);
    let tops = || spec.workspaces.iter().chain(&spec.temp_dirs);
    let folder = |path: &'a Path| path.parent().filter(|dir| !tops().any(|it| it.starts_with(dir)));
    let depth = |path: &Path| path.components().count();
    while paths.len() > max
        && let Some(deepest) =
            paths.iter().filter(|it| folder(it).is_some()).map(|it| depth(it)).max()
    {
        let lift = |path: &'a Path| folder(path).filter(|_| depth(path) == deepest).unwrap_or(path);
        paths = paths.into_iter().map(lift).collect();
    }
    paths
}

/// Nothing that the person opens leads to approvald's files. Its programs cannot be replaced, and
/// neither can what ties an agent to it.
fn shut_out_of_approvald(
    layout: &mut Layout,
    dirs: &UserDirs,
    spec: &SandboxSpec,
    places: &Places<'_>,
) {
    for dir in [&dirs.config_dir, &dirs.state_dir] {
        let is_work = |path: &Path| {
            let mut work = spec.workspaces.iter().chain(&spec.git_dirs).chain(&dirs.homes);
            work.any(|place| path.starts_with(place) && place.starts_with(dir) && place != dir)
        };
        layout.rules.retain(|path, _| !path.starts_with(dir) || is_work(path));
        layout.hide(dir);
    }
    // A config file that is a link into the person's dotfiles.
    layout.hide(&dirs.config_dir.join("config.toml"));
    layout.set(layout.stand_ins.dir.clone(), Access::Read);
    layout.reveal(&dirs.program);
    let programs = OWN_PROGRAMS.iter().map(|name| dirs.program.with_file_name(name));
    for path in programs.chain([dirs.program.clone()]).chain(places.wiring()) {
        layout.protect(&path);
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
    fn where_rules_are_scarce_many_secrets_are_covered_by_their_folder() {
        let names: Vec<_> =
            (0..MAX_RULES_UNGUARDED).map(|n| format!("project/a.d/{n}.key")).collect();
        let mut names: Vec<&str> = names.iter().map(String::as_str).collect();
        names.push("project/.env");
        let mut machine = Machine::with(&names);
        machine.spec.files.secrets = names.iter().map(|name| machine.home.join(name)).collect();
        let files = ["project/a", "project/a.d", "project/a.d/7.key", "project/.env"];
        assert_eq!(machine.shown(&files), files[..1]);
    }
}
