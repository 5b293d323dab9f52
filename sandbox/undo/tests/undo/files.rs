//! What comes back, and what is left alone.

use std::{
    ffi::OsStr,
    fs::{self, File, Permissions},
    os::unix::{
        ffi::OsStrExt,
        fs::{FileExt, MetadataExt, PermissionsExt, symlink},
    },
    process::{Command, Stdio},
    time::{Duration, SystemTime},
};

use approvald_undo::{Error, Obstacle, Options, Scope, Tally, Texts};

use crate::project::{FORCE, PLAIN, Project, REMOVE_NEW, label};

#[test]
fn a_deleted_workspace_comes_back_with_its_modes_times_links_and_odd_names() {
    let large = "0123456789abcdef".repeat(100_000);
    let project = Project::with(&[("src/deep/a", "a\r\n"), ("run", "#!"), ("large", &large)]);
    let odd = OsStr::from_bytes(if cfg!(target_os = "linux") { b"-\n\xff" } else { b"-\n" });
    project.write(odd, "odd");
    fs::create_dir(project.path("empty")).unwrap();
    symlink("src/deep/a", project.path("link")).unwrap();
    fs::set_permissions(project.path("run"), Permissions::from_mode(0o750)).unwrap();
    fs::set_permissions(project.path("src"), Permissions::from_mode(0o710)).unwrap();
    for name in ["run", "src"] {
        let time = SystemTime::UNIX_EPOCH + Duration::new(1_500_000_000, 123_456_000);
        File::open(project.path(name)).unwrap().set_modified(time).unwrap();
    }
    let attributes = || {
        let found = ["run", "src", "link"].map(|it| project.path(it).symlink_metadata().unwrap());
        found.map(|it| (it.mode(), it.modified().unwrap()))
    };
    let before = attributes();

    let tally = project.command("c", || fs::remove_dir_all(&project.root).unwrap());
    assert_eq!(tally, Tally { deleted: 9, ..Tally::default() });
    assert_eq!(project.undo("c", PLAIN), []);

    assert_eq!(
        [project.read("link"), project.read("large"), project.read(odd)],
        ["a\r\n", &large, "odd"]
    );
    assert!(project.path("empty").is_dir());
    assert_eq!(attributes(), before);
}

#[test]
fn holes_come_back_as_holes() {
    let project = Project::with(&[]);
    let file = File::create(project.path("disk.img")).unwrap();
    file.write_all_at(b"middle", 1 << 30).and_then(|()| file.set_len(2 << 30)).unwrap();
    project.command("c", || project.write("disk.img", "gone"));
    assert_eq!(project.undo("c", PLAIN), []);

    let file = File::open(project.path("disk.img")).unwrap();
    let mut middle = [1; 8];
    file.read_exact_at(&mut middle, (1 << 30) - 1).unwrap();
    assert_eq!(&middle, b"\0middle\0");
    assert_eq!(file.metadata().unwrap().len(), 2 << 30);
    assert!(file.metadata().unwrap().blocks() < 2048 && project.stored_bytes() < 1 << 20);
}

#[test]
fn names_of_one_file_are_one_file_again() {
    let project = Project::with(&[("a", "both go"), ("c", "one goes"), ("e", "written")]).watched();
    project.sh("ln a b; ln c d; ln e f");
    project.command("c", || drop(project.sh("rm a b d; echo new > e")));
    assert_eq!(project.undo("c", PLAIN), []);
    let inode = |name| project.path(name).metadata().unwrap().ino();
    assert_eq!(["a", "c", "e"].map(inode), ["b", "d", "f"].map(inode));
    assert_eq!(["b", "d", "f"].map(|it| project.read(it)), ["both go", "one goes", "written"]);
}

