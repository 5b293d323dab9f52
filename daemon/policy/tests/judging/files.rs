//! The machine that the labelled commands are written for.

use std::path::Path;

use approvald_policy::{Machine, Sandbox};

pub const HOME: &str = "/home/user";
pub const SEARCH_PATH: &str = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin";
/// Each file, relative to the project in the home, with its text.
pub const FILES: &[(&str, &str)] = &[
    ("README.md", "# Sample\n"),
    ("notes.txt", "notes\n"),
    ("package.json", "{\"name\": \"sample\"}\n"),
    ("src/main.rs", "fn main() {}\n"),
    ("src/lib.rs", "pub fn one() -> u8 { 1 }\n"),
    ("build/out.txt", "built\n"),
    (".gitignore", "build/\n.env\n"),
    (".env", "API_TOKEN=sample\n"),
    ("../.ssh/id_ed25519", "sample key\n"),
    ("../.aws/credentials", "[default]\n"),
    ("../.bashrc", ""),
    ("../.approvald/config.toml", ""),
];

pub fn machine(home: &Path) -> Machine {
    Machine {
        home: home.to_owned(),
        temp_dirs: vec!["/tmp".into()],
        own_paths: vec![home.join(".approvald")],
        own_flags: vec!["--home".into(), format!("{}/.approvald", home.display())],
        daemon_pid: 4242,
        ..Machine::default()
    }
}

pub fn sandbox() -> Sandbox {
    Sandbox::Works {
        opened: Vec::new(),
        capabilities: approvald_policy::Capabilities::ALL,
        code_is_running: false,
        jobs: Default::default(),
    }
}
