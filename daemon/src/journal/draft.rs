//! Entries for requests that are not decided yet. Every string is masked here, before the store
//! first sees it.

use approvald_base::{clock::now_millis, text::escape};
use approvald_proto::{CardKind, Entry, Risk, Verdict, action::Kind};
use approvald_redact::{Secrets, mask};
use approvald_store::Store;
use serde_json::Value;

use crate::{call::Call, judge::Judged, peer::Peer, text::shown, wire};

const MAX_INPUT: usize = 64 << 10;
pub(super) const MAX_TEXT: usize = 2000;
const MAX_REASONS: usize = 8;
/// A longer string in a tool's input is taken for a file's content, and left out.
const MAX_ARGUMENT: usize = 200;

/// Four random digits.
pub(crate) fn new_code() -> String {
    rand::random_range(1000..10_000).to_string()
}

/// The entry of a call that has been judged, but not decided.
pub(crate) fn of_call(call: &Call, judged: &Judged) -> Entry {
    let mut input = call.input().into_owned();
    if let Kind::Tool(tool) = &call.action {
        input = format!(
            "{input} {}",
            serde_json::from_str(&tool.input_json).map_or(Value::Null, without_contents)
        );
    }
    let secrets = Secrets::of(&input);
    let text = |text: &str| cut(escape(&secrets.mask(text)).into(), MAX_TEXT);
    let judgement = &judged.judgement;
    let mut causes: Vec<String> =
        judgement.reasons.iter().map(|reason| reason.cause.name().into()).collect();
    causes.sort();
    causes.dedup();
    // The session must not stay locked while a long input is masked.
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
        mode: wire::mode(judged.mode),
        verdict: wire::verdict(judgement.verdict),
        risk: wire::risk(judgement.risk),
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

/// The entry of a change to the settings, or of a check-in. `why` says how it loosens them, if it does.
pub(crate) fn of_change(
    store: &Store,
    id: String,
    peer: &Peer,
    kind: CardKind,
    what: &str,
    why: Option<&str>,
) -> Entry {
    let digest = store.salted_hash(format!("{id} {} {what}", peer.digest_text()).as_bytes());
    Entry {
        id,
        code: new_code(),
        kind: kind.into(),
        asked_at: now_millis(),
        agent: shown(&peer.process.name),
        tool: if kind == CardKind::Budget { "budget" } else { "settings" }.into(),
        input: mask(what).into(),
        verdict: if why.is_some() { Verdict::Ask } else { Verdict::Allow }.into(),
        risk: if why.is_some() { Risk::High } else { Risk::Low }.into(),
        reasons: why.into_iter().map(Into::into).collect(),
        digest: hex::encode(&digest[..16]),
        ..Entry::default()
    }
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

pub(super) fn cut(mut text: String, limit: usize) -> String {
    if text.len() > limit {
        let left_out = text.split_off(text.floor_char_boundary(limit)).len();
        text += &format!(" [{left_out} more bytes were not kept]");
        text.shrink_to_fit();
    }
    text
}
