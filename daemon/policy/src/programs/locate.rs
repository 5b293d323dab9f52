//! Checks that a known name starts the program that the catalogue means.

use std::path::Path;

use approvald_base::places::path::{file_name, join, normalise, parent};
use approvald_base::programs::is_system_dir;

use crate::analysis::Analysis;
use crate::arg::{Arg, cite};
use crate::cause::Cause;
use crate::facts::{File, Node};

/// Finds the program that `word` names. It is opaque if confined code could have put it there.
pub(crate) fn check(analysis: &mut Analysis<'_>, word: &Arg, cwd: Option<&str>, exact_name: bool) {
    let search_path = analysis.request.search_path.as_str();
    let genuine = match word.literal().filter(|_| exact_name) {
        None => false,
        Some(path) if path.contains('/') => {
            let dir = parent(path);
            let usual = is_system_dir(Path::new(dir)) || search_path.split(':').any(|it| it == dir);
            let own = analysis
                .target(cwd, word, true)
                .0
                .real
                .is_some_and(|it| analysis.context.is_own(&it));
            own || (usual && candidate(analysis, cwd, path).unwrap_or(true))
        }
        // A program that is not installed does nothing.
        Some(name) => search_path
            .split(':')
            .find_map(|dir| {
                candidate(analysis, cwd, &join(if dir.is_empty() { "." } else { dir }, name))
            })
            .unwrap_or(true),
    };
    if !genuine {
        let name = cite(&word.text);
        analysis
            .say(Cause::Code, format!("{name} may be project code, and not the known program."));
    }
}

/// Whether the file at `path` is out of confined code's reach. `None`: no program is there.
fn candidate(analysis: &mut Analysis<'_>, cwd: Option<&str>, path: &str) -> Option<bool> {
    let Some(cwd) = cwd.or(path.starts_with('/').then_some("/")) else { return Some(false) };
    let named = normalise(cwd, path);
    let untouched = analysis.fs.changes() == 0;
    // Most directories of a `PATH` lack the name, which one look-up shows.
    if untouched && !path.contains("..") && analysis.fs.node(&named) == Node::Missing {
        return None;
    }
    // The shell cannot enter that directory either, as after `su`, and goes on to the next.
    if !analysis.context.is_scratch(&named) && analysis.fs.node(&named) == Node::Denied {
        return None;
    }
    let mut hop = join(if path.starts_with('/') { "" } else { cwd }, path.trim_start_matches('/'));
    // A version manager's shim starts whatever the project's files tell it to.
    let shim = file_name(parent(&named)) == "shims" || named.contains("/.volta/");
    let mut trusted = !shim && !analysis.context.is_scratch(&named);
    for _ in 0..8 {
        let Some(found) = analysis.fs.resolve("/", &hop, false) else { break };
        trusted &= !analysis.context.is_scratch(&found.path);
        if analysis.fs.is_written(&found.path) || analysis.fs.is_replaced_below(&found.path) {
            break;
        }
        match found.node {
            Node::Link(target) if target.starts_with('/') => hop = target,
            Node::Link(target) => hop = join(parent(&found.path), &target),
            Node::File(File { executable: true, .. }) => {
                analysis.programs.push(named.into());
                return Some(trusted || analysis.context.is_own(&found.path));
            }
            _ => return None,
        }
    }
    Some(false)
}
