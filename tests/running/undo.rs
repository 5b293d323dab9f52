//! `approvalctl undo`, after commands and edits that ran outside the sandbox.

use std::fs::{self, File};

use approvald_harness::{Running, Runs, Terminal, TestHome};
use serde_json::{Value, json};

use crate::{permissive, run};

fn read(user: &TestHome, name: &str) -> Option<String> {
    fs::read_to_string(user.project.join(name)).ok()
}

/// Runs a line as the person would, unseen by approvald.
fn sh(user: &TestHome, line: &str) -> String {
    user.command("sh").args(["-ec", line]).run().ok().stdout
}

#[test]
fn an_approved_deletion_is_listed_previewed_undone_and_redone() {
    let user = permissive("");
    user.write("sub/new.txt", "unsaved");
    run(&user, "rm -rf sub").run().ok();
    user.ctl(["undo", "--list"]).run().ok().says("3 deleted").says("rm -rf sub");
    user.ctl(["undo", "--dry-run"])
        .run()
        .ok()
        .says("Bring back:\n  sub/\n  sub/keep.txt\n  sub/new.txt");
    user.ctl(["undo"]).run().exits(1).says("--yes");
    assert_eq!(read(&user, "sub/new.txt"), None);

    let code = user.log()[0]["code"].as_str().unwrap().to_owned();
    let done = user.ctl(["--json", "undo", "--yes", &code]).run().ok().json();
    assert_eq!(read(&user, "sub/new.txt").unwrap(), "unsaved");
    user.ctl(["undo", "--yes", done["undo_id"].as_str().unwrap()]).run().ok();
    assert!(!user.project.join("sub").exists());
}

#[test]
fn discarded_changes_come_back_after_a_yes_at_the_terminal() {
    let user = permissive("");
    user.write("README.md", "a day's work");
    run(&user, "git reset --hard").run().ok();
    let terminal = Terminal::start(user.ctl(["undo"]));
    terminal.sees("Revert:\r\n  README.md").sees("[y/N]").types("y\n");
    terminal.finish().ok();
    assert_eq!(read(&user, "README.md").unwrap(), "a day's work");
}

#[test]
fn a_later_edit_is_named_and_kept() {
    let user = TestHome::new();
    run(&user, "cp sub/keep.txt README.md").run().ok();
    user.write("README.md", "later");
    user.ctl(["undo", "--yes"]).run().exits(1).says("edited since").says("README.md");
    assert_eq!(read(&user, "README.md").unwrap(), "later");
    user.ctl(["undo", "--yes", "--force"]).run().ok();
    assert_eq!(read(&user, "README.md").unwrap(), "# Sample\n");
}

#[test]
fn a_file_tools_overwrite_under_a_hook_can_be_undone() {
    let user = TestHome::new();
    let mut event = user.claude_payload("s", "");
    event["tool_name"] = "Write".into();
    event["tool_input"] = json!({"file_path": user.project.join("README.md"), "content": "new"});
    user.ctl(["hook", "claude"]).run_with(event.to_string()).ok().says("\"allow\"");
    user.write("README.md", "new");
    event["hook_event_name"] = "PostToolUse".into();
    user.ctl(["hook", "claude"]).run_with(event.to_string()).ok();
    user.ctl(["undo", "--yes"]).run().ok();
    assert_eq!(read(&user, "README.md").unwrap(), "# Sample\n");
}

#[test]
fn a_file_that_is_overwritten_by_name_is_saved_whatever_its_size_and_place() {
    let user = TestHome::new();
    let temp = tempfile::tempdir_in("/tmp").unwrap();
    user.write("out/model.ckpt", "mine");
    File::options()
        .write(true)
        .open(user.project.join("out/model.ckpt"))
        .unwrap()
        .set_len(1 << 30)
        .unwrap();
    user.write(temp.path().join("report.txt"), "mine");
    for path in [user.project.join("out/model.ckpt"), temp.path().join("report.txt")] {
        let length = fs::metadata(&path).unwrap().len();
        run(&user, &format!("cp README.md {}", path.display())).run().ok();
        user.ctl(["undo", "--yes"]).run().ok();
        assert_eq!(fs::metadata(&path).unwrap().len(), length);
    }
}

#[test]
fn overwriting_a_file_that_other_projects_share_asks() {
    let user = TestHome::new();
    user.write("../store/file", "shared");
    fs::hard_link(user.user_home.join("store/file"), user.project.join("sub/linked")).unwrap();
    run(&user, "cp README.md sub/linked").run().exits(126).says("hard-linked from elsewhere");
    assert_eq!(read(&user, "../store/file").unwrap(), "shared");
    assert_eq!(user.ctl(["--json", "undo", "--list", "--all"]).run().ok().json(), json!([]));
}

#[test]
fn an_ignored_secret_comes_back_after_a_switch_and_no_diff_shows_it() {
    let user = TestHome::new();
    sh(&user, "git switch -qc old; echo placeholder > .env; git add .env; git commit -qm Old");
    sh(&user, "git switch -q main; echo .env > .git/info/exclude; echo KEY=mine > .env");
    run(&user, "git switch old").run().ok();
    let shown =
        user.ctl(["undo", "--diff"]).run().ok().says(".env is a secret file").says("HEAD, to main");
    assert!(!shown.stdout.contains("mine"), "{}", shown.stdout);
    user.ctl(["undo", "--yes"]).run().ok();
    assert_eq!(sh(&user, "git branch --show-current; cat .env"), "main\nKEY=mine\n");
}

