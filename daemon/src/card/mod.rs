//! Builds cards. Every string is masked and escaped here, once, for all surfaces.

mod diff;
mod excerpt;
mod lines;
#[cfg(test)]
mod tests;

use approvald_base::text::{clip, escape};
use approvald_policy::{Part, Verdict};
use approvald_proto::{
    self as pb, Card, CredentialKind, CredentialSet, Entry, LineKind, Offer, Remote, action::Kind,
};
use approvald_redact::mask_for_card;

use self::lines::{Line, Mark};
use crate::{
    Daemon,
    call::Call,
    consequences, grants,
    judge::{self, Ruling, wire_risk},
};

const MAX_ITEMS: usize = 8;
const ITEM_COLUMNS: usize = 400;
/// Longer JSON is shown as it came: indenting can make it a hundred times as long.
const MAX_INDENTED: usize = 128 << 10;

/// Someone else's text, fit to be shown.
pub(crate) fn shown(text: &str) -> String {
    escape(&mask_for_card(text)).into()
}

/// A list that cannot crowd the card. It says how much it leaves out.
fn items<'a>(texts: impl IntoIterator<Item = &'a String>, most: usize) -> Vec<String> {
    let mut texts = texts.into_iter();
    let mut items: Vec<String> = Vec::new();
    while items.len() < most
        && let Some(text) = texts.next()
    {
        let text = clip(&shown(text), ITEM_COLUMNS).into();
        if !items.contains(&text) {
            items.push(text);
        }
    }
    items.extend(
        Some(texts.count()).filter(|more| *more > 0).map(|more| format!("… and {more} more.")),
    );
    items
}

/// Why the policy ruled as it did, the deciding reason first.
pub(crate) fn reasons(ruling: &Ruling) -> Vec<String> {
    items(ruling.judgement.reasons.iter().map(|reason| &reason.text), MAX_ITEMS)
}

/// The card of a call, apart from what the desk fills in. Blocks.
pub(crate) fn of_call(daemon: &Daemon, call: &Call, ruling: &Ruling, warnings: &[String]) -> Card {
    let (request, judgement) = (&call.request, &ruling.judgement);
    let input = call.input();
    let mut credential_kind = if request.credential_sets.is_empty() {
        CredentialKind::Unspecified
    } else {
        CredentialKind::Run
    };
    // Of a call on files or addresses, each line of the input is one part.
    let ranks: Vec<_> = judgement.parts.iter().map(rank).collect();
    let one_part_a_line = || {
        let lines = lines::of_text(&input, &[], LineKind::Text).into_iter().enumerate();
        lines.map(|(n, line)| line.ranked(ranks.get(n).copied().unwrap_or(0))).collect::<Vec<_>>()
    };
    let lines = match &call.action {
        Kind::Fetch(_) => one_part_a_line(),
        Kind::Remote(remote) => return of_remote(remote),
        Kind::Shell(_) => {
            let marks: Vec<_> = judgement
                .parts
                .iter()
                .map(|part| Mark { span: part.span.clone(), rank: rank(part) })
                .collect();
            lines::of_text(&input, &marks, LineKind::Text)
        }
        Kind::Files(files) => diff::of_files(files, &ranks, &request.cwd, |path| {
            judge::may_read(daemon, call, ruling, path)
        }),
        Kind::Tool(tool) => {
            let pretty = Some(&tool.input_json)
                .filter(|json| json.len() <= MAX_INDENTED)
                .and_then(|json| serde_json::from_str::<serde_json::Value>(json).ok())
                .map(|json| format!("{json:#}"));
            lines::of_text(
                format!("{input} {}", pretty.as_ref().unwrap_or(&tool.input_json)).trim_end(),
                &[],
                LineKind::Text,
            )
        }
        other => {
            if let Kind::Credential(usage) = other {
                credential_kind = usage.kind();
            }
            lines::of_text(&input, &[], LineKind::Text)
        }
    };
    let set = |name: &String| CredentialSet {
        name: shown(name),
        variables: ruling
            .config
            .credentials
            .get(name)
            .into_iter()
            .flatten()
            .map(|(variable, _)| variable.0.clone())
            .collect(),
    };
    let agent = shown(&call.session.state.lock().agent);
    let mut card = Card {
        agent,
        session: shown(&call.session.key.id),
        project: shown(&call.session.project()),
        cwd: shown(&request.cwd),
        // Surfaces know a question by this name, so nothing else may bear it.
        tool: match (call.tool(), &call.action) {
            (tool, Kind::Question(_)) => tool.into(),
            ("ask_user", _) => call.action_name().into(),
            (tool, _) => shown(tool),
        },
        risk: wire_risk(judgement.risk),
        reasons: reasons(ruling),
        consequences: items(&consequences::measure(daemon, ruling), MAX_ITEMS),
        warnings: items(warnings.iter().chain(&request.warnings), MAX_ITEMS),
        unconfined_parts: items(
            judgement.parts.iter().filter(|part| part.opaque).map(|part| &part.text),
            3 * MAX_ITEMS,
        ),
        credentials: request.credential_sets.iter().map(set).collect(),
        description: clip(&shown(&request.description), ITEM_COLUMNS).into(),
        offers: grants::offers(call, ruling),
        credential_kind: credential_kind.into(),
        ..with_input(&lines)
    };
    if matches!(call.action, Kind::Files(_)) {
        // The preview goes where the content of a file should not.
        card.preview = excerpt::preview(&one_part_a_line());
    }
    card
}

