//! A copy of the programs that outlasts npm's.
//!
//! `npx` empties its cache, and a version manager drops its packages with each Node. So `setup` wires a
//! copy, and from then on the package's `approvalctl` only keeps that up to date, and runs it.

use std::{
    env, fs,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use approvald_sdk::Home;

use crate::ui;

/// `approvalctl` comes last, since its version stands for all three.
const PROGRAMS: [&str; 3] = ["approvald", "approvald-hook", "approvalctl"];
const DIR: &str = ".local/share/approvald/bin";

/// The folder of the running programs, if they are part of an npm package.
fn package_dir() -> Option<PathBuf> {
    let program = env::current_exe().and_then(fs::canonicalize).ok()?;
    program.parent().filter(|dir| dir.iter().any(|name| name == "node_modules")).map(Path::to_owned)
}

fn copy_dir(home: &Home) -> Result<PathBuf> {
    Ok(home.user_home()?.join(DIR))
}

/// The folder of the copy, if there is one.
pub(super) fn files(home: &Home) -> Result<Vec<PathBuf>> {
    Ok(Some(copy_dir(home)?).into_iter().filter(|dir| dir.exists()).collect())
}

/// For `setup`: where the programs would not last, makes the copy and becomes it.
pub(super) fn install(home: &Home, is_dry_run: bool) -> Result<()> {
    let Some(package) = package_dir() else { return Ok(()) };
    let dir = copy_dir(home)?;
    if is_dry_run {
        ui::note(format_args!(
            "The programs would be copied to {}, and wired there.",
            dir.display()
        ));
        return Ok(());
    }
    copy(&package, &dir)?;
    ui::note(format_args!(
        "npm's folders do not last, so the programs are now in {}.",
        dir.display()
    ));
    become_copy(&dir)
}

/// For any command of the package's: becomes the copy if there is one, after upgrading it.
pub(crate) fn hand_over(home: &Home) -> Result<()> {
    let Some(package) = package_dir() else { return Ok(()) };
    let dir = copy_dir(home)?;
    if !dir.exists() {
        return Ok(());
    }
    if version_in(&dir) < Some(env!("CARGO_PKG_VERSION").parse()?) {
        copy(&package, &dir)?;
    }
    become_copy(&dir)
}

fn version_in(dir: &Path) -> Option<semver::Version> {
    let output = Command::new(dir.join("approvalctl")).arg("--version").output().ok()?;
    String::from_utf8_lossy(&output.stdout).split_whitespace().last()?.parse().ok()
}

/// Each program is replaced in one step, so a hook never finds half of one.
fn copy(from: &Path, to: &Path) -> Result<()> {
    let failed = || format!("the programs cannot be copied to {}", to.display());
    fs::create_dir_all(to).with_context(failed)?;
    for name in PROGRAMS {
        let new = tempfile::NamedTempFile::new_in(to).with_context(failed)?;
        fs::copy(from.join(name), &new).with_context(failed)?;
        new.as_file().sync_all().with_context(failed)?;
        new.into_temp_path().persist(to.join(name)).with_context(failed)?;
    }
    Ok(())
}

fn become_copy(dir: &Path) -> Result<()> {
    let program = dir.join("approvalctl");
    // A home that itself lies in a `node_modules` would go round for ever.
    if package_dir() == dir.canonicalize().ok() {
        return Ok(());
    }
    let cause = Command::new(&program).args(env::args_os().skip(1)).exec();
    Err(cause).with_context(|| format!("{} cannot be run", program.display()))
}
