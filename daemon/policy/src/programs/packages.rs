//! Installs that stay in the project, and so can run confined.

use approvald_base::gates::Need;
use approvald_base::places::path::{file_name, join, normalise};

use crate::analysis::Analysis;
use crate::arg::{Arg, cite};
use crate::catalogue::Call;
use crate::cause::Cause;
use crate::facts::Node;
use crate::step::{Effect, Step};

/// Programs that run a command in the project's own environment.
const ENVIRONMENT_RUNNERS: &[&str] = &["hatch", "pdm", "pipenv", "poetry", "rye", "uv"];

/// Adds that the current step downloads from registries.
pub(crate) fn downloads(analysis: &mut Analysis<'_>) {
    let effect = Effect::Needs(Need::Packages);
    if !analysis.current().effects.contains(&effect) {
        analysis.add(effect);
    }
}

/// pip changes whichever Python starts it. One that is not the project's is the person's setup.
pub(crate) fn pip(analysis: &mut Analysis<'_>, call: &Call<'_>, cwd: Option<&str>) {
    if !call.has("-t --target --prefix --root --dry-run") && !uses_own_python(analysis, cwd) {
        let text = format!("{} changes a Python outside the project.", cite(&call.name));
        analysis.say(Cause::System, text);
    }
}

fn uses_own_python(analysis: &mut Analysis<'_>, cwd: Option<&str>) -> bool {
    // In doubt it is the project's. Confined, a wrong guess only makes the install fail.
    let is_own = |path: &Arg| match (path.literal(), cwd) {
        (Some(path), Some(cwd)) => analysis.context.is_scratch(&normalise(cwd, path)),
        _ => true,
    };
    let activates = |step: &Step| match step.argv.as_slice() {
        [verb, script, ..] if verb.is("source") || verb.is(".") => {
            file_name(&script.text) == "activate" && is_own(script)
        }
        _ => step.text.contains("PATH=") && step.text.contains("venv"),
    };
    if analysis.steps.iter().any(activates) {
        return true;
    }
    // `python -m pip` and `uv run pip` are steps above this one.
    let steps = std::iter::successors(analysis.steps.last(), |it| analysis.steps.get(it.parent?));
    let mut on_path = None;
    for program in steps.filter_map(|step| step.argv.first()) {
        let name = file_name(&program.text);
        if ENVIRONMENT_RUNNERS.contains(&name) {
            return true;
        }
        if name.starts_with("pip") || name.starts_with("python") {
            if program.text.contains('/') {
                return is_own(program);
            }
            on_path = Some(name.to_owned());
        }
    }
    let Some(name) = on_path else { return false };
    let request = analysis.request;
    let mut programs =
        request.search_path.split(':').map(|dir| normalise(cwd.unwrap_or("/"), &join(dir, &name)));
    let found = programs.find(|path| analysis.fs.node(path) != Node::Missing);
    found.is_some_and(|path| analysis.context.is_scratch(&path))
}

/// `name` less the version that a package runner takes after it, if it has one.
pub(crate) fn without_version(name: &str) -> Option<&str> {
    let at = name.rfind('@').filter(|at| *at > 0).or_else(|| name.find("=="))?;
    Some(&name[..at])
}
