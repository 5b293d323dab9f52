//! Budgets in words.

use approvald_base::text::duration;
use approvald_budget::{Evidence, Limit, Meter};
use approvald_proto::{self as pb, EvidenceKind};

use crate::{installation::Installation, text::shown};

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

pub(super) fn evidence(evidence: Evidence) -> pb::Evidence {
    let about = |kind: EvidenceKind, state: Meter, how: &str| pb::Evidence {
        kind: kind.into(),
        limit: name(state.limit).0.into(),
        text: format!(
            "The run's budget for {} is {how}: {}.",
            name(state.limit).1,
            meter(state).text
        ),
    };
    match evidence {
        Evidence::Warning(state) => about(EvidenceKind::Warning, state, "running low"),
        Evidence::Exhaustion(state) => about(EvidenceKind::Exhaustion, state, "used up"),
        Evidence::Stall => pb::Evidence {
            kind: EvidenceKind::Stall.into(),
            limit: pb::Limit::Unspecified.into(),
            text: "The run may be stalled: it has made the same call three times \
                   with no edit in between."
                .into(),
        },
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
