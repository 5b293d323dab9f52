//! Writes decisions down. Every string is masked here, before the store first sees it.

use std::sync::Arc;

use approvald_base::text::escape;
use approvald_proto::{Decision, Entry, Outcome, Settled, Verdict, action::Kind};
use approvald_redact::{Secrets, mask};
use approvald_store::Write;
use serde_json::Value;
use tonic::Status;

use crate::{
    Daemon,
    call::Call,
    ending::Ending,
    judge::{Ruling, wire_mode, wire_risk, wire_verdict},
    now_millis, off_thread,
};

const MAX_INPUT: usize = 64 << 10;
const MAX_TEXT: usize = 2000;
const MAX_REASONS: usize = 8;
/// A longer string in a tool's input is taken for a file's content, and left out.
const MAX_ARGUMENT: usize = 200;

/// Four random digits.
pub(crate) fn new_code() -> String {
    rand::random_range(1000..10_000).to_string()
}

/// The entry of a call that has been judged, but not decided.
pub(crate) async fn draft(call: &Arc<Call>, ruling: &Ruling) -> Result<Entry, Status> {
    if call.is_small() {
        return Ok(draft_now(call, ruling));
    }
    let _turn = call.session.turn().await;
    let (call, ruling) = (call.clone(), ruling.clone());
    off_thread(move || draft_now(&call, &ruling)).await
}

fn draft_now(call: &Call, ruling: &Ruling) -> Entry {
    let mut input = call.input().into_owned();
    if let Kind::Tool(tool) = &call.action {
        input = format!(
            "{input} {}",
            serde_json::from_str(&tool.input_json).map_or(Value::Null, without_contents)
        );
    }
    let secrets = Secrets::of(&input);
    let text = |text: &str| cut(escape(&secrets.mask(text)).into(), MAX_TEXT);
    let judgement = &ruling.judgement;
    let mut causes: Vec<String> =
        judgement.reasons.iter().map(|reason| reason.cause.name().into()).collect();
    causes.sort();
    causes.dedup();
    // Read apart: the session must not stay locked while a long input is masked.
    let agent = call.session.state.lock().agent.clone();
    let mut entry = Entry {
        id: call.request.id.clone(),
        code: new_code(),
        asked_at: call.asked_at,
        agent: text(&agent),
        project: text(&call.session.project()),
        session: text(&call.session.key.id),
        cwd: text(&call.request.cwd),
        tool: text(call.tool()),
        action: call.action_name().into(),
        input: cut(secrets.mask(&input).into(), MAX_INPUT),
        programs: judgement.program_names.iter().map(|name| (*name).into()).collect(),
        mode: wire_mode(ruling.mode),
        verdict: wire_verdict(judgement.verdict),
        risk: wire_risk(judgement.risk),
        reasons: judgement
            .reasons
            .iter()
            .take(MAX_REASONS)
            .map(|reason| text(&reason.text))
            .collect(),
        causes,
        credential_sets: call
            .request
            .credential_sets
            .iter()
            .take(MAX_REASONS)
            .map(|name| text(name))
            .collect(),
        digest: call.digest.clone(),
        ..Entry::default()
    };
    if let Kind::Remote(remote) = &call.action {
        entry.agent = text(&remote.host);
        entry.risk = remote.card.as_ref().map_or(entry.risk, |card| card.risk().into());
    }
    entry
}

fn without_contents(value: Value) -> Value {
    match value {
        Value::String(text) if text.len() > MAX_ARGUMENT || text.contains('\n') => {
            format!("[{} bytes]", text.len()).into()
        }
        Value::Array(items) => items.into_iter().map(without_contents).collect(),
        Value::Object(members) => {
            members.into_iter().map(|(name, value)| (name, without_contents(value))).collect()
        }
        other => other,
    }
}

fn cut(mut text: String, longest: usize) -> String {
    if text.len() > longest {
        let left_out = text.split_off(text.floor_char_boundary(longest)).len();
        text += &format!(" [{left_out} more bytes were not kept]");
        text.shrink_to_fit();
    }
    text
}

pub(crate) struct Recorded {
    pub(crate) decision: Decision,
    pub(crate) seq: u64,
    /// What came of the work that was to follow an allow.
    pub(crate) followed: Result<(), String>,
}

/// Puts `ending` on disk, with `writes` in the same batch. If it allows, `follow` then runs, before
/// anyone is told. An ending that cannot be written becomes a refusal.
pub(crate) async fn record(
    daemon: &Daemon,
    entry: Entry,
    mut ending: Ending,
    mut writes: Vec<Write>,
    follow: impl FnOnce() -> Result<(), String>,
) -> Recorded {
    let (id, code, carded) = (entry.id.clone(), entry.code.clone(), entry.carded);
    if ending.recorded_as.is_none() {
        let mut entry = Entry {
            at: now_millis(),
            outcome: ending.outcome.into(),
            channel: ending.channel.into(),
            answered_by: mask(&ending.by).into(),
            reach: ending.reach.into(),
            note: mask(&ending.note).into(),
            ..entry
        };
        // The policy's own reasons do not tell of a pause, a limit, or a change while a card waited.
        let is_overruled = ending.outcome == Outcome::Blocked && entry.verdict() != Verdict::Deny;
        if ending.outcome == Outcome::Paused || is_overruled {
            entry.reasons.insert(0, cut(mask(&ending.why).into(), MAX_TEXT));
        }
        writes.push(Write::Decided(entry.into()));
    }
    let acknowledge = ending.acknowledge.take();
    let written = match ending.recorded_as {
        Some(seq) if writes.is_empty() => Ok(seq),
        earlier => daemon.store.commit(writes).await.map(|seq| earlier.unwrap_or(seq)),
    };
    let followed = match &written {
        Ok(_) if ending.outcome == Outcome::Allowed => {
            follow().map_err(|cause| format!("It was allowed, but {cause}"))
        }
        Ok(_) => Ok(()),
        Err(cause) => {
            ending = Ending::blocked(format!("The decision could not be recorded: {cause}"));
            Err(ending.why.clone())
        }
    };

    let (outcome, channel) = (ending.outcome.into(), ending.channel.into());
    if carded {
        let settled = Settled { id: id.clone(), code: code.clone(), outcome, channel };
        daemon.desk.announce_settled(settled.clone());
        if let Some(answerer) = acknowledge {
            let _ = answerer
                .send(followed.clone().map(|()| settled).map_err(Status::failed_precondition));
        }
    }
    let message = ending.message(&code);
    let decision = Decision {
        id,
        code,
        outcome,
        message,
        note: ending.note,
        channel,
        reach: ending.reach.into(),
        ..Decision::default()
    };
    Recorded { decision, seq: written.unwrap_or(0), followed }
}
