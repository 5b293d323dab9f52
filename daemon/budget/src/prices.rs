//! What tokens cost.

use std::collections::BTreeMap;

use approvald_transcripts::Tokens;
use serde::Deserialize;

/// Micros per million tokens of input, output, cache read, cache write and one-hour cache write.
type Rates = [u64; 5];
/// A model, its rates, and the prompt size past which other rates apply.
type Row = (&'static str, Rates, Option<(u64, Rates)>);

/// List prices from the `genai-prices` database, by name.
static LISTED: &[Row] = include!(concat!(env!("OUT_DIR"), "/prices.rs"));
/// Models that the database lacks. These rates reproduce Claude Code's own cost records.
static NEWER: &[Row] =
    &[("claude-opus-5-6", [4_000_000, 20_000_000, 200_000, 5_000_000, 8_000_000], None)];

/// The `[prices.MODEL]` tables, over the built-in list.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "BTreeMap<String, Override>")]
pub struct Prices(BTreeMap<String, Rates>);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Override {
    input: Dollars,
    output: Dollars,
    cache_read: Option<Dollars>,
    cache_write: Option<Dollars>,
}

/// Dollars per million tokens, kept as micros.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "f64")]
struct Dollars(u64);

impl TryFrom<f64> for Dollars {
    type Error = &'static str;

    fn try_from(dollars: f64) -> Result<Self, Self::Error> {
        let valid = (0.0..=1e9).contains(&dollars);
        valid
            .then(|| Self((dollars * 1e6).round() as u64))
            .ok_or("a price is dollars per million tokens, from 0 up")
    }
}

impl From<BTreeMap<String, Override>> for Prices {
    fn from(overrides: BTreeMap<String, Override>) -> Self {
        let rates = |price: Override| {
            let (read, write) =
                (price.cache_read.unwrap_or(price.input), price.cache_write.unwrap_or(price.input));
            [price.input.0, price.output.0, read.0, write.0, write.0]
        };
        Self(
            overrides
                .into_iter()
                .map(|(model, price)| (plain_name(&model), rates(price)))
                .collect(),
        )
    }
}

impl Prices {
    /// The cost in micros, rounded up. `None` for a model with no known price.
    pub fn cost(&self, model: &str, tokens: Tokens) -> Option<u64> {
        let name = plain_name(model);
        let names = [name.as_str(), undated(&name)];
        let listed = |name: &&str| {
            let row = LISTED.binary_search_by_key(name, |row| row.0).ok().map(|at| &LISTED[at]);
            let (_, base, long) = row.or_else(|| NEWER.iter().find(|row| row.0 == *name))?;
            Some(
                long.filter(|long| tokens.total().saturating_sub(tokens.output) > long.0)
                    .map_or(*base, |long| long.1),
            )
        };
        let rates = names
            .iter()
            .find_map(|name| self.0.get(*name).copied())
            .or_else(|| names.iter().find_map(listed))?;
        let parts = tokens
            .counts()
            .into_iter()
            .zip(rates)
            .map(|(count, rate)| u128::from(count) * u128::from(rate));
        Some(
            u64::try_from(parts.fold(0, u128::saturating_add).div_ceil(1_000_000))
                .unwrap_or(u64::MAX),
        )
    }
}

/// The name without what resellers and hosts add: `anthropic/`, `us.anthropic.`, `-v1:0`, `[1m]`.
fn plain_name(model: &str) -> String {
    let name = model.trim().to_lowercase();
    let name = name
        .rsplit('/')
        .next()
        .and_then(|name| name.rsplit("anthropic.").next())
        .unwrap_or_default();
    let name = name.split(['[', '@']).next().unwrap_or_default();
    name.trim_end_matches("-v1:0").trim_end_matches("-latest").replace('.', "-")
}

/// The name without a final `-20250929` or `-2025-09-29`.
fn undated(name: &str) -> &str {
    let is_date = |tail: &str| {
        tail.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'-'))
            && tail.replace('-', "").len() == 8
    };
    name.match_indices("-20")
        .map(|(at, _)| name.split_at(at))
        .find(|(_, tail)| is_date(tail))
        .map_or(name, |(head, _)| head)
}
