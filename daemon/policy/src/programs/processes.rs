//! `ps` and its kin, which show the secrets that other processes were given.

use approvald_base::places::path::file_name;

use crate::analysis::Analysis;
use crate::arg::Arg;
use crate::catalogue::Call;
use crate::cause::Cause;

/// The columns of `ps -o` that show a process's arguments.
const ARGUMENT_COLUMNS: &[&str] = &["args", "cmd", "command"];

pub(crate) fn analyse(analysis: &mut Analysis<'_>, call: &Call<'_>, argv: &[Arg]) {
    if call.name == "ps" && shows_environment(call, argv) {
        analysis.say(Cause::Secret, "`ps e` prints the environment of other processes.");
    } else if !shows_arguments(call) {
        // Only names and numbers are printed.
    } else if escapes_masking(analysis, &argv[0]) {
        let text = "It lists the arguments of processes, and started this way its output cannot be masked.";
        analysis.say(Cause::Secret, text);
    } else {
        analysis.does(&call.name, Cause::Listing);
    }
}

fn shows_arguments(call: &Call<'_>) -> bool {
    match call.name.as_str() {
        // With no choice of columns, BSD's `ps` prints whole command lines.
        "ps" if !call.has("-o --format")
            || call.has("-f -F -j -l -O")
            || !call.operands.is_empty() =>
        {
            true
        }
        "ps" => call.values("-o --format").any(|columns| {
            let Some(names) = columns.literal().map(str::to_ascii_lowercase) else { return true };
            // `%a` is AIX's spelling, which Linux takes too.
            names.contains("%a") || ARGUMENT_COLUMNS.iter().any(|name| names.contains(name))
        }),
        // A Mac's `pgrep -fl` prints arguments, and for some processes their environment too.
        "pgrep" => call.has("-a --list-full") || (call.has("-l") && call.has("-f --full")),
        "pstree" => true,
        _ => false,
    }
}

/// Masking puts a stand-in first on `PATH`, which a path, `command -p` or a new shell can pass by.
fn escapes_masking(analysis: &Analysis<'_>, program: &Arg) -> bool {
    let steps = &analysis.steps;
    let mut wrappers =
        std::iter::successors(steps[analysis.current].parent, |&at| steps[at].parent);
    let resets_path = |word: &Arg| {
        let name = file_name(&word.text);
        name.ends_with("sh") || matches!(name, "command" | "env" | "watch")
    };
    program.text.contains('/') || wrappers.any(|at| steps[at].argv.first().is_some_and(resets_path))
}

/// In BSD style, `e` adds each process's environment. Linux's `ps` reads all of its flags in that
/// style once it meets `-x`.
fn shows_environment(call: &Call<'_>, argv: &[Arg]) -> bool {
    let has_e = |it: &Arg| it.text.contains('e') && !it.text.contains(['=', ',']);
    let is_bundle = |it: &&Arg| it.text.starts_with('-') && !it.text.starts_with("--");
    let bsd = call.has("-x") || call.values("-u").any(|user| user.text.contains('x'));
    call.operands.iter().any(has_e)
        || (bsd && argv.iter().filter(is_bundle).any(has_e))
        || argv.iter().any(|it| it.text.contains("environ"))
}
