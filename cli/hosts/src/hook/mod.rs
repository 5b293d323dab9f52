//! `approvalctl hook`: one payload in, at most one answer out.
//!
//! Hosts let a tool run when its hook fails, so every failure here ends in a refusal that the host
//! understands, and the exit status is 0.

mod event;
mod fields;
pub(crate) mod patch;
pub(crate) mod process;
mod reply;
pub(crate) mod rewrite;
pub(crate) mod tools;

use std::{
    io::{self, Write},
    mem::ManuallyDrop,
    os::unix::process::parent_id,
    panic::{self, AssertUnwindSafe},
    process::ExitCode,
    time::{Duration, SystemTime},
};

use approvald_sdk::{
    Asker, Card, Decision, Home, Launch, Request, Session, Step,
    proto::{OwnPrompt, Stage, event::Kind},
};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde_json::Value;
use tokio::time::{sleep, timeout};

pub(crate) use self::{
    event::{Call, Event, Run},
    fields::{BadPayload, Fields},
    reply::{HookAction, Reply},
};
use crate::Host;

/// How long before the host's timeout the hook gives up, so that its refusal is still heard.
const MARGIN: Duration = Duration::from_secs(5);
/// How long a daemon may take over anything but a card. A first snapshot can be slow.
const TIMEOUT: Duration = Duration::from_secs(60);
/// How long an event that decides nothing may hold the agent up.
const REPORT_TIMEOUT: Duration = Duration::from_secs(10);
/// How often a waiting hook looks whether the host has moved on.
const GLANCE: Duration = Duration::from_millis(200);
/// Payloads hold a tool's output too, so they may be well over the limit of a request.
const MAX_PAYLOAD_BYTES: usize = 64 << 20;

/// Why the hook has no decision to pass on.
#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("the hook's input {0}")]
    Payload(#[from] BadPayload),
    #[error("{0}")]
    Daemon(#[from] approvald_sdk::Error),
    #[error("the daemon did not answer in time")]
    Silent,
    #[error("the hook could not start: {0}")]
    Runtime(io::Error),
    #[error("the hook crashed")]
    Panic,
}

/// Answers the event on standard input. `host_timeout` is how long the host waits for this hook, if
/// its entry says.
pub fn run(host: Host, home: &Home, host_timeout: Option<Duration>) -> ExitCode {
    let limit = host_timeout.unwrap_or(host.default_timeout);
    let deadline = limit.saturating_sub(MARGIN).max(limit / 2);
    let mut payload = Value::Null;
    let reply = panic::catch_unwind(AssertUnwindSafe(|| {
        payload = read_payload()?;
        let hook = Hook { host, home, deadline };
        let event = host.adapter.read(Fields::of(&payload))?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        // The process is about to exit, which closes the connection sooner than taking it apart.
        ManuallyDrop::new(runtime.map_err(Failure::Runtime)?).block_on(hook.handle(event))
    }));
    let reply = reply.unwrap_or(Err(Failure::Panic)).unwrap_or_else(|failure| refusal(&failure));
    print(host, Fields::of(&payload), &reply)
}

/// Refuses the event on standard input, for a hook that cannot get as far as [`run`].
pub fn refuse(host: Host, why: &dyn std::fmt::Display) -> ExitCode {
    print(host, Fields::of(&read_payload().unwrap_or_default()), &refusal(why))
}

fn refusal(why: &dyn std::fmt::Display) -> Reply {
    Reply::refuse(format!(
        "approvald could not decide, so this call was refused and did not run: {why}. Do not work \
         around it. Tell the user, who can run `approvalctl doctor`."
    ))
}

fn print(host: Host, payload: Fields, reply: &Reply) -> ExitCode {
    let written = panic::catch_unwind(AssertUnwindSafe(|| {
        host.adapter.write(payload, reply).map_or(Ok(()), |answer| print_line(&answer))
    }));
    if let Ok(Ok(())) = written {
        return ExitCode::SUCCESS;
    }
    // Status 2 with a message is the one other refusal that every host knows.
    let _ = writeln!(io::stderr(), "approvald could not give its answer, so the call is refused");
    ExitCode::from(2)
}

fn print_line(answer: &Value) -> io::Result<()> {
    io::stdout().write_all(format!("{answer}\n").as_bytes())
}

fn read_payload() -> Result<Value, BadPayload> {
    let stdin = io::stdin();
    let mut bytes = Vec::new();
    loop {
        bytes.reserve(16 << 10);
        let patience = Timespec { tv_sec: 10, tv_nsec: 0 };
        if poll(&mut [PollFd::new(&stdin, PollFlags::IN)], Some(&patience)) == Ok(0) {
            return Err(BadPayload::Unfinished);
        }
        match rustix::io::read(&stdin, rustix::buffer::spare_capacity(&mut bytes)) {
            Ok(0) => break,
            Ok(_) if bytes.len() > MAX_PAYLOAD_BYTES => return Err(BadPayload::Oversized),
            Ok(_) | Err(rustix::io::Errno::INTR) => {}
            Err(cause) => return Err(BadPayload::Unreadable(cause.into())),
        }
    }
    let text = str::from_utf8(&bytes).map_err(|_| BadPayload::NotUtf8)?;
    serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(BadPayload::NotJson)
}

struct Hook<'a> {
    host: Host,
    home: &'a Home,
    deadline: Duration,
}

