//! Programs that only read, unless an operand has a certain form.

use std::rc::Rc;

use approvald_base::places::is_secret_variable;

use super::table;
use crate::analysis::Analysis;
use crate::arg::{Arg, Doubt, HOLE, cite};
use crate::catalogue::Call;
use crate::cause::Cause;
use crate::step::Usage;
use crate::stream::{Launch, Stream};

/// Words of a `jq` or `yq` filter that reach beyond its input.
const REACHING: &[&str] = &[
    "ENV",
    "env",
    "envsubst",
    "eval",
    "get_search_list",
    "import",
    "include",
    "load",
    "load_base64",
    "load_props",
    "load_str",
    "load_xml",
    "modulemeta",
    "strenv",
    "strload",
    "system",
];

/// Whether a `jq` filter may see the environment or other files.
pub(super) fn filter_reaches(filter: &Arg) -> bool {
    let Some(filter) = filter.script() else { return true };
    let in_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    REACHING.iter().flat_map(|word| filter.match_indices(word)).any(|(at, word)| {
        let before = &filter[..at];
        let after = &filter[at + word.len()..];
        let field = before.ends_with('.') && !before.ends_with("..");
        let quoted = before.ends_with('"') && after.starts_with('"');
        !field && !quoted && !before.ends_with(in_word) && !after.starts_with(in_word)
    })
}

pub(crate) fn jq(analysis: &mut Analysis<'_>, call: &Call<'_>, argv: &[Arg], cwd: Option<&str>) {
    // These flags take two words, of which the table describes the first.
    let mut operands: Vec<&Arg> = call.operands.iter().collect();
    for words in argv.windows(3).take_while(|words| !words[0].is("--")) {
        let reads = words[0].is("--slurpfile") || words[0].is("--rawfile");
        if reads {
            analysis.uses(cwd, &words[2], Usage::Read);
        }
        if reads || words[0].is("--arg") || words[0].is("--argjson") {
            // Equal words can be told apart only if they stand together.
            let is_value = |operand: &&Arg| **operand == words[2];
            match (operands.iter().position(is_value), operands.iter().rposition(is_value)) {
                (Some(first), Some(last)) if operands[first..last].iter().all(is_value) => {
                    operands.remove(first);
                }
                _ => table::unexplained(analysis, call, &words[2]),
            }
        }
    }
    let mut operands =
        operands.into_iter().skip_while(|it| call.name == "yq" && (it.is("e") || it.is("eval")));
    let filter = operands.next();
    if filter.is_some_and(filter_reaches) {
        analysis.say(Cause::MaySeeSecret, "The filter can see the environment or other files.");
    }
    // `yq` takes a lone operand as a file, if there is one of that name.
    let lone = filter.filter(|it| call.name == "yq" && analysis.target(cwd, it, true).0.exists);
    for file in operands.chain(lone).filter(|file| !file.is("-")) {
        analysis.uses(cwd, file, Usage::Read);
        if call.name == "yq" && call.has("-i --inplace") {
            analysis.uses(cwd, file, Usage::Edit);
        }
    }
}

/// A format can run a command, and a word that ends in `;` starts another.
pub(crate) fn tmux(analysis: &mut Analysis<'_>, argv: &[Arg]) {
    let acts = |arg: &Arg| {
        arg.literal()
            .is_none_or(|it| it.contains([';', '(']) || it.contains("E:") || it.contains("T:"))
    };
    if argv.iter().any(acts) {
        analysis.does("tmux", Cause::Typing);
    }
    // In a format, a name that tmux does not know is that of a variable.
    let formats = argv.iter().filter(|arg| arg.text.contains("#{"));
    let mut names =
        formats.flat_map(|it| it.text.split(|c: char| !c.is_ascii_uppercase() && c != '_'));
    if let Some(name) = names.find(|name| is_secret_variable(name)) {
        analysis.say(Cause::Secret, format!("{} looks like a secret.", cite(name)));
    }
}

/// `date`, `printenv`, `seq` and `sysctl`.
pub(crate) fn query(analysis: &mut Analysis<'_>, call: &Call<'_>, argv: &[Arg]) -> Stream {
    let name = call.name.as_str();
    let every = |test: &dyn Fn(&str) -> bool| {
        call.operands.iter().all(|it| test(&it.text) && !it.may_be_option())
    };
    match name {
        "date" if !every(&|it| it.starts_with('+')) && !call.has("-j") => {
            analysis.does(name, Cause::System)
        }
        "date" if argv.len() == 2 && argv[1].is("+%s") => return Stream::one(Doubt::Number),
        "date" if argv.len() == 2 && every(&is_compact_format) && call.flags.is_empty() => {
            return Stream::one(Doubt::Token);
        }
        "sysctl" if !every(&|it| !it.contains(['=', HOLE])) => analysis.does(name, Cause::System),
        "printenv"
            if call.operands.is_empty()
                || call.operands.iter().any(|it| it.literal().is_none()) =>
        {
            analysis
                .say(Cause::MaySeeSecret, "`printenv` prints variables, which may hold secrets.");
        }
        "printenv" => {
            for variable in call.operands.iter().filter(|it| is_secret_variable(&it.text)) {
                analysis
                    .say(Cause::Secret, format!("{} looks like a secret.", cite(&variable.text)));
            }
        }
        "seq" if call.flags.is_empty() && every(&|it| it.bytes().all(|b| b.is_ascii_digit())) => {
            return Stream::one(Doubt::Numbers);
        }
        _ => {}
    }
    Stream::Unknown
}

/// A program that passes on some or all of its input's lines unchanged.
pub(crate) fn filter(analysis: &mut Analysis<'_>, call: &Call<'_>, launch: &Launch<'_>) -> Stream {
    table::by_operands(analysis, call, launch);
    let whole_lines = call.flags.iter().all(|it| {
        matches!(&*it.name, "-NUM" | "-r" | "-u" | "--lines")
            || it.name == "-n" && call.name != "cat"
    });
    match launch.input {
        _ if !call.operands.is_empty() && call.name != "wc" => Stream::Unknown,
        Stream::Text(text) if call.name == "cat" && call.flags.is_empty() => {
            Stream::Text(Rc::clone(text))
        }
        _ if call.name == "wc" && call.operands.is_empty() && call.flags.len() == 1 => {
            Stream::one(Doubt::Number)
        }
        Stream::Names(names) if whole_lines && !names.null && call.name != "wc" => {
            launch.input.clone()
        }
        _ => Stream::Unknown,
    }
}

/// Whether `date` prints this format as one word that starts with a digit.
fn is_compact_format(format: &str) -> bool {
    let mut fields = format.split('%');
    fields.next() == Some("+")
        && format.chars().all(|c| c.is_ascii_alphanumeric() || "+%-_:".contains(c))
        && fields.all(|field| field.starts_with(|c| "YmdHMSFTNsy".contains(c)))
}
