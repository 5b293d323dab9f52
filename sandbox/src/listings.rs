//! Masks the secrets in process listings.
//!
//! `ps` has to run outside the sandbox to see the truth, and there it prints the tokens that other
//! processes were given as arguments. A stand-in masks them before any pipe can disguise them.

use std::{
    env,
    ffi::OsString,
    fs::{self, Permissions},
    io::{self, Write},
    os::unix::{ffi::OsStrExt, fs::PermissionsExt},
    process::{Command, ExitCode, Stdio},
};

use approvald_base::{process::Process, programs};

use crate::{
    error::{At, Error},
    shell::quoted,
    user_dirs::UserDirs,
};

const PROGRAMS: [&str; 3] = ["pgrep", "ps", "pstree"];

/// Puts stand-ins for the listing programs first on the `PATH` of `command`.
pub(crate) fn mask_in(dirs: &UserDirs, command: &mut Command) -> Result<(), Error> {
    let dir = dirs.scratch("listings")?;
    let approvalctl = quoted(dirs.program.as_os_str().as_bytes());
    for name in PROGRAMS {
        let rest = format!(" mask-listing -- {name} \"$@\"\n");
        let stand_in = dir.join(name);
        let script = [b"#!/bin/sh\nexec ", &approvalctl[..], rest.as_bytes()].concat();
        fs::write(&stand_in, script).at(&stand_in)?;
        fs::set_permissions(&stand_in, Permissions::from_mode(0o700)).at(&stand_in)?;
    }
    let rest = dirs.variable("PATH").unwrap_or(programs::SYSTEM_PATH.as_ref());
    let path = env::join_paths([dir.clone()].into_iter().chain(env::split_paths(rest)));
    command.env("PATH", path.map_err(io::Error::other).at(&dir)?);
    Ok(())
}

/// Runs the listing program that `argv` names, and prints its output with the secrets masked.
pub fn run_masked(argv: &[OsString]) -> Result<ExitCode, Error> {
    let name = PROGRAMS.into_iter().find(|name| argv.first().is_some_and(|it| it == name));
    let name = name.ok_or(Error::Missing("the listing program"))?;
    let program = programs::installed(name).ok_or(Error::Missing(name))?;
    let mut command = Command::new(&program);
    let output = command.args(&argv[1..]).stderr(Stdio::inherit()).output().at(&program)?;
    let text = String::from_utf8_lossy(&output.stdout);
    let mut lines: Vec<&str> = text.split_inclusive('\n').collect();
    let mut status = output.status.code().and_then(|code| u8::try_from(code).ok()).unwrap_or(1);
    if name == "pgrep" && status == 0 {
        // The pattern is among the arguments of this process and of those that started it.
        lines.retain(|line| !is_own_line(line));
        if lines.is_empty() {
            status = 1;
        }
    }
    let masked: String = lines.into_iter().map(approvald_redact::mask).collect();
    // A reader such as `head` may have gone, which is no failure.
    let _ = io::stdout().write_all(masked.as_bytes());
    Ok(status.into())
}

/// Whether a line of `pgrep` is about this process, or about one that only passes its command on.
fn is_own_line(line: &str) -> bool {
    let Some((pid, arguments)) = line.split_once(' ') else { return false };
    let Some(own) = Process::current().filter(|_| arguments.contains("pgrep")) else {
        return false;
    };
    let mut pids = own.ancestors().map(|process| process.id.pid).chain([own.id.pid]);
    pids.any(|it| pid.parse() == Ok(it))
}
