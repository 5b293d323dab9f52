//! What a call would destroy, for its card.

use crate::{Daemon, call::Call, judge::Ruling};

/// Measures the stakes of `call`. Blocks.
pub(crate) fn measure(_daemon: &Daemon, _call: &Call, _ruling: &Ruling) -> Vec<String> {
    Vec::new()
}
