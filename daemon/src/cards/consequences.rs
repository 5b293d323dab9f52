//! What a call would destroy, and whether `undo` could bring it back.

use std::{
    path::{Path, PathBuf},
    time::Instant,
};

use approvald_base::figures::count;
use approvald_impact::{Bounds, Consequence, TIME_LIMIT};
use approvald_policy::Snapshot;
use approvald_undo::{Gap, Limits, gap};

use crate::{installation::Installation, judge::Judged};

pub(super) const NO_ANSWER: &str = "could not be measured: the disk does not answer";

/// So many files are checked against the snapshot even when counting has used up the time.
const ALWAYS_CHECKED: usize = 250;

/// Measures what a call would destroy. It looks at the call's files, so it may block.
pub(super) fn measure(installation: &Installation, judged: &Judged) -> Vec<String> {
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
    let saved = match &judged.judgement.conditions.snapshot {
        Snapshot::None => Vec::new(),
        Snapshot::Paths(paths) => paths.clone(),
        Snapshot::Workspace => judged.workspace.roots.clone(),
    };
    let undo =
        Undo { roots: judged.workspace.roots.clone(), saved, deadline: started + TIME_LIMIT };
    let found = approvald_impact::measure(impacts, &bounds);
    let undo = undo.says(&found);
    found.into_iter().map(|found| found.text).chain(undo).collect()
}

/// The snapshot that an allow would take.
struct Undo {
    roots: Vec<PathBuf>,
    saved: Vec<PathBuf>,
    deadline: Instant,
}

impl Undo {
    fn says(&self, found: &[Consequence]) -> Vec<String> {
        let history = found.iter().any(|found| found.in_history);
        let history = history.then(|| "undo does not cover git's history".to_owned());
        self.of_files(found).into_iter().chain(history).collect()
    }

    fn of_files(&self, found: &[Consequence]) -> Option<String> {
        let mut partial = found.iter().any(|found| found.partial);
        let (mut covered, mut lost, mut reasons) = (0, 0, Vec::new());
        let mut folder = None;
        for file in found.iter().flat_map(|found| &found.files) {
            if covered + lost >= ALWAYS_CHECKED && Instant::now() >= self.deadline {
                partial = true;
                break;
            }
            let dir = file.parent()?;
            if folder.is_none_or(|(known, _)| known != dir) {
                folder = Some((dir, self.of_folder(dir)));
            }
            let is_saved = || self.saved.iter().any(|path| file.starts_with(path));
            let gap = folder.and_then(|(_, gap)| gap).or_else(|| gap(dir, file));
            match gap.map(Gap::reason).or_else(|| (!is_saved()).then_some("not saved first")) {
                None => covered += 1,
                Some(reason) => {
                    lost += 1;
                    reasons.extend(Some(reason).filter(|reason| !reasons.contains(reason)));
                }
            }
        }

        let reasons = reasons.join("; ");
        let bytes: u64 = found.iter().map(|found| found.bytes).sum();
        let them = if covered + lost == 1 { "it" } else { "them" };
        Some(match (covered, lost) {
            (0, 0) => return None,
            (0, _) if !partial => format!("undo cannot bring {them} back ({reasons})"),
            (_, 1..) => {
                format!("undo cannot bring back {} ({reasons})", count(lost, "file", partial))
            }
            _ if bytes > Limits::default().total_bytes => "undo cannot save so much".into(),
            _ if partial => format!("undo can bring back {}", count(covered, "file", partial)),
            _ => format!("undo can bring {them} back"),
        })
    }

    fn of_folder(&self, dir: &Path) -> Option<Gap> {
        match self.roots.iter().find(|root| dir.starts_with(root)) {
            Some(root) => gap(root, dir),
            None => Some(Gap::Outside),
        }
    }
}
