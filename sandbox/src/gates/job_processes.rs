//! Finds the processes of the session's jobs among the machine's.

use std::{collections::HashSet, fs};

use approvald_base::process::Process;
use approvald_sdk::proto::JobQuery;

use super::Gates;

/// One running command of the session. Ids are the machine's.
pub(super) struct JobProcesses {
    /// It is the command that asks.
    pub is_own: bool,
    pub supervisor: u32,
    /// The processes of its confined code.
    pub confined: HashSet<u32>,
    /// The supervisor, the processes that have started it, and its helpers. Their arguments repeat
    /// the command's line.
    pub wrappers: HashSet<u32>,
}

/// The commands that run in the session of `gates`, its own too.
pub(super) fn of_session(gates: &Gates) -> Vec<JobProcesses> {
    let query = JobQuery { near_run: gates.run().into(), ..JobQuery::default() };
    let jobs = gates.asker().and_then(|asker| asker.jobs(&query).ok()).unwrap_or_default();
    let all: Vec<Process> = Process::all().collect();
    let depth = namespace_depth();
    // Process 1 is approvald's own.
    let is_confined = |pid: &u32| ids_of(*pid, "NSpid:").get(depth).is_some_and(|id| *id > 1);
    let jobs = jobs.into_iter().filter(|job| job.pid != 0).map(|job| {
        let (confined, mut wrappers): (_, HashSet<u32>) =
            descendants(&all, job.pid).into_iter().partition(is_confined);
        wrappers.extend(with_ancestors(job.pid));
        JobProcesses { is_own: job.id == gates.run(), supervisor: job.pid, confined, wrappers }
    });
    jobs.collect()
}

/// `pid` and the processes above it.
pub(super) fn with_ancestors(pid: u32) -> Vec<u32> {
    let Some(process) = Process::find(pid) else { return Vec::new() };
    [pid].into_iter().chain(process.ancestors().map(|above| above.id.pid)).collect()
}

/// How many namespaces of process ids this process is in.
pub(super) fn namespace_depth() -> usize {
    ids_of(std::process::id(), "NSpid:").len()
}

/// A process's ids of one kind, from the outermost namespace to its own.
pub(super) fn ids_of(pid: u32, field: &str) -> Vec<i32> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    let ids = status.lines().find_map(|line| line.strip_prefix(field)).unwrap_or_default();
    ids.split_whitespace().filter_map(|id| id.parse().ok()).collect()
}

fn descendants(all: &[Process], root: u32) -> HashSet<u32> {
    let mut found = HashSet::from([root]);
    loop {
        let children =
            all.iter().filter(|it| found.contains(&it.parent) && !found.contains(&it.id.pid));
        let children: Vec<u32> = children.map(|process| process.id.pid).collect();
        if children.is_empty() {
            return found;
        }
        found.extend(children);
    }
}
