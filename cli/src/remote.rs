//! `approvalctl pair`, `accept`, `listen`, `devices` and `relay`: answering from another machine.

use std::{
    io::{self, IsTerminal},
    net::{IpAddr, Ipv4Addr},
    path::PathBuf,
    process::ExitCode,
    time::Duration,
};

use anyhow::{Result, bail};
use approvald_base::text::{duration, escape};
use approvald_relay::{
    Error, link,
    listen::{self, News},
    mailbox::{DEFAULT_MEMORY_MIB, DEFAULT_PORT, Server},
    pairing::{self, CODE_LIFETIME, Invitation, Paired},
    protocol::{Code, Url, qr},
    site,
};
use approvald_sdk::{
    Answerer, Word,
    proto::{Device, Role, change::Kind},
};
use serde_json::{Value, json};
use tokio::signal::unix::{SignalKind, signal};

use crate::{
    admit::Admit,
    phone::{PhoneArgs, Site},
    settings,
    table::{LongCell, local_time, table},
    ui::{self, DONE, Ui, Usage},
};

#[derive(clap::Args)]
pub(crate) struct PairArgs {
    /// The relay: https://HOST, or http://127.0.0.1:PORT. A phone needs none
    #[arg(long, value_name = "URL", required_unless_present = "phone")]
    relay: Option<String>,
    #[command(flatten)]
    phone: PhoneArgs,
    /// How long the code works
    #[arg(long, value_name = "SECS", default_value_t = CODE_LIFETIME.as_secs())]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=CODE_LIFETIME.as_secs()))]
    timeout: u64,
    #[command(flatten)]
    side: Side,
}

#[derive(clap::Args)]
pub(crate) struct AcceptArgs {
    /// What `approvalctl pair` shows on the other machine
    #[arg(required = true)]
    code: Vec<String>,
    /// This machine's address for the relay, if it is not the one in the code
    #[arg(long, value_name = "URL")]
    relay: Option<String>,
    #[command(flatten)]
    side: Side,
}

/// What both sides of a pairing take.
#[derive(clap::Args)]
struct Side {
    /// What the other machine will call this one [default: the host name]
    #[arg(long)]
    name: Option<String>,
    #[command(flatten)]
    admit: Admit,
}

#[derive(clap::Args)]
pub(crate) struct DevicesArgs {
    #[command(subcommand)]
    command: Option<DevicesCommand>,
}

#[derive(clap::Subcommand)]
enum DevicesCommand {
    /// List the pairings
    List,
    /// End every pairing with a machine or a phone
    Remove { name: String },
}

#[derive(clap::Subcommand)]
pub(crate) enum RelayCommand {
    /// Run a relay, in the foreground. It speaks plain HTTP
    Serve {
        /// The port; 0 takes a free one
        #[arg(long, default_value_t = DEFAULT_PORT)]
        port: u16,
        /// The address to listen on
        #[arg(long, value_name = "IP", default_value_t = Ipv4Addr::LOCALHOST.into())]
        bind: IpAddr,
        /// The most memory that messages may take
        #[arg(long, value_name = "MIB", default_value_t = DEFAULT_MEMORY_MIB)]
        #[arg(value_parser = clap::builder::RangedU64ValueParser::<usize>::new().range(1..))]
        memory: usize,
    },
    /// Write the files of the phone's page, for a static host that you trust
    Page {
        /// The folder to write them to
        dir: PathBuf,
    },
    /// Send cards to the paired approvers. Only the daemon can start it
    #[command(hide = true)]
    Link,
}

