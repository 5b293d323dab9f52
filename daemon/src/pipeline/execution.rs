//! Tells the asker how to run what was let through.

use std::{
    collections::BTreeMap,
    env, iter,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use approvald_policy::Sandbox;
use approvald_proto::{
    CredentialSource, Decision, Execution, Nesting, Outcome, OwnPrompt, action::Kind,
};
use approvald_sandbox::{SandboxSpec, Task};

use crate::{
    budgets, call::Call, channels::Channels, installation::Installation, judge::Judged,
    snapshots::scope::Wanted, supervision::Supervision,
};

/// All that a proved read-only command gets besides `PATH` and `HOME`, from the daemon's own.
const PASSED_ON: [&str; 4] = ["LANG", "LC_ALL", "LC_CTYPE", "TZ"];

pub(super) fn complete(
    installation: &Installation,
    supervision: &Arc<Supervision>,
    channels: &Channels,
    call: &Call,
    judged: &Judged,
    mut decision: Decision,
) -> Decision {
    let conditions = &judged.judgement.conditions;
    // An allow opens what its card named. Project code stays confined.
    let needs_ticket = conditions.confined || is_let_out(call, judged);
    if decision.outcome() == Outcome::Allowed && needs_ticket {
        decision.set_outcome(Outcome::Confined);
    }
    let outcome = decision.outcome();
    let host_is_prompting = call.request.own_prompt() == OwnPrompt::Showing;
    if outcome == Outcome::Paused {
        decision.resume = budgets::resume_line(installation, &call.session.key.id);
    }
    match outcome {
        // The host's prompt stays up, and holds the first request's ticket.
        Outcome::Delegated | Outcome::Lapsed if host_is_prompting => {}
        Outcome::Confined | Outcome::Delegated if needs_ticket => {
            decision.argv = launcher(installation, supervision, channels, call, judged, &decision);
        }
        Outcome::Allowed => {}
        _ => supervision.refused(call),
    }
    if outcome.goes_ahead() && call.command().is_some() {
        let proved = conditions.read_only.as_ref().filter(|_| outcome == Outcome::Allowed);
        let environment = proved.map(|programs| environment(installation, call, programs));
        decision.execution = Some(Execution {
            read_only: proved.is_some(),
            environment: environment.unwrap_or_default(),
            credentials: credentials(call, judged),
            input_wait_timeout_secs: judged.config.input_wait_timeout_secs,
            pinned_files: conditions.pinned_files.iter().cloned().collect(),
        });
    }
    decision
}

/// Whether a command that was allowed has to leave its host's own sandbox to work, which only the
/// launcher can.
fn is_let_out(call: &Call, judged: &Judged) -> bool {
    let request = &call.request;
    request.host_sandbox
        && request.nesting() == Nesting::LetOut
        && !request.unconfined
        && !call.is_repeat()
        && judged.judgement.conditions.reaches_outside
        && matches!(judged.placement.sandbox, Sandbox::Works { .. })
        && !judged.placement.host_stands_in
}

fn credentials(call: &Call, judged: &Judged) -> Vec<CredentialSource> {
    let names = call.request.credential_sets.iter();
    let sources = names.filter_map(|name| judged.config.credentials.get(name)).flatten();
    sources
        .map(|(variable, source)| CredentialSource {
            variable: variable.0.clone(),
            command: iter::once(&source.command.program)
                .chain(&source.command.args)
                .cloned()
                .collect(),
        })
        .collect()
}

/// What to run in place of a confined command. Empty where the host's sandbox stands in.
fn launcher(
    installation: &Installation,
    supervision: &Arc<Supervision>,
    channels: &Channels,
    call: &Call,
    judged: &Judged,
    decision: &Decision,
) -> Vec<String> {
    let placement = &judged.placement;
    let conditions = &judged.judgement.conditions;
    let runs_outside = conditions.hooks_only || !conditions.confined;
    let task = if runs_outside { Task::HooksOfLine } else { Task::Line };
    // A call-out that is to be confined runs in the sandbox that it came from.
    if task == Task::Line && (placement.host_stands_in || call.parent.is_some()) {
        return Vec::new();
    }
    let is_background = matches!(&call.action, Kind::Shell(shell) if shell.background);
    let owner = call.session.key.owner;
    let mut opened = placement.opened.clone();
    opened.variables.extend(credentials(call, judged).into_iter().map(|source| source.variable));
    opened.read.extend(conditions.reads.iter().cloned());
    opened.write.extend(conditions.outputs.iter().cloned());
    for need in &conditions.opens {
        opened.add(need.clone());
    }
    let spec = SandboxSpec {
        task,
        only_searches: conditions.only_searches,
        runs_code: judged.judgement.parts.iter().any(|part| part.opaque),
        leaves_job: conditions.leaves_job || is_background,
        owner: (owner.is_known() && placement.has_gates).then_some((owner.pid, owner.start)),
        keeps_jobs: call.session.takes_grants() && placement.has_gates,
        pinned_files: conditions.pinned_files.clone(),
        own_ports: channels.own_ports(),
        outputs: conditions.outputs.clone(),
        has_gates: placement.has_gates,
        cwd: call.request.cwd.clone().into(),
        input_wait: Duration::from_secs(judged.config.input_wait_timeout_secs.into()),
        user_home: installation.machine.home.clone(),
        config_dir: installation.home.config_dir().into(),
        state_dir: installation.home.state_dir().into(),
        workspaces: placement.work_trees.clone(),
        git_dirs: judged.workspace.git_dirs.clone(),
        temp_dirs: installation.machine.temp_dirs.clone(),
        in_host_sandbox: call.request.host_sandbox,
        backend: placement.backend.clone(),
        opened,
        // The run's name and its files are filled in when the ticket is redeemed.
        ..SandboxSpec::default()
    };
    let snapshot = Wanted::for_command(call, judged, &decision.code, &spec);
    let waits_for_person = decision.outcome() == Outcome::Delegated;
    supervision.issue(call, snapshot, spec, conditions, waits_for_person)
}

fn environment(
    installation: &Installation,
    call: &Call,
    programs: &[PathBuf],
) -> BTreeMap<String, String> {
    // These directories keep the order in which they were searched, so each name finds the same file.
    let holds_one =
        |dir: &&str| programs.iter().any(|program| program.parent() == Some(Path::new(dir)));
    let searched = call.search_path(&installation.search_path).split(':');
    let dirs: Vec<_> = searched.filter(holds_one).collect();
    // An empty PATH would mean the working directory.
    let path = if dirs.is_empty() { "/nonexistent".into() } else { dirs.join(":") };

    let passed = PASSED_ON.into_iter().filter_map(|name| Some((name.into(), env::var(name).ok()?)));
    let mut environment: BTreeMap<String, String> = passed.collect();
    environment.insert("PATH".into(), path);
    environment.insert("HOME".into(), installation.machine.home.to_string_lossy().into());
    if programs.iter().any(|program| program.ends_with("git")) {
        // With no TERM, its pager would only complain.
        environment.insert("GIT_PAGER".into(), "cat".into());
    }
    environment
}
