//! The system calls by which confined code reaches for what is outside: `connect`, `listen` and `kill`.
//!
//! Their arguments are read from the caller, which can change them afterwards. That gains it nothing,
//! since the call then goes on within the sandbox, where only what was allowed has been put.

mod listeners;
mod loopback;
mod signals;

use std::{
    fs::{self, File},
    net::{IpAddr, SocketAddr},
    os::{fd::OwnedFd, unix::fs::FileExt},
    path::Path,
    sync::Arc,
};

use nix::errno::Errno;
use rustix::{
    net::{SocketType, getsockname, sockopt},
    process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open},
};

use self::{loopback::Loopback, signals::Signals};
use super::{Gates, network::Network};
use crate::spec::SandboxSpec;

/// A held call.
#[derive(Clone, Copy, Debug)]
pub(crate) enum OutwardCall {
    Connect { socket: i32, address: SocketAddr },
    Listen { socket: i32 },
    Kill { target: i32, signal: i32 },
}

impl OutwardCall {
    /// The numbers of the calls to hold.
    pub const NUMBERS: [libc::c_long; 3] = [libc::SYS_connect, libc::SYS_listen, libc::SYS_kill];

    /// `None` for any other call, and for a connection that is not to an internet address.
    pub fn read(thread: u32, number: libc::c_long, arguments: &[u64; 6]) -> Option<Self> {
        let [first, second] = [arguments[0] as i32, arguments[1] as i32];
        Some(match number {
            libc::SYS_connect => {
                Self::Connect { socket: first, address: read_address(thread, arguments[1])? }
            }
            libc::SYS_listen => Self::Listen { socket: first },
            libc::SYS_kill => Self::Kill { target: first, signal: second },
            _ => return None,
        })
    }
}

/// Answers one sandbox's outward calls. Any thread may use it.
pub(crate) struct Outward {
    network: Arc<Network>,
    loopback: Arc<Loopback>,
    signals: Signals,
    needs_own_ids: bool,
}

impl Outward {
    pub fn new(network: Arc<Network>, gates: Arc<Gates>, spec: &SandboxSpec) -> Self {
        Self {
            loopback: Loopback::new(network.clone(), gates.clone(), spec),
            signals: Signals::new(gates),
            network,
            needs_own_ids: spec.leaves_job || spec.has_neighbours,
        }
    }

    /// Does what has to be done before the command starts.
    pub fn prepare(&self) {
        if self.needs_own_ids {
            // Without ids of its own, it still reaches any job whose ids are not ambiguous.
            let _ = self.network.process_ids().and_then(|it| self.signals.set_ids_apart(&it));
        }
    }

    /// Whether `call` may reach beyond the sandbox. If not, it can go on at once.
    pub fn is_concerned(&self, thread: u32, call: OutwardCall) -> bool {
        match call {
            OutwardCall::Connect { address, .. } => self.loopback.may_lead_out(address),
            OutwardCall::Listen { .. } => true,
            OutwardCall::Kill { target, .. } => {
                let inside = format!("/proc/{thread}/root/proc/{}", target.unsigned_abs());
                !matches!(target, -1..=1) && !Path::new(&inside).exists()
            }
        }
    }

    /// Readies the sandbox for `call`, or carries it out. It blocks while a card waits.
    /// `None`: the call is to go on.
    pub fn answer(&self, thread: u32, call: OutwardCall) -> Option<Result<(), Errno>> {
        match call {
            OutwardCall::Connect { socket, address } => {
                stream_of(thread, socket)?;
                self.loopback.before_connect(thread, address.port());
                None
            }
            OutwardCall::Listen { socket } => {
                let address =
                    SocketAddr::try_from(getsockname(stream_of(thread, socket)?).ok()?).ok()?;
                let is_ours = address.port() != 0 && listeners::is_own_address(address.ip());
                let is_taken = is_ours && !self.loopback.before_listen(thread, address.port());
                is_taken.then_some(Err(Errno::EADDRINUSE))
            }
            // A group can outlive its first process, so the sandbox's own kernel has the last word.
            OutwardCall::Kill { target, signal } => {
                Some(self.signals.send(target, signal)).filter(|sent| *sent != Err(Errno::ESRCH))
            }
        }
    }
}

fn read_address(thread: u32, at: u64) -> Option<SocketAddr> {
    let mut bytes = [0; size_of::<libc::sockaddr_in6>()];
    File::open(format!("/proc/{thread}/mem")).ok()?.read_at(&mut bytes, at).ok()?;
    let address = match i32::from(u16::from_ne_bytes([bytes[0], bytes[1]])) {
        libc::AF_INET => IpAddr::from(*bytes[4..].first_chunk::<4>()?),
        libc::AF_INET6 => IpAddr::from(*bytes[8..].first_chunk::<16>()?),
        _ => return None,
    };
    Some(SocketAddr::new(address, u16::from_be_bytes([bytes[2], bytes[3]])))
}

/// A copy of the descriptor `socket` of `thread`, if that is a stream.
fn stream_of(thread: u32, socket: i32) -> Option<OwnedFd> {
    let status = fs::read_to_string(format!("/proc/{thread}/status")).ok()?;
    let process =
        status.lines().find_map(|line| line.strip_prefix("Tgid:"))?.trim().parse().ok()?;
    let process = pidfd_open(Pid::from_raw(process)?, PidfdFlags::empty()).ok()?;
    let socket = pidfd_getfd(process, socket, PidfdGetfdFlags::empty()).ok()?;
    (sockopt::socket_type(&socket) == Ok(SocketType::STREAM)).then_some(socket)
}
