//! What is saved, what is not, and what the sandbox and the cards are told of it.

use std::{
    fs::{self, File},
    os::unix::fs::PermissionsExt,
    time::{Duration, SystemTime},
};

use approvald_undo::{Error, Gap, Obstacle, Scope};

use crate::project::{PLAIN, Project, label, noise};

#[test]
fn only_what_a_tool_can_make_again_is_skipped_and_the_card_knows_which() {
    let tracked = ["Cargo.toml", "test/node_modules/p/fixture.js", "target/debug/checked-in"];
    let own = [
        ".env",
        "src/target/a",
        "target/notes.txt",
        "venv/.env",
        "venv/mine.py",
        "venv/tools/a.py",
    ];
    let derived = [
        "__pycache__/a.pyc",
        "node_modules/p/i.js",
        "src/a.o",
        "target/debug/app",
        "venv/lib/a.py",
    ];
    let project = Project::committed(&tracked.map(|name| (name, "committed")));
    project.write("venv/pyvenv.cfg", "");
    let all = [&tracked[..], &own, &derived].concat();
    all.iter().for_each(|name| project.write(name, name));

    let mut coverage = project.store.coverage(Scope::confined(&project.root));
    let said: Vec<_> = all.iter().map(|name| coverage.gap(&project.path(name))).collect();
    assert_eq!(coverage.gap(&project.home.join("elsewhere")), Some(Gap::Outside));
    project.command("c", || drop(project.sh("rm -r * .env")));
    let left = project.undo("c", PLAIN);

    for (name, said) in all.iter().zip(said) {
        let is_derived = derived.contains(name);
        assert_eq!(said, Some(Gap::Derived).filter(|_| is_derived), "{name}");
        assert_eq!(project.read(name), if is_derived { "(missing)" } else { name });
    }
    let named = ["__pycache__", "node_modules", "venv/lib"];
    assert_eq!(left, named.map(|name| (name.to_owned(), Obstacle::NeverSaved(Gap::Derived))));
}

#[test]
fn a_mark_cannot_take_a_saved_folder_out_of_later_snapshots() {
    let project = Project::with(&[("data/deep/a", "a")]).watched();
    project.command("mark", || project.write("data/CACHEDIR.TAG", ""));
    project.command("c", || project.remove("data"));
    assert_eq!(project.undo("c", PLAIN), []);
    assert_eq!(project.read("data/deep/a"), "a");
}

#[test]
fn bulk_is_read_only_as_one_folder_and_pushes_out_nothing_else() {
    let project = Project::committed(&[("tracked.bin", "")]).frugal();
    project.write("tracked.bin", noise(0, 400_000));
    project.write("app.db", noise(1, 90_000));
    project.write("out/model.ckpt", noise(2, 200_000));
    (0..100).for_each(|it| project.write(format!("data/images/{it}.png"), noise(10 + it, 10_000)));

    let read_only = project.read_only(&project.begin("c"));
    assert_eq!(
        read_only,
        ["data/images", "out/model.ckpt"].map(|it| (it.to_owned(), Gap::TooLarge))
    );
    assert!(project.stored_bytes() < 520_000, "{}", project.stored_bytes());
}

#[test]
fn what_is_too_large_to_copy_comes_back_when_it_is_deleted_moved_or_named() {
    let project = Project::committed(&[]).frugal();
    let large = noise(0, 2_000_000);
    let cases = [
        (project.deleting(&["out"]), "rm -r out"),
        (Scope::unconfined(&project.root), "git clean -fdxq"),
        (Scope::confined(&project.root), "mv out moved"),
        (project.writing(&["out/model"]), "echo x > out/model"),
    ];
    project.write("out/model", &large);
    for (number, (scope, line)) in cases.iter().enumerate() {
        let id = format!("c{number}");
        project.command_in(scope, &id, || drop(project.sh(line)));
        let copied = project
            .stored_files()
            .iter()
            .filter(|it| it.extension().is_some_and(|it| it == "pack"))
            .map(|it| it.metadata().unwrap().len())
            .sum::<u64>();
        assert_eq!(copied > 1_000_000, line.starts_with("echo"), "{line}");
        assert!(project.undo(&id, PLAIN).iter().all(|(_, why)| *why == Obstacle::New), "{line}");
        assert!(fs::read(project.path("out/model")).unwrap() == large, "{line}");
    }
}

#[test]
fn a_write_to_a_file_that_has_only_a_link_is_named_and_never_passed_off_as_the_old_content() {
    let project = Project::committed(&[]).frugal();
    project.write("model", noise(0, 200_000));
    project.unconfined("c", "echo more >> model");
    assert_eq!(project.undo("c", PLAIN), [("model".into(), Obstacle::NeverSaved(Gap::TooLarge))]);
}

