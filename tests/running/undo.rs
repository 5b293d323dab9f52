//! `approvalctl undo`, after commands and edits that ran outside the sandbox.

use std::fs::{self, File};

use approvald_harness::{Runs, Terminal, TestHome};
use serde_json::json;

use crate::{permissive, run};

fn read(site: &TestHome, name: &str) -> Option<String> {
    fs::read_to_string(site.project.join(name)).ok()
}

#[test]
fn an_approved_deletion_is_listed_previewed_undone_and_redone() {
    let site = permissive("");
    site.write("sub/new.txt", "unsaved");
    run(&site, "rm -rf sub").run().ok();
    site.ctl(["undo", "--list"]).run().ok().says("3 deleted").says("rm -rf sub");
    site.ctl(["undo", "--dry-run"])
        .run()
        .ok()
        .says("Bring back:\n  sub/\n  sub/keep.txt\n  sub/new.txt");
    site.ctl(["undo"]).run().exits(1).says("--yes");
    assert_eq!(read(&site, "sub/new.txt"), None);

    let code = site.log()[0]["code"].as_str().unwrap().to_owned();
    let done = site.ctl(["--json", "undo", "--yes", &code]).run().ok().json();
    assert_eq!(read(&site, "sub/new.txt").unwrap(), "unsaved");
    site.ctl(["undo", "--yes", done["undo_id"].as_str().unwrap()]).run().ok();
    assert!(!site.project.join("sub").exists());
}

#[test]
fn discarded_changes_come_back_after_a_yes_at_the_terminal() {
    let site = permissive("");
    site.write("README.md", "a day's work");
    run(&site, "git reset --hard").run().ok();
    let terminal = Terminal::start(site.ctl(["undo"]));
    terminal.sees("Revert:\r\n  README.md").sees("[y/N]").types("y\n");
    terminal.finish().ok();
    assert_eq!(read(&site, "README.md").unwrap(), "a day's work");
}

#[test]
fn a_later_edit_is_named_and_kept() {
    let site = TestHome::new();
    run(&site, "cp sub/keep.txt README.md").run().ok();
    site.write("README.md", "later");
    site.ctl(["undo", "--yes"]).run().exits(1).says("edited since").says("README.md");
    assert_eq!(read(&site, "README.md").unwrap(), "later");
    site.ctl(["undo", "--yes", "--force"]).run().ok();
    assert_eq!(read(&site, "README.md").unwrap(), "# Sample\n");
}

#[test]
fn a_file_tools_overwrite_under_a_hook_can_be_undone() {
    let site = TestHome::new();
    let mut event = site.claude_payload("s", "");
    event["tool_name"] = "Write".into();
    event["tool_input"] = json!({"file_path": site.project.join("README.md"), "content": "new"});
    site.ctl(["hook", "claude"]).run_with(event.to_string()).ok().says("\"allow\"");
    site.write("README.md", "new");
    event["hook_event_name"] = "PostToolUse".into();
    site.ctl(["hook", "claude"]).run_with(event.to_string()).ok();
    site.ctl(["undo", "--yes"]).run().ok();
    assert_eq!(read(&site, "README.md").unwrap(), "# Sample\n");
}

#[test]
fn overwriting_what_cannot_be_saved_asks() {
    let site = TestHome::new();
    File::create(site.project.join("huge.bin")).unwrap().set_len(1 << 30).unwrap();
    run(&site, "cp README.md huge.bin").run().exits(126).says("too large to save");
    assert_eq!(fs::metadata(site.project.join("huge.bin")).unwrap().len(), 1 << 30);
}

#[test]
fn a_file_name_cannot_forge_a_line_of_the_preview() {
    let site = permissive("");
    site.write("sub/a\nRevert:\x1b[2J", "");
    run(&site, "rm -rf sub").run().ok();
    let shown = site.ctl(["undo", "--dry-run"]).run().ok().stdout;
    assert!(!shown.contains("\nRevert") && !shown.contains('\x1b'), "{shown:?}");
}

#[test]
fn nothing_to_undo_and_an_unknown_id_say_so() {
    let site = TestHome::new();
    site.ctl(["undo", "--yes"]).run().exits(1).says("no saved command");
    site.ctl(["undo", "../x"]).run().exits(1).says("no snapshot is called");
    assert_eq!(site.ctl(["--json", "undo", "--list"]).run().ok().json(), json!([]));
}
