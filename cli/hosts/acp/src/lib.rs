//! An Agent Client Protocol proxy between an editor and its agent.
//!
//! Messages pass unchanged, but for the agent's permission, file and terminal requests, which
//! approvald decides first. This file does the I/O, and `proxy` decides what goes where.

mod actions;
mod message;
mod proxy;
mod session;

use std::{
    collections::HashMap,
    ffi::OsString,
    io,
    process::{ExitStatus, Stdio},
    sync::Arc,
    time::Duration,
};

use approvald_sdk::{Asker, Home, Request, Session, proto::event};
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader},
    process::Command,
    sync::{OnceCell, mpsc},
    task::JoinHandle,
    time::timeout,
};

use crate::proxy::{Effect, Input, Proxy};

/// How long the agent and the last reports get, once the conversation is over.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(5);

/// Why the proxy could not run.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The agent did not start.
    #[error("cannot start the agent {program:?}: {cause}")]
    Start {
        /// Its program.
        program: OsString,
        /// What the system said.
        cause: io::Error,
    },
    /// The agent could not be waited for.
    #[error("lost track of the agent: {0}")]
    Wait(io::Error),
}

/// Runs `program` as the agent of the editor on standard input and output, until either ends.
///
/// With `editor_prompts`, a permission request that needs the person goes to the editor as well as
/// to a card, and the first answer wins.
pub async fn run(
    home: Home,
    program: OsString,
    args: &[OsString],
    editor_prompts: bool,
) -> Result<ExitStatus, Error> {
    let mut command = Command::new(&program);
    command.args(args).stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
    let mut agent = command.spawn().map_err(|cause| Error::Start { program, cause })?;
    let (Some(agent_in), Some(agent_out)) = (agent.stdin.take(), agent.stdout.take()) else {
        return Err(Error::Wait(io::ErrorKind::BrokenPipe.into()));
    };

    let (inputs, mut inbox) = mpsc::channel(64);
    tokio::spawn(read_lines(tokio::io::stdin(), Input::Editor, Input::EditorGone, inputs.clone()));
    tokio::spawn(read_lines(agent_out, Input::Agent, Input::AgentGone, inputs.clone()));
    let (to_editor, editor_written) = write_lines(tokio::io::stdout());
    let mut to_agent = Some(write_lines(agent_in).0);
    let daemon = Arc::new(Daemon { home, asker: OnceCell::new(), inputs });
    let (reports, pending_reports) = mpsc::unbounded_channel();
    let reported = tokio::spawn(daemon.clone().report(pending_reports));

    let mut proxy = Proxy::new(editor_prompts);
    let mut asking: HashMap<String, JoinHandle<()>> = HashMap::new();
    loop {
        let input = match to_agent {
            Some(_) => inbox.recv().await,
            None => timeout(SHUTDOWN_TIMEOUT, inbox.recv()).await.ok().flatten(),
        };
        let input = input.unwrap_or(Input::AgentGone);
        let over = matches!(input, Input::AgentGone);
        if matches!(input, Input::EditorGone) {
            to_agent = None;
        }
        for effect in proxy.take(input) {
            match effect {
                Effect::ToEditor(line) => drop(to_editor.send(line)),
                Effect::ToAgent(line) => {
                    if let Some(agent) = &to_agent {
                        let _ = agent.send(line);
                    }
                }
                Effect::Ask(key, request) => {
                    asking.insert(key.clone(), tokio::spawn(daemon.clone().ask(key, *request)));
                }
                Effect::Withdraw(key) => {
                    if let Some(task) = asking.remove(&key) {
                        task.abort();
                    }
                }
                Effect::Report(session, kind) => drop(reports.send((session, kind))),
                Effect::Warn(text) => eprintln!("approvalctl: {text}"),
            }
        }
        if over {
            break;
        }
    }
    drop((to_agent, to_editor, reports, inbox));
    let _ = timeout(SHUTDOWN_TIMEOUT, async { tokio::join!(editor_written, reported) }).await;
    if timeout(SHUTDOWN_TIMEOUT, agent.wait()).await.is_err() {
        agent.kill().await.map_err(Error::Wait)?;
    }
    agent.wait().await.map_err(Error::Wait)
}

async fn read_lines(
    from: impl AsyncRead + Unpin,
    line: fn(Vec<u8>) -> Input,
    end: Input,
    inputs: mpsc::Sender<Input>,
) {
    let mut lines = BufReader::new(from).split(b'\n');
    while let Ok(Some(bytes)) = lines.next_segment().await {
        let _ = inputs.send(line(bytes)).await;
    }
    let _ = inputs.send(end).await;
}

/// Each side has a queue of its own, so that one which is slow to read never holds up the other.
fn write_lines(
    mut to: impl AsyncWrite + Send + Unpin + 'static,
) -> (mpsc::UnboundedSender<Vec<u8>>, JoinHandle<io::Result<()>>) {
    let (lines, mut queue) = mpsc::unbounded_channel::<Vec<u8>>();
    let written = tokio::spawn(async move {
        while let Some(mut line) = queue.recv().await {
            line.push(b'\n');
            to.write_all(&line).await?;
            to.flush().await?;
        }
        Ok(())
    });
    (lines, written)
}

struct Daemon {
    home: Home,
    asker: OnceCell<Asker>,
    inputs: mpsc::Sender<Input>,
}

impl Daemon {
    async fn asker(&self) -> Result<&Asker, approvald_sdk::Error> {
        self.asker.get_or_try_init(|| Asker::connect(&self.home)).await
    }

    async fn ask(self: Arc<Self>, key: String, request: Request) {
        let steps = async {
            let mut pending = self.asker().await?.start(request);
            loop {
                match pending.next().await? {
                    approvald_sdk::Step::Decided(decision) => return Ok(decision),
                    approvald_sdk::Step::Queued(card) => {
                        let _ = self.inputs.send(Input::Queued(key.clone(), card.kind())).await;
                    }
                }
            }
        };
        let decision = steps.await.map(Box::new);
        let _ = self.inputs.send(Input::Decided(key, decision)).await;
    }

    async fn report(self: Arc<Self>, mut reports: mpsc::UnboundedReceiver<(Session, event::Kind)>) {
        while let Some((session, kind)) = reports.recv().await {
            let id = session.id.clone();
            if let Ok(asker) = self.asker().await
                && let Ok(receipt) = asker.report(Some(session), kind).await
            {
                let _ = self.inputs.send(Input::Evidence(id, receipt.evidence)).await;
            }
        }
    }
}
