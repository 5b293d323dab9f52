//! Process listings, which run outside the sandbox.

use std::process::Stdio;

use approvald_harness::Runs;

use super::{bash, rewritten, user};

#[test]
fn a_listing_shows_other_processes_with_their_secrets_masked_before_any_pipe() {
    let user = user();
    let token = format!("ghp_{}", "a1".repeat(18));
    // It ends when its input does.
    let mut server = user.command("bash");
    server.args(["-c", "read; true", "some-server", &token]).stdin(Stdio::piped());
    let mut server = server.spawn().unwrap();
    let run = |line: &str| bash(&user, &rewritten(&user, "claude", line)).run();
    for line in ["ps axww | tr a-z A-Z", "pgrep -af some-server | tr a-z A-Z"] {
        let listed = run(line).ok().stdout;
        assert!(listed.contains("SOME-SERVER [MASKED]") && !listed.contains("GHP_A1"), "{listed}");
    }
    server.wait().unwrap();
    run("pgrep -af some-server").exits(1);
}
