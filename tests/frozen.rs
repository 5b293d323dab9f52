//! What clients say when the daemon's process is there, and answers nothing.
#![cfg(test)]

use std::{
    fs::{self, File},
    io,
    net::Shutdown,
    os::unix::net::{UnixListener, UnixStream},
    thread,
    time::{Duration, SystemTime},
};

use approvald_harness::{Runs, TestHome};
use rustix::process::{Pid, Signal, kill_process};

/// Keeps a process suspended until it is dropped.
struct Suspended(Pid);

impl Suspended {
    fn new(pid: u32) -> Self {
        let pid = Pid::from_raw(pid.cast_signed()).unwrap();
        kill_process(pid, Signal::STOP).unwrap();
        Self(pid)
    }
}

impl Drop for Suspended {
    fn drop(&mut self) {
        kill_process(self.0, Signal::CONT).unwrap();
    }
}

#[test]
fn every_command_and_the_hook_name_a_suspended_daemon_and_its_cure() {
    let user = TestHome::new();
    let pid = user.daemon_pid();
    let suspended = Suspended::new(pid);
    let commands = [(&["status"][..], 69), (&["stop"], 69), (&["doctor"], 1), (&["ask", "ls"], 69)];
    let mut started = Vec::from(commands.map(|(args, exit)| (user.ctl(args).start(), exit)));
    let payload = user.claude_payload("s", "ls").to_string();
    started.push((user.hook("claude").start_with(payload), 0));
    for (command, exit) in started {
        let output = command.finish().exits(exit);
        output.says(&format!("(pid {pid}) is suspended")).says(&format!("kill -CONT {pid}"));
    }
    drop(suspended);
    assert_eq!(user.daemon_pid(), pid);
}

#[test]
fn a_daemon_that_runs_and_accepts_nothing_is_named_but_a_stranger_never_is() {
    let other = TestHome::new();
    let pid = other.daemon_pid();
    // This home has all that a stuck daemon shows: a held lock, and a socket that never accepts.
    let user = TestHome::new();
    let socket = user.home.answer_socket();
    fs::create_dir_all(socket.parent().unwrap()).unwrap();
    let _never_accepts = UnixListener::bind(&socket).unwrap();
    let lock = File::create(user.home.lock_file()).unwrap();
    lock.lock().unwrap();
    let status_if_held_by = |pid: u32| {
        fs::write(user.home.lock_file(), pid.to_string()).unwrap();
        lock.set_modified(SystemTime::UNIX_EPOCH).unwrap();
        user.ctl(["status"]).run().exits(69).says("does not answer")
    };

    status_if_held_by(pid).says(&format!("kill -KILL {pid}"));
    let unnamed = status_if_held_by(std::process::id()).stderr;
    assert!(!unnamed.contains("kill"), "{unnamed}");
}

#[test]
fn a_daemon_that_is_still_starting_is_waited_for() {
    let running = TestHome::new();
    let pid = running.daemon_pid();
    // As under a service manager, the socket listens before any daemon holds the lock.
    let user = TestHome::new();
    let socket = user.home.answer_socket();
    fs::create_dir_all(socket.parent().unwrap()).unwrap();
    let listener = UnixListener::bind(&socket).unwrap();
    let status = user.ctl(["status"]).start();
    let (client, _) = listener.accept().unwrap();
    thread::sleep(Duration::from_secs(3));

    let daemon = UnixStream::connect(running.home.answer_socket()).unwrap();
    thread::scope(|scope| {
        scope.spawn(|| io::copy(&mut &daemon, &mut &client));
        let _ = io::copy(&mut &client, &mut &daemon);
        let _ = daemon.shutdown(Shutdown::Both);
    });
    status.finish().ok().says(&format!("pid {pid}"));
}
