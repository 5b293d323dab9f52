//! `approvalctl run` outside the sandbox, credential sets and undo.
#![cfg(test)]

mod commands;
mod credentials;
mod here;
mod terminal;
mod undo;

use std::process::Command;

use approvald_harness::TestHome;

/// A site where whatever would ask runs as if the person had allowed it.
fn permissive(more_shell_settings: &str) -> TestHome {
    let site = TestHome::new();
    site.config(&format!("[shell]\napproval_mode = \"always\"\n{more_shell_settings}"));
    site
}

fn run(site: &TestHome, line: &str) -> Command {
    site.ctl(["run", "--", line])
}
