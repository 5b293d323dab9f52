//! The user's own programs: `[[hook]]`, which sees each request, and `notify_command`.

use std::{io, process::Stdio, sync::Arc, time::Duration};

use approvald_base::text::{clip, escape};
use approvald_policy::Finding;
use approvald_proto::{Card, Word, action::Kind};
use futures_util::future::join_all;
use serde::Deserialize;
use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    process::Command,
    sync::Semaphore,
    time::timeout,
};

use crate::{
    call::Call,
    config::{Argv, Config, Hook, Settings},
    error::Result,
    installation::Installation,
};

const HOOK_TIMEOUT_MS: u32 = 2000;
const NOTIFY_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_OUTPUT: u64 = 64 << 10;

/// A flood of cards must not become a flood of processes.
static NOTIFYING: Semaphore = Semaphore::const_new(4);

/// What the hooks said. They can warn, ask or deny, and never allow.
#[derive(Default)]
pub(crate) struct Advice {
    pub(crate) findings: Vec<Finding>,
    pub(crate) warnings: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct HookOutput {
    warning: Option<String>,
    verdict: Option<Demand>,
    message: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Demand {
    Ask,
    Deny,
}

pub(crate) struct UserHooks {
    pub(crate) installation: Arc<Installation>,
    pub(crate) settings: Arc<Settings>,
}

impl UserHooks {
    /// Shows `call` to every `[[hook]]` at once.
    pub(crate) async fn consult(&self, call: &Call) -> Result<Advice> {
        let config = self.settings.refresh().await?;
        Ok(run_hooks(&self.installation, &config, call).await)
    }
}

async fn run_hooks(installation: &Installation, config: &Config, call: &Call) -> Advice {
    let mut advice = Advice::default();
    if config.hooks.is_empty() || matches!(call.action, Kind::Remote(_) | Kind::Bookkeeping(_)) {
        return advice;
    }
    let agent = call.session.state.lock().agent.clone();
    let request = json!({
        "id": call.request.id,
        "session": &*call.session.key.id,
        "agent": agent,
        "cwd": call.request.cwd,
        "tool": call.tool(),
        "command": call.command(),
        "action": call.action,
        "credential_sets": call.request.credential_sets,
        "unconfined": call.request.unconfined,
    });
    let request = format!("{request}\n");
    let outputs = join_all(config.hooks.iter().map(|hook| run_hook(installation, hook, &request)));
    for (hook, said) in config.hooks.iter().zip(outputs.await) {
        let name = &hook.command.program;
        let said = said.unwrap_or_else(|cause| HookOutput {
            verdict: Some(Demand::Ask),
            message: format!("The hook {name} failed: {cause}."),
            warning: None,
        });
        let message = if said.message.is_empty() {
            format!("The hook {name} says so.")
        } else {
            said.message
        };
        advice.warnings.extend(said.warning);
        advice.findings.extend(said.verdict.map(|demand| match demand {
            Demand::Ask => Finding::Ask(message),
            Demand::Deny => Finding::Deny(message),
        }));
    }
    advice
}

async fn run_hook(
    installation: &Installation,
    hook: &Hook,
    request: &str,
) -> io::Result<HookOutput> {
    let limit = Duration::from_millis(hook.timeout_ms.map_or(HOOK_TIMEOUT_MS, Into::into).into());
    let output = run(command(installation, &hook.command), request, limit).await?;
    if output.trim_ascii().is_empty() {
        Ok(HookOutput::default())
    } else {
        Ok(serde_json::from_slice(&output)?)
    }
}

/// Tells `notify_command` that a card waits, unless `still_waits` says otherwise when its turn comes.
/// `input` is the request's, masked for the disk.
pub(crate) fn notify(
    installation: &Installation,
    config: &Config,
    card: &Card,
    input: &str,
    still_waits: impl FnOnce() -> bool + Send + 'static,
) {
    let Some(argv) = &config.approval.notify_command else { return };
    let preview = clip(&escape(&clip(input, 200)), 200).into_owned();
    let fields = [
        ("id", card.id.as_str()),
        ("code", &card.code),
        ("agent", &card.agent),
        ("project", &card.project),
        ("risk", card.risk().word()),
        ("preview", &preview),
    ];
    let mut command = command(installation, argv);
    command.envs(fields.map(|(name, value)| (format!("APPROVALD_{}", name.to_uppercase()), value)));
    let line = format!("{}\n", serde_json::Value::from_iter(fields));
    tokio::spawn(async move {
        let _turn = NOTIFYING.acquire().await;
        if still_waits()
            && let Err(cause) = run(command, &line, NOTIFY_TIMEOUT).await
        {
            tracing::warn!("notify_command failed: {cause}");
        }
    });
}

/// It starts in the user's home, so that a relative name never finds a project's file.
fn command(installation: &Installation, argv: &Argv) -> Command {
    let home = &installation.machine.home;
    let mut command = Command::new(
        argv.program
            .strip_prefix("~/")
            .map_or_else(|| argv.program.as_str().into(), |rest| home.join(rest)),
    );
    command
        .args(&argv.args)
        .current_dir(home)
        .env("HOME", home)
        .env("PATH", &installation.search_path);
    command
}

/// Feeds `input` to a program, and returns what it prints if it succeeds within `limit`.
async fn run(mut command: Command, input: &str, limit: Duration) -> io::Result<Vec<u8>> {
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .process_group(0)
        .kill_on_drop(true)
        .spawn()?;
    let (mut stdin, stdout) =
        child.stdin.take().zip(child.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
    let finish = async {
        let (mut stdout, mut output) = (stdout.take(MAX_OUTPUT), Vec::new());
        // A program is free not to read its input.
        let (_, read) = tokio::join!(
            async move { stdin.write_all(input.as_bytes()).await },
            stdout.read_to_end(&mut output)
        );
        drop(stdout);
        let status = read.and(child.wait().await)?;
        if status.success() { Ok(output) } else { Err(io::Error::other(status.to_string())) }
    };
    let finished = timeout(limit, finish).await;
    finished.unwrap_or_else(|_| {
        if let Some(group) =
            child.id().and_then(|id| rustix::process::Pid::from_raw(id.cast_signed()))
        {
            let _ = rustix::process::kill_process_group(group, rustix::process::Signal::KILL);
        }
        Err(io::Error::other(format!("no answer within {} ms", limit.as_millis())))
    })
}
