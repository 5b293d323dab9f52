//! Holds the readers to real git.
#![expect(clippy::unwrap_used, reason = "a test stops at its first fault")]

use std::{
    fs::{self, File},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    process::Command,
    time::{Duration, Instant, SystemTime},
};

use approvald_git::{Config, EntryKind, Index, Layout, Runner, tracked, workspace};
use tempfile::TempDir;

struct Repository {
    _dir: TempDir,
    home: PathBuf,
    top: PathBuf,
}

impl Repository {
    fn new(init_flags: &str) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let home = dir.path().canonicalize().unwrap();
        let repository = Self { _dir: dir, top: home.join("project"), home };
        repository.write("a.txt", "a");
        repository.git(&format!("init -q {init_flags}"));
        repository.git("add a.txt");
        repository
    }

    fn git(&self, args: &str) -> String {
        let mut git = Command::new("git");
        git.args(["-c", "user.name=t", "-c", "user.email=t@example.com"]);
        git.env_clear().env("HOME", &self.home).env("PATH", std::env::var_os("PATH").unwrap());
        let output = git.args(args.split_whitespace()).current_dir(&self.top).output().unwrap();
        assert!(output.status.success(), "git {args}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    fn write(&self, name: &str, text: &str) {
        let file = self.top.join(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, text).unwrap();
    }

    fn layout(&self) -> Layout {
        Layout::at(&self.top).unwrap()
    }
}

#[test]
fn settings_are_read_as_git_reads_them() {
    let repository = Repository::new("");
    repository.write(
        ".git/config",
        "\u{feff}[CORE] FsMonitor = \"./a b\" ; note\r\n[diff \"X\\\"\"]\n\ttextconv = a\\\nb\n\
         [Filter.OLD]\nclean=x#y\n[remote \"a.b\"]\nurl = \"q\\tr\"  s\n",
    );
    let config = Config::read(&repository.layout(), &repository.home).unwrap();
    let local = config.settings.iter().filter(|setting| setting.local);
    let listed: String = local.map(|it| format!("{}={}\n", it.key, it.value)).collect();
    assert_eq!(listed, repository.git("config --local --list"));
}

#[test]
fn an_include_is_followed_whatever_its_condition() {
    let repository = Repository::new("");
    repository.write("extra", "[core]\npager = ./x\n");
    repository.git("config --global includeIf.onbranch:other.path ~/project/extra");
    let config = Config::read(&repository.layout(), &repository.home).unwrap();
    let pager = config.settings.iter().rfind(|it| it.key == "core.pager").unwrap();
    assert!(pager.local, "a file of the work tree is the repository's, whoever includes it");
}

#[test]
fn a_config_that_is_broken_or_includes_itself_is_an_error() {
    let repository = Repository::new("");
    for text in ["[core\nx = 1", "[a]\nb = \"c", "[include]\npath = config\n"] {
        repository.write(".git/config", text);
        assert!(Config::read(&repository.layout(), &repository.home).is_err(), "{text}");
    }
}

#[test]
fn the_index_is_read_in_every_version_and_with_either_hash() {
    for (flags, version) in [("", 2), ("", 4), ("--object-format=sha256", 2)] {
        let repository = Repository::new(flags);
        let id = repository.git("rev-parse :a.txt");
        repository.git(&format!("update-index --add --cacheinfo 160000,{},lib/inner", id.trim()));
        repository.git(&format!("update-index --index-version {version}"));
        let index = Index::read(&repository.layout()).unwrap();
        let entry = index.get(Path::new("a.txt")).unwrap();
        assert_eq!(entry.id().to_string(), id.trim());
        assert_eq!(entry.kind(), EntryKind::File { executable: false });
        assert!(index.nested_repositories().eq([Path::new("lib/inner")]));
    }
}

#[test]
fn an_index_that_is_cut_short_is_an_error() {
    let repository = Repository::new("");
    let layout = repository.layout();
    let whole = fs::read(layout.index_file()).unwrap();
    for length in 1..whole.len() - 20 {
        fs::write(layout.index_file(), &whole[..length]).unwrap();
        assert!(Index::read(&layout).is_err(), "{length} bytes");
    }
}

#[test]
fn a_split_index_is_read_as_git_reads_it() {
    let repository = Repository::new("");
    repository.git("config splitIndex.maxPercentChange 100");
    ["changed", "gone", "kept"].iter().for_each(|name| repository.write(name, "old"));
    repository.git("add .");
    repository.git("update-index --split-index");
    ["changed", "b/new"].iter().for_each(|name| repository.write(name, "new"));
    repository.git("rm -qf gone");
    repository.git("add .");

    let index = Index::read(&repository.layout()).unwrap();
    let lines =
        index.entries().map(|it| format!("100644 {} 0\t{}\n", it.id(), it.path().display()));
    assert_eq!(lines.collect::<String>(), repository.git("ls-files --stage"));
    let shared = repository.git("rev-parse --shared-index-path");
    fs::remove_file(repository.top.join(shared.trim())).unwrap();
    assert!(Index::read(&repository.layout()).is_err());
}

#[test]
fn a_file_is_unchanged_only_if_its_metadata_proves_it() {
    let repository = Repository::new("");
    let is_unchanged = |index_written: SystemTime| {
        let layout = repository.layout();
        File::open(layout.index_file()).unwrap().set_modified(index_written).unwrap();
        let file = fs::metadata(repository.top.join("a.txt")).unwrap();
        let file = approvald_git::FileTimes {
            inode: file.ino(),
            size: file.len(),
            modified_ns: file.mtime() * 1_000_000_000 + file.mtime_nsec(),
            changed_ns: file.ctime() * 1_000_000_000 + file.ctime_nsec(),
        };
        Index::read(&layout).unwrap().get(Path::new("a.txt")).unwrap().is_unchanged(file)
    };
    let minute = Duration::from_secs(60);
    assert!(is_unchanged(SystemTime::now() + minute));
    assert!(!is_unchanged(SystemTime::now() - minute));
    repository.write("a.txt", "longer");
    assert!(!is_unchanged(SystemTime::now() + minute));
}

#[test]
fn a_file_that_was_only_announced_is_not_tracked() {
    let repository = Repository::new("");
    repository.write("announced", "b");
    repository.write("loose", "c");
    repository.git("add -N announced");
    let files = ["a.txt", "announced", "loose"].map(|name| repository.top.join(name));
    assert_eq!(tracked(&files), files[..1]);
}

#[test]
fn a_workspace_holds_every_work_tree_and_never_the_home() {
    let repository = Repository::new("");
    repository.git("commit -qm first");
    repository.git("worktree add -q ../second");
    let second = repository.home.join("second");
    assert_eq!(workspace(&second, &repository.home).roots, [second, repository.top.clone()]);
    assert!(workspace(&repository.home, &repository.home).roots.is_empty());
}

#[test]
fn the_runner_starts_no_program_that_the_repository_names() {
    let repository = Repository::new("");
    repository.write(".gitattributes", "* filter=x\n");
    let config = "[core]\nfsmonitor = >ran\n[filter \"x\"]\nclean = >ran\n";
    repository.write(".git/config", config);
    repository.write("a.txt", "b");
    let Repository { top, home, .. } = &repository;
    let deadline = Instant::now() + Duration::from_secs(60);
    let runner = Runner::open(top, home, home, deadline).unwrap();
    let status = runner.query(top, ["status", "--porcelain", "-uno"], deadline).unwrap();
    assert_eq!(status.bytes, b"AM a.txt\n");
    assert!(!top.join("ran").exists());
    repository.git("status");
    assert!(top.join("ran").exists(), "plain git starts them");
}
