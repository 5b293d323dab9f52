//! Words a decision as a [`Judgement`]: parts, conditions, offers, impacts and remedies.

use std::collections::HashMap;
use std::path::PathBuf;

use super::assess::Assessment;
use super::concern::Concern;
use super::matching::Matcher;
use super::placement::{self, Place};
use super::{offers, openings};
use crate::analysis::Analysis;
use crate::cause::Cause;
use crate::impact::Impact;
use crate::judgement::{Conditions, Judgement, Offers, Part, Reason};
use crate::request::{Finding, Origin};
use crate::step::{Effect, Step, Usage};
use crate::verdict::{Risk, Verdict};

/// The most reasons that are given for one part, or for the whole.
const MAX_REASONS: usize = 12;

pub(super) fn judgement(matcher: &Matcher<'_>, mut assessment: Assessment) -> Judgement {
    let analysis = matcher.analysis;
    let rank =
        |it: &Concern| (it.verdict, it.cause != Cause::NotConfinable, it.cause.verdict(), it.risk);
    assessment.concerns.sort_by_key(|concern| std::cmp::Reverse(rank(concern)));
    let Assessment { verdict, ref concerns, granted, .. } = assessment;
    let notable = |it: &&Concern| it.cause.verdict() > Verdict::Allow || verdict == Verdict::Allow;
    let mut reasons = reasons(concerns.iter().filter(notable));
    if reasons.is_empty() {
        reasons.push(Reason::new(Cause::ReadOnly, "It only reads."));
    }
    for reason in analysis.request.findings.iter().filter_map(leading_reason) {
        reasons.retain(|other| *other != reason);
        reasons.insert(0, reason);
    }
    let offers =
        if verdict == Verdict::Ask { offers::of(matcher, &assessment) } else { Offers::default() };
    let mut judgement = Judgement {
        verdict,
        risk: concerns.iter().map(|it| it.risk).max().unwrap_or(Risk::Low),
        risk_without_undo: concerns
            .iter()
            .map(Concern::risk_without_undo)
            .max()
            .unwrap_or(Risk::Low),
        reasons,
        parts: parts(analysis, concerns),
        remedies: remedies(&assessment, &offers),
        granted: granted && verdict < Verdict::Ask,
        conditions: conditions(analysis, &assessment),
        offers,
        impacts: impacts(analysis),
        program_names: analysis.program_names.clone(),
    };
    if judgement.offers.timed && analysis.request.timed_grant {
        judgement.verdict =
            if judgement.conditions.confined { Verdict::Confine } else { Verdict::Allow };
        judgement.granted = true;
    }
    judgement.program_names.sort_unstable();
    judgement.program_names.dedup();
    judgement
}

/// The reason that a finding puts before all others.
fn leading_reason(finding: &Finding) -> Option<Reason> {
    match finding {
        Finding::Doubt(text) => Some(Reason::new(Cause::Unanalysed, text)),
        Finding::SettingsFault(fault) => {
            let text = format!("Nothing runs until approvald's settings are fixed: {fault}.");
            Some(Reason::new(Cause::Mode, text))
        }
        Finding::Ask(_) | Finding::Deny(_) => None,
    }
}

fn reasons<'c>(concerns: impl Iterator<Item = &'c Concern>) -> Vec<Reason> {
    let mut reasons: Vec<Reason> = Vec::new();
    for concern in concerns {
        if reasons.len() < MAX_REASONS && reasons.iter().all(|reason| reason.text != concern.text) {
            reasons.push(Reason::new(concern.cause, &concern.text));
        }
    }
    reasons
}

/// One part for each command as it is written, with the commands that it wraps and every turn of a
/// loop.
fn parts(analysis: &Analysis<'_>, concerns: &[Concern]) -> Vec<Part> {
    let is_shell = analysis.is_shell();
    let mut groups: Vec<Group<'_>> = Vec::new();
    let mut group_at = HashMap::new();
    let mut group_of_step = Vec::new();
    for (index, step) in analysis.steps.iter().enumerate() {
        let place = if is_shell { step.span.clone() } else { index..index };
        let group = *group_at.entry(place).or_insert(groups.len());
        if group == groups.len() {
            groups.push(Group { first: step, concerns: Vec::new(), has_command: false });
        }
        groups[group].has_command |= !step.argv.is_empty();
        group_of_step.push(group);
    }
    for concern in concerns {
        groups[group_of_step[concern.step]].concerns.push(concern);
    }
    groups.retain(|group| !is_shell || group.has_command || !group.concerns.is_empty());
    let mut parts: Vec<Part> = groups.iter().map(|group| group.part(is_shell)).collect();
    parts.sort_by_key(|part| part.span.start);
    parts
}

