//! What confined code destroys comes back, and what could not come back it cannot destroy.

use std::{fs, os::unix::fs::symlink, thread, time::Duration};

use approvald_harness::{Runs, TestHome, eventually, rounds, seeded};
use rand::RngExt;
use serde_json::json;

use super::{bash, confined, hook, read, rewritten, user};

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
fn a_tools_cache_in_the_temp_folder_is_replaced_by_one_of_the_projects_own() {
    let user = user();
    let cache = tempfile::Builder::new().prefix("jest_").tempdir_in("/tmp").unwrap();
    user.write(cache.path().join("made-outside"), "");
    let find_it =
        format!("cd /tmp/{}*", &cache.path().file_name().unwrap().to_str().unwrap()[..10]);
    confined(&user, &format!("{find_it} && touch made-inside")).run().ok();
    assert_eq!(confined(&user, &format!("{find_it} && ls")).run().ok().stdout, "made-inside\n");
    assert!(!cache.path().join("made-inside").exists());
}

#[test]
fn a_projects_own_temp_files_stay_writable() {
    let user = user();
    let made = confined(&user, "mktemp -d -p /tmp").run().ok().stdout;
    confined(&user, &format!("touch {0}/a && rm -r {0}", made.trim())).run().ok();
}

#[test]
fn the_callers_tmpdir_stays_writable_and_other_programs_entries_are_not_called_unsaved() {
    let user = user();
    let temp = tempfile::tempdir_in("/tmp").unwrap();
    let dir = temp.path().join("agent");
    user.write(dir.join("old"), "mine");
    let mut command = confined(&user, "echo new > $TMPDIR/new; echo x > $TMPDIR/old; : > /etc/x");
    let output = command.env("TMPDIR", &dir).run().exits(1);
    assert!(!output.stderr.contains("undo cannot save"), "{output:#?}");
    assert_eq!(fs::read_to_string(dir.join("new")).unwrap(), "new\n");
    assert_eq!(fs::read_to_string(dir.join("old")).unwrap(), "mine");
}

#[test]
fn all_comes_back_whenever_the_supervisor_is_killed() {
    let user = user();
    let names: Vec<_> = (0..40).map(|n| format!("data/{}/{n}", n % 5)).collect();
    let script = "for file in data/*/*; do\n\
                  case $file in *[0-3]) rm $file;; *[4-6]) echo x >> $file;; *) mv $file $file.new;; esac\n\
                  : > began; sleep 0.002; done; sleep 600";
    user.write("script.sh", script);
    let runs = user.home.state_dir().join("run");
    let mut random = seeded(0);
    for round in 0..rounds(12) {
        let content = |name: &String| format!("{round} {name}");
        names.iter().for_each(|name| user.write(name, content(name)));
        let line = rewritten(&user, "codex", "bash script.sh");
        let supervisor = bash(&user, &format!("exec {line}")).start();
        // Every other kill falls after the first change, however slow the machine is.
        if round % 2 == 0 {
            eventually("the command to begin", || read(&user, "began"));
        }
        thread::sleep(Duration::from_millis(random.random_range(0..120)));
        drop(supervisor);
        eventually("the daemon to clean up", || {
            fs::read_dir(&runs).is_ok_and(|mut left| left.next().is_none()).then_some(())
        });
        let is_whole = || names.iter().all(|name| read(&user, name) == Some(content(name)));
        let undone = (!is_whole()).then(|| user.ctl(["undo", "--yes", "--remove-new"]).run().ok());
        let list = || user.ctl(["undo", "--list", "--all"]).run();
        assert!(is_whole(), "round {round}: {undone:#?} {:#?}", list());
        assert_eq!(read(&user, "began"), None, "round {round}");
    }
}

#[test]
fn an_edit_just_before_the_answer_at_the_hosts_prompt_comes_back() {
    let user = TestHome::new();
    user.write("README.md", "changed");
    let mut payload = user.claude_payload("s", "git reset --hard");
    let mut asking = user.ctl(["hook", "claude"]);
    asking.env("CLAUDE_CODE_SESSION_ATTENDED", "1");
    let answer = asking.run_with(payload.to_string()).ok().json();
    assert_eq!(answer["hookSpecificOutput"]["permissionDecision"], "ask", "{answer}");

    user.write("README.md", "mine");
    thread::sleep(Duration::from_millis(500));
    user.command("git").args(["reset", "--hard"]).run().ok();
    payload["hook_event_name"] = json!("PostToolUse");
    payload["duration_ms"] = json!(20);
    hook(&user, "claude", &payload);
    user.ctl(["undo", "--yes"]).run();
    assert_eq!(read(&user, "README.md").unwrap(), "mine");
}

#[test]
fn no_card_promises_what_git_may_prune_if_its_objects_cannot_be_kept() {
    let user = TestHome::new();
    let other_disk = tempfile::tempdir_in("/dev/shm").unwrap();
    symlink(other_disk.path(), user.home.state_dir()).unwrap();
    user.as_person(["passphrase"]).ok();
    let work = "git switch -qc side; git commit -qm Side --allow-empty; git switch -q main";
    user.command("sh").args(["-c", work]).run().ok();
    user.write("README.md", "changed");
    let card = |line: &str| {
        let (_asker, code) = user.queued(["--", line]);
        user.ctl(["show", &code]).run().ok()
    };
    let pruning = "git reset --hard; git branch -D side; git gc --prune=now";
    card(pruning).says("undo can bring it back").says("undo can bring the branch back");

    let large = user.project.join(".git/objects/pack/pack-large.pack");
    fs::File::create(large).unwrap().set_len(600 << 20).unwrap();
    let shown = card(&format!("{pruning} -q")).says("too large to save").stdout;
    assert!(!shown.contains("undo can bring"), "{shown}");
    card("git reset --hard").says("undo can bring it back");
    user.ctl(["stop"]).run().ok();
}
