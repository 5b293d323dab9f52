//! The audit timeline: what of a decision is safe to share, in a hash chain.
//!
//! A link is one JSON object that ends in `"prev"` and `"hash"`. The hash is the SHA-256 of the
//! line's bytes up to the comma before `"hash"`, so an export can be checked without approvald.

use approvald_proto::{AuditReport, Entry, Word};
use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::{
    Error, Shared, Store,
    layout::{Key, Record},
};

/// The askers that go by their own name. Any other label is the asker's free text.
const KNOWN_AGENTS: [&str; 8] =
    ["claude", "codex", "gemini", "copilot", "opencode", "acp", "shell", "approvalctl"];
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

fn short_hash(shared: &Shared, bytes: &[u8]) -> String {
    hex::encode(&shared.hash(bytes)[..8])
}

fn word(word: impl Word) -> &'static str {
    Some(word.word()).filter(|word| *word != "unspecified").unwrap_or_default()
}

/// The link for `entry`, which is stored as `encoded`, after the link with hash `prev`.
pub(crate) fn link(shared: &Shared, entry: &Entry, encoded: &[u8], prev: &str) -> String {
    let link = Link {
        seq: entry.seq,
        at: jiff::Timestamp::from_millisecond(entry.at).unwrap_or_default().to_string(),
        waited_ms: entry.at.saturating_sub(entry.asked_at),
        code: &entry.code,
        kind: word(entry.kind()),
        action: &entry.action,
        agent: KNOWN_AGENTS.into_iter().find(|known| *known == entry.agent).unwrap_or("other"),
        programs: &entry.programs,
        mode: word(entry.mode()),
        verdict: word(entry.verdict()),
        risk: word(entry.risk()),
        reasons: &entry.causes,
        outcome: word(entry.outcome()),
        channel: word(entry.channel()),
        reach: word(entry.reach()),
        session: short_hash(shared, entry.session.as_bytes()),
        project: short_hash(shared, entry.project.as_bytes()),
        input: short_hash(shared, entry.input.as_bytes()),
        journal: short_hash(shared, encoded),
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
    fn fault(&self, shared: &Shared, seq: u64, prev: &str) -> Option<&'static str> {
        let (body, hash) = split(&self.link);
        if self.link.is_empty() {
            (self.last_hash != prev).then_some("was altered: its link is gone")
        } else if hex::encode(Sha256::digest(body)) != hash {
            Some("was altered")
        } else if !body.starts_with(&format!(r#"{{"seq":{seq},"#)) {
            Some("is out of order")
        } else if !body.ends_with(&format!("{PREV_MEMBER}{prev}\"")) {
            Some("does not follow from the entry before it: one of the two was rewritten")
        } else if !body.contains(&format!(r#""journal":"{}""#, short_hash(shared, &self.entry))) {
            Some("was altered in the journal")
        } else {
            None
        }
    }
}

impl Store {
    /// Checks the chain from the oldest record that is kept. Blocks.
    pub fn verify(&self) -> Result<AuditReport, Error> {
        let tip = *self.shared.tip.borrow();
        let mut report = AuditReport::default();
        let mut checked = 0;
        while checked < tip && report.fault.is_empty() {
            // A page at a time, so that the writer can reopen the database or prune in between.
            self.shared.read(|database| {
                let anchor = database.anchor()?;
                if anchor.seq > checked {
                    (checked, report.head) = (anchor.seq, anchor.hash);
                }
                let mut records = database.scan(Key::Record(checked + 1), Key::Record(u64::MAX));
                for seq in checked + 1..=tip.min(checked + 1000) {
                    let value = records.next().transpose()?.filter(|value| value.number() == seq);
                    let record = value
                        .ok_or("is missing")
                        .and_then(|value| value.decode().or(Err("was altered")));
                    match record.and_then(|record: Record| {
                        record.fault(&self.shared, seq, &report.head).map_or(Ok(record), Err)
                    }) {
                        Ok(record) => {
                            report.entries += u64::from(!record.link.is_empty());
                            (checked, report.head) = (seq, record.head().to_owned());
                        }
                        Err(_) if database.anchor()?.seq >= seq => break,
                        Err(fault) => {
                            (report.first_fault, report.fault) =
                                (seq, format!("entry {seq} {fault}"));
                            break;
                        }
                    }
                }
                Ok(())
            })?;
        }
        report.intact = report.fault.is_empty();
        Ok(report)
    }
}
