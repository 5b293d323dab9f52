//! Why bubblewrap does not work here, and the commands that would put that right.

use std::{fs, path::Path};

use approvald_base::programs;

use crate::error::Error;

const SHIPPED_PROFILE: &str = "/usr/share/apparmor/extra-profiles/bwrap-userns-restrict";
const PROFILE: &str = "/etc/apparmor.d/bwrap-userns-restrict";
/// How each package manager installs bubblewrap.
const INSTALLS: [&[&str]; 5] = [
    &["apt-get", "install", "--yes", "bubblewrap"],
    &["dnf", "install", "--assumeyes", "bubblewrap"],
    &["pacman", "--sync", "--noconfirm", "bubblewrap"],
    &["zypper", "install", "--no-confirm", "bubblewrap"],
    &["apk", "add", "bubblewrap"],
];

/// What the remedy depends on.
trait Machine {
    fn has_program(&self, name: &str) -> bool;
    fn has_file(&self, path: &str) -> bool;
    /// Whether the kernel's setting `name` is `value`.
    fn is_set(&self, name: &str, value: &str) -> bool;
}

struct ThisMachine;

impl Machine for ThisMachine {
    fn has_program(&self, name: &str) -> bool {
        programs::on_path(name).is_some()
    }

    fn has_file(&self, path: &str) -> bool {
        Path::new(path).exists()
    }

    fn is_set(&self, name: &str, value: &str) -> bool {
        fs::read_to_string(format!("/proc/sys/{name}")).is_ok_and(|it| it.trim() == value)
    }
}

/// The commands that root has to run for a sandbox that does not work. None, if none is known to help.
pub fn remedy() -> Vec<Vec<&'static str>> {
    remedy_for(&ThisMachine)
}

fn remedy_for(machine: &impl Machine) -> Vec<Vec<&'static str>> {
    let mut commands = Vec::new();
    if !machine.has_program("bwrap") {
        let install = INSTALLS.iter().find(|words| machine.has_program(words[0]));
        commands.extend(install.map(|words| words.to_vec()));
    }
    if machine.is_set("kernel/apparmor_restrict_unprivileged_userns", "1") {
        // Ubuntu 24.04 only ships the profile. Later versions have it in place.
        if !machine.has_file(PROFILE) {
            if !machine.has_file(SHIPPED_PROFILE) {
                commands.push(vec!["apt-get", "install", "--yes", "apparmor-profiles"]);
            }
            commands.push(vec!["install", "-m", "0644", SHIPPED_PROFILE, PROFILE]);
        }
        commands.push(vec!["apparmor_parser", "-r", PROFILE]);
    }
    if machine.is_set("kernel/unprivileged_userns_clone", "0") {
        commands.push(vec!["sysctl", "kernel.unprivileged_userns_clone=1"]);
    }
    if machine.is_set("user/max_user_namespaces", "0") {
        commands.push(vec!["sysctl", "user.max_user_namespaces=10000"]);
    }
    commands
}

/// Why there is no sandbox, and the fix.
pub(crate) fn diagnose(error: &Error) -> String {
    let cause = match error {
        Error::Missing("bwrap") => "bubblewrap is not installed".into(),
        _ => error.to_string(),
    };
    let commands: Vec<_> = remedy().iter().map(|it| format!("sudo {}", it.join(" "))).collect();
    let fix = match error {
        Error::NotStarted(complaint) if complaint.contains("Unknown option") => {
            "This bubblewrap is too old. Install version 0.5 or later.".into()
        }
        Error::Missing("bwrap") | Error::NotStarted(_) if !commands.is_empty() => {
            format!("`approvalctl setup` offers to run: `{}`.", commands.join(" && "))
        }
        Error::Missing("bwrap") => "Install the `bubblewrap` package, or give its path as \
                                    `bubblewrap` under [sandbox] in the config."
            .into(),
        Error::NotStarted(_) => "bubblewrap needs user namespaces and a /proc of its own. A \
                                 container has to allow both; in a disposable one, `approvalctl \
                                 mode always` does without the sandbox."
            .into(),
        _ => String::from("Put that right, and it is tried again within a minute."),
    };
    format!("{}. {fix}", cause.trim_end_matches('.'))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A machine with these programs, files and settings.
    impl Machine for &[&str] {
        fn has_program(&self, name: &str) -> bool {
            self.contains(&name)
        }

        fn has_file(&self, path: &str) -> bool {
            self.contains(&path)
        }

        fn is_set(&self, name: &str, value: &str) -> bool {
            self.contains(&&*format!("{name}={value}"))
        }
    }

    fn programs_run(machine: &[&str]) -> Vec<String> {
        remedy_for(&machine).iter().map(|it| format!("{} {}", it[0], it[it.len() - 1])).collect()
    }

    #[test]
    fn each_machine_gets_only_the_steps_that_it_lacks() {
        let restricted = "kernel/apparmor_restrict_unprivileged_userns=1";
        let (copy, load) = (format!("install {PROFILE}"), format!("apparmor_parser {PROFILE}"));
        assert_eq!(
            programs_run(&["apt-get", restricted]),
            ["apt-get bubblewrap", "apt-get apparmor-profiles", &copy, &load]
        );
        assert_eq!(programs_run(&["bwrap", restricted, SHIPPED_PROFILE]), [&*copy, &load]);
        assert_eq!(programs_run(&["bwrap", restricted, PROFILE]), [load]);
        assert_eq!(programs_run(&["dnf"]), ["dnf bubblewrap"]);
        assert!(programs_run(&["bwrap", "apt-get"]).is_empty());
    }

    #[test]
    fn an_old_bubblewrap_is_named_as_the_cause() {
        let error = Error::not_started(b"bwrap: Unknown option --perms");
        assert!(diagnose(&error).contains("version 0.5"));
    }
}
