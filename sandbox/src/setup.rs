//! What the daemon decides about a sandbox, as it travels on a command line.

use std::{ffi::OsString, path::PathBuf};

use clap::Args;
use serde::{Deserialize, Serialize};

/// Everything about one sandbox that is not read off the machine when it starts.
#[derive(Args, Clone, Debug, Default, Eq, PartialEq)]
pub struct Setup {
    /// A work tree that the command may change. The first is its project.
    #[arg(long = "workspace", value_name = "DIR")]
    pub workspaces: Vec<PathBuf>,
    /// A directory of the repository's own data.
    #[arg(long = "git-dir", value_name = "DIR")]
    pub git_dirs: Vec<PathBuf>,
    /// A scratch directory, shared with programs outside.
    #[arg(long = "temp", value_name = "DIR")]
    pub temp_dirs: Vec<PathBuf>,
    /// It starts within an agent's own sandbox.
    #[arg(long)]
    pub nested: bool,
    /// What confines.
    #[command(flatten)]
    pub backend: Backend,
    /// What the person has changed for this project.
    #[command(flatten)]
    pub opened: Opened,
}

/// The means of confinement that the probe has seen to work.
#[derive(Args, Clone, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
pub struct Backend {
    /// The program that confines.
    #[arg(long, value_name = "PROGRAM")]
    pub launcher: Option<PathBuf>,
    /// Caches take writes, and keep none.
    #[arg(long)]
    pub overlays: bool,
    /// Landlock blocks sockets outside, even those opened after the command starts.
    #[arg(long)]
    pub landlock: bool,
}

/// The person's changes to one project's sandbox. Paths are absolute.
#[derive(Args, Clone, Debug, Default, Eq, PartialEq)]
pub struct Opened {
    /// A path that it may read.
    #[arg(long, value_name = "PATH")]
    pub read: Vec<PathBuf>,
    /// A path that it may change.
    #[arg(long, value_name = "PATH")]
    pub write: Vec<PathBuf>,
    /// It may read the workspace's secret files.
    #[arg(long)]
    pub env_files: bool,
    /// A loopback port outside that it may connect to.
    #[arg(long = "port", value_name = "PORT")]
    pub ports: Vec<u16>,
    /// A variable that it gets although it looks secret.
    #[arg(long = "variable", value_name = "NAME")]
    pub variables: Vec<String>,
    /// It gets empty scratch directories of its own.
    #[arg(long)]
    pub private_tmp: bool,
}

impl Setup {
    /// Whether this process is within an agent's sandbox that forbids sockets, approvald's too.
    pub fn is_cut_off(&self) -> bool {
        self.nested && crate::system::network_is_forbidden()
    }

    /// The flags that parse back to this.
    pub fn flags(&self) -> Vec<OsString> {
        let (backend, opened) = (&self.backend, &self.opened);
        let mut flags = Vec::new();
        for (name, paths) in [
            ("--workspace", &self.workspaces[..]),
            ("--git-dir", &self.git_dirs),
            ("--temp", &self.temp_dirs),
            ("--launcher", backend.launcher.as_slice()),
            ("--read", &opened.read),
            ("--write", &opened.write),
        ] {
            flags.extend(paths.iter().flat_map(|path| [name.into(), path.into()]));
        }
        flags.extend(opened.ports.iter().map(|port| format!("--port={port}").into()));
        flags.extend(opened.variables.iter().map(|name| format!("--variable={name}").into()));
        for (name, set) in [
            ("--nested", self.nested),
            ("--overlays", backend.overlays),
            ("--landlock", backend.landlock),
            ("--env-files", opened.env_files),
            ("--private-tmp", opened.private_tmp),
        ] {
            flags.extend(set.then(|| name.into()));
        }
        flags
    }
}

#[cfg(test)]
mod tests {
    use clap::{Command, FromArgMatches};

    use super::*;

    #[test]
    fn flags_parse_back_to_the_same_setup() {
        let full = Setup {
            workspaces: vec!["/a b".into(), "/c=d".into()],
            git_dirs: vec!["/g".into()],
            temp_dirs: vec!["/tmp".into()],
            nested: true,
            backend: Backend { launcher: Some("/l".into()), overlays: true, landlock: true },
            opened: Opened {
                read: vec!["/r".into()],
                write: vec!["/w".into()],
                env_files: true,
                ports: vec![1, 5432],
                variables: vec!["--nested".into()],
                private_tmp: true,
            },
        };
        for setup in [full, Setup::default()] {
            let parser = Setup::augment_args(Command::new("confine").no_binary_name(true));
            let parsed = parser.try_get_matches_from(setup.flags()).unwrap();
            assert_eq!(Setup::from_arg_matches(&parsed).unwrap(), setup);
        }
    }
}
