//! How a client of a newer version takes over from an older daemon that is still running.
//!
//! A daemon writes its version into its lock file. One of approvald's own programs that is newer
//! leaves a marker, stops that daemon, and starts its own. The marker tells the old daemon to hand
//! its sessions over. It stays if the new daemon never comes, as when a service still names the old
//! program, and so keeps the client from trying again at every call.

use std::{fs, path::PathBuf, time::Duration};

use crate::{Home, Launch, socket};

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// The time within which the client that wrote a marker stops the daemon.
const UNDER_WAY_FOR: Duration = Duration::from_secs(10);

/// Whether this client should replace the daemon that runs now.
pub(crate) fn is_due(home: &Home) -> bool {
    if !matches!(home.launch, Launch::Approvalctl { .. }) {
        return false;
    }
    let Ok(holder) = fs::read_to_string(home.lock_file()) else { return false };
    let version = holder.split(' ').nth(1).unwrap_or_default();
    is_newer(VERSION, version)
        && marker(home).as_deref() != Some(VERSION)
        && socket::daemon_holds_lock(home)
}

/// Leaves the marker, and says whether that worked.
pub(crate) fn begin(home: &Home) -> bool {
    fs::write(marker_file(home), VERSION).is_ok()
}

/// For a daemon that is told to stop: whether a newer client is about to start its own.
pub fn is_under_way(home: &Home) -> bool {
    let written = fs::metadata(marker_file(home)).and_then(|file| file.modified());
    let is_fresh = written.is_ok_and(|at| at.elapsed().is_ok_and(|age| age < UNDER_WAY_FOR));
    is_fresh && marker(home).is_some_and(|version| is_newer(&version, VERSION))
}

/// For a daemon that has started: removes the marker, unless that waits for a newer one.
pub fn note_success(home: &Home) {
    if marker(home).is_some_and(|version| !is_newer(&version, VERSION)) {
        let _ = fs::remove_file(marker_file(home));
    }
}

fn marker_file(home: &Home) -> PathBuf {
    home.state_dir().join("upgrade")
}

fn marker(home: &Home) -> Option<String> {
    fs::read_to_string(marker_file(home)).ok()
}

/// Compares by major, minor and patch number. Any version is newer than none.
fn is_newer(version: &str, than: &str) -> bool {
    let numbers = |version: &str| -> Vec<u64> {
        version
            .trim()
            .split(['.', '-', '+'])
            .take(3)
            .map_while(|number| number.parse().ok())
            .collect()
    };
    numbers(version) > numbers(than)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_compare_by_number() {
        assert!(is_newer("0.10.0", "0.9.9") && is_newer("0.1.0", ""));
        assert!(!is_newer("0.2.0", "0.2.0") && !is_newer("0.2.0-rc.1", "0.2.0"));
    }
}
