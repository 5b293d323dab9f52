//! What confined code can ask for, in the words that the policy and the sandbox share.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// The programs that cannot work in the sandbox, and are judged afresh and run outside it.
pub const CALL_OUT_PROGRAMS: &[&str] = &[
    "docker",
    "docker-compose",
    "fuser",
    "gh",
    "git",
    "glab",
    "killall",
    "lsof",
    "netstat",
    "pgrep",
    "pidof",
    "pkill",
    "podman",
    "ps",
    "pstree",
    "ss",
];

/// Where `approvalctl relay serve` listens. Confined code may neither reach nor take that port.
pub const DEFAULT_RELAY_PORT: u16 = 8787;
/// Where a phone's page is served. The same holds for it, and for any other port that serves one.
pub const DEFAULT_PAGE_PORT: u16 = 8788;

/// One thing beyond the sandbox that a gate can open.
#[derive(Clone, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub enum Need {
    /// Downloads from the well-known registries, and from those in the person's own settings.
    Packages,
    /// The host of one of those registries. It is open, unless a rule for the host says otherwise.
    Registry(String),
    /// The gateway to one host.
    Host {
        /// Its name, in small letters.
        host: String,
        /// Data may be sent as well. Otherwise only downloads pass.
        sends: bool,
    },
    /// A plain connection, for a client that does not take the gateway's certificate.
    Tunnel {
        /// The host's name.
        host: String,
        /// Its port.
        port: u16,
    },
    /// A loopback port that a program outside listens on.
    Port {
        /// Its number.
        port: u16,
        /// That program's name. Empty if it is not known.
        listener: String,
    },
    /// The real content of a secret file.
    SecretFile(PathBuf),
    /// A variable that is withheld because it looks secret.
    Variable(String),
    /// Changes to files that configure programs outside.
    Draft(Vec<PathBuf>),
    /// A shell line of one command, run outside the sandbox.
    CallOut(String),
}

impl Need {
    /// Whether opening this also opens `other`.
    pub fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Host { host, sends }, Self::Host { host: wanted, sends: wants_to_send }) => {
                host == wanted && (*sends || !wants_to_send)
            }
            (Self::Port { port, .. }, Self::Port { port: wanted, .. }) => port == wanted,
            _ => self == other,
        }
    }

    /// Whether a denial means "run without it", and so holds for the rest of the session.
    pub fn can_do_without(&self) -> bool {
        matches!(self, Self::SecretFile(_) | Self::Variable(_))
    }

    /// Completes "It wants …". It quotes its input as that came.
    pub fn describe(&self) -> String {
        match self {
            Self::Packages => "to download packages".into(),
            Self::Registry(host) => format!("to download packages from {host}"),
            Self::Host { host, sends: false } => format!("to download from {host}"),
            Self::Host { host, sends: true } => format!("to send data to {host}"),
            Self::Tunnel { host, port } => {
                format!("a plain connection to {host}:{port}, over which data can be sent")
            }
            Self::Port { port, listener } if listener.is_empty() => format!("port {port}"),
            Self::Port { port, listener } => format!("port {port}, where {listener} listens"),
            Self::SecretFile(path) => format!("to read the secret file {}", path.display()),
            Self::Variable(name) => format!("the secret variable {name}"),
            Self::Draft(paths) => {
                let names: Vec<_> = paths.iter().map(|path| path.to_string_lossy()).collect();
                format!("to change what configures programs: {}", names.join(", "))
            }
            Self::CallOut(line) => format!("to run `{line}` outside the sandbox"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn downloading_from_a_host_does_not_cover_sending_to_it() {
        let host = |host: &str, sends| Need::Host { host: host.into(), sends };
        assert!(host("a.example", true).covers(&host("a.example", false)));
        assert!(!host("a.example", false).covers(&host("a.example", true)));
        assert!(!host("a.example", true).covers(&host("b.example", false)));
    }
}
