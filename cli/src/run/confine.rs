//! `approvalctl confine`, which a confined decision names in place of the command.
//!
//! It never calls the daemon: a host's own sandbox may forbid sockets.

use std::{
    env,
    ffi::OsString,
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    process::ExitCode,
    time::Duration,
};

use anyhow::{Context, Result};
use approvald_base::text::escape;
use approvald_sandbox::{Report, ReportPipe, Sandbox, Setup, UserDirs, git, shell::Shell};
use approvald_terminal::Job;
use approvald_undo::{Inventory, Label, Scope, Store};

use super::{explain, not_run};
use crate::ui::{self, Ui};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Test the sandbox, and print what was found
    #[arg(long)]
    probe: bool,
    /// The request, under which the snapshot is kept
    #[arg(long, required_unless_present = "probe", default_value = "", hide_default_value = true)]
    id: String,
    /// The request's code
    #[arg(long, default_value = "")]
    code: String,
    /// How long the command may wait for terminal input
    #[arg(long, value_name = "SECS", default_value_t = 0)]
    input_wait: u64,
    #[command(flatten)]
    setup: Setup,
    /// Run the line outside the sandbox, and only git's hooks inside
    #[arg(long)]
    hooks_only: bool,
    /// The command is a git hook and its arguments
    #[arg(long, conflicts_with = "hooks_only")]
    hook: bool,
    /// Print the directory in which the line ends to descriptor 3
    #[arg(long)]
    keep_cd: bool,
    /// The shell line
    #[arg(last = true, required_unless_present = "probe")]
    words: Vec<OsString>,
}

pub(crate) fn confine(ui: &Ui, args: &Args) -> Result<ExitCode> {
    let dirs = UserDirs::new(&ui.home.user_home()?, ui.home.config_dir(), ui.home.state_dir())?;
    if args.probe {
        let found = approvald_sandbox::probe(&dirs, args.setup.backend.launcher.as_deref());
        ui::print(serde_json::to_string(&found)?)?;
        return Ok(if found.backend.is_some() { ExitCode::SUCCESS } else { ExitCode::FAILURE });
    }
    let run = || {
        let cwd = env::current_dir().context("the working directory cannot be found")?;
        let (status, report) =
            if args.hooks_only { outside(ui, &dirs, args) } else { inside(ui, &dirs, args, &cwd) }?;
        if args.keep_cd {
            keep_cd(args, &report, &cwd);
        }
        anyhow::Ok(status)
    };
    Ok(run().unwrap_or_else(|error| not_run(&error)).into())
}

impl Args {
    fn command(&self) -> String {
        self.words.join(" ".as_ref() as &std::ffi::OsStr).to_string_lossy().into()
    }

    fn line(&self, pipe: &ReportPipe) -> String {
        if self.keep_cd { pipe.reporting_directory(&self.command()) } else { self.command() }
    }

    fn limit(&self) -> Duration {
        Duration::from_secs(self.input_wait)
    }
}

/// Saves the workspace, runs the command in the sandbox, and notes what it changed.
fn inside(ui: &Ui, dirs: &UserDirs, args: &Args, cwd: &Path) -> Result<(u8, Report)> {
    let (store, setup, command) =
        (Store::in_state_dir(ui.home.state_dir()), &args.setup, args.command());
    let way_out = || explain::way_out(&ui.home, setup, (!args.hook).then_some(&command));
    let refuse = |cause: String| anyhow::anyhow!("{}. {}", cause.trim_end_matches('.'), way_out());
    let saved = match setup.workspaces.first() {
        None => Ok(Inventory::default()),
        // The daemon has taken it, and hears of the end from the host.
        Some(_) if setup.nested => store.inventory(&args.id),
        Some(project) => store.begin(
            Label::new(&args.id, &args.code, &command),
            Scope { workspace: project.clone(), paths: setup.workspaces.clone() },
            approvald_git::tracked,
        ),
    };
    let saved = saved
        .map_err(|cause| refuse(format!("the workspace could not be saved for undo: {cause}")))?;

    let ran = Sandbox::new(dirs, setup, cwd, &saved).and_then(|sandbox| {
        if args.hook {
            return git::run_hook(sandbox, args.words.clone(), Some(args.limit()));
        }
        let pipe = ReportPipe::open()?;
        sandbox.run(Shell::bash()?.argv(&args.line(&pipe)), pipe, Some(args.limit()))
    });
    if !setup.workspaces.is_empty()
        && !setup.nested
        && let Err(cause) = store.finish(&saved.id)
    {
        let cause = cause.to_string();
        ui::note(format_args!(
            "approvald: what the command changed was not recorded: {}",
            escape(&cause)
        ));
    }
    let run = ran.map_err(|cause| refuse(cause.to_string()))?;
    explain::interruption(run.ending, args.limit());
    explain::confined(&run, cwd, way_out);
    Ok((run.ending.status, run.report))
}

/// Runs a line that writes to git, with the repository's hooks confined.
fn outside(ui: &Ui, dirs: &UserDirs, args: &Args) -> Result<(u8, Report)> {
    let mut confine: Vec<OsString> = vec![env::current_exe()?.into()];
    confine.extend(ui.home.flags());
    confine.extend(["confine".into(), "--hook".into(), format!("--id={}-hook", args.id).into()]);
    confine.push(format!("--input-wait={}", args.input_wait).into());
    confine.extend(args.setup.flags().into_iter().chain(["--".into()]));
    let shims = git::Shims::new(dirs, &confine).with_context(|| {
        let way_out = explain::way_out(&ui.home, &args.setup, Some(&args.command()));
        format!("git's hooks could not be confined ({way_out})")
    })?;
    let pipe = ReportPipe::open()?;
    let mut command = Shell::bash()?.command(&args.line(&pipe));
    shims.apply(&mut command);
    let ending = Job { input_wait: Some(args.limit()), ..Job::new(command) }.run()?;
    explain::interruption(ending, args.limit());
    Ok((ending.status, pipe.read()))
}

/// Tells the host's shell where the line ended, if that is somewhere it could have gone unasked.
fn keep_cd(args: &Args, report: &Report, cwd: &Path) {
    let roots: Vec<PathBuf> = [&args.setup.workspaces[..], &args.setup.temp_dirs].concat();
    if let Some(dir) = report.directory_within(&roots).filter(|dir| dir != cwd) {
        // The shell then stays where it is.
        let _ = fs::write("/dev/fd/3", dir.as_os_str().as_bytes());
    }
}
