//! Changes that a watcher could miss.

use std::fs::{self, File};

use approvald_undo::Retention;

use crate::project::{PLAIN, Project};

/// Checks that a snapshot taken now holds `text` for `name`.
fn assert_is_saved(project: &Project, id: &str, name: &str, text: &str) {
    project.command(id, || project.remove(name));
    assert_eq!(project.undo(id, PLAIN), []);
    assert_eq!(project.read(name), text);
}

#[test]
fn a_rewrite_that_keeps_size_and_time_is_noticed_with_a_watcher_and_without() {
    for watches in [0, 100] {
        let project = Project::with(&[("d/a", "000")]).watched().limited(|it| it.watches = watches);
        let time = fs::metadata(project.path("d/a")).unwrap().modified().unwrap();
        for round in 1..30 {
            let tally = project.command(&format!("c{round}"), || {
                project.write("d/a", format!("{round:03}"));
                File::open(project.path("d/a")).unwrap().set_modified(time).unwrap();
            });
            assert_eq!(tally.changed, 1, "round {round}");
        }
    }
}

#[test]
fn folders_that_were_moved_or_made_again_are_followed() {
    let project = Project::with(&[("old/deep/a", "1"), ("again/a", "1")]).watched();
    project.command("first", || ());
    project.sh(
        "mv old new; rm -r again; mkdir again; mv ../project ../away; cp -r ../away ../project",
    );
    project.command("second", || ());
    project.sh("mv new newer; printf 2 > newer/deep/a; printf 3 > again/a");
    assert_is_saved(&project, "moved", "newer/deep/a", "2");
    assert_is_saved(&project, "again", "again/a", "3");
}

#[test]
fn a_write_through_another_name_is_noticed() {
    let project = Project::with(&[("inner/a", "1"), ("outer/a", "1")]).watched();
    project.sh("ln outer/a ../elsewhere");
    project.command("first", || ());
    project.sh("ln inner/a twin; printf inside > twin; printf outside > ../elsewhere");
    assert_is_saved(&project, "inner", "inner/a", "inside");
    assert_is_saved(&project, "outer", "outer/a", "outside");
}

#[test]
fn a_write_that_nothing_reports_is_found_by_the_next_audit() {
    let project = Project::with(&[("d/a", "1")]).watched();
    project.command("first", || ());
    project.sh("ln d/a ../elsewhere; printf unheard > ../elsewhere; rm ../elsewhere");
    project.store.tend(Retention::default(), false).unwrap();
    assert_is_saved(&project, "c", "d/a", "unheard");
}

#[test]
#[expect(unsafe_code, reason = "there is no safe way to map a file")]
fn writes_through_a_memory_map_are_noticed_while_it_is_open() {
    let project = Project::with(&[("d/app.db", &"0".repeat(8192))]).watched();
    project.command("first", || ());
    std::thread::sleep(std::time::Duration::from_millis(60));
    let file = File::options().read(true).write(true).open(project.path("d/app.db")).unwrap();
    // SAFETY: nothing else changes the file's length while it is mapped.
    let mut map = unsafe { memmap2::MmapMut::map_mut(&file) }.unwrap();
    for (round, byte) in b"123".iter().enumerate() {
        let tally = project.command(&format!("c{round}"), || map[0] = *byte);
        assert_eq!(tally.changed, 1, "round {round}");
        std::thread::sleep(std::time::Duration::from_millis(60));
    }
}
