//! Finds out what a request does, by the kind of its action.

use std::path::Path;

use approvald_base::gates::Need;
use approvald_base::places::path::{below, join, normalise};

use crate::analysis::Analysis;
use crate::arg::Arg;
use crate::cause::Cause;
use crate::context::Context;
use crate::fs::Sweep;
use crate::glob;
use crate::programs::network;
use crate::request::{Access, Action, FileAccess, Request};
use crate::step::{Effect, Usage};

/// The steps of `request`, each with its effects.
pub(crate) fn analyse<'a>(request: &'a Request, context: &'a Context<'a>) -> Analysis<'a> {
    let mut analysis = Analysis::new(request, context);
    add_steps(&mut analysis);
    if analysis.steps.is_empty() {
        let effect = Effect::Plain(Cause::Unanalysed, "The call names no file.".into());
        add_step(&mut analysis, "", effect);
    }
    for need in &request.needs {
        add_step(&mut analysis, "", Effect::Needs(need.clone()));
    }
    if let Some(limit) = analysis.limit {
        analysis.current = 0;
        analysis.say(Cause::Unanalysed, format!("The call is not analysed: {limit}."));
    }
    analysis
}

fn add_steps(analysis: &mut Analysis<'_>) {
    let plain = |cause: Cause| Effect::Plain(cause, format!("The call {}.", cause.predicate()));
    match &analysis.request.action {
        Action::Shell { command, .. } => crate::shell::analyse(analysis, command),
        Action::Files(accesses) => {
            for access in accesses {
                file_access(analysis, access);
            }
        }
        Action::Fetch { urls } if urls.is_empty() => {
            add_step(analysis, "web search", Effect::Tool("web_search".into()));
        }
        Action::Fetch { urls } => {
            for url in urls {
                analysis.begin_step(url, 0..0, None);
                network::contacts(analysis, &Arg::known(url), false);
            }
        }
        Action::Tool { server, name } if server.is_empty() => {
            add_step(analysis, name, Effect::Tool(name.clone()));
        }
        Action::Tool { server, name } => {
            add_step(analysis, name, Effect::Tool(format!("{server}/{name}")));
        }
        Action::Credential(kind) if analysis.context.settings.require.contains(kind) => {
            add_step(analysis, "credential", plain(Cause::Credential));
        }
        Action::Credential(_) => {
            let text = "`require` does not list this kind of use.";
            add_step(analysis, "credential", Effect::Plain(Cause::Answered, text.into()));
        }
        Action::Question => add_step(analysis, "question", plain(Cause::Question)),
        Action::Bookkeeping => add_step(analysis, "bookkeeping", plain(Cause::Bookkeeping)),
        Action::Gate(Need::Draft(paths)) => {
            for path in paths {
                file_access(analysis, &FileAccess::new(path.to_string_lossy(), Access::Write));
            }
        }
        Action::Gate(Need::Port { port, .. }) if analysis.context.jobs().ports.contains(port) => {
            let text = format!("Port {port} is served by one of the sandbox's own jobs.");
            add_step(analysis, "port", Effect::Plain(Cause::Answered, text));
        }
        Action::Gate(need) => add_step(analysis, &need.describe(), Effect::Needs(need.clone())),
    }
}

fn add_step(analysis: &mut Analysis<'_>, text: &str, effect: Effect) {
    analysis.begin_step(text, 0..0, None);
    analysis.add(effect);
}

fn file_access(analysis: &mut Analysis<'_>, file: &FileAccess) {
    let FileAccess { path, access, .. } = file;
    let cwd = analysis.request.cwd.to_str().filter(|cwd| cwd.starts_with('/'));
    // Some hosts expand a tilde, and some take `..` off the name before they follow links.
    let mut readings = vec![path.clone()];
    if let Some(rest) = below(path, "~") {
        readings.push(join(analysis.context.home(), rest));
    }
    if let Some(cwd) = cwd.filter(|_| path.contains("..")) {
        readings.push(normalise(cwd, path));
    }
    analysis.begin_step(path, 0..0, None);
    for path in readings.into_iter().map(Arg::known) {
        let usage = match access {
            Access::Read => Usage::Read,
            Access::List => Usage::List,
            Access::Write => Usage::Replace,
            Access::Edit => Usage::Edit,
            Access::Delete => Usage::Delete,
            Access::Search => {
                analysis.sweeps(cwd, &path, &search_sweep(file));
                continue;
            }
        };
        let is_note = usage.writes() && is_own_note(analysis, cwd, &path);
        analysis.uses(cwd, &path, usage);
        if let Some(Effect::Path { target, .. }) = analysis.current().effects.last_mut() {
            target.is_own_note = is_note;
        }
    }
}

/// Whether `path` leads to one of the calling agent's plans, or to its notes for this project.
fn is_own_note(analysis: &mut Analysis<'_>, cwd: Option<&str>, path: &Arg) -> bool {
    let Some(agent) = analysis.request.agent else { return false };
    let Some(real) = analysis.target(cwd, path, true).0.real else { return false };
    let places = analysis.fs.places;
    places.is_agent_note(agent, Path::new(&real), &mut analysis.fs)
}

/// The files that a host's search tool reads. These tools are ripgrep, with hidden files included.
fn search_sweep(search: &FileAccess) -> Sweep {
    // Some hosts take several globs in one text, and others take the text whole.
    let mut globs: Vec<&str> = search.globs.iter().map(String::as_str).collect();
    for word in search.globs.iter().flat_map(|text| text.split_whitespace()) {
        globs.push(word);
        if !word.contains('{') {
            globs.extend(word.split(','));
        }
    }
    globs.retain(|glob| !glob.is_empty() && !glob.starts_with('!'));
    globs.dedup();
    // A glob that names a folder may stand for all that is in it.
    let folders = globs.iter().filter(|glob| !glob::has_wildcard(glob) && !glob.contains('{'));
    let below: Vec<String> = folders.map(|folder| join(folder, "*")).collect();
    Sweep {
        only: globs.into_iter().map(str::to_owned).chain(below).collect(),
        skips_ignored: !search.includes_ignored,
        ..Sweep::default()
    }
}
