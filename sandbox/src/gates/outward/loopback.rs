//! Joins the sandbox's loopback to the machine's, one port at a time.
//!
//! A connection to a port that something outside listens on is a gate. A port that confined code
//! listens on appears outside, for the browser and for later commands.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    io,
    net::{SocketAddr, TcpListener},
    path::Path,
    sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError},
    thread,
    time::{Duration, Instant},
};

use approvald_base::gates::Need;
use approvald_sdk::{Outcome, proto::RunUpdate};
use rustix::net::Shutdown;

use super::listeners::{self, Tables};
use crate::{
    gates::{
        Gates,
        network::{Network, loopback},
        ports,
    },
    spec::SandboxSpec,
};

/// How often it is checked which of the sandbox's ports still listen.
const LOOK_EVERY: Duration = Duration::from_millis(200);
/// The kernel hands out ports from here on. Tests take many, each for a moment.
const FIRST_EPHEMERAL: u16 = 32_768;
/// A look-up by way of the machine's resolver would carry data out.
const DNS: u16 = 53;
const MAX_SERVED: usize = 64;
const OWN_PORT: &str = "That port is approvald's own.";
const GRANTED_PORT: &str = "It listened there itself, but the port is kept for approvald or for a \
                            server that the user has allowed, so it did not appear outside.";

/// One sandbox's loopback. Any thread may use it.
pub(super) struct Loopback {
    network: Arc<Network>,
    gates: Arc<Gates>,
    own_ports: Vec<u16>,
    leaves_job: bool,
    ports: Mutex<BTreeMap<u16, Port>>,
    is_watching: OnceLock<()>,
}

/// What listens on a port in the sandbox.
enum Port {
    /// The supervisor, which carries connections to the machine's port.
    Carried,
    /// Confined code, since then. It is to appear outside if it lasts.
    New(Instant),
    /// Confined code, for the sandbox alone.
    Private(Instant),
    /// Confined code, and these stand for it outside.
    Served(Instant, Vec<TcpListener>),
}

impl Loopback {
    pub fn new(network: Arc<Network>, gates: Arc<Gates>, spec: &SandboxSpec) -> Arc<Self> {
        Arc::new(Self {
            network,
            gates,
            own_ports: spec.own_ports.clone(),
            leaves_job: spec.leaves_job,
            ports: Mutex::new(
                spec.opened.ports.iter().map(|port| (*port, Port::Carried)).collect(),
            ),
            is_watching: OnceLock::new(),
        })
    }

    /// Whether a connection to `address` could be meant for a server outside. It does not block.
    pub fn may_lead_out(&self, address: SocketAddr) -> bool {
        let port = address.port();
        listeners::is_own_address(address.ip()) && port != DNS && !self.ports().contains_key(&port)
    }

    /// Readies `port` for a connection that `thread` is about to make. It blocks while a card waits.
    pub fn before_connect(&self, thread: u32, port: u16) {
        let find = |process: &str| {
            Tables::of(Path::new(process)).listeners().into_iter().find(|it| it.port == port)
        };
        // The gateway, for one.
        if find(&format!("/proc/{thread}")).is_some() {
            self.ports().entry(port).or_insert(Port::Carried);
            return;
        }
        let Some(outside) = find("/proc/self") else { return };
        let need = Need::Port { port, listener: outside.program() };
        if self.own_ports.contains(&port) {
            return self.gates.refuse(&need, Outcome::Unspecified, OWN_PORT);
        }
        if !self.gates.ask(&need) {
            return;
        }
        if let Entry::Vacant(unused) = self.ports().entry(port) {
            match ports::carry_in(&self.network, port) {
                Ok(()) => {
                    unused.insert(Port::Carried);
                }
                Err(cause) => self.gates.refuse(&need, Outcome::Unspecified, &cause.to_string()),
            }
        }
    }

