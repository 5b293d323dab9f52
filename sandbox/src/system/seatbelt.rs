//! A layout as a Seatbelt profile, for macOS.
//!
//! Seatbelt can refuse but not replace: what Linux shows as empty is missing here, and a cache is
//! read-only. There is one loopback, so only the ports that the person opened can be connected to.

use std::{
    ffi::OsString,
    io,
    os::fd::{OwnedFd, RawFd},
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
};

use rustix::process::Signal;

use crate::{
    backend::{Backend, Capabilities},
    error::Error,
    findings::Findings,
    gates::files::FileGates,
    layout::{Access, Layout},
    spec::SandboxSpec,
};

/// `sandbox-exec` becomes the first process inside.
pub(crate) const WRAPPERS: usize = 1;

/// It shares the machine's loopback, and its profile names the ports that are open.
pub(crate) fn has_own_network(_spec: &SandboxSpec) -> bool {
    false
}

const LAUNCHER: &str = "/usr/bin/sandbox-exec";

const ABSENT: &str = "deny file-read* file-write* (with errno ENOENT)";

/// Of two rules that match, the later decides.
const GROUND: &str = r#"(version 1)
(deny default)
(allow process-exec process-fork sysctl-read ipc-posix-sem ipc-posix-shm pseudo-tty)
(deny sysctl-read (sysctl-name-regex #"procargs"))
(deny process-info-pidinfo)
(allow signal process-info* process-info-pidinfo (target same-sandbox))
(allow mach-lookup
  (global-name "com.apple.bsd.dirhelper")
  (global-name "com.apple.system.logger")
  (global-name "com.apple.system.notification_center")
  (global-name "com.apple.system.opendirectoryd.libinfo")
  (global-name "com.apple.system.opendirectoryd.membership"))
(allow file-read*)
(allow file-write-data file-ioctl
  (literal "/dev/null") (literal "/dev/zero") (literal "/dev/tty") (literal "/dev/ptmx")
  (literal "/dev/dtracehelper") (subpath "/dev/fd"))
(allow file-write-data file-ioctl
  (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))
(allow system-socket (socket-domain AF_UNIX))
(allow network-bind network-inbound (local ip "localhost:*"))
"#;

pub(crate) fn candidates(_named: Option<&Path>) -> Vec<Backend> {
    let capabilities = Capabilities { blocks_new_sockets: true, ..Capabilities::default() };
    vec![Backend { launcher: LAUNCHER.into(), capabilities }]
}

pub(crate) fn nests(_launcher: &Path) -> bool {
    false
}

/// The command that enters the sandbox. What it is to run there is still to be appended.
pub(crate) fn launcher(spec: &SandboxSpec, layout: &Layout) -> Result<Command, Error> {
    let (profile, paths) = profile(layout, &spec.opened.ports);
    let mut command = Command::new(LAUNCHER);
    for (number, path) in paths.iter().enumerate() {
        let mut parameter = OsString::from(format!("P{number}="));
        parameter.push(path);
        command.arg("-D").arg(parameter);
    }
    command.arg("-p").arg(profile).arg("--").current_dir(&spec.cwd);
    Ok(command)
}

/// The profile, and the paths of its parameters. No path is ever part of its text.
fn profile(layout: &Layout, ports: &[u16]) -> (String, Vec<PathBuf>) {
    let (mut text, mut paths) = (String::from(GROUND), Vec::new());
    let mut rule = |verdict: &str, reach: &str, path: &Path| {
        text += &format!("({verdict} ({reach} (param \"P{}\")))\n", paths.len());
        paths.push(path.to_owned());
    };
    for (path, access) in &layout.rules {
        match access {
            Access::Write => {
                rule("allow file-read* file-write*", "subpath", path);
                for pinned in layout.pins(path).into_iter().chain([path.as_path()]) {
                    rule("deny file-write-unlink", "literal", pinned);
                }
            }
            Access::Read | Access::Cache | Access::Sockets | Access::Link(_) | Access::Draft(_) => {
                rule("allow file-read*", "subpath", path);
                rule("deny file-write*", "subpath", path);
            }
            // Tools take "not permitted" for a fault, where a missing file is none.
            Access::Scratch | Access::Hidden | Access::Redirected(_) => {
                rule(ABSENT, "subpath", path)
            }
            Access::Replaced(stand_in) if *stand_in != layout.stand_ins.unreadable() => {
                rule(ABSENT, "subpath", path);
            }
            Access::Locked | Access::Replaced(_) => {
                rule("deny file-read-data file-write*", "subpath", path);
            }
        }
    }
    // Resolving a path takes a look at each folder above it.
    let shown = layout.rules.keys().filter(|path| layout.shows(path));
    for dir in shown.flat_map(|path| path.ancestors()).filter(|dir| !layout.shows(dir)) {
        rule("allow file-read-metadata", "literal", dir);
    }
    for (dir, _) in layout.rules.iter().filter(|(_, access)| **access == Access::Sockets) {
        let place = format!("(subpath (param \"P{}\"))", paths.len());
        text += &format!("(allow network-outbound (remote unix-socket {place}))\n");
        paths.push(dir.clone());
    }
    for port in ports.iter().chain(&layout.gateway_port) {
        text += &format!("(allow network-outbound (remote ip \"localhost:{port}\"))\n");
    }
    (text, paths)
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

/// The profile allows no Unix socket but the one for call-outs.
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

pub(crate) fn describe(_capabilities: Capabilities) -> String {
    "Seatbelt. A loopback port has to be opened in the config.".into()
}

pub(crate) fn diagnose(error: &Error) -> String {
    format!("{error}. Seatbelt does not nest: start approvald outside any other sandbox.")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deeper_rule_comes_later_and_no_path_enters_the_text() {
        let mut layout = Layout::default();
        layout.set("/Users/a/w\"))(allow default)/.git", Access::Read);
        layout.set("/Users/a/w\"))(allow default)", Access::Write);
        layout.set("/Users/a", Access::Hidden);
        layout.set("/Users/a/run/out", Access::Sockets);
        let (text, paths) = profile(&layout, &[5432]);

        assert!(!text.contains("Users"));
        let last_for = |verdict: &str, end: &str| {
            let is_for = |(at, path): (usize, &PathBuf)| {
                path.ends_with(end)
                    .then(|| text.find(&format!("({verdict} (subpath (param \"P{at}\")")))?
            };
            paths.iter().enumerate().find_map(is_for).unwrap()
        };
        let hidden = last_for(ABSENT, "a");
        let writable = last_for("allow file-read* file-write*", "w\"))(allow default)");
        assert!(hidden < writable && writable < last_for("deny file-write*", ".git"));
        assert_eq!(text.matches("network-outbound (remote ip").count(), 1);
        assert_eq!(text.matches("network-outbound (remote unix-socket").count(), 1);
    }
}