/// The steps that stand at one place in the input.
struct Group<'g> {
    first: &'g Step,
    /// Their concerns, the strictest first.
    concerns: Vec<&'g Concern>,
    has_command: bool,
}

impl Group<'_> {
    fn part(&self, is_shell: bool) -> Part {
        let concerns = || self.concerns.iter().copied();
        let is_notable = |concern: &Concern| concern.cause.verdict() > Verdict::Allow;
        // Beside a stricter concern, "only reads" would mislead.
        let only_notable = concerns().next().is_some_and(is_notable);
        Part {
            text: self.first.text.clone(),
            span: self.first.span.clone(),
            verdict: concerns().map(|it| it.verdict).max().unwrap_or(Verdict::Allow),
            risk: concerns().map(|it| it.risk).max().unwrap_or(Risk::Low),
            reasons: reasons(concerns().filter(|it| is_notable(it) || !only_notable)),
            opaque: is_shell && concerns().any(|it| it.cause.is_opaque()),
        }
    }
}

fn conditions(analysis: &Analysis<'_>, assessment: &Assessment) -> Conditions {
    let mut writes = false;
    let mut edits = false;
    for effect in analysis.steps.iter().filter(|step| !step.deferred).flat_map(|step| &step.effects)
    {
        match effect {
            Effect::Plain(Cause::GitWrite, _) => edits = true,
            Effect::Path { usage, target, .. } if usage.writes() => {
                writes = true;
                let inside =
                    target.real.as_deref().filter(|it| analysis.context.in_workspace(it).is_some());
                edits |= inside.is_some();
            }
            _ => {}
        }
    }
    let work_tree =
        analysis.steps.iter().any(|step| step.effects.contains(&Effect::ChangesWorkTree));
    // Under a controlled environment, these would report on that environment.
    let introspects = |step: &Step| {
        step.argv.first().is_some_and(|it| {
            ["command", "printenv", "type", "whereis", "which"].iter().any(|name| it.is(name))
        })
    };
    let proved = analysis.is_shell()
        && !analysis.steps.iter().any(introspects)
        && assessment.verdict == Verdict::Allow
        && !writes
        && analysis.request.credential_sets.is_empty()
        && assessment.concerns.iter().all(|it| it.cause == Cause::ReadOnly);
    let mut conditions = Conditions {
        read_only: proved.then(|| analysis.programs.clone()),
        needs_undo: assessment.needs_undo,
        edits: edits || work_tree,
        snapshot: super::at_risk::snapshot(analysis),
        reaches_outside: analysis.is_shell()
            && assessment.concerns.iter().any(|it| !it.fits_sandbox),
        confined: matches!(assessment.place, Place::Confined | Place::HooksOnly),
        hooks_only: assessment.place == Place::HooksOnly,
        ..Conditions::default()
    };
    if assessment.place == Place::Confined {
        conditions.only_searches = !writes && only_searches(analysis, assessment);
        conditions.leaves_job = assessment.concerns.iter().any(|it| it.cause == Cause::Server);
        conditions.reads = proved_reads(analysis, assessment);
        conditions.call_outs.clone_from(&assessment.call_outs);
        openings::add(analysis, &assessment.concerns, &mut conditions);
    }
    if analysis.request.origin != Origin::Agent {
        conditions.pinned_files = openings::pinned_files(analysis);
    }
    conditions
}

fn only_searches(analysis: &Analysis<'_>, assessment: &Assessment) -> bool {
    let mut confined = assessment.concerns.iter().filter(|it| it.verdict == Verdict::Confine);
    !assessment.concerns.iter().any(|it| it.cause == Cause::Secret)
        && analysis.steps.iter().any(|step| step.searches)
        && confined.all(|it| matches!(it.cause, Cause::MaySeeSecret | Cause::StaleProof))
}

