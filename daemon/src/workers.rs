//! Runs work off the serving thread.
//!
//! A look-up in an agent's directory can take any time: the tree may be huge, or lie on a mount
//! that never answers. Nothing can interrupt such a system call. So that work runs on a [`Worker`],
//! whose caller stops waiting at a deadline and leaves the thread behind.

use std::{
    num::NonZero,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use parking_lot::{Mutex, RwLock};
use tokio::{
    sync::{Semaphore, TryAcquireError},
    task::spawn_blocking,
    time::timeout,
};

use crate::error::{Error, Result};

/// How long a look at an agent's files may take.
pub(crate) const DEADLINE: Duration = Duration::from_secs(5);
/// The size of the runtime's pool. Threads are made only when they are needed.
pub(crate) const MAX_THREADS: usize = 512;
/// How many threads one worker may leave behind.
const THREADS_PER_WORKER: usize = 32;
/// Work runs this long before it has to share the processors with other slow work.
const SLICE: Duration = Duration::from_millis(2);

/// Every running job holds it for reading.
static RUNNING: RwLock<()> = RwLock::new(());

/// Runs work that always ends: computing, or I/O in approvald's own directories.
pub(crate) async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T> {
    let counted = || {
        let _running = RUNNING.read_recursive();
        work()
    };
    spawn_blocking(counted).await.map_err(|_| Error::Bug)
}

/// Whether no work is running on any thread.
pub(crate) fn are_idle() -> bool {
    !RUNNING.is_locked()
}

/// Runs one session's jobs, one at a time and in order. However many calls a session makes, it
/// therefore competes with the others for only one thread.
pub(crate) struct Worker {
    turn: tokio::sync::Mutex<()>,
    threads: Arc<Semaphore>,
    deadline: Duration,
}

impl Default for Worker {
    fn default() -> Self {
        Self::with_deadline(DEADLINE)
    }
}

impl Worker {
    fn with_deadline(deadline: Duration) -> Self {
        let threads = Arc::new(Semaphore::new(THREADS_PER_WORKER));
        Self { turn: tokio::sync::Mutex::default(), threads, deadline }
    }

    /// Runs `work` in its turn. `None`: it did not end within the deadline, or so many earlier jobs
    /// are still stuck that it was not started.
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<Option<T>> {
        let _turn = self.turn.lock().await;
        let thread = match self.threads.clone().try_acquire_owned() {
            Ok(permit) => permit,
            Err(TryAcquireError::NoPermits | TryAcquireError::Closed) => return Ok(None),
        };
        let job = off_thread(move || {
            let _thread = thread;
            work()
        });
        timeout(self.deadline, job).await.ok().transpose()
    }
}

/// Shares all processors but one among slow jobs, so that a quick job always finds one free.
///
/// A job books its time a slice ahead and never has to give anything back. One that is stuck in a
/// system call therefore holds up nobody.
pub(crate) struct SlowLanes {
    /// For each lane, when its last booking ends.
    free_at: Mutex<Vec<Instant>>,
}

impl Default for SlowLanes {
    fn default() -> Self {
        let processors = thread::available_parallelism().map_or(1, NonZero::get);
        Self::new(processors.saturating_sub(1).max(1))
    }
}

impl SlowLanes {
    fn new(lanes: usize) -> Self {
        Self { free_at: Mutex::new(vec![Instant::now(); lanes]) }
    }

    /// The end of the slice that a job gets without booking, if it starts now.
    pub(crate) fn first_slice() -> Instant {
        Instant::now() + SLICE
    }

    /// Blocks until the caller's next slice begins, and returns when that ends.
    pub(crate) fn next_slice(&self) -> Instant {
        let start = self.book(Instant::now());
        thread::sleep(start.saturating_duration_since(Instant::now()));
        start + SLICE
    }

    fn book(&self, now: Instant) -> Instant {
        let mut lanes = self.free_at.lock();
        let Some(free_at) = lanes.iter_mut().min() else { return now };
        let start = now.max(*free_at);
        *free_at = start + SLICE;
        start
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    #[tokio::test]
    async fn a_stuck_job_is_left_behind_and_the_next_one_runs() {
        let worker = Worker::with_deadline(Duration::from_millis(500));
        let (_release, stuck) = mpsc::channel::<()>();
        assert!(worker.run(move || stuck.recv()).await.unwrap().is_none());
        assert_eq!(worker.run(|| 7).await.unwrap(), Some(7));
    }

    #[test]
    fn a_worker_leaves_only_so_many_threads_behind() {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        let worker = Worker::with_deadline(Duration::from_millis(1));
        let mount = Arc::new(RwLock::new(()));
        let dead = mount.write();
        for _ in 0..2 * THREADS_PER_WORKER {
            let mount = mount.clone();
            let result = runtime.block_on(worker.run(move || drop(mount.read())));
            assert!(result.unwrap().is_none());
        }
        assert_eq!(Arc::strong_count(&mount), 1 + THREADS_PER_WORKER);
        drop(dead);
    }

    #[test]
    fn slow_jobs_take_turns_on_the_lanes() {
        let lanes = SlowLanes::new(2);
        let now = Instant::now();
        let waits = [(); 5].map(|()| lanes.book(now) - now);
        assert_eq!(waits, [Duration::ZERO, Duration::ZERO, SLICE, SLICE, 2 * SLICE]);
        assert_eq!(lanes.book(now + 10 * SLICE), now + 10 * SLICE);
    }
}
