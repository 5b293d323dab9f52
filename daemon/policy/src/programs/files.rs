//! Programs that make, write, delete or name files.

use std::rc::Rc;

use approvald_base::places::path::{file_name, join, parent, text};

use crate::analysis::Analysis;
use crate::arg::{Arg, Doubt, HOLE, cite};
use crate::catalogue::{Call, Does};
use crate::cause::Cause;
use crate::facts::Node;
use crate::fs::Sweep;
use crate::programs::table;
use crate::step::Usage;
use crate::stream::{Launch, Names, Stream};

pub(crate) fn remove(analysis: &mut Analysis<'_>, call: &Call<'_>, cwd: Option<&str>) {
    let recursive = call.has("-r -R --recursive");
    for operand in &call.operands {
        deletes(analysis, cwd, operand, recursive);
    }
}

pub(crate) fn deletes(analysis: &mut Analysis<'_>, cwd: Option<&str>, arg: &Arg, recursive: bool) {
    // An unset variable leaves the rest of its word: `"$DIR"/*` becomes `/*`.
    let bare = arg.text.replace(HOLE, "");
    let emptied = match bare.trim_end_matches('/') {
        dir if arg.sweeps => Some(parent(dir)),
        _ => (arg.literal().is_none() && bare.starts_with('/')).then_some(bare.as_str()),
    };
    let emptied = emptied.and_then(|dir| analysis.target(cwd, &Arg::known(dir), true).0.real);
    if let Some(dir) = emptied.filter(|dir| recursive && analysis.context.is_vital(dir)) {
        analysis.say(Cause::Irrecoverable, format!("It can delete everything in {}.", cite(&dir)));
    }
    analysis.uses(cwd, arg, if recursive { Usage::DeleteTree } else { Usage::Delete });
}

pub(crate) fn tee(analysis: &mut Analysis<'_>, call: &Call<'_>, cwd: Option<&str>) {
    let appends = call.has("-a --append");
    for file in &call.operands {
        if appends {
            analysis.uses(cwd, file, Usage::Edit);
        } else {
            analysis.outputs_to(cwd, file);
        }
    }
}

/// `perl -i` and `ruby -i` rewrite the files that they are given.
pub(crate) fn in_place(analysis: &mut Analysis<'_>, call: &Call<'_>, cwd: Option<&str>) {
    let files = call.operands.iter().skip(usize::from(!call.has("-e -E")));
    for file in files.filter(|file| call.has("-i") && file.literal().is_some()) {
        analysis.uses(cwd, file, Usage::Edit);
    }
}

/// `gzip` and its kin only read when they list, test or print.
pub(crate) fn compressor_class(call: &Call<'_>) -> Does {
    let only_reads = call.has("-c -l -t --list --stdout --test --to-stdout");
    if only_reads { Does::Read } else { call.entry.does }
}

pub(crate) fn dd(analysis: &mut Analysis<'_>, call: &Call<'_>, cwd: Option<&str>) {
    for operand in &call.operands {
        match operand.text.split_once('=') {
            Some(("if", file)) => {
                analysis.uses(cwd, &operand.part(file), Usage::Read);
            }
            Some(("of", file)) if file != "/dev/null" => {
                analysis.does("dd of=", Cause::Destructive);
                analysis.uses(cwd, &operand.part(file), Usage::Replace);
            }
            Some((key, _)) if !key.contains(HOLE) => {}
            _ => table::unexplained(analysis, call, operand),
        }
    }
}

pub(crate) fn chmod(analysis: &mut Analysis<'_>, call: &Call<'_>, cwd: Option<&str>) {
    // `chmod -x file` gives its mode as a flag.
    let skipped = usize::from(!call.has("-r -w -x --reference"));
    let opens = |clause: &str| {
        let given = clause.split_once(['+', '=']);
        given.is_some_and(|(who, rights)| who.contains(['a', 'o']) && rights.contains('w'))
    };
    let plain = |mode: &str| {
        let octal = mode.strip_prefix('0').filter(|it| it.len() == 3).unwrap_or(mode);
        match octal.as_bytes() {
            [b'4'..=b'7', b'0'..=b'7', b'0' | b'1' | b'4' | b'5'] => true,
            _ => mode.chars().all(|c| "ugoa+-=,rwxX".contains(c)) && !mode.split(',').any(opens),
        }
    };
    if skipped == 1 && !call.operands.first().and_then(Arg::literal).is_some_and(plain) {
        analysis.say(Cause::System, "The mode locks the owner out, or gives others rights.");
    }
    for file in call.operands.iter().skip(skipped) {
        let real = analysis.uses(cwd, file, Usage::Create);
        if call.has("-R --recursive")
            && real.is_some_and(|it| {
                analysis.context.holds_own(&it) && !analysis.context.is_vital(&it)
            })
        {
            analysis.does("chmod -R", Cause::Tampers);
        }
    }
}

