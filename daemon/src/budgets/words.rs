//! Budgets in words.

use std::path::Path;

use approvald_base::text::duration;
use approvald_budget::{Escalation, Evidence, Limit, Meter, Stall};
use approvald_proto::{self as pb, EvidenceKind};

use crate::{
    installation::Installation,
    text::{item, shown},
};

fn name(limit: Limit) -> (pb::Limit, &'static str) {
    match limit {
        Limit::Cost => (pb::Limit::Cost, "cost"),
        Limit::UnpricedTokens => (pb::Limit::UnpricedTokens, "unpriced tokens"),
        Limit::ActiveTime => (pb::Limit::ActiveTime, "active time"),
        Limit::Turns => (pb::Limit::Turns, "turns"),
    }
}

fn amount(limit: Limit, amount: u64) -> String {
    match limit {
        Limit::Cost if (1..100_000).contains(&amount) => {
            format!("$0.{amount:06}").trim_end_matches('0').into()
        }
        Limit::Cost => format!("${}.{:02}", amount / 1_000_000, amount / 10_000 % 100),
        Limit::ActiveTime => duration(amount / 1000),
        Limit::UnpricedTokens | Limit::Turns => {
            let digits = amount.to_string();
            digits
                .as_bytes()
                .rchunks(3)
                .rev()
                .map(String::from_utf8_lossy)
                .collect::<Vec<_>>()
                .join(",")
        }
    }
}

pub(super) fn meter(Meter { limit, used, max }: Meter) -> pb::Meter {
    let of = if max == 0 { ", no limit".into() } else { format!(" of {}", amount(limit, max)) };
    pb::Meter { limit: name(limit).0.into(), used, max, text: amount(limit, used) + &of }
}

pub(super) fn meter_line(state: Meter) -> String {
    format!("{}: {}", name(state.limit).1, meter(state).text)
}

pub(super) fn limits(meters: [Meter; 4]) -> String {
    let limit = |Meter { limit, max, .. }: Meter| match limit {
        Limit::Cost | Limit::ActiveTime => amount(limit, max),
        Limit::UnpricedTokens | Limit::Turns => format!("{} {}", amount(limit, max), name(limit).1),
    };
    meters.into_iter().filter(|meter| meter.max > 0).map(limit).collect::<Vec<_>>().join(", ")
}

/// `evidence` as a sentence, and who should hear it. `project` is the run's folder, if it is known.
pub(super) fn evidence(evidence: Evidence, escalation: Escalation, project: &str) -> pb::Evidence {
    let run = match Path::new(project).file_name() {
        Some(name) => format!("The run in {}", item(&name.to_string_lossy())),
        None => "The run".into(),
    };
    // Under `warn` no limit stops anything, and a model that hears of one cuts its work short.
    let limits_bind = escalation != Escalation::Warn;
    let of_limit = |kind: EvidenceKind, state: Meter, how: &str| pb::Evidence {
        kind: kind.into(),
        limit: name(state.limit).0.into(),
        text: format!("{run} {how} for {}: {}.", name(state.limit).1, meter(state).text),
        for_person: limits_bind,
        for_model: limits_bind,
    };
    let without_limit = |kind: EvidenceKind, text: String| pb::Evidence {
        kind: kind.into(),
        text,
        for_person: true,
        for_model: kind == EvidenceKind::Stall,
        ..pb::Evidence::default()
    };
    match evidence {
        Evidence::Warning(state) => of_limit(EvidenceKind::Warning, state, "is near its limit"),
        Evidence::Exhaustion(state) if limits_bind => {
            of_limit(EvidenceKind::Exhaustion, state, "has used up its budget")
        }
        Evidence::Exhaustion(state) => {
            let reached = of_limit(EvidenceKind::Exhaustion, state, "has reached its limit");
            let text = format!("{} It is not paused, and goes on.", reached.text);
            pb::Evidence { text, for_person: true, ..reached }
        }
        Evidence::Stall(Stall { times, is_edit }) => {
            let what = if is_edit {
                format!("the same edit {times} times with no new one in between")
            } else {
                format!("the same call {times} times with no edit in between")
            };
            without_limit(EvidenceKind::Stall, format!("{run} may be stalled: it has made {what}."))
        }
        Evidence::MissingUsage => {
            let text = format!(
                "{run} makes calls, but its agent records no model usage that approvald can read. \
                 Its cost, tokens and turns are not being counted, so their limits do not hold."
            );
            without_limit(EvidenceKind::MissingUsage, text)
        }
    }
}

/// The shell line that extends a session's budget, from any terminal of the user's.
pub(crate) fn resume_line(installation: &Installation, session: &str) -> String {
    let joined = format!("--session={session}");
    let mut words: Vec<&str> = installation.invocation.iter().map(String::as_str).collect();
    words.extend(["budget", "extend"]);
    if session.starts_with('-') {
        words.push(&joined);
    } else {
        words.extend(["--session", session]);
    }
    shown(&shlex::try_join(words).unwrap_or_default())
}
