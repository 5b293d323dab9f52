//! Finds out what a request does, by the kind of its action.

use approvald_base::places::path::{below, join, normalise};

use crate::analysis::Analysis;
use crate::arg::Arg;
use crate::cause::Cause;
use crate::context::Context;
use crate::fs::Sweep;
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
    }
}

fn add_step(analysis: &mut Analysis<'_>, text: &str, effect: Effect) {
    analysis.begin_step(text, 0..0, None);
    analysis.add(effect);
}

fn file_access(analysis: &mut Analysis<'_>, FileAccess { path, access }: &FileAccess) {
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
                analysis.sweeps(cwd, &path, &Sweep { skips_ignored: true, ..Sweep::default() });
                continue;
            }
        };
        analysis.uses(cwd, &path, usage);
    }
}