#[test]
fn staged_work_and_a_deleted_branch_come_back_with_no_daemon_running() {
    let user = permissive("");
    sh(&user, "git branch side; echo staged > README.md; git add README.md");
    sh(&user, "git show HEAD:README.md > README.md");
    run(&user, "git reset --hard && git branch -D side").run().ok();
    user.ctl(["stop"]).run().ok();
    user.ctl(["undo", "--yes"])
        .run()
        .ok()
        .says("Put back in git:\n  branch side\n  README.md in the index");
    assert_eq!(sh(&user, "git show :README.md; git branch --list side"), "staged\n  side\n");
    assert!(!user.is_listening());
}

#[test]
fn a_session_is_taken_back_whole_or_by_path_and_its_diff_changes_nothing() {
    let user = permissive("");
    for line in ["echo more >> README.md", "rm -r sub", "echo most >> README.md"] {
        user.ctl(["run", "--session", "morning", "--", line]).run().ok();
    }
    let diff = user.ctl(["undo", "--session", "morn", "--diff"]).run().ok();
    diff.says("+++ README.md (after undo)\n@@ -1,3 +1 @@\n # Sample\n-more\n-most\n").says("+keep");
    assert_eq!(read(&user, "sub/keep.txt"), None);

    user.ctl(["undo", "--yes", "--", "./sub/../sub/keep.txt"]).run().ok().says("rm -r sub");
    assert_eq!(sh(&user, "git status --short"), " M README.md\n");
    user.ctl(["undo", "--yes", "--session", "morning"]).run().ok();
    assert_eq!(sh(&user, "git status --short"), "");
    user.ctl(["undo", "--session", "evening"]).run().exits(1).says("no saved command belongs");
}

#[test]
fn each_work_tree_sees_its_own_commands() {
    let user = permissive("");
    sh(&user, "git worktree add -q trees/other");
    let other = user.project.join("trees/other");
    run(&user, "rm README.md").current_dir(&other).run().ok();
    run(&user, "rm -r sub").run().ok();
    user.ctl(["undo", "--yes"]).current_dir(&other).run().ok().says("rm README.md");
    assert!(other.join("README.md").exists() && !user.project.join("sub").exists());
}

/// Asks as Claude Code's terminal does: first the hook, and then a card beside its own prompt.
fn prompt_for(user: &TestHome, command: &str) -> (Value, Running, String) {
    let mut event = user.claude_payload("s", command);
    let hook = || {
        let mut hook = user.ctl(["hook", "claude"]);
        hook.env("CLAUDE_CODE_SESSION_ATTENDED", "1");
        hook
    };
    hook().run_with(event.to_string()).ok().says("undo can bring");
    let mut second = event.clone();
    second["hook_event_name"] = "PermissionRequest".into();
    second.as_object_mut().unwrap().remove("tool_use_id");
    let waiting = hook().start_with(second.to_string());
    event["hook_event_name"] = "PostToolUse".into();
    (event, waiting, user.cards(1)[0]["code"].as_str().unwrap().into())
}

#[test]
fn an_edit_while_the_card_waited_comes_back() {
    let user = TestHome::with_passphrase();
    user.write("README.md", "changed");
    let (end, waiting, code) = prompt_for(&user, "git reset --hard");
    user.write("README.md", "changed while the card waited");
    user.as_person(["approve", &code]).ok();
    waiting.finish().ok();
    sh(&user, "git reset --hard");
    user.ctl(["hook", "claude"]).run_with(end.to_string()).ok();
    assert_eq!(
        user.ctl(["--json", "undo", "--list", "--all"]).run().json().as_array().unwrap().len(),
        1
    );
    user.ctl(["undo", "--yes"]).run().ok();
    assert_eq!(read(&user, "README.md").unwrap(), "changed while the card waited");
}

#[test]
fn a_command_that_was_refused_is_never_the_default() {
    let user = TestHome::with_passphrase();
    run(&user, "cp sub/keep.txt README.md").run().ok();
    let (_, waiting, code) = prompt_for(&user, "rm -rf sub");
    user.ctl(["deny", &code]).run().ok();
    waiting.finish();
    sh(&user, "git mv sub lib");
    user.ctl(["undo", "--yes"]).run().ok();
    assert_eq!(read(&user, "README.md").unwrap(), "# Sample\n");
    assert!(!user.project.join("sub").exists());
}

#[test]
fn a_command_does_not_run_if_the_undo_that_its_card_promised_fails_and_the_next_card_says_so() {
    let user = TestHome::with_passphrase();
    let ask = |said: &str| {
        let running = run(&user, "rm -rf sub").start();
        let code = user.cards(1)[0]["code"].as_str().unwrap().to_owned();
        user.ctl(["show", &code]).run().ok().says(said);
        user.write(user.home.state_dir().join("undo"), "in the way");
        user.as_person(["approve", &code]);
        running.finish()
    };
    ask("undo can bring it back").exits(126).says("saving failed");
    assert!(user.project.join("sub").exists());
    ask("undo cannot save anything").ok();
    assert!(!user.project.join("sub").exists());
}

#[test]
fn a_file_name_cannot_forge_a_line_of_the_preview() {
    let user = permissive("");
    user.write("sub/a\nRevert:\x1b[2J", "");
    run(&user, "rm -rf sub").run().ok();
    let shown = user.ctl(["undo", "--dry-run"]).run().ok().stdout;
    assert!(!shown.contains("\nRevert") && !shown.contains('\x1b'), "{shown:?}");
}

#[test]
fn nothing_to_undo_and_an_unknown_id_say_so() {
    let user = TestHome::new();
    user.ctl(["undo", "--yes"]).run().exits(1).says("no saved command");
    user.ctl(["undo", "../x"]).run().exits(1).says("no snapshot is called");
    assert_eq!(user.ctl(["--json", "undo", "--list"]).run().ok().json(), json!([]));
}