#[test]
fn files_with_a_name_outside_are_read_only_and_those_linked_within_are_not() {
    let project =
        Project::with(&[("../cache/i.js", "shared"), ("node_modules/q/bin", "own")]).watched();
    assert_eq!(project.begin("before").read_only, []);
    project.sh("cd node_modules; mkdir p; ln ../../cache/i.js p; ln q/bin q/twin");
    assert_eq!(
        project.read_only(&project.begin("c")),
        [("node_modules/p/i.js".into(), Gap::Shared)]
    );

    // A record's own link to a file is no reason.
    project.write("large", noise(0, 2_000_000));
    project.store.begin(label("never-ran"), &project.deleting(&["large"])).unwrap();
    assert_eq!(project.begin("later").read_only.len(), 1);

    let snapshot =
        project.store.begin(label("cp"), &project.writing(&["node_modules/p/i.js"])).unwrap();
    assert_eq!(snapshot.gaps, [(project.path("node_modules/p/i.js"), Gap::Shared)]);
}

#[test]
fn the_inventory_lists_secrets_and_config_at_any_depth_and_follows_changes() {
    let project =
        Project::committed(&[("test/fixture.pem", "tracked"), ("a/b/.vscode/tasks.json", "")])
            .watched();
    project.write("a/.env", "KEY=1");
    project.write("a/.aws/credentials", "made up");
    project.write("notes.txt", format!("ghp_{}", "k7Qz".repeat(9)));
    let inventory = project.begin("c");
    assert_eq!(project.names(&inventory.secrets), ["a/.aws", "a/.env", "notes.txt"]);
    assert_eq!(project.names(&inventory.config), [".git", "a/b/.vscode"]);

    project.sh("git rm -q --cached test/fixture.pem; git add -f a/.env");
    project.sh("mkdir z; cp notes.txt z/copy; touch z/.envrc");
    let inventory = project.store.inventory("c").unwrap();
    assert_eq!(
        project.names(&inventory.secrets),
        ["a/.aws", "notes.txt", "test/fixture.pem", "z/copy"]
    );
    assert_eq!(project.names(&inventory.config), [".git", "a/b/.vscode", "z/.envrc"]);
}

#[test]
fn a_work_tree_inside_another_is_not_that_ones_to_change() {
    let project = Project::committed(&[("a", "1")]);
    project.sh("git worktree add -q trees/other");
    assert_eq!(project.read_only(&project.begin("c")), [("trees/other".into(), Gap::Outside)]);
}

#[test]
fn in_a_temp_folder_confined_code_changes_only_its_own_and_what_is_saved() {
    let project = Project::with(&[("../tmp/named/a", "mine"), ("../tmp/named-not/a", "theirs")]);
    let temp = project.home.join("tmp");
    let mentions = format!("rm -r {}/named", temp.display());
    let scope = Scope { temp_dirs: vec![temp.clone()], mentions, ..Scope::confined(&project.root) };
    let read_only = |id| project.store.begin(label(id), &scope).unwrap().inventory.read_only;
    let foreign = [(temp.join("named-not"), Gap::Outside)];

    assert_eq!(read_only("c"), foreign);
    project.sh("rm -r ../tmp/named; mkdir ../tmp/made");
    project.store.finish("c").unwrap();
    assert_eq!(project.undo("c", PLAIN), []);
    assert_eq!(project.read("../tmp/named/a"), "mine");
    assert_eq!(read_only("later"), foreign);
}

#[test]
fn of_a_crowded_temp_folder_the_idle_entries_are_saved_in_place_of_being_mounted() {
    let project = Project::with(&[]);
    for number in 0..100 {
        project.write(format!("../tmp/{number}"), "theirs");
        let long_ago = SystemTime::now() - Duration::from_hours(200 - number);
        File::open(project.path(format!("../tmp/{number}")))
            .unwrap()
            .set_modified(long_ago)
            .unwrap();
    }
    let scope =
        Scope { temp_dirs: vec![project.home.join("tmp")], ..Scope::confined(&project.root) };
    assert!(project.store.begin(label("c"), &scope).unwrap().inventory.read_only.len() < 30);
    project.remove("../tmp/0");
    project.store.finish("c").unwrap();
    assert_eq!(project.undo("c", PLAIN), []);
    assert_eq!(project.read("../tmp/0"), "theirs");
}

#[test]
fn past_the_limit_of_files_the_snapshot_fails() {
    let project = Project::with(&[("a", ""), ("b/c", ""), ("d", "")]).limited(|it| it.entries = 4);
    let refused = project.store.begin(label("c"), &Scope::confined(&project.root));
    assert!(matches!(refused, Err(Error::TooManyFiles(4))));
}

#[test]
fn the_store_is_private_and_marked_for_backups_to_skip() {
    let project = Project::with(&[(".env", "KEY=1")]);
    project.begin("c");
    assert_eq!(
        project.home.join("state/undo").metadata().unwrap().permissions().mode() & 0o777,
        0o700
    );
    let tag = project.read("../state/undo/CACHEDIR.TAG");
    assert!(tag.starts_with("Signature: 8a477f597d28d172789f06886806bc55"));
}
