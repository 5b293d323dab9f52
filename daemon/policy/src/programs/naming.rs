//! Which words name a command, for rules and grants.

use crate::analysis::Analysis;
use crate::arg::Arg;
use crate::catalogue::{Call, Does, Reader, Trait};

/// Records which words name the command, for rules and grants.
pub(crate) fn name_step(analysis: &mut Analysis<'_>, call: &Call<'_>, argv: &[Arg]) {
    let named = call.subcommands.last().map_or(1, |last| last + 1);
    let more = match call.entry.does {
        _ if call.entry.has(Trait::Runner) => 1,
        does if does.needs_proof()
            || is_described(call) && does != Does::Code
            || matches!(does, Does::Install | Does::Packages)
            || call.entry.reader == Some(Reader::Git) =>
        {
            0
        }
        Does::Code => usize::from(call.subcommands.is_empty()),
        _ => 2_usize.saturating_sub(call.subcommands.len()),
    };
    let step = analysis.current();
    step.name_words = name_words(argv, named, more);
    step.is_described = is_described(call);
    if named > call.subcommands.len() + 1 {
        let kept = [0].into_iter().chain(call.subcommands.iter().copied()).chain(named..argv.len());
        step.plain_argv = kept.map(|index| argv[index].clone()).collect();
    }
}

/// Whether the entry explains every word of the call. A word that is an address or a script for
/// another machine explains nothing of what happens there.
fn is_described(call: &Call<'_>) -> bool {
    let takes_addresses = matches!(
        call.entry.reader,
        Some(Reader::Cloud | Reader::Curl | Reader::Rsync | Reader::Ssh)
    );
    !takes_addresses
        && !call.entry.operands.is_empty()
        && call.unexplained.is_none()
        && (0..call.operands.len()).all(|index| call.entry.operand(index).is_some())
}

/// `named` words, and up to `more` operands after them with the flags that come between.
pub(crate) fn name_words(argv: &[Arg], named: usize, more: usize) -> usize {
    let operands =
        argv.iter().enumerate().skip(named).filter(|(_, arg)| !arg.text.starts_with('-'));
    operands.take(more).last().map_or(if more > 0 { 0 } else { named }, |(index, _)| index + 1)
}
