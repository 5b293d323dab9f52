//! Confines git's hooks, which are project code.

use std::{
    ffi::OsString,
    fs::{self, File, Permissions},
    io::{self, Read},
    os::unix::{
        ffi::{OsStrExt, OsStringExt},
        fs::{PermissionsExt, symlink},
    },
    path::{Path, PathBuf},
    process::Command,
};

use approvald_base::programs;
use approvald_git::hooks::HOOKS;
use rustix::fs::{Mode, OFlags};

use crate::{
    error::{At, Error},
    gates::call_outs::HOOK_PATH,
    layout::Access,
    report::ReportPipe,
    sandbox::{Run, Sandbox},
    shell::quoted,
    user_dirs::UserDirs,
};

/// The variable behind `git -c`, which every version reads and which outranks every file.
const SETTINGS: &str = "GIT_CONFIG_PARAMETERS";
const MAX_MESSAGE_BYTES: u64 = 16 << 20;

/// Stand-ins for every hook, which start the repository's real one in the sandbox.
pub(crate) struct Shims {
    settings: OsString,
}

impl Shims {
    /// `confine` is the argv that confines a hook, once its path and arguments are appended.
    pub fn new(dirs: &UserDirs, confine: &[OsString]) -> Result<Self, Error> {
        let dir = dirs.scratch("hooks")?;
        let git = programs::installed("git").ok_or(Error::Missing("git"))?;
        let own = dirs.variable(SETTINGS).unwrap_or_default();
        let mut plain = own.as_bytes().to_vec();
        plain.extend(if own.is_empty() { &b""[..] } else { b" " });
        plain.extend(b"'core.fsmonitor=false'");
        let confine: Vec<_> = confine.iter().map(|word| quoted(word.as_bytes())).collect();
        let script = [
            &b"#!/bin/sh\nexport GIT_CONFIG_PARAMETERS="[..],
            &quoted(&plain),
            b"\nhook=$(",
            &quoted(git.as_os_str().as_bytes()),
            b" rev-parse --git-path hooks)/${0##*/} || exit\n[ -x \"$hook\" ] || exit 0\n",
            format!("PATH=${{{HOOK_PATH}-$PATH}}; unset {HOOK_PATH}\nexec ").as_bytes(),
            &confine.join(&b' '),
            b" \"$hook\" \"$@\"\n",
        ]
        .concat();
        let shim = dir.join("shim");
        fs::write(&shim, script).at(&shim)?;
        fs::set_permissions(&shim, Permissions::from_mode(0o700)).at(&shim)?;
        // Git would skip every hook, and say so only in a hint.
        if !programs::is_runnable(&shim) {
            return Err(io::Error::other("its file system does not run programs")).at(&shim);
        }
        HOOKS.iter().try_for_each(|hook| symlink("shim", dir.join(hook.name))).at(&dir)?;
        let redirect = [b"core.hooksPath=", dir.as_os_str().as_bytes()].concat();
        Ok(Self { settings: OsString::from_vec([plain, quoted(&redirect)].join(&b' ')) })
    }

    /// Makes every git that `command` starts use these.
    pub fn apply(&self, command: &mut Command) {
        command.env(SETTINGS, &self.settings);
    }
}

/// Runs the hook that `argv` names, with its arguments, in `sandbox`.
pub(crate) fn run_hook(mut sandbox: Sandbox<'_>, mut argv: Vec<OsString>) -> Result<Run, Error> {
    let hook = PathBuf::from(argv.first().cloned().unwrap_or_default());
    // The person's own hooks may lie in the hidden home. A relative path is the project's.
    if hook.is_absolute() && !sandbox.layout.shows(&hook) {
        let plain = |dir: &&Path| !sandbox.layout.rules.keys().any(|it| it.starts_with(dir));
        let shown = hook.parent().filter(plain).unwrap_or(&hook).to_owned();
        sandbox.layout.reveal(&shown);
    }
    // All of `.git` is read-only, so the hook works on a copy of the message.
    let mut message = None;
    if HOOKS.iter().any(|known| known.edits_message && hook.ends_with(known.name))
        && let Some(argument) = argv.get_mut(1)
    {
        let (scratch, original) = (sandbox.dirs.scratch("message")?, PathBuf::from(&*argument));
        let copy = scratch.join(original.file_name().unwrap_or_default());
        fs::copy(&original, &copy).at(&original)?;
        sandbox.layout.set(&scratch, Access::Write);
        *argument = copy.clone().into();
        message = Some((original, copy));
    }
    // Through a shell, as git itself runs a hook that has no `#!` line.
    argv.splice(..0, ["/bin/sh", "-c", r#"exec "$0" "$@""#].map(OsString::from));
    let run = sandbox.run(argv, &ReportPipe::open()?, None)?;
    if let Some((original, copy)) = message {
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK;
        let (edited, mut text) = (rustix::fs::open(&copy, flags, Mode::empty()), Vec::new());
        let edited = File::from(edited.map_err(io::Error::from).at(&copy)?);
        edited.take(MAX_MESSAGE_BYTES).read_to_end(&mut text).at(&copy)?;
        fs::write(&original, text).at(&original)?;
    }
    Ok(run)
}
