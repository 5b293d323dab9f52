//! Counts each model request once, however often it is reported.

use std::collections::VecDeque;

use approvald_transcripts::{ModelCall, fingerprint};
use serde::{Deserialize, Serialize, Serializer};

use crate::{Prices, Spend};

/// How many requests are kept in memory. Hosts repeat a request within a few records.
const REMEMBERED: usize = 1024;
/// How many of those are stored.
const STORED: usize = 24;

/// The latest model requests, newest first: a fingerprint, then the cost and tokens counted so far.
#[derive(Debug, Default, Deserialize)]
pub struct Tally(VecDeque<(u64, u64, u64)>);

impl Serialize for Tally {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(self.0.iter().take(STORED))
    }
}

impl Tally {
    /// What `call` adds: all of it the first time, and after that only what has grown.
    pub fn count(&mut self, call: &ModelCall, prices: &Prices) -> Spend {
        let known = self.note(&call.id);
        let (_, counted_cost, counted_tokens) = &mut self.0[known.unwrap_or(0)];
        let grow = |counted: &mut u64, now: u64| {
            let growth = now.saturating_sub(*counted);
            *counted += growth;
            growth
        };
        let cost = prices.cost(&call.model, call.tokens);
        let tokens = grow(counted_tokens, call.tokens.total());
        Spend {
            usd_micros: cost.map_or(0, |cost| grow(counted_cost, cost)),
            unpriced_tokens: if cost.is_none() { tokens } else { 0 },
            tokens,
            active_ms: 0,
            turns: u64::from(known.is_none()),
        }
    }

    /// Whether this is the first report under `id`. One with no id always is.
    pub fn is_new(&mut self, id: &str) -> bool {
        id.is_empty() || self.note(id).is_none()
    }

    /// The place of `id` if it is known. If not, it goes in front.
    fn note(&mut self, id: &str) -> Option<usize> {
        let print = fingerprint(id.as_bytes());
        let known = self.0.iter().position(|seen| seen.0 == print).filter(|_| !id.is_empty());
        if known.is_none() {
            self.0.truncate(REMEMBERED - 1);
            self.0.push_front((print, 0, 0));
        }
        known
    }
}
