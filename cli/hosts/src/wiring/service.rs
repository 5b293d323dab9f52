//! The daemon as a user service, under systemd or launchd.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use rustix::process::geteuid;

use super::{Draft, Error, Installation};

// `systemd` and `launchd` in this crate are links to the top of the repository, so that
// `cargo package` includes the templates.
const SERVICE: &str = include_str!("../../systemd/approvald.service");
const SOCKET: &str = include_str!("../../systemd/approvald.socket");
const PLIST: &str = include_str!("../../launchd/dev.approvald.daemon.plist");
const UNITS: [&str; 2] = ["approvald.socket", "approvald.service"];
const LABEL: &str = "dev.approvald.daemon";
/// `launchctl bootout` returns before the job has gone, and until then it cannot be loaded again.
const BOOTOUT_TIMEOUT: Duration = Duration::from_secs(10);
const RETRY_EVERY: Duration = Duration::from_millis(250);

/// A service manager.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Manager {
    /// A user instance of systemd.
    Systemd,
    /// The login session of launchd.
    Launchd,
}

impl Manager {
    /// The manager that answers for this user, if one does.
    pub fn running() -> Option<Self> {
        if cfg!(target_os = "macos") {
            run(&["launchctl", "print", &domain()]).ok().map(|()| Self::Launchd)
        } else {
            run(&["systemctl", "--user", "show-environment"]).ok().map(|()| Self::Systemd)
        }
    }

    /// The manager that `setup` gave the daemon to.
    pub fn installed(installation: &Installation) -> Option<Self> {
        let name = fs::read_to_string(installation.home.service_file()).ok()?;
        [Self::Systemd, Self::Launchd].into_iter().find(|manager| manager.name() == name.trim())
    }

    /// Its name.
    pub fn name(self) -> &'static str {
        match self {
            Self::Systemd => "systemd",
            Self::Launchd => "launchd",
        }
    }

    /// The changes that install the service. None if it is installed already.
    pub fn install(self, installation: &Installation) -> Result<Draft, Error> {
        let mut draft = Draft::default();
        for (path, text) in self.files(installation)? {
            draft.edit(&path, |_| Ok(text))?;
        }
        Ok(draft)
    }

    /// The changes that remove it.
    pub fn remove(self, installation: &Installation) -> Result<Draft, Error> {
        let mut draft = Draft::default();
        for (path, _) in self.files(installation)? {
            draft.remove(&path)?;
        }
        Ok(draft)
    }

    /// Starts the installed service, now and at each login. No other daemon may be running.
    pub fn start(self, installation: &Installation) -> Result<(), Error> {
        match self {
            Self::Systemd => {
                systemctl("daemon-reload", &[])?;
                systemctl("enable", &UNITS)?;
                systemctl("restart", &UNITS)
            }
            Self::Launchd => {
                let _ = self.stop();
                let (plist, began) = (plist(installation), Instant::now());
                loop {
                    match run(&["launchctl", "bootstrap", &domain(), &plist.to_string_lossy()]) {
                        Err(_) if began.elapsed() < BOOTOUT_TIMEOUT => thread::sleep(RETRY_EVERY),
                        done => return done,
                    }
                }
            }
        }
    }

    /// Stops the service, now and for later logins.
    pub fn stop(self) -> Result<(), Error> {
        match self {
            Self::Systemd => systemctl("disable", &["--now", UNITS[0], UNITS[1]]),
            Self::Launchd => run(&["launchctl", "bootout", &format!("{}/{LABEL}", domain())]),
        }
    }

    /// Whether the manager would start the daemon for a client.
    pub fn is_loaded(self) -> bool {
        match self {
            Self::Systemd => systemctl("is-active", &UNITS[..1]).is_ok(),
            Self::Launchd => run(&["launchctl", "print", &format!("{}/{LABEL}", domain())]).is_ok(),
        }
    }

    /// Tells the manager that the service's files are gone.
    pub fn forget(self) {
        if self == Self::Systemd {
            let _ = systemctl("daemon-reload", &[]);
        }
    }

    fn files(self, installation: &Installation) -> Result<Vec<(PathBuf, String)>, Error> {
        let home = &installation.home;
        let argv = installation.argv(&installation.approvalctl, &["daemon"])?;
        let text = |path: PathBuf| path.to_string_lossy().into_owned();
        let mut files = match self {
            Self::Systemd => {
                let config = env::var_os("XDG_CONFIG_HOME").map(PathBuf::from);
                let config = config.filter(|dir| dir.is_absolute());
                let dir = config.unwrap_or(installation.user_home.join(".config"));
                let words: Vec<_> = argv.iter().map(|word| systemd_word(word)).collect();
                // The colon keeps systemd from expanding variables.
                let start = format!(":{}", words.join(" "));
                let socket = |path| text(path).replace('%', "%%");
                let sockets = fill(
                    SOCKET,
                    &[
                        ("%S/approvald/ask/sock", &socket(home.ask_socket())),
                        ("%S/approvald/answer/sock", &socket(home.answer_socket())),
                    ],
                )?;
                let service = fill(SERVICE, &[("%h/.cargo/bin/approvald", &start)])?;
                let unit = |name| dir.join("systemd/user").join(name);
                vec![(unit(UNITS[0]), sockets), (unit(UNITS[1]), service)]
            }
            Self::Launchd => {
                let words: String = argv.iter().map(|word| plist_string(word)).collect();
                let agent = fill(
                    PLIST,
                    &[
                        ("<string>/usr/local/bin/approvald</string>", &words),
                        ("<string>/dev/null</string>", &plist_string(&text(home.log_file()))),
                    ],
                )?;
                vec![(plist(installation), agent)]
            }
        };
        files.push((home.service_file(), format!("{}\n", self.name())));
        Ok(files)
    }
}

