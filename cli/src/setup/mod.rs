//! `approvalctl setup`, `uninstall` and `doctor`.

mod checks;
pub(crate) mod lasting;
mod offers;
pub(crate) mod plan;
mod purge;
mod remedy;
mod self_test;
mod trial;

use std::{
    io::{self, IsTerminal},
    process::ExitCode,
};

use anyhow::{Result, bail};
use approvald_base::{
    figures::size,
    hosts::{self, Host},
};
use approvald_hosts::wiring::{Draft, Fault, HostConfig, Installation, Ledger, service::Manager};
use approvald_sdk::{Answerer, proto::change};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde_json::json;
use zeroize::Zeroizing;

use self::{
    checks::Check,
    plan::{Consent, Plan},
};
use crate::{
    admit, settings, status,
    ui::{self, Ui, Usage},
};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    consent: Consent,
    /// Wire only this agent, even if it is not installed yet. May be repeated
    #[arg(long, value_name = "HOST", value_parser = host_parser())]
    only: Vec<&'static Host>,
    /// Leave the service manager alone. Hooks then start the daemon when they need it
    #[arg(long)]
    no_service: bool,
    /// On macOS, install the launch agent. It then needs Full Disk Access for projects in folders such as
    /// ~/Documents
    #[arg(long, conflicts_with = "no_service")]
    service: bool,
    /// Read the passphrase from the first line of standard input
    #[arg(long)]
    passphrase_stdin: bool,
}

#[derive(clap::Args)]
pub(crate) struct UninstallArgs {
    #[command(flatten)]
    consent: Consent,
    /// Also delete the journal, the snapshots, the caches, the passphrase and the pairings
    #[arg(long)]
    purge: bool,
}

#[derive(clap::Args)]
pub(crate) struct DoctorArgs {
    /// Try each promise of the sandbox and its gates in a scratch home, and print a report
    #[arg(long)]
    self_test: bool,
}

/// Parses a host's name, and lists the names in the help.
fn host_parser() -> impl TypedValueParser<Value = &'static Host> {
    PossibleValuesParser::new(hosts::ALL.map(|host| host.name))
        .try_map(|name| hosts::named(&name).ok_or("no such host"))
}

fn installation(ui: &Ui) -> Result<Installation> {
    Ok(approvald_hosts::installation(&ui.home, ui.home.user_home()?)?)
}

pub(crate) async fn doctor(ui: &Ui, args: DoctorArgs) -> Result<ExitCode> {
    if args.self_test { self_test::run(ui).await } else { checks::doctor(ui).await }
}

/// The manager that is to run the daemon. A launch agent does not share the terminal's access to
/// protected folders, as a daemon that a hook starts does, so it has to be asked for.
fn manager(args: &Args, installation: &Installation) -> Option<Manager> {
    if args.no_service {
        return None;
    }
    let was_chosen = args.service || Manager::installed(installation).is_some();
    Manager::running().filter(|manager| *manager != Manager::Launchd || was_chosen)
}

