//! Ties the gates and call-outs of a running command to the call that started it.

use std::{path::Path, sync::Arc};

use approvald_policy::{CallOut, Need, Origin};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::{call::Call, sessions::Caller};

/// Whose command a run is. Only the session is kept on disk, so under the next daemon a call-out
/// that was allowed along with the command asks again.
#[derive(Clone, Default, Deserialize, Serialize)]
pub(super) struct Lineage {
    pub(super) caller: Caller,
    /// The fingerprint of the agent's own call.
    #[serde(skip)]
    pub(super) fingerprint: Option<[u8; 32]>,
    /// The call-outs that stand in the line, and have not been made yet.
    #[serde(skip)]
    call_outs: Arc<Mutex<Vec<CallOut>>>,
    /// The lines of those that its card has named besides.
    #[serde(skip)]
    named: Vec<String>,
}

impl Lineage {
    pub(super) fn of(call: &Call, call_outs: &[CallOut], opens: &[Need]) -> Self {
        let line = |need: &Need| match need {
            Need::CallOut(line) => Some(line.clone()),
            _ => None,
        };
        Self {
            caller: Caller::of(&call.session),
            fingerprint: call.parent.as_ref().map_or(Some(call.fingerprint), |it| it.fingerprint),
            call_outs: Arc::new(Mutex::new(call_outs.into())),
            named: opens.iter().filter_map(line).collect(),
        }
    }

    /// The same for the git hook that `argv` starts. Git LFS uploads a push's large files from its
    /// hook, and that is part of the push which was allowed.
    pub(super) fn for_hook(&self, argv: &[String]) -> Self {
        let mut lineage = self.clone();
        if let [hook, remote, url] = argv
            && Path::new(hook).ends_with("pre-push")
        {
            lineage.named.extend(shlex::try_join(["git", "lfs", "pre-push", remote, url]));
        }
        lineage
    }

    /// Where a call-out comes from. One that stands in the line counts as that once.
    pub(super) fn origin_of(&self, line: &str, cwd: &Path) -> Origin {
        let argv = shlex::split(line).unwrap_or_default();
        let mut call_outs = self.call_outs.lock();
        match call_outs.iter().position(|call_out| call_out.is(&argv, cwd)) {
            Some(at) => Origin::Line { answered: call_outs.remove(at).answered },
            None if self.named.iter().any(|named| named == line) => Origin::Card,
            None => Origin::Script,
        }
    }
}
