//! The hook: one payload in, at most one answer out.
//!
//! Hosts let a tool run when its hook fails, so every failure here ends in a refusal that the host
//! understands, and the exit status is 0.

mod adapter;
mod event;
mod fields;
pub(crate) mod patch;
mod reply;
pub(crate) mod rewrite;
mod stdin;
mod summary;
pub(crate) mod tools;

use std::{
    io::{self, Write},
    os::unix::process::parent_id,
    panic::{self, AssertUnwindSafe},
    time::{Duration, Instant, SystemTime},
};

use approvald_sdk::{
    Card, Error, Home, Launch, Request, Session, Step,
    blocking::Asker,
    proto::{OwnPrompt, Stage, event::Kind},
};
use serde_json::Value;

use self::summary::RequestSummary;
pub(crate) use self::{
    adapter::Adapter,
    event::{Event, HostSession},
    fields::{BadPayload, Fields, Payload},
    reply::{HookAction, Reply},
};

/// The exit status that every host reads as a refusal. They let a call through on any other
/// failure.
pub const EXIT_REFUSED: u8 = 2;

/// How long before the host's timeout the hook gives up, so that its refusal is still heard.
const MARGIN: Duration = Duration::from_secs(5);
/// No host waits longer than this, whatever its entry says.
const MAX_HOST_TIMEOUT: Duration = Duration::from_secs(365 * 86_400);
/// How long a daemon may take over anything but a card. A first snapshot can be slow.
const STEP_TIMEOUT: Duration = Duration::from_secs(60);
/// How long an event that decides nothing may hold the agent up.
const REPORT_TIMEOUT: Duration = Duration::from_secs(10);
/// How often a waiting hook looks whether the host has moved on.
const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// Why the hook has no decision to pass on.
#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("the hook's input {0}")]
    Payload(#[from] BadPayload),
    #[error("{0}")]
    Daemon(#[from] Error),
    #[error("the hook crashed")]
    Panic,
}

/// Answers the event on standard input, and gives the exit status. `host_timeout` is how long the
/// host waits for this hook.
pub(crate) fn run(adapter: &dyn Adapter, home: Result<Home, Error>, host_timeout: Duration) -> u8 {
    let answered = panic::catch_unwind(AssertUnwindSafe(|| {
        // Connect first, so that the daemon accepts and looks this process up in the meantime.
        let hook = home.map(|home| Hook::connect(adapter, home, host_timeout));
        let payload = stdin::read_payload();
        let reply = panic::catch_unwind(AssertUnwindSafe(|| hook?.handle(&payload)));
        let reply = match reply.unwrap_or(Err(Failure::Panic)) {
            Ok(reply) => reply,
            Err(failure) => reply_to_failure(adapter, payload.fields(), &failure),
        };
        if let Some(notice) = &reply.notice {
            announce(adapter, notice);
        }
        adapter.write(payload.fields(), &reply).map_or(Ok(()), |answer| print_line(&answer))
    }));
    if let Ok(Ok(())) = answered {
        return 0;
    }
    let _ = writeln!(io::stderr(), "approvald could not give its answer, so the call is refused");
    EXIT_REFUSED
}

fn reply_to_failure(adapter: &dyn Adapter, payload: Fields, failure: &Failure) -> Reply {
    if adapter.only_reports(payload) {
        let _ = writeln!(io::stderr(), "approvald did not record this event: {failure}");
        return Reply::default();
    }
    Reply::refuse(format!(
        "approvald could not decide, so this call was refused and did not run: {failure}. Do not \
         work around it. Tell the user, who can run `approvalctl doctor`."
    ))
}

fn announce(adapter: &dyn Adapter, text: &str) {
    if let Some(line) = adapter.announce(text) {
        let _ = print_line(&line);
    }
}

fn print_line(answer: &Value) -> io::Result<()> {
    io::stdout().write_all(format!("{answer}\n").as_bytes())
}

struct Hook<'a> {
    adapter: &'a dyn Adapter,
    home: Home,
    asker: Asker,
    /// When the hook must answer, for the host still to be listening.
    deadline: Instant,
}

