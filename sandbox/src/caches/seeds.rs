//! Brings into a project's cache what the person has fetched outside, so that it needs no download.
//!
//! Whatever fails here is left out, and the tool fetches it.

use std::{
    ffi::OsStr,
    fs,
    io::Read,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use approvald_base::file::{open_regular, read_bounded};

use super::folder::Folder;
use crate::{spec::SandboxSpec, user_dirs::project_key};

const MAX_LOCK_BYTES: u64 = 16 << 20;
/// How many of a folder's entries are looked at.
const MAX_ENTRIES: usize = 200;

/// What a cache starts with.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum Seed {
    Nothing,
    /// Links to the folders this many names deep, which never change once they are complete.
    Links(usize),
    /// A copy of this file, which leads to the rest.
    File(&'static str),
    Corepack,
    /// The versions of Gradle that `gradlew` has fetched.
    GradleWrappers,
    /// The packages in `Cargo.lock`.
    Crates,
    /// The modules in `go.sum`.
    GoModules,
}

impl Seed {
    /// `theirs` is the person's cache, which confined code can read and cannot change.
    pub fn sow(self, theirs: &Path, ours: &Folder, spec: &SandboxSpec) {
        match self {
            Self::Nothing => {}
            Self::Links(depth) => link_folders(theirs, ours, depth),
            Self::File(name) => _ = copy_if_newer(theirs, ours, name.as_ref()),
            Self::Corepack => {
                link_folders(theirs, ours, 3);
                copy_if_newer(theirs, ours, "lastKnownGood.json".as_ref());
            }
            Self::GradleWrappers => {
                // Beside each version lie a lock, which must be writable, and the mark that it is whole.
                link_folders(theirs, ours, 3);
                let versions = entries(theirs).into_iter().flat_map(|dir| entries(&dir));
                for file in versions.flat_map(|dir| entries(&dir)) {
                    if file.extension().is_some_and(|it| it == "ok")
                        && let Ok(path) = file.strip_prefix(theirs)
                    {
                        copy_if_newer(theirs, ours, path);
                    }
                }
            }
            Self::Crates => {
                let mut fetched = entries(&theirs.join("registry/cache"));
                fetched.push(theirs.join("git/db"));
                let Some(notes) = ours.make("registry".as_ref()) else { return };
                for_changed_locks(spec, "Cargo.lock", &fetched, &notes, |it| {
                    copy_crates(it, theirs, ours)
                });
            }
            Self::GoModules => {
                let fetched = [theirs.join("cache/download")];
                for_changed_locks(spec, "go.sum", &fetched, ours, |it| {
                    link_modules(it, theirs, ours)
                });
            }
        }
    }
}

fn entries(dir: &Path) -> Vec<PathBuf> {
    fs::read_dir(dir)
        .into_iter()
        .flatten()
        .flatten()
        .take(MAX_ENTRIES)
        .map(|it| it.path())
        .collect()
}

fn link_folders(theirs: &Path, ours: &Folder, depth: usize) {
    for dir in entries(theirs).iter().filter(|it| it.is_dir()) {
        // A tool keeps its own books in the hidden ones.
        let Some(name) = dir.file_name().filter(|it| !it.as_encoded_bytes().starts_with(b"."))
        else {
            continue;
        };
        if depth <= 1 {
            ours.link(name, dir);
        } else if let Some(below) = ours.make(name.as_ref()) {
            link_folders(dir, &below, depth - 1);
        }
    }
}

/// Copies the file at the relative `path`, unless the project's is as new.
fn copy_if_newer(theirs: &Path, ours: &Folder, path: &Path) -> Option<()> {
    let (source, name) = (open_regular(&theirs.join(path)).ok()?, path.file_name()?);
    let folder = ours.make(path.parent()?)?;
    let changed_at = source.metadata().ok()?.mtime();
    if folder.stat(name).is_none_or(|old| old.st_mtime < changed_at) {
        folder.copy(name, source).ok()?;
    }
    Some(())
}

/// Gives `sow` the text of each lock file called `name` that the command may use, unless that has been
/// done since it or one of the folders in `fetched` last changed. `notes` remembers that.
fn for_changed_locks(
    spec: &SandboxSpec,
    name: &str,
    fetched: &[PathBuf],
    notes: &Folder,
    sow: impl Fn(&str),
) {
    if !fetched.iter().any(|dir| dir.exists()) {
        return;
    }
    let mut dirs: Vec<PathBuf> =
        spec.cwd.ancestors().take_while(|dir| spec.in_workspace(dir)).map(PathBuf::from).collect();
    // The command may start with a `cd`.
    dirs.extend(entries(&spec.cwd));
    dirs.extend(spec.workspaces.iter().cloned());
    for lock in dirs.iter().map(|dir| dir.join(name)).filter(|lock| lock.exists()) {
        let times =
            fetched.iter().chain([&lock]).map(|it| it.metadata().and_then(|it| it.modified()).ok());
        let stamp = format!("{:?}", times.collect::<Vec<_>>());
        let note = format!(".seeded-{}", project_key(&lock));
        let mut noted = String::new();
        if let Some(file) = notes.file(note.as_ref()) {
            let _ = file.take(4096).read_to_string(&mut noted);
        }
        if noted != stamp {
            sow(&String::from_utf8_lossy(&read_bounded(&lock, MAX_LOCK_BYTES).unwrap_or_default()));
            let _ = notes.write(note.as_ref(), stamp.as_bytes());
        }
    }
}

/// Confined code writes the lock files, so a name in one must not be a path.
fn is_plain(name: &str) -> bool {
    let is_plain_byte = |byte: u8| byte.is_ascii_alphanumeric() || b"+-._~".contains(&byte);
    !name.is_empty() && !name.starts_with('.') && name.bytes().all(is_plain_byte)
}

/// Copies each package's archive and its entry in the index. Cargo unpacks them itself.
fn copy_crates(lock: &str, theirs: &Path, ours: &Folder) {
    let registries = entries(&theirs.join("registry/index"));
    let registries: Vec<_> = registries.iter().filter_map(|dir| dir.file_name()).collect();
    for package in lock.split("[[package]]") {
        let field = |key: &str| {
            package
                .lines()
                .find_map(|line| line.strip_prefix(key)?.strip_prefix(" = \"")?.strip_suffix('"'))
        };
        let [Some(name), Some(version), Some(source)] = ["name", "version", "source"].map(field)
        else {
            continue;
        };
        if let Some(url) = source.strip_prefix("git+") {
            copy_repositories(url, theirs, ours);
        } else if is_plain(name) && is_plain(version) {
            for registry in &registries {
                let index = Path::new("registry/index").join(registry);
                let archive = Path::new("registry/cache")
                    .join(registry)
                    .join(format!("{name}-{version}.crate"));
                for file in [
                    archive,
                    index.join(".cache").join(index_path(name)),
                    index.join("config.json"),
                ] {
                    copy_if_newer(theirs, ours, &file);
                }
            }
        }
    }
}

/// Where a registry's index keeps the package called `name`, which is ASCII.
fn index_path(name: &str) -> String {
    let name = name.to_ascii_lowercase();
    match name.len() {
        length @ (1 | 2) => format!("{length}/{name}"),
        3 => format!("3/{}/{name}", &name[..1]),
        _ => format!("{}/{}/{name}", &name[..2], &name[2..4]),
    }
}

/// Copies cargo's clones of the repository at `url`, which may need the person's keys to fetch.
fn copy_repositories(url: &str, theirs: &Path, ours: &Folder) {
    let path = url.split(['?', '#']).next().unwrap_or_default().trim_end_matches('/');
    let name = path.rsplit('/').next().unwrap_or_default().trim_end_matches(".git");
    for clone in entries(&theirs.join("git/db")) {
        // Its name ends in a hash of the URL.
        let named = clone.file_name().and_then(OsStr::to_str).and_then(|it| it.rsplit_once('-'));
        if named.is_some_and(|(named, _)| named.eq_ignore_ascii_case(name))
            && let Ok(path) = clone.strip_prefix(theirs)
        {
            copy_tree(theirs, ours, path);
        }
    }
}

fn copy_tree(theirs: &Path, ours: &Folder, path: &Path) {
    ours.make(path);
    for entry in fs::read_dir(theirs.join(path)).into_iter().flatten().flatten() {
        let path = path.join(entry.file_name());
        match entry.file_type() {
            Ok(kind) if kind.is_dir() => copy_tree(theirs, ours, &path),
            Ok(kind) if kind.is_file() => _ = copy_if_newer(theirs, ours, &path),
            _ => {}
        }
    }
}

/// Links each module's downloads. Go unpacks them itself, and checks them against `go.sum`.
fn link_modules(sums: &str, theirs: &Path, ours: &Folder) {
    // The cache writes a capital as `!` and the small letter.
    let escaped = |text: &str| -> String {
        let escape = |it: char| {
            if it.is_ascii_uppercase() {
                format!("!{}", it.to_ascii_lowercase())
            } else {
                it.into()
            }
        };
        text.chars().map(escape).collect()
    };
    for line in sums.lines() {
        let mut words = line.split(' ');
        let (Some(module), Some(version)) = (words.next(), words.next()) else { continue };
        let (version, endings): (_, &[_]) = match version.strip_suffix("/go.mod") {
            Some(version) => (version, &["mod"]),
            None => (version, &["info", "ziphash", "zip"]),
        };
        if !module.split('/').all(is_plain) || !is_plain(version) {
            continue;
        }
        let dir = Path::new("cache/download").join(escaped(module)).join("@v");
        for name in endings.iter().map(|ending| format!("{}.{ending}", escaped(version))) {
            let target = theirs.join(&dir).join(&name);
            if target.exists()
                && let Some(folder) = ours.make(&dir)
            {
                folder.link(name.as_ref(), &target);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn files_below(dir: &Path) -> Vec<PathBuf> {
        let below = |path: PathBuf| if path.is_dir() { files_below(&path) } else { vec![path] };
        entries(dir).into_iter().flat_map(below).collect()
    }

    /// The names of the files that `lock` brings in from a cache that holds `files`.
    fn sown(seed: Seed, lock: (&str, &str), files: &[&str]) -> Vec<String> {
        let dir = tempfile::tempdir().unwrap();
        let [theirs, ours, project] =
            ["theirs", "ours", "project"].map(|name| dir.path().join(name));
        let files = files.iter().map(|file| (theirs.join(file), ""));
        for (path, text) in files.chain([(project.join(lock.0), lock.1), (ours.join(".keep"), "")])
        {
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        let spec = SandboxSpec {
            cwd: project.clone(),
            workspaces: vec![project],
            ..SandboxSpec::default()
        };
        seed.sow(&theirs, &Folder::open(&ours).unwrap(), &spec);
        let names =
            files_below(&ours).into_iter().map(|it| it.file_name().unwrap().display().to_string());
        let mut names: Vec<_> = names.filter(|name| !name.starts_with('.')).collect();
        names.sort();
        names
    }

    #[test]
    fn only_the_crates_that_the_lock_file_names_are_copied() {
        let package = |name: &str, source: &str| {
            format!("[[package]]\nname = \"{name}\"\nversion = \"1.0.0\"\nsource = \"{source}\"\n")
        };
        let lock = package("Hex", "registry+r")
            + &package("../../../key", "registry+r")
            + &package("ui", "git+ssh://git.test/Team/ui.git?rev=1#2");
        let files = [
            "registry/cache/r/Hex-1.0.0.crate",
            "registry/index/r/.cache/3/h/hex",
            "registry/index/r/config.json",
            "git/db/ui-0a1b/objects/pack",
            "registry/cache/r/other-1.0.0.crate",
            "git/db/ui-kit-0a1b/HEAD",
            "key-1.0.0.crate",
        ];
        let names = sown(Seed::Crates, ("server/Cargo.lock", &lock), &files);
        assert_eq!(names, ["Hex-1.0.0.crate", "config.json", "hex", "pack"]);
    }

    #[test]
    fn only_the_go_modules_that_the_sums_name_are_linked() {
        let sums = "a.test/Big v1.0.0 h1:x\na.test/Big v1.0.0/go.mod h1:x\n../../x v1 h1:x\n";
        let files = ["v1.0.0.zip", "v1.0.0.mod", "v2.0.0.zip"]
            .map(|it| format!("cache/download/a.test/!big/@v/{it}"));
        let files = [&files[0], &files[1], &files[2], "x/@v/v1.zip"];
        assert_eq!(sown(Seed::GoModules, ("go.sum", sums), &files), ["v1.0.0.mod", "v1.0.0.zip"]);
    }
}
