//! The audit timeline: what of a decision is safe to share, in a hash chain.
//!
//! A link is one JSON object that ends in `"prev"` and `"hash"`. The hash is the SHA-256 of the
//! line's bytes up to the comma before `"hash"`, so an export can be checked without approvald.

use approvald_base::hosts;
use approvald_proto::{AuditReport, Entry, Word};
use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::{Error, Store, layout::Record, summary::BLOCK, view::View};

/// Besides the agent hosts, these askers go by their own name. Any other label is free text.
const OTHER_ASKERS: [&str; 3] = ["acp", "shell", "approvalctl"];
const HASH_MEMBER: &str = r#","hash":""#;
const PREV_MEMBER: &str = r#","prev":""#;

/// The allowlist. Every member is a number, a word of ours, or a salted hash.
#[derive(Serialize)]
struct Link<'a> {
    seq: u64,
    at: String,
    waited_ms: i64,
    code: &'a str,
    kind: &'a str,
    action: &'a str,
    agent: &'a str,
    programs: &'a [String],
    mode: &'a str,
    verdict: &'a str,
    risk: &'a str,
    reasons: &'a [String],
    outcome: &'a str,
    channel: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    reach: &'a str,
    session: String,
    project: String,
    input: String,
    journal: String,
    prev: &'a str,
}

pub(crate) fn salted_hash(salt: &[u8], bytes: &[u8]) -> [u8; 32] {
    Sha256::new().chain_update(salt).chain_update(bytes).finalize().into()
}

fn short_hash(salt: &[u8], bytes: &[u8]) -> String {
    hex::encode(&salted_hash(salt, bytes)[..8])
}

fn word(word: impl Word) -> &'static str {
    match word.word() {
        "unspecified" => "",
        word => word,
    }
}

/// The link for `entry`, which is stored as `encoded`, after the link with hash `prev`.
pub(crate) fn link(salt: &[u8], entry: &Entry, encoded: &[u8], prev: &str) -> String {
    let is_known = hosts::named(&entry.agent).is_some() || OTHER_ASKERS.contains(&&*entry.agent);
    let link = Link {
        seq: entry.seq,
        at: jiff::Timestamp::from_millisecond(entry.at).unwrap_or_default().to_string(),
        waited_ms: entry.at.saturating_sub(entry.asked_at),
        code: &entry.code,
        kind: word(entry.kind()),
        action: &entry.action,
        agent: if is_known { &entry.agent } else { "other" },
        programs: &entry.programs,
        mode: word(entry.mode()),
        verdict: word(entry.verdict()),
        risk: word(entry.risk()),
        reasons: &entry.causes,
        outcome: word(entry.outcome()),
        channel: word(entry.channel()),
        reach: word(entry.reach()),
        session: short_hash(salt, entry.session.as_bytes()),
        project: short_hash(salt, entry.project.as_bytes()),
        input: short_hash(salt, entry.input.as_bytes()),
        journal: short_hash(salt, encoded),
        prev,
    };
    let mut line = serde_json::to_string(&link).unwrap_or_default();
    line.pop();
    let hash = hex::encode(Sha256::digest(&line));
    line.extend([HASH_MEMBER, &hash, "\"}"]);
    line
}

/// A link's hashed bytes, and the hash that it claims for them.
fn split(link: &str) -> (&str, &str) {
    link.rsplit_once(HASH_MEMBER)
        .map_or(("", ""), |(body, hash)| (body, hash.trim_end_matches(['"', '}'])))
}

impl Record {
    /// The hash of the chain's last link, as of this record.
    pub(crate) fn head(&self) -> &str {
        if self.link.is_empty() { &self.last_hash } else { split(&self.link).1 }
    }

    /// What is wrong with this record, which lies at `seq` after the link with hash `prev`.
    /// That is `None` if the record before it was lost.
    fn fault(&self, salt: &[u8], seq: u64, prev: Option<&str>) -> Option<&'static str> {
        let (body, hash) = split(&self.link);
        if self.link.is_empty() {
            prev.is_some_and(|prev| self.last_hash != prev)
                .then_some("was altered: its link is gone")
        } else if hex::encode(Sha256::digest(body)) != hash {
            Some("was altered")
        } else if !body.starts_with(&format!(r#"{{"seq":{seq},"#)) {
            Some("is out of order")
        } else if prev.is_some_and(|prev| !body.ends_with(&format!("{PREV_MEMBER}{prev}\""))) {
            Some("does not follow from the entry before it: one of the two was rewritten")
        } else if !body.contains(&format!(r#""journal":"{}""#, short_hash(salt, &self.entry))) {
            Some("was altered in the journal")
        } else {
            None
        }
    }
}

/// How far a check of the chain has come.
#[derive(Clone, Default)]
struct Progress {
    /// The last `seq` that has been looked at.
    seq: u64,
    /// Whether that record was lost, so that the next one has no link to be checked against.
    is_after_gap: bool,
    first_lost: Option<u64>,
    report: AuditReport,
}

impl Progress {
    /// Checks the next block of records, or up to the first fault.
    fn advance(mut self, view: &View<'_>, last: u64) -> Result<Self, Error> {
        let state = view.state();
        if self.seq < state.anchor.seq {
            self.seq = state.anchor.seq;
            self.report.head.clone_from(&state.anchor.hash);
        }
        for seq in self.seq + 1..=last.min(self.seq + BLOCK) {
            self.seq = seq;
            let Some(record) = view.record(seq)? else {
                self.first_lost.get_or_insert(seq);
                self.is_after_gap = true;
                continue;
            };
            let prev = if self.is_after_gap { None } else { Some(self.report.head.as_str()) };
            if let Some(fault) = record.fault(&state.salt, seq, prev) {
                self.report.first_fault = seq;
                self.report.fault = format!("entry {seq} {fault}");
                break;
            }
            self.is_after_gap = false;
            self.report.entries += u64::from(!record.link.is_empty());
            self.report.head = record.head().to_owned();
        }
        Ok(self)
    }
}

impl Store {
    /// Checks the chain from the oldest record that is kept. It is not intact for as long as the
    /// store has [losses](Self::losses). Blocks.
    pub fn verify(&self) -> Result<AuditReport, Error> {
        let last = *self.shared.tip.borrow();
        let mut progress = Progress::default();
        while progress.seq < last && progress.report.fault.is_empty() {
            progress = self.read(|view| progress.clone().advance(view, last))?;
        }
        let mut report = progress.report;
        report.losses = self.losses();
        if let Some(seq) = progress.first_lost.filter(|_| !report.losses.is_empty())
            && report.fault.is_empty()
        {
            report.first_fault = seq;
            report.fault = format!("entry {seq} is missing");
        }
        report.intact = report.fault.is_empty() && report.losses.is_empty();
        Ok(report)
    }
}
