//! Lists and ends the confined commands that are running.

use std::{
    sync::Arc,
    time::{Duration, UNIX_EPOCH},
};

use approvald_proto::{Job, JobQuery, Jobs};
use rustix::process::{Pid, Signal, kill_process};
use tokio::time::sleep;

use super::run::Run;
use crate::{
    error::{Error, Result},
    text::shown,
};

/// A supervisor gives its command two seconds to end. One that takes longer than this is killed.
const STOP_TIMEOUT: Duration = Duration::from_secs(4);
const LOOK_EVERY: Duration = Duration::from_millis(10);

/// Those of `runs` that `query` names, the oldest first.
pub(super) fn choose(mut runs: Vec<Arc<Run>>, query: &JobQuery) -> Result<Vec<Arc<Run>>> {
    runs.retain(|run| run.confines_code() && !run.is_abandoned());
    let find = |id: &String| {
        let found = runs.iter().find(|run| run.spec.run == *id).cloned();
        let unknown = || format!("there is no job {}; `approvalctl jobs` lists them", shown(id));
        found.ok_or_else(|| Error::not_found(unknown()))
    };
    let near = Some(&query.near_run).filter(|id| !id.is_empty()).map(find).transpose()?;
    if !query.ids.is_empty() {
        runs = query.ids.iter().map(find).collect::<Result<_>>()?;
    }
    if let Some(near) = near {
        runs.retain(|run| run.lineage.caller.key() == near.lineage.caller.key());
    }
    runs.sort_by_key(|run| run.spec.began_at);
    Ok(runs)
}

pub(super) fn describe(runs: &[Arc<Run>]) -> Jobs {
    let job = |run: &Arc<Run>| {
        let began = run.spec.began_at.and_then(|at| at.duration_since(UNIX_EPOCH).ok());
        Job {
            id: run.spec.run.clone(),
            session: shown(&run.lineage.caller.id),
            agent: shown(&run.lineage.caller.agent),
            project: shown(&run.spec.workspaces.first().unwrap_or(&run.spec.cwd).to_string_lossy()),
            command: shown(&run.command),
            ports: run.ports().into_iter().map(u32::from).collect(),
            started_at: began.unwrap_or_default().as_millis().try_into().unwrap_or_default(),
            pid: run.process().unwrap_or_default().pid,
        }
    };
    Jobs { jobs: runs.iter().map(job).collect() }
}

/// Asks each supervisor to end its command, and returns once all have gone.
pub(super) async fn stop(runs: Vec<Arc<Run>>) {
    let alive = || runs.iter().filter_map(|run| run.process()).filter(|it| it.is_alive());
    for signal in [Signal::TERM, Signal::KILL] {
        for pid in alive().filter_map(|process| Pid::from_raw(process.pid.cast_signed())) {
            // It may have ended by itself.
            let _ = kill_process(pid, signal);
        }
        let ended = async {
            while alive().next().is_some() {
                sleep(LOOK_EVERY).await;
            }
        };
        let _ = tokio::time::timeout(STOP_TIMEOUT, ended).await;
    }
}
