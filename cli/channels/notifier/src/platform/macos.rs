//! Finds the person's macOS desktop.

use std::{collections::BTreeMap, ffi::OsString, fs, os::unix::fs::MetadataExt, time::Duration};

use approvald_sdk::Home;
use tokio::process::Command;

use crate::{desktop::Desktop, program::osascript};

/// Why no dialog can be shown.
#[derive(Debug, thiserror::Error)]
pub enum NoDesktop {
    #[error("this user is not logged in at the screen")]
    NoDisplay,
    #[error("a daemon with a home of its own shows no dialogs; set a passphrase for it")]
    PrivateHome,
}

/// The screen, if this is the person's everyday daemon. No variable names a desktop here, so one
/// with a home of its own, as in a test, gets none.
pub async fn find(home: &Home) -> Result<Desktop, NoDesktop> {
    if !crate::desktop::is_default_home(home) {
        return Err(NoDesktop::PrivateHome);
    }
    let environment = [("LC_ALL", "en_US.UTF-8".into())].into();
    if !is_up(&environment) {
        return Err(NoDesktop::NoDisplay);
    }
    Ok(Desktop { program: &osascript::PROGRAM, path: "/usr/bin/osascript".into(), environment })
}

/// Whether this user is the one at the screen.
pub fn is_up(_: &BTreeMap<&'static str, OsString>) -> bool {
    let user = rustix::process::geteuid().as_raw();
    fs::metadata("/dev/console").is_ok_and(|console| console.uid() == user)
}

/// What osascript usually takes to draw an alert. The system does not say.
pub fn time_busy(_: u32) -> Duration {
    Duration::from_millis(400)
}

/// launchd ends a service's whole process group, dialogs included.
pub fn kill_with_parent(_: &mut Command) {}
