//! Entries for requests that are not decided yet. Every string is masked here, before the store
//! first sees it.

use approvald_base::{clock::now_millis, json::without_lone_surrogates, text::escape};
use approvald_proto::{CardKind, Entry, Risk, Verdict, action::Kind};
use approvald_redact::{Secrets, mask};
use approvald_store::Store;
use serde::de::IgnoredAny;
use serde_json::{Deserializer, Value};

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
    let mut input = call.input();
    if let Kind::Tool(tool) = &call.action {
        input.to_mut().push(' ');
        push_without_contents(input.to_mut(), &tool.input_json);
    }
    let secrets = Secrets::of(&input);
    let text = |text: &str| {
        // Escaping can make text twelve times as long, so what is not kept is not escaped.
        let masked = secrets.mask(text);
        let (start, rest) = masked.split_at(masked.floor_char_boundary(MAX_TEXT));
        cut_before(&escape(start), MAX_TEXT, rest.len())
    };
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
        input: cut(&secrets.mask(&input), MAX_INPUT),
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

/// Appends `json` without white space, and with each string that looks like a file's content
/// replaced by its size. It builds no tree of values, which can take ninety times the memory.
fn push_without_contents(output: &mut String, json: &str) {
    let json = &*without_lone_surrogates(json);
    if serde_json::from_str::<IgnoredAny>(json).is_err() {
        return output.push_str("null");
    }
    let mut rest = json;
    loop {
        let (syntax, from_quote) = rest.split_at(rest.find('"').unwrap_or(rest.len()));
        output.extend(syntax.split_ascii_whitespace());
        let mut strings = Deserializer::from_str(from_quote).into_iter::<String>();
        let Some(Ok(mut text)) = strings.next() else { return };
        if text.len() > MAX_ARGUMENT || text.contains('\n') {
            text = format!("[{} bytes]", text.len());
        }
        *output += &Value::from(text).to_string();
        rest = &from_quote[strings.byte_offset()..];
    }
}

/// The first `limit` bytes of `text`, and then how many more there were.
pub(super) fn cut(text: &str, limit: usize) -> String {
    cut_before(text, limit, 0)
}

/// The same for a `text` that `bytes_after` more bytes followed.
fn cut_before(text: &str, limit: usize, bytes_after: usize) -> String {
    let (kept, rest) = text.split_at(text.floor_char_boundary(limit));
    match rest.len() + bytes_after {
        0 => kept.into(),
        left_out => format!("{kept} [{left_out} more bytes were not kept]"),
    }
}