fn rank(part: &Part) -> u8 {
    if part.verdict >= Verdict::Ask { 2 + part.risk as u8 } else { part.opaque.into() }
}

fn with_input(lines: &[Line]) -> Card {
    let (excerpt, shortened) = excerpt::of(lines);
    Card {
        preview: excerpt::preview(lines),
        excerpt,
        shortened,
        details: lines.iter().map(Line::to_wire).collect(),
        ..Card::default()
    }
}

/// The card of a change or a check-in, without its offers.
pub(crate) fn of_entry(entry: &Entry) -> Card {
    Card {
        kind: entry.kind,
        agent: entry.agent.clone(),
        session: entry.session.clone(),
        project: entry.project.clone(),
        cwd: entry.cwd.clone(),
        tool: entry.tool.clone(),
        risk: entry.risk,
        reasons: entry.reasons.clone(),
        ..with_input(&lines::of_text(&entry.input, &[], LineKind::Text))
    }
}

/// A card from before a restart. It offers nothing, because only its masked input is left.
pub(crate) fn restored(entry: &Entry, expires_at: i64) -> Card {
    Card {
        id: entry.id.clone(),
        code: entry.code.clone(),
        digest: entry.digest.clone(),
        created_at: entry.asked_at,
        expires_at,
        warnings: vec!["Its asker has not come back since the daemon restarted. Until it does, this can only be denied.".into()],
        ..of_entry(entry)
    }
}

/// Another machine's card. Nothing in it is trusted to be escaped or short.
fn of_remote(remote: &Remote) -> Card {
    let far = remote.card.clone().unwrap_or_default();
    let label = |text: &str| clip(&shown(text), ITEM_COLUMNS).into_owned();
    let list = |texts: &[String]| items(texts, 3 * MAX_ITEMS + 1);
    let set = |set: &CredentialSet| CredentialSet {
        name: label(&set.name),
        variables: list(&set.variables),
    };
    let offer = |offer: &Offer| Offer {
        label: clip(&label(&offer.label), 30).into(),
        covers: shown(&offer.covers),
        ..*offer
    };
    let whole: &[pb::Line] = if far.details.is_empty() { &far.excerpt } else { &far.details };
    let is_code = far.code.len() == 4 && far.code.bytes().all(|byte| byte.is_ascii_digit());
    let input = with_input(&whole.iter().map(Line::from_wire).collect::<Vec<_>>());
    Card {
        code: if is_code { far.code.clone() } else { String::new() },
        kind: far.kind().into(),
        risk: far.risk().into(),
        credential_kind: far.credential_kind().into(),
        remote_host: label(&remote.host),
        agent: label(&far.agent),
        session: label(&far.session),
        project: label(&far.project),
        cwd: label(&far.cwd),
        tool: label(&far.tool),
        description: label(&far.description),
        reasons: list(&far.reasons),
        consequences: list(&far.consequences),
        warnings: list(&far.warnings),
        unconfined_parts: list(&far.unconfined_parts),
        credentials: far.credentials.iter().take(MAX_ITEMS).map(set).collect(),
        offers: far.offers.iter().take(5).map(offer).collect(),
        shortened: input.shortened || (far.shortened && far.details.is_empty()),
        ..input
    }
}
