//! The system calls that take a path, and what one that is held would do.

use std::{
    ffi::{OsStr, OsString},
    fs::{self, File},
    os::unix::{ffi::OsStringExt, fs::FileExt},
    path::{Component, Path, PathBuf},
};

/// Most paths are shorter, and reading less of the caller's memory is quicker.
const FIRST_READ_BYTES: usize = 256;
/// The libc crate lacks these for some processors.
const RENAMEAT: libc::c_long = if cfg!(target_arch = "x86_64") { 264 } else { 38 };
const FCHMODAT2: libc::c_long = 452;

/// Which arguments of a call make up a path: the directory's descriptor, if any, and the text.
type PathArguments = (Option<usize>, usize);

/// What a call does, and which of its arguments say more.
#[derive(Clone, Copy)]
pub(super) enum Kind {
    /// Its mode follows its flags.
    Open {
        flags: usize,
    },
    /// `openat2`, whose flags and mode lie in memory.
    OpenHow,
    #[cfg(target_arch = "x86_64")]
    Creat,
    Check {
        mode: usize,
    },
    Rename {
        old: PathArguments,
        flags: Option<usize>,
    },
    MakeFolder,
    MakeOther,
    /// `None`: its third argument says whether it removes a folder.
    Remove {
        is_folder: Option<bool>,
    },
    Change,
}

pub(super) struct Call {
    pub number: libc::c_long,
    pub kind: Kind,
    path: PathArguments,
}

const fn call(number: libc::c_long, path: PathArguments, kind: Kind) -> Call {
    Call { number, kind, path }
}

const AT: PathArguments = (Some(0), 1);
const FIRST: PathArguments = (None, 0);

pub(super) const CALLS: &[Call] = &[
    call(libc::SYS_openat, AT, Kind::Open { flags: 2 }),
    call(libc::SYS_openat2, AT, Kind::OpenHow),
    call(libc::SYS_faccessat, AT, Kind::Check { mode: 2 }),
    call(libc::SYS_faccessat2, AT, Kind::Check { mode: 2 }),
    call(libc::SYS_mkdirat, AT, Kind::MakeFolder),
    call(libc::SYS_mknodat, AT, Kind::MakeOther),
    call(libc::SYS_linkat, (Some(2), 3), Kind::MakeOther),
    call(libc::SYS_symlinkat, (Some(1), 2), Kind::MakeOther),
    call(libc::SYS_renameat2, (Some(2), 3), Kind::Rename { old: AT, flags: Some(4) }),
    call(RENAMEAT, (Some(2), 3), Kind::Rename { old: AT, flags: None }),
    call(libc::SYS_unlinkat, AT, Kind::Remove { is_folder: None }),
    call(libc::SYS_fchmodat, AT, Kind::Change),
    call(FCHMODAT2, AT, Kind::Change),
    call(libc::SYS_chdir, FIRST, Kind::Change),
    #[cfg(target_arch = "x86_64")]
    call(libc::SYS_open, FIRST, Kind::Open { flags: 1 }),
    #[cfg(target_arch = "x86_64")]
    call(libc::SYS_creat, FIRST, Kind::Creat),
    #[cfg(target_arch = "x86_64")]
    call(libc::SYS_access, FIRST, Kind::Check { mode: 1 }),
    #[cfg(target_arch = "x86_64")]
    call(libc::SYS_mkdir, FIRST, Kind::MakeFolder),
    #[cfg(target_arch = "x86_64")]
    call(libc::SYS_mknod, FIRST, Kind::MakeOther),
    #[cfg(target_arch = "x86_64")]
    call(libc::SYS_link, (None, 1), Kind::MakeOther),
    #[cfg(target_arch = "x86_64")]
    call(libc::SYS_symlink, (None, 1), Kind::MakeOther),
    #[cfg(target_arch = "x86_64")]
    call(libc::SYS_rename, (None, 1), Kind::Rename { old: FIRST, flags: None }),
    #[cfg(target_arch = "x86_64")]
    call(libc::SYS_unlink, FIRST, Kind::Remove { is_folder: Some(false) }),
    #[cfg(target_arch = "x86_64")]
    call(libc::SYS_rmdir, FIRST, Kind::Remove { is_folder: Some(true) }),
    #[cfg(target_arch = "x86_64")]
    call(libc::SYS_chmod, FIRST, Kind::Change),
];

/// Whether the call with this number can give a file a name.
pub(super) fn can_name(number: libc::c_long) -> bool {
    let is_naming =
        |call: &Call| !matches!(call.kind, Kind::Check { .. } | Kind::Remove { .. } | Kind::Change);
    CALLS.iter().any(|call| call.number == number && is_naming(call))
}

/// A held call that takes a path.
pub(in crate::system) struct FileCall {
    pub intent: Intent,
    pub path: CallersPath,
}

/// What a call would do at its path.
pub(in crate::system) enum Intent {
    Open {
        flags: i32,
        mode: u32,
    },
    /// It asks whether the file can be read.
    Check,
    Rename {
        old: CallersPath,
        flags: u32,
    },
    MakeFolder,
    /// It makes a link or a special file.
    MakeOther,
    Remove {
        is_folder: bool,
    },
    /// It changes the mode of what is there, or enters it and may then write by short names.
    Change,
}

/// A path as the caller has written it.
pub(in crate::system) struct CallersPath {
    thread: u32,
    dir: i32,
    pub written: PathBuf,
}

impl Intent {
    /// Whether it can give a file a name.
    pub fn names(&self) -> bool {
        match self {
            Self::Open { flags, .. } => flags & libc::O_CREAT != 0,
            Self::Check | Self::Remove { .. } | Self::Change => false,
            Self::Rename { .. } | Self::MakeFolder | Self::MakeOther => true,
        }
    }

