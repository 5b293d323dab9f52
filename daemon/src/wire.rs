//! Converts between the policy's types and the API's.

use approvald_policy::{self as policy, Action, Judgement, Mode, Reason, Risk, Verdict};
use approvald_proto::{self as pb, Word, action::Kind};

use crate::text::{shown, shown_start};

/// Only a command that is too long to be analysed has a longer part.
const MAX_PART_BYTES: usize = 64 << 10;

/// `None` for a remote request, which this machine's policy has no say in.
pub(crate) fn to_action(kind: &Kind) -> Option<Action> {
    Some(match kind {
        Kind::Shell(shell) => {
            Action::Shell { command: shell.command.clone(), background: shell.background }
        }
        Kind::Files(files) => Action::Files(files.accesses.iter().map(to_file_access).collect()),
        Kind::Fetch(fetch) => Action::Fetch { urls: fetch.urls.clone() },
        Kind::Tool(tool) => Action::Tool { server: tool.server.clone(), name: tool.name.clone() },
        Kind::Credential(usage) => Action::Credential(to_credential_kind(usage.kind())),
        Kind::Question(_) => Action::Question,
        Kind::Bookkeeping(_) => Action::Bookkeeping,
        // The request has been checked, so the question is never asked.
        Kind::Gate(gate) => to_need(gate).map_or(Action::Question, Action::Gate),
        Kind::Remote(_) => return None,
    })
}

pub(crate) fn to_need(gate: &pb::Gate) -> Option<policy::Need> {
    serde_json::from_str(&gate.need).ok()
}

fn to_file_access(file: &pb::FileAccess) -> policy::FileAccess {
    let access = match file.access() {
        pb::Access::Read => policy::Access::Read,
        pb::Access::List => policy::Access::List,
        pb::Access::Search => policy::Access::Search,
        pb::Access::Write => policy::Access::Write,
        pb::Access::Edit => policy::Access::Edit,
        pb::Access::Delete | pb::Access::Unspecified => policy::Access::Delete,
    };
    policy::FileAccess {
        globs: file.globs.clone(),
        includes_ignored: file.includes_ignored,
        ..policy::FileAccess::new(&file.path, access)
    }
}

fn to_credential_kind(kind: pb::CredentialKind) -> policy::CredentialKind {
    match kind {
        pb::CredentialKind::Run => policy::CredentialKind::Run,
        pb::CredentialKind::Add => policy::CredentialKind::Add,
        pb::CredentialKind::Request => policy::CredentialKind::Request,
        pb::CredentialKind::Reveal | pb::CredentialKind::Unspecified => {
            policy::CredentialKind::Reveal
        }
    }
}

pub(crate) fn to_mode(mode: pb::Mode) -> Option<Mode> {
    Mode::from_name(mode.word()).ok()
}

pub(crate) fn mode(mode: Mode) -> i32 {
    pb::Mode::from_word(mode.name()).unwrap_or_default().into()
}

pub(crate) fn verdict(verdict: Verdict) -> i32 {
    match verdict {
        Verdict::Allow => pb::Verdict::Allow.into(),
        Verdict::Confine => pb::Verdict::Confine.into(),
        Verdict::Ask => pb::Verdict::Ask.into(),
        Verdict::Deny => pb::Verdict::Deny.into(),
    }
}

pub(crate) fn risk(risk: Risk) -> i32 {
    match risk {
        Risk::Low => pb::Risk::Low.into(),
        Risk::Medium => pb::Risk::Medium.into(),
        Risk::High => pb::Risk::High.into(),
        Risk::Irrecoverable => pb::Risk::Irrecoverable.into(),
    }
}

/// A judgement that was made under `judged_under`, as `Check` returns it.
pub(crate) fn judgement(judgement: &Judgement, judged_under: Mode) -> pb::Judgement {
    let texts = |reasons: &[Reason]| reasons.iter().map(|reason| shown(&reason.text)).collect();
    let part = |part: &policy::Part| pb::Part {
        text: shown_start(&part.text, MAX_PART_BYTES),
        verdict: verdict(part.verdict),
        risk: risk(part.risk),
        reasons: texts(&part.reasons),
        causes: part.reasons.iter().map(|reason| reason.cause.name().into()).collect(),
    };
    let rules = judgement.offers.scope.iter().flat_map(|scope| &scope.0);
    let permissions = judgement.offers.scope.as_ref().and_then(policy::Scope::permissions);
    let permissions = permissions.unwrap_or_default();
    pb::Judgement {
        verdict: verdict(judgement.verdict),
        risk: risk(judgement.risk),
        reasons: texts(&judgement.reasons),
        parts: judgement.parts.iter().map(part).collect(),
        remedies: judgement.remedies.iter().map(|remedy| shown(remedy)).collect(),
        mode: mode(judged_under),
        permissions: permissions.iter().map(|name| shown(&name.to_string())).collect(),
        scopes: rules.map(|rule| shown(&rule.to_string())).collect(),
    }
}
