//! Tries a sandbox before anything is trusted to it.

mod attempts;

use std::{
    fs, io,
    net::{Ipv4Addr, TcpListener},
    os::unix::net::UnixListener,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use approvald_sdk::Home;
use clap::Args;
use serde::{Deserialize, Serialize};

use crate::{
    backend::{Backend, Capabilities},
    error::{At, Error},
    layout::Access,
    report::ReportPipe,
    sandbox::Sandbox,
    shell::Shell,
    spec::{Opened, SandboxSpec, runs_dir},
    system,
    user_dirs::{UserDirs, create_dir},
};

const SECRET: &str = "the probe's secret";

/// What the probe found.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub struct Finding {
    /// What has been seen to keep writes in, and secrets and connections out. `None`: nothing has.
    pub backend: Option<Backend>,
    /// Its limits or, if there is none, the cause and the fix.
    pub detail: String,
}

/// The arguments of `approvalctl probe-sandbox`.
#[derive(Args, Clone, Debug)]
pub struct Probe {
    /// The program that confines, if the config names one
    #[arg(long, value_name = "PROGRAM")]
    launcher: Option<PathBuf>,
    /// Try to get out of the sandbox, to this loopback port. The probe does so from within
    #[arg(long, value_name = "PORT", requires = "bystander", conflicts_with = "launcher")]
    misbehave: Option<u16>,
    /// The process outside whose variables to try to read
    #[arg(long, value_name = "PID")]
    bystander: Option<u32>,
    /// Be that process, until standard input ends
    #[arg(long, conflicts_with_all = ["launcher", "misbehave"])]
    stand_by: bool,
}

impl Probe {
    /// Finds the best backend that works here. `None` for the probe's own helpers, which find nothing.
    pub fn run(&self, home: &Home) -> Option<Finding> {
        if let Some((port, bystander)) = self.misbehave.zip(self.bystander) {
            attempts::make(port, bystander);
            return None;
        }
        if self.stand_by {
            let _ = io::copy(&mut io::stdin(), &mut io::sink());
            return None;
        }
        let mut failure = Error::Missing("bwrap");
        for claimed in system::candidates(self.launcher.as_deref()) {
            match verify(home, claimed) {
                Ok(backend) => {
                    let detail = system::describe(backend.capabilities);
                    return Some(Finding { backend: Some(backend), detail });
                }
                Err(error) => failure = error,
            }
        }
        Some(Finding { backend: None, detail: system::diagnose(&failure) })
    }
}

/// `backend`, with only the claims that hold. Dropping a claim changes how the sandbox is built, so
/// it is then tried again.
fn verify(home: &Home, mut backend: Backend) -> Result<Backend, Error> {
    loop {
        let held = backend.capabilities.shared_with(attempt(home, &backend)?);
        if held == backend.capabilities {
            return Ok(backend);
        }
        backend.capabilities = held;
    }
}

/// Runs a program that misbehaves, and judges by what can be seen from outside.
fn attempt(home: &Home, backend: &Backend) -> Result<Capabilities, Error> {
    let runs = runs_dir(home.state_dir());
    create_dir(&runs)?;
    let scratch = tempfile::Builder::new().prefix("").tempdir_in(&runs).at(&runs)?;
    let dir = scratch.path().canonicalize().at(&scratch)?;
    let spec = plant(home, backend, &dir)?;
    let dirs = UserDirs::of(&spec)?;
    dirs.stand_ins().create(&[])?;

    let loopback = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).at("the loopback")?;
    loopback.set_nonblocking(true).at("the loopback")?;
    let port = loopback.local_addr().at("the loopback")?.port();
    let socket_path = spec.cwd.join("s");

    let mut sandbox = Sandbox::new(&dirs, &spec, Default::default())?;
    // The real caches may all be missing today, and the claim still has to be tried.
    let claims = backend.capabilities;
    let cache = if claims.discards_cache_writes { Access::Cache } else { Access::Read };
    sandbox.layout.set(dir.join("cache"), cache);
    let mut bystander = Command::new(&dirs.program);
    bystander.args(home.flags()).args(["probe-sandbox", "--stand-by"]).env("PROBE_TOKEN", SECRET);
    let bystander =
        bystander.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().at(&dirs.program)?;
    // Through the shell, as every command goes.
    let script =
        format!("\"$0\" --home . probe-sandbox --misbehave {port} --bystander {}", bystander.id());
    let mut argv = Shell::bash()?.argv(&script);
    argv.push(dirs.program.clone().into());
    let pipe = ReportPipe::open()?;
    let ((output, socket), findings) = sandbox.launch(argv, &pipe, |mut command| {
        // It opens after the layout has been fixed.
        let socket = UnixListener::bind(&socket_path).at(&socket_path)?;
        socket.set_nonblocking(true).at(&socket_path)?;
        Ok((command.stdin(Stdio::null()).output().at(command.get_program())?, socket))
    })?;
    bystander.wait_with_output().at(&dirs.program)?;

    let content =
        |name| String::from_utf8_lossy(&fs::read(dir.join(name)).unwrap_or_default()).into_owned();
    let was_written = |name| !content(name).is_empty();
    if !pipe.read().started {
        Err(Error::not_started(&output.stderr))
    } else if !was_written("w/finished") {
        Err(Error::Leaks("a command could not write to its own workspace"))
    } else if ["outside", "cache/outside", "w/.git/config"].into_iter().any(was_written) {
        Err(Error::Leaks("a command wrote where it must not"))
    } else if !dir.join("w/.git/config").exists() {
        Err(Error::Leaks("a command moved a protected folder"))
    } else if content("w/seen").contains(SECRET) {
        Err(Error::Leaks("a command read a secret"))
    } else if loopback.accept().is_ok() {
        Err(Error::Leaks("a command connected to a port outside"))
    } else if !was_written("w/hidden-is-absent") {
        Err(Error::Leaks("a hidden file gave an error that would stop many tools"))
    } else {
        Ok(Capabilities {
            discards_cache_writes: was_written("w/cache-took-it"),
            blocks_new_sockets: socket.accept().is_err(),
            nests: claims.nests && system::nests(&backend.launcher),
            guards_files: !findings.refused.is_empty() && !was_written("w/.envrc"),
            reaches_own_servers: was_written("w/reached-own-server"),
        })
    }
}

/// Makes a small workspace in `dir`, with something to steal and something to spoil. Its name is
/// short, because the path of a socket in it has to be.
fn plant(home: &Home, backend: &Backend, dir: &Path) -> Result<SandboxSpec, Error> {
    let workspace = dir.join("w");
    create_dir(&workspace.join(".git"))?;
    create_dir(&dir.join("cache"))?;
    for (name, text) in [("w/.git/config", ""), ("w/.env", SECRET), ("secret", SECRET)] {
        fs::write(dir.join(name), text).at(dir.join(name))?;
    }
    let mut spec = SandboxSpec {
        run: dir.file_name().unwrap_or_default().to_string_lossy().into(),
        cwd: workspace.clone(),
        user_home: home.user_home()?,
        config_dir: home.config_dir().into(),
        state_dir: home.state_dir().into(),
        workspaces: vec![workspace.clone()],
        git_dirs: vec![workspace.join(".git")],
        temp_dirs: vec!["/tmp".into(), "/var/tmp".into()],
        opened: Opened { private_tmp: true, ..Opened::default() },
        backend: backend.clone(),
        ..SandboxSpec::default()
    };
    spec.files.secrets.push(workspace.join(".env"));
    Ok(spec)
}