pub(crate) async fn pair(ui: &Ui, args: PairArgs) -> Result<ExitCode> {
    let relay: Option<Url> = args.relay.map(|url| url.parse()).transpose().map_err(usage)?;
    let (answerer, name) = (args.side.connect(ui).await?, args.side.name());
    // The site serves the phone until this returns. The daemon's relay link then takes its port.
    let (invitation, site) = match relay {
        Some(relay) if !args.phone.phone => (Invitation::post(&ui.home, relay, &name).await?, None),
        relay => {
            let site = Site::open(ui, &answerer, args.phone, relay).await?;
            (site.invite(&ui.home, &name).await?, Some(site))
        }
    };
    let stopped = stopped()?;
    tokio::pin!(stopped);
    let code = invitation.code();
    match &site {
        Some(site) => {
            let (link, advice) = (site.link(code), site.advice());
            let json = json!({"type": "link", "link": link, "advice": advice});
            ui.result(&json, || invite(&link, site.instruction(), args.timeout))?;
            advice.iter().for_each(|advice| ui::note(format_args!("\n{advice}")));
        }
        None => {
            let how = "On the machine that is to answer, run `approvalctl accept` with this code";
            let json = json!({"type": "code", "code": code.to_string()});
            ui.result(&json, || invite(&code.to_string(), how, args.timeout))?;
        }
    }
    let accepted = tokio::select! {
        accepted = invitation.accepted(Duration::from_secs(args.timeout)) => Some(accepted),
        () = &mut stopped => None,
    };
    invitation.close().await;
    let Some(paired) = accepted.transpose()? else { bail!("stopped; the code no longer works") };
    tokio::select! {
        exit = save(ui, &answerer, paired) => exit,
        () = stopped => bail!("stopped before the pairing was confirmed"),
    }
}

pub(crate) async fn accept(ui: &Ui, args: AcceptArgs) -> Result<ExitCode> {
    // A code that was pasted with a break arrives as several arguments. The parser names that slip.
    let mut code: Code = args.code.join(" ").parse().map_err(usage)?;
    if let Some(relay) = args.relay {
        code.relay = relay.parse().map_err(usage)?;
    }
    let answerer = args.side.connect(ui).await?;
    save(ui, &answerer, pairing::accept(&ui.home, code, &args.side.name()).await?).await
}

pub(crate) async fn listen(ui: &Ui) -> Result<ExitCode> {
    let status = ui.answerer().await?.status().await?;
    let has_desktop = status.desktop.is_some_and(|desktop| desktop.available);
    let hint = match (has_desktop, status.passphrase) {
        (true, _) => "They appear as dialogs.",
        (false, true) => "Answer them with `approvalctl watch`.",
        (false, false) => {
            "Nobody can answer them yet: run `approvalctl passphrase`, then `approvalctl watch`."
        }
    };
    let as_json = ui.json;
    let tell = move |news: News| {
        // Cards must get through even when nobody reads this any more.
        let _ = ui::print(match news {
            news if as_json => json!(news).to_string(),
            News::Listening { host, relay } => {
                format!("Listening for cards from {host} through {relay}. {hint}")
            }
            News::Queued { host, code, preview, .. } => format!("{code}  {host} asks: {preview}"),
            News::Settled { code, outcome, .. } => format!("{code}  {outcome}"),
            News::Problem { host, message } => format!("{host}: {message}"),
        });
    };
    let Err(error) = listen::run(&ui.home, tell).await;
    Err(match error {
        Error::Daemon(error) => error.into(),
        error => error.into(),
    })
}

pub(crate) async fn devices(ui: &Ui, args: DevicesArgs) -> Result<ExitCode> {
    let answerer = ui.answerer().await?;
    if let Some(DevicesCommand::Remove { name }) = args.command {
        answerer.remove_device(&name).await?;
        return ui.result(&json!({"removed": name}), || {
            format!("Removed {}. It has not been told; end the pairing there too.", escape(&name))
        });
    }
    let devices = answerer.devices().await?;
    let row = |device: &Device| {
        let Device { name, relay, safety_number, paired_at, phone, .. } = device.clone();
        let (role, url) = match phone {
            Some(phone) => ("phone", phone.page),
            None => (device.role().word(), relay),
        };
        [name, role.into(), local_time(paired_at), format!("{url}  {safety_number}")]
    };
    ui.result(&devices.iter().map(public).collect::<Vec<_>>(), || {
        let if_empty =
            "No machine is paired. `approvalctl pair --phone` or `--relay URL` starts a pairing.";
        let headings = ["NAME", "ROLE", "PAIRED", "URL AND SAFETY NUMBER"];
        table(headings, devices.iter().map(row), if_empty, LongCell::Below)
    })
}

