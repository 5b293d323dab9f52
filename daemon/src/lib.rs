//! The approvald daemon.
//!
//! A request flows one way: `rpc` → `call` → `judge` → `desk` and its `queue` → `journal` → reply.
//! `decide` shows that flow on one page.
//!
//! Everything runs on one thread, apart from the store's writer and work that may take long. A
//! `parking_lot` lock is never held across an `await`.

mod budgets;
mod call;
mod card;
mod changes;
mod channels;
mod config;
mod confinement;
mod consequences;
mod decide;
mod desk;
mod ending;
mod events;
mod execution;
mod grants;
mod hooks;
mod journal;
mod judge;
mod large;
mod logging;
mod os;
mod queue;
mod restore;
mod rpc;
mod sessions;
mod snapshots;
mod start;

use std::{path::PathBuf, sync::Arc};

use approvald_sdk::Home;
use approvald_store::Store;
use tokio::sync::{Notify, watch};

pub use crate::start::{main, run};

/// Everything that one daemon holds.
struct Daemon {
    home: Home,
    /// The `approvalctl` that goes with this daemon: its helpers, and the door to the sandbox.
    approvalctl: PathBuf,
    started_at: i64,
    store: Store,
    config: config::Live,
    judge: judge::Judge,
    sandbox: confinement::Probe,
    snapshots: snapshots::Snapshots,
    sessions: sessions::Sessions,
    budgets: budgets::Budgets,
    channels: channels::Channels,
    desk: desk::Desk,
    /// Fires when a grant, a mode or the config changes, so that waiting calls are judged again.
    gate: watch::Sender<()>,
    stop: Notify,
}

impl Daemon {
    /// The settings in force. An edit takes effect here, the first time that anything looks.
    fn config(&self) -> Arc<config::Config> {
        let (config, changed) = self.config.current();
        if changed {
            self.store.keep(config.keep());
            self.channels.set_remind_secs(config.approval.remind_secs.get());
            self.gate.send_replace(());
        }
        config
    }
}

fn now_millis() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

/// Runs `work` off the daemon's thread.
async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, tonic::Status> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|_| tonic::Status::internal("approvald hit a bug; its log has more"))
}
