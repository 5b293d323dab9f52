//! `cp`, `install`, `mv` and `ln`: what each reads, replaces and leaves behind.

use std::path::Path;

use approvald_base::places::path::{below, file_name, join, parent};
use approvald_base::places::{PROJECT_CONFIG_NAMES, Secrecy};

use crate::analysis::Analysis;
use crate::arg::{Arg, cite};
use crate::catalogue::{Call, Reader};
use crate::cause::Cause;
use crate::facts::Node;
use crate::fs::Sweep;
use crate::step::Usage;
use crate::zone::Zone;

/// What becomes of a source.
#[derive(Clone, Copy, PartialEq)]
enum Way {
    Copy,
    CopyTree,
    Move,
    HardLink,
    SymbolicLink,
}

impl Way {
    fn of(call: &Call<'_>) -> Self {
        match call.entry.reader {
            Some(Reader::Move | Reader::Git) => Self::Move,
            Some(Reader::Link) if call.has("-s --symbolic") => Self::SymbolicLink,
            Some(Reader::Link) => Self::HardLink,
            _ if call.has("-r -R -a -P -d --recursive --archive --no-dereference") => {
                Self::CopyTree
            }
            _ => Self::Copy,
        }
    }

    fn links(self) -> bool {
        matches!(self, Self::HardLink | Self::SymbolicLink)
    }

    fn copies(self) -> bool {
        matches!(self, Self::Copy | Self::CopyTree)
    }
}

/// Whether a directory of this name, such as `.github`, has members that configure programs.
fn may_hold_settings(name: &str) -> bool {
    let mut nested = PROJECT_CONFIG_NAMES.iter().filter_map(|path| path.split_once('/'));
    nested.any(|(dir, _)| dir.eq_ignore_ascii_case(name))
}

pub(crate) fn analyse(analysis: &mut Analysis<'_>, call: &Call<'_>, cwd: Option<&str>) {
    let way = Way::of(call);
    let here = Arg::known(".");
    let directory = call.value("-t --target-directory");
    let (sources, destination) = match (directory, &call.operands[..]) {
        (_, dirs) if call.name == "install" && call.has("-d --directory") => {
            for dir in dirs {
                analysis.uses(cwd, dir, Usage::Create);
            }
            return;
        }
        (Some(dir), sources) => (sources, dir),
        (None, sources @ [_]) if way.links() => (sources, &here),
        (None, [sources @ .., destination]) => (sources, destination),
        (None, []) => return,
    };
    let (place, node) = analysis.target(cwd, destination, true);
    let is_link = matches!(analysis.target(cwd, destination, false).1, Node::Link(_));
    let as_file = call.has("-T --no-target-directory")
        || (way.links() && is_link && call.has("-n -h --no-dereference"));
    // In `mkdir -p dir && cp file dir`, the directory is not there yet.
    let made = place
        .real
        .is_some_and(|it| analysis.fs.written.iter().any(|new| below(new, &it).is_some()));
    let named_as_dir = destination.text.ends_with('/') || sources.len() > 1 || directory.is_some();
    let into =
        !as_file && (node == Node::Directory || named_as_dir || (made && node == Node::Missing));
    for source in sources {
        if way == Way::CopyTree && into && source.text.ends_with('/') {
            analysis.say(
                Cause::UnknownFlag,
                "BSD `cp` would merge the directory's content, and GNU would not.",
            );
        }
        let text = join(&destination.text, file_name(&source.text));
        let inside =
            Arg { text, doubt: destination.doubt.clone().max(source.doubt.clone()), sweeps: false };
        transfer_one(analysis, call, cwd, source, if into { &inside } else { destination });
    }
    // The destination may yet turn out to be the new name itself.
    if let [source] = sources
        && into
        && node != Node::Directory
    {
        transfer_one(analysis, call, cwd, source, destination);
    }
}

