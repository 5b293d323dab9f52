//! Snapshots and restores of real folders.

#![cfg(test)]

use std::{
    ffi::OsStr,
    fs::{self, Permissions},
    os::unix::{
        ffi::OsStrExt,
        fs::{PermissionsExt, symlink},
    },
    path::{Path, PathBuf},
    time::Duration,
};

use approvald_undo::{
    Error, Gap, Inventory, Label, Limits, Obstacle, Options, Retention, Scope, Store, Tally, gap,
};
use tempfile::TempDir;

const FORCE: Options = Options { force: true, remove_created: false };

struct Project {
    dir: TempDir,
    root: PathBuf,
    store: Store,
}

impl Project {
    fn with(files: &[(&str, &str)]) -> Self {
        let dir = TempDir::new().unwrap();
        let root = dir.path().canonicalize().unwrap().join("project");
        let project = Self { store: Store::in_state_dir(&dir.path().join("state")), root, dir };
        files.iter().for_each(|(name, text)| project.write(name, text));
        project
    }

    fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.root.join(name)
    }

    fn write(&self, name: impl AsRef<Path>, text: &str) {
        fs::create_dir_all(self.path(&name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    fn read(&self, name: impl AsRef<Path>) -> Option<String> {
        fs::read_to_string(self.path(name)).ok()
    }

    fn remove(&self, name: &str) {
        fs::remove_file(self.path(name)).or_else(|_| fs::remove_dir_all(self.path(name))).unwrap();
    }

    fn begin(&self, id: &str) -> Inventory {
        self.store.begin(label(id), Scope::whole(&self.root), |_| Vec::new()).unwrap()
    }

    fn command(&self, id: &str, act: impl FnOnce()) -> Tally {
        self.begin(id);
        act();
        self.store.finish(id).unwrap()
    }

    /// Undoes `id` under the id `un-ID`, and gives what stayed as it was.
    fn undo(&self, id: &str, options: Options) -> Vec<(String, Obstacle)> {
        let plan = self.store.plan(self.store.find(id).unwrap(), options).unwrap();
        let steps = self.store.undo(&plan, label(&format!("un-{id}"))).unwrap();
        steps.into_iter().filter_map(|it| Some((self.name(&it.path), it.obstacle?))).collect()
    }

    fn name(&self, path: &Path) -> String {
        path.strip_prefix(&self.root).unwrap().display().to_string()
    }

    fn gaps(&self, id: &str) -> Vec<(String, Gap)> {
        let gaps = self.begin(id).gaps.into_iter();
        let mut gaps: Vec<_> = gaps.map(|(path, gap)| (self.name(&path), gap)).collect();
        gaps.sort_by(|a, b| a.0.cmp(&b.0));
        gaps
    }

    fn copies(&self) -> Vec<PathBuf> {
        let list = |dir: PathBuf| fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
        list(self.dir.path().join("state/undo/objects")).flat_map(list).collect()
    }

    fn copy_of(&self, text: &str) -> Option<PathBuf> {
        self.copies().into_iter().find(|path| fs::read(path).unwrap() == text.as_bytes())
    }
}

fn label(id: &str) -> Label {
    Label { id: id.into(), ..Label::default() }
}

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o7777
}

#[test]
fn a_deleted_workspace_comes_back_with_its_modes_links_and_odd_names() {
    let large = "0123456789abcdef".repeat(100_000);
    let project = Project::with(&[("src/deep/a", "a\r\n"), ("run", "#!"), ("large", &large)]);
    let odd = OsStr::from_bytes(if cfg!(target_os = "linux") { b"-\n\xff" } else { b"-\n" });
    project.write(odd, "odd");
    fs::create_dir(project.path("empty")).unwrap();
    symlink("src/deep/a", project.path("link")).unwrap();
    fs::set_permissions(project.path("run"), Permissions::from_mode(0o750)).unwrap();
    fs::set_permissions(project.path("src"), Permissions::from_mode(0o710)).unwrap();

    let tally = project.command("c", || fs::remove_dir_all(&project.root).unwrap());
    assert_eq!(tally, Tally { deleted: 9, ..Tally::default() });
    assert_eq!(project.undo("c", Options::default()), []);

    assert_eq!(project.read("link").unwrap(), "a\r\n");
    assert_eq!(project.read("large").unwrap(), large);
    assert_eq!(project.read(odd).unwrap(), "odd");
    assert!(project.path("empty").is_dir() && project.path("link").is_symlink());
    assert_eq!((mode(&project.path("run")), mode(&project.path("src"))), (0o750, 0o710));
}

#[test]
fn later_edits_stay_unless_forced_and_a_forced_undo_can_be_undone() {
    let project = Project::with(&[("a", "a1"), ("b", "b1"), ("other", "o1")]);
    project.command("c", || {
        project.write("a", "a2");
        project.write("b", "b2");
    });
    project.write("b", "b3");
    project.write("other", "o2");

    assert_eq!(project.undo("c", Options::default()), [("b".into(), Obstacle::EditedSince)]);
    assert_eq!(["a", "b", "other"].map(|it| project.read(it).unwrap()), ["a1", "b3", "o2"]);

    let plan = project.store.plan(project.store.find("c").unwrap(), FORCE).unwrap();
    project.store.undo(&plan, label("forced")).unwrap();
    assert_eq!(project.read("b").unwrap(), "b1");
    project.undo("forced", Options::default());
    assert_eq!(project.read("b").unwrap(), "b3");
}

#[test]
fn an_edit_between_the_preview_and_the_undo_stays() {
    let project = Project::with(&[("a", "1")]);
    project.command("c", || project.write("a", "2"));
    let plan = project.store.plan(project.store.find("c").unwrap(), FORCE).unwrap();
    project.write("a", "3");
    let steps = project.store.undo(&plan, label("u")).unwrap();
    assert_eq!(steps[0].obstacle, Some(Obstacle::EditedSince));
    assert_eq!(project.read("a").unwrap(), "3");
}

#[test]
fn new_files_go_only_on_request_and_never_with_later_work_inside() {
    let project = Project::with(&[("a", "1")]);
    project.command("c", || ["new/x", "kept/x"].iter().for_each(|it| project.write(it, "x")));
    project.write("kept/mine", "mine");
    assert!(project.undo("c", Options::default()).iter().all(|(_, why)| *why == Obstacle::New));
    assert!(project.path("new/x").exists());

    let left = project.undo("c", Options { remove_created: true, force: false });
    assert_eq!(left, [("kept".into(), Obstacle::EditedSince)]);
    assert!(!project.path("new").exists() && !project.path("kept/x").exists());
    assert_eq!(project.read("kept/mine").unwrap(), "mine");
}

#[test]
fn without_a_recorded_end_only_missing_files_come_back() {
    let project = Project::with(&[("gone", "g"), ("edited", "1")]);
    project.begin("c");
    project.remove("gone");
    project.write("edited", "2");
    assert_eq!(project.undo("c", Options::default()), [("edited".into(), Obstacle::EndUnknown)]);
    assert_eq!(["gone", "edited"].map(|it| project.read(it).unwrap()), ["g", "2"]);
}

#[test]
fn a_restore_never_writes_through_a_link() {
    let project = Project::with(&[("sub/a", "saved"), ("late/a", "saved"), ("hard", "saved")]);
    let outside = project.dir.path().join("outside");
    fs::create_dir(&outside).unwrap();
    fs::write(outside.join("a"), "theirs").unwrap();
    project.command("c", || {
        ["sub", "late/a", "hard"].iter().for_each(|name| project.remove(name));
        symlink(&outside, project.path("sub")).unwrap();
        fs::hard_link(outside.join("a"), project.path("hard")).unwrap();
    });
    project.remove("late");
    symlink(&outside, project.path("late")).unwrap();

    assert_eq!(project.undo("c", FORCE), [("late/a".into(), Obstacle::InTheWay)]);
    assert_eq!(fs::read_to_string(outside.join("a")).unwrap(), "theirs");
    assert_eq!(["sub/a", "hard"].map(|it| project.read(it).unwrap()), ["saved", "saved"]);
}

#[test]
fn files_and_folders_that_swapped_kinds_swap_back() {
    let project = Project::with(&[("file", "f"), ("dir/a", "a")]);
    project.command("c", || {
        ["file", "dir"].iter().for_each(|name| project.remove(name));
        project.write("file/inner", "i");
        project.write("dir", "d");
    });
    assert_eq!(project.undo("c", Options::default()), []);
    assert_eq!(["file", "dir/a"].map(|it| project.read(it).unwrap()), ["f", "a"]);
    assert_eq!(project.undo("un-c", Options::default()), []);
    assert_eq!(["file/inner", "dir"].map(|it| project.read(it).unwrap()), ["i", "d"]);
}

#[test]
fn a_rewrite_that_keeps_size_and_time_is_noticed() {
    let project = Project::with(&[("a", "000")]);
    let time = fs::metadata(project.path("a")).unwrap().modified().unwrap();
    for round in 1..40 {
        let tally = project.command(&format!("c{round}"), || {
            project.write("a", &format!("{round:03}"));
            fs::File::open(project.path("a")).unwrap().set_modified(time).unwrap();
        });
        assert_eq!(tally.changed, 1, "round {round}");
    }
}

#[test]
fn a_command_that_touches_nothing_leaves_no_record() {
    let project = Project::with(&[("a", "1")]);
    project.command("c", || ["a", "node_modules/x"].iter().for_each(|it| project.write(it, "1")));
    assert!(project.store.records().is_empty());
}

#[test]
fn build_output_and_secrets_are_left_out_but_source_of_the_same_name_is_not() {
    let names = [".env", ".git/HEAD", "Cargo.toml", "env/pyvenv.cfg", "src/target/a", "target/a"];
    let project = Project::with(&names.map(|name| (name, name)));
    let expected = [
        (".env", Gap::Secret),
        (".git", Gap::Repository),
        ("env", Gap::Derived),
        ("target", Gap::Derived),
    ];
    assert_eq!(project.gaps("c"), expected.map(|(name, gap)| (name.to_owned(), gap)));
    for name in names {
        let covered = gap(&project.root, &project.path(name)).is_none();
        assert_eq!(covered, project.copy_of(name).is_some(), "{name}");
    }
    assert_eq!(gap(&project.root, project.dir.path()), Some(Gap::Outside));
}

#[test]
fn a_mark_cannot_take_a_saved_folder_out_of_later_snapshots() {
    let project = Project::with(&[("config/.env", "s"), ("config/a", "a")]);
    project.command("c", || project.write("config/CACHEDIR.TAG", ""));
    assert_eq!(project.gaps("d"), [("config/.env".into(), Gap::Secret)]);
}

#[test]
fn nothing_is_restored_into_a_folder_whose_present_content_is_unknown() {
    let project = Project::with(&[("env/notes", "old")]);
    project.command("c", || project.remove("env"));
    ["env/pyvenv.cfg", "env/notes"].iter().for_each(|name| project.write(name, "later"));
    let left = project.undo("c", FORCE);
    assert_eq!(left, [("env/notes".into(), Obstacle::Irreplaceable(Gap::Derived))]);
    assert_eq!(project.read("env/notes").unwrap(), "later");
}

#[test]
fn an_admitted_secret_is_saved_and_another_is_reported_lost() {
    let project = Project::with(&[("test.pem", "fixture"), (".env", "secret")]);
    let admit = |_: &[PathBuf]| vec![project.path("test.pem")];
    project.store.begin(label("c"), Scope::whole(&project.root), admit).unwrap();
    ["test.pem", ".env"].iter().for_each(|name| project.remove(name));
    project.store.finish("c").unwrap();
    assert_eq!(project.undo("c", FORCE), [(".env".into(), Obstacle::NeverSaved(Gap::Secret))]);
    assert_eq!(project.read("test.pem").unwrap(), "fixture");
}

#[test]
fn past_the_limits_the_largest_files_are_left_out_or_the_snapshot_fails() {
    let text = |size| "x".repeat(size);
    let (huge, large, small) = (text(101), text(90), text(20));
    let mut project = Project::with(&[
        ("huge", &huge),
        ("dist/app", &huge),
        ("large", &large),
        ("small", &small),
    ]);
    let limits = Limits { file_bytes: 100, total_bytes: 100, entries: 5 };
    project.store = project.store.with_limits(limits);
    let expected = [("dist/app", Gap::Derived), ("huge", Gap::TooLarge), ("large", Gap::TooLarge)];
    assert_eq!(project.gaps("c"), expected.map(|(name, gap)| (name.to_owned(), gap)));

    project.write("sixth", "");
    let refused = project.store.begin(label("d"), Scope::whole(&project.root), |_| Vec::new());
    assert!(matches!(refused, Err(Error::TooManyFiles(5))));
}

#[test]
fn a_snapshot_of_named_paths_copies_and_restores_only_those() {
    let project = Project::with(&[("sub/a", "a"), ("b", "b"), ("other", "other")]);
    let paths = ["sub", "sub/a", "b", "missing"].map(|name| project.path(name)).into();
    let scope = Scope { workspace: project.root.clone(), paths };
    project.store.begin(label("c"), scope, |_| Vec::new()).unwrap();
    ["sub", "b", "other"].iter().for_each(|name| project.remove(name));
    project.store.finish("c").unwrap();
    assert_eq!(project.copy_of("other"), None);
    assert_eq!(project.undo("c", Options::default()), []);
    assert_eq!(["sub/a", "b"].map(|it| project.read(it).unwrap()), ["a", "b"]);
}

#[test]
fn a_damaged_copy_is_reported_and_overwrites_nothing() {
    let project = Project::with(&[("a", "first")]);
    project.command("c", || project.write("a", "second"));
    fs::write(project.copy_of("first").unwrap(), "fir5t").unwrap();
    let left = project.undo("c", Options::default());
    assert!(matches!(&left[0].1, Obstacle::Failed(why) if why.contains("damaged")), "{left:?}");
    assert_eq!(project.read("a").unwrap(), "second");
}

#[test]
fn an_id_cannot_name_a_path_or_replace_an_earlier_snapshot() {
    let project = Project::with(&[("a", "1")]);
    let refused = project.store.begin(label("../x"), Scope::whole(&project.root), |_| Vec::new());
    assert!(matches!(refused, Err(Error::BadId(_))));
    assert_eq!([project.begin("same").id, project.begin("same").id], ["same", "same-2"]);
    assert!(matches!(project.store.find("sa"), Err(Error::Ambiguous(_))));
}

#[test]
fn pruning_drops_old_records_with_their_copies_and_keeps_the_rest_whole() {
    let project = Project::with(&[("a", "one"), ("b", "b")]);
    project.command("old", || project.write("a", "two"));
    project.command("new", || project.remove("a"));

    assert!(project.store.prune(Retention { records: 1, ..Retention::default() }).unwrap());
    assert!(matches!(project.store.find("old"), Err(Error::Unknown(_))));
    assert_eq!(project.copy_of("one"), None);
    assert_eq!(project.undo("new", Options::default()), []);
    assert_eq!(project.read("a").unwrap(), "two");

    project.store.prune(Retention { age: Duration::ZERO, ..Retention::default() }).unwrap();
    assert!(project.copies().is_empty() && project.store.records().is_empty());
    project.command("later", || project.remove("b"));
    assert_eq!(project.undo("later", Options::default()), []);
}
