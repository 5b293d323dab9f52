//! `tar`: what it packs, and where it unpacks.

use approvald_base::places::path::normalise;

use super::table;
use crate::analysis::Analysis;
use crate::arg::{Arg, Doubt};
use crate::catalogue;
use crate::catalogue::Call;
use crate::cause::Cause;
use crate::fs::Sweep;
use crate::step::{Effect, Usage};
use crate::stream::{Launch, Stream};

/// Listing and packing are proved. Unpacking can write anything, links too, so it is confined.
pub(crate) fn analyse(analysis: &mut Analysis<'_>, argv: &[Arg], launch: &Launch<'_>) -> Stream {
    // In the old style, the first word holds the letters and their values follow in order.
    let mut words = vec![argv[0].clone()];
    let mut rest = argv[1..].iter();
    if argv.get(1).is_some_and(|first| !first.text.starts_with('-')) {
        for letter in rest.next().iter().flat_map(|first| first.text.chars()) {
            words.push(Arg::known(format!("-{letter}")));
            if "bCfFgHIKLNTVX".contains(letter) {
                words.extend(rest.next().cloned());
            }
        }
    }
    words.extend(rest.cloned());
    let entries = catalogue::lookup("tar", &[]).0;
    let call = &Call::parse("tar", &entries, &words);
    table::by_class(analysis, call, call.entry.does);
    table::by_flags(analysis, call, launch);
    let packs = call.has("-c --create -r --append -u --update");
    let unpacks = call.has("-x --extract --get") && !call.has("-O --to-stdout");
    for archive in call.values("-f --file").filter(|archive| !archive.is("-")) {
        if archive.text.contains(':') {
            analysis.does("tar -f host:file", Cause::Network);
        }
        if packs {
            analysis.outputs_to(launch.cwd, archive);
        } else {
            analysis.uses(launch.cwd, archive, Usage::Read);
        }
    }
    let dirs: Vec<&Arg> = call.values("-C --directory").collect();
    let moved = dirs.iter().fold(launch.cwd.map(str::to_owned), |cwd, dir| {
        analysis.uses(cwd.as_deref(), dir, Usage::List)
    });
    if unpacks {
        analysis.say(Cause::Code, "`tar -x` writes whatever the archive holds.");
        analysis.uses(
            None,
            &moved
                .as_deref()
                .map_or(Arg::unknown(Doubt::Word), |it| Arg::known(normalise("/", it))),
            Usage::Create,
        );
        analysis.add(Effect::ChangesWorkTree);
    } else if packs {
        if dirs.len() > 1 {
            analysis.say(Cause::UnknownFlag, "`tar` changes directory more than once.");
        }
        // An exclusion counts only for the operands after it.
        let first_member = words.iter().position(|word| call.operands.contains(word));
        let last_exclusion = words.iter().rposition(|word| word.text.starts_with("--exclude"));
        let excluded =
            if last_exclusion < first_member { call.literals("--exclude") } else { Vec::new() };
        // A `-C` counts only for the operands after it.
        let sweep = Sweep {
            except_files: excluded.clone(),
            except_dirs: excluded,
            ..Sweep::copying(call.has("-h --dereference"))
        };
        let leads = words
            .iter()
            .position(|it| it.text.starts_with("-C") || it.text.starts_with("--directory"));
        for member in &call.operands {
            if leads.is_none_or(|at| words[..at].contains(member)) {
                analysis.sweeps(launch.cwd, member, &sweep);
            }
            if !dirs.is_empty() {
                analysis.sweeps(moved.as_deref(), member, &sweep);
            }
        }
    } else if call.has("-x --extract --get") {
        analysis.say(Cause::MaySeeSecret, "The archive may hold a secret.");
    }
    Stream::Unknown
}