#[test]
fn later_edits_stay_unless_forced_and_a_forced_undo_can_be_undone() {
    let project = Project::with(&[("a", "a1"), ("b", "b1"), ("other", "o1")]);
    project.command("c", || drop(project.sh("printf a2 > a; printf b2 > b")));
    project.sh("printf b3 > b; printf o2 > other");

    assert_eq!(project.undo("c", PLAIN), [("b".into(), Obstacle::EditedSince)]);
    assert_eq!(["a", "b", "other"].map(|it| project.read(it)), ["a1", "b3", "o2"]);
    assert_eq!(project.undo("c", FORCE), []);
    assert_eq!(project.read("b"), "b1");
    assert_eq!(project.undo("un-c-2", PLAIN), []);
    assert_eq!(project.read("b"), "b3");
}

#[test]
fn commands_can_be_undone_one_after_the_other() {
    let project = Project::committed(&[("a", "1")]);
    project.command("first", || project.write("a", "2"));
    project.command("second", || project.write("a", "3"));
    assert_eq!([project.undo("second", PLAIN), project.undo("first", PLAIN)], [[], []]);
    assert_eq!(project.read("a"), "1");
}

#[test]
fn an_edit_between_the_preview_and_the_undo_stays() {
    let project = Project::with(&[("a", "1")]);
    project.command("c", || project.write("a", "2"));
    let plan = project.store.plan(project.store.records(), FORCE).unwrap();
    project.write("a", "33");
    let steps = project.store.undo(&plan, label("u")).unwrap();
    assert_eq!(project.left(steps), [("a".into(), Obstacle::EditedSince)]);
    assert_eq!(project.read("a"), "33");
}

#[test]
fn new_files_go_only_on_request_and_never_with_later_work_inside() {
    let project = Project::with(&[("a", "1")]);
    project.command("c", || ["new/x", "kept/x"].iter().for_each(|it| project.write(it, "x")));
    project.write("kept/mine", "mine");
    assert!(project.undo("c", PLAIN).iter().all(|(_, why)| *why == Obstacle::New));
    assert!(project.path("new/x").exists());

    assert_eq!(project.undo("c", REMOVE_NEW), [("kept".into(), Obstacle::EditedSince)]);
    assert!(!project.path("new").exists() && !project.path("kept/x").exists());
    assert_eq!(project.read("kept/mine"), "mine");
}

#[test]
fn only_the_picked_paths_come_back_with_the_folders_that_they_need() {
    let project = Project::with(&[("dir/a", "a"), ("dir/b", "b"), ("c", "c")]);
    project.command("c", || drop(project.sh("rm -r dir c")));
    assert_eq!(project.undo("c", Options { paths: vec![project.path("dir/a")], ..PLAIN }), []);
    assert_eq!(project.sh("find . -type f"), "./dir/a\n");
}

#[test]
fn without_a_recorded_end_only_missing_files_come_back() {
    let project = Project::committed(&[("gone", "g"), ("edited", "1"), ("touched", "t")]);
    project.begin("c");
    project.sh("rm gone; printf 2 > edited; touch touched");
    assert_eq!(project.undo("c", PLAIN), [("edited".into(), Obstacle::EndUnknown)]);
    assert_eq!(["gone", "edited"].map(|it| project.read(it)), ["g", "2"]);
}

#[test]
fn a_new_daemon_finishes_what_the_last_one_began() {
    let mut project = Project::committed(&[("a", "1"), ("b", "b")]);
    project.begin("c");
    project.write("a", "2");
    project.restart();
    assert_eq!(project.store.finish("c").unwrap(), Tally { changed: 1, ..Tally::default() });
    assert_eq!(project.undo("c", PLAIN), []);
    assert_eq!(project.read("a"), "1");
}

#[test]
fn a_restore_never_writes_through_a_link() {
    let project = Project::with(&[("sub/a", "saved"), ("late/a", "saved"), ("hard", "saved")]);
    project.write("../outside/a", "theirs");
    project.command("c", || {
        drop(project.sh("rm -r sub late/a hard; ln -s ../outside sub; ln ../outside/a hard"))
    });
    project.sh("rmdir late; ln -s ../outside late");

    assert_eq!(project.undo("c", FORCE), [("late/a".into(), Obstacle::InTheWay)]);
    assert_eq!(
        ["../outside/a", "sub/a", "hard"].map(|it| project.read(it)),
        ["theirs", "saved", "saved"]
    );
}

