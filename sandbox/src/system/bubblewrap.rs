//! A layout as the arguments of bubblewrap.

use std::{
    ffi::OsStr,
    fs,
    os::unix::{
        ffi::OsStrExt,
        fs::{FileTypeExt, MetadataExt},
        process::CommandExt,
    },
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use approvald_base::programs;
use rustix::{
    io::Errno,
    net::{AddressFamily, SocketType},
};

use crate::{
    backend::{Backend, Capabilities},
    error::Error,
    layout::{Access, Layout},
    spec::SandboxSpec,
};

/// bubblewrap itself, and the first process inside.
pub(crate) const WRAPPERS: usize = 2;

/// Whether the sandbox has a loopback of its own, to which ports have to be carried.
pub(crate) fn has_own_network(spec: &SandboxSpec) -> bool {
    !(spec.in_host_sandbox && network_is_forbidden())
}

/// The backends to try, the best first.
pub(crate) fn candidates(named: Option<&Path>) -> Vec<Backend> {
    let Some(launcher) = named.map(Path::to_owned).or_else(|| programs::on_path("bwrap")) else {
        return Vec::new();
    };
    let best = Capabilities {
        discards_cache_writes: true,
        blocks_new_sockets: super::linux::landlock_blocks_sockets(),
        nests: true,
        guards_files: true,
        reaches_own_servers: true,
    };
    // Where overlays or the guard cannot work, the sandbox does not start at all.
    let without_overlays = Capabilities { discards_cache_writes: false, ..best };
    let unguarded = |capabilities| Capabilities { guards_files: false, ..capabilities };
    [best, without_overlays, unguarded(best), unguarded(without_overlays)]
        .map(|capabilities| Backend { launcher: launcher.clone(), capabilities })
        .into()
}

/// Whether bubblewrap starts within bubblewrap. Ubuntu's AppArmor profile forbids that.
pub(crate) fn nests(launcher: &Path) -> bool {
    let sandbox = ["--unshare-all", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"];
    let mut command = Command::new(launcher);
    command.args(sandbox).arg(launcher).args(&sandbox[..4]).arg(launcher).arg("--version");
    command.stdin(Stdio::null()).output().is_ok_and(|output| output.status.success())
}

/// The command that builds the sandbox. What it is to run there is still to be appended.
pub(crate) fn launcher(spec: &SandboxSpec, layout: &Layout) -> Result<Command, Error> {
    let mut command = Command::new(&spec.backend.launcher);
    // Out of the terminal's foreground group, since Ctrl+C would make it kill the command outright.
    command.process_group(0);
    command.args(["--unshare-all", "--cap-drop", "ALL", "--new-session", "--die-with-parent"]);
    // The sandbox then ends with its first process, and nothing in it outlives the report.
    command.arg("--as-pid-1");
    if !has_own_network(spec) {
        command.arg("--share-net");
    }
    command.args(["--ro-bind", "/", "/", "--dev", "/dev"]);
    let mounts = mount_points();
    // No new /proc can be had where an outer sandbox has covered parts of the old. That one then
    // lists the outer processes, and the user namespace keeps their memory and variables closed.
    let covers_proc = |it: &PathBuf| it.parent() == Some(Path::new("/proc"));
    if spec.in_host_sandbox && mounts.iter().any(covers_proc) {
        command.arg("--unshare-user");
    } else {
        command.args(["--proc", "/proc"]);
    }

    let mut layout = layout.clone();
    if rustix::process::geteuid().is_root() {
        let early = layout.early_rules().map(|(path, _)| path.clone());
        for path in early.filter(|path| is_shut_to_confined_root(path)).collect::<Vec<_>>() {
            layout.rules.remove(&path);
        }
    }
    for (path, access) in layout.early_rules() {
        // The kernel refuses an overlay that would uncover what lies under a mount.
        let has_mounts = || mounts.iter().any(|mount| mount != path && mount.starts_with(path));
        match access {
            Access::Cache if path.is_dir() && !has_mounts() => {
                command.arg("--overlay-src").arg(path).arg("--tmp-overlay")
            }
            // A file in a temp folder may have gone since it was listed.
            Access::Read | Access::Cache | Access::Sockets | Access::Draft(_) => {
                command.arg("--ro-bind-try").arg(path)
            }
            Access::Write => pin(&mut command, &layout, path).arg("--bind").arg(path),
            Access::Scratch | Access::Hidden => command.args(["--perms", "0700", "--tmpfs"]),
            Access::Locked => command.args(["--perms", "0000", "--tmpfs"]),
            Access::Replaced(stand_in) => command.arg("--ro-bind").arg(stand_in),
            Access::Redirected(source) => command.arg("--bind").arg(source),
            Access::Link(target) => command.arg("--symlink").arg(target),
        }
        .arg(path);
    }
    // Last, because the rules below a hidden folder need their mount points made in it.
    for (path, _) in
        layout.early_rules().filter(|it| matches!(it.1, Access::Hidden | Access::Locked))
    {
        command.arg("--remount-ro").arg(path);
    }
    command.arg("--chdir").arg(&spec.cwd).arg("--");
    Ok(command)
}

/// A folder that is a mount point anywhere in the namespace cannot be renamed. These mounts are
/// covered by the writable one that follows, so files still move freely across them.
fn pin<'a>(command: &'a mut Command, layout: &Layout, top: &Path) -> &'a mut Command {
    let pins = layout.pins(top);
    for dir in (!pins.is_empty()).then_some(top).into_iter().chain(pins) {
        command.arg("--ro-bind-try").arg(dir).arg(dir);
    }
    command
}

/// A read-only mount does not stop `connect`, so without Landlock each socket gets a cover.
pub(crate) fn cover_sockets(layout: &mut Layout) {
    let table = fs::read("/proc/net/unix").unwrap_or_default();
    for line in table.split(|byte| *byte == b'\n') {
        let Some(at) = memchr::memmem::find(line, b" /") else { continue };
        let path = Path::new(OsStr::from_bytes(&line[at + 1..]));
        let is_socket = || fs::metadata(path).is_ok_and(|it| it.file_type().is_socket());
        let is_relay = layout.rule(path).is_some_and(|(_, access)| *access == Access::Sockets);
        if !path.starts_with("/dev") && !is_relay && is_socket() {
            layout.hide(path);
        }
    }
}

/// In the sandbox, root has no right to enter another user's private folder. Neither has bubblewrap,
/// which would fail on a rule for a path in there.
fn is_shut_to_confined_root(path: &Path) -> bool {
    path.ancestors().skip(1).filter_map(|dir| dir.metadata().ok()).any(|dir| {
        let search_bit = if dir.gid() == 0 { 0o010 } else { 0o001 };
        dir.uid() != 0 && dir.mode() & search_bit == 0
    })
}

fn mount_points() -> Vec<PathBuf> {
    let table = fs::read("/proc/self/mounts").unwrap_or_default();
    let table = String::from_utf8_lossy(&table);
    table
        .lines()
        .filter_map(|line| Some(line.split(' ').nth(1)?.replace("\\040", " ").into()))
        .collect()
}

/// Whether an outer sandbox forbids network sockets, and so also setting up a loopback.
pub(crate) fn network_is_forbidden() -> bool {
    [AddressFamily::INET, AddressFamily::INET6].into_iter().all(|family| {
        rustix::net::socket(family, SocketType::STREAM, None).err() == Some(Errno::PERM)
    })
}