/// `template` with each placeholder replaced by its value. The templates are working units, so the
/// placeholders are their default paths. Each must stand there once, and in this order.
fn fill(template: &str, values: &[(&'static str, &str)]) -> Result<String, Error> {
    let mut filled = String::new();
    let mut rest = template;
    for &(placeholder, value) in values {
        match rest.split_once(placeholder) {
            Some((before, after)) if template.matches(placeholder).count() == 1 => {
                filled.extend([before, value]);
                rest = after;
            }
            _ => return Err(Error::Template(placeholder)),
        }
    }
    Ok(filled + rest)
}

fn domain() -> String {
    format!("gui/{}", geteuid().as_raw())
}

fn plist(installation: &Installation) -> PathBuf {
    installation.user_home.join(Path::new("Library/LaunchAgents").join(format!("{LABEL}.plist")))
}

fn systemd_word(word: &str) -> String {
    format!("\"{}\"", word.replace('\\', "\\\\").replace('"', "\\\"").replace('%', "%%"))
}

fn plist_string(text: &str) -> String {
    let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    format!("<string>{text}</string>")
}

fn systemctl(verb: &str, args: &[&str]) -> Result<(), Error> {
    run(&[&["systemctl", "--user", verb], args].concat())
}

fn run(argv: &[&str]) -> Result<(), Error> {
    let why = match Command::new(argv[0]).args(&argv[1..]).stdin(Stdio::null()).output() {
        Ok(done) if done.status.success() => return Ok(()),
        Ok(done) => String::from_utf8_lossy(&done.stderr).trim().into(),
        Err(cause) => cause.to_string(),
    };
    Err(Error::Service { command: argv.join(" "), why })
}

#[cfg(test)]
mod tests {
    use approvald_sdk::Home;

    use super::*;

    #[test]
    fn a_template_that_has_lost_a_placeholder_is_an_error() {
        assert_eq!(fill("a=A b=B.", &[("A", "B"), ("B", "2")]).unwrap(), "a=B b=2.");
        for template in ["a=moved", "a=A # or A"] {
            assert!(matches!(fill(template, &[("A", "1")]), Err(Error::Template("A"))));
        }
    }

    #[test]
    fn the_launch_agent_parses_and_keeps_odd_paths_whole() {
        let user_home = PathBuf::from("/Users/R&D <1>");
        let installation = Installation {
            approvalctl: user_home.join("bin/approvalctl"),
            hook: user_home.join("bin/approvald-hook"),
            adapters: &[],
            home: Home::at(user_home.join("state")),
            user_home,
        };
        let (path, text) = Manager::Launchd.files(&installation).unwrap().remove(0);
        assert!(path.ends_with("Library/LaunchAgents/dev.approvald.daemon.plist"));
        let agent: serde_json::Value = ::plist::from_bytes(text.as_bytes()).unwrap();
        assert_eq!(agent["Label"], LABEL);
        assert_eq!(
            agent["ProgramArguments"],
            serde_json::json!([
                "/Users/R&D <1>/bin/approvalctl",
                "--home",
                "/Users/R&D <1>/state",
                "daemon"
            ])
        );
        assert_eq!(agent["StandardErrorPath"], "/Users/R&D <1>/state/daemon.log");
        assert!(agent["EnvironmentVariables"]["PATH"].as_str().unwrap().contains("homebrew"));
        assert_eq!(agent["KeepAlive"]["SuccessfulExit"], false);
    }
}
