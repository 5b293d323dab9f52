//! The stage that turns a verdict into a resolution, by asking the person if the verdict says so.

use std::sync::Arc;

use approvald_policy::{Risk, Verdict};
use approvald_proto::{Card, Channel, Entry, Outcome, OwnPrompt, action};

use crate::{
    budgets::BudgetGuard,
    call::Call,
    cards::{self, Cards},
    config::Settings,
    error::Result,
    journal::draft,
    judge::{Judge, Judged},
    queue::{Attempt, CardRequest, Exit, Kind, Prompt, Queue, Raised},
    reply::Reply,
    resolution::{History, Resolution},
    sessions::ExactCall,
    user_hooks::Advice,
};

/// A call whose end is known, and not yet on disk.
pub(super) struct Resolved {
    /// The judgement under which it runs, if it does.
    pub(super) judged: Arc<Judged>,
    pub(super) entry: Entry,
    pub(super) resolution: Resolution,
    /// The card that it waited on.
    pub(super) card: Option<Arc<Card>>,
}

impl Resolved {
    pub(super) async fn without_card(
        call: &Arc<Call>,
        judged: Arc<Judged>,
        resolution: Resolution,
    ) -> Result<Self> {
        let entry = draft_entry(call, &judged).await?;
        Ok(Self { judged, entry, resolution, card: None })
    }
}

pub(crate) struct Asking {
    pub(crate) settings: Arc<Settings>,
    pub(crate) judge: Arc<Judge>,
    pub(crate) cards: Cards,
    pub(crate) queue: Arc<Queue>,
}

impl Asking {
    pub(super) async fn resolve(
        &self,
        call: &Arc<Call>,
        judged: Arc<Judged>,
        advice: &Advice,
        budget: &BudgetGuard,
        reply: &Reply,
    ) -> Result<Resolved> {
        let resolution = if let Some(resolution) = already_let_through(call, &judged) {
            resolution
        } else if judged.verdict() != Verdict::Ask {
            judged.resolution()
        } else if call.need().is_some_and(|need| call.session.state.lock().declined.contains(&need))
        {
            Resolution::new(Outcome::Denied, Channel::Policy)
        } else if let Some(allow) = self.allow_of_missed(call, &judged) {
            allow
        } else if host_can_ask(call, &judged) {
            delegation(&self.cards.of_call(call, &judged, &advice.warnings).await?)
        } else {
            let _not_working = budget.card_waits();
            let resolved = self.ask_person(call, judged, advice, reply).await?;
            self.keep_if_missed(call, &resolved, advice).await?;
            return Ok(resolved);
        };
        Resolved::without_card(call, judged, resolution).await
    }

    /// Raises a card, and waits until it leaves the queue.
    async fn ask_person(
        &self,
        call: &Arc<Call>,
        mut judged: Arc<Judged>,
        advice: &Advice,
        reply: &Reply,
    ) -> Result<Resolved> {
        let mut changes = self.settings.policy_changes();
        // A grant may have been given while the call was judged, before this could hear of it.
        if judged.policy_version != self.settings.policy_version() {
            changes.mark_changed();
        }
        let entry = draft_entry(call, &judged).await?;
        let card = self.card(call, &judged, advice);
        let mut waiting = match self.queue.raise(&entry, card_request(call, &judged), card).await? {
            Raised::Waiting(waiting) => waiting,
            Raised::Resolved(mut resolution) => {
                if resolution.outcome == Outcome::Unattended {
                    // The asker never sees a card, so it is told why one was due.
                    resolution.why = format!("{} {}", judged.reasons().join(" "), resolution.why);
                }
                return Ok(Resolved { judged, entry, resolution, card: None });
            }
        };
        reply.queued(&waiting.card).await;

        let mut covering = None;
        let exit = loop {
            tokio::select! {
                exit = waiting.exit_for(reply) => break exit,
                _ = changes.changed(), if covering.is_none() => {}
            }
            let now = self.judge.judge(call, &advice.findings, None).await;
            covering = now.ok().filter(|now| now.verdict() < Verdict::Ask);
            if covering.is_some() {
                waiting.cover();
            }
        };

        let resolution = match (exit, covering) {
            (Exit::Covered, Some(now)) => {
                judged = now;
                judged.resolution()
            }
            // A hook hangs up when it sees that the person has answered the host's own prompt.
            (Exit::Withdrawn, _) if call.request.own_prompt() == OwnPrompt::Showing => {
                Exit::Delegated.into()
            }
            // That prompt stays when the card beside it lapses.
            (Exit::Lapsed, _)
                if call.request.own_prompt() == OwnPrompt::Showing
                    && kind(call, &judged) == Kind::ToolCall =>
            {
                Exit::Delegated.into()
            }
            (Exit::Answered(answer), _) if answer.outcome == Outcome::Allowed => {
                match self.objection(call, &judged, advice).await {
                    Some(refusal) => answer.overruled_by(refusal),
                    None => answer,
                }
            }
            (exit, _) => exit.into(),
        };
        let mut resolution = resolution.of_card(&waiting.card);
        if let Some(first) =
            call.first_request().filter(|_| resolution.outcome == Outcome::Delegated)
        {
            resolution.history =
                History::LeftToHost { code: waiting.card.code.clone(), seq: first.seq };
        }
        Ok(Resolved { judged, entry, resolution, card: Some(waiting.card) })
    }

