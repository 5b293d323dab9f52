//! Starts a daemon for a client that found none.

use std::{
    fs::{self, File, TryLockError},
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use interprocess::os::unix::uds_local_socket::tokio::Stream;
use nix::unistd::Uid;
use tokio::time::sleep;

use crate::{Error, Home, transport::dial};
use approvald_base::text::escape;

const TIMEOUT: Duration = Duration::from_secs(15);
const POLL: Duration = Duration::from_millis(3);
const LOG_LIMIT: u64 = 1 << 20;

/// What a client does when it finds no daemon. A service manager that `setup` named is tried first.
#[derive(Clone, Debug, Default)]
pub enum Launch {
    /// Start the `approvald` on `PATH`.
    #[default]
    FromPath,
    /// Start the daemon inside this `approvalctl` executable.
    Approvalctl {
        /// The executable; `None` is the running one.
        program: Option<PathBuf>,
        /// Whether the daemon inherits this process's variables. A hook's are not to be trusted.
        inherit_env: bool,
    },
    /// Fail with [`Error::NotRunning`].
    Never,
}

/// Starts the daemon, unless another client gets there first, and connects to `socket`.
pub(crate) async fn start(home: &Home, socket: &Path) -> Result<Stream, Error> {
    let failed =
        |cause: io::Error| Error::StartFailed(format!("{}: {cause}", home.state_dir().display()));
    let Some(command) = command(home).map_err(failed)? else { return Err(Error::NotRunning) };
    home.create().map_err(failed)?;
    let lock = private_file(&home.state_dir().join("start.lock")).map_err(failed)?;

    let deadline = Instant::now() + TIMEOUT;
    let mut command = Some(command);
    let mut daemon: Option<Daemon> = None;
    let mut locked = false;
    while Instant::now() < deadline {
        let last_words = daemon.as_mut().and_then(|daemon| daemon.last_words(home));
        locked = locked
            || match lock.try_lock() {
                Ok(()) => true,
                Err(TryLockError::WouldBlock) => false,
                Err(TryLockError::Error(cause)) => return Err(failed(cause)),
            };
        if let Some(stream) = dial(socket).await? {
            return Ok(stream);
        }
        if let Some(words) = last_words {
            return Err(Error::StartFailed(words));
        }
        // A daemon that holds its lock but does not listen is still starting, or stopping.
        if locked
            && !daemon_holds_lock(home)
            && let Some(command) = command.take()
            && !start_service(home).await
        {
            daemon = Some(Daemon::spawn(command, home)?);
        }
        sleep(POLL).await;
    }
    Err(Error::StartFailed(format!(
        "no answer in {} s; see {}",
        TIMEOUT.as_secs(),
        home.log_file().display()
    )))
}

fn command(home: &Home) -> io::Result<Option<Command>> {
    let mut command = match &home.launch {
        Launch::Never => return Ok(None),
        Launch::FromPath => Command::new("approvald"),
        Launch::Approvalctl { program, inherit_env } => {
            let mut command = Command::new(program.clone().map_or_else(std::env::current_exe, Ok)?);
            if !inherit_env {
                command.env_clear();
            }
            command.arg("daemon");
            command
        }
    };
    command.args(home.flags()).arg("--detach");
    Ok(Some(command))
}

fn daemon_holds_lock(home: &Home) -> bool {
    File::open(home.lock_file()).is_ok_and(|lock| lock.try_lock_shared().is_err())
}

async fn start_service(home: &Home) -> bool {
    let uid = Uid::effective();
    let agent = format!("gui/{uid}/dev.approvald.daemon");
    let (program, args): (&str, &[&str]) =
        match fs::read_to_string(home.service_file()).as_deref().map(str::trim) {
            Ok("systemd") => ("systemctl", &["--user", "start", "approvald.service"]),
            Ok("launchd") => ("launchctl", &["kickstart", &agent]),
            _ => return false,
        };
    let mut command = tokio::process::Command::new(program);
    command.args(args).env_clear().kill_on_drop(true).stdin(Stdio::null());
    command
        .env("PATH", "/usr/bin:/bin:/run/current-system/sw/bin")
        .env("XDG_RUNTIME_DIR", format!("/run/user/{uid}"));
    matches!(tokio::time::timeout(TIMEOUT / 2, command.output()).await, Ok(Ok(done)) if done.status.success())
}

fn private_file(path: &Path) -> io::Result<File> {
    File::options().create(true).append(true).mode(0o600).open(path)
}

/// A daemon that this process started.
struct Daemon(Option<Child>);

impl Daemon {
    fn spawn(mut command: Command, home: &Home) -> Result<Self, Error> {
        let log = home.log_file();
        if fs::metadata(&log).is_ok_and(|log| log.len() > LOG_LIMIT) {
            let _ = fs::rename(&log, log.with_extension("log.old"));
        }
        let log = private_file(&log)
            .map_err(|cause| Error::StartFailed(format!("{}: {cause}", log.display())))?;
        let child =
            command.current_dir("/").stdin(Stdio::null()).stdout(Stdio::null()).stderr(log).spawn();
        let program = command.get_program().display();
        child
            .map(|child| Self(Some(child)))
            .map_err(|cause| Error::StartFailed(format!("{program}: {cause}")))
    }

    /// If it has exited, the last line of its log.
    fn last_words(&mut self, home: &Home) -> Option<String> {
        let status = self.0.as_mut()?.try_wait().ok()??;
        // On a full disk it could not say why, and nothing can be added to its log.
        let added = private_file(&home.log_file()).and_then(|log| {
            let length = log.metadata()?.len();
            let added = (&log).write_all(&[b'\n'; 8192]);
            log.set_len(length).and(added)
        });
        if added.is_err_and(|cause| {
            matches!(cause.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
        }) {
            return Some(format!(
                "the disk that holds {} is full (no space left)",
                home.state_dir().display()
            ));
        }
        let log = fs::read_to_string(home.log_file()).unwrap_or_default();
        let line = log.lines().next_back().and_then(|line| line.strip_prefix("approvald: "));
        Some(line.map_or_else(
            || format!("{status}; see {}", home.log_file().display()),
            |line| escape(line).into(),
        ))
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        // A long-lived client would otherwise keep a zombie when the daemon stops.
        if let Some(mut child) = self.0.take() {
            thread::spawn(move || child.wait());
        }
    }
}
