//! A session whose files lie on a mount that never answers.

use std::{
    fs::{self, File},
    io::{Read, Write},
    path::Path,
    process::Child,
    sync::Arc,
    thread,
    time::Duration,
};

use approvald_harness::{Runs, TestHome, eventually, program};

/// A daemon that sees, at one folder, a FUSE file system that takes every request and answers none.
/// A thread that waits for such an answer cannot even be killed, until this is dropped.
struct DaemonWithDeadMount {
    device: Option<Arc<File>>,
    daemon: Child,
}

impl DaemonWithDeadMount {
    /// The mount is in a namespace of the daemon's own.
    fn start(home: &TestHome, dir: &Path) -> Self {
        fs::create_dir_all(dir).unwrap();
        let mut device = File::options().read(true).write(true).open("/dev/fuse").unwrap();
        let script = r#"mount -i -t fuse -o fd=0,rootmode=40000,user_id=0,group_id=0 dead "$0" &&
                        exec "$@" </dev/null"#;
        let mut command = home.command("unshare");
        command.args(["--mount", "sh", "-c", script]).arg(dir);
        command.arg(program("approvald")).args(home.home.flags());
        let daemon = command.stdin(device.try_clone().unwrap()).spawn().unwrap();
        eventually("the daemon to listen", || home.is_listening().then_some(()));

        // The kernel's first request is INIT. The reply is a header, version 7.12 and no features.
        let mut request = vec![0; 1 << 20];
        assert!(device.read(&mut request).unwrap() >= 16);
        let mut reply = [40_u32.to_ne_bytes(), [0; 4]].concat();
        reply.extend(&request[8..16]);
        reply.extend([7_u32, 12, 0, 0, 0, 4096].map(u32::to_ne_bytes).concat());
        device.write_all(&reply).unwrap();

        rustix::io::ioctl_fionbio(&device, true).unwrap();
        let device = Arc::new(device);
        let taker = Arc::downgrade(&device);
        thread::spawn(move || {
            while let Some(device) = taker.upgrade() {
                let _ = (&*device).read(&mut request);
                thread::sleep(Duration::from_millis(5));
            }
        });
        Self { device: Some(device), daemon }
    }
}

impl Drop for DaemonWithDeadMount {
    fn drop(&mut self) {
        self.device = None;
        self.daemon.kill().unwrap();
        self.daemon.wait().unwrap();
    }
}

#[test]
fn a_session_on_a_dead_mount_asks_while_others_are_served_and_stop_works() {
    let home = TestHome::new();
    home.config("[[rule]]\naction = \"deny\"\ncommand = \"git push *\"\n");
    let mount = home.user_home.join("mount");
    let _daemon = DaemonWithDeadMount::start(&home, &mount);
    let stuck_file = mount.join("notes.txt");
    let check = |session: &str, cwd: &Path, line: &str| {
        let mut check = home.ctl(["--json", "check", "--session", session, "--cwd"]);
        check.arg(cwd).args(["--", line]).start()
    };

    let mut reads = check("reads", &home.project, &format!("cat {}", stuck_file.display()));
    let mut works_there = check("works-there", &mount.join("project"), "ls");
    let denied = check("denied", &mount.join("project"), "git push origin main");
    for _ in 0..10 {
        home.ctl(["ask", "--session", "other", "--", "cat README.md"]).run().ok().says("allowed");
    }
    assert!(reads.is_running() && works_there.is_running());

    for stuck in [reads, works_there] {
        let judgement = stuck.finish().json();
        assert_eq!(judgement["verdict"], "ask", "{judgement}");
        assert!(
            judgement["reasons"][0].as_str().unwrap().contains("did not answer"),
            "{judgement}"
        );
    }
    assert_eq!(denied.finish().json()["verdict"], "deny");

    home.ctl(["stop"]).run().ok().says("has stopped");
    home.ctl(["ask", "--", "cat README.md"]).run().ok().says("allowed");
}

#[test]
fn a_write_to_a_dead_mount_gets_its_card_and_the_session_goes_on() {
    let home = TestHome::with_passphrase();
    home.ctl(["stop"]).run().ok();
    let mount = home.project.join("mount");
    let _daemon = DaemonWithDeadMount::start(&home, &mount);

    let (asker, code) = home.queued(["--session", "s", "--", "rm -r mount/old"]);
    home.ctl(["show", &code]).run().ok().says("did not answer");
    home.ctl(["deny", &code]).run().ok();
    assert_eq!(asker.finish().lines().last().unwrap()["outcome"], "denied");
    home.ctl(["ask", "--session", "s", "--", "cat README.md"]).run().ok().says("allowed");
}