    /// Whether it opens a file only to read it, or asks whether it could.
    pub fn reads(&self) -> bool {
        match self {
            Self::Open { flags, .. } => {
                flags & (libc::O_ACCMODE | libc::O_DIRECTORY | libc::O_PATH) == libc::O_RDONLY
            }
            Self::Check => true,
            _ => false,
        }
    }

    /// Whether it opens a file to write to it, and keeps what the file holds.
    pub fn edits(&self) -> bool {
        self.opens_for_writing().is_some_and(|flags| flags & (libc::O_TRUNC | libc::O_EXCL) == 0)
    }

    /// Whether it opens a file to write to it, and drops what the file holds.
    pub fn empties(&self) -> bool {
        let how = libc::O_TRUNC | libc::O_EXCL;
        self.opens_for_writing().is_some_and(|flags| flags & how == libc::O_TRUNC)
    }

    fn opens_for_writing(&self) -> Option<i32> {
        match self {
            Self::Open { flags, .. } if flags & libc::O_ACCMODE != libc::O_RDONLY => Some(*flags),
            _ => None,
        }
    }

    /// Whether it can change anything.
    pub fn writes(&self) -> bool {
        match self {
            Self::Open { flags, .. } => {
                flags & (libc::O_CREAT | libc::O_WRONLY | libc::O_RDWR) != 0
            }
            Self::Check => false,
            _ => true,
        }
    }
}

impl FileCall {
    /// `None` if the call takes no path, or its caller's memory cannot be read.
    pub(super) fn read(thread: u32, number: libc::c_long, arguments: &[u64; 6]) -> Option<Self> {
        let call = CALLS.iter().find(|call| call.number == number)?;
        let path = |(dir, text): PathArguments| {
            let dir = dir.map_or(libc::AT_FDCWD, |at| arguments[at] as i32);
            Some(CallersPath { thread, dir, written: read_text(thread, arguments[text])?.into() })
        };
        let intent = match call.kind {
            Kind::Open { flags } => {
                Intent::Open { flags: arguments[flags] as i32, mode: arguments[flags + 1] as u32 }
            }
            Kind::OpenHow => {
                let mut how = [[0; 8]; 2];
                read_memory(thread, arguments[2], how.as_flattened_mut())?;
                let [flags, mode] = how.map(u64::from_ne_bytes);
                Intent::Open { flags: flags as i32, mode: mode as u32 }
            }
            #[cfg(target_arch = "x86_64")]
            Kind::Creat => Intent::Open {
                flags: libc::O_CREAT | libc::O_WRONLY | libc::O_TRUNC,
                mode: arguments[1] as u32,
            },
            Kind::Check { .. } => Intent::Check,
            Kind::Rename { old, flags } => Intent::Rename {
                old: path(old)?,
                flags: flags.map_or(0, |at| arguments[at] as u32),
            },
            Kind::MakeFolder => Intent::MakeFolder,
            Kind::MakeOther => Intent::MakeOther,
            Kind::Remove { is_folder } => Intent::Remove {
                is_folder: is_folder.unwrap_or(arguments[2] as i32 & libc::AT_REMOVEDIR != 0),
            },
            Kind::Change => Intent::Change,
        };
        Some(Self { intent, path: path(call.path)? })
    }
}

impl CallersPath {
    /// The absolute path. Links on the way are not followed, which would cost a look-up for each name.
    pub fn absolute(&self) -> Option<PathBuf> {
        let mut path = PathBuf::new();
        for part in self.joined()?.components() {
            if part == Component::ParentDir {
                path.pop();
            } else {
                path.push(part);
            }
        }
        Some(path)
    }

    /// The existing file that it leads to, as seen from outside the sandbox.
    pub fn real(&self) -> Option<PathBuf> {
        self.joined()?.canonicalize().ok()
    }

    /// The entry that it names, as seen from outside the sandbox. A link at its end is not followed.
    pub fn real_entry(&self) -> Option<PathBuf> {
        let joined = self.joined()?;
        Some(joined.parent()?.canonicalize().ok()?.join(joined.file_name()?))
    }

    pub fn name(&self) -> &OsStr {
        self.written.file_name().unwrap_or_default()
    }

    fn joined(&self) -> Option<PathBuf> {
        let Self { thread, dir, written } = self;
        let start = match *dir {
            _ if written.is_absolute() => return Some(written.clone()),
            libc::AT_FDCWD => format!("/proc/{thread}/cwd"),
            _ => format!("/proc/{thread}/fd/{dir}"),
        };
        Some(fs::read_link(Path::new(&start)).ok()?.join(written))
    }
}

fn read_text(thread: u32, address: u64) -> Option<OsString> {
    [FIRST_READ_BYTES, libc::PATH_MAX as usize].into_iter().find_map(|length| {
        let mut bytes = vec![0; length];
        let length = read_memory(thread, address, &mut bytes)?;
        bytes.truncate(memchr::memchr(0, &bytes[..length])?);
        Some(OsString::from_vec(bytes))
    })
}

/// Returns how many bytes could be read.
fn read_memory(thread: u32, address: u64, bytes: &mut [u8]) -> Option<usize> {
    let ours = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() };
    let theirs = libc::iovec { iov_base: address as *mut _, iov_len: bytes.len() };
    #[expect(unsafe_code, reason = "it writes only to `bytes`, and no more than fits")]
    let length = unsafe { libc::process_vm_readv(thread.cast_signed(), &ours, 1, &theirs, 1, 0) };
    // An agent's own sandbox may forbid that call.
    let by_file = || File::open(format!("/proc/{thread}/mem")).ok()?.read_at(bytes, address).ok();
    usize::try_from(length).ok().or_else(by_file)
}