impl Hook<'_> {
    async fn handle(&self, event: Event) -> Result<Reply, Failure> {
        match event {
            Event::Ask(request) => self.ask(*request).await,
            Event::Report(session, kind) => {
                let news = timeout(REPORT_TIMEOUT.min(self.deadline), self.report(*session, kind));
                Ok(news.await.ok().and_then(Result::ok).unwrap_or_default())
            }
            Event::Nothing => Ok(Reply::default()),
        }
    }

    async fn report(&self, session: Session, kind: Kind) -> Result<Reply, Failure> {
        let asker = if kind == Kind::Stage(Stage::Ended.into()) {
            Asker::connect(&self.home.clone().launching(Launch::Never)).await?
        } else {
            Asker::connect(self.home).await?
        };
        Ok(Reply::news(&asker.report(Some(session), kind).await?.evidence))
    }

    async fn ask(&self, mut request: Request) -> Result<Reply, Failure> {
        tools::expand_home(&mut request, self.home);
        let call = Call::of(&request);
        let racing = request.own_prompt() == OwnPrompt::Showing;
        let mut waiting = None;
        match timeout(self.deadline, self.decision(request, &mut waiting)).await {
            Ok(decision) => Ok(match decision? {
                Some(decision) => Reply::to(call, decision),
                // The person has answered the host's prompt, and that answer stands.
                None if racing => Reply::default(),
                None => Reply::refuse("approvald withdrew its card, because the agent has gone."),
            }),
            Err(_) => {
                let code = waiting.ok_or(Failure::Silent)?.code;
                Ok(Reply::refuse(format!(
                    "Nobody answered approvald's card (code {code}) in the time that {} gives a \
                     hook, so this call did not run. Do not work around it. The user can answer \
                     cards with `approvalctl watch`.",
                    self.host.title
                )))
            }
        }
    }

    /// `None` means that nobody waits for the decision any more.
    async fn decision(
        &self,
        request: Request,
        waiting: &mut Option<Card>,
    ) -> Result<Option<Decision>, Failure> {
        let (began, parent) = (now(), parent_id());
        let racing = request.own_prompt() == OwnPrompt::Showing;
        let mut pending = Asker::connect(self.home).await?.start(request);
        let moved_on = || async {
            while parent_id() == parent && !(racing && self.host.adapter.prompt_closed(began)) {
                sleep(GLANCE).await;
            }
        };
        loop {
            let left = waiting.as_ref().map_or(0, |card| card.expires_at - card.created_at);
            let patience = TIMEOUT + Duration::from_millis(left.try_into().unwrap_or_default());
            let step = tokio::select! {
                biased;
                step = timeout(patience, pending.next()) => step.map_err(|_| Failure::Silent)??,
                () = moved_on(), if waiting.is_some() => return Ok(None),
            };
            match step {
                Step::Decided(decision) => return Ok(Some(decision)),
                Step::Queued(card) => {
                    if let Some(line) = self.host.adapter.announce(&card) {
                        let _ = print_line(&line);
                    }
                    *waiting = Some(card);
                }
            }
        }
    }
}

fn now() -> u128 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis()
}
