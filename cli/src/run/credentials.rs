//! Fetches the values of credential sets, once their use has been allowed.

use std::{
    env,
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use approvald_sdk::proto::CredentialSource;
use approvald_terminal::{Secret, fetch};

/// Time enough to unlock a vault.
const SOURCE_LIMIT: Duration = Duration::from_secs(30);

/// Gives `command` each source's variable, and returns the values. `limit` shortens the time that a
/// source gets, unless it is zero.
pub(super) fn inject(
    command: &mut Command,
    sources: &[CredentialSource],
    home: &Path,
    cwd: &Path,
    limit: Duration,
) -> Result<Vec<Secret>> {
    let limit = if limit.is_zero() { SOURCE_LIMIT } else { limit.min(SOURCE_LIMIT) };
    let mut values = Vec::new();
    for CredentialSource { variable, command: argv } in sources {
        let (program, arguments) = argv.split_first().context("a credential has no command")?;
        // A source runs outside the sandbox, so it is never looked for in the project.
        let mut source =
            Command::new(program.strip_prefix("~/").map_or(program.into(), |it| home.join(it)));
        source
            .args(arguments)
            .current_dir(home)
            .env("PATH", env::join_paths(search_path(home, cwd))?);
        let value = fetch(source, limit)
            .map_err(|cause| anyhow!("the source of {variable}, `{program}`, {cause}"))?;
        command.env(variable, OsStr::from_bytes(&value));
        values.push(value);
    }
    Ok(values)
}

fn search_path(home: &Path, cwd: &Path) -> Vec<PathBuf> {
    let roots = approvald_git::workspace(cwd, home).roots;
    let in_project = |dir: &Path| roots.iter().any(|root| dir.starts_with(root));
    env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .filter(|dir| dir.is_absolute() && !in_project(dir))
        .filter(|dir| dir.canonicalize().is_ok_and(|real| !in_project(&real)))
        .collect()
}
