//! Adds mounts to a sandbox that has been built already.
//!
//! bubblewrap takes time in the square of its mounts, and can add none once the command runs. So a
//! helper, `approvalctl cover-files`, joins the sandbox's namespaces from outside. It has to be a
//! process of its own, because one with threads cannot join them.

use std::{
    env,
    ffi::OsStr,
    fs::File,
    io::{self, BufRead, BufReader, Write},
    os::{
        fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd},
        unix::{ffi::OsStrExt, process::CommandExt},
    },
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use nix::{
    errno::Errno,
    mount::{MsFlags, mount},
    sched::{CloneFlags, setns},
};
use rustix::fs::{AtFlags, CWD, StatVfsMountFlags, StatxAttributes, StatxFlags, statx};

use crate::{
    descriptors,
    layout::{Access, Layout},
};

pub(crate) const MOUNT_HELPER: &str = "cover-files";
/// Asks a namespace for the user namespace that owns it.
const NS_GET_USERNS: libc::Ioctl = 0xb701;
const OWN_NAMESPACE: &str = "/proc/self/ns/mnt";
const NOTHING: Option<&str> = None;

/// An order is one of these marks, and then a source and a target, each with a NUL after it.
const BIND: u8 = b'B';
const DRAFT: u8 = b'D';
const HIDE: u8 = b'H';
const LOCK: u8 = b'L';
const PIN: u8 = b'P';
/// Asks for a line with the first error since the last such order, which is empty if none occurred.
const REPORT: u8 = b'!';

/// The supervisor's end of the helper, which ends when this is dropped.
pub(super) struct Mounter {
    socket: BufReader<File>,
}

impl Mounter {
    pub fn start(approvalctl: &Path) -> io::Result<Self> {
        let (ours, theirs) = descriptors::socket_pair()?;
        let mut helper = Command::new(approvalctl);
        helper.arg(MOUNT_HELPER).env_clear().stdin(theirs);
        // Out of the terminal's foreground group, since Ctrl+C is for the command.
        helper.stdout(Stdio::null()).stderr(Stdio::null()).process_group(0).spawn()?;
        Ok(Self { socket: BufReader::new(ours) })
    }

    /// Has the helper join this mount namespace.
    ///
    /// It also keeps a copy of `inotify` open until it ends. Closing the last copy takes the kernel
    /// about 15 ms, and nobody waits for the helper.
    pub fn join(&self, namespace: BorrowedFd<'_>, inotify: BorrowedFd<'_>) -> io::Result<()> {
        descriptors::send(self.socket.get_ref(), namespace)?;
        descriptors::send(self.socket.get_ref(), inotify)
    }

    /// Puts the rules that `layout` has for `paths` into force. A path that has gone is passed over.
    pub fn apply(&mut self, layout: &Layout, paths: &[&Path]) -> io::Result<()> {
        let mut orders = Vec::new();
        let mut order = |mark: u8, source: &Path, target: &Path| {
            orders.push(mark);
            for path in [source, target] {
                orders.extend(path.as_os_str().as_bytes());
                orders.push(0);
            }
        };
        let none = Path::new("");
        for dir in layout.pins_for(paths.iter().copied()) {
            order(PIN, &layout.stand_ins.spare_folder(), dir);
        }
        for path in paths {
            match layout.rules.get(*path) {
                Some(Access::Read) => order(BIND, path, path),
                Some(Access::Replaced(stand_in)) => order(BIND, stand_in, path),
                Some(Access::Draft(copy)) => order(DRAFT, copy, path),
                Some(Access::Hidden) => order(HIDE, none, path),
                Some(Access::Locked) => order(LOCK, none, path),
                _ => return Err(io::ErrorKind::Unsupported.into()),
            }
        }
        order(REPORT, none, none);
        self.socket.get_ref().write_all(&orders)?;
        let mut report = String::new();
        self.socket.read_line(&mut report)?;
        match report.as_str() {
            "\n" => Ok(()),
            "" => Err(io::Error::other("its helper could not join the sandbox")),
            error => Err(io::Error::other(error.trim_end())),
        }
    }
}

