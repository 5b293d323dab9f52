//! The supervisor's commands: `confine`, which a confined decision names in place of its command,
//! and `confine-hook`, which stands in for git's hooks.

use std::{env, ffi::OsString, fs, os::unix::ffi::OsStrExt, path::PathBuf, process::ExitCode};

use anyhow::{Result, anyhow};
use approvald_base::text::escape;
use approvald_sandbox::{Error, Front, LeftRunning, Outcome, Probe, Supervisor};
use approvald_sdk::{Home, args::HomeArgs};

use super::{explain, not_run};
use crate::ui;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Print the directory in which the line ends to descriptor 3
    #[arg(long)]
    keep_cd: bool,
    /// The ticket from the decision
    ticket: String,
    /// The shell line that the ticket is for
    #[arg(last = true, required = true)]
    line: String,
}

#[derive(clap::Args)]
pub(crate) struct HookArgs {
    /// The run of the git command
    parent: String,
    /// The hook and its arguments
    #[arg(last = true, required = true)]
    argv: Vec<OsString>,
}

pub(crate) fn confine(home: &HomeArgs, args: &Args) -> ExitCode {
    let run = || {
        refuse_late_flags(env::args_os())?;
        let home = home.resolve(Home::of_launcher)?;
        let front = Front::split()?;
        let redeemed = Supervisor::redeem(&home, &args.ticket, &args.line);
        let outcome = supervise(&home, redeemed, Some(&args.line), |supervisor| {
            let on_job = |left: LeftRunning| {
                explain::job(&left, supervisor.spec());
                if args.keep_cd {
                    print_directory(left.directory);
                }
                front.release(left.ending.status);
            };
            supervisor.run_line(&args.line, args.keep_cd, &on_job)
        })?;
        if args.keep_cd {
            print_directory(outcome.directory);
        }
        anyhow::Ok(outcome.ending.status)
    };
    run().unwrap_or_else(|error| not_run(&error)).into()
}

pub(crate) fn confine_hook(home: &HomeArgs, args: &HookArgs) -> ExitCode {
    let run = || {
        let home = home.resolve(Home::of_launcher)?;
        let redeemed = Supervisor::for_git_hook(&home, &args.parent, &args.argv);
        let outcome = supervise(&home, redeemed, None, |supervisor| {
            supervisor.run_git_hook(args.argv.clone())
        })?;
        anyhow::Ok(outcome.ending.status)
    };
    run().unwrap_or_else(|error| not_run(&error)).into()
}

/// Tests the sandbox, and prints what was found.
pub(crate) fn probe(home: &Home, probe: &Probe) -> Result<ExitCode> {
    let Some(found) = probe.run(home) else { return Ok(ExitCode::SUCCESS) };
    ui::print(serde_json::to_string(&found)?)?;
    Ok(if found.backend.is_some() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// A host's rule lets out every line that starts with our launcher. So no word after that may name
/// another daemon, which could describe any sandbox that it liked.
fn refuse_late_flags(words: impl Iterator<Item = OsString>) -> Result<()> {
    let mut own = words.skip_while(|word| word != "confine").take_while(|word| word != "--");
    match own.find(|word| word.as_bytes().starts_with(b"-") && word != "--keep-cd") {
        Some(flag) => Err(anyhow!("{} has to come before `confine`", flag.display())),
        None => Ok(()),
    }
}

/// Runs the command, has the daemon clean up, and tells the command's reader what got in its way.
fn supervise(
    home: &Home,
    redeemed: Result<Supervisor, Error>,
    line: Option<&str>,
    run: impl FnOnce(&Supervisor) -> Result<Outcome, Error>,
) -> Result<Outcome> {
    let refusal = |home: &Home, cause: Error| match cause {
        Error::Ticket(_) => anyhow!("{cause}."),
        _ => {
            anyhow!("{}. {}", cause.to_string().trim_end_matches('.'), explain::way_out(home, line))
        }
    };
    let supervisor = redeemed.map_err(|cause| refusal(home, cause))?;
    let outcome = run(&supervisor);
    match supervisor.end(outcome.as_ref().ok()) {
        Ok(report) => explain::clean_up(&report, &supervisor.spec().cwd),
        Err(cause) => ui::note(format_args!(
            "approvald: the command's end was not recorded: {}",
            escape(&cause.to_string())
        )),
    }
    let home = supervisor.home();
    let outcome = outcome.map_err(|cause| refusal(&home, cause))?;
    explain::interruption(outcome.ending, supervisor.spec().input_wait);
    if let Some(obstacles) = &outcome.obstacles {
        let way_out = || explain::way_out(&home, line);
        explain::obstacles(obstacles, outcome.ending, supervisor.spec(), way_out);
    }
    Ok(outcome)
}

/// Tells the host's shell where the line ended. If that fails, the shell stays where it is.
fn print_directory(directory: Option<PathBuf>) {
    if let Some(dir) = directory.filter(|dir| !env::current_dir().is_ok_and(|here| here == *dir)) {
        let _ = fs::write("/dev/fd/3", dir.as_os_str().as_bytes());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_flag_after_the_launcher_names_another_daemon() {
        let passes = |line: &str| refuse_late_flags(line.split(' ').map(OsString::from)).is_ok();
        assert!(passes("approvalctl --home /h confine --keep-cd 1a -- --home"));
        assert!(!passes("approvalctl confine --home /h 1a -- make"));
        assert!(!passes("approvalctl confine 1a --home=/h -- make"));
        assert!(!passes("approvalctl confine --home confine 1a -- make"));
    }
}
