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
    Daemon,
    call::Call,
    config::{Argv, Config, Hook},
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
struct Said {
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

pub(crate) async fn consult(daemon: &Daemon, call: &Call) -> Advice {
    let (config, mut advice) = (daemon.config(), Advice::default());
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
    for (hook, said) in config
        .hooks
        .iter()
        .zip(join_all(config.hooks.iter().map(|hook| hear(daemon, hook, &request))).await)
    {
        let name = &hook.command.program;
        let said = said.unwrap_or_else(|cause| Said {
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

async fn hear(daemon: &Daemon, hook: &Hook, request: &str) -> io::Result<Said> {
    let limit = Duration::from_millis(hook.timeout_ms.map_or(HOOK_TIMEOUT_MS, Into::into).into());
    let output = run(command(daemon, &hook.command), request, limit).await?;
    if output.trim_ascii().is_empty() {
        Ok(Said::default())
    } else {
        Ok(serde_json::from_slice(&output)?)
    }
}

/// Tells `notify_command` that a card waits. `input` is the request's, masked for the disk.
pub(crate) fn notify(daemon: &Arc<Daemon>, config: &Config, card: &Arc<Card>, input: &str) {
    let Some(argv) = &config.approval.notify_command else { return };
    let (mut command, preview) =
        (command(daemon, argv), clip(&escape(clip(input, 200).as_ref()), 200).into_owned());
    let Card { id, code, agent, project, .. } = &**card;
    let fields = [
        ("id", id),
        ("code", code),
        ("agent", agent),
        ("project", project),
        ("risk", &card.risk().word().into()),
        ("preview", &preview),
    ];
    command.envs(
        fields.map(|(name, value)| (format!("APPROVALD_{}", name.to_uppercase()), value.clone())),
    );
    let line = format!(
        "{}\n",
        fields
            .into_iter()
            .map(|(name, value)| (name, value.as_str()))
            .collect::<serde_json::Value>()
    );
    let (daemon, id) = (daemon.clone(), id.clone());
    tokio::spawn(async move {
        let _turn = NOTIFYING.acquire().await;
        let still_waits = daemon.desk.queue.lock().find(&id).is_ok();
        if still_waits && let Err(cause) = run(command, &line, NOTIFY_TIMEOUT).await {
            tracing::warn!("notify_command failed: {cause}");
        }
    });
}

/// It starts in the user's home, so that a relative name never finds a project's file.
fn command(daemon: &Daemon, argv: &Argv) -> Command {
    let home = &daemon.judge.machine.home;
    let mut command = Command::new(
        argv.program
            .strip_prefix("~/")
            .map_or_else(|| argv.program.as_str().into(), |rest| home.join(rest)),
    );
    command
        .args(&argv.args)
        .current_dir(home)
        .env("HOME", home)
        .env("PATH", &daemon.judge.search_path);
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
