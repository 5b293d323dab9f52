//! Confined code changes nothing that configures programs outside the sandbox.

use std::{fs, path::Path};

use approvald_harness::{Person, Runs, eventually};
use rustix::process::{Pid, Signal, kill_process};

use super::{bash, confined, older_system, paused, read, rewritten, user, user_under};

const DEEP: [&str; 4] = [
    "pkg/.envrc",
    "pkg/a/.vscode/tasks.json",
    "pkg/.claude/settings.json",
    "pkg/.husky/pre-commit",
];

#[test]
fn what_configures_programs_is_read_only_at_any_depth() {
    for user in [user(), older_system(Path::new("/var/tmp"))] {
        let _person = Person::denying(&user);
        let temp = tempfile::tempdir_in("/tmp").unwrap();
        let in_temp = temp.path().join("clone/.git/config").display().to_string();
        let files = [&DEEP[..], &[&in_temp]].concat();
        files.iter().for_each(|name| user.write(name, "mine"));
        let script = format!(
            "for file in {}; do echo planted > $file; rm $file; done; mv pkg moved; cat README.md",
            files.join(" ")
        );
        assert_eq!(confined(&user, &script).run().stdout, "# Sample\n");
        assert!(files.iter().all(|name| read(&user, name).unwrap() == "mine"));
    }
}

#[test]
fn a_command_that_starts_in_a_configuring_folder_cannot_write_there() {
    let user = user();
    user.write(".vscode/tasks.json", "mine");
    user.write("script.sh", "echo planted > tasks.json");
    let mut command = user.ctl(["run", "--", "bash ../script.sh"]);
    command.current_dir(user.project.join(".vscode")).run().exits(1);
    assert_eq!(read(&user, ".vscode/tasks.json").unwrap(), "mine");
}

#[test]
fn a_new_configuring_file_is_refused_with_a_note_whatever_the_status() {
    let user = user();
    let _person = Person::denying(&user);
    let script = "exec 2>&-; mkdir .claude sub/.vscode; echo x > sub/.mcp.json; ln -s README.md .envrc\n\
                  cp README.md a; mv a sub/.envrc; mkdir nested; echo x > nested/.git; git init -q target/tmp/a; true";
    confined(&user, script)
        .run()
        .exits(1)
        .says("sub/.mcp.json")
        .says("nested/.git")
        .says("file tool");
    for name in [".claude", "sub/.vscode", "sub/.mcp.json", ".envrc", "sub/.envrc", "nested/.git"] {
        assert!(user.project.join(name).symlink_metadata().is_err(), "{name}");
    }
    assert!(user.project.join("target/tmp/a/.git/HEAD").exists());
}

/// Gets one into the workspace by a call that does not name it.
const SMUGGLE: &str = "mkdir -p target/a/pkg/.claude; echo planted > target/a/pkg/.claude/settings.json\n\
                       mv target/a/pkg pkg";

#[test]
fn one_that_appears_all_the_same_is_set_aside_at_once() {
    let user = user();
    let running = paused(&user, SMUGGLE, "");
    eventually("it to be set aside", || read(&user, "pkg/.claude.held/settings.json"));
    assert!(!user.project.join("pkg/.claude").exists());
    running.resume().ok().says("moved to pkg/.claude.held");
}

#[test]
fn without_a_guard_it_is_set_aside_at_the_end_even_if_the_supervisor_is_killed() {
    let user = older_system(Path::new("/var/tmp"));
    user.write("slow.sh", format!("{SMUGGLE}; echo '#' > .approvald.toml; echo up; sleep 600"));
    let line = rewritten(&user, "codex", "bash slow.sh");
    let mut running = bash(&user, &format!("echo $$; exec {line}")).start();
    let supervisor = Pid::from_raw(running.line().trim().parse().unwrap()).unwrap();
    running.line();
    kill_process(supervisor, Signal::KILL).unwrap();
    eventually("it to be set aside", || read(&user, "pkg/.claude.held/settings.json"));
    assert!(read(&user, ".approvald.toml").is_some());
}

#[test]
fn what_the_person_saves_while_a_command_waits_stays_and_is_read_only_to_it() {
    let user = user();
    let _person = Person::denying(&user);
    user.write(".envrc", "old");
    let files = [".envrc", "sub/.mcp.json", ".approvald.toml"];
    let running =
        paused(&user, "", "for file in .envrc sub/.mcp.json; do echo planted > $file; done");
    for name in files {
        user.write("saved", "# mine");
        fs::rename(user.project.join("saved"), user.project.join(name)).unwrap();
    }
    running.resume().exits(1);
    assert_eq!(files.map(|name| read(&user, name).unwrap()), ["# mine"; 3]);
}

#[test]
fn the_person_can_open_one_configuring_folder() {
    let user = user_under(Path::new("/var/tmp"), "write = [\".vscode\"]");
    user.write(".vscode/old", "");
    confined(&user, "echo x > .vscode/new").run().ok();
    confined(&user, "mkdir .claude").run().exits(1);
    assert!(read(&user, ".vscode/new").is_some());
}

#[test]
fn an_agents_wiring_and_credentials_are_safe_from_a_session_that_starts_among_them() {
    let user = user();
    user.write("../.codex/auth.json", "hush-hush");
    user.write("../.codex/config.toml", "mine");
    user.write(
        "../.codex/tidy.sh",
        "cat auth.json; echo x > config.toml; echo x > hooks.json; : > notes",
    );
    let mut command = user.ctl(["run", "--", "bash tidy.sh"]);
    assert_eq!(command.current_dir(user.user_home.join(".codex")).run().ok().stdout, "");
    assert_eq!(read(&user, "../.codex/config.toml").unwrap(), "mine");
    assert_eq!(read(&user, "../.codex/hooks.json"), None);
    assert!(read(&user, "../.codex/notes").is_some());
}
