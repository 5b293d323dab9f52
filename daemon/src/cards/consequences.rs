//! What a call would destroy, and whether `undo` could bring it back.

use std::time::Instant;

use approvald_base::figures::count;
use approvald_git::Layout;
use approvald_impact::{Bounds, Consequence, TIME_LIMIT};
use approvald_policy::Impact;
use approvald_undo::Coverage;

use crate::{call::Call, installation::Installation, judge::Judged, snapshots::Snapshots};

pub(super) const NO_ANSWER: &str = "could not be measured: the disk does not answer";

const RUNS_WITHOUT: &str = "deny to run without it, now and for the rest of this session";

/// So many files are checked against the snapshot even when counting has used up the time.
const ALWAYS_CHECKED: usize = 250;

/// How each line starts that promises anything.
const CAN: &str = "undo can bring";

/// Whether what the person was told says that undo covers something.
pub(crate) fn promises_undo(told: &str) -> bool {
    told.contains(CAN)
}

/// Whether the measured `consequences` say that undo misses something.
pub(super) fn has_gap(consequences: &[String]) -> bool {
    let is_gap = |line: &String| {
        let of_undo = line.starts_with("undo ");
        line == NO_ANSWER || (of_undo && (!line.starts_with(CAN) || line.contains(", but not ")))
    };
    consequences.iter().any(is_gap)
}

/// Measures what a call would destroy. It looks at the call's files, so it may block.
pub(super) fn measure(
    installation: &Installation,
    snapshots: &Snapshots,
    call: &Call,
    judged: &Judged,
) -> Vec<String> {
    if call.need().is_some_and(|need| need.can_do_without()) {
        return vec![RUNS_WITHOUT.into()];
    }
    let impacts = &judged.judgement.impacts;
    if impacts.is_empty() {
        return Vec::new();
    }
    let started = Instant::now();
    let bounds = Bounds {
        private_dir: installation.home.state_dir().into(),
        user_home: installation.machine.home.clone(),
        deadline: started + TIME_LIMIT * 4 / 5,
    };
    let found = approvald_impact::measure(impacts, &bounds);
    let undo = match snapshots.coverage(call, judged) {
        Ok(mut coverage) => {
            let files = of_files(&found, &mut coverage, started + TIME_LIMIT);
            files.into_iter().chain(of_history(&found, &coverage, judged)).collect()
        }
        Err(cause) => vec![format!("undo cannot save anything first: {cause}")],
    };
    found.into_iter().map(|found| found.text).chain(undo).collect()
}

fn of_files(found: &[Consequence], coverage: &mut Coverage, deadline: Instant) -> Option<String> {
    let mut partial = found.iter().any(|found| found.partial);
    let mut covered = 0;
    let mut lost = 0;
    let mut reasons = Vec::new();
    for file in found.iter().flat_map(|found| &found.files) {
        if covered + lost >= ALWAYS_CHECKED && Instant::now() >= deadline {
            partial = true;
            break;
        }
        let Some(gap) = coverage.gap(file) else {
            covered += 1;
            continue;
        };
        lost += 1;
        if !reasons.contains(&gap.reason()) {
            reasons.push(gap.reason());
        }
    }

    let reasons = reasons.join("; ");
    let them = if covered + lost == 1 { "it" } else { "them" };
    let files = |number| count(number, "file", partial);
    Some(match (covered, lost) {
        (0, 0) => return None,
        (0, _) if partial => format!("undo cannot bring back {} ({reasons})", files(lost)),
        (0, _) => format!("undo cannot bring {them} back ({reasons})"),
        _ if !coverage.has_room() => {
            format!("undo cannot bring {them} back (its disk is too full)")
        }
        (_, 0) if partial => format!("{CAN} back {}", files(covered)),
        (_, 0) => format!("{CAN} {them} back"),
        _ => format!("{CAN} back {}, but not {} ({reasons})", files(covered), files(lost)),
    })
}

/// What is to be said of the commits and stashes that are at risk.
fn of_history(found: &[Consequence], coverage: &Coverage, judged: &Judged) -> Vec<String> {
    if !found.iter().any(|found| found.in_history) {
        return Vec::new();
    }
    let is_saved = |dir| {
        let top = Layout::top_of(dir);
        judged.judgement.conditions.snapshot.git
            && judged.placement.work_trees.iter().any(|tree| Some(tree.as_path()) == top)
    };
    let mut lines = Vec::new();
    for impact in &judged.judgement.impacts {
        let line = match impact {
            Impact::DropBranch { dir, .. } | Impact::DropStash { dir, .. }
                if Layout::top_of(dir).is_some_and(|top| !coverage.keeps_commits(top)) =>
            {
                "undo cannot keep those commits from `git gc` (too large to save)".into()
            }
            Impact::DropBranch { dir, .. } if is_saved(dir) => format!("{CAN} the branch back"),
            Impact::DropStash { dir, .. } if is_saved(dir) => {
                format!("{CAN} the stashed work back")
            }
            Impact::DropBranch { .. } | Impact::DropStash { .. } => {
                "undo does not cover that repository".into()
            }
            Impact::ForcePush { .. } => "undo cannot take back a push".into(),
            _ => continue,
        };
        if !lines.contains(&line) {
            lines.push(line);
        }
    }
    lines
}