pub(crate) async fn relay(ui: &Ui, command: RelayCommand) -> Result<ExitCode> {
    match command {
        RelayCommand::Serve { port, bind, memory } => {
            let server = Server::bind((bind, port).into(), memory)?;
            let (url, port) = (format!("http://{}", server.address()), server.address().port());
            ui.result(&json!({"type": "serving", "url": url, "port": port}), || {
                format!("The relay listens on {url}")
            })?;
            if !bind.is_loopback() {
                ui::note(
                    "Other machines use a relay only over HTTPS, so put a TLS proxy in front.",
                );
            }
            match server.run().await {}
        }
        RelayCommand::Page { dir } => {
            site::export(&dir)?;
            ui.result(&json!({"written": dir.to_string_lossy()}), || {
                "Wrote the page. Whoever can change its files can answer for your phone.".into()
            })?;
        }
        RelayCommand::Link => link::run(&ui.home).await?,
    }
    DONE
}

impl Side {
    fn name(&self) -> String {
        self.name.clone().unwrap_or_else(pairing::host_name)
    }

    /// Call this before the exchange, so that a wrong passphrase or a daemon that cannot start does
    /// not use up the pairing code.
    async fn connect(&self, ui: &Ui) -> Result<Answerer> {
        let answerer = ui.answerer().await?;
        if self.admit.passphrase_stdin || self.admit.desktop_code {
            self.admit.admit(&answerer).await?;
        }
        Ok(answerer)
    }
}

fn invite(code: &str, instruction: &str, seconds: u64) -> String {
    // A scanner needs the same contrast whatever the terminal's colours are.
    let (on, off) = if io::stdout().is_terminal() { ("\x1b[97;40m", "\x1b[0m") } else { ("", "") };
    let qr = qr(code).unwrap_or_default();
    let qr: String = qr.lines().map(|line| format!("{on}{line}{off}\n")).collect();
    format!(
        "{qr}\n{instruction}:\n\n{code}\n\n\
         Whoever uses it first can answer this machine's cards. It works for {}.",
        duration(seconds)
    )
}

/// Shows the safety number, and proposes the pairing to the daemon.
async fn save(ui: &Ui, answerer: &Answerer, paired: Paired) -> Result<ExitCode> {
    let Paired { device, warning } = paired;
    let (name, number) = (&device.name, &device.safety_number);
    let met =
        json!({"type": "safety_number", "name": name, "safety_number": number, "warning": warning});
    ui.result(&met, || format!("Safety number, which {name} must show too:\n\n{number}"))?;
    warning.iter().for_each(|warning| ui::note(format_args!("Warning: {warning}.")));

    if answerer.status().await.is_err() {
        // The daemon has restarted during the wait. If it is still away, the proposal starts one.
        let _ = answerer.reconnect().await;
    }
    let done = match device.role() {
        Role::Approver if device.phone.is_some() => {
            format!("\nPaired. Cards now go to {name} too. Turn on notifications there.")
        }
        Role::Approver => {
            format!("\nPaired. Cards now go to {name}, while it runs `approvalctl listen`.")
        }
        _ => format!("\nPaired. Run `approvalctl listen` to get the cards of {name}."),
    };
    let admitted_already = Admit { passphrase_stdin: false, desktop_code: false };
    let decision = admitted_already.change(ui, answerer, Kind::Pair(device.clone())).await?;
    if device.role() != Role::Approver && !decision.outcome().goes_ahead() {
        ui::note(format_args!(
            "{name} may have saved the pairing already. Run the same command again to finish it, or \
             end it there with `approvalctl devices remove`."
        ));
    }
    settings::tell(ui, &decision, public(&device), &done)
}

/// What may be printed of a pairing. Whoever knows the name of a mailbox can read it and flood it,
/// so those stay out. Every field is named here, so that a new one has to be decided on.
fn public(device: &Device) -> Value {
    let Device {
        to_approver: _,
        to_requester: _,
        role: _,
        paired_at: _,
        name,
        relay,
        sealing_key,
        signing_key,
        safety_number,
        extended,
        phone,
    } = device;
    // The API's own JSON writes these two as a word and as a date.
    let whole = json!(device);
    json!({
        "name": name,
        "role": whole["role"],
        "relay": relay,
        "sealing_key": sealing_key,
        "signing_key": signing_key,
        "safety_number": safety_number,
        "paired_at": whole["paired_at"],
        "extended": extended,
        "phone": phone,
    })
}

/// Resolves when this command is told to end.
fn stopped() -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

fn usage(error: Error) -> Usage {
    Usage(error.to_string())
}
