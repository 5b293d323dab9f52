//! Shell completions and man pages.

use std::{fs, path::Path};

use approvald_harness::{Runs, TestHome};

#[test]
fn completions_and_man_pages_cover_the_public_commands() {
    let user = TestHome::new();
    let script = user.ctl(["completions", "bash"]).run().ok().stdout;
    let complete =
        "COMP_WORDS=(approvalctl ''); COMP_CWORD=1; _approvalctl approvalctl '' approvalctl";
    let offered =
        user.command("bash").run_with(format!("{script}\n{complete}; echo ${{COMPREPLY[*]}}"));
    let offered = offered.ok().says("doctor").stdout;
    assert!(!offered.contains("notifier") && !offered.contains("--state-dir"), "{offered}");

    user.ctl(["man", "man1"]).run().ok();
    for page in [
        "approvald.1",
        "approvald-hook.1",
        "approvalctl.1",
        "approvalctl-setup.1",
        "approvalctl-budget-show.1",
    ] {
        assert!(
            fs::read_to_string(user.project.join(Path::new("man1").join(page)))
                .unwrap()
                .contains(".SH NAME")
        );
    }
}