    fn allow_of_missed(&self, call: &Call, judged: &Judged) -> Option<Resolution> {
        self.queue.take_allow_for(&attempt(call, judged).filter(|_| call.parent.is_none())?)
    }

    /// Keeps the card of a call that nobody answered, so that the person can allow its next try.
    async fn keep_if_missed(
        &self,
        call: &Arc<Call>,
        Resolved { judged, entry, resolution, card }: &Resolved,
        advice: &Advice,
    ) -> Result<()> {
        let is_missed = matches!(resolution.outcome, Outcome::Lapsed | Outcome::Unattended);
        let Some(attempt) = attempt(call, judged).filter(|_| is_missed) else { return Ok(()) };
        let whole = match (card, call.command()) {
            // A refusal for want of a channel comes at once, with nothing measured.
            (None, Some(_)) if call.request.credential_sets.is_empty() => cards::of_entry(entry),
            _ => self.cards.of_call(call, judged, &advice.warnings).await?,
        };
        let needs_passkey = kind(call, judged) == Kind::PasskeyCall;
        let code = card.as_ref().map_or(&entry.code, |card| &card.code);
        self.queue.keep_missed(attempt, entry, code, Card { needs_passkey, ..whole });
        Ok(())
    }

    async fn card(&self, call: &Arc<Call>, judged: &Arc<Judged>, advice: &Advice) -> Result<Card> {
        let mut card = self.cards.of_call(call, judged, &advice.warnings).await?;
        if call.request.own_prompt() == OwnPrompt::Showing {
            // The host's prompt is showing the first request's code.
            let code =
                call.session.state.lock().running(call.key()).map(|first| first.code.clone());
            card.code.extend(code.filter(|code| !self.queue.has_code(code)));
        }
        Ok(card)
    }

    /// Why an allow no longer holds. While the card waited, a rule may have been written, or a link
    /// pointed elsewhere.
    async fn objection(
        &self,
        call: &Arc<Call>,
        shown: &Judged,
        advice: &Advice,
    ) -> Option<Resolution> {
        let now = match self.judge.judge(call, &advice.findings, None).await {
            Ok(now) => now,
            Err(failure) => return Some(Resolution::blocked(failure)),
        };
        let is_riskier =
            now.judgement.risk > shown.judgement.risk || (now.timed_out && !shown.timed_out);
        let runs_code = |it: &Judged| it.judgement.parts.iter().any(|part| part.opaque);
        let has_new_code =
            runs_code(&now) && !runs_code(shown) && !shown.judgement.conditions.confined;
        match now.verdict() {
            Verdict::Deny => Some(now.resolution()),
            _ if has_new_code => Some(Resolution::blocked(
                "It would now run the project's code, which its card did not say; ask again.",
            )),
            Verdict::Ask if is_riskier => Some(Resolution::blocked(format!(
                "It became riskier while its card waited; ask again. {}",
                now.reasons().join(" ")
            ))),
            Verdict::Ask | Verdict::Confine | Verdict::Allow => None,
        }
    }
}