impl<'a> Hook<'a> {
    fn connect(adapter: &'a dyn Adapter, home: Home, host_timeout: Duration) -> Self {
        let limit = host_timeout.min(MAX_HOST_TIMEOUT);
        let deadline = Instant::now() + limit.saturating_sub(MARGIN).max(limit / 2);
        Self { adapter, asker: Asker::new(&home).with_deadline(deadline), home, deadline }
    }

    fn handle(self, payload: &Payload) -> Result<Reply, Failure> {
        match (self.adapter.read(payload.fields()), payload.check()) {
            // A report decides nothing, so what could be read of it is worth sending.
            (Ok(Event::Report(session, kind)), _) => Ok(self.report(*session, kind)),
            (_, Err(flaw)) | (Err(flaw), _) => Err(flaw.into()),
            (Ok(Event::Ask(request)), Ok(())) => self.ask(*request),
            (Ok(Event::Nothing), Ok(())) => Ok(Reply::default()),
        }
    }

    fn report(self, session: Session, kind: Kind) -> Reply {
        let mut asker = self.asker;
        // The end of a session is no reason to start a daemon.
        if kind == Kind::Stage(Stage::Ended.into()) {
            asker = Asker::new(&self.home.launching(Launch::Never));
        }
        let deadline = self.deadline.min(Instant::now() + REPORT_TIMEOUT);
        let receipt = asker.with_deadline(deadline).report(Some(session), kind);
        receipt.map(|receipt| Reply::news(&receipt.evidence)).unwrap_or_default()
    }

    fn ask(&self, mut request: Request) -> Result<Reply, Failure> {
        tools::expand_home(&mut request, &self.home);
        let summary = RequestSummary::of(&request);
        let host_is_prompting = request.own_prompt() == OwnPrompt::Showing;
        let began = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
        let parent = parent_id();

        let mut pending = self.asker.start(request);
        let mut card: Option<Card> = None;
        let mut last_step = Instant::now();
        loop {
            match pending.next_within(POLL_INTERVAL) {
                Ok(Some(Step::Decided(decision))) => return Ok(Reply::to(summary, decision)),
                Ok(Some(Step::Queued(queued))) => {
                    let code = &queued.code;
                    let text = format!("Card {code} waits for you: `approvalctl watch` shows it.");
                    announce(self.adapter, &text);
                    card = Some(queued);
                    last_step = Instant::now();
                }
                Ok(None) => {}
                // The host's own prompt outlasts the hook.
                Err(Error::TimedOut)
                    if host_is_prompting && card.as_ref().is_some_and(|it| !it.needs_passkey) =>
                {
                    return Ok(Reply::default());
                }
                Err(Error::TimedOut) => {
                    return Ok(self.unanswered(&card.ok_or(Error::TimedOut)?));
                }
                Err(error) => return Err(error.into()),
            }
            if card.is_some() {
                if host_is_prompting && (parent_id() != parent || self.adapter.prompt_closed(began))
                {
                    // The person has answered the host's prompt, and that answer stands.
                    return Ok(Reply::default());
                }
                if parent_id() != parent {
                    return Ok(Reply::refuse(
                        "approvald withdrew its card, because the agent has gone.",
                    ));
                }
            }
            if last_step.elapsed() > STEP_TIMEOUT + card.as_ref().map_or(Duration::ZERO, lifetime) {
                return Err(Error::TimedOut.into());
            }
        }
    }

    fn unanswered(&self, card: &Card) -> Reply {
        Reply::refuse(format!(
            "Nobody answered approvald's card (code {}) in the time that {} gives a hook, so this \
             call did not run. Do not work around it. The user can answer cards with \
             `approvalctl watch`.",
            card.code,
            self.adapter.host().title
        ))
    }
}

fn lifetime(card: &Card) -> Duration {
    Duration::from_millis((card.expires_at - card.created_at).try_into().unwrap_or_default())
}
