//! The pipe on which the sandbox's first process, and the command's shell, report how it went.

use std::{
    cell::RefCell,
    ffi::OsStr,
    io::{self, PipeReader, PipeWriter, Read},
    os::{
        fd::{AsRawFd, RawFd},
        unix::ffi::OsStrExt,
    },
    path::{Path, PathBuf},
};

use approvald_base::places::{Area, Places};
use rustix::io::FdFlags;

use crate::error::{At, Error};

/// Each record is one of these marks, perhaps some text, and a NUL.
pub(crate) const STARTED: u8 = b'S';
pub(crate) const NO_ROUTE: u8 = b'N';
pub(crate) const REFUSED: u8 = b'R';
const DIRECTORY: u8 = b'D';

/// A pipe whose writing end is the only descriptor above 2 that children inherit. Any other could
/// lead past the sandbox.
pub(crate) struct ReportPipe {
    reader: PipeReader,
    writer: PipeWriter,
    /// What has been read so far.
    said: RefCell<Vec<u8>>,
}

/// What was said on a [`ReportPipe`]. The command could have said any of it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Report {
    pub(crate) started: bool,
    /// Something tried to leave the machine.
    pub(crate) no_route: bool,
    /// A loopback port refused a connection.
    pub(crate) refused: bool,
    directory: Option<PathBuf>,
}

impl ReportPipe {
    /// Opens one.
    pub fn open() -> Result<Self, Error> {
        Self::pipe().at("a pipe")
    }

    fn pipe() -> io::Result<Self> {
        close_fds::set_fds_cloexec_threadsafe(3, &[]);
        let (reader, writer) = io::pipe()?;
        rustix::io::fcntl_setfd(&writer, FdFlags::empty())?;
        rustix::io::ioctl_fionbio(&reader, true)?;
        Ok(Self { reader, writer, said: RefCell::default() })
    }

    pub(crate) fn descriptor(&self) -> RawFd {
        self.writer.as_raw_fd()
    }

    /// `line`, for bash, made to report the directory in which it ends. Its lines keep their numbers.
    pub fn reporting_directory(&self, line: &str) -> String {
        let (mark, fd) = (char::from(DIRECTORY), self.descriptor());
        format!(r#"trap '{{ builtin printf "{mark}%s\0" "$PWD" >&{fd}; }} 2>&-' EXIT; {line}"#)
    }

    /// What has been said so far.
    pub fn read(&self) -> Report {
        let (mut said, mut report) = (self.said.borrow_mut(), Report::default());
        // It ends in `WouldBlock`, with all that there is.
        let _ = (&self.reader).take(1 << 20).read_to_end(&mut said);
        for record in said.split(|byte| *byte == 0) {
            match record {
                [STARTED] => report.started = true,
                [NO_ROUTE] => report.no_route = true,
                [REFUSED] => report.refused = true,
                [DIRECTORY, path @ ..] => report.directory = Some(OsStr::from_bytes(path).into()),
                _ => {}
            }
        }
        report
    }
}

impl Report {
    /// The directory in which the line ended, if it is a real one in the workspace or a temp folder,
    /// and has a plain name.
    pub fn directory(&self, places: &Places<'_>) -> Option<PathBuf> {
        let dir = self.directory.as_deref().map(Path::canonicalize)?.ok()?;
        let plain = dir.to_str().is_some_and(|name| !name.contains(char::is_control));
        let is_writable = matches!(places.area(&dir), Area::Workspace | Area::Temp);
        (plain && dir.is_dir() && is_writable).then_some(dir)
    }
}
