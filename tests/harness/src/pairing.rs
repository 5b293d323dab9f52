//! A relay, and homes that are paired through one.

use std::{net::TcpListener, process::Command};

use crate::{Running, Runs, TestHome, eventually, program};

/// `approvalctl relay serve` on loopback.
pub struct Relay {
    /// Its URL.
    pub url: String,
    /// Its port.
    pub port: u16,
    /// Its process. Taking it stops the relay.
    pub process: Option<Running>,
}

impl Relay {
    /// Starts one on a free port.
    pub fn start() -> Self {
        Self::on(Self::free_port())
    }

    /// A free port that the kernel will not give to a client while its server is down.
    pub fn free_port() -> u16 {
        eventually("a free port", || {
            let port = rand::random_range(10_000..30_000);
            TcpListener::bind(("127.0.0.1", port)).ok().map(|_| port)
        })
    }

    /// Stops it if it runs, and starts it again with nothing in it.
    pub fn restart(&mut self) {
        self.process = None;
        *self = Self::on(self.port);
    }

    fn on(port: u16) -> Self {
        let args = ["--json", "relay", "serve", "--port", &port.to_string()];
        let mut process = Command::new(program("approvalctl")).args(args).start();
        let url = process.json()["url"].as_str().unwrap().into();
        Self { url, port, process: Some(process) }
    }
}

impl TestHome {
    /// Starts `pair` under the name `server`. Returns the process and its code.
    #[track_caller]
    pub fn invite(&self, relay: &str) -> (Running, String) {
        let mut pair = self.ctl(["--json", "pair", "--name", "server", "--relay", relay]).start();
        let code = pair.json()["code"].as_str().unwrap().into();
        (pair, code)
    }

    /// Makes a new home with a passphrase the approver `laptop` of this one, which has no channel yet.
    /// This one reaches the relay at `ours`, and the new one at `theirs`.
    #[track_caller]
    pub fn pair_laptop(&self, ours: &str, theirs: &str) -> Self {
        let (laptop, (pair, code)) = (Self::with_passphrase(), self.invite(ours));
        laptop.as_person(["accept", "--name", "laptop", "--relay", theirs, &code]).ok();
        pair.finish().ok();
        laptop
    }

    /// Starts `listen`, and waits until it has reached the relay.
    #[track_caller]
    pub fn listen(&self) -> Running {
        let mut listener = self.ctl(["--json", "listen"]).start();
        assert_eq!(listener.json()["type"], "listening");
        listener
    }
}