#[test]
fn files_and_folders_that_swapped_kinds_swap_back() {
    let project = Project::with(&[("file", "f"), ("dir/a", "a")]);
    project.command("c", || {
        drop(project.sh("rm -r file dir; mkdir file; printf i > file/inner; printf d > dir"))
    });
    assert_eq!(project.undo("c", PLAIN), []);
    assert_eq!(["file", "dir/a"].map(|it| project.read(it)), ["f", "a"]);
    assert_eq!(project.undo("un-c", PLAIN), []);
    assert_eq!(["file/inner", "dir"].map(|it| project.read(it)), ["i", "d"]);
}

#[test]
fn a_file_that_a_program_has_open_for_writing_is_left_and_the_program_is_named() {
    let project = Project::with(&[("app.db", "old"), ("read.txt", "old")]);
    project.command("c", || drop(project.sh("printf new | tee app.db > read.txt")));
    let database = File::options().append(true).open(project.path("app.db")).unwrap();
    let only_read = File::open(project.path("read.txt")).unwrap();
    let mut command = Command::new("cat");
    let mut server =
        command.stdin(Stdio::piped()).stdout(database).stderr(only_read).spawn().unwrap();

    let left = project.undo("c", PLAIN);
    assert!(matches!(&left[..], [(name, Obstacle::InUse { .. })] if name == "app.db"), "{left:?}");
    assert_eq!(["app.db", "read.txt"].map(|it| project.read(it)), ["new", "old"]);
    drop(command);
    server.wait().unwrap();
    assert_eq!(project.undo("c", FORCE), []);
    assert_eq!(project.read("app.db"), "old");
}

#[test]
fn a_command_that_touches_nothing_or_never_runs_leaves_no_record() {
    let project = Project::committed(&[("a", "1")]);
    project.command("c", || ["a", "node_modules/p/x"].iter().for_each(|it| project.write(it, "1")));
    project.begin("refused");
    project.store.discard("refused").unwrap();
    assert!(project.store.records().is_empty());
}

#[test]
fn a_snapshot_of_named_paths_copies_and_restores_only_those() {
    let project = Project::with(&[("sub/a", "a"), ("b", "b"), ("other", "not at risk")]);
    let scope = project.deleting(&["sub", "sub/a", "b", "missing"]);
    project.command_in(&scope, "c", || drop(project.sh("rm -r sub b other")));
    assert_eq!(project.copy_of("not at risk"), None);
    assert_eq!(project.undo("c", PLAIN), []);
    assert_eq!(["sub/a", "b"].map(|it| project.read(it)), ["a", "b"]);
}

#[test]
fn the_preview_of_a_secret_or_a_binary_file_holds_none_of_it() {
    let project = Project::with(&[(".env", "KEY=1"), ("image", "\0"), ("notes", "old\n")]);
    project.command("c", || drop(project.sh("rm .env image; echo new > notes")));
    let plan = project.store.plan(project.store.records(), PLAIN).unwrap();
    let texts: Vec<_> = plan.doable().map(|step| plan.texts(step).unwrap().unwrap()).collect();
    let lines = Texts::Lines { now: "new\n".into(), restored: "old\n".into() };
    assert_eq!(texts, [Texts::Secret, Texts::Binary, lines]);
}

#[test]
fn an_id_cannot_name_a_path_or_replace_an_earlier_snapshot() {
    let project = Project::with(&[("a", "1")]);
    let begin = |id| project.store.begin(label(id), &Scope::confined(&project.root));
    assert!(matches!(begin("../x"), Err(Error::BadId(_))));
    assert_eq!([begin("same").unwrap().id, begin("same").unwrap().id], ["same", "same-2"]);
    assert!(matches!(project.store.find("sa"), Err(Error::Ambiguous(_))));
}
