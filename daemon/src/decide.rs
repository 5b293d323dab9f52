//! A request's whole way to a decision: hooks, policy, budget, the person, the journal.

use std::sync::Arc;

use approvald_policy::{Cause, Reason, Verdict};
use approvald_proto::{Card, Channel, Decision, Entry, Outcome, OwnPrompt, action};
use tonic::Status;

use crate::{
    Daemon,
    budgets::Gate,
    call::Call,
    card,
    desk::{self, Reply, Seat},
    ending::Ending,
    execution, grants,
    hooks::{self, Advice},
    journal,
    judge::{self, Ruling},
    off_thread,
    queue::{Exit, Kind, Prompt},
    sessions::Running,
    snapshots,
};

pub(crate) async fn decide(
    daemon: &Arc<Daemon>,
    call: Arc<Call>,
    reply: &Reply,
) -> Result<Decision, Status> {
    let advice = hooks::consult(daemon, &call).await;
    let mut ruling = judge::rule(daemon, &call, &advice.findings, None).await?;
    let mut entry = journal::draft(&call, &ruling).await?;
    // Some hosts ask twice about one call. The second time adds nothing to counts or snapshots.
    let is_repeat = call.request.again || call.request.own_prompt() == OwnPrompt::Showing;
    let earlier = call.session.state.lock().running(call.key()).filter(|_| is_repeat).cloned();
    let earlier = earlier.filter(|earlier| earlier.fingerprint == call.fingerprint);

    let budget = Gate::enter(daemon, &call, &ruling, is_repeat).await?;
    let paused = budget.hold(daemon, &call, reply).await;
    if budget.has_waited() {
        ruling = judge::rule(daemon, &call, &advice.findings, None).await?;
    }
    let mut needs_snapshot = earlier.is_none();
    if paused.is_none() && snapshots::is_due(&call, &ruling) && std::mem::take(&mut needs_snapshot)
    {
        require_snapshot(daemon, &call, &mut ruling, &entry.code).await;
    }

    let mut granted = None;
    let ending = match (
        paused,
        earlier.as_ref().and_then(|earlier| already_settled(&call, &ruling, earlier, &mut entry)),
    ) {
        (Some(ending), _) | (None, Some(ending)) => ending,
        (None, None) if ruling.judgement.verdict != Verdict::Ask => Ending::of_policy(&ruling),
        (None, None)
            if call.request.own_prompt() == OwnPrompt::Offered
                && kind(&call) == Kind::ToolCall
                && !call.request.unconfined =>
        {
            delegation(&card_for(daemon, &call, &Arc::new(ruling.clone()), &advice).await?)
        }
        (None, None) => {
            let _not_working = budget.card_waits();
            let offered = Arc::new(ruling);
            let (ending, preview, now) =
                ask_person(daemon, &call, &offered, &advice, &mut entry, reply).await?;
            (granted, ruling) = (Some((offered, preview)), now);
            ending
        }
    };
    let lets_through = matches!(ending.outcome, Outcome::Allowed | Outcome::Delegated)
        || (ending.outcome == Outcome::Confined && snapshots::is_due(&call, &ruling));
    if needs_snapshot && lets_through {
        // The card has said whether undo covers this, so a failure here stops nothing.
        let _ = snapshots::before(daemon, &call, &ruling, &entry.code).await;
    }

    let reach = ending.reach;
    let give_grant = || {
        granted.map_or(Ok(()), |(offered, preview)| {
            grants::give(daemon, &call, &offered, reach, &preview)
        })
    };
    let (writes, evidence) = budget.leave(daemon, &call, &ruling, ending.outcome);
    let recorded = journal::record(daemon, entry, ending, writes, give_grant).await;
    let mut decision = Decision { evidence, ..recorded.decision };
    if decision.outcome().goes_ahead() || decision.outcome() == Outcome::Delegated {
        remember(&call, &decision, recorded.seq, earlier);
    }
    execution::complete(daemon, &call, &ruling, &mut decision);
    Ok(decision)
}

fn kind(call: &Call) -> Kind {
    let guarded = matches!(call.action, action::Kind::Credential(_) | action::Kind::Remote(_));
    if guarded || !call.request.credential_sets.is_empty() {
        Kind::GuardedCall
    } else {
        Kind::ToolCall
    }
}

/// Work that cannot be saved first is never put at risk without a card.
async fn require_snapshot(daemon: &Arc<Daemon>, call: &Arc<Call>, ruling: &mut Ruling, code: &str) {
    if let Err(cause) = snapshots::before(daemon, call, ruling, code).await {
        let judgement = &mut ruling.judgement;
        judgement.verdict = if call.request.auto_approve { Verdict::Deny } else { Verdict::Ask };
        judgement.reasons.insert(
            0,
            Reason::new(
                Cause::Unanalysed,
                format!("What it would overwrite cannot be saved for undo: {cause}."),
            ),
        );
    }
}

/// The ending of a host's second request for a call that the policy or the person has let through.
fn already_settled(
    call: &Call,
    ruling: &Ruling,
    earlier: &Running,
    entry: &mut Entry,
) -> Option<Ending> {
    let ending = match ruling.judgement.verdict {
        Verdict::Allow | Verdict::Confine => Ending::of_policy(ruling),
        Verdict::Ask if earlier.unconfined || !call.request.unconfined => {
            let channel = call.session.state.lock().running(call.key())?.allowed_by.take()?;
            Ending { channel, ..Ending::new(Outcome::Allowed, "") }
        }
        Verdict::Ask | Verdict::Deny => return None,
    };
    entry.code.clone_from(&earlier.code);
    Some(Ending { recorded_as: Some(earlier.seq), ..ending })
}