fn proved_reads(analysis: &Analysis<'_>, assessment: &Assessment) -> Vec<PathBuf> {
    if !placement::is_proved(&assessment.concerns) {
        return Vec::new();
    }
    let mut paths = Vec::new();
    for effect in analysis.steps.iter().flat_map(|step| &step.effects) {
        if let Effect::Path { usage: Usage::Read, target, .. } = effect
            && let Some(path) = &target.real
            && target.is_hidden
        {
            paths.push(path.into());
        }
    }
    paths
}

fn impacts(analysis: &Analysis<'_>) -> Vec<Impact> {
    const MAX_IMPACTS: usize = 64;
    let mut impacts = Vec::new();
    let mut deleted_files = Vec::new();
    let mut deleted_trees = Vec::new();
    let mut moved = false;
    let mut add = |impact| {
        if impacts.len() < MAX_IMPACTS && !impacts.contains(&impact) {
            impacts.push(impact);
        }
    };
    for effect in analysis.steps.iter().flat_map(|step| &step.effects) {
        match effect {
            Effect::Impact(impact) => add(impact.clone()),
            Effect::Path { usage, target, .. } if usage.writes() => {
                let deletes = matches!(usage, Usage::Delete | Usage::DeleteTree);
                if deletes && (moved || target.real.is_none()) {
                    add(Impact::DeleteUnknown);
                }
                moved |= *usage == Usage::MoveAway;
                let Some(real) = &target.real else { continue };
                let inside = |path: &String| analysis.context.in_workspace(path).is_some();
                if target.named.as_ref().is_some_and(inside) && !inside(real) {
                    add(Impact::ThroughLink {
                        written: target.written.clone(),
                        target: real.into(),
                    });
                }
                match usage {
                    Usage::Delete => deleted_files.push(PathBuf::from(real)),
                    Usage::DeleteTree => deleted_trees.push(PathBuf::from(real)),
                    Usage::Replace if target.exists && !real.starts_with("/dev/") => {
                        add(Impact::Overwrite { path: real.into() })
                    }
                    _ => {}
                }
            }
            _ => {}
        }
    }
    for (mut paths, recursive) in [(deleted_files, false), (deleted_trees, true)] {
        if paths.is_empty() {
            continue;
        }
        paths.sort_unstable();
        paths.dedup();
        impacts.insert(0, Impact::Delete { paths, recursive });
    }
    impacts
}

fn remedies(assessment: &Assessment, offers: &Offers) -> Vec<String> {
    let mut remedies: Vec<String> = Vec::new();
    for concern in assessment.concerns.iter().filter(|it| it.verdict == assessment.verdict) {
        let remedy = match concern.cause {
            _ if assessment.verdict == Verdict::Allow => break,
            Cause::Redirect => "Drop the redirection, or set `workspace_redirects = true`.",
            Cause::RemoteRead => "Set `remote_reads = true` to allow such queries.",
            Cause::UnknownProgram | Cause::UnknownFlag => {
                "If it only reads, describe it in a `[[program]]` table."
            }
            Cause::MaySeeSecret => {
                "Name the files or directories to read, or search with `rg` or `git grep`."
            }
            Cause::NotConfinable if concern.text.contains("because") => {
                "Run the commands one at a time, so that project code can be confined."
            }
            Cause::Secret if concern.text.starts_with("Staging") => {
                "Name the files to add, or list the secret in `.gitignore`."
            }
            Cause::Computed => "Write out the program's name.",
            Cause::Unanalysed => "Split it into shorter, simpler commands.",
            Cause::Mode => "`approvalctl mode` shows and changes the mode.",
            Cause::Tampers => "The person can do this in a terminal of their own.",
            _ => continue,
        };
        if !remedies.iter().any(|known| known == remedy) {
            remedies.push(remedy.to_owned());
        }
    }
    if let Some(scope) = &offers.scope {
        remedies.push(format!("A grant or an allow rule would answer its card: {scope}."));
    }
    remedies
}