pub(crate) async fn setup(ui: &Ui, args: Args) -> Result<ExitCode> {
    lasting::install(&ui.home, args.consent.dry_run)?;
    let installation = installation(ui)?;
    let is_wanted = |config: &HostConfig| {
        if args.only.is_empty() { config.is_present() } else { args.only.contains(&config.host) }
    };
    let configs: Vec<_> = installation.host_configs().filter(is_wanted).collect();
    let manager = manager(&args, &installation);
    let mut plan = Plan::default();
    let service =
        manager.and_then(|it| Some((it, plan.add("Service", it.install(&installation))?)));
    let drafts = configs
        .iter()
        .filter_map(|config| Some((config, plan.add(config.host.title, config.wired())?)));
    let drafts: Vec<_> = drafts.collect();
    if let Some(exit) = plan.put_to_person(ui, &args.consent)? {
        return Ok(exit);
    }

    let mut ledger = Ledger::of(&ui.home);
    let mut checks = Vec::new();
    if let Some((manager, draft)) = &service {
        checks.push(install_service(ui, &installation, &mut ledger, *manager, draft).await?);
    }
    let attended = io::stdin().is_terminal() && !args.consent.yes;
    if attended && !ui.json {
        remedy::offer(ui).await?;
    }
    // A hook is wired only once its cards can be answered, where that can be arranged.
    let answerer = ui.answerer().await?;
    let passphrase = arrange_passphrase(&answerer, args.passphrase_stdin, attended).await?;
    for (config, draft) in &drafts {
        if let Err(error) = ledger.wire(config, draft) {
            plan.failed(config.host.title, &error);
        }
    }

    checks.push(
        trial::card(ui, &answerer, passphrase.as_deref().map(String::as_str), attended).await?,
    );
    checks.push(trial::confinement(ui, &answerer).await?);
    if attended && !ui.json {
        offers::make(ui, &answerer, &configs).await?;
    }
    let wired = configs.into_iter().filter(|config| !plan.has_failed(config.host.title));
    checks.extend(checks::of_hosts(wired, &std::env::current_dir()?, plan.is_whole()));
    checks.extend(plan.failures());
    let guarded = checks.iter().all(Check::is_ok);
    ui.result(&json!({ "ok": guarded, "changes": plan.files(), "checks": checks }), || {
        let next = if guarded {
            "All set. Restart any agent that is running. `approvalctl watch` is your inbox."
        } else {
            "Not everything is in order. After the fixes above, `approvalctl doctor` checks again."
        };
        format!("{}\n{next}", checks::describe(&checks))
    })?;
    Ok(if guarded { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Hands the daemon to the service manager. If that fails, clients go on starting it themselves.
async fn install_service(
    ui: &Ui,
    installation: &Installation,
    ledger: &mut Ledger,
    manager: Manager,
    draft: &Draft,
) -> Result<Check> {
    if draft.changes().next().is_some() || !manager.is_loaded() {
        status::stop_daemon(&ui.home).await?;
        if let Err(error) = ledger.write(draft).and_then(|()| manager.start(installation)) {
            let _ = manager.stop();
            ledger.write(&manager.remove(installation)?)?;
            let fix = "none is needed, as hooks start the daemon; `--no-service` skips this step";
            return Ok(Check::failed("Service", Fault::new(error.to_string(), fix)));
        }
    }
    Ok(checks::of_service(manager))
}

/// Sets the first passphrase if one is given, or is needed and can be asked for. Returns the one
/// that is now known to be right.
async fn arrange_passphrase(
    answerer: &Answerer,
    from_stdin: bool,
    attended: bool,
) -> Result<Option<Zeroizing<String>>> {
    let status = answerer.status().await?;
    let reachable = checks::can_answer(&status);
    let passphrase = if from_stdin {
        let missing = || Usage("there is no passphrase on standard input".into());
        admit::line_of_stdin()?.ok_or_else(missing)?
    } else if !reachable && attended {
        ui::note("There is no desktop here, so you will answer cards with a passphrase.");
        settings::new_passphrase()?
    } else {
        return Ok(None);
    };
    if status.passphrase {
        answerer.admit(&passphrase).await?;
    } else {
        let proposal = answerer.propose(change::Kind::Passphrase(passphrase.to_string()));
        let waits = |card: &approvald_sdk::Card| {
            ui::note(format_args!("Allow card {} to set the passphrase.", card.code));
        };
        let decision = proposal.decision(waits).await?;
        if !decision.outcome().goes_ahead() {
            bail!("the passphrase was not set, and no agent was wired: {}", decision.message);
        }
    }
    Ok(Some(passphrase))
}

pub(crate) async fn uninstall(ui: &Ui, args: UninstallArgs) -> Result<ExitCode> {
    let installation = installation(ui)?;
    let mut ledger = Ledger::of(&ui.home);
    let configs = ledger.host_configs(&installation);
    let mut plan = Plan::default();
    let drafts =
        configs.iter().filter_map(|it| Some((it, plan.add(it.host.title, ledger.unwired(it))?)));
    let drafts: Vec<_> = drafts.collect();
    let manager = Manager::installed(&installation);
    let service = manager.and_then(|it| Some((it, plan.add("Service", it.remove(&installation))?)));
    let mut removal = purge::Removal::default();
    removal.add("Programs", lasting::files(&ui.home)?, &mut plan);
    if args.purge {
        removal.add("State", purge::state_of(&ui.home), &mut plan);
    }
    if let Some(exit) = plan.put_to_person(ui, &args.consent)? {
        return Ok(exit);
    }

    for (config, draft) in &drafts {
        if let Err(error) = ledger.unwire(config, draft) {
            plan.failed(config.host.title, &error);
        }
    }
    if let Some((manager, draft)) = &service {
        if let Err(error) = manager.stop() {
            ui::note(format_args!("approvalctl: {error}"));
        }
        ledger.write(draft)?;
        manager.forget();
    }
    status::stop_daemon(&ui.home).await?;

    // A hook that is still wired needs its programs, and the next try needs the ledger.
    let freed = if plan.is_whole() { removal.carry_out()? } else { 0 };

    let failures: Vec<_> = plan.failures().collect();
    let value = json!({
        "ok": plan.is_whole(), "changes": plan.files(), "checks": failures, "deleted_bytes": freed,
    });
    ui.result(&value, || {
        let (config, state) = (ui.home.config_file(), ui.home.state_dir().display());
        let left = if args.purge && plan.is_whole() {
            format!("Deleted {} in all. Your settings stay in {}.", size(freed), config.display())
        } else {
            format!(
                "Your settings stay in {}, and your journal and snapshots in {state}. `--purge` deletes those.",
                config.display()
            )
        };
        format!(
            "{}approvald has stopped{}. Restart any agent that is running.\n{left}",
            checks::describe(&failures),
            if plan.is_whole() { ", and its hooks are gone" } else { "" },
        )
    })?;
    Ok(plan.exit_code())
}
