//! What confined code destroys comes back, and what could not come back it cannot destroy.

use std::fs;

use approvald_harness::Runs;

use super::{confined, read, user};

#[test]
fn the_persons_files_in_folders_of_build_output_come_back() {
    let user = user();
    user.write("test/node_modules/p/a.js", "old");
    user.command("sh").args(["-c", "git add -f test; git commit -qm Fixture"]).run().ok();
    let own = ["test/node_modules/p/a.js", "venv/script.py", "out/model.ckpt"];
    own.iter().for_each(|name| user.write(name, "mine"));
    user.write("venv/pyvenv.cfg", "");
    user.write("venv/lib/package.py", "");
    confined(&user, "rm -rf venv test out").run().ok();
    user.ctl(["undo", "--yes"]).run().ok().says("build or install again):\n  venv/lib/");
    assert_eq!(own.map(|name| read(&user, name).unwrap()), ["mine"; 3]);
}

#[test]
fn another_programs_temp_files_are_read_only_unless_the_command_names_them() {
    let user = user();
    let temp = tempfile::tempdir_in("/tmp").unwrap();
    let notes = temp.path().join("notes.txt");
    user.write(&notes, "mine");
    confined(&user, &format!("rm {}", notes.display())).run().exits(1).says("Read-only");

    user.write("script.sh", "rm \"$1\"");
    user.ctl(["run", "--", &format!("bash script.sh {}", notes.display())]).run().ok();
    user.ctl(["undo", "--yes"]).run().ok();
    assert_eq!(fs::read_to_string(notes).unwrap(), "mine");
}

#[test]
fn a_projects_own_temp_files_stay_writable() {
    let user = user();
    let made = confined(&user, "mktemp -d -p /tmp").run().ok().stdout;
    confined(&user, &format!("touch {0}/a && rm -r {0}", made.trim())).run().ok();
}
