//! Grants with a name.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::glob;

/// One kind of thing that the person can allow by its name.
#[derive(Clone, Debug, Deserialize, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(try_from = "String", into = "String")]
#[non_exhaustive]
pub enum Permission {
    /// Changes to the workspace and its temp files that undo takes back in full.
    Undoable,
    /// Confined downloads from package registries.
    Packages,
    /// Reading from the hosts of the project's remotes.
    ForgeReads,
    /// Pushing the project's own branches, and writing on its pull requests.
    Branches,
    /// Commands on this host that are proved to only read.
    SshRead(String),
    /// Any command or copy on this host that is not of high risk.
    Ssh(String),
    /// The verbs of this program that only read.
    Reads(String),
    /// Downloads from this host, with `*` as a wildcard.
    Host(String),
    /// Any traffic of confined code to this host and port.
    Tunnel(String, u16),
    /// This loopback port.
    Port(u16),
    /// The workspace's secret files, to confined code.
    EnvFiles,
    /// This environment variable, to confined code.
    Variable(String),
    /// Reading this folder, secrets aside. It is absolute, or starts with `~/`.
    Folder(String),
    /// Every tool of this MCP server.
    Mcp(String),
}

/// Why a text names no permission.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum PermissionError {
    /// No permission has the name.
    #[error(
        "{0:?} is not a permission; use undoable, packages, forge-reads, branches, env-files, \
         ssh-read:HOST, ssh:HOST, reads:PROGRAM, host:NAME, tunnel:HOST:PORT, port:N, \
         variable:NAME, folder:PATH or mcp:SERVER"
    )]
    Unknown(String),
    /// What follows the colon is not what the permission takes.
    #[error("in {text:?}, {wanted} must follow the colon")]
    Value {
        /// The whole text.
        text: String,
        /// What the permission takes.
        wanted: &'static str,
    },
}

impl Permission {
    /// Whether it may outlast a session.
    pub fn may_last(&self) -> bool {
        !matches!(self, Self::Ssh(_))
    }

    /// Whether it covers all that `other` does.
    pub(crate) fn includes(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Ssh(host), Self::SshRead(other)) => host == other,
            (Self::Host(pattern), Self::Host(host)) => glob::matches(pattern, host),
            _ => self == other,
        }
    }

    /// What it covers, in words for a card.
    pub fn covers(&self) -> String {
        match self {
            Self::Undoable => "changes in the workspace that undo can take back".into(),
            Self::Packages => "downloading packages from known registries, in the sandbox".into(),
            Self::ForgeReads => "reading from the hosts of this project's remotes".into(),
            Self::Branches => {
                "pushing your own branches, and opening or commenting on pull requests".into()
            }
            Self::SshRead(host) => format!("commands on {host} that only read"),
            Self::Ssh(host) => format!("any command or copy on {host} that is not of high risk"),
            Self::Reads(program) => format!("`{program}` commands that only read"),
            Self::Host(host) => format!("downloading from {host}"),
            Self::Tunnel(host, port) => format!("sending anything to {host}, port {port}"),
            Self::Port(port) => format!("using port {port} on this machine"),
            Self::EnvFiles => "showing the workspace's secret files to its code".into(),
            Self::Variable(name) => format!("giving {name} to the project's code"),
            Self::Folder(path) => format!("reading {path}, secrets aside"),
            Self::Mcp(server) => format!("every tool of the MCP server {server}"),
        }
    }
}

impl FromStr for Permission {
    type Err = PermissionError;

    fn from_str(text: &str) -> Result<Self, PermissionError> {
        const HOST: &str = "a host name with no user, scheme, port or path";
        let (name, value) = text.split_once(':').unwrap_or((text, ""));
        let (permission, wanted) = match name {
            "undoable" if text == name => return Ok(Self::Undoable),
            "packages" if text == name => return Ok(Self::Packages),
            "forge-reads" if text == name => return Ok(Self::ForgeReads),
            "branches" if text == name => return Ok(Self::Branches),
            "env-files" if text == name => return Ok(Self::EnvFiles),
            "ssh-read" => (host(value, "").map(Self::SshRead), HOST),
            "ssh" => (host(value, "").map(Self::Ssh), HOST),
            "host" => (host(value, "*").map(Self::Host), HOST),
            "tunnel" => (tunnel(value), "a host name, a colon and a port"),
            "port" => (port(value).map(Self::Port), "a number from 1 to 65535"),
            "reads" => (word(value, "-_.+").map(Self::Reads), "a program's name"),
            "variable" => (word(value, "_").map(Self::Variable), "a variable's name"),
            "mcp" => (word(value, "-_.:@ ").map(Self::Mcp), "a server's name"),
            "folder" => (folder(value), "a path from / or ~/ with no `..`"),
            _ => return Err(PermissionError::Unknown(text.into())),
        };
        permission.ok_or_else(|| PermissionError::Value { text: text.into(), wanted })
    }
}

/// `text`, if it is made of letters, digits and `marks`.
fn word(text: &str, marks: &str) -> Option<String> {
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c));
    (is_plain && !text.is_empty()).then(|| text.to_owned())
}

fn host(text: &str, wildcards: &str) -> Option<String> {
    let is_ipv6 = text.parse::<std::net::Ipv6Addr>().is_ok();
    let marks = if is_ipv6 { ":.".to_owned() } else { format!("-_.{wildcards}") };
    word(text.trim_end_matches('.'), &marks).map(|name| name.to_ascii_lowercase())
}

fn port(text: &str) -> Option<u16> {
    text.parse().ok().filter(|port| *port != 0)
}

fn tunnel(text: &str) -> Option<Permission> {
    let (name, number) = text.rsplit_once(':')?;
    Some(Permission::Tunnel(host(name, "")?, port(number)?))
}

fn folder(path: &str) -> Option<Permission> {
    let is_rooted = path.starts_with('/') || path.starts_with("~/");
    let path = path.trim_end_matches('/');
    let is_plain = path.contains('/') && path.split('/').all(|name| name != "..");
    (is_rooted && is_plain).then(|| Permission::Folder(path.to_owned()))
}

impl fmt::Display for Permission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Undoable => f.write_str("undoable"),
            Self::Packages => f.write_str("packages"),
            Self::ForgeReads => f.write_str("forge-reads"),
            Self::Branches => f.write_str("branches"),
            Self::EnvFiles => f.write_str("env-files"),
            Self::SshRead(host) => write!(f, "ssh-read:{host}"),
            Self::Ssh(host) => write!(f, "ssh:{host}"),
            Self::Reads(program) => write!(f, "reads:{program}"),
            Self::Host(host) => write!(f, "host:{host}"),
            Self::Tunnel(host, port) => write!(f, "tunnel:{host}:{port}"),
            Self::Port(port) => write!(f, "port:{port}"),
            Self::Variable(name) => write!(f, "variable:{name}"),
            Self::Folder(path) => write!(f, "folder:{path}"),
            Self::Mcp(server) => write!(f, "mcp:{server}"),
        }
    }
}

impl TryFrom<String> for Permission {
    type Error = PermissionError;

    fn try_from(text: String) -> Result<Self, PermissionError> {
        text.parse()
    }
}

impl From<Permission> for String {
    fn from(permission: Permission) -> Self {
        permission.to_string()
    }
}
