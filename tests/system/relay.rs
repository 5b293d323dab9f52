//! The relay through a real SSH tunnel, behind real TLS, and between machines whose clocks differ.

use std::{fs, net::TcpStream};

use approvald_harness::{Relay, Running, Runs, TestHome, eventually};

const PUSH: &str = "git push origin main";

pub fn listening(port: u16, process: Running) -> Running {
    eventually("a port to open", || TcpStream::connect(("127.0.0.1", port)).ok());
    process
}

/// An SSH server on loopback that only forwards ports, for this user with a key of the test's.
fn sshd(user: &TestHome, port: u16) -> Running {
    for key in ["host", "user"] {
        user.command("ssh-keygen").args(["-q", "-t", "ed25519", "-N", "", "-f", key]).run().ok();
    }
    let dir = user.project.display();
    user.write(
        "known_hosts",
        format!(
            "[127.0.0.1]:{port} {}",
            fs::read_to_string(user.project.join("host.pub")).unwrap()
        ),
    );
    user.write(
        "sshd_config",
        format!(
            "ListenAddress 127.0.0.1:{port}\nHostKey {dir}/host\nAuthorizedKeysFile {dir}/user.pub\n\
             AuthenticationMethods publickey\nStrictModes no\nPidFile none\nMaxSessions 0\n\
             AllowTcpForwarding remote\nUsePAM no\n"
        ),
    );
    // As root, sshd needs the empty directory that its service would make.
    let _ = fs::create_dir("/run/sshd");
    listening(port, user.command("/usr/sbin/sshd").args(["-D", "-e", "-f", "sshd_config"]).start())
}

#[test]
fn cards_and_answers_cross_an_ssh_tunnel_and_outlast_its_restart() {
    let (relay, server) = (Relay::start(), TestHome::new());
    let (ssh_port, far_port) = (Relay::free_port(), Relay::free_port());
    let _sshd = sshd(&server, ssh_port);
    let tunnel = || {
        let mut ssh = server.command("ssh");
        ssh.args(["-F", "none", "-N", "-i", "user", "-p", &ssh_port.to_string()]);
        ssh.args([
            "-oBatchMode=yes",
            "-oUserKnownHostsFile=known_hosts",
            "-oExitOnForwardFailure=yes",
        ]);
        ssh.args(["-R", &format!("127.0.0.1:{far_port}:127.0.0.1:{}", relay.port), "127.0.0.1"]);
        listening(far_port, ssh.start())
    };
    let first_tunnel = tunnel();
    let laptop = server.pair_laptop(&format!("http://127.0.0.1:{far_port}"), &relay.url);
    let _listener = laptop.listen();
    let answered = |answer: &[&str], line| {
        let (asker, code) = server.queued(["--session", "s", "--", line]);
        laptop.cards(1);
        laptop.as_person(answer.iter().copied().chain([code.as_str()])).ok();
        asker.finish().json()["outcome"].take()
    };
    assert_eq!(answered(&["approve"], PUSH), "allowed");
    assert_eq!(answered(&["deny"], PUSH), "denied");
    assert_eq!(answered(&["approve", "--for", "timed"], "git fetch"), "allowed");
    server.ctl(["ask", "--session", "s", "--", "git fetch"]).run().ok();
    assert_eq!(
        server.queued(["--timeout", "3", "--", PUSH]).0.finish().json()["outcome"],
        "lapsed"
    );
    laptop.cards(0);

    let (waiting, code) = server.queued(["--", PUSH]);
    laptop.cards(1);
    drop(first_tunnel);
    server.ctl(["ask", "--", PUSH]).run().exits(1).says("is unreachable");
    laptop.as_person(["approve", &code]).ok();
    let _second_tunnel = tunnel();
    assert_eq!(waiting.finish().json()["outcome"], "allowed");
}

#[test]
fn an_https_relay_is_used_only_with_a_certificate_that_holds() {
    let (relay, server, port) = (Relay::start(), TestHome::new(), Relay::free_port());
    for name in ["relay", "other"] {
        let line = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} -keyout {name}.key \
             -out {name}.pem -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE"
        );
        server.command("openssl").args(line.split(' ')).run().ok();
    }
    let front = format!(
        "OPENSSL-LISTEN:{port},bind=127.0.0.1,fork,reuseaddr,verify=0,cert=relay.pem,key=relay.key"
    );
    let _proxy = listening(
        port,
        server.command("socat").args([front, format!("TCP:127.0.0.1:{}", relay.port)]).start(),
    );
    let (url, roots) = (format!("https://127.0.0.1:{port}"), server.project.join("relay.pem"));
    let _daemon = server.daemon([("SSL_CERT_FILE", roots.to_str().unwrap())]);
    let pair =
        |roots| server.ctl(["--json", "pair", "--relay", &url]).env("SSL_CERT_FILE", roots).start();
    pair("other.pem").finish().exits(1).says("invalid peer certificate");

    let (laptop, mut pair) = (TestHome::with_passphrase(), pair("relay.pem"));
    laptop.as_person(["accept", "--relay", &relay.url, pair.json()["code"].as_str().unwrap()]).ok();
    pair.finish().ok();
    let (_listener, (asker, code)) = (laptop.listen(), server.queued(["--", PUSH]));
    laptop.cards(1);
    laptop.as_person(["approve", &code]).ok();
    asker.finish().ok();
}

#[test]
fn a_skewed_clock_is_named_when_pairing_and_in_the_refusal() {
    for (offset, way) in [("+1h", "ahead of this machine's"), ("-1h", "behind this machine's")] {
        let (relay, server, laptop) = (Relay::start(), TestHome::new(), TestHome::new());
        laptop.daemon_pid();
        let skewed = |args: &[&str]| {
            laptop.ctl(args).envs(crate::clock::variables()).env("FAKETIME", offset).start()
        };
        let (pair, code) = server.invite(&relay.url);
        skewed(&["accept", "--name", "laptop", &code]).finish().ok();
        pair.finish().ok().says("the clock of `laptop` is").says(way);

        let mut listener = skewed(&["listen"]);
        listener.line();
        let refused =
            server.queued(["--", PUSH]).0.finish().says("the clock of `laptop` is").says(way);
        assert_eq!(refused.json()["outcome"], "unattended");
        assert!(listener.line().contains("set both clocks"));
    }
}
