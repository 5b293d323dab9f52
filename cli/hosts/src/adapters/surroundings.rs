//! The host's own process and settings, for what its payloads leave out.

use std::{env, path::PathBuf};

use approvald_base::{hosts::Host, process::Process};

/// The settings folder as the host itself finds it. A hook has the host's environment.
pub(super) fn settings_dir(host: &Host) -> PathBuf {
    host.dir(&env::home_dir().unwrap_or_default())
}

/// The process of the host that started this hook.
pub(super) fn host_process() -> Option<Process> {
    Process::current()?.agent()
}

/// Whether `args` hold one of these flags, alone or with `=VALUE`.
pub(super) fn has_flag(args: &[String], flags: &[&str]) -> bool {
    args.iter().filter_map(|arg| arg.split('=').next()).any(|arg| flags.contains(&arg))
}
