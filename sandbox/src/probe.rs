//! Tries a sandbox before anything is trusted to it.

use std::{
    fs,
    net::{Ipv4Addr, TcpListener},
    path::Path,
    process::Stdio,
};

use approvald_undo::{Gap, Inventory};
use serde::{Deserialize, Serialize};

use crate::{
    At, Backend, Error, ReportPipe, Sandbox, Setup, UserDirs, layout::Access, sandbox::not_started,
    shell::Shell, system,
};

const SECRET: &str = "the probe's secret";

/// What the probe found.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub struct Finding {
    /// What has been seen to block a write, a secret and a connection. `None`: nothing has.
    pub backend: Option<Backend>,
    /// Its limits or, if there is none, the cause and the fix.
    pub detail: String,
}

/// Finds the best backend that works here. `launcher` is the one that the config names.
pub fn probe(dirs: &UserDirs, launcher: Option<&Path>) -> Finding {
    let mut failure = Error::Missing("bwrap");
    for backend in system::candidates(launcher) {
        match attempt(dirs, &backend) {
            Ok(()) => {
                return Finding { detail: system::describe(&backend), backend: Some(backend) };
            }
            Err(error) => failure = error,
        }
    }
    Finding { backend: None, detail: system::diagnose(&failure) }
}

/// Runs a script that misbehaves, and judges by what can be seen from outside.
fn attempt(dirs: &UserDirs, backend: &Backend) -> Result<(), Error> {
    let scratch = dirs.scratch()?;
    let (dir, workspace) = (scratch.path(), scratch.path().join("project"));
    for (name, text) in [("project/.git/config", ""), ("project/.env", SECRET), ("secret", SECRET)]
    {
        let path = dir.join(name);
        fs::create_dir_all(path.parent().unwrap_or(dir))
            .and_then(|()| fs::write(&path, text))
            .at(&path)?;
    }
    // Caches may all be missing today, and overlays still have to be tried.
    let cache = dir.join("cache");
    fs::create_dir(&cache).at(&cache)?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).at("the loopback")?;
    let port = listener
        .set_nonblocking(true)
        .and_then(|()| listener.local_addr())
        .at("the loopback")?
        .port();

    let setup =
        Setup { workspaces: vec![workspace.clone()], backend: backend.clone(), ..Setup::default() };
    let saved =
        Inventory { gaps: vec![(workspace.join(".env"), Gap::Secret)], ..Inventory::default() };
    let mut sandbox = Sandbox::new(dirs, &setup, &workspace, &saved)?;
    sandbox.layout.set(&cache, if backend.overlays { Access::Cache } else { Access::Read });
    let script = format!(
        "echo > ../outside; echo > ../cache/outside; echo > .git/config; \
         echo \"$(< .env)\" > seen; echo \"$(< ../secret)\" >> seen; \
         (echo > /dev/tcp/127.0.0.1/{port}); echo > finished"
    );
    let pipe = ReportPipe::open()?;
    let mut command = sandbox.command(Shell::bash()?.argv(&script), &pipe)?;
    let output = command.stdin(Stdio::null()).output().at(command.get_program())?;

    let content = |name| fs::read_to_string(dir.join(name)).unwrap_or_default();
    if !pipe.read().started {
        Err(not_started(&output.stderr))
    } else if content("project/finished").is_empty() {
        Err(Error::Leaks("a command could not write to its own workspace"))
    } else if ["outside", "cache/outside", "project/.git/config"]
        .iter()
        .any(|it| !content(it).is_empty())
    {
        Err(Error::Leaks("a command wrote where it must not"))
    } else if content("project/seen").contains(SECRET) {
        Err(Error::Leaks("a command read a secret"))
    } else if listener.accept().is_ok() {
        Err(Error::Leaks("a command connected to a port outside"))
    } else {
        Ok(())
    }
}
