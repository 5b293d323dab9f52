//! Askers in a container, with the daemon outside it.

use approvald_harness::{Runs, TestHome};

#[test]
fn a_client_in_another_pid_namespace_gets_its_decision() {
    let site = TestHome::new();
    site.daemon_pid();
    let ask = site.ctl(["ask", "--session", "s", "--", "ls"]);
    let mut container = site.command("bwrap");
    container.args(["--dev-bind", "/", "/", "--unshare-pid", "--proc", "/proc"]);
    container.arg(ask.get_program()).args(ask.get_args()).run().ok().says("allowed");
}
