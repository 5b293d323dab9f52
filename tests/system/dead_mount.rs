//! A session whose files lie on a mount that never answers.

use std::{
    fs::{self, File},
    io::{Read, Write},
    path::Path,
    pin::pin,
    process::{Child, Stdio},
    sync::Arc,
    thread,
    time::Duration,
};

use approvald_harness::{Runs, TestHome, eventually, program};
use approvald_sdk::{Request, Session, proto::Verdict};
use futures_util::future::join_all;

/// A daemon that sees, at one folder, a FUSE file system that takes every request and answers none.
/// A thread that waits for such an answer cannot even be killed, until this is dropped.
struct DaemonWithDeadMount {
    device: Option<Arc<File>>,
    daemon: Child,
}

impl DaemonWithDeadMount {
    /// The mount is in a namespace of the daemon's own.
    fn start(user: &TestHome, dir: &Path) -> Self {
        fs::create_dir_all(dir).unwrap();
        let mut device = File::options().read(true).write(true).open("/dev/fuse").unwrap();
        let script = r#"mount -i -t fuse -o fd=0,rootmode=40000,user_id=0,group_id=0 dead "$0" &&
                        exec "$@" </dev/null"#;
        let mut command = user.command("unshare");
        command.args(["--mount", "sh", "-c", script]).arg(dir);
        command.arg(program("approvald")).args(user.home.flags());
        let daemon =
            command.stdin(device.try_clone().unwrap()).stderr(Stdio::null()).spawn().unwrap();
        eventually("the daemon to listen", || user.is_listening().then_some(()));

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

#[tokio::test]
async fn a_session_on_a_dead_mount_asks_while_others_are_served_and_stop_works() {
    let user = TestHome::new();
    user.config("[[rule]]\naction = \"deny\"\ncommand = \"git push *\"\n");
    let mount = user.user_home.join("mount");
    let _daemon = DaemonWithDeadMount::start(&user, &mount);
    let asker = user.asker().await;
    let check = async |session: &str, cwd: &Path, line: &str| {
        let request = Request::shell(line, cwd).in_session(Session::new("test", session));
        asker.check(request, None).await.unwrap()
    };
    check("other", &user.project, "ls").await;

    let stuck_project = mount.join("project");
    let read = format!("cat {}/notes.txt", mount.display());
    let mut stuck = pin!(join_all([
        check("reads", &user.project, &read),
        check("works-there", &stuck_project, "ls"),
        check("denied", &stuck_project, "git push origin main"),
    ]));
    for _ in 0..10 {
        tokio::select! {
            biased;
            _ = &mut stuck => panic!("the other session was not served first"),
            served = check("other", &user.project, "cat README.md") => {
                assert_eq!(served.verdict(), Verdict::Allow);
            }
        }
    }

    let stuck = stuck.await;
    let verdicts: Vec<_> = stuck.iter().map(|judgement| judgement.verdict()).collect();
    assert_eq!(verdicts, [Verdict::Ask, Verdict::Ask, Verdict::Deny]);
    assert!(stuck[..2].iter().all(|judgement| judgement.reasons[0].contains("did not answer")));

    user.ctl(["stop"]).run().ok().says("has stopped");
    user.ctl(["ask", "--", "cat README.md"]).run().ok().says("allowed");
}

#[test]
fn a_write_to_a_dead_mount_gets_its_card_and_the_session_goes_on() {
    let user = TestHome::with_passphrase();
    user.ctl(["stop"]).run().ok();
    let mount = user.project.join("mount");
    let _daemon = DaemonWithDeadMount::start(&user, &mount);

    let (asker, code) = user.queued(["--session", "s", "--", "rm -r mount/old"]);
    user.ctl(["show", &code]).run().ok().says("did not answer");
    user.ctl(["deny", &code]).run().ok();
    assert_eq!(asker.finish().lines().last().unwrap()["outcome"], "denied");
    user.ctl(["ask", "--session", "s", "--", "cat README.md"]).run().ok().says("allowed");
}
