//! Tells everyone who watches the queue what changes in it.

use std::sync::Arc;

use approvald_proto::queue_change::Change;
use tokio::sync::broadcast;

/// A watcher further behind than this is cut off.
const LENGTH: usize = 4096;

/// Clones publish to the same watchers.
#[derive(Clone)]
pub(crate) struct Feed(broadcast::Sender<Arc<Change>>);

impl Default for Feed {
    fn default() -> Self {
        Self(broadcast::Sender::new(LENGTH))
    }
}

impl Feed {
    pub(crate) fn publish(&self, change: Change) {
        // It fails only if nobody watches.
        let _ = self.0.send(Arc::new(change));
    }

    pub(crate) fn subscribe(&self) -> broadcast::Receiver<Arc<Change>> {
        self.0.subscribe()
    }
}
