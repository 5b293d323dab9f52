//! What Linux adds inside the sandbox.

use std::{fs, io, path::Path};

use landlock::{
    AccessFs, CompatLevel, Compatible, PathBeneath, PathFd, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, RulesetError, Scope,
};
use rustix::process::{DumpableBehavior, Resource, Rlimit, getrlimit, setrlimit};

use crate::{backend::Capabilities, report};

/// When memory runs out, the kernel ends confined code before the person's own programs.
const FIRST_TO_GO: &str = "900";
/// The most processes and threads in one sandbox.
const MAX_THREADS: u64 = 16_384;

fn ruleset() -> Result<RulesetCreated, RulesetError> {
    Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        // Any ruleset forbids renames between folders, unless it handles and grants them.
        .handle_access(AccessFs::ResolveUnix | AccessFs::Refer)?
        .scope(Scope::AbstractUnixSocket)?
        .create()
}

pub(crate) fn landlock_blocks_sockets() -> bool {
    ruleset().is_ok()
}

/// Narrows the sandbox for this process and all that it starts. Their own sockets still work, and
/// so do those in `sockets`.
pub(crate) fn restrict(block_sockets: bool, sockets: Option<&Path>) -> io::Result<()> {
    // Both only tighten. Where one is not permitted, the limits that were inherited hold.
    let _ = fs::write("/proc/self/oom_score_adj", FIRST_TO_GO);
    let most = getrlimit(Resource::Nproc).current.map_or(MAX_THREADS, |it| it.min(MAX_THREADS));
    let _ = setrlimit(Resource::Nproc, Rlimit { current: Some(most), maximum: Some(most) });
    // Or the command could trace this process, and keep the sandbox alive through it.
    rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    if !block_sockets {
        return Ok(());
    }
    let mut rules = ruleset().map_err(io::Error::other)?;
    let sockets = sockets.map(|dir| (dir, AccessFs::ResolveUnix));
    for (dir, right) in [(Path::new("/"), AccessFs::Refer)].into_iter().chain(sockets) {
        let dir = PathFd::new(dir).map_err(io::Error::other)?;
        rules = rules.add_rule(PathBeneath::new(dir, right)).map_err(io::Error::other)?;
    }
    rules.restrict_self().map(drop).map_err(io::Error::other)
}

/// What the counters of the sandbox's own network say was tried.
pub(crate) fn network_marks() -> Vec<u8> {
    let read = |name| fs::read_to_string(format!("/proc/net/{name}")).unwrap_or_default();
    // Within an agent's sandbox the network can be the machine's, and its counters everyone's.
    if read("route").lines().count() > 1 {
        return Vec::new();
    }
    let table = read("snmp");
    let rose = |protocol: &str, name: &str| {
        let mut rows =
            table.lines().filter(|row| row.starts_with(protocol)).map(|row| row.split(' '));
        let pairs = rows.next().zip(rows.next()).map(|(names, values)| names.zip(values));
        pairs.into_iter().flatten().any(|pair| pair.0 == name && pair.1 != "0")
    };
    // A resolver on the loopback shows as a closed UDP port.
    let left = rose("Ip:", "OutNoRoutes") || rose("Udp:", "NoPorts");
    let marks = [(report::NO_ROUTE, left), (report::REFUSED, rose("Tcp:", "AttemptFails"))];
    marks.into_iter().filter_map(|(mark, seen)| seen.then_some(mark)).collect()
}

/// The kernel does it, when the namespace's first process ends.
pub(crate) fn end_leftovers() {}

/// What a working backend is, and what it cannot do.
pub(crate) fn describe(capabilities: Capabilities) -> String {
    let mut text = String::from(if capabilities.blocks_new_sockets {
        "bubblewrap with Landlock."
    } else {
        "bubblewrap. This kernel's Landlock cannot block sockets, so one that is opened in a \
         visible folder while a command runs can be reached."
    });
    if !capabilities.discards_cache_writes {
        text += " Without overlays (bubblewrap 0.11), rarer tools' caches are read-only.";
    }
    if !capabilities.guards_files {
        text += " Files cannot be guarded while a command runs, so a secret that is saved meanwhile \
                 can be read.";
    }
    if !capabilities.nests {
        text += " It cannot start within an agent's own sandbox.";
    }
    text
}
