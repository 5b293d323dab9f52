//! Seatbelt, the backend of macOS.
//!
//! Seatbelt can refuse but not replace: what Linux shows as empty is missing here, and a cache is
//! read-only. There is one loopback, and its rules are fixed when the command starts.

mod profile;

use std::{
    ffi::OsString,
    io,
    os::fd::{OwnedFd, RawFd},
    path::Path,
    process::Command,
    sync::Arc,
};

use rustix::process::Signal;

use self::profile::{Ports, Profile};
use crate::{
    backend::{Backend, Capabilities},
    error::Error,
    findings::Findings,
    gates::files::FileGates,
    layout::Layout,
    spec::SandboxSpec,
};

/// `sandbox-exec` becomes the first process inside.
pub(crate) const WRAPPERS: usize = 1;

/// It shares the machine's loopback, and its profile names the ports that are open.
pub(crate) fn has_own_network(_spec: &SandboxSpec) -> bool {
    false
}

const LAUNCHER: &str = "/usr/bin/sandbox-exec";

const NETSTAT: &str = "/usr/sbin/netstat";

/// Where the probe can connect to a port that was taken, only opened ports are left.
pub(crate) fn candidates(_named: Option<&Path>) -> Vec<Backend> {
    let backend = |reaches_own_servers| {
        let capabilities = Capabilities {
            blocks_new_sockets: true,
            reaches_own_servers,
            ..Capabilities::default()
        };
        Backend { launcher: LAUNCHER.into(), capabilities }
    };
    [true, false].map(backend).into()
}

pub(crate) fn nests(_launcher: &Path) -> bool {
    false
}

/// The command that enters the sandbox. What it is to run there is still to be appended.
pub(crate) fn launcher(spec: &SandboxSpec, layout: &Layout) -> Result<Command, Error> {
    let taken = spec.backend.capabilities.reaches_own_servers.then(taken_ports).flatten();
    let profile = Profile::new(layout, &Ports { opened: &spec.opened.ports, taken });
    let mut command = Command::new(LAUNCHER);
    for (number, path) in profile.paths.iter().enumerate() {
        let mut parameter = OsString::from(format!("P{number}="));
        parameter.push(path);
        command.arg("-D").arg(parameter);
    }
    command.arg("-p").arg(profile.text).arg("--").current_dir(&spec.cwd);
    Ok(command)
}

/// The TCP ports on which something listens. `None`: that is not known.
fn taken_ports() -> Option<Vec<u16>> {
    let listing = Command::new(NETSTAT).args(["-an", "-p", "tcp"]).env_clear().output().ok()?;
    listening(&String::from_utf8_lossy(&listing.stdout)).filter(|_| listing.status.success())
}

fn listening(netstat: &str) -> Option<Vec<u16>> {
    let listeners = netstat.lines().filter(|line| line.trim_end().ends_with("LISTEN"));
    let port = |line: &str| line.split_whitespace().nth(3)?.rsplit('.').next()?.parse().ok();
    listeners.map(port).collect::<Option<Vec<_>>>().filter(|_| netstat.contains("Local Address"))
}

/// Seatbelt has no guard, and never claims one. Its rules go by path, and so outlast a file's
/// replacement without one.
pub(crate) enum Guard {}

impl Guard {
    pub fn start(_approvalctl: &Path) -> io::Result<(Self, OwnedFd)> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn attend(
        self,
        _spec: &SandboxSpec,
        _layout: Layout,
        _files: Arc<FileGates>,
        _outward: Option<Arc<crate::gates::Outward>>,
    ) -> io::Result<Findings> {
        match self {}
    }
}

pub(crate) fn submit_to_guard(_socket: RawFd, _holds_opens: bool) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(crate) const MOUNT_HELPER: &str = "cover-files";

pub(crate) fn serve_mounts() -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// The profile allows no Unix socket but the command's own, and the one for call-outs.
pub(crate) fn cover_sockets(_layout: &mut Layout) {}

pub(crate) fn restrict(_block_sockets: bool, _port_sockets: Option<&Path>) -> io::Result<()> {
    Ok(())
}

/// Seatbelt does not nest, so there is no outer sandbox.
pub(crate) fn network_is_forbidden() -> bool {
    false
}

pub(crate) fn network_marks() -> Vec<u8> {
    Vec::new()
}

/// Ends what the command left in the background. This process has a handler.
pub(crate) fn end_leftovers() {
    let _ = rustix::process::kill_current_process_group(Signal::TERM);
}

pub(crate) fn describe(capabilities: Capabilities) -> String {
    let whose = if capabilities.reaches_own_servers { "Another program's" } else { "Every" };
    format!("Seatbelt. {whose} loopback port has to be opened in the config.")
}

/// Seatbelt is part of the system, so there is nothing to install.
pub fn remedy() -> Vec<Vec<&'static str>> {
    Vec::new()
}

pub(crate) fn diagnose(error: &Error) -> String {
    format!("{error}. Seatbelt does not nest: start approvald outside any other sandbox.")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ports_are_known_only_from_a_listing_that_can_be_read_in_full() {
        let head = "Proto Recv-Q Send-Q  Local Address  Foreign Address  (state)\n";
        let rows = "tcp4 0 0 127.0.0.1.5432 *.* LISTEN \ntcp46 0 0 *.80 *.* LISTEN\n\
                    tcp6 0 0 ::1.50000 ::1.80 ESTABLISHED\n";
        assert_eq!(listening(&format!("{head}{rows}")), Some(vec![5432, 80]));
        assert_eq!(listening(&format!("{head}tcp4 0 0 *.http *.* LISTEN")), None);
        assert_eq!(listening(""), None);
    }
}
