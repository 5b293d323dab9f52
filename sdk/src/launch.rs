//! Starts a daemon for a client that found none. It blocks, so async clients call it off their
//! thread.

use std::{
    env,
    fs::{self, File, TryLockError},
    io::{self, Write},
    os::unix::{fs::OpenOptionsExt, net::UnixStream},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use approvald_base::{file::behind_links, programs::SYSTEM_PATH, text::escape};
use nix::unistd::Uid;

use crate::{
    Error, Home, Launch,
    socket::{self, START_TIMEOUT, dial},
    upgrade,
};

const POLL: Duration = Duration::from_millis(3);
const MAX_LOG_BYTES: u64 = 1 << 20;

/// Connects to `socket` if that is all it takes, and never blocks. `None` calls for [`connect`].
pub(crate) fn try_connect(home: &Home, socket: &Path) -> Result<Option<UnixStream>, Error> {
    Ok(dial(home, socket)?.filter(|_| !upgrade::is_due(home)))
}

/// Connects to `socket`. Waits up to `grace` for a daemon to listen, and then does as `home` says.
pub(crate) fn connect(
    home: &Home,
    socket: &Path,
    grace: Duration,
    deadline: Option<Instant>,
) -> Result<UnixStream, Error> {
    if upgrade::is_due(home) && upgrade::begin(home) {
        stop_daemon(home);
    }
    let began = Instant::now();
    loop {
        if let Some(stream) = dial(home, socket)? {
            return Ok(stream);
        }
        if began.elapsed() >= grace {
            let timeout = deadline.map_or(START_TIMEOUT, |at| at.duration_since(Instant::now()));
            return start(home, socket, timeout.min(START_TIMEOUT));
        }
        thread::sleep(POLL);
    }
}

/// If this fails the old daemon serves on, and `approvalctl doctor` says so.
fn stop_daemon(home: &Home) {
    let Launch::Approvalctl { program, .. } = &home.launch else { return };
    if let Ok(mut stop) = approvalctl(program.as_deref()) {
        let _ = stop.args(home.flags()).arg("stop").env_clear().stdin(Stdio::null()).output();
    }
}

/// The `approvalctl` at `program`, or else beside the running program.
fn approvalctl(program: Option<&Path>) -> io::Result<Command> {
    Ok(match program {
        Some(program) => Command::new(program),
        None => Command::new(own_folder()?.join("approvalctl")),
    })
}

/// Starts the daemon, unless another client gets there first, and connects to `socket`.
fn start(home: &Home, socket: &Path, timeout: Duration) -> Result<UnixStream, Error> {
    let failed =
        |cause: io::Error| Error::StartFailed(format!("{}: {cause}", home.state_dir().display()));
    let Some(command) = command(home).map_err(failed)? else { return Err(Error::NotRunning) };
    home.create().map_err(failed)?;
    let lock = private_file(&home.state_dir().join("start.lock")).map_err(failed)?;

    let began = Instant::now();
    let mut command = Some(command);
    let mut daemon: Option<Daemon> = None;
    let mut locked = false;
    while began.elapsed() < timeout {
        let exit_reason = daemon.as_mut().and_then(|daemon| daemon.exit_reason(home));
        if !locked {
            match lock.try_lock() {
                Ok(()) => locked = true,
                Err(TryLockError::WouldBlock) => {}
                Err(TryLockError::Error(cause)) => return Err(failed(cause)),
            }
        }
        if let Some(stream) = dial(home, socket)? {
            return Ok(stream);
        }
        if let Some(reason) = exit_reason {
            return Err(Error::StartFailed(reason));
        }
        socket::check_not_stopped(home, began.elapsed())?;
        // A daemon that holds its lock but does not listen is still starting, or stopping.
        if locked
            && !socket::daemon_holds_lock(home)
            && let Some(command) = command.take()
            && !start_service(home, timeout / 2)
        {
            daemon = Some(Daemon::spawn(command, home)?);
        }
        thread::sleep(POLL);
    }
    let log = home.log_file();
    let seconds = timeout.as_secs();
    Err(Error::StartFailed(format!("no answer in {seconds} s; see {}", log.display())))
}

fn command(home: &Home) -> io::Result<Option<Command>> {
    let mut command = match &home.launch {
        Launch::Never => return Ok(None),
        Launch::FromPath => Command::new("approvald"),
        Launch::Approvalctl { program, inherit_env } => {
            let mut command = approvalctl(program.as_deref())?;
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

/// The folder of the running program. macOS names the link by which it was started, if any.
fn own_folder() -> io::Result<PathBuf> {
    Ok(behind_links(&env::current_exe()?).with_file_name(""))
}

/// Asks the service manager that `setup` named, if any, and says whether it agreed in time.
fn start_service(home: &Home, timeout: Duration) -> bool {
    let uid = Uid::effective();
    let agent = format!("gui/{uid}/dev.approvald.daemon");
    let (program, args): (&str, &[&str]) =
        match fs::read_to_string(home.service_file()).as_deref().map(str::trim) {
            Ok("systemd") => ("systemctl", &["--user", "start", "approvald.service"]),
            Ok("launchd") => ("launchctl", &["kickstart", &agent]),
            _ => return false,
        };
    let mut command = Command::new(program);
    command.args(args).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    command.env_clear().env("PATH", SYSTEM_PATH).env("XDG_RUNTIME_DIR", format!("/run/user/{uid}"));
    let Ok(mut manager) = command.spawn() else { return false };
    let began = Instant::now();
    while matches!(manager.try_wait(), Ok(None)) && began.elapsed() < timeout {
        thread::sleep(POLL);
    }
    let _ = manager.kill();
    manager.wait().is_ok_and(|status| status.success())
}

fn private_file(path: &Path) -> io::Result<File> {
    File::options().create(true).append(true).mode(0o600).open(path)
}

/// A daemon that this process started.
struct Daemon(Option<Child>);

impl Daemon {
    fn spawn(mut command: Command, home: &Home) -> Result<Self, Error> {
        let log = home.log_file();
        if fs::metadata(&log).is_ok_and(|log| log.len() > MAX_LOG_BYTES) {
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

    /// If it has exited, why: usually the last line of its log.
    fn exit_reason(&mut self, home: &Home) -> Option<String> {
        let status = self.0.as_mut()?.try_wait().ok()??;
        // A daemon cannot log that the disk is full, so try whether its log can still grow.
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
