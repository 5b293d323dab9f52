//! The systemd units, checked by systemd's own tools. No service manager is reached.

use std::{fs, os::unix::fs::PermissionsExt};

use approvald_harness::{Runs, TestHome, eventually};

#[test]
fn the_installed_units_verify_and_their_sockets_start_the_daemon() {
    let site = TestHome::new();
    // A stand-in for the manager keeps a copy of the units, and then refuses them.
    let manager = site.user_home.join("bin/systemctl");
    site.write(&manager, "#!/bin/sh\n[ $2 != enable ] || { /bin/cp -r \"$HOME/.config/systemd/user\" units; exit 1; }\n");
    fs::set_permissions(&manager, fs::Permissions::from_mode(0o755)).unwrap();
    site.ctl(["setup", "--yes"]).env("PATH", site.user_home.join("bin")).run().exits(1);
    site.ctl(["stop"]).run().ok();

    let mut verify = site.command("systemd-analyze");
    verify.env("XDG_RUNTIME_DIR", &site.user_home).args(["--user", "verify"]);
    let verified = verify.args(["units/approvald.service", "units/approvald.socket"]).run().ok();
    assert!(!verified.stderr.contains("approvald."), "{verified:#?}");

    let unit = |name| fs::read_to_string(site.project.join("units").join(name)).unwrap();
    let mut activate = site.command("systemd-socket-activate");
    for line in unit("approvald.socket").lines() {
        activate.args(line.strip_prefix("ListenStream=").map(|path| format!("--listen={path}")));
    }
    let service = unit("approvald.service");
    let start = service.lines().find_map(|line| line.strip_prefix("ExecStart=:")).unwrap();
    let ready = std::os::unix::net::UnixDatagram::bind(site.user_home.join("notify")).unwrap();
    ready.set_read_timeout(Some(approvald_harness::TIMEOUT)).unwrap();
    activate.arg(format!("--setenv=NOTIFY_SOCKET={}", site.user_home.join("notify").display()));
    let daemon = activate.args(start.split(' ').map(|word| word.trim_matches('"'))).start();
    eventually("the sockets", || site.home.answer_socket().exists().then_some(()));

    site.ctl(["ask", "--", "ls"]).run().ok();
    assert_eq!(site.daemon_pid(), daemon.child.id());
    let mut said = [0; 64];
    ready.recv(&mut said).unwrap();
    assert!(said.starts_with(b"READY=1"));
    site.ctl(["stop"]).run().ok();
    daemon.finish().ok();
}
