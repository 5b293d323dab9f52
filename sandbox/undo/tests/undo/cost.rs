//! What the store costs, how it is pruned, and what happens when it is full or damaged.

use std::{
    fs::{self, File},
    os::unix::fs::FileExt,
    time::Duration,
};

use approvald_undo::{Error, Obstacle, Retention, Scope};

use crate::project::{PLAIN, Project, label, noise};

#[test]
fn a_small_change_to_a_large_file_costs_its_chunks_even_if_it_shifts_the_rest() {
    let project = Project::with(&[]);
    let mut database = noise(0, 8 << 20);
    project.write("app.db", &database);
    let first = database.clone();
    for round in 0..5 {
        database.insert(round * 1_000_000, 7);
        project.command(&format!("c{round}"), || project.write("app.db", &database));
    }
    assert!(project.stored_bytes() < 9 << 20, "{}", project.stored_bytes());
    let plan = project.store.plan(project.store.session("session").unwrap(), PLAIN).unwrap();
    assert_eq!(project.left(project.store.undo(&plan, label("u")).unwrap()), []);
    assert!(fs::read(project.path("app.db")).unwrap() == first);
}

#[test]
fn what_git_holds_is_not_copied_whether_it_is_loose_or_packed() {
    for line in ["true", "git gc -q"] {
        let project = Project::committed(&[]);
        (0..20).for_each(|it| project.write(format!("{it}.bin"), noise(it, 50_000)));
        project.sh(&format!("git add .; git commit -qm Add; {line}"));
        project.unconfined("c", "rm 3.bin");
        assert!(project.stored_bytes() < 60_000, "{line}: {}", project.stored_bytes());
    }
}

#[test]
fn a_snapshot_that_does_not_fit_fails_and_leaves_nothing_behind() {
    let project = Project::with(&[("small", "s")]).limited(|limits| limits.room = 50_000);
    project.write("large", noise(0, 60_000));
    let refused = project.store.begin(label("c"), &Scope::confined(&project.root));
    assert!(matches!(refused, Err(Error::NoRoom(_))));
    assert!(project.store.records().is_empty() && project.stored_bytes() < 1000);
    let mut coverage = project.store.coverage(project.writing(&["large"]));
    assert!(coverage.gap(&project.path("large")).is_none() && !coverage.has_room());

    project.remove("large");
    project.command("d", || project.remove("small"));
    assert_eq!(project.undo("d", PLAIN), []);
}

#[test]
fn a_command_that_fills_the_disk_can_still_be_undone() {
    let project = Project::committed(&[("a", "old")]).limited(|limits| limits.room = 50_000);
    project.command("c", || {
        project.write("a", "new");
        project.write("filler", noise(0, 60_000));
    });
    assert_eq!(project.undo("c", PLAIN), [("filler".into(), Obstacle::New)]);
    assert_eq!(project.read("a"), "old");
}

#[test]
fn a_damaged_copy_is_reported_and_overwrites_nothing() {
    let project = Project::with(&[("a", "first draft")]);
    project.command("c", || project.write("a", "second"));
    damage(&project, "first draft", false);
    let left = project.undo("c", PLAIN);
    assert!(matches!(&left[0].1, Obstacle::Failed(why) if why.contains("damaged")), "{left:?}");
    assert_eq!(project.read("a"), "second");
}

#[test]
fn a_copy_that_is_short_or_damaged_is_made_again_before_it_is_relied_on() {
    for (cut_short, restarts) in [(true, true), (true, false), (false, true), (false, false)] {
        let mut project = Project::with(&[("dir/a", "first draft")]).watched();
        project.command("earlier", || ());
        damage(&project, "first draft", cut_short);
        if restarts {
            project.restart();
        }
        project.command("c", || project.remove("dir"));
        assert_eq!(project.undo("c", PLAIN), []);
        assert_eq!(project.read("dir/a"), "first draft");
    }
}

fn damage(project: &Project, text: &str, cut_short: bool) {
    let pack = project.copy_of(text).unwrap();
    let bytes = fs::read(&pack).unwrap();
    let offset = bytes.windows(text.len()).position(|it| it == text.as_bytes()).unwrap() as u64;
    let file = File::options().write(true).open(pack).unwrap();
    if cut_short { file.set_len(offset + 1) } else { file.write_all_at(b"X", offset) }.unwrap();
}

#[test]
fn snapshots_go_on_after_the_store_was_deleted() {
    let project = Project::with(&[("a", "1")]).watched();
    project.command("earlier", || ());
    project.remove("../state/undo");
    project.command("c", || project.remove("a"));
    assert_eq!(project.undo("c", PLAIN), []);
    assert_eq!(project.read("a"), "1");
}

#[test]
fn pruning_drops_old_records_with_their_copies_and_keeps_the_rest_whole() {
    let project = Project::with(&[("a", &"first ".repeat(1000)), ("b", "b")]).watched();
    for round in 0..20 {
        project.command(&format!("c{round}"), || project.write("a", format!("round {round}")));
    }
    project.store.tend(Retention { records: 19, ..Retention::default() }, true).unwrap();
    assert!(matches!(project.store.find("c0"), Err(Error::Unknown(_))));
    assert_eq!(project.copy_of("first first"), None);
    assert!(project.stored_files().len() < 30);
    assert_eq!(project.undo("c19", PLAIN), []);
    assert_eq!(project.read("a"), "round 18");

    project.store.tend(Retention { age: Duration::ZERO, ..Retention::default() }, true).unwrap();
    assert_eq!(project.stored_files(), [project.home.join("state/undo/CACHEDIR.TAG")]);
    project.command("later", || project.remove("b"));
    assert_eq!(project.undo("later", PLAIN), []);
}

#[test]
fn a_busy_project_pushes_out_only_its_own_history() {
    let project = Project::with(&[("a", "quiet"), ("../busy/a", "")]);
    project.command("quiet", || project.remove("a"));
    let busy = Scope::confined(&project.home.join("busy"));
    for round in 0..10 {
        project.command_in(&busy, &format!("b{round}"), || {
            project.write("../busy/a", noise(round, 50_000))
        });
    }
    project
        .store
        .tend(Retention { bytes: 120_000, records: 5, ..Retention::default() }, true)
        .unwrap();
    let ids: Vec<_> = project.store.records().into_iter().map(|it| it.label.id).collect();
    assert_eq!(ids, ["b9", "b8", "b7", "quiet"]);
    assert_eq!(project.undo("quiet", PLAIN), []);
}
