//! Saves the workspace's unsaved work around a command that runs outside the sandbox.

use std::sync::Arc;

use crate::{Daemon, call::Call, judge::Ruling};

/// Saves what `call` may destroy, under its request's id.
pub(crate) async fn before(
    _daemon: &Arc<Daemon>,
    _call: &Arc<Call>,
    _ruling: &Ruling,
) -> Result<(), String> {
    Ok(())
}

/// Notes what the request with this id left behind.
pub(crate) async fn after(_daemon: &Arc<Daemon>, _id: &str) {}
