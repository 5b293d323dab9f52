//! Asks the daemon on behalf of a running command, and keeps the answers.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex, MutexGuard, OnceLock, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
};

use approvald_base::gates::Need;
use approvald_sdk::{
    Decision, Home, Launch, Outcome, Request,
    blocking::Asker,
    proto::{Files, Gate, Mode, Verdict, action::Kind},
};
use rustix::process::Signal;

use crate::spec::{Opened, SandboxSpec};

/// Confined code cannot fill the queue: past this many different gates, the rest stay shut.
const MAX_GATES: usize = 256;
const TOO_MANY: &str = "The command has asked for too many things.";
const NO_GATES: &str = "Nobody can be asked from within the agent's own sandbox.";

/// A gate that stayed shut.
#[derive(Clone, Debug)]
pub struct Refusal {
    /// What the command wanted.
    pub need: Need,
    /// How its request ended. `Unspecified`: it could not be asked.
    pub outcome: Outcome,
    /// The daemon's words for the agent, or why it could not be asked.
    pub message: String,
}

impl Refusal {
    /// Whether nobody saw or answered its card, so that the command was stopped.
    pub fn is_unanswered(&self) -> bool {
        matches!(self.outcome, Outcome::Lapsed | Outcome::Unattended)
    }
}

/// One run's way to the person. Any thread may use it.
#[derive(Default)]
pub(crate) struct Gates {
    /// `None`: all gates stay shut.
    asker: Option<Asker>,
    run: String,
    command: String,
    cwd: PathBuf,
    opened: Opened,
    state: Mutex<State>,
    command_is_running: AtomicBool,
    has_listed: AtomicBool,
}

#[derive(Default)]
struct State {
    answers: HashMap<Need, Arc<OnceLock<bool>>>,
    refusals: Vec<Refusal>,
}

impl Gates {
    /// The gates of the run that `spec` describes. `command` names it on cards.
    pub fn new(home: &Home, spec: &SandboxSpec, command: &str) -> Self {
        // A run outlives the daemon that started it. An agent's variables are not passed to the next.
        let home =
            home.clone().launching(Launch::Approvalctl { program: None, inherit_env: false });
        Self {
            asker: spec.has_gates.then(|| Asker::lazy(&home)),
            run: spec.run.clone(),
            command: command.into(),
            cwd: spec.cwd.clone(),
            opened: spec.opened.clone(),
            ..Self::default()
        }
    }

    /// Whether `need` has been opened already.
    pub fn is_open(&self, need: &Need) -> bool {
        let opens = |(open, answer): (&Need, &Arc<OnceLock<bool>>)| {
            answer.get() == Some(&true) && open.covers(need)
        };
        self.opened.covers(need) || self.state().answers.iter().any(opens)
    }

    /// Whether `need` is open. It blocks while a card waits, and asks only once for each need.
    pub fn ask(&self, need: &Need) -> bool {
        self.ask_showing(need, None)
    }

    /// The same, with the changes that the card is to show as a diff.
    pub fn ask_showing(&self, need: &Need, draft: Option<Files>) -> bool {
        if draft.is_some() {
            // The same files may have other changes by now.
            self.state().answers.remove(need);
        }
        if self.is_open(need) {
            return true;
        }
        let mut state = self.state();
        if state.answers.len() >= MAX_GATES && !state.answers.contains_key(need) {
            drop(state);
            self.refuse(need, Outcome::Unspecified, TOO_MANY);
            return false;
        }
        let answer = state.answers.entry(need.clone()).or_default().clone();
        drop(state);
        *answer.get_or_init(|| {
            let Ok(json) = serde_json::to_string(need) else { return false };
            let gate = Gate { command: self.command.clone(), need: json, draft };
            self.decide(need, Request::new(Kind::Gate(gate), &self.cwd)).is_some()
        })
    }

