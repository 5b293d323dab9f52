//! `grep` and `rg`: which files a search reads.

use std::rc::Rc;

use crate::analysis::Analysis;
use crate::arg::{Arg, Doubt};
use crate::catalogue::{Call, Reader};
use crate::fs::Sweep;
use crate::step::Usage;
use crate::stream::{Launch, Names, Stream};

/// Flags with which a search for file names prints more than the bare names.
const DECORATING_FLAGS: &str =
    "--type-list -c --count --json --color --colour --label --path-separator --stats -p --pretty";

pub(crate) fn analyse(analysis: &mut Analysis<'_>, call: &Call<'_>, launch: &Launch<'_>) -> Stream {
    let ripgrep = call.entry.reader == Some(Reader::Ripgrep);
    let lists = ripgrep && call.has("--files --type-list");
    let has_pattern = !lists && !call.has("-e --regexp -f --file");
    let files = call.operands.get(usize::from(has_pattern)..).unwrap_or_default();
    let recurses = |action: &Arg| action.literal().is_none_or(|it| it.starts_with("rec"));
    let recursive = ripgrep
        || call.has("-r -R --recursive --dereference-recursive")
        || call.values("-d --directories").any(recurses);
    let here = [Arg::known(".")];
    let sweep = if ripgrep { ripgrep_sweep(call) } else { grep_sweep(call) };
    // Once its patterns have used up the input, `rg` searches the directory.
    let consumed = call.values("-f --file").any(|file| file.is("-"));
    let piped = ripgrep && !lists && !consumed && *launch.input != Stream::Inherited;
    let reads_input = files.is_empty() && (!recursive || piped);
    let roots = if files.is_empty() && !reads_input { &here } else { files };
    for root in roots.iter().filter(|root| !root.is("-")) {
        if lists {
            analysis.uses(launch.cwd, root, Usage::List);
        } else if recursive {
            analysis.sweeps(launch.cwd, root, &sweep);
        } else {
            analysis.uses(launch.cwd, root, Usage::Read);
        }
    }

    let selects = |flag: &str| matches!(flag, "-v" | "-i" | "-E" | "-F" | "-w" | "-e");
    let names = lists || call.has("-l --files-with-matches");
    let counts = !recursive
        && files.len() <= 1
        && files.iter().all(|file| file.literal().is_some())
        && call.has("-c")
        && call.flags.iter().all(|flag| flag.name == "-c" || selects(&flag.name));
    match launch.cwd {
        _ if counts => Stream::one(Doubt::Numbers),
        _ if reads_input && matches!(launch.input, Stream::Names(it) if !it.null) => {
            let unchanged = call.flags.iter().all(|flag| selects(&flag.name));
            if unchanged { launch.input.clone() } else { Stream::Unknown }
        }
        Some(cwd) if names && !roots.is_empty() && !call.has(DECORATING_FLAGS) => {
            let null = call.has("--null -0") || (!ripgrep && call.has("-Z"));

            Stream::Names(Rc::new(Names { cwd: cwd.into(), roots: roots.to_vec(), sweep, null }))
        }
        _ => Stream::Unknown,
    }
}

fn grep_sweep(call: &Call<'_>) -> Sweep {
    let computed = call.values("--include").any(|pattern| pattern.literal().is_none());
    // If an exclusion comes first, files that match no pattern are read too; the last match wins.
    let mixed = call.has("--include") && call.has("--exclude --exclude-from");
    let first = call.given("--include --exclude --exclude-from").next();
    let open = computed || (mixed && first.is_some_and(|flag| flag.name != "--include"));
    Sweep {
        follows_links: call.has("-R -S --dereference-recursive"),
        only: if open { Vec::new() } else { call.literals("--include") },
        except_files: if mixed { Vec::new() } else { call.literals("--exclude") },
        except_dirs: call.literals("--exclude-dir"),
        ..Sweep::default()
    }
}

fn ripgrep_sweep(call: &Call<'_>) -> Sweep {
    let unrestricted = call.given("-u --unrestricted").count();
    let globs = call.literals("-g --glob --iglob");
    let (excluded, only): (Vec<_>, Vec<_>) = globs.into_iter().partition(|it| it.starts_with('!'));
    // A file type overrides "hidden" too, and `.env` counts as a shell script.
    let dotted = |kind: &Arg| {
        kind.literal().is_none_or(|it| ["all", "sh", "json", "yaml", "toml"].contains(&it))
    };
    let open = call.values("-g --glob --iglob").any(|it| it.literal().is_none())
        || call.has("--type-add --ignore-file");
    let hidden =
        call.has("--hidden -.") || unrestricted > 1 || call.values("-t --type").any(dotted);
    let no_ignore =
        unrestricted > 0 || call.flags.iter().any(|flag| flag.name.starts_with("--no-ignore"));
    let names = excluded.iter().map(|it| it[1..].trim_start_matches("**/"));
    let names = names.filter(|_| only.is_empty() && !open).map(str::to_owned);
    Sweep {
        follows_links: call.has("-L --follow"),
        skips_hidden: !hidden && !open,
        skips_ignored: !no_ignore && !open,
        except_files: names.clone().collect(),
        except_dirs: names
            .map(|it| it.trim_end_matches("/**").trim_end_matches('/').to_owned())
            .collect(),
        only: if open { Vec::new() } else { only },
        ..Sweep::default()
    }
}
