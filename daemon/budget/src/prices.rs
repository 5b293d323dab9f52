//! What tokens cost.

use std::collections::BTreeMap;

use approvald_transcripts::Tokens;
use genai_prices::{PriceRequest, Usage, UsageKey};
use serde::Deserialize;

/// Micros per million tokens of input, output, cache read, cache write and one-hour cache write.
type Rates = [u64; 5];

/// The makers of models, whose list prices are used whoever resells them.
const MAKERS: [&str; 9] = [
    "anthropic",
    "openai",
    "google",
    "x-ai",
    "deepseek",
    "mistral",
    "moonshotai",
    "zai",
    "minimax",
];
/// No model has a longer name.
const MAX_NAME_BYTES: usize = 256;
/// Models that the `genai-prices` database lacks. These rates reproduce Claude Code's own costs.
const NEWER: &[(&str, Rates)] =
    &[("claude-opus-5-6", [4_000_000, 20_000_000, 200_000, 5_000_000, 8_000_000])];
/// The models whose fast mode was sold at six times the usual rates. For later ones it is twice.
const SIX_TIMES_WHEN_FAST: [&str; 2] = ["claude-opus-4-6", "claude-opus-4-7"];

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
        if !(0.0..=1e9).contains(&dollars) {
            return Err("a price is dollars per million tokens, from 0 up");
        }
        Ok(Self((dollars * 1e6).round() as u64))
    }
}

impl From<BTreeMap<String, Override>> for Prices {
    fn from(overrides: BTreeMap<String, Override>) -> Self {
        let rates = |price: Override| {
            let read = price.cache_read.unwrap_or(price.input);
            let write = price.cache_write.unwrap_or(price.input);
            [price.input.0, price.output.0, read.0, write.0, write.0]
        };
        Self(
            overrides
                .into_iter()
                .map(|(model, price)| (dashed(&plain_name(&model)), rates(price)))
                .collect(),
        )
    }
}

impl Prices {
    /// The cost in micros, rounded up. `None` for a model with no known price.
    pub fn cost(&self, model: &str, tokens: Tokens) -> Option<u64> {
        let name = plain_name(&model[..model.floor_char_boundary(MAX_NAME_BYTES)]);
        let key = dashed(&name);
        let own = self.0.get(&key).or_else(|| self.0.get(undated(&key)));
        if let Some(rates) = own {
            return Some(at_rates(tokens, rates));
        }
        // Other makers have models whose own name ends like this.
        if let Some(usual) = name.strip_suffix("-fast").filter(|_| name.starts_with("claude")) {
            let is_older = SIX_TIMES_WHEN_FAST.iter().any(|older| key.starts_with(older));
            let cost = self.cost(usual, tokens)?;
            return Some(cost.saturating_mul(if is_older { 6 } else { 2 }));
        }
        if let Some((_, rates)) = NEWER.iter().find(|(newer, _)| *newer == undated(&key)) {
            return Some(at_rates(tokens, rates));
        }
        [&name, &key, undated(&name)].into_iter().find_map(|name| listed(name, tokens))
    }
}

fn at_rates(tokens: Tokens, rates: &Rates) -> u64 {
    let parts = tokens.counts().into_iter().zip(rates);
    let parts = parts.map(|(count, rate)| u128::from(count) * u128::from(*rate));
    u64::try_from(parts.fold(0, u128::saturating_add).div_ceil(1_000_000)).unwrap_or(u64::MAX)
}

/// The maker's list price. The database knows each model's aliases, and its rates for long prompts.
fn listed(model: &str, tokens: Tokens) -> Option<u64> {
    let [input, output, read, written, written_for_an_hour] = tokens.counts().map(|it| it as f64);
    let usage = Usage::from([
        (UsageKey::INPUT_TOKENS, input + read + written + written_for_an_hour),
        (UsageKey::OUTPUT_TOKENS, output),
        (UsageKey::CACHE_READ_TOKENS, read),
        (UsageKey::CACHE_WRITE_TOKENS, written + written_for_an_hour),
        (UsageKey::CACHE_WRITE_1H_TOKENS, written_for_an_hour),
    ]);
    let price_from = |maker| {
        genai_prices::calculate(&PriceRequest::new(model, &usage).with_provider_id(maker)).ok()
    };
    let dollars = MAKERS.into_iter().find_map(price_from)?.total_price;
    // A model that is listed with no price is unpriced, not free.
    if dollars <= 0.0 && tokens.total() > 0 {
        return None;
    }
    // Rounding to billionths first keeps a float's error from being rounded up to a whole micro.
    Some(((dollars * 1e9).round() as u64).div_ceil(1000))
}

/// The name without what resellers and hosts add: `anthropic/`, `us.anthropic.`, `-v1:0`, `[1m]`.
fn plain_name(model: &str) -> String {
    let name = model.trim().to_lowercase();
    let name = name
        .rsplit('/')
        .next()
        .and_then(|name| name.rsplit("anthropic.").next())
        .unwrap_or_default();
    let (name, speed) = name.strip_suffix("-fast").map_or((name, ""), |name| (name, "-fast"));
    let name = name.split(['[', '@']).next().unwrap_or_default();
    format!("{}{speed}", name.trim_end_matches("-v1:0"))
}

/// One spelling for `claude-sonnet-4.5`, `claude-sonnet-4-5` and `claude-sonnet-4-5-latest`.
fn dashed(name: &str) -> String {
    name.trim_end_matches("-latest").replace('.', "-")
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
