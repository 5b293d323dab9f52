//! Calls that only ask for help or the version.

use crate::arg::Arg;
use crate::catalogue::{Call, Does, Reader, Trait};
use crate::cause::Cause;
use crate::verdict::Verdict;

/// The programs that print their version for a short flag, which to others means something else.
const VERSION_FLAGS: &[(&str, &[&str])] = &[
    ("-V", &["curl", "python", "python3", "ssh", "tmux", "wget"]),
    ("-v", &["docker", "gcc", "make", "node", "perl", "php", "ruby"]),
    ("-version", &["java", "javac"]),
];

/// Whether `word`, as the only argument, makes the program print its help or version and no more.
fn is_standalone_query(call: &Call<'_>, word: &Arg) -> bool {
    let program = call.name.split('.').next().unwrap_or_default();
    let is_short =
        |(flag, programs): &(&str, &[&str])| word.is(flag) && programs.contains(&program);
    (call.entry.has(Trait::Standalone) && (word.is("--help") || word.is("--version")))
        || VERSION_FLAGS.iter().any(is_short)
}

/// What a call does that only asks for help or the version, if that is less than it otherwise does.
pub(crate) fn only_informs(call: &Call<'_>, argv: &[Arg]) -> Option<Cause> {
    let last = argv.last()?;
    let does = call.entry.does;
    let alone = argv.len() == call.subcommands.len() + 2;
    let asks = does.cause().verdict() == Verdict::Ask;
    let is_process = |it: &Arg| it.expression().is_some_and(|it| !it.starts_with('-'));
    if call.name == "kill" && argv.get(1).is_some_and(|it| it.is("-0") || it.is("-l")) {
        // These send no signal.
        argv[2..].iter().all(is_process).then_some(Cause::Query)
    } else if argv.len() == 2 && is_standalone_query(call, last) {
        Some(Cause::ReadOnly)
    } else if argv.len() == 2
        && asks
        && does != Does::Irrecoverable
        && (last.is("-V") || last.is("-version"))
    {
        Some(Cause::Code)
    } else if !(last.is("--help") || last.is("--version")) || does == Does::Irrecoverable {
        None
    } else if argv.len() == 2
        && (does.needs_proof() || call.entry.has(Trait::Version) && last.is("--version"))
    {
        Some(Cause::ReadOnly)
    } else if call.entry.reader == Some(Reader::Approvalctl) {
        None
    } else {
        // Help for a subcommand needs nothing that the sandbox withholds.
        let words = argv[1..argv.len() - 1].iter().all(|it| {
            it.text.bytes().all(|b| b.is_ascii_lowercase() || b == b'-')
                && !it.text.starts_with('-')
        });
        let grouped = call.entry.operands.is_empty()
            && call.entry.reader.is_none_or(|it| it == Reader::Gh)
            && words;
        (alone
            || (asks
                && grouped
                && last.is("--help")
                && matches!(does, Does::Network | Does::Container)))
        .then_some(Cause::Code)
    }
}