fn transfer_one(
    analysis: &mut Analysis<'_>,
    call: &Call<'_>,
    cwd: Option<&str>,
    source: &Arg,
    destination: &Arg,
) {
    let way = Way::of(call);
    let (from, source_node) = analysis.target(cwd, source, false);
    let carries_change = from.real.as_ref().is_none_or(|it| analysis.fs.is_replaced_below(it));
    let (place, node) = analysis.target(cwd, destination, true);
    let in_workspace = |path: &Option<String>| {
        path.as_ref().is_some_and(|it| analysis.context.in_workspace(it).is_some())
    };
    let from_inside = in_workspace(&from.real);
    let to_inside = in_workspace(&place.real);
    take_source(analysis, call, cwd, source, destination);

    let keeps = !call.has("-f --force") && (way.links() || call.has("-n --no-clobber"));
    let replaces = node != Node::Missing && !keeps;
    let wipes = !way.copies() || source.text.starts_with("/dev/");
    let name = cite(&destination.text);
    match node {
        Node::File(_) if replaces && to_inside && wipes => {
            analysis.say(Cause::Delete, format!("It replaces {name}."))
        }
        Node::Directory if matches!(way, Way::CopyTree | Way::Move) => {
            analysis.say(Cause::Destructive, format!("It may replace any file in {name}."));
        }
        Node::Special if !way.copies() => {
            analysis.say(Cause::Destructive, format!("It replaces {name}, which is no file."))
        }
        _ if way == Way::Move && from_inside && !to_inside => {
            analysis.say(
                Cause::Delete,
                format!("It takes {} out of the workspace.", cite(&source.text)),
            );
        }
        _ => {}
    }
    if !keeps && let Some(real) = place.real.as_ref().filter(|_| node != Node::Directory) {
        replaces_earlier_move(analysis, real, from.real.clone(), way, destination);
    }
    let (link, link_node) = analysis.target(cwd, destination, false);
    let written =
        analysis.uses(cwd, destination, if replaces { Usage::Replace } else { Usage::Create });
    if matches!(link_node, Node::Link(_)) && way != Way::Copy {
        analysis.uses(cwd, destination, Usage::MoveAway);
    }
    // A plain file stays a plain file, but anything else can bring a link or a secret with it.
    let is_file = matches!(source_node, Node::File(_) | Node::Missing) && !carries_change;
    if way.links() || (way != Way::Copy && !is_file) {
        analysis.fs.imported |= !way.links();
        if may_hold_settings(file_name(&destination.text)) {
            analysis
                .say(Cause::Configures, format!("{name} can hold files that configure programs."));
        }
        for path in written.iter().chain(&link.real) {
            analysis.fs.change(path, true);
        }
    }
}

/// Adds that the line overwrites a file that it has just moved to `place`, as when
/// `mv a archive; mv b archive` finds no such directory.
fn replaces_earlier_move(
    analysis: &mut Analysis<'_>,
    place: &str,
    source: Option<String>,
    way: Way,
    destination: &Arg,
) {
    let is_other = |(to, from): &(String, Option<String>)| to == place && *from != source;
    if analysis.fs.moves.iter().any(is_other) {
        let name = cite(&destination.text);
        analysis.say(Cause::Delete, format!("It replaces {name}, which was just moved there."));
    }
    // A name that the line has made, or that ends in a slash, is a directory.
    let is_made = analysis.fs.written.iter().any(|made| below(made, place).is_some());
    if way == Way::Move && !is_made && !destination.text.ends_with('/') {
        analysis.fs.moves.push((place.to_owned(), source));
    }
}

fn take_source(
    analysis: &mut Analysis<'_>,
    call: &Call<'_>,
    cwd: Option<&str>,
    source: &Arg,
    destination: &Arg,
) {
    match Way::of(call) {
        Way::Copy => {
            analysis.uses(cwd, source, Usage::Read);
        }
        Way::CopyTree => {
            analysis.sweeps(cwd, source, &Sweep::copying(call.has("-L --dereference")));
        }
        Way::Move => {
            // Under another name, or among packages, a secret would no longer be recognised.
            let place = analysis.target(cwd, destination, true).0.real.unwrap_or_default();
            let places = analysis.fs.places;
            if places.secrecy(Path::new(&place)) != Secrecy::Always {
                let was_packaged = analysis
                    .target(cwd, source, false)
                    .0
                    .real
                    .is_some_and(|it| places.is_packaged_below(Path::new(&it)));
                if places.is_packaged_below(Path::new(&place)) && !was_packaged {
                    analysis.sweeps(cwd, source, &Sweep::copying(false));
                } else {
                    analysis.uses(cwd, source, Usage::Read);
                }
            }
            analysis.uses(cwd, source, Usage::MoveAway);
        }
        // A hard link is a second way to read and write the file.
        Way::HardLink => {
            analysis.uses(cwd, source, Usage::Read);
            analysis.uses(cwd, source, Usage::Create);
        }
        Way::SymbolicLink => {
            let link = analysis.target(cwd, destination, false).0.real;
            let from = if call.has("-r --relative") { cwd } else { link.as_deref().map(parent) };
            let leads_to = analysis.target(from, source, true).0.real;
            let harmless = |it: String| {
                matches!(analysis.context.zone(&it), Zone::Workspace | Zone::Temp)
                    && analysis.fs.is_secret(&it) == Some(false)
            };
            if !leads_to.is_some_and(harmless) {
                analysis.say(Cause::Outside, format!("The link leads to {}.", cite(&source.text)));
            }
        }
    }
}
