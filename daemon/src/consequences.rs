//! What a call would destroy, and whether `undo` could bring it back.

use std::{
    path::{Path, PathBuf},
    sync::mpsc,
    thread,
    time::Instant,
};

use approvald_base::figures::count;
use approvald_impact::{Bounds, Consequence, TIME_LIMIT};
use approvald_policy::Snapshot;
use approvald_undo::{Gap, Limits, gap};

use crate::{Daemon, judge::Ruling};

/// So many files are checked against the snapshot even when counting has used up the time.
const ALWAYS_CHECKED: usize = 250;

/// Measures the stakes of a call. Blocks.
pub(crate) fn measure(daemon: &Daemon, ruling: &Ruling) -> Vec<String> {
    let stakes = ruling.judgement.impacts.clone();
    if stakes.is_empty() {
        return Vec::new();
    }
    let started = Instant::now();
    let bounds = Bounds {
        private_dir: daemon.home.state_dir().into(),
        user_home: daemon.judge.machine.home.clone(),
        deadline: started + TIME_LIMIT * 4 / 5,
    };
    let saved = match &ruling.judgement.conditions.snapshot {
        Snapshot::None => Vec::new(),
        Snapshot::Paths(paths) => paths.clone(),
        Snapshot::Workspace => ruling.workspace.roots.clone(),
    };
    let undo =
        Undo { roots: ruling.workspace.roots.clone(), saved, deadline: started + TIME_LIMIT };

    // A dead network mount blocks for ever, and the card must still come.
    let (sender, receiver) = mpsc::channel();
    let _ = thread::Builder::new().spawn(move || {
        let found = approvald_impact::measure(&stakes, &bounds);
        let undo = undo.says(&found);
        sender.send(found.into_iter().map(|found| found.text).chain(undo).collect())
    });
    receiver
        .recv_timeout(10 * TIME_LIMIT)
        .unwrap_or_else(|_| vec!["could not be measured: the disk does not answer".into()])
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
