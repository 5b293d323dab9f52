//! Confined commands, on the real bubblewrap. `APPROVALD_TEST_BWRAP` names another build of it.

mod git;
mod streams;
mod toolchains;
mod walls;
mod workspace;

use std::{env, fs, path::Path, process::Command};

use approvald_harness::{Runs, TestHome};

fn site() -> TestHome {
    site_under(Path::new("/var/tmp"), "")
}

/// A site whose sandbox works. `opened` goes in its project's table in the config.
fn site_under(parent: &Path, opened: &str) -> TestHome {
    let site = TestHome::under(parent);
    let launcher = env::var("APPROVALD_TEST_BWRAP").map(|path| format!("bubblewrap = {path:?}"));
    let launcher = launcher.unwrap_or_default();
    site.config(&format!(
        "[sandbox]\n{launcher}\n[[sandbox.project]]\npath = \"~/project\"\n{opened}"
    ));
    let status = site.ctl(["--json", "status"]).run().ok().json();
    assert_eq!(status["sandbox"]["available"], true, "{status}");
    site
}

/// Runs `script` from a file, which the policy cannot see through and so confines.
fn confined(site: &TestHome, script: &str) -> Command {
    site.write("script.sh", script);
    site.ctl(["run", "--", "bash script.sh"])
}

fn read(site: &TestHome, name: &str) -> Option<String> {
    fs::read_to_string(site.project.join(name)).ok()
}
