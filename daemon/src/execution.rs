//! Tells the asker how to run what was let through.

use std::{
    collections::BTreeMap,
    env,
    path::{Path, PathBuf},
};

use approvald_proto::{CredentialSource, Decision, Execution, Outcome};

use crate::{Daemon, budgets, call::Call, confinement, judge::Ruling};

/// All that a proved read-only command gets besides `PATH` and `HOME`, from the daemon's own.
const PASSED_ON: [&str; 4] = ["LANG", "LC_ALL", "LC_CTYPE", "TZ"];

pub(crate) fn complete(daemon: &Daemon, call: &Call, ruling: &Ruling, decision: &mut Decision) {
    match decision.outcome() {
        Outcome::Paused => decision.resume = budgets::resume_line(daemon, &call.session.key.id),
        Outcome::Confined => {
            decision.argv = confinement::argv(daemon, call, ruling, &decision.code)
        }
        _ => {}
    }
    if !decision.outcome().goes_ahead() || call.command().is_none() {
        return;
    }
    let sets =
        call.request.credential_sets.iter().filter_map(|name| ruling.config.credentials.get(name));
    let credentials = sets.flatten().map(|(variable, source)| CredentialSource {
        variable: variable.0.clone(),
        command: [&source.command.program]
            .into_iter()
            .chain(&source.command.args)
            .cloned()
            .collect(),
    });
    let proved = ruling
        .judgement
        .conditions
        .read_only
        .as_ref()
        .filter(|_| decision.outcome() == Outcome::Allowed);
    decision.execution = Some(Execution {
        read_only: proved.is_some(),
        environment: proved.map(|programs| environment(daemon, call, programs)).unwrap_or_default(),
        credentials: credentials.collect(),
        input_wait_timeout_secs: ruling.config.input_wait_timeout_secs,
    });
}

fn environment(daemon: &Daemon, call: &Call, programs: &[PathBuf]) -> BTreeMap<String, String> {
    // These directories keep the order in which they were searched, so each name finds the same file.
    let holds_one =
        |dir: &&str| programs.iter().any(|program| program.parent() == Some(Path::new(dir)));
    let dirs: Vec<_> = daemon.judge.search_path(call).split(':').filter(holds_one).collect();
    // An empty PATH would mean the working directory.
    let path = if dirs.is_empty() { "/nonexistent".into() } else { dirs.join(":") };
    let passed = PASSED_ON.into_iter().filter_map(|name| Some((name.into(), env::var(name).ok()?)));
    // With no TERM, its pager would only complain.
    let git = programs.iter().any(|program| program.ends_with("git"));
    passed
        .chain(git.then(|| ("GIT_PAGER".into(), "cat".into())))
        .chain([
            ("PATH".into(), path),
            ("HOME".into(), daemon.judge.machine.home.to_string_lossy().into()),
        ])
        .collect()
}
