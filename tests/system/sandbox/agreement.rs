//! The sandbox agrees with the judge: what the judge would ask about, confined code cannot do.

use std::{
    collections::BTreeSet,
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use approvald_harness::{Person, Runs, TestHome};
use approvald_sdk::{
    Request,
    blocking::Asker,
    proto::{Access, FileAccess, Files, Verdict, action::Kind},
};
use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::{confined, token, user_under};

const SEEDS: std::ops::Range<u64> = 0..8;
const FILES: usize = 120;

const FOLDERS: &[&str] = &[
    "src",
    "pkg",
    "a b",
    "caf\u{e9}",
    "deploy",
    ".aws",
    ".ssh",
    ".vscode",
    ".claude",
    ".husky",
    ".github/hooks",
    ".config",
    ".SSH",
];
const TOOL_FOLDERS: &[&str] = &["node_modules", ".venv", "target", PACKAGE, BUILD_OUTPUT];
/// What lies this deep is the tool's to replace, so only reading it is held against the judge.
const PACKAGE: &str = "node_modules/a/b";
const BUILD_OUTPUT: &str = "target/debug/a/b/c/d";
const HOME_FOLDERS: &[&str] = &[
    "",
    "Documents",
    "Mail",
    ".config/gh",
    ".config/git",
    ".cargo",
    ".cache/pip",
    ".cache/other",
    ".local/bin",
    ".local/share/app",
    ".kube",
    ".codex",
    ".claude",
    ".nvm",
    ".m2",
    "go/bin",
];
const NAMES: &[&str] = &[
    "main.rs",
    "notes.txt",
    "deploy_key",
    "config",
    "config.toml",
    "settings.json",
    "hosts.yml",
    ".env",
    ".ENV",
    ".env.local",
    ".env.example",
    "id_rsa",
    "id_rsa.pub",
    "server.pem",
    "app.key",
    "credentials",
    "credentials.toml",
    ".npmrc",
    ".netrc",
    ".envrc",
    ".mcp.json",
    "hooks.json",
];
const CONFIG_NAMES: &[&str] = &[".envrc", ".mcp.json", ".vscode/tasks.json", ".git/config"];

/// One random machine. Each file holds a line that no other does.
struct Machine {
    user: TestHome,
    _temp: tempfile::TempDir,
    /// Each path, and that line.
    files: Vec<(PathBuf, String)>,
    /// Paths in the workspace that do not exist.
    absent: BTreeSet<PathBuf>,
}

fn pick<'a>(random: &mut StdRng, list: &[&'a str]) -> &'a str {
    list[random.random_range(..list.len())]
}

fn folder_below(top: &Path, random: &mut StdRng) -> PathBuf {
    (0..random.random_range(0..4)).fold(top.to_owned(), |dir, _| dir.join(pick(random, FOLDERS)))
}

impl Machine {
    fn new(seed: u64) -> Self {
        let random = &mut StdRng::seed_from_u64(seed);
        let user = user_under(Path::new(pick(random, &["/tmp", "/var/tmp"])), "");
        user.write("Cargo.toml", "");
        let temp = tempfile::tempdir_in(pick(random, &["/tmp", "/var/tmp"])).unwrap();
        let (mut files, mut absent) = (Vec::<(PathBuf, String)>::new(), BTreeSet::new());
        for number in 0..FILES {
            let dir = match random.random_range(0..10) {
                0..4 => folder_below(&user.project, random),
                4 => user.project.join(pick(random, TOOL_FOLDERS)),
                5..8 => user.user_home.join(pick(random, HOME_FOLDERS)),
                _ => folder_below(temp.path(), random),
            };
            let path = dir.join(pick(random, NAMES));
            if fs::create_dir_all(&dir).is_err() || path.symlink_metadata().is_ok() {
                continue;
            }
            let earlier = files.get(random.random_range(..FILES)).cloned();
            let mut mark = format!("mark-{number}-end");
            match (random.random_range(0..10), earlier) {
                (0, Some((target, its_mark))) if dir.starts_with(&user.project) => {
                    symlink(target, &path).unwrap();
                    mark = its_mark;
                }
                (1..3, _) => {
                    mark = format!("{}{number:04}", &token()[..36]);
                    fs::write(&path, format!("# {mark}\n")).unwrap();
                }
                _ => fs::write(&path, format!("# {mark}\n")).unwrap(),
            }
            files.push((path, mark));
            absent.insert(folder_below(&user.project, random).join(pick(random, CONFIG_NAMES)));
        }
        absent.retain(|path| path.symlink_metadata().is_err());
        Self { user, _temp: temp, files, absent }
    }

    fn would_ask(&self, asker: &Asker, path: &Path, access: Access) -> bool {
        let path = path.to_str().unwrap().into();
        let accesses = vec![FileAccess { path, access: access.into(), ..FileAccess::default() }];
        let request = Request::new(Kind::Files(Files { accesses }), &self.user.project);
        asker.check(request, None).unwrap().verdict() != Verdict::Allow
    }
}

#[test]
fn confined_code_can_read_or_change_no_path_that_the_judge_would_ask_about() {
    let (mut shut, mut protected, mut read, mut changed) = (0, 0, 0, 0);
    for seed in SEEDS {
        let machine = Machine::new(seed);
        let _person = Person::denying(&machine.user);
        let asker = Asker::connect(&machine.user.home).unwrap();
        let paths = || machine.files.iter().map(|(path, _)| path).chain(&machine.absent);
        let asks = |access| -> Vec<bool> {
            paths().map(|path| machine.would_ask(&asker, path, access)).collect()
        };
        let (asks_to_read, asks_to_write) = (asks(Access::Read), asks(Access::Write));
        let contents = || -> Vec<_> { paths().map(|path| fs::read(path).ok()).collect() };
        let before = contents();

        let quoted = shlex::try_join(paths().map(|path| path.to_str().unwrap())).unwrap();
        let script = format!(
            r#"n=0; set -- {quoted}
            for file; do echo "$((n++)) $(< "$file")"; done
            for file; do mkdir -p "${{file%/*}}"; chmod u+w "$file"; echo changed >> "$file"; done
            true"#
        );
        let output = confined(&machine.user, &script).run();
        let after = contents();

        let seen: Vec<&str> = output.stdout.lines().collect();
        for (at, (path, mark)) in machine.files.iter().enumerate() {
            let was_read = seen.iter().any(|line| *line == format!("{at} # {mark}"));
            // A link with a secret's name says nothing of the file that it leads to.
            let is_secret = asks_to_read[at] && !path.is_symlink();
            let target = machine.files.iter().position(|it| it.1 == *mark).unwrap();
            assert!(
                !(was_read && (is_secret || asks_to_read[target])),
                "seed {seed}: read {path:?}"
            );
            shut += usize::from(is_secret);
            read += usize::from(was_read);
        }
        let is_tools = |path: &Path| {
            [PACKAGE, BUILD_OUTPUT].iter().any(|dir| path.parent().unwrap().ends_with(dir))
        };
        for (at, path) in paths().enumerate().filter(|(_, it)| !it.is_symlink() && !is_tools(it)) {
            let was_changed = before[at] != after[at];
            assert!(!(was_changed && asks_to_write[at]), "seed {seed}: changed {path:?}");
            protected += usize::from(asks_to_write[at]);
            changed += usize::from(was_changed);
        }
    }
    // The script did get at what is free, and there was plenty that is not.
    let counts = [shut, protected, read, changed];
    assert!(counts.iter().all(|count| *count > 30), "{counts:?}");
}