async fn card_for(
    daemon: &Arc<Daemon>,
    call: &Arc<Call>,
    ruling: &Arc<Ruling>,
    advice: &Advice,
) -> Result<Card, Status> {
    let (daemon, call, ruling) = (daemon.clone(), call.clone(), ruling.clone());
    let warnings = advice.warnings.clone();
    off_thread(move || card::of_call(&daemon, &call, &ruling, &warnings)).await
}

/// Leaves the call to the host's prompt, with what the card would have told the person.
fn delegation(card: &Card) -> Ending {
    let opaque = card.unconfined_parts.iter().map(|part| format!("`{part}` would run unconfined"));
    let said = [&card.reasons, &card.warnings, &card.consequences].into_iter().flatten().cloned();
    let sentences: Vec<_> =
        said.chain(opaque).map(|text| format!("{}.", text.trim_end_matches('.'))).collect();
    Ending { channel: Channel::Host, ..Ending::new(Outcome::Delegated, sentences.join(" ")) }
}

/// Raises a card and waits. Returns its ending, its preview, and the ruling as of then.
async fn ask_person(
    daemon: &Arc<Daemon>,
    call: &Arc<Call>,
    ruling: &Arc<Ruling>,
    advice: &Advice,
    entry: &mut Entry,
    reply: &Reply,
) -> Result<(Ending, String, Ruling), Status> {
    let prompt = match call.request.own_prompt() {
        OwnPrompt::Showing => Prompt::Host(call.key().into()),
        OwnPrompt::Terminal => Prompt::Terminal(call.peer.connection),
        OwnPrompt::None | OwnPrompt::Offered => Prompt::None,
    };
    let earlier = call.session.state.lock().running(call.key()).map(|it| it.code.clone());
    let shown_code = earlier.filter(|_| matches!(prompt, Prompt::Host(_)));
    let seat = Seat {
        kind: kind(call),
        session: call.session.key.clone(),
        asker: call.peer.found.process,
        prompt,
        timeout_secs: call.request.timeout_secs,
        is_remote: matches!(call.action, action::Kind::Remote(_)),
    };
    let card = async {
        let mut card = card_for(daemon, call, ruling, advice).await?;
        // The host's prompt is showing the first request's code.
        card.code.extend(shown_code.filter(|code| !daemon.desk.queue.lock().has_code(code)));
        Ok(card)
    };
    let mut gate = daemon.gate.subscribe();
    let mut waiting = match desk::raise(daemon, entry, seat, card).await? {
        Ok(waiting) => waiting,
        Err(ending) => {
            return Ok((
                ending.because(&card::reasons(ruling)),
                String::new(),
                Ruling::clone(ruling),
            ));
        }
    };
    reply.queued(&waiting.card).await;

    let mut covering = None;
    let exit = loop {
        tokio::select! {
            exit = waiting.exit(daemon, reply) => break exit,
            _ = gate.changed(), if covering.is_none() => {
                let now = judge::rule(daemon, call, &advice.findings, None).await.ok();
                let loosened = |now: &Ruling| now.judgement.verdict < Verdict::Ask && now.judgement.verdict != ruling.unforced;
                covering = now.filter(loosened).inspect(|_| daemon.desk.cover(&call.request.id));
            }
        }
    };
    let preview = waiting.card.preview.clone();
    if let (Exit::Covered, Some(now)) = (&exit, covering) {
        return Ok((Ending::of_policy(&now), preview, now));
    }
    // A hook hangs up when it sees that the person has answered the host's own prompt.
    let answered_there =
        matches!(exit, Exit::Withdrawn) && call.request.own_prompt() == OwnPrompt::Showing;
    let mut ending = Ending::of_exit(if answered_there { Exit::Delegated } else { exit });
    if ending.outcome == Outcome::Allowed {
        // While the card waited, a rule may have been written, or a link pointed elsewhere.
        match judge::rule(daemon, call, &advice.findings, None).await {
            Ok(now)
                if now.judgement.verdict == Verdict::Ask
                    && now.judgement.risk > ruling.judgement.risk =>
            {
                let why = format!(
                    "It became riskier while its card waited; ask again. {}",
                    card::reasons(&now).join(" ")
                );
                ending = Ending { acknowledge: ending.acknowledge, ..Ending::blocked(why) }
            }
            Ok(now) if now.judgement.verdict != Verdict::Deny => {}
            Ok(now) => {
                ending = Ending { acknowledge: ending.acknowledge, ..Ending::of_policy(&now) }
            }
            Err(failure) => {
                ending =
                    Ending { acknowledge: ending.acknowledge, ..Ending::blocked(failure.message()) }
            }
        }
    }
    Ok((ending, preview, Ruling::clone(ruling)))
}

fn remember(call: &Call, decision: &Decision, seq: u64, earlier: Option<Running>) {
    let by_person = decision.outcome() == Outcome::Allowed
        && !matches!(decision.channel(), Channel::Policy | Channel::Here);
    let mut state = call.session.state.lock();
    match state.running(call.key()) {
        // The snapshot, if any, goes by the first request's id.
        Some(running) if earlier.is_some() => running.seq = seq,
        _ => state.started(Running {
            key: call.key().into(),
            id: call.request.id.clone(),
            code: decision.code.clone(),
            seq,
            fingerprint: call.fingerprint,
            unconfined: call.request.unconfined,
            allowed_by: by_person.then(|| decision.channel()),
        }),
    }
}
