//! What a call does, as far as its catalogue entry says.

use crate::analysis::Analysis;
use crate::arg::{Arg, Doubt, cite};
use crate::catalogue::{Call, Does, Flag, Reader, Role, Trait};
use crate::cause::Cause;
use crate::fs::Sweep;
use crate::programs::{network, packages};
use crate::step::Usage;
use crate::stream::Launch;

/// Adds that the call does `does`, which for a harmless class needs every word explained.
pub(crate) fn by_class(analysis: &mut Analysis<'_>, call: &Call<'_>, does: Does) {
    let is_local = matches!(does, Does::Container | Does::Process);
    if is_local && call.entry.has(Trait::Shows) && call.unexplained.is_none() {
        let sentence = "shows what lies outside the project, which may be private";
        analysis.say(does.cause(), format!("{} {sentence}.", cite(&call.name)));
    } else if does != Does::Read
        || (call.command.is_empty() && call.entry.reader != Some(Reader::Curl))
    {
        // A wrapper that adds nothing gets no part of its own.
        add_class(analysis, &call.name, does);
    }
    // As in `npm -g install`.
    let is_global = |flag: &Flag| flag.global && matches!(&*flag.name, "-g" | "--global");
    if does == Does::Packages && call.flags.iter().any(is_global) {
        analysis.does(&format!("{} -g", call.name), Cause::System);
    }
    if does == Does::Install {
        analysis.say(Cause::Code, format!("{} runs what it fetches.", cite(&call.name)));
    }
    by_traits(analysis, call);
    if let Some(word) = call.unexplained.filter(|_| does.needs_proof()) {
        unexplained(analysis, call, word);
    }
}

/// Adds what the call does besides its class.
pub(crate) fn by_traits(analysis: &mut Analysis<'_>, call: &Call<'_>) {
    if call.entry.has(Trait::Builds) {
        analysis.say(Cause::Code, format!("{} can run the project's code.", cite(&call.name)));
    }
}

fn add_class(analysis: &mut Analysis<'_>, subject: &str, does: Does) {
    if does == Does::Packages {
        packages::downloads(analysis);
    }
    analysis.does(subject, does.cause());
}

/// Adds that the effect of `word` is not known.
pub(crate) fn unexplained(analysis: &mut Analysis<'_>, call: &Call<'_>, word: &Arg) {
    let name = cite(&call.name);
    let text = cite(&word.text);
    let sentence = match word.literal() {
        Some(_) => format!("What {text} does to {name} is not known."),
        None => format!("{name} is given a computed word, which could be any option."),
    };
    analysis.say(Cause::UnknownFlag, sentence);
}

/// Adds what the call's flags do, apart from the scripts that they run.
pub(crate) fn by_flags(analysis: &mut Analysis<'_>, call: &Call<'_>, launch: &Launch<'_>) {
    for flag in &call.flags {
        if let Some(does) = flag.does {
            add_class(analysis, &format!("{} {}", call.name, flag.name), does);
        }
        if let Some(value) = &flag.value {
            by_role(analysis, flag.role, value, launch);
        }
    }
}

/// Adds what the call's operands do, apart from the scripts and the command that they run.
pub(crate) fn by_operands(analysis: &mut Analysis<'_>, call: &Call<'_>, launch: &Launch<'_>) {
    for (index, operand) in call.operands.iter().enumerate() {
        match call.entry.operand(index) {
            Some((_, Some(does))) => {
                add_class(analysis, &format!("{} {}", call.name, operand.text), does)
            }
            Some((role, None)) => by_role(analysis, role, operand, launch),
            None if call.entry.does.needs_proof() => unexplained(analysis, call, operand),
            None => {}
        }
    }
    // To BSD's `head`, the last word of `head a -n b` is a file.
    let repeated = call.entry.operand(usize::MAX).filter(|_| call.entry.does.needs_proof());
    if let Some((role @ (Role::Read | Role::Create | Role::Edit | Role::Write), None)) = repeated {
        let is_number = |value: &Arg| matches!(value.doubt, Doubt::Number | Doubt::Numbers);
        for value in call.late_values.iter().filter(|value| !is_number(value)) {
            by_role(analysis, role, value, launch);
        }
    }
}

fn by_role(analysis: &mut Analysis<'_>, role: Role, arg: &Arg, launch: &Launch<'_>) {
    let usage = match role {
        Role::Text | Role::Dir | Role::Script | Role::Command => return,
        Role::Read | Role::Tree | Role::Write if arg.is("-") => return,
        // GNU binutils take further arguments from a file that is named with `@`.
        Role::Read
            if arg.text.starts_with('@')
                && analysis
                    .current()
                    .argv
                    .first()
                    .is_some_and(|it| it.text.ends_with("strings")) =>
        {
            return analysis.does(&arg.text, Cause::UnknownFlag);
        }
        Role::Tree => {
            return analysis.sweeps(launch.cwd, arg, &Sweep::copying(true));
        }
        Role::Url => return network::contacts(analysis, arg, false),
        Role::List => Usage::List,
        Role::Read => Usage::Read,
        Role::Create => Usage::Create,
        Role::Edit => Usage::Edit,
        Role::Write => return analysis.outputs_to(launch.cwd, arg),
        Role::Delete => Usage::Delete,
    };
    analysis.uses(launch.cwd, arg, usage);
}

/// Where the program works, after flags such as `-C`.
pub(crate) fn working_directory(
    analysis: &mut Analysis<'_>,
    call: &Call<'_>,
    cwd: Option<&str>,
) -> Option<String> {
    let moves = call.flags.iter().filter(|flag| flag.role == Role::Dir);
    let dirs = moves.filter_map(|flag| flag.value.as_ref());
    dirs.fold(cwd.map(str::to_owned), |cwd, dir| analysis.uses(cwd.as_deref(), dir, Usage::List))
}