    /// Puts `request`, which stands for `need`, to the daemon. `None`: it was refused.
    pub fn decide(&self, need: &Need, request: Request) -> Option<Decision> {
        let Some(asker) = &self.asker else {
            self.refuse(need, Outcome::Unspecified, NO_GATES);
            return None;
        };
        match asker.ask(Request { parent: self.run.clone(), ..request }) {
            Ok(decision) if decision.outcome().goes_ahead() => return Some(decision),
            Ok(decision) => self.refuse(need, decision.outcome(), &decision.message),
            Err(cause) => self.refuse(need, Outcome::Unspecified, &cause.to_string()),
        }
        None
    }

    /// The connection to the daemon, if there can be one.
    pub fn asker(&self) -> Option<&Asker> {
        self.asker.as_ref()
    }

    /// The run's name.
    pub fn run(&self) -> &str {
        &self.run
    }

    /// Whether the command's line has this word.
    pub fn line_names(&self, word: &str) -> bool {
        let ends_word = |letter: char| !letter.is_alphanumeric() && !"-_".contains(letter);
        self.command.split(ends_word).any(|own| own == word)
    }

    /// Whether `need` would be open with no card, whatever the mode. An error counts as that too.
    #[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux has a guard"))]
    pub fn is_granted(&self, need: &Need) -> bool {
        let (Some(asker), Ok(json)) = (&self.asker, serde_json::to_string(need)) else {
            return true;
        };
        let gate = Gate { need: json, ..Gate::default() };
        let request =
            Request { parent: self.run.clone(), ..Request::new(Kind::Gate(gate), &self.cwd) };
        let judgement = asker.check(request, Some(Mode::Auto));
        self.opened.covers(need) || judgement.map_or(true, |it| it.verdict() == Verdict::Allow)
    }

    /// Notes that a program outside has shown the command the machine's processes.
    pub fn note_listing(&self) {
        self.has_listed.store(true, Ordering::SeqCst);
    }

    #[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux has a guard"))]
    pub fn has_listed(&self) -> bool {
        self.has_listed.load(Ordering::SeqCst)
    }

    /// The directory in which the command began.
    #[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux has a guard"))]
    pub fn cwd(&self) -> &Path {
        &self.cwd
    }

    /// Notes a gate that stays shut, for the note at the command's end.
    pub fn refuse(&self, need: &Need, outcome: Outcome, message: &str) {
        let refusal = Refusal { need: need.clone(), outcome, message: message.into() };
        let stops = refusal.is_unanswered();
        let mut state = self.state();
        if state.refusals.len() < MAX_GATES && state.refusals.iter().all(|it| it.need != *need) {
            state.refusals.push(refusal);
        }
        if stops {
            self.stop_command();
        }
    }

    /// Ends the command, if it is running.
    pub fn stop_command(&self) {
        // The supervisor takes this signal, and ends the command by it.
        if self.command_is_running.load(Ordering::SeqCst) {
            let _ = rustix::process::kill_process(rustix::process::getpid(), Signal::TERM);
        }
    }

    /// Runs `attend`, during which a card that nobody answers stops the command.
    pub fn while_running<T>(&self, attend: impl FnOnce() -> T) -> T {
        self.command_is_running.store(true, Ordering::SeqCst);
        let ended = attend();
        self.command_is_running.store(false, Ordering::SeqCst);
        ended
    }

    /// Whether a card has gone unanswered, so that the command must not go on.
    pub fn has_unanswered(&self) -> bool {
        self.state().refusals.iter().any(Refusal::is_unanswered)
    }

    /// The gates that have stayed shut, and those whose cards still wait.
    pub fn refusals(&self) -> Vec<Refusal> {
        let state = self.state();
        let waiting = state.answers.iter().filter(|(_, answer)| answer.get().is_none());
        let waiting = waiting.map(|(need, _)| Refusal {
            need: need.clone(),
            outcome: Outcome::Withdrawn,
            message: String::new(),
        });
        state.refusals.iter().cloned().chain(waiting).collect()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
