//! The shells that run a line, and the way a `cd` gets out of one.

use std::{
    env,
    ffi::OsString,
    path::{Path, PathBuf},
    process::Command,
};

use crate::Error;
use approvald_base::programs;

/// The flag by which `approvalctl confine` prints its last directory to descriptor 3.
pub const KEEP_CD: &str = "--keep-cd";

/// A shell that reads no start-up file and takes no function or option from the environment.
#[derive(Clone, Debug)]
pub struct Shell {
    program: PathBuf,
    flags: &'static [&'static str],
}

impl Shell {
    /// Bash, as which every line is judged.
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

/// A line for bash or zsh that runs the argv of a confined decision, and then changes to the
/// directory in which the command ended. Output and exit status are the command's.
///
/// The directory only ever passes through a variable, and `cd` runs none of the person's hooks,
/// since those would load a project's files outside the sandbox. `None` if `argv` is not such an argv.
pub fn keeping_cd(argv: &[String]) -> Option<String> {
    let (flags, line) = argv.split_at(argv.iter().position(|word| word == "--")?);
    let words = flags.iter().map(String::as_str).chain([KEEP_CD]);
    let run = shlex::try_join(words.chain(line.iter().map(String::as_str))).ok()?;
    Some(format!(
        "{{ approvald_dir=$({run} 3>&1 >&4 4>&-); approvald_status=$?; }} 4>&1; \
         case $approvald_dir in /*) builtin cd ${{ZSH_VERSION:+-q}} -- \"$approvald_dir\";; esac; \
         (exit $approvald_status)"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_directory_is_never_read_as_code() {
        let parent = tempfile::tempdir().unwrap();
        let dir = parent.path().join("a'; echo ran; $(echo ran) *");
        std::fs::create_dir(&dir).unwrap();
        let launcher = r#"echo out; printf %s "$3" >&3; exit 7"#;
        let argv = ["sh", "-c", launcher, "confine", "--", dir.to_str().unwrap()].map(String::from);
        let line = format!("cd() {{ echo hook; }}; {}; echo $?; pwd", keeping_cd(&argv).unwrap());
        let output = Shell::bash().unwrap().command(&line).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stdout), format!("out\n7\n{}\n", dir.display()));
    }

    #[test]
    fn a_start_up_file_in_the_environment_does_not_run() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "echo start-up").unwrap();
        let mut command = Shell::bash().unwrap().command("echo line");
        command.env("BASH_ENV", file.path()).env("BASH_FUNC_echo%%", "() { :; }");
        assert_eq!(command.output().unwrap().stdout, b"line\n");
    }
}
