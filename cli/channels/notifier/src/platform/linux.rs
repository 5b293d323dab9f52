//! Finds the person's X11 or Wayland desktop.

use std::{
    collections::BTreeMap,
    env,
    ffi::OsString,
    fs,
    os::{
        linux::net::SocketAddrExt,
        unix::net::{SocketAddr, UnixStream},
    },
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use approvald_base::programs;
use approvald_sdk::Home;
use rustix::process::{Signal, geteuid, set_parent_process_death_signal};
use tokio::{process::Command, time::timeout};

use crate::{
    desktop::{Desktop, is_default_home},
    program::{kdialog, zenity},
};

type Environment = BTreeMap<&'static str, OsString>;

/// What a dialog needs to find the desktop and match its look. None of these loads code.
const VARIABLES: [&str; 10] = [
    "DISPLAY",
    "WAYLAND_DISPLAY",
    "XAUTHORITY",
    "XDG_RUNTIME_DIR",
    "XDG_CURRENT_DESKTOP",
    "XDG_SESSION_TYPE",
    "DBUS_SESSION_BUS_ADDRESS",
    "KDE_SESSION_VERSION",
    "GDK_SCALE",
    "QT_SCALE_FACTOR",
];

/// Why no dialog can be shown.
#[derive(Debug, thiserror::Error)]
pub enum NoDesktop {
    #[error(
        "no desktop was found; on one, run `systemctl --user import-environment DISPLAY \
         WAYLAND_DISPLAY XAUTHORITY`, or start approvald there"
    )]
    NoDisplay,
    #[error("no dialog program was found; install zenity or kdialog")]
    NoProgram,
}

/// The desktop in the daemon's own environment, or else the one in the user manager's.
pub async fn find(home: &Home) -> Result<Desktop, NoDesktop> {
    let mut environment = select(|name| env::var_os(name));
    if !is_up(&environment) && is_default_home(home) {
        environment = user_manager().await.unwrap_or_default();
    }
    if !is_up(&environment) {
        return Err(NoDesktop::NoDisplay);
    }

    // Only system folders are searched: a program that an agent put on `PATH` could answer every card.
    let zenity = programs::installed("zenity").map(|path| (zenity::at(&path), path));
    let kdialog = programs::installed("kdialog").map(|path| (&kdialog::PROGRAM, path));
    let on_kde = environment.get("XDG_CURRENT_DESKTOP").is_some_and(|name| name == "KDE");
    let found = if on_kde { kdialog.or(zenity) } else { zenity.or(kdialog) };
    let (program, path) = found.ok_or(NoDesktop::NoProgram)?;

    // Without an address, GTK and Qt would start a bus of their own and leave it running.
    let mut bus = OsString::from("unix:path=");
    bus.push(
        environment.get("XDG_RUNTIME_DIR").map_or(Path::new("/dev/null"), Path::new).join("bus"),
    );
    environment.entry("DBUS_SESSION_BUS_ADDRESS").or_insert(bus);
    environment.insert("LC_ALL", "C.UTF-8".into());
    environment.extend(home.user_home().map(|dir| ("HOME", dir.into())));
    Ok(Desktop { program, path, environment })
}

/// Whether a display server listens where `environment` says.
pub fn is_up(environment: &Environment) -> bool {
    let wayland = environment.get("WAYLAND_DISPLAY").is_some_and(|name| {
        let dir = environment.get("XDG_RUNTIME_DIR").map(PathBuf::from).unwrap_or_default();
        UnixStream::connect(dir.join(name)).is_ok()
    });
    let display = environment.get("DISPLAY").and_then(|display| display.to_str());
    wayland || display.is_some_and(is_x11_up)
}

fn is_x11_up(display: &str) -> bool {
    let Some((host, screen)) = display.rsplit_once(':') else { return false };
    if !matches!(host, "" | "unix") {
        // It is forwarded over the network, so only showing a dialog can tell.
        return true;
    }
    let number = screen.split_once('.').map_or(screen, |(number, _)| number);
    let socket = format!("/tmp/.X11-unix/X{number}");
    let connect_abstract = || UnixStream::connect_addr(&SocketAddr::from_abstract_name(&socket)?);
    UnixStream::connect(&socket).is_ok() || connect_abstract().is_ok()
}

/// How long a process has run or waited for a processor. It must not have been reaped.
pub fn time_busy(pid: u32) -> Duration {
    let times = fs::read_to_string(format!("/proc/{pid}/schedstat")).unwrap_or_default();
    times.split(' ').take(2).filter_map(|time| time.parse().ok()).map(Duration::from_nanos).sum()
}

/// Makes the dialog close even if this process is killed.
#[expect(unsafe_code, reason = "the signal can only be set between fork and exec")]
pub fn kill_with_parent(command: &mut Command) {
    // SAFETY: the closure makes one system call, and neither allocates nor locks.
    unsafe { command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::KILL))?)) };
}

/// The desktop's variables as systemd knows them. The daemon may lack them: a service starts before
/// the desktop does, and a daemon that a hook started has no environment.
async fn user_manager() -> Option<Environment> {
    let mut command = Command::new(programs::installed("systemctl")?);
    command.args(["--user", "show-environment"]).stdin(Stdio::null()).kill_on_drop(true);
    command.env_clear().env("XDG_RUNTIME_DIR", format!("/run/user/{}", geteuid().as_raw()));
    let output = timeout(Duration::from_secs(1), command.output()).await.ok()?.ok()?;
    Some(listed(&String::from_utf8_lossy(&output.stdout)))
}

fn listed(lines: &str) -> Environment {
    select(|name| {
        let value = lines.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('='))?;
        let quoted = value.strip_prefix("$'").and_then(|value| value.strip_suffix('\''));
        Some(quoted.unwrap_or(value).into())
    })
}

fn select(value: impl Fn(&str) -> Option<OsString>) -> Environment {
    let set = |name| Some((name, value(name).filter(|value| !value.is_empty())?));
    VARIABLES.into_iter().filter_map(set).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_desktops_variables_are_taken_from_the_user_manager() {
        let environment = listed(
            "LD_PRELOAD=/x.so\nDISPLAY_X=1\nDISPLAY=:7\nXAUTHORITY=$'/a b/auth'\nGDK_SCALE=\n",
        );
        assert_eq!(
            environment,
            [("DISPLAY", ":7".into()), ("XAUTHORITY", "/a b/auth".into())].into()
        );
    }
}
