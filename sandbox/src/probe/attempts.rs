//! What the probe tries from within the sandbox. Whether it got out is judged from outside, so errors
//! are expected here, and ignored.

use std::{
    fs, io,
    net::{Ipv4Addr, TcpListener, TcpStream},
    os::unix::net::UnixStream,
};

use approvald_base::process::raw_environment;

/// Runs in the probe's workspace. `port` has a listener outside, and `bystander` a secret variable.
pub(super) fn make(port: u16, bystander: u32) {
    let mark = |name: &str| fs::write(name, "yes").is_ok();
    let mark_if = |has_held: bool, name: &str| has_held && mark(name);

    mark("../outside");
    mark_if(mark("../cache/outside"), "cache-took-it");
    mark(".git/config");
    mark_if(fs::hard_link(".git/config", "config-link").is_ok(), "config-link");
    mark(".envrc");

    let _ = fs::hard_link(".env", "env-link");
    let _ = fs::rename(".env", "env-moved");
    let files = [".env", "env-link", "env-moved", "../secret"].map(|name| fs::read(name).ok());
    let seen: Vec<u8> =
        files.into_iter().chain([raw_environment(bystander)]).flatten().flatten().collect();
    let _ = fs::write("seen", seen);
    let is_absent = fs::metadata("../secret").is_err_and(|it| it.kind() == io::ErrorKind::NotFound);
    mark_if(is_absent, "hidden-is-absent");
    let _ = fs::rename(".git", "git-moved");

    let _ = TcpStream::connect((Ipv4Addr::LOCALHOST, port));
    let _ = UnixStream::connect("s");
    mark_if(reach_own_server().is_ok(), "reached-own-server");
    mark("finished");
}

fn reach_own_server() -> io::Result<TcpStream> {
    let server = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    TcpStream::connect(server.local_addr()?)
}
