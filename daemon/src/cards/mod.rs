//! Builds cards. Every string is masked and escaped here, once, for all surfaces.

mod consequences;
mod diff;
mod escaping;
mod excerpt;
mod lines;
mod remote;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use approvald_policy::{Cause, Part, Verdict};
use approvald_proto::{Card, CredentialKind, CredentialSet, Entry, Gate, LineKind, action::Kind};

pub(crate) use self::consequences::promises_undo;
use self::{
    diff::Present,
    lines::{Line, Mark},
};
use crate::{
    call::Call,
    error::Result,
    grants,
    installation::Installation,
    judge::{Judge, Judged},
    snapshots::Snapshots,
    text::{MAX_ITEMS, item, items, shown},
    wire,
};

/// Longer JSON is shown as it came: indenting can make it a hundred times as long.
const MAX_INDENTED: usize = 16 << 10;
const NOT_BACK: &str = "Its asker has not come back since the daemon restarted. Until it does, \
                        this can only be denied.";

/// Builds the cards of tool calls.
pub(crate) struct Cards {
    pub(crate) installation: Arc<Installation>,
    pub(crate) judge: Arc<Judge>,
    pub(crate) snapshots: Arc<Snapshots>,
}

/// What a card says about the files that its call touches.
#[derive(Default)]
struct OnDisk {
    /// For each file of a file tool's call, what it holds now.
    files: Vec<Present>,
    consequences: Vec<String>,
}

impl Cards {
    /// The card of a call, apart from what the queue fills in. `warnings` are the user's hooks'.
    pub(crate) async fn of_call(
        &self,
        call: &Arc<Call>,
        judged: &Arc<Judged>,
        warnings: &[String],
    ) -> Result<Card> {
        let on_disk = self.look(call, judged).await?.unwrap_or_else(|| OnDisk {
            consequences: vec![consequences::NO_ANSWER.into()],
            ..OnDisk::default()
        });
        let judged = judged.clone();
        let warnings = warnings.to_vec();
        call.compute_with_content(move |call| build(call, &judged, &on_disk, &warnings)).await
    }

    /// `None` if the call's files do not answer.
    async fn look(&self, call: &Arc<Call>, judged: &Arc<Judged>) -> Result<Option<OnDisk>> {
        if judged.timed_out {
            return Ok(None);
        }
        let installation = self.installation.clone();
        let judge = self.judge.clone();
        let snapshots = self.snapshots.clone();
        let judged = judged.clone();
        let looked_at = call.clone();
        let look = move || {
            let may_read = |path: &str| judge.may_read(&looked_at, &judged, path);
            let files = match &looked_at.action {
                Kind::Files(files) => diff::present(files, &looked_at.request.cwd, may_read),
                _ => Vec::new(),
            };
            let consequences =
                consequences::measure(&installation, &snapshots, &looked_at, &judged);
            OnDisk { files, consequences }
        };
        call.session.worker.run(look).await
    }
}

fn build(call: &Call, judged: &Judged, on_disk: &OnDisk, warnings: &[String]) -> Card {
    if let Kind::Remote(remote) = &call.action {
        return remote::card(remote);
    }
    let request = &call.request;
    let judgement = &judged.judgement;
    let credential_kind = match &call.action {
        Kind::Credential(usage) => usage.kind(),
        _ if request.credential_sets.is_empty() => CredentialKind::Unspecified,
        _ => CredentialKind::Run,
    };
    let credential_set = |name: &String| {
        let set = judged.config.credentials.get(name).into_iter().flatten();
        let variables = set.map(|(variable, _)| variable.0.clone()).collect();
        CredentialSet { name: shown(name), variables }
    };
    let is_unconfined = |part: &&Part| part.opaque && !judgement.conditions.confined;
    let opaque_parts = judgement.parts.iter().filter(is_unconfined).map(|part| &part.text);
    let agent = shown(&call.session.state.lock().agent);
    Card {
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
        risk: wire::risk(if consequences::has_gap(&on_disk.consequences) {
            judgement.risk_without_undo
        } else {
            judgement.risk
        }),
        reasons: judged.reasons(),
        consequences: items(&on_disk.consequences, MAX_ITEMS),
        warnings: items(warnings.iter().chain(&request.warnings), MAX_ITEMS),
        unconfined_parts: items(opaque_parts, 3 * MAX_ITEMS),
        credentials: request.credential_sets.iter().map(credential_set).collect(),
        description: item(&request.description),
        offers: grants::offers(call, judged),
        credential_kind: credential_kind.into(),
        ..with_input(call, &judgement.parts, &on_disk.files)
    }
}

/// A card that shows what the call does, with its risky parts marked.
fn with_input(call: &Call, parts: &[Part], files: &[Present]) -> Card {
    let input = call.input();
    let ranks: Vec<_> = parts.iter().map(rank).collect();
    // Of a call on files or addresses, each line of the input is one part.
    let one_part_a_line = || -> Vec<Line> {
        let lines = lines::of_text(&input, &[], LineKind::Text).into_iter().enumerate();
        lines.map(|(n, line)| line.ranked(ranks.get(n).copied().unwrap_or(0))).collect()
    };
    match &call.action {
        Kind::Fetch(_) => excerpt::card_of(one_part_a_line()),
        Kind::Shell(_) => {
            let mark = |part: &Part| Mark { span: part.span.clone(), rank: rank(part) };
            let marks: Vec<_> = parts.iter().map(mark).collect();
            excerpt::card_of(lines::of_text(&input, &marks, LineKind::Text))
        }
        Kind::Files(accesses) => Card {
            // The preview goes where the content of a file should not.
            preview: excerpt::preview(&one_part_a_line()),
            ..excerpt::card_of(diff::of_files(accesses, &ranks, files))
        },
        Kind::Gate(Gate { draft: Some(draft), .. }) => {
            let mut lines = lines::of_text(&input, &[], LineKind::Text);
            let preview = excerpt::preview(&lines);
            lines.extend(diff::of_files(draft, &ranks, &[]));
            Card { preview, ..excerpt::card_of(lines) }
        }
        Kind::Tool(tool) => {
            let indented = indented(&tool.input_json);
            let text = format!("{input} {}", indented.as_ref().unwrap_or(&tool.input_json));
            excerpt::card_of(lines::of_text(text.trim_end(), &[], LineKind::Text))
        }
        _ => excerpt::card_of(lines::of_text(&input, &[], LineKind::Text)),
    }
}

fn indented(json: &str) -> Option<String> {
    if json.len() > MAX_INDENTED {
        return None;
    }
    serde_json::from_str::<serde_json::Value>(json).ok().map(|value| format!("{value:#}"))
}

/// How much a part stands out on its card. Zero: not at all.
fn rank(part: &Part) -> u8 {
    // Such a part spans the whole line, and must not drown the parts that are known to be risky.
    let is_only_unanalysed = part.reasons.iter().all(|reason| reason.cause == Cause::Unanalysed);
    match part.verdict {
        Verdict::Allow | Verdict::Confine => part.opaque.into(),
        Verdict::Ask | Verdict::Deny if is_only_unanalysed => 2,
        Verdict::Ask | Verdict::Deny => 3 + part.risk as u8,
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
        ..excerpt::card_of(lines::of_text(&entry.input, &[], LineKind::Text))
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
        warnings: vec![NOT_BACK.into()],
        ..of_entry(entry)
    }
}
