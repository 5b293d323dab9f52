//! Stores that earlier releases wrote. The fixtures are never rewritten: every later release must
//! restore from them.
//!
//! Each holds three commands in one project, and the project's path is changed here to a real one
//! of the same length:
//!
//! 1. `rm -r notes bin link; echo "# After" > README.md; echo new > new.txt`
//! 2. `cp new.txt draft.txt`
//! 3. `rm killed.txt`, which was killed before it could report its end.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    time::Duration,
};

use approvald_undo::{Label, Retention, Store};
use tempfile::TempDir;

use crate::project::{PLAIN, files_below};

/// The folder that held the project when the fixtures were made.
const PLACEHOLDER: &str =
    "/tmp/approvald-fixture-xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx";

/// Unpacks a fixture, and gives its store and its project as the commands left it.
fn unpack(format: &str, dir: &TempDir) -> (Store, PathBuf) {
    let top = dir.path().canonicalize().unwrap();
    let home = top.join("x".repeat(PLACEHOLDER.len() - top.as_os_str().len() - 1));
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stores").join(format);
    for file in files_below(&fixture) {
        let mut bytes = fs::read(&file).unwrap();
        while let Some(at) =
            bytes.windows(PLACEHOLDER.len()).position(|it| it == PLACEHOLDER.as_bytes())
        {
            bytes[at..][..PLACEHOLDER.len()].copy_from_slice(home.as_os_str().as_encoded_bytes());
        }
        let copy = home.join("state").join(file.strip_prefix(&fixture).unwrap());
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        fs::write(copy, bytes).unwrap();
    }
    let project = home.join("project");
    fs::create_dir(&project).unwrap();
    for (name, text) in [("README.md", "# After\n"), ("new.txt", "new\n"), ("draft.txt", "new\n")] {
        fs::write(project.join(name), text).unwrap();
        fs::set_permissions(project.join(name), fs::Permissions::from_mode(0o644)).unwrap();
    }
    (Store::new(&home.join("state"), &home), project)
}

fn assert_restores_whole(format: &str) {
    let dir = TempDir::new_in("/tmp").unwrap();
    let (store, project) = unpack(format, &dir);
    store.tend(Retention { age: Duration::MAX, ..Retention::default() }, true).unwrap();
    let records = store.records();
    let commands: Vec<_> = records.iter().map(|it| it.label.command.as_str()).collect();
    assert_eq!(commands, ["sh slow.sh", "cp new.txt draft.txt", "sh clean.sh"]);
    for record in records {
        assert_eq!(record.workspace(), project);
        let plan = store.plan(vec![record], PLAIN).unwrap();
        store.undo(&plan, Label::new("undo", "", "undo")).unwrap();
    }
    let read = |name| fs::read_to_string(project.join(name)).unwrap();
    assert_eq!(
        ["README.md", "link", "bin/run", "draft.txt", "killed.txt"].map(read),
        ["# Before\n", "first\r\n", "echo hi\n", "draft\n", "kept\n"]
    );
    assert_eq!(project.join("bin/run").metadata().unwrap().permissions().mode() & 0o777, 0o750);

    store.tend(Retention { age: Duration::ZERO, ..Retention::default() }, true).unwrap();
    assert_eq!(files_below(&project.with_file_name("state")).len(), 1, "only the mark for backups");
}

#[test]
fn snapshots_of_format_1_can_be_restored() {
    assert_restores_whole("v1");
}

#[test]
fn snapshots_of_format_2_can_be_restored() {
    assert_restores_whole("v2");
}
