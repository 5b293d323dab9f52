//! Finds the programs that have files open for writing.

use std::{collections::HashSet, path::PathBuf};

use approvald_base::process::Process;

pub(super) struct Writer {
    pub path: PathBuf,
    pub pid: u32,
    pub program: String,
}

/// The other processes that have one of `paths` open for writing, as far as this user may know.
pub(super) fn writers(paths: &HashSet<PathBuf>) -> Vec<Writer> {
    let open = open_for_writing(paths).into_iter().filter(|(pid, _)| *pid != std::process::id());
    open.filter_map(|(pid, path)| Some(Writer { path, pid, program: Process::find(pid)?.name }))
        .collect()
}

#[cfg(target_os = "linux")]
fn open_for_writing(paths: &HashSet<PathBuf>) -> Vec<(u32, PathBuf)> {
    use std::os::unix::fs::MetadataExt;

    use crate::storage::files;

    let mut found = Vec::new();
    for process in files::list("/proc".as_ref()) {
        let pid = process.file_name().and_then(|name| name.to_str()?.parse().ok());
        let Some(pid) = pid else { continue };
        for descriptor in files::list(&process.join("fd")) {
            // The link's own mode tells how the file was opened.
            if let Ok(path) = descriptor.read_link()
                && paths.contains(&path)
                && descriptor.symlink_metadata().is_ok_and(|link| link.mode() & 0o200 != 0)
            {
                found.push((pid, path));
            }
        }
    }
    found
}

#[cfg(not(target_os = "linux"))]
fn open_for_writing(paths: &HashSet<PathBuf>) -> Vec<(u32, PathBuf)> {
    let Some(lsof) = approvald_base::programs::in_system("lsof") else { return Vec::new() };
    let user = rustix::process::geteuid().as_raw().to_string();
    let listed = std::process::Command::new(lsof).args(["-nPw", "-Fpan", "-u", &user]).output();
    let listed = listed.map(|output| output.stdout).unwrap_or_default();
    // Each line is a letter and a value: `p` starts a process, and `a` and `n` tell of one file.
    let mut found = Vec::new();
    let mut pid = 0;
    let mut is_written = false;
    for line in String::from_utf8_lossy(&listed).lines() {
        match line.split_at_checked(1) {
            Some(("p", value)) => pid = value.parse().unwrap_or_default(),
            Some(("a", value)) => is_written = value == "w" || value == "u",
            Some(("n", value)) if is_written && paths.contains(&PathBuf::from(value)) => {
                found.push((pid, value.into()));
            }
            _ => {}
        }
    }
    found
}