    /// Takes the machine's `port` for `thread`, which is about to listen on it. False: another program
    /// has it, so that the call has to fail as it would outside.
    pub fn before_listen(self: &Arc<Self>, thread: u32, port: u16) -> bool {
        self.is_watching.get_or_init(|| {
            let (this, tables) = (self.clone(), Tables::of(Path::new(&format!("/proc/{thread}"))));
            thread::spawn(move || this.watch(tables));
        });
        let now = Instant::now();
        if let Some(Port::Served(since, _)) = self.ports().get_mut(&port) {
            *since = now;
            return true;
        }
        self.ports().insert(port, Port::New(now));
        if port >= FIRST_EPHEMERAL && !self.leaves_job {
            return true;
        }
        // The job that had it may have just ended.
        let is_served = (0..3).any(|tries| {
            thread::sleep(LOOK_EVERY * tries);
            self.serve(port)
        });
        // The kernel may have chosen a high port, and then nothing depends on its number.
        let may_listen = is_served || port >= FIRST_EPHEMERAL;
        if !may_listen {
            self.ports().remove(&port);
        }
        may_listen
    }

    /// Makes `port` appear outside. False: another program has it.
    fn serve(&self, port: u16) -> bool {
        let mut ports = self.ports();
        if matches!(ports.get(&port), Some(Port::Served(..))) {
            return true;
        }
        ports.insert(port, Port::Private(Instant::now()));
        let [v4, v6] = loopback(port).map(TcpListener::bind);
        let is_taken = |bound: &io::Result<TcpListener>| {
            bound.as_ref().is_err_and(|cause| cause.kind() == io::ErrorKind::AddrInUse)
        };
        if is_taken(&v4) || is_taken(&v6) {
            return false;
        }
        let need = Need::Port { port, listener: String::new() };
        if self.own_ports.contains(&port) || self.gates.is_granted(&need) {
            self.gates.refuse(&need, Outcome::Unspecified, GRANTED_PORT);
            return true;
        }
        // It may be a privileged port. The machine may also have no IPv6.
        let (Ok(v4), true) = (v4, served(&ports).len() < MAX_SERVED) else { return true };
        let outside: Vec<TcpListener> = [v4].into_iter().chain(v6).collect();
        for listener in outside.iter().filter_map(|listener| listener.try_clone().ok()) {
            let network = self.network.clone();
            let [v4, v6] = loopback(port);
            ports::forward(listener, move || network.connect(v4).or_else(|_| network.connect(v6)));
        }
        ports.insert(port, Port::Served(Instant::now(), outside));
        self.report(&ports);
        true
    }

    /// Serves the ports that last, and gives up those that have closed, until this process ends.
    fn watch(&self, mut tables: Tables) {
        loop {
            let began = Instant::now();
            thread::sleep(LOOK_EVERY);
            let open: Vec<u16> = tables.listeners().iter().map(|it| it.port).collect();
            let is_settled = |port: &Port| match port {
                Port::Carried => false,
                Port::New(since) | Port::Private(since) | Port::Served(since, _) => *since < began,
            };
            let mut ports = self.ports();
            let has_closed =
                |number: &u16, port: &mut Port| is_settled(port) && !open.contains(number);
            let closed: Vec<_> = ports.extract_if(.., has_closed).collect();
            for (_, port) in closed {
                let Port::Served(_, outside) = port else { continue };
                // The daemon hears of it first, since any program may take the port next.
                self.report(&ports);
                for listener in outside {
                    let _ = rustix::net::shutdown(listener, Shutdown::Both);
                }
            }
            let lasts =
                |(_, port): &(&u16, &Port)| matches!(port, Port::New(_)) && is_settled(port);
            let lasting: Vec<u16> = ports.iter().filter(lasts).map(|(number, _)| *number).collect();
            drop(ports);
            for port in lasting {
                self.serve(port);
            }
        }
    }

    /// If the daemon does not hear of a port, calling it takes a card.
    fn report(&self, ports: &BTreeMap<u16, Port>) {
        let update = RunUpdate { run: self.gates.run().into(), ports: served(ports) };
        let _ = self.gates.asker().map(|asker| asker.update_run(&update));
    }

    fn ports(&self) -> MutexGuard<'_, BTreeMap<u16, Port>> {
        self.ports.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn served(ports: &BTreeMap<u16, Port>) -> Vec<u32> {
    let served = ports.iter().filter(|(_, port)| matches!(port, Port::Served(..)));
    served.map(|(number, _)| u32::from(*number)).collect()
}
