//! What the hook has to say, before it is put into a host's dialect.

use approvald_sdk::{
    Decision, Outcome,
    proto::{Channel, Evidence},
};

use super::{rewrite::Confined, summary::RequestSummary};

/// The hook's answer.
#[derive(Default)]
pub(crate) struct Reply {
    pub(crate) action: HookAction,
    /// Budget evidence for both the agent and the person.
    pub(crate) news: Option<String>,
    /// Budget evidence that the agent is not to hear.
    pub(crate) notice: Option<String>,
    /// What the agent is to know of a call that the person allowed.
    pub(crate) note: Option<String>,
    /// The request said that the host runs commands in a sandbox of its own.
    pub(crate) host_sandbox: bool,
}

/// What is to become of a call.
#[derive(Default)]
pub(crate) enum HookAction {
    /// The hook has no opinion, and the host's own rules decide.
    #[default]
    Untouched,
    /// It may run.
    Go {
        /// The person said so, on a card or by a grant. Only then may the hook answer a prompt
        /// that the host's own rules call for.
        by_person: bool,
        /// What to run in its place.
        confined: Option<Confined>,
    },
    /// The host is to ask the person.
    Prompt {
        why: String,
        /// What to run in its place, should they allow it.
        confined: Option<Confined>,
    },
    /// It must not run.
    Refuse {
        why: String,
        /// The run should stop as well.
        stop: bool,
    },
}

impl Reply {
    pub(super) fn refuse(why: impl Into<String>) -> Self {
        Self { action: HookAction::Refuse { why: why.into(), stop: false }, ..Self::default() }
    }

    pub(super) fn news(evidence: &[Evidence]) -> Self {
        let joined = |is_wanted: fn(&&Evidence) -> bool| {
            let texts: Vec<_> = evidence.iter().filter(is_wanted).map(|it| &*it.text).collect();
            (!texts.is_empty()).then(|| format!("approvald: {}", texts.join(" ")))
        };
        Self {
            news: joined(|evidence| evidence.for_model),
            notice: joined(|evidence| evidence.for_person && !evidence.for_model),
            ..Self::default()
        }
    }

    pub(super) fn to(request: RequestSummary, decision: Decision) -> Self {
        let outcome = decision.outcome();
        let by_person = !matches!(decision.channel(), Channel::Policy | Channel::Unspecified);
        let answered = by_person && decision.channel() != Channel::Grant;
        let note = (outcome.goes_ahead() && answered).then(|| decision.message.clone());
        // The message of a pause holds its evidence already.
        let told = Self::news(if outcome == Outcome::Paused { &[] } else { &decision.evidence });
        let host_sandbox = request.host_sandbox;
        let action = match outcome {
            Outcome::Allowed if request.bookkeeping => HookAction::Untouched,
            Outcome::Allowed => HookAction::Go { by_person, confined: None },
            Outcome::Delegated if decision.argv.is_empty() => {
                HookAction::Prompt { why: decision.message, confined: None }
            }
            Outcome::Confined | Outcome::Delegated => match Confined::new(request, decision.argv) {
                None => {
                    return Self::refuse("approvald cannot confine this call, so it did not run.");
                }
                confined if outcome == Outcome::Confined => HookAction::Go { by_person, confined },
                confined => HookAction::Prompt { why: decision.message, confined },
            },
            _ => HookAction::Refuse { why: decision.message, stop: outcome == Outcome::Paused },
        };
        Self { action, note, host_sandbox, ..told }
    }

    /// All that the agent is to be told beside the action.
    pub(crate) fn for_agent(&self) -> Option<String> {
        lines([&self.note, &self.news])
    }

    /// All that the person is to be shown.
    pub(crate) fn for_person(&self) -> Option<String> {
        lines([&self.news, &self.notice])
    }

    /// A refusal's reason with the news after it, for hosts that show the agent nothing else.
    pub(crate) fn with_news(&self, why: &str) -> String {
        self.news.as_ref().map_or_else(|| why.into(), |news| format!("{why}\n{news}"))
    }
}

fn lines(texts: [&Option<String>; 2]) -> Option<String> {
    let texts: Vec<_> = texts.into_iter().flatten().map(String::as_str).collect();
    (!texts.is_empty()).then(|| texts.join("\n"))
}