async fn draft_entry(call: &Arc<Call>, judged: &Arc<Judged>) -> Result<Entry> {
    let judged = judged.clone();
    call.compute(move |call| draft::of_call(call, &judged)).await
}

/// The call as its session could try it again. For a gate, that is the command which wanted it.
fn attempt(call: &Call, judged: &Judged) -> Option<Attempt> {
    let exactly = match (&call.parent, &call.action) {
        (_, action::Kind::Question(_) | action::Kind::Remote(_)) => return None,
        (None, _) => call.exactly(),
        (Some(parent), action::Kind::Gate(_)) => {
            ExactCall { fingerprint: parent.fingerprint?, unconfined: false }
        }
        (Some(_), _) => return None,
    };
    let asking = judged.judgement.parts.iter().filter(|part| part.verdict == Verdict::Ask);
    call.session.takes_grants().then(|| Attempt {
        session: call.session.key.clone(),
        call: exactly,
        reasons: asking.flat_map(|part| &part.reasons).map(|it| it.text.clone()).collect(),
    })
}

fn kind(call: &Call, judged: &Judged) -> Kind {
    let verify = &judged.config.approval.verify;
    if let action::Kind::Remote(remote) = &call.action {
        let needs_passkey = remote.card.as_ref().is_some_and(|card| verify.covers_remote(card));
        return if needs_passkey { Kind::PasskeyCall } else { Kind::GuardedCall };
    }
    let uses_credential = matches!(call.action, action::Kind::Credential(_))
        || !call.request.credential_sets.is_empty();
    if verify.covers_call(uses_credential, judged.judgement.risk == Risk::Irrecoverable) {
        Kind::PasskeyCall
    } else if uses_credential {
        Kind::GuardedCall
    } else {
        Kind::ToolCall
    }
}

fn card_request(call: &Call, judged: &Judged) -> CardRequest {
    CardRequest {
        prompt: match call.request.own_prompt() {
            OwnPrompt::Showing => Prompt::Host(call.key().into()),
            OwnPrompt::Terminal => Prompt::Terminal(call.peer.connection),
            OwnPrompt::None | OwnPrompt::Offered => Prompt::None,
        },
        timeout_secs: call.request.timeout_secs,
        is_remote: matches!(call.action, action::Kind::Remote(_)),
        holds_command: call.parent.is_some(),
        ..CardRequest::new(kind(call, judged), call.session.key.clone(), call.peer.process.id)
    }
}

/// Whether the host's own prompt may take the place of a card.
fn host_can_ask(call: &Call, judged: &Judged) -> bool {
    // With no ticket in it, the host's prompt would let the command run as it stands.
    let lacks_ticket = judged.judgement.conditions.confined && judged.placement.host_stands_in;
    call.request.own_prompt() == OwnPrompt::Offered
        && !lacks_ticket
        && kind(call, judged) == Kind::ToolCall
        && !call.request.unconfined
}

/// Leaves the call to the host's prompt, with what the card would have told the person.
fn delegation(card: &Card) -> Resolution {
    let at_stake = format!("At stake: {}", card.consequences.join("; "));
    let at_stake = Some(at_stake).filter(|_| !card.consequences.is_empty());
    let said = card.reasons.iter().chain(&card.warnings).cloned().chain(at_stake);
    let opaque = card.unconfined_parts.iter().map(|part| format!("`{part}` would run unconfined"));
    let sentences: Vec<_> =
        said.chain(opaque).map(|text| format!("{}.", text.trim_end_matches('.'))).collect();
    Resolution { why: sentences.join(" "), ..Resolution::new(Outcome::Delegated, Channel::Host) }
}

/// The resolution of a host's second request for a call that the policy or the person has let through.
fn already_let_through(call: &Call, judged: &Judged) -> Option<Resolution> {
    let first = call.first_request()?;
    let resolution = match judged.verdict() {
        Verdict::Allow | Verdict::Confine => judged.resolution(),
        Verdict::Ask if first.call.unconfined || !call.request.unconfined => {
            let channel = call.session.state.lock().running(call.key())?.allowed_by.take()?;
            Resolution::new(Outcome::Allowed, channel)
        }
        Verdict::Ask | Verdict::Deny => return None,
    };
    Some(Resolution {
        history: History::Recorded { code: first.code, seq: first.seq },
        ..resolution
    })
}
