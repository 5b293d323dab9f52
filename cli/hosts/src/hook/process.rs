//! The host's own process, for what its payloads leave out. Linux and macOS differ only here.

use std::os::unix::process::parent_id;

/// A running program.
pub(crate) struct Process {
    parent: u32,
    pub(crate) args: Vec<String>,
    /// Its input and output are a terminal.
    pub(crate) on_terminal: bool,
}

impl Process {
    /// The hook's nearest ancestor that is not a shell.
    pub(crate) fn of_host() -> Option<Self> {
        let mut process = Self::find(parent_id())?;
        while matches!(process.args.first()?.rsplit('/').next(), Some("sh" | "bash" | "zsh")) {
            process = Self::find(process.parent)?;
        }
        Some(process)
    }

    /// Whether it was given one of these flags, alone or with `=VALUE`.
    pub(crate) fn has_flag(&self, flags: &[&str]) -> bool {
        self.args.iter().filter_map(|arg| arg.split('=').next()).any(|arg| flags.contains(&arg))
    }

    #[cfg(target_os = "linux")]
    fn find(pid: u32) -> Option<Self> {
        use std::fs;

        let read = |name| {
            let bytes = fs::read(format!("/proc/{pid}/{name}")).ok()?;
            Some(String::from_utf8_lossy(&bytes).into_owned())
        };
        let is_terminal = |fd: u8| {
            fs::read_link(format!("/proc/{pid}/fd/{fd}")).is_ok_and(|file| {
                file.starts_with("/dev/pts") || file.to_string_lossy().starts_with("/dev/tty")
            })
        };
        Some(Self {
            parent: read("stat")?.rsplit_once(") ")?.1.split(' ').nth(1)?.parse().ok()?,
            args: read("cmdline")?.split_terminator('\0').map(String::from).collect(),
            on_terminal: is_terminal(0) && is_terminal(1),
        })
    }

    #[cfg(not(target_os = "linux"))]
    fn find(pid: u32) -> Option<Self> {
        let listing = std::process::Command::new("/bin/ps")
            .args(["-ww", "-o", "ppid=,tty=,args=", "-p", &pid.to_string()])
            .output()
            .ok()?;
        let listing = String::from_utf8_lossy(&listing.stdout);
        let mut words = listing.split_whitespace();
        Some(Self {
            parent: words.next()?.parse().ok()?,
            on_terminal: words.next()?.starts_with("tty"),
            args: words.map(String::from).collect(),
        })
    }
}
