//! Turns the `genai-prices` database into a small sorted table of integers. Decoding the database
//! at run time would take tens of milliseconds and several megabytes.

use std::{collections::BTreeMap, env, error::Error, fmt::Write, fs, path::Path};

use genai_prices::{Calculator, PriceRequest, Usage, UsageKey};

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
/// The prompt sizes past which some models charge more.
const THRESHOLDS: [u64; 5] = [100_000, 128_000, 200_000, 256_000, 272_000];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    let mut rows = BTreeMap::new();
    for maker in MAKERS {
        let provider = Calculator::bundled()
            .providers()
            .find(|provider| provider.id() == maker)
            .ok_or(maker)?;
        for model in provider.models() {
            let rates = |prompt| rates(maker, model.id(), prompt);
            let Some(base) = rates(1000).filter(|base| base[0] > 0 && base[1] > 0) else {
                continue;
            };
            let long = THRESHOLDS
                .into_iter()
                .find_map(|size| Some((size, rates(size + 1000).filter(|long| *long != base)?)));
            let name = model.id().trim_end_matches("-latest").to_lowercase().replace('.', "-");
            rows.entry(name).or_insert((base, long));
        }
    }
    let mut table = String::from("&[\n");
    for (name, (base, long)) in rows {
        writeln!(table, "({name:?}, {base:?}, {long:?}),")?;
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("prices.rs"), table + "]")?)
}

/// Micros per million tokens of input, output, cache read, cache write and one-hour cache write.
fn rates(maker: &str, model: &str, prompt: u64) -> Option<[u64; 5]> {
    let tokens = prompt as f64;
    let rate = |keys: &[UsageKey], output: bool| {
        let mut usage = Usage::from([(UsageKey::INPUT_TOKENS, tokens)]);
        usage.extend(keys.iter().map(|key| (key.clone(), tokens)));
        let price =
            genai_prices::calculate(&PriceRequest::new(model, &usage).with_provider_id(maker))
                .ok()?;
        Some(
            ((if output { price.output_price } else { price.input_price }) / tokens * 1e12).round()
                as u64,
        )
    };
    Some([
        rate(&[], false)?,
        rate(&[UsageKey::OUTPUT_TOKENS], true)?,
        rate(&[UsageKey::CACHE_READ_TOKENS], false)?,
        rate(&[UsageKey::CACHE_WRITE_TOKENS], false)?,
        rate(&[UsageKey::CACHE_WRITE_TOKENS, UsageKey::CACHE_WRITE_1H_TOKENS], false)?,
    ])
}