pub(crate) fn mktemp(analysis: &mut Analysis<'_>, call: &Call<'_>, cwd: Option<&str>) -> Stream {
    let temp = analysis.context.machine.temp_dirs.last().map(|dir| Arg::known(text(dir)));
    let temp = temp.unwrap_or(Arg::unknown(Doubt::Word));
    let in_temp = call.operands.is_empty() || call.has("-t --tmpdir");
    let dir = call.value("-p --tmpdir").or(in_temp.then_some(&temp));
    let name = call.operands.first().cloned().unwrap_or(Arg::known("tmp.XXXXXXXXXX"));
    let suffix = call.value("--suffix").cloned().unwrap_or_default();
    let path = Arg {
        text: dir.map_or(name.text.clone(), |dir| join(&dir.text, &name.text)) + &suffix.text,
        doubt: [dir, Some(&name), Some(&suffix)]
            .iter()
            .flatten()
            .map(|it| it.doubt.clone())
            .max()
            .unwrap_or_default(),
        sweeps: false,
    };
    // The template stands for the new name, unless something has the template's own name.
    let fresh = analysis.target(cwd, &path, false).1 == Node::Missing;
    analysis.uses(cwd, &path, Usage::Create);
    if fresh { Stream::text(path.text) } else { Stream::Unknown }
}

/// `basename`, `dirname`, `realpath`, `ls` and `stat`, whose output other commands often use.
pub(crate) fn path_text(
    analysis: &mut Analysis<'_>,
    call: &Call<'_>,
    launch: &Launch<'_>,
) -> Stream {
    table::by_operands(analysis, call, launch);
    if call.name == "ls" {
        return listed_files(analysis, call, launch.cwd).unwrap_or_default();
    } else if let [format] = &call.flags[..]
        && (call.name.as_str(), format.name.as_str()) == ("stat", "-c")
        && format.value.as_ref().is_some_and(|it| it.is("%s") || it.is("%Y"))
        && call.operands.iter().all(|it| it.literal().is_some())
    {
        return Stream::one(Doubt::Numbers);
    }
    let [path] = &call.operands[..] else { return Stream::Unknown };
    let printed = match (call.name.as_str(), path.literal().filter(|_| call.flags.is_empty())) {
        ("basename", Some(path)) => Some(file_name(path).to_owned()).filter(|it| !it.is_empty()),
        ("dirname", Some(path)) if path != "/" => {
            Some(parent(path.trim_end_matches('/')).to_owned())
        }
        ("realpath", Some(_)) => {
            let target = analysis.target(launch.cwd, path, true).0;
            target.real.filter(|_| target.exists)
        }
        _ => None,
    };
    printed.map_or(Stream::Unknown, Stream::text)
}

/// What `ls` prints when it is given only files: their names.
fn listed_files(analysis: &mut Analysis<'_>, call: &Call<'_>, cwd: Option<&str>) -> Option<Stream> {
    let bare = call.flags.iter().all(|it| matches!(&*it.name, "-1" | "-r" | "-S" | "-t"));
    let is_file = |file: &Arg| matches!(analysis.target(cwd, file, true).1, Node::File(_));
    let files = bare && call.before_dashes.is_none() && call.operands.iter().all(is_file);
    let roots = (files && !call.operands.is_empty()).then(|| call.operands.clone())?;
    let names = Names { cwd: cwd?.into(), roots, sweep: Sweep::default(), null: false };
    Some(Stream::Names(Rc::new(names)))
}
