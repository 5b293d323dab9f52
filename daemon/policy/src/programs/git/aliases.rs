//! What a git alias stands for.

use super::Git;
use crate::arg::Arg;

/// How many aliases may lead to one another.
const MAX_DEPTH: usize = 8;

/// The words of the command with its alias written out, if its subcommand is one.
pub(super) fn written_out(git: &Git<'_>) -> Option<Vec<Arg>> {
    let mut words = git.verb.is_empty().then(|| git.call.operands.clone())?;
    let mut is_alias = false;
    for _ in 0..MAX_DEPTH {
        let Some(value) = value(git, words.first()?.literal()?) else { break };
        let value = value.strip_prefix("!git ").unwrap_or(value);
        let unquoted = value.split_whitespace().map(|word| word.trim_matches(['\'', '"']));
        words.splice(..1, unquoted.map(Arg::known));
        is_alias = true;
    }
    words.insert(0, Arg::known("git"));
    is_alias.then_some(words)
}

fn value<'g>(git: &'g Git<'_>, name: &str) -> Option<&'g str> {
    let key = format!("alias.{}", name.to_ascii_lowercase());
    let on_line = git.call.values("-c").filter_map(|setting| setting.text.split_once('='));
    let on_line = on_line.filter(|(given, _)| given.eq_ignore_ascii_case(&key)).last();
    on_line.map(|(_, value)| value).or_else(|| git.repository.as_ref()?.setting(&key))
}