/// The helper. Its standard input is the socket from its [`Mounter`].
pub(crate) fn serve_mounts() -> io::Result<()> {
    let socket = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let namespace = descriptors::receive(&socket)?;
    let _inotify = descriptors::receive(&socket)?;
    enter(&namespace)?;
    let mut fields = BufReader::new(&socket).split(0);
    let mut first_error = None;
    let mut has_side_view = false;
    while let (Some(head), Some(target)) = (fields.next().transpose()?, fields.next().transpose()?)
    {
        let Some((mark, source)) = head.split_first() else { continue };
        let [source, target] = [source, &target].map(|path| Path::new(OsStr::from_bytes(path)));
        let done = match *mark {
            BIND => bind_with(source, target, restricted()),
            DRAFT => bind_with(source, target, restricted() - MsFlags::MS_RDONLY),
            HIDE => cover_with_folder(target, "mode=0700"),
            LOCK => cover_with_folder(target, "mode=0000"),
            PIN => pin(source, target, &mut has_side_view),
            _ => {
                writeln!(&socket, "{}", first_error.take().unwrap_or_default())?;
                continue;
            }
        };
        // What the helper cannot find or reach, confined code cannot either.
        let is_beyond_reach = || target.symlink_metadata().is_err();
        if let Some(errno) = done.err().filter(|it| *it != Errno::ENOENT && !is_beyond_reach()) {
            first_error.get_or_insert_with(|| format!("{target:?}: {}", errno.desc()));
        }
    }
    Ok(())
}

/// The person's own processes have every right in a user namespace that one of them has made.
fn enter(mount_namespace: &OwnedFd) -> io::Result<()> {
    // A launcher that confines nothing leaves the command in the machine's own namespace. For root,
    // the mounts would then cover the real folders.
    let (theirs, own) = (rustix::fs::fstat(mount_namespace)?, rustix::fs::stat(OWN_NAMESPACE)?);
    if (theirs.st_dev, theirs.st_ino) == (own.st_dev, own.st_ino) {
        return Err(io::Error::other("the sandbox has no mounts of its own"));
    }
    #[expect(unsafe_code, reason = "it takes no pointer, and returns a new descriptor")]
    let owner = unsafe {
        OwnedFd::from_raw_fd(Errno::result(libc::ioctl(
            mount_namespace.as_raw_fd(),
            NS_GET_USERNS,
        ))?)
    };
    // This fails for the process's own user namespace. Mounts made in a new one never spread out.
    setns(owner, CloneFlags::CLONE_NEWUSER)?;
    Ok(setns(mount_namespace, CloneFlags::CLONE_NEWNS)?)
}

fn bind(source: &Path, target: &Path) -> nix::Result<()> {
    mount(Some(source), target, NOTHING, MsFlags::MS_BIND | MsFlags::MS_REC, NOTHING)
}

fn bind_with(source: &Path, target: &Path, limits: MsFlags) -> nix::Result<()> {
    bind(source, target)?;
    let mut flags = MsFlags::MS_REMOUNT | MsFlags::MS_BIND | limits;
    // A remount may not lift what the source had.
    let had = rustix::fs::statvfs(target).map_err(|errno| Errno::from_raw(errno.raw_os_error()))?;
    flags.set(MsFlags::MS_NOEXEC, had.f_flag.contains(StatVfsMountFlags::NOEXEC));
    mount(NOTHING, target, NOTHING, flags, NOTHING)
}

fn cover_with_folder(target: &Path, options: &str) -> nix::Result<()> {
    mount(Some("tmpfs"), target, Some("tmpfs"), restricted(), Some(options))
}

fn restricted() -> MsFlags {
    MsFlags::MS_RDONLY | MsFlags::MS_NOSUID | MsFlags::MS_NODEV
}

/// A folder that is a mount point anywhere in the namespace cannot be renamed. These mounts are made
/// in a second view of the whole tree, so that files still move freely in the first. That view lies
/// covered in `spare`, and only this process is within it.
fn pin(spare: &Path, dir: &Path, has_side_view: &mut bool) -> nix::Result<()> {
    if !*has_side_view {
        bind(Path::new("/"), spare)?;
        let entered = env::set_current_dir(spare);
        cover_with_folder(spare, "mode=0000")?;
        entered.map_err(|_| Errno::EIO)?;
        *has_side_view = true;
    }
    let in_view: PathBuf = dir.components().skip(1).collect();
    // A second pin would copy all the pins below it, and their number would double each time.
    let found = statx(CWD, &in_view, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::empty());
    if found.is_ok_and(|found| found.stx_attributes.contains(StatxAttributes::MOUNT_ROOT)) {
        return Ok(());
    }
    bind(&in_view, &in_view)
}
