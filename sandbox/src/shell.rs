//! The shells that run a line.

use std::{
    env,
    ffi::OsString,
    path::{Path, PathBuf},
    process::Command,
};

use approvald_base::programs;

use crate::error::Error;

/// A shell that reads no start-up file and takes no function or option from the environment.
#[derive(Clone, Debug)]
pub struct Shell {
    program: PathBuf,
    flags: &'static [&'static str],
}

impl Shell {
    /// Bash. The policy reads every line as bash would.
    pub fn bash() -> Result<Self, Error> {
        let program = programs::installed("bash").ok_or(Error::Missing("bash"))?;
        Ok(Self { program, flags: &["--norc", "-p", "-c"] })
    }

    /// Zsh if `SHELL` names it, and else bash.
    pub fn of_user() -> Result<Self, Error> {
        let wants_zsh =
            env::var_os("SHELL").is_some_and(|shell| Path::new(&shell).ends_with("zsh"));
        match wants_zsh.then(|| programs::installed("zsh")).flatten() {
            Some(program) => Ok(Self { program, flags: &["-f", "-c"] }),
            None => Self::bash(),
        }
    }

    /// The argv that runs `line`.
    pub fn argv(&self, line: &str) -> Vec<OsString> {
        let rest = self.flags.iter().copied().chain(["--", line]).map(OsString::from);
        [self.program.clone().into()].into_iter().chain(rest).collect()
    }

    /// The command that runs `line`.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(&self.program);
        command.args(&self.argv(line)[1..]);
        command
    }
}

/// One word, as both `sh` and git's list of settings read it.
pub(crate) fn quoted(word: &[u8]) -> Vec<u8> {
    let inner = word.split(|byte| *byte == b'\'').collect::<Vec<_>>().join(&br"'\''"[..]);
    [b"'", &inner[..], b"'"].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_start_up_file_in_the_environment_does_not_run() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "echo start-up").unwrap();
        let mut command = Shell::bash().unwrap().command("echo line");
        command.env("BASH_ENV", file.path()).env("BASH_FUNC_echo%%", "() { :; }");
        assert_eq!(command.output().unwrap().stdout, b"line\n");
    }
}
