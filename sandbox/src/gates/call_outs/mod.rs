//! Call-outs: known programs that cannot work in the sandbox, such as `gh` or a git that writes.
//!
//! A stand-in comes first on the sandbox's `PATH`. It hands its arguments and streams to the
//! supervisor, which has the call judged as if the agent had made it, and runs it outside.

#[cfg(target_os = "linux")]
mod by_name;
mod lfs;
mod message;
mod nested;
mod outside;
mod pinning;
mod route;
mod stand_in;

use std::{
    collections::BTreeMap,
    env,
    ffi::OsString,
    fs::{self, File},
    io::{self, Write},
    os::fd::AsRawFd,
    os::unix::{ffi::OsStrExt, fs::OpenOptionsExt, net::UnixListener},
    path::{Path, PathBuf},
    sync::Arc,
    thread,
};

use approvald_base::{gates::CALL_OUT_PROGRAMS, programs};

pub use self::stand_in::CallOut;
use self::{nested::NestedRepositories, outside::Outside};
pub(crate) use self::{outside::HOOK_PATH, pinning::pin};
use super::{Gates, files::FileGates};
use crate::{
    classifier::Classifier,
    error::{At, Error},
    layout::{Access, Layout},
    shell::quoted,
    spec::SandboxSpec,
    user_dirs::UserDirs,
};

const SOCKET: &str = "s";

/// The stand-ins of one sandbox.
pub(crate) struct CallOuts {
    /// Their folder, which also holds the socket.
    pub dir: PathBuf,
    listener: UnixListener,
    programs: BTreeMap<String, PathBuf>,
    /// The folders of `PATH` that confined code cannot change.
    safe_path: Vec<PathBuf>,
}

impl CallOuts {
    /// Writes a stand-in for each of the programs that is installed, and shows them in `layout`.
    pub fn install(dirs: &UserDirs, layout: &mut Layout) -> Result<Self, Error> {
        let dir = dirs.scratch("out")?;
        let socket = dir.join(SOCKET);
        let listener = with_short_path(&socket, |path| UnixListener::bind(path)).at(&socket)?;
        let path = dirs.variable("PATH").unwrap_or(programs::SYSTEM_PATH.as_ref());
        let is_safe = |dir: &PathBuf| {
            let is_fixed = |real: PathBuf| !layout.lets_write(&real) && !layout.lets_write(dir);
            dir.is_absolute()
                && (programs::is_system_dir(dir) || dir.canonicalize().is_ok_and(is_fixed))
        };
        let safe_path: Vec<PathBuf> = env::split_paths(path).filter(is_safe).collect();
        let find = |name: &&str| {
            let real =
                safe_path.iter().map(|dir| dir.join(name)).find(|it| programs::is_runnable(it))?;
            Some(((*name).to_owned(), real))
        };
        let programs: BTreeMap<_, _> = CALL_OUT_PROGRAMS.iter().filter_map(find).collect();
        let stand_in = dir.join(".stand-in");
        let file = File::options().write(true).create_new(true).mode(0o700).open(&stand_in);
        let script = script(&programs, &dirs.program, &socket);
        file.and_then(|mut file| file.write_all(&script)).at(&stand_in)?;
        programs.keys().try_for_each(|name| fs::hard_link(&stand_in, dir.join(name))).at(&dir)?;
        layout.set(&dir, Access::Sockets);
        Ok(Self { dir, listener, programs, safe_path })
    }

    /// Puts the stand-ins first on the `PATH` of `variables`, which the sandbox starts with, and
    /// serves them until this process ends.
    pub fn serve(
        &self,
        variables: &mut BTreeMap<OsString, OsString>,
        spec: &SandboxSpec,
        gates: Arc<Gates>,
        files: Arc<FileGates>,
    ) -> io::Result<()> {
        let path = variables.entry("PATH".into()).or_insert(programs::SYSTEM_PATH.into());
        let dirs = [self.dir.clone()].into_iter().chain(env::split_paths(path));
        *path = env::join_paths(dirs).map_err(io::Error::other)?;
        let outside = Arc::new(Outside {
            gates,
            files,
            programs: self.programs.clone(),
            safe_path: env::join_paths(&self.safe_path).map_err(io::Error::other)?,
            first_variables: variables.clone(),
            work_trees: spec.workspaces.clone(),
            git_dirs: spec.git_dirs.clone(),
            scratch_dir: spec.scratch_dir(),
            nested: NestedRepositories::new(Classifier::of(spec)),
        });
        let listener = self.listener.try_clone()?;
        thread::spawn(move || {
            for stream in listener.incoming().map_while(Result::ok) {
                let outside = outside.clone();
                thread::spawn(move || outside.answer(&stream));
            }
        });
        Ok(())
    }
}

/// The one script that stands in for all `programs`, by the name under which it is started.
fn script(programs: &BTreeMap<String, PathBuf>, approvalctl: &Path, socket: &Path) -> Vec<u8> {
    let word = |path: &Path| quoted(path.as_os_str().as_bytes());
    let mut script = b"#!/bin/sh\ncase ${0##*/} in\n".to_vec();
    for (name, real) in programs {
        script.extend([name.as_bytes(), b") real=", &word(real), b";;\n"].concat());
    }
    // Git's commonest queries work inside, and do not wait for the supervisor to say so.
    let queries: Vec<String> = route::GIT_INSIDE.iter().map(|verb| format!("git/{verb}")).collect();
    let queries = queries.join("|");
    script.extend(
        format!("esac\ncase ${{0##*/}}/$1 in {queries}) exec \"$real\" \"$@\";; esac\n").bytes(),
    );
    script.extend([b"exec ", &word(approvalctl)[..], b" call-out ", &word(socket)].concat());
    script.extend(b" \"$real\" -- \"$@\"\n");
    script
}

/// A socket's path has a limit of about a hundred bytes. On Linux its open folder has a short one.
fn with_short_path<T>(socket: &Path, using: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    if !cfg!(target_os = "linux") {
        return using(socket);
    }
    let dir = File::open(socket.parent().unwrap_or(socket))?;
    using(&Path::new("/proc/self/fd").join(dir.as_raw_fd().to_string()).join(SOCKET))
}
